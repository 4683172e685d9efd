"""The settings that a saved model carries in a file beside it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime as ort
from attrs import field, frozen, validators

from lpcore.serving import COUNT
from lpcore_ort.runtime import openvino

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

    @property
    def _uses_plugin(self) -> bool:
        return self.provider == "openvino" and not openvino.is_built_in()

    @property
    def providers(self) -> list[Any]:
        """As a session takes them. Each hands what it cannot run to the next."""
        own: dict[str, Any] = {"trt_fp16_enable": True} if self.provider == "tensorrt-fp16" else {}
        if self.provider == "openvino":
            own = {"device_type": "CPU"} | openvino.provider_options(self.intra_threads)
        name = PROVIDERS[self.provider]
        after = [PROVIDERS["cuda"]] * self.provider.startswith("tensorrt") + [PROVIDERS["cpu"]]
        return [(name, own) if own else name, *(other for other in after if other != name)]

    def apply(self, options: Any) -> None:
        options.intra_op_num_threads, options.inter_op_num_threads = self.intra_threads, self.inter_threads
        options.execution_mode = getattr(ort.ExecutionMode, f"ORT_{self.execution.upper()}")
        options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, LEVELS[self.optimization])
        for key in () if self.spinning else SPINNING_KEYS:
            options.add_session_config_entry(key, "0")
        if self._uses_plugin:
            options.add_provider_for_devices(
                [openvino.cpu_device()], openvino.provider_options(self.intra_threads)
            )

    def snippet(self, model: str) -> str:
        """Code that does what `apply` does, without lpcore."""
        is_plugin = self._uses_plugin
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
