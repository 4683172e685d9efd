"""The settings that a saved model carries in a file beside it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnxruntime as ort
from attrs import evolve, field, frozen, validators

from lpcore import GPU_TARGETS, DeviceFacts, Runtime
from lpcore.serving import COUNT
from lpcore_ort.driver import CPU, CUDA, TENSORRT
from lpcore_ort.gpu.providers import names_for, providers_for
from lpcore_ort.runtime import openvino
from lpcore_ort.session import session_config, session_options

PROVIDERS = {
    "cpu": CPU,
    "openvino": openvino.NAME,
    "dnnl": "DnnlExecutionProvider",
    "cuda": CUDA,
    "cuda-fp16": CUDA,
    "tensorrt": TENSORRT,
    "tensorrt-fp16": TENSORRT,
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
    def gpu(self) -> str | None:
        """The GPU target of its provider. Whether that computes in float16 is a matter of the model's file."""
        return target if (target := self.provider.removesuffix("-fp16")) in GPU_TARGETS else None

    @property
    def is_installed(self) -> bool:
        return PROVIDERS[self.provider] in ort.get_available_providers()

    def uses_plugin(self, device: DeviceFacts | None = None) -> bool:
        return self.provider == "openvino" and device is None and not openvino.is_built_in()

    @property
    def providers(self) -> list[Any]:
        """The providers, as a session takes them. Each hands what it cannot run to the next."""
        if self.gpu:
            return names_for(self.gpu)
        if self.provider == "openvino":
            return [
                (openvino.NAME, {"device_type": "CPU"} | openvino.provider_options(self.intra_threads)),
                CPU,
            ]
        return list(dict.fromkeys([PROVIDERS[self.provider], CPU]))

    def config(self, runtime: Runtime, files: Sequence[Path]) -> dict[str, Any]:
        """The driver's config, within the runtime's threads. `files` are the model's, if it runs on this machine."""
        own, usual = (
            evolve(self, intra_threads=min(self.intra_threads, runtime.threads)),
            session_config(runtime),
        )
        return {
            "threads": own.intra_threads,
            "inter_threads": self.inter_threads,
            "execution": f"ORT_{self.execution.upper()}",
            "optimization": LEVELS[self.optimization],
            "entries": usual["entries"] | dict.fromkeys(() if self.spinning else SPINNING_KEYS, "0"),
            "providers": providers_for(self.gpu, files) if self.gpu else own.providers,
        }

    def options(self, runtime: Runtime, config: Mapping[str, Any]) -> Any:
        """The options of a session on this machine, with its provider if that is a plugin."""
        options = session_options(runtime, config)
        if self.uses_plugin():
            options.add_provider_for_devices(
                [openvino.cpu_device()], openvino.provider_options(config["threads"])
            )
        return options

    def snippet(self, model: str, device: DeviceFacts | None = None) -> str:
        """Code that opens a session with these settings, without lpcore."""
        is_plugin = self.uses_plugin(device)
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
