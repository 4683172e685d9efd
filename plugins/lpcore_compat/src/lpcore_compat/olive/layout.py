"""OLive's keys, which its JSON files, its flags and its Python classes share."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import webencodings

from lpcore import InputError
from lpcore_compat.leaves import anything, choice, number, several, shapes, text, truth, whole
from lpcore_compat.schema import Leaf, Lined, checked

MAX_BYTES = 1_000_000
PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "dnnl": "DnnlExecutionProvider",
    "openvino": "OpenVINOExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}
LEVELS = {"disable": "0", "basic": "1", "extended": "2", "all": "99"}
MODES = {"sequential": "ExecutionMode.ORT_SEQUENTIAL", "parallel": "ExecutionMode.ORT_PARALLEL"}
TYPES = ("float32", "float16", "float64", "int8", "uint8", "int16", "int32", "int64", "bool")
DTYPE = choice(*TYPES, float="float32", double="float64", int="int32", long="int64")


def _either(spellings: Mapping[str, str]) -> Leaf:
    """OLive's short names, or ONNX Runtime's own."""
    return several(choice(*spellings, **{long: short for short, long in spellings.items()}))


def _from_flag(value: Any) -> Any:
    """Parses a flag's JSON, which at times has Python's quote marks."""
    try:
        return json.loads(value.replace("'", '"')) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError(f"must be JSON, and not {value!r:.60}.") from None


def _shape(value: Any) -> list[int]:
    if len(found := shapes(value)) != 1:
        raise ValueError(f"needs one shape for each name, and not {value!r:.60}.")
    return found[0]


def _shapes_by_name(value: Any) -> dict[str, list[int]]:
    if not isinstance(value := _from_flag(value), Mapping):
        raise ValueError(f'must be like {{"input": [1, 3, 224, 224]}}, and not {value!r:.60}.')
    return {str(name): _shape(shape) for name, shape in value.items()}


def _tensors(value: Any) -> list[dict[str, Any]]:
    if not isinstance(value := _from_flag(value), list | tuple):
        raise ValueError(f"must be a list of {{name, shape, dataType}}, and not {value!r:.60}.")
    keys = {"name": text, "shape": _shape, "dataType": DTYPE}
    try:
        return [checked(item, keys, f"item {n}").take() for n, item in enumerate(value, 1)]
    except InputError as error:
        raise ValueError(f"is wrong in {error}") from error


def _affinities(value: Any) -> list[str]:
    """Parses a list, or one value. That has commas of its own, as in `respect,none`."""
    return [text(item) for item in (value if isinstance(value, list | tuple) else [value])]


SHARED: dict[str, Leaf] = {
    "model_path": text,
    "input_names": several(text),
    "input_shapes": shapes,
    "output_names": several(text),
    "sample_input_data_path": text,
    "use_conda": truth,
    "use_docker": truth,
}
OPTIMIZATION: dict[str, Leaf] = SHARED | {
    "result_path": text,
    "inputs_spec": _shapes_by_name,
    "providers_list": _either(PROVIDERS),
    **dict.fromkeys(
        ("trt_fp16_enabled", "fp32_enabled", "quantization_enabled", "transformer_enabled"), truth
    ),
    "transformer_args": anything,
    "execution_mode_list": _either(MODES),
    "ort_opt_level_list": _either(LEVELS),
    **dict.fromkeys(("inter_thread_num_list", "intra_thread_num_list"), several(whole(0))),
    "openmp_enabled": truth,
    "omp_wait_policy_list": several(choice("ACTIVE", "PASSIVE")),
    "kmp_affinity": _affinities,
    "omp_max_active_levels": several(whole(1)),
    **dict.fromkeys(
        ("concurrency_num", "test_num", "threads_num", "dynamic_batching_size", "cpu_cores"), whole(1)
    ),
    "warmup_num": whole(0),
    "throughput_tuning_enabled": truth,
    "max_latency_percentile": number(0, 1),
    "max_latency_ms": number(0),
    "min_duration_sec": number(0),
    "model_analyzer_config": text,
    "use_gpu": truth,
    "onnxruntime_version": text,
}
CONVERSION: dict[str, Leaf] = SHARED | {
    "model_framework": choice("pytorch", "tensorflow"),
    "model_root_path": text,
    **dict.fromkeys(("inputs_schema", "outputs_schema"), _tensors),
    **dict.fromkeys(("input_types", "output_types"), several(DTYPE)),
    "output_shapes": shapes,
    "onnx_opset": whole(1),
    "onnx_model_path": text,
    "framework_version": text,
}
REASONS = {
    **dict.fromkeys(
        ("use_conda", "use_docker", "use_gpu", "onnxruntime_version", "framework_version"),
        "lpcore runs on what is installed, and installs nothing",
    ),
    **dict.fromkeys(
        ("warmup_num", "test_num", "min_duration_sec"), "timing goes on until the result is clear"
    ),
    **dict.fromkeys(
        ("omp_wait_policy_list", "kmp_affinity", "omp_max_active_levels"), "it needs openmp_enabled"
    ),
    **dict.fromkeys(
        ("max_latency_percentile", "max_latency_ms", "threads_num", "dynamic_batching_size"),
        "it needs throughput_tuning_enabled",
    ),
    **dict.fromkeys(("output_shapes", "output_types"), "they are found by running the model"),
    "transformer_args": "the patterns to fuse are found in the graph",
    "model_analyzer_config": "lpcore writes no Triton configuration",
    "onnx_opset": "the model gets opset 17 or 18",
}


def read(path: str | os.PathLike[str]) -> Lined:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            raise ValueError(f"{next(key for key in found if keys.count(key) > 1)} is given twice")
        return found

    try:
        with Path(path).open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
        content, _ = webencodings.decode(raw, "utf-8", errors="strict")
        values = json.loads(content, object_pairs_hook=unique)
    except OSError as error:
        raise InputError(f"The config file {path} cannot be read: {error.strerror}.") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno} is not valid JSON: {error.msg}.") from error
    except UnicodeError as error:
        raise InputError(f"The config file {path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"The config file {path} cannot be used: {error}.") from error
    if not isinstance(values, dict):
        raise InputError(f"The config file {path} must hold one JSON object.")
    lined = Lined()
    lined.update(values)
    for line, part in reversed(list(enumerate(content.splitlines(), 1))):
        lined.lines |= dict.fromkeys(re.findall(r'"([^"]{1,80})"\s*:', part), line)
    return lined
