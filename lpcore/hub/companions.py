"""Finds the small files that belong to a model."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

CONFIG, MODULES = "config.json", "modules.json"
TOKENIZER = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "bpe.codes", "chat_template.jinja", "chat_template.json"),
    *("tokenizer.model", "spiece.model", "spm.model", "sentencepiece.bpe.model", "source.spm", "target.spm"),
)
PROCESSOR = ("preprocessor_config.json", "processor_config.json")
SENTENCES = (MODULES, "sentence_bert_config.json", "config_sentence_transformers.json")
STANDARD = (CONFIG, "generation_config.json", *TOKENIZER, *PROCESSOR, *SENTENCES)
MODULE_FILES = (CONFIG, "model.safetensors", "pytorch_model.bin")
GRAPH_FOLDERS = ("onnx", "openvino")
CONFIG_KEYS = {"model_type", "architectures", "id2label", "pretrained_cfg"}

# What models of other ecosystems come with. A file that is named otherwise may be data, or private.
_LISTS = r"(labels?|labelmap|classes|tokens|lexicon|vocab|dict|keys|synset|metadata|inference)"
_ENDINGS = r"\.(json|ya?ml|txt|names|labels)"
LARGEST_SIDE_FILE = 2**24


def read_settings(path: Path | None) -> Any:
    """A JSON file's value, or an empty one. It is for the readers to say what is wrong with a file."""
    try:
        return json.loads(path.read_bytes()) if path else {}
    except (OSError, ValueError, RecursionError):
        return {}


def read_object(path: Path | None) -> dict[str, Any]:
    return value if isinstance(value := read_settings(path), dict) else {}


def beside(path: Path, name: str) -> Path | None:
    """A folder's file, or the one that goes with a file.

    `bert.config.json` goes with `bert.onnx`, and `repo/config.json` with `repo/onnx/model.onnx`.
    """
    if path.is_dir():
        candidates = [path / name]
    else:
        stems, folder = (path.stem, path.name.split(".")[0]), path.absolute().parent
        candidates = [*(folder / f"{stem}.{name}" for stem in stems), folder / name]
        candidates += [folder.parent / name] * (folder.name in GRAPH_FOLDERS)
    return next(filter(Path.is_file, candidates), None)


def module_files(modules: Path | None) -> list[str]:
    """The names that the files of a sentence-transformers model's modules may have."""
    listed = read_settings(modules)
    paths = [str(m.get("path")) for m in listed if isinstance(m, dict)] if isinstance(listed, list) else []
    return [f"{path}/{name}" for path in paths if re.fullmatch(r"\w[\w.-]*", path) for name in MODULE_FILES]


def without_pickles(names: Iterable[str]) -> list[str]:
    """The names, less those of pickled weights that are also there as safetensors."""
    names = list(names)
    return [
        n for n in names if not (n.endswith(".bin") and n.replace(MODULE_FILES[2], MODULE_FILES[1]) in names)
    ]


def standard_files(path: Path) -> dict[str, Path]:
    """The Hugging Face files of a model's file or folder, by the names that a repository gives them."""
    found = {name: file for name in STANDARD if (file := beside(path, name))}
    if modules := found.get(MODULES):
        present = (name for name in module_files(modules) if (modules.parent / name).is_file())
        found |= {name: modules.parent / name for name in without_pickles(present)}
    return found


def side_name(model: str, other: str) -> str | None:
    """The name under which a file beside a model goes with a result, if it is of a kind that does."""
    stem, suffix = re.escape(Path(model).stem), re.escape(Path(model).suffix)
    own = rf"{stem}({suffix}{_ENDINGS}|\.(json|txt|names|labels)|[._-]{_LISTS}{_ENDINGS})"
    if found := re.fullmatch(own, other):
        return f"model{found[1]}"
    return other if re.fullmatch(rf"{_LISTS}{_ENDINGS}|(LICEN[CS]E|NOTICE)(\.txt|\.md)?", other) else None


def travelling(model: Path) -> dict[str, Path]:
    """All that goes into the output folder with a model."""
    found = standard_files(model)
    if not CONFIG_KEYS & read_object(found.get(CONFIG)).keys():  # it may be any program's, with its secrets
        found.pop(CONFIG, None)
    folders = {model.parent, *([found[CONFIG].parent] if CONFIG in found else [])}
    for file in sorted(file for folder in folders for file in folder.iterdir() if file not in found.values()):
        name = side_name(model.name, file.name)
        if name and file.is_file() and file.stat().st_size <= LARGEST_SIDE_FILE:
            found.setdefault(name, file)
    return found
