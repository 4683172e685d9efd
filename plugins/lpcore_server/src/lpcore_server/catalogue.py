"""What is installed, and which settings a request may give. Forms and checks both go by this."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, computed_field

from lpcore import GPU_TARGETS, InputError

# Allow-lists: a setting that lpcore gains later is withheld until it is named here.
FILES = ("data", "calib", "holdout")
PARTS = ("metric", "objective", "strategy", "reader", "backend", "timer")
VALUES = (
    *("calib_samples", "batch_size", "label_shift", "max_loss", "max_loss_abs", "min_metric", "max_latency"),
    *("max_size", "confidence", "ratio", "threshold", "sparsity", "percentile", "concurrency", "quantize"),
    *("approach", "via", "target", "threads", "workers", "timeout", "max_trials", "trial_timeout", "seed"),
    *("keep_frontier", "keep_routes"),
)
TEXT_OPTIONS = (
    *("output", "encoding", "label_column", "text_columns", "delimiter", "inputs", "split", "tags"),
    *("input_specs", "input_names", "output_names", "signature", "data_shapes", "kmp_affinity"),
    *("names", "shape", "transform", "files", "image_format", "exclude", "sheet", "prompt"),
)
"""Free text or structure could be anything to a plugin. These are known to name no code, and no file to open."""
PRESETS = {"preprocess": ["imagenet", "inception", "clip", "caffe", "yolo", "detr", "unit", "raw"]}
UNSAFE_SWITCH = re.compile("allow|trust|safe|pickle|remote")
BACKEND_SWITCHES = ("greedy", "rewrite", "standard_ops")
"""A backend's switch could make it load code. These are known not to."""
NEED_CODE = {"approach": "qat", "metric": "function"}

LABELS = {
    "calib": "Calibration data", "calib_samples": "Calibration samples", "max_loss": "Allowed loss",
    "max_loss_abs": "Allowed absolute loss", "min_metric": "Worst metric", "via": "Convert to",
    "max_latency": "Latency limit", "max_size": "Size limit", "timeout": "Time limit", "max_trials": "Trial limit",
    "preprocess": "Preprocessing", "std": "Standard deviation", "int8": "Try INT8", "root": "Image folder",
    "cache_mb": "Cache, in MB",
}  # fmt: skip
WITHOUT_GPU = "Unless the server has such a GPU, speed is not measured, and accuracy is scored on the CPU."
TARGETS = {
    "portable": "Any CPU.",
    "host": "CPUs like the server's. The model may be wrong on others.",
    "arm64": "Arm CPUs. Speed is measured only if the server has one.",
    "integer-only": "Devices without floating point. Speed is not measured.",
    "cuda": "NVIDIA GPUs, through CUDA, in 16-bit floats.",
    "tensorrt": "NVIDIA GPUs, through TensorRT, in float16 or int8.",
    "webgpu": "GPUs in browsers, through onnxruntime-web, in float16.",
}

# The command's own help speaks of flags and functions.
HELP = {
    "data": "What accuracy is measured on: arrays, a table, text, or images in a zip file.",
    "calib": "What ranges are calibrated on. Default: a sample of the data.",
    "calib_samples": "Default: all of the calibration data, or a quarter of the data, up to 128.",
    "metric": "Default: top1 for a classifier with labels, closeness without labels.",
    "max_loss": "Relative to the original's metric. Default: 1%, unless another limit or an amount is given.",
    "objective": "What to improve.",
    "backend": "Which backend runs the model. auto tries all, and keeps the best. Default: the format's own.",
    "approach": "How to quantize.",
    "target": "What will run the model.",
    "via": "The kind of file to convert the model to.",
    "tokenizer": "A tokenizer.json or vocab.txt, or its folder.",
    "preprocess": "How images are prepared: a preset, or a preprocessor_config.json.",
    "mean": "Subtracted after scaling: one value, or one a channel. Default: the preset's.",
    "std": "The divisor after that: one value, or one a channel. Default: the preset's.",
    "scale": "The factor on pixel values of 0 to 255. Default: the preset's.",
    "label_names": "A file with the model's classes in order, one a line.",
}


class Field(BaseModel):
    name: str
    type: Literal["boolean", "integer", "number", "text", "choice", "file", "mapping"]
    help: str
    many: bool = False
    choices: list[str] = []
    notes: dict[str, str] = {}
    """What some of the choices mean."""
    default: Any = None
    group: str = "Plugins"
    metavar: str | None = None
    space: str | None = None
    """A space that a core setting is for, if not all take it."""
    owners: list[str] = []
    """The parts and spaces that take an option."""
    flag: bool = False
    library_only: bool = False

    @computed_field  # type: ignore[prop-decorator]
    @property
    def label(self) -> str:
        name = self.name.rpartition(".")[2]
        return LABELS.get(name, name.replace("_", " ").capitalize())


class Catalogue(BaseModel):
    plugins: list[dict[str, Any]]
    """As `lpcore plugins --json` prints them."""
    spaces: dict[str, dict[str, Any]]
    """The spaces among them, by their commands."""
    fields: dict[str, Field]
    withheld: set[str]

    def field(self, name: str) -> Field | None:
        """READER@SOURCE.OPTION is that reader's option, for one source alone."""
        return self.fields.get(re.sub(rf"@({'|'.join(FILES)})\.", ".", name, count=1))


def _usable(plugins: list[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    parts = (part for plugin in plugins for part in plugin["provides"])
    return [part for part in parts if part["kind"] == kind and not (part["lacks"] or part["error"])]


def _core_fields(plugins: list[dict[str, Any]]) -> Iterator[tuple[str, Field | None]]:
    kinds = {name: "adaptor" if name == "backend" else name for name in PARTS}
    choices = {name: [part["name"] for part in _usable(plugins, kind)] for name, kind in kinds.items()}
    choices["timer"] = [
        part["name"] for part in _usable(plugins, "timer") if not part["replaces"]
    ]  # no devices
    choices["backend"].insert(0, "auto")
    for name, key in (("via", "exports"), ("target", "targets"), ("approach", "approaches")):
        choices[name] = list(
            dict.fromkeys(value for part in _usable(plugins, "adaptor") for value in part.get(key, ()))
        )
    owners = {name: space["name"] for space in _usable(plugins, "space") for name in space["settings"]}
    for name, about in plugins[0]["settings"].items():
        about = about | {"name": name, "help": HELP.get(name, about["help"]), "space": owners.get(name)}
        if name in FILES:
            about |= {"type": "file", "choices": [f"{reader}:" for reader in choices["reader"]]}
        elif name in choices:
            about |= {"type": "choice", "choices": choices[name]}
        about["choices"] = [choice for choice in about["choices"] if choice != NEED_CODE.get(name)]
        if name in kinds:
            about["notes"] = {part["name"]: part["summary"] for part in _usable(plugins, kinds[name])}
        elif name == "target":
            about["notes"] = {
                k: f"{note} {WITHOUT_GPU}" if k in GPU_TARGETS else note for k, note in TARGETS.items()
            }
        yield name, Field(**about) if name in (*FILES, *PARTS, *VALUES) else None
    yield (
        "sites",
        Field(
            name="sites",
            type="mapping",
            group="Search",
            help="Overrides for single sites, as in a config file.",
        ),
    )


def _option_field(key: str, about: dict[str, Any], is_for_loading: bool) -> Field | None:
    owner, _, name = key.rpartition(".")
    about = about | {"name": key, "owners": [owner], "help": HELP.get(name, about["help"])}
    if about["path"] or name == "label_names":  # a single name is a file of names
        about |= {"type": "file", "choices": PRESETS.get(name, [])}
        return Field(**about, library_only=is_for_loading)
    if about["type"] == "other":
        about["type"] = "mapping"  # any JSON
    allowed = {
        "boolean": name in BACKEND_SWITCHES if is_for_loading else not UNSAFE_SWITCH.search(name),
        **dict.fromkeys(("text", "mapping"), name in TEXT_OPTIONS),
        **dict.fromkeys(("integer", "number", "choice"), True),
    }
    return Field(**about) if allowed.get(about["type"]) else None


def _option_fields(plugins: list[dict[str, Any]]) -> Iterator[tuple[str, Field | None]]:
    for part in (part for plugin in plugins for part in plugin["provides"]):
        for key, about in part["options"].items():
            field = _option_field(
                key, about, part["kind"] == "adaptor" and key.startswith(f"{part['name']}.")
            )
            yield key, field
            if about["flag"] and (name := key.rpartition(".")[2]) not in plugins[0]["settings"]:
                yield name, field and field.model_copy(update={"name": name})


def of(plugins: list[dict[str, Any]]) -> Catalogue:
    fields: dict[str, Field] = {}
    withheld = set()
    for name, field in (*_core_fields(plugins), *_option_fields(plugins)):
        # A name that several parts share reaches them all, and must be harmless in the same way to each.
        first = fields.setdefault(name, field) if field else None
        if field and first and (first.type, first.library_only) == (field.type, field.library_only):
            first.owners = list(dict.fromkeys([*first.owners, *field.owners]))
        else:
            withheld.add(name)
    offered = {name: field for name, field in fields.items() if name not in withheld}
    spaces = {space["command"]: space for space in _usable(plugins, "space")}
    return Catalogue(plugins=plugins, spaces=spaces, fields=offered, withheld=withheld)


def load() -> Catalogue:
    command = [sys.executable, "-P", "-m", "lpcore", "plugins", "--json"]
    listed = subprocess.run(command, capture_output=True, check=False)
    if listed.returncode:
        raise InputError(f"`lpcore plugins` fails: {listed.stderr.decode(errors='replace')}")
    return of(json.loads(listed.stdout))
