"""A plugin for tests of workers: the toy backend, whose models note where they run, and can get into trouble.

The files `runs`, `calls` and `trouble.json` lie in the folder that `GUESTS` names.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

from attrs import evolve

import lpcore
from lpcore.testing import toy


def is_worker():
    return "WorkerState" in sys.argv or "WORKER" in os.environ


def note(kind, *facts):
    with Path(os.environ["GUESTS"], kind).open("a") as file:
        file.write(json.dumps([os.getpid() if is_worker() else None, *facts]) + "\n")


def trouble(moment):
    """What the plan has in store at this moment. Each entry befalls the first worker that gets there."""
    folder = Path(os.environ["GUESTS"])
    plan = json.loads((folder / "trouble.json").read_text()) if is_worker() else []
    for number, (when, what) in enumerate(plan):
        if when == moment:
            try:
                (folder / f"trouble-{number}").open("x").close()
            except FileExistsError:
                continue
            (folder / f"trouble-{number}").write_text(str(os.getpid()))
            if what == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if what == "hang":
                time.sleep(600)
            if what == "raise":
                raise OSError(28, "No space left on device")
            return what
    return None


class Model(toy.ToyModel):
    runs, is_odd = 0, False

    def run(self, inputs):
        Model.runs += 1
        trouble(Model.runs)
        if self.chosen["site0"] != "float" and (inputs["x"] == 77).any():
            raise ValueError("no kernel for this batch")
        note("runs", self.recipe.key)
        time.sleep(0.002 * is_worker())  # so that one worker does not finish while the other starts
        scores = super().run(inputs)["scores"]
        return {"scores": scores * (1 + 2e-7) if Model.is_odd else scores}


class Adaptor(toy.ToyAdaptor):
    def load(self, source, runtime):
        Model.is_odd |= trouble("load") == "differ"
        model = super().load(source, runtime)
        return Model(model.toy, model.recipe, *model.files)


@lpcore.hookimpl
def lpcore_adaptors():
    return [evolve(toy.lpcore_adaptors()[0], factory=Adaptor)]


def score(native):
    """An `eval_fn`, which finds the second site fragile."""
    model = native.__self__
    note("calls", model.recipe.key)
    native(model.toy.data(1)["x"])
    return 1 - 0.5 * (model.chosen["site1"] == "int8") - float(os.environ.get("EVAL_OFFSET", 0))
