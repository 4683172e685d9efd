"""Runs of `lpcore runtime` whose outcome follows from stated costs, and so from no timing."""

import json
import math
import subprocess
import sys

import numpy as np
import onnx

import lpcore
from lpcore.serving import server, timer
from tests.pace import time_briefly

SNIPPET_CHECK = """
import json, os, sys
import numpy as np
options = session.get_session_options()
np.save("found.npy", session.run(None, dict(np.load("feed.npz")))[0])
assert not [name for name in sys.modules if name.startswith("lpcore")]
print(json.dumps([options.intra_op_num_threads, session.get_providers()[0], dict(os.environ)]))
"""


def hurry(monkeypatch):
    """Timings take two rounds."""
    time_briefly(monkeypatch)
    monkeypatch.setattr(timer, "LOAD_STEPS", timer.LOAD_STEPS[:5])
    monkeypatch.setattr(server, "LOAD_SECONDS", 0.05)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


def facts(path):
    """A saved model's settings, and whether it is fused and INT8."""
    beside = path.with_suffix(".runtime.json")
    settings = json.loads(beside.read_text()) if beside.exists() else {}
    kinds = " ".join(node.op_type for node in onnx.load(path).graph.node)
    return (
        settings
        | settings.get("environment", {})
        | {"int8": "uantize" in kinds, "fusion": "Attention" in kinds}
    )


class Stated:
    """A plugin with the objective `stated`. Each `name=(value, factor)` scales the cost of a model with that fact."""

    unit, higher_is_better, resource = "ms", False, "seconds"

    def __init__(self, **factors):
        self._factors, self.measured = factors, []

    def measure(self, candidate):
        self.measured.append(found := facts(candidate.path))
        factors = (factor for name, (value, factor) in self._factors.items() if found.get(name) == value)
        return lpcore.Estimate.exact(math.prod(factors))

    @lpcore.hookimpl
    def lpcore_objectives(self):
        return [lpcore.Descriptor("stated", "", lambda: self)]

    def settings(self):
        return {"objective": "stated", "plugins": [self], "threads": 2}


def run_snippet(result, feed):
    """In a plain interpreter. Returns the output, the threads, the provider and the environment."""
    np.savez(result.folder / "feed.npz", **feed)
    command = [sys.executable, "-c", result.details["runtime"]["snippet"] + SNIPPET_CHECK]
    printed = subprocess.run(command, cwd=result.folder, stdout=subprocess.PIPE, check=True).stdout
    return np.load(result.folder / "found.npy"), *json.loads(printed)
