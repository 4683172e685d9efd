"""Runs on the backend of `guests.py`, with and without workers."""

import json
import shutil
from pathlib import Path

import numpy as np

import lpcore
from tests.core.shell import Shell
from tests.core.support import FRAGILE, choices, lines, plugin

SOURCE = Path(__file__).with_name("guests.py")
# A Python object keeps the lab in this process, which saves starting one.
HERE = {"plugins": [plugin(metrics=[lpcore.Descriptor("unused", "", object)])]}
EVAL_FN = {"data": None, "calib": "data.npz", "eval_fn": "site/score.py:score"}


class Crew(Shell):
    def __init__(self, folder, monkeypatch):
        super().__init__(folder)
        self.install("guests", source=SOURCE.read_text())
        shutil.copy(SOURCE, self.site / "score.py")
        FRAGILE.save(folder)
        np.savez(folder / "data.npz", **FRAGILE.data(160))
        monkeypatch.setenv("GUESTS", str(folder))
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
        monkeypatch.syspath_prepend(self.site)
        monkeypatch.chdir(folder)
        self.plan()

    def plan(self, *troubles):
        """Pairs of a worker's count of runs or "load", and what then befalls it. Earlier notes are forgotten."""
        for path in self.folder.glob("trouble-*"):
            path.unlink()
        (self.folder / "trouble.json").write_text(json.dumps(troubles))
        for kind in ("runs", "calls"):
            (self.folder / kind).write_text("")

    def tune(self, out="out", **settings):
        defaults = {"data": "data.npz", "strategy": "basic", "objective": "size", "target": "integer-only"}
        return lpcore.tune("model.toy", out=self.folder / out, **defaults | settings)

    def notes(self, kind="runs"):
        """The worker, which is None for the run's own process, and the recipe."""
        return lines(self.folder / kind)

    def workers(self, kind="runs"):
        return {worker for worker, _ in self.notes(kind)} - {None}

    def befell(self, number):
        return int((self.folder / f"trouble-{number}").read_text())


def outcome(result):
    """All that must not depend on the workers."""
    keys = ("recipe", "metric", "loss", "divergence", "abandoned", "error")
    trials = [[trial[key] for key in keys] for trial in lines(result.folder / "trials.jsonl")]
    return result.status, choices(result), trials, result.details["certainty"]


def dropped(result):
    return [warning for warning in result.details["warnings"] if "not used any more" in warning]
