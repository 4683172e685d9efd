"""`olive optimize`, as a call of `lpcore.runtime`."""

import json
import logging
import shutil
import tempfile
from pathlib import Path
from typing import Any

import lpcore
from lpcore_compat.installed import load_model
from lpcore_compat.olive import layout, settings
from lpcore_compat.olive.configs import OptimizationConfig, model_of
from lpcore_compat.olive.result import olive_result

log = logging.getLogger("lpcore")

MODEL, RESULT = "optimized_model.onnx", "olive_result.json"


def optimize(optimization_config: OptimizationConfig, **overrides: Any) -> dict[str, Any]:
    """Writes `optimized_model.onnx` and `olive_result.json`, and returns the content of the latter.

    `overrides` are settings of `lpcore.runtime`, such as `max_loss`.
    """
    config = optimization_config.checked()
    chosen, model, folder = settings.optimization(config), model_of(config), settings.result_folder(config)
    if model.suffix.lower() != ".onnx":
        raise config.entries["model_path"].error("must end in .onnx. Convert the model first.")
    if model.resolve() == (folder / MODEL).resolve():
        raise config.entries["model_path"].error(
            "would be replaced by the result. Choose another result_path."
        )
    config.entries["model_path"].take()
    config.warn_of_unused(layout.REASONS)
    chosen |= {"overwrite": True, **overrides}
    result = lpcore.runtime(model, **chosen)
    if result.status == "interrupted":
        raise KeyboardInterrupt
    log.info("%s", result)
    content = olive_result(result, config, folder / MODEL)
    try:
        _save(result.path or model, folder)
        (folder / RESULT).write_text(json.dumps(content, indent=2, default=str) + "\n", encoding="utf-8")
    except OSError as error:
        raise lpcore.InputError(f"{folder} cannot be written: {error.strerror or error}.") from error
    return content


def _save(model: Path, folder: Path) -> None:
    """Saves the model with its external weights, under the names that it knows them by."""
    with tempfile.TemporaryDirectory(dir=folder) as work:
        saved = load_model(model, lpcore.Runtime(1), {}).save(Path(work))
        for path in Path(work).iterdir():
            if not path.name.endswith((".runtime.json", ".runtime.py")):
                shutil.move(path, folder / (MODEL if path == saved else path.name))
