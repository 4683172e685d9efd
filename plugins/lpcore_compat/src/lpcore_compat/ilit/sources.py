"""A `dataloader` section as a source, a reader and its options."""

from pathlib import Path
from typing import Any, NamedTuple

from lpcore_compat.data.datasets import class_folders
from lpcore_compat.installed import is_installed
from lpcore_compat.schema import Entry, located

DUMMY = "dummy:"
FOLDERS = ("ImageFolder", "ImageFolderDataset")


class Source(NamedTuple):
    path: str
    reader: str
    options: dict[str, Any]


def source(loader: Entry, framework: str, seed: int) -> Source | None:
    """A section's source, for this plugin's own readers. None for a data set that iLiT left to a library."""
    dataset = loader.entries["dataset"]
    if len(dataset.entries) != 1:
        raise dataset.error(f"must name one data set, and names {len(dataset.entries)}.")
    ((kind, given),) = dataset.entries.items()
    if kind == "dummy":
        chosen = {key: given.get(key) for key in ("shape", "low", "high", "dtype") if given.find(key)}
        return Source(DUMMY, "dummy", chosen | {"seed": seed})
    if kind == "style_transfer":
        chosen = {"style_folder": str(located(given.entries["style_folder"])), "seed": seed}
        chosen |= {"size": given.get("resize_shape"), "image_format": given.get("image_format")}
        stated = {key: value for key, value in chosen.items() if value is not None}
        return Source(str(located(given.entries["content_folder"])), "ilit-styles", stated)
    if kind not in (*FOLDERS, "Imagenet", "TFRecordDataset"):
        loader.ignore(f"lpcore has no reader for {kind}. Give the data as a loader, or as FILE.py:FUNCTION")
        return None
    if not (root := given.find("root", "filenames")):
        raise given.error("needs the key root.")
    chosen = {"framework": framework, "transform": _steps(loader), "seed": seed}
    if kind == "Imagenet":
        chosen["files"] = f"{given.get('subset', default='validation')}-*-of-*"
    return Source(str(located(root)), "ilit-folder" if kind in FOLDERS else "ilit-records", chosen)


def _steps(loader: Entry) -> list[dict[str, Any]]:
    section = loader.find("transform")
    steps = dict(section.entries) if section else {}
    if quantized := steps.pop("QuantizedInput", None):
        quantized.ignore("the quantized model takes the same inputs as the original")
    return [{name: entry.take()} for name, entry in steps.items()]


def with_usual_reader(own: Source) -> Source:
    """`images` of lpcore_tasks where it reads the same, since it keeps decoded images and takes lists too."""
    if (
        own.reader != "ilit-folder"
        or own.options["framework"] != "pytorch"
        or not is_installed("lpcore_tasks")
    ):
        return own
    steps = {name: arguments for step in own.options["transform"] for name, arguments in step.items()}
    if list(steps) != ["Resize", "CenterCrop", "ToTensor", "Normalize"] or _has_odd_numbers(Path(own.path)):
        return own
    resize, crop = steps["Resize"]["size"], steps["CenterCrop"]["size"]
    if len(resize) > 1 or len(set(crop)) > 1 or resize[0] < crop[0]:
        return own
    geometry = {"preprocess": "unit", "fit": "crop", "resize": resize[0], "size": crop}
    return Source(own.path, "images", geometry | steps["Normalize"])


def _has_odd_numbers(root: Path) -> bool:
    """Whether the class folders have numbers for names that are not their places.

    `images` takes a folder named 10 for class 10, where iLiT sorted it before 2.
    """
    try:
        names = [folder.name for folder in class_folders(root)] if root.is_dir() else []
    except OSError:
        return True
    return all(name.isdecimal() for name in names) and list(map(int, names)) != list(range(len(names)))
