"""Names that tell jobs, and the files that they make, apart."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

from lpcore_server.errors import Missing
from lpcore_server.guards import archives, models
from lpcore_server.store import Store

TELLING = ("ratio", "sparsity", "objective", "backend", "target")
"""The settings that a default name states."""
SUFFIX = re.compile(rf"({'|'.join(map(re.escape, (*archives.SUFFIXES, *models.SUFFIXES)))})$", re.IGNORECASE)
LONGEST_STEM = 60


def of_model(reference: str, store: Store) -> str:
    """What people call a model: by the job that made it, or its file, or what holds a file that is just `model`."""
    root, *steps = PurePosixPath(reference).parts
    if root == "jobs":
        return store.jobs.get(steps[0]).name
    if root == "uploads":
        steps[0] = SUFFIX.sub("", store.uploads.get(steps[0]).name)
    steps[-1:] = [re.sub(r"\.[a-zA-Z]\w*$", "", step) for step in steps[-1:]]
    return next(
        (step for step in reversed(steps) if not re.fullmatch("onnx|(openvino_?)?(model)?", step)), "model"
    )


def of_source(source: str, store: Store) -> str:
    """The name of uploads/ID or jobs/ID."""
    kind, _, id = source.partition("/")
    with contextlib.suppress(Missing):
        return store.jobs.get(id).name if kind == "jobs" else store.uploads.get(id).name
    return "a deleted job" if kind == "jobs" else "a deleted upload"


def default(model: str, command: str, settings: Mapping[str, Any]) -> str:
    return " ".join([model[:120], command, *(str(settings[name]) for name in TELLING if name in settings)])


def file_stem(name: str) -> str:
    """A job's name, as any system takes it for a file."""
    words = re.findall(r"\w+", SUFFIX.sub("", name))
    stem = "-".join(words) or "job"
    return stem if len(stem) <= LONGEST_STEM else f"{stem[: LONGEST_STEM - 20]}-{stem[-19:]}"


def unique(name: str, others: Iterable[str]) -> str:
    """The name, with a number if another job has it or would give its files the same one."""
    taken, bare = {file_stem(other).casefold() for other in others}, re.sub(r" \(\d+\)$", "", name)
    candidates = itertools.chain([name], (f"{bare} ({number})" for number in itertools.count(2)))
    return next(each for each in candidates if file_stem(each).casefold() not in taken)
