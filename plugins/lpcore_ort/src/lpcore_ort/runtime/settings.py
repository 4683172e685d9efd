"""The settings that a saved model carries in a file beside it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import onnxruntime as ort
from attrs import field, frozen, validators

from lpcore import InputError
from lpcore_ort.runtime import openvino

FORMAT_VERSION = 1
PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "openvino": openvino.NAME,
    "dnnl": "DnnlExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
    "tensorrt-fp16": "TensorrtExecutionProvider",
}
LEVELS = {
    "all": "ORT_ENABLE_ALL",
    "extended": "ORT_ENABLE_EXTENDED",
    "basic": "ORT_ENABLE_BASIC",
    "disable": "ORT_DISABLE_ALL",
}
SPINNING_KEYS = ("session.intra_op.allow_spinning", "session.inter_op.allow_spinning")
VARIABLES = ("OMP_WAIT_POLICY", "OMP_NUM_THREADS", "KMP_AFFINITY", "OMP_MAX_ACTIVE_LEVELS")
COUNT = validators.and_(validators.instance_of(int), validators.ge(1))


def file_beside(model: Path) -> Path:
    return model.with_suffix(".runtime.json")


@frozen(kw_only=True)
class Settings:
    provider: str = field(validator=validators.in_(tuple(PROVIDERS)))
    intra_threads: int = field(validator=COUNT)
    inter_threads: int = field(validator=COUNT)
    execution: str = field(validator=validators.in_(("sequential", "parallel")))
    optimization: str = field(validator=validators.in_(tuple(LEVELS)))
    spinning: bool = field(validator=validators.instance_of(bool))
    # No other variable, since processes are started with these, and the file may be a stranger's.
    environment: Mapping[str, str] = field(
        validator=validators.deep_mapping(
            validators.in_(VARIABLES), validators.instance_of(str), validators.instance_of(dict)
        )
    )
    workers: int = field(validator=COUNT)
    batch: int = field(validator=COUNT)

    @classmethod
    def read(cls, path: Path) -> "Settings":
        try:
            stored = dict(json.loads(path.read_bytes()))
            if stored.pop("format_version") > FORMAT_VERSION:
                raise InputError(f"{path} is from a newer lpcore. Upgrade lpcore_ort to open it.")
            return cls(**stored)
        except (ValueError, TypeError, KeyError) as error:
            cause = error.args[0] if error.args else error
            raise InputError(
                f"{path} holds no runtime settings ({cause}). Mend it, or move it away."
            ) from error

    def write(self, path: Path) -> None:
        path.write_text(json.dumps({"format_version": FORMAT_VERSION} | attrs.asdict(self), indent=2) + "\n")

    @property
    def providers(self) -> list[Any]:
        """As a session takes them. Each hands what it cannot run to the next."""
        own = {"trt_fp16_enable": True} if self.provider == "tensorrt-fp16" else {}
        name = PROVIDERS[self.provider]
        after = [PROVIDERS["cuda"]] * self.provider.startswith("tensorrt") + [PROVIDERS["cpu"]]
        return [(name, own) if own else name, *(other for other in after if other != name)]

    def apply(self, options: Any) -> None:
        options.intra_op_num_threads, options.inter_op_num_threads = self.intra_threads, self.inter_threads
        options.execution_mode = getattr(ort.ExecutionMode, f"ORT_{self.execution.upper()}")
        options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, LEVELS[self.optimization])
        for key in () if self.spinning else SPINNING_KEYS:
            options.add_session_config_entry(key, "0")
        if self.provider == "openvino":
            options.add_provider_for_devices(
                [openvino.cpu_device()], openvino.provider_options(self.intra_threads)
            )

    def snippet(self, model: str) -> str:
        """Code that does what `apply` does, without lpcore."""
        is_plugin = self.provider == "openvino"
        providers = "" if is_plugin else f", providers={self.providers!r}"
        variables = [f"os.environ[{name!r}] = {value!r}" for name, value in self.environment.items()]
        spinning = [f'options.add_session_config_entry("{key}", "0")' for key in SPINNING_KEYS]
        serving = f"# Threads that call session.run: {self.workers}. Most requests in a call: {self.batch}."
        lines = [
            *(["import os", ""] if variables or is_plugin else []),
            *([*variables, ""] if variables else []),
            "import onnxruntime as ort",
            "",
            "options = ort.SessionOptions()",
            f"options.intra_op_num_threads = {self.intra_threads}",
            f"options.inter_op_num_threads = {self.inter_threads}",
            f"options.execution_mode = ort.ExecutionMode.ORT_{self.execution.upper()}",
            f"options.graph_optimization_level = ort.GraphOptimizationLevel.{LEVELS[self.optimization]}",
            *([] if self.spinning else spinning),
            *(openvino.snippet(self.intra_threads) if is_plugin else []),
            f"session = ort.InferenceSession({model!r}, options{providers})",
            *([serving] if self.workers * self.batch > 1 else []),
        ]
        return "\n".join(lines) + "\n"
