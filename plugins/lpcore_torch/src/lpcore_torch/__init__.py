"""The PyTorch backend. Importing it imports no framework."""

import platform
from pathlib import Path
from typing import Literal

from attrs import frozen

import lpcore
from lpcore.hub import WEIGHTS
from lpcore.pruning import PruningOptions
from lpcore.quantization import QuantizationOptions

SUFFIXES = (".pt", ".pth", ".pt2", ".ts", ".torchscript", ".jit", ".ckpt", ".bin", ".safetensors")


@frozen
class Options:
    weights: str | None = lpcore.option(
        None, "A safetensors or state-dict file to load into a PyTorch module.", flag=True, path=True
    )
    input_specs: str | None = lpcore.option(
        None, "A PyTorch module's inputs, as in 'x:float32(batch,3,224,224); n:int64(batch)'.", flag=True
    )
    allow_pickle: bool = lpcore.option(
        False, "Load a pickled PyTorch module, which can run any code.", flag=True, runs_code=True
    )
    bfloat16: Literal["auto", "on", "off"] = lpcore.option(
        "auto", "Offer bfloat16 to each site: on, off, or auto for where this CPU or GPU has it."
    )


def _accepts(source: object) -> bool:
    if not isinstance(source, Path):
        return any(kind.__module__.startswith("torch.") for kind in type(source).__mro__)
    if source.is_dir():
        is_converted = any(source.glob("*.onnx")) and not any((source / name).is_file() for name in WEIGHTS)
        return (source / "config.json").is_file() and not is_converted
    return source.suffix.lower() in SUFFIXES


def _snippet(name: str) -> str:
    is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    engine = 'torch.backends.quantized.engine = "qnnpack"\n' if is_apple_silicon else ""
    return f"import torch\n\n{engine}model = torch.jit.load({name!r})\n"


@lpcore.hookimpl
def lpcore_adaptors() -> list[lpcore.AdaptorDescriptor]:
    return [
        lpcore.AdaptorDescriptor(
            "torch",
            "PyTorch modules, .pt2, TorchScript and Hugging Face models, on PyTorch's own kernels.",
            "lpcore_torch.adaptor:TorchAdaptor",
            options=Options,
            needs=("torch", "safetensors"),
            native=True,
            accepts=_accepts,
            spaces={"quantization": QuantizationOptions, "pruning": PruningOptions},
            targets=("portable", "host", "cuda"),
            approaches=("auto", "static", "dynamic", "weight-only", "qat"),
            exports=("onnx",),
            snippet=_snippet,
            gpu_snippet=lambda name, _: (
                f'import torch\n\nmodel = torch.jit.load({name!r}, map_location="cuda")\n'
            ),
            gpus="lpcore_torch.gpu.model:gpus",
        )
    ]
