"""Finds the settings and the class of a Hugging Face image processor."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import frozen

from lpcore import InputError
from lpcore_tasks import hub
from lpcore_tasks.files import expecting, read_config, read_json_object

CONFIG = "preprocessor_config.json"
FILES = ("processor_config.json", CONFIG, "config.json")  # in the order in which transformers looks
TIMM = "TimmWrapperImageProcessor"
FORM = "an image processor's config"
_CLASS_KEYS = ("image_processor_type", "feature_extractor_type")


@frozen
class ProcessorConfig:
    path: Path
    settings: Mapping[str, Any]
    name: str | None
    """The class, unless only the model's type tells it."""
    model_type: str | None

    @property
    def title(self) -> str:
        return self.name or f"the image processor of a {self.model_type} model"

    @property
    def reduces_labels(self) -> bool:
        return bool(self.settings.get("do_reduce_labels", self.settings.get("reduce_labels")))


def processor_config(source: str | None, model_path: Path) -> ProcessorConfig | None:
    """The processor of a file, a folder or a hub name, or else the one beside the model."""
    files, named = hub.companions(source or model_path), Path(source or "").expanduser()
    for path in [named] if named.is_file() else filter(None, map(files.get, FILES)):
        document = read_json_object(path)
        if "pretrained_cfg" in document:
            return ProcessorConfig(path, document, TIMM, None)
        if "image_processor" in document or path == named or path.name.endswith(CONFIG):
            with expecting(path, FORM):
                settings = dict(document.get("image_processor", document))
                return _identified(
                    path, settings, files.get("config.json") or hub.beside(model_path, "config.json")
                )
    return None


def _identified(path: Path, settings: dict[str, Any], model_config: Path | None) -> ProcessorConfig:
    model = read_config(model_config)
    for code in map(dict, (settings.pop("auto_map", ()), model.get("auto_map") or ())):
        if custom := code.get("AutoImageProcessor") or code.get("AutoFeatureExtractor"):
            raise InputError(
                f"{path}: the image processor {custom} is the repository's own code, which lpcore does not run. "
                "Give --preprocess a preset, or prepare the images with --data FILE.py:FUNCTION."
            )
    names = [*(settings.pop(key, None) for key in _CLASS_KEYS), model.get(_CLASS_KEYS[0])]
    name = next(filter(None, names), "").replace("FeatureExtractor", "ImageProcessor").removesuffix("Fast")
    if not name and not model.get("model_type"):
        raise InputError(
            f"{path} does not name its image processor, and each class reads the same settings differently. "
            'Put the model\'s config.json beside it, or add a line such as "image_processor_type": '
            '"ViTImageProcessor".'
        )
    return ProcessorConfig(path, settings, name or None, model.get("model_type"))
