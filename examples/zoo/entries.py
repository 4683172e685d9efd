"""The entries of `entries.yaml`, and the files that they name."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from benchmarks.paths import CACHE, asset

FOLDER = CACHE / "zoo"
SOURCES = ("data", "calib")
# Seeded weights have no accuracy to keep, so their outputs are compared on photographs without labels.
WITHOUT_LABELS = {"data": "coco/images/val2017", "metric": "fidelity", "calib_samples": 32}


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    weights: str
    loader: str
    settings: dict[str, Any]
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def framework(self) -> str:
        return self.name.partition("-")[0]

    def resolved(self, own: dict[str, Any], has_weights: bool) -> dict[str, Any]:
        """Settings for `lpcore.tune`. With the user's `own` data, none of ours is read."""
        settings = dict(self.settings)
        if self.weights == "seeded" and not has_weights:
            settings |= WITHOUT_LABELS
        if self.weights == "weak head" and not has_weights:
            settings["metric"] = "fidelity"
        ours = {key: settings.pop(key, None) for key in SOURCES}
        if "data" not in own:
            settings |= {key: source(text) for key, text in ours.items() if text and key not in own}
        return settings | own


def source(text: str) -> Path:
    """A file of the evaluation data, or for `FILE[A:B:STEP]` a copy of that part of it."""
    if not (match := re.fullmatch(r"(.+)\[([-\d:]+)\]", text)):
        return asset(text)
    whole, part = asset(match[1]), slice(*(int(end) if end else None for end in match[2].split(":")))
    path = FOLDER / "parts" / match[2].replace(":", "_") / match[1]
    path.parent.mkdir(parents=True, exist_ok=True)
    if whole.suffix == ".json":
        content = json.loads(whole.read_bytes())
        path.write_text(json.dumps(content | {"data": content["data"][part]}))
    else:
        folder = f"{whole.parent}/".encode() if whole.parent.name == "imagenet" else b""  # a list of paths
        path.write_bytes(b"".join(folder + line for line in whole.read_bytes().splitlines(True)[part]))
    return path


ENTRIES = {
    name: Entry(name, **fields)
    for name, fields in yaml.safe_load(Path(__file__).with_name("entries.yaml").read_bytes()).items()
    if not name.startswith(".")
}
