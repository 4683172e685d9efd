"""`olive convert`, as a call of `lpcore.convert`."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import lpcore
from lpcore_compat.olive import layout, settings
from lpcore_compat.olive.configs import ConversionConfig, model_of
from lpcore_compat.schema import located, log

RESPELT = {".graphdef": ".pb", ".pkl": ".pt", ".pickle": ".pt"}


def convert(conversion_config: ConversionConfig, **overrides: Any) -> lpcore.Conversion:
    """Writes `onnx_model_path`, if it matches the model. `overrides` are settings, such as `allow_pickle`."""
    config = conversion_config.checked()
    chosen, model = settings.conversion(config), model_of(config)
    chosen |= {"overwrite": True, **overrides}
    root = config.find("model_root_path")
    with _importable(located(root) if root else None), _known_suffix(model) as source:
        config.warn_of_unused(layout.REASONS)
        conversion = lpcore.convert(source, **chosen)
    names = ([tensor["name"] for tensor in settings.tensors(config, side)] for side in ("input", "output"))
    _rename(conversion.path, *names)
    log.info("%s", conversion)
    return conversion


@contextlib.contextmanager
def _importable(folder: Path | None) -> Iterator[None]:
    before = list(sys.path)
    sys.path[:0] = [str(folder)] if folder else []
    try:
        yield
    finally:
        sys.path[:] = before


@contextlib.contextmanager
def _known_suffix(model: Path) -> Iterator[Path]:
    if not (model.is_file() and (suffix := RESPELT.get(model.suffix.lower()))):
        yield model
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(shutil.copyfile(model, Path(folder, model.stem + suffix)))


def _rename(path: Path, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Gives the model's inputs and outputs the names that OLive was given, by which other code knows them."""
    import onnx_ir  # comes with lpcore_ort, without which nothing was converted
    from onnx_ir.passes.common import NameFixPass

    model = onnx_ir.load(path)
    for side, values, names in (
        ("inputs", model.graph.inputs, inputs),
        ("outputs", model.graph.outputs, outputs),
    ):
        by_name = {(value.name or "").removesuffix(":0"): value for value in values}
        found = [by_name.get(name.removesuffix(":0")) for name in names]
        if len(names) > len(values) and None in found:
            log.warning("The model has %d %s, and %d names were given.", len(values), side, len(names))
        for value, name in zip(values if None in found else found, names, strict=False):
            if value is not None:
                value.name = name
    NameFixPass()(model)
    onnx_ir.save(model, renamed := path.with_name(f".{path.name}"))
    renamed.replace(path)
