"""Picks the model among the files of a repository or a folder."""

import importlib.util
import re
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from lpcore import InputError
from lpcore.hub import companions
from lpcore.hub.fetching import Repository
from lpcore.hub.names import parse_name

WEIGHTS = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)
USUAL_GRAPHS = ("model.onnx", "onnx/model.onnx", "openvino_model.xml", "openvino/openvino_model.xml")
TORCH = "lpcore_torch[hub,onnx]"
PACKAGES = {".onnx": "lpcore_ort", ".xml": "lpcore_openvino", ".tflite": "lpcore_tf", ".keras": "lpcore_tf"}
NARROWED = re.compile(r"[_.-](quant|q\d|qu?int8|u?int[48]|fp16|bnb4|O\d)")
MOST_SHOWN = 8


class Folder:
    """A folder, with the methods of a `Repository`."""

    def __init__(self, path: Path) -> None:
        self.name = path

    def has(self, file: str) -> bool:
        return (self.name / file).is_file()

    def fetch(self, files: Iterable[str]) -> dict[str, Path]:
        return {file: self.name / file for file in files if self.has(file)}

    def fetch_companions(self) -> dict[str, Path]:
        return self.fetch(companions.STANDARD)

    def files(self) -> list[str]:
        found = (path for place in ("", *companions.GRAPH_FOLDERS) for path in (self.name / place).glob("*"))
        return sorted(path.relative_to(self.name).as_posix() for path in found)

    def lacks(self, what: str) -> InputError:
        return InputError(f"{self.name} has no {what}.")


class HuggingFace:
    """lpcore's own `Locator`. It takes PyTorch's weights where they can be run, and else a graph's file."""

    def locate(self, given: Path, can_load: Callable[[Path], bool]) -> Path:
        name = None if given.exists() else parse_name(given.as_posix())
        source = Repository(name) if name else Folder(given)
        config = source.fetch_companions().get(companions.CONFIG)
        if name and name.file:
            return _fetch_graph(source, name.file)
        takes_weights = bool(config and can_load(config.parent) and importlib.util.find_spec("transformers"))
        is_custom = "auto_map" in companions.read_object(config)  # its code is never run, so a graph is surer
        graphs = [] if takes_weights and not is_custom and _weights(source) else _graphs(source)
        if loadable := [file for file in graphs if can_load(Path(file))]:
            return _fetch_graph(source, _only(loadable, source))
        if config and takes_weights and (weights := _weights(source)):
            index = source.fetch([weights])[weights] if weights.endswith(".json") else None
            source.fetch({weights, *companions.read_object(index).get("weight_map", {}).values()})
            return config.parent
        if not name and can_load(given):  # such as a SavedModel with a config beside it
            return given
        packages = [PACKAGES[PurePosixPath(file).suffix] for file in graphs[:1]]
        if config and any(file in WEIGHTS for file in source.files()):
            packages.append(TORCH)
        if packages:
            paths = " or ".join(f'"./plugins/{package}"' for package in packages)
            via = " With PyTorch's, add --via onnx to get an ONNX file." * (TORCH in packages)
            raise InputError(
                f"No installed backend can load {source.name}. In lpcore's clone, pip install {paths}.{via}"
            )
        raise source.lacks("ONNX file, nor a config.json with PyTorch weights")


def _weights(source: Repository | Folder) -> str | None:
    return next(filter(source.has, WEIGHTS), None)


def _graphs(source: Repository | Folder) -> list[str]:
    """The files that may be the float model, the likeliest first."""
    usual = next(([file] for file in USUAL_GRAPHS if source.has(file)), [])
    found = [file for suffix in PACKAGES for file in source.files() if file.endswith(suffix)]
    return list(dict.fromkeys(usual + ([file for file in found if not NARROWED.search(file)] or found)))


def _only(graphs: list[str], source: Repository | Folder) -> str:
    alike = [file for file in graphs if PurePosixPath(file).suffix == PurePosixPath(graphs[0]).suffix]
    if graphs[0] in USUAL_GRAPHS or len(alike) == 1:
        return graphs[0]
    shown = ", ".join(alike[:MOST_SHOWN]) + ", …" * (len(alike) > MOST_SHOWN)
    example = f"{source.name}{'/' if isinstance(source, Folder) else ':'}{alike[0]}"
    raise InputError(f"{source.name} holds several models: {shown}. Name one, as in {example}.")


def _fetch_graph(source: Repository | Folder, file: str) -> Path:
    """Fetches a graph's file with its external weights and its side files."""
    if not (found := source.fetch([file])):
        raise source.lacks(f"file {file}")
    graph = PurePosixPath(file)
    weights = [f"{file}_data", f"{file}.data"] + [str(graph.with_suffix(".bin"))] * (graph.suffix == ".xml")
    others = [
        str(other)
        for other in map(PurePosixPath, source.files())
        if str(other).startswith(tuple(weights))
        or (other.parent == graph.parent and companions.side_name(graph.name, other.name))
    ]
    source.fetch([*weights, f"{file}.json", *others])
    return found[file]
