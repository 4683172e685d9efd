"""The execution providers for a GPU, each of which hands what it cannot run to the next."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lpcore.serving import engine_stem

CHAINS = {"cuda": ("CUDA", "CPU"), "tensorrt": ("Tensorrt", "CUDA", "CPU"), "webgpu": ("WebGpu", "CPU")}


def names_for(target: str) -> list[str]:
    return [f"{name}ExecutionProvider" for name in CHAINS[target]]


GPU_PROVIDERS = {target: names_for(target)[0] for target in CHAINS}


def providers_for(target: str, files: Sequence[Path]) -> list[Any]:
    """The target's providers. TensorRT caches engines by the content of `files`, which are empty for a device."""
    first, *others = names_for(target)
    stem = engine_stem(files) if files and target == "tensorrt" else None
    if target != "tensorrt" or (files and not stem):
        return [first, *others]
    place = {"trt_engine_cache_path": str(stem.parent), "trt_engine_cache_prefix": stem.name} if stem else {}
    return [(first, {"trt_engine_cache_enable": True, **place}), *others]
