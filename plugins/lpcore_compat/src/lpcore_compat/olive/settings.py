"""OLive's keys as the settings of `lpcore runtime` and `lpcore convert`."""

from pathlib import Path
from typing import Any

from lpcore_compat.installed import is_installed
from lpcore_compat.olive import layout
from lpcore_compat.schema import Entry, checked, located

DEFAULT_RESULT, DEFAULT_ONNX = "olive_opt_result", "res.onnx"
RUN_FOLDER = "lpcore"
MADE_UP_BATCHES = 8
TORCH_SUFFIXES = (".pt", ".pth", ".pt2", ".pkl", ".pickle", ".ts", ".jit", ".torchscript", ".bin")


class Format:
    def __call__(self, path: Path) -> dict[str, Any]:
        values = layout.read(path)
        is_onnx = str(values.get("model_path", ".onnx")).lower().endswith(".onnx")
        converts = not is_onnx or bool(values.keys() & (layout.CONVERSION.keys() - layout.SHARED.keys()))
        file = checked(values, layout.CONVERSION if converts else layout.OPTIMIZATION, str(path))
        settings = conversion(file) if converts else optimization(file)
        if model := file.find("model_path"):
            model.ignore(f"give it to `lpcore {'convert' if converts else 'runtime'}` as MODEL")
        file.warn_of_unused(layout.REASONS)
        return settings


def _stated(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, [], {}, "")}


def _reset_use(config: Entry) -> None:
    """Marks every key as unused, but for the switches that are off, which deserve no warning."""
    for entry in config.entries.values():
        entry.used = entry.value is False


def _paired(config: Entry, side: str, key: str, names: list[str]) -> list[Any]:
    entry = config.find(f"{side}_{key}")
    if entry and len(entry.value) != len(names):
        raise entry.error(
            f"has {len(entry.value)} items, and {side}_names has {len(names)}. Give one for each."
        )
    return entry.take() if entry else [None] * len(names)


def _sample(config: Entry, names: list[str]) -> dict[str, Any]:
    if not (path := config.find("sample_input_data_path")):
        return {}
    return {
        "data": "olive-sample:",
        "set": {"olive-sample": _stated({"file": str(located(path)), "names": names})},
    }


def _made_up(config: Entry) -> dict[str, Any]:
    if not (shapes := config.get("inputs_spec")) and config.find("input_shapes"):
        names = config.get("input_names", default=[])
        shapes = dict(zip(names, _paired(config, "input", "shapes", names), strict=True))
    if not shapes:
        return {}
    chosen = {
        "names": list(shapes),
        "shape": list(shapes.values()),
        "low": 0,
        "high": 1,
        "batches": MADE_UP_BATCHES,
    }
    return {"data": "dummy:", "set": {"dummy": chosen}}


def _providers(config: Entry) -> list[str]:
    listed = config.get("providers_list") or list(layout.PROVIDERS)
    if "tensorrt" not in listed or not config.get("trt_fp16_enabled"):
        return listed
    return [name for name in listed if name != "tensorrt" or config.get("fp32_enabled")] + ["tensorrt-fp16"]


def _runtime(config: Entry) -> dict[str, Any]:
    get = config.get
    chosen = {
        "providers": _providers(config) if config.find("providers_list", "trt_fp16_enabled") else None,
        "execution": get("execution_mode_list"),
        "optimization": get("ort_opt_level_list"),
        # To ONNX Runtime, 0 threads means its default.
        **{
            f"{kind}_threads": list(filter(None, get(f"{kind}_thread_num_list", default=())))
            for kind in ("intra", "inter")
        },
        "int8": "on" if get("quantization_enabled") else "off",
        "fusion": "on" if get("transformer_enabled") else "off",
        "openmp": "on" if get("openmp_enabled") else "off",
        "spinning": ["on"],  # olive_result.json has no field for it
    }
    if chosen["openmp"] == "on":
        chosen["omp_wait_policy"] = get("omp_wait_policy_list")
        chosen["kmp_affinity"] = ";".join(get("kmp_affinity", default=()))
        chosen["omp_max_active_levels"] = get("omp_max_active_levels")
    return _stated(chosen)


def _load(config: Entry) -> tuple[dict[str, Any], dict[str, Any]]:
    """The goal, and the options of the runtime that go with it."""
    if not config.get("throughput_tuning_enabled"):
        return {"concurrency": config.get("concurrency_num")}, {}
    percentile = config.get("max_latency_percentile")
    goal = {
        "objective": "throughput",
        "max_latency": config.get("max_latency_ms"),
        "percentile": percentile and round(100 * percentile, 6),
    }
    serving = {
        "request_workers": config.get("threads_num"),
        "request_batch": config.get("dynamic_batching_size", default=1),
    }
    return goal, _stated(serving)


def result_folder(config: Entry) -> Path:
    return Path(config.get("result_path") or DEFAULT_RESULT).expanduser().absolute()


def optimization(config: Entry) -> dict[str, Any]:
    _reset_use(config)
    data = _sample(config, []) or _made_up(config)
    goal, serving = _load(config)
    runtime = _runtime(config) | serving
    if not is_installed("lpcore_ort"):
        raise config.error("needs lpcore_ort. Install it, then run again.")
    return _stated(
        goal
        | data
        | {
            "threads": config.get("cpu_cores"),
            # As OLive did. Ranges that were calibrated on one sample, or on noise, would not fit real inputs.
            "approach": "dynamic" if runtime["int8"] == "on" else None,
            "out": str(result_folder(config) / RUN_FOLDER),
            "set": data.get("set", {}) | {"runtime": runtime},
        }
    )


def tensors(config: Entry, side: str) -> list[dict[str, Any]]:
    """The inputs or outputs, each with a name, and for an input perhaps a shape and a dataType."""
    if schema := config.find(f"{side}s_schema"):
        if not all("name" in tensor for tensor in schema.value):
            raise schema.error("needs a name in each item.")
        return schema.take()  # type: ignore[no-any-return]
    names = config.get(f"{side}_names", default=[])
    if side == "output":
        return [{"name": name} for name in names]
    described = zip(
        names, _paired(config, side, "shapes", names), _paired(config, side, "types", names), strict=True
    )
    return [{"name": name, "shape": shape, "dataType": dtype} for name, shape, dtype in described]


def framework(config: Entry) -> str:
    suffix = Path(config.get("model_path", default="")).suffix.lower()
    return str(config.get("model_framework", default="pytorch" if suffix in TORCH_SUFFIXES else "tensorflow"))


def _torch_spec(position: int, tensor: dict[str, Any]) -> str:
    """An input's spec, by position. OLive's names are those of the ONNX file, and not of the module's parameters."""
    axes = (
        n if n >= 0 else f"input{position}_axis{axis}" if axis else "batch"
        for axis, n in enumerate(tensor["shape"])
    )
    return f"{position}:{tensor.get('dataType') or 'float32'}({','.join(map(str, axes))})"


def _graph_spec(tensor: dict[str, Any]) -> str:
    axes = ",".join("?" if axis < 0 else str(axis) for axis in tensor.get("shape") or ())
    return f"{tensor['name']}[{axes}]" if axes else str(tensor["name"])


def conversion(config: Entry) -> dict[str, Any]:
    _reset_use(config)
    inputs, outputs = tensors(config, "input"), tensors(config, "output")
    if is_torch := framework(config) == "pytorch":
        is_stated = all(tensor.get("shape") is not None for tensor in inputs)
        chosen = {
            "input_specs": "; ".join(map(_torch_spec, range(len(inputs)), inputs)) if is_stated else None
        }
    else:
        chosen = {
            "input_names": ",".join(map(_graph_spec, inputs)),
            "output_names": ",".join(t["name"] for t in outputs),
        }
    owner, plugin = ("torch", "lpcore_torch") if is_torch else ("tensorflow", "lpcore_tf")
    if not is_installed(plugin):
        chosen = {}
        for entry in (
            entry for name, entry in config.entries.items() if name.startswith(("input", "output"))
        ):
            entry.ignore(f"{plugin} is not installed")
    data = _sample(config, [tensor["name"] for tensor in inputs] if is_torch else [])
    out = Path(config.get("onnx_model_path") or DEFAULT_ONNX).expanduser().absolute()
    return data | {"out": str(out), "set": data.get("set", {}) | _stated({owner: _stated(chosen)})}
