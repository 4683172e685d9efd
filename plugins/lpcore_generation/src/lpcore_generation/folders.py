"""Recognises the folders of models that generate, by their files alone."""

import mmap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lpcore.hub import WEIGHTS, read_object

CONFIG, GENAI_CONFIG = "config.json", "genai_config.json"
DECODER, ENCODER = "model.onnx", "encoder_model.onnx"
MERGED, FIRST, LATER = "decoder_model_merged.onnx", "decoder_model.onnx", "decoder_with_past_model.onnx"
LAYOUTS = ((ENCODER, MERGED), (ENCODER, FIRST, LATER), (DECODER,), (MERGED,), (FIRST, LATER))
PLACES = ("", "onnx/")
PAST = "past_key_values"
HEADS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration", "MarianMTModel")


def layout(has: Callable[[str], bool]) -> tuple[str, ...]:
    """The names of the graphs that make a whole model, or none."""
    found = (tuple(place + name for name in names) for place in PLACES for names in LAYOUTS)
    return next((names for names in found if all(map(has, names))), ())


def graphs(path: Path) -> list[Path]:
    """The graphs in a folder, or those that go with one of them. The encoder is first, and the cached decoder last."""
    folder = path if path.is_dir() else path.parent
    found = [folder / name for name in layout(lambda name: (folder / name).is_file())]
    if path.is_dir() or path in found:
        return found
    return [path] if path.suffix == ".onnx" and (folder / GENAI_CONFIG).is_file() else []


def holds_graphs(source: object) -> bool:
    if not (isinstance(source, Path) and (found := graphs(source))):
        return False
    try:
        with found[-1].open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.rfind(PAST.encode()) >= 0
    except (OSError, ValueError):  # unreadable or empty, which whoever loads it will say
        return False


def generates(config: dict[str, Any]) -> bool:
    """Whether a config is that of a model which writes text, from text or from speech."""
    has_head = any(str(name).endswith(HEADS) for name in config.get("architectures") or ())
    return has_head and "vision_config" not in config


def holds_weights(source: object) -> bool:
    """Whether a folder holds a generating model's weights, or will: a repository's config is fetched first."""
    if not (isinstance(source, Path) and generates(read_object(source / CONFIG))):
        return False
    is_embedder = (source / "modules.json").is_file()
    return not is_embedder and (any((source / name).is_file() for name in WEIGHTS) or not graphs(source))
