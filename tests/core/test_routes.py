"""Several backends in one run, on toy models whose size decides."""

import json

import attrs
import numpy as np
import pytest

import lpcore
from lpcore import InputError
from lpcore.testing import Toy
from lpcore.testing.toy import ToyAdaptor, ToyModel, ToySpace
from lpcore.testing.toy import lpcore_adaptors as toy_adaptors
from tests.core.support import contents, lines, plugin
from tests.pace import time_briefly

TOY = Toy(sites=3)


class Variant(ToyAdaptor):
    """A backend whose space makes models of another toy: one with other costs or damage."""

    def __init__(self, **changes):
        self._changes = changes

    def open_space(self, model, request):
        return ToySpace(attrs.evolve(model.toy, **self._changes), request)


def backend(name, factory=ToyAdaptor, **changes):
    return attrs.evolve(toy_adaptors()[0], name=name, factory=factory, **changes)


def sized(name, cost, **changes):
    return backend(name, lambda: Variant(costs=(cost,) * TOY.sites, **changes))


@pytest.fixture
def tune(tmp_path, monkeypatch):
    def tune(*others, **settings):
        given = {
            "objective": "size",
            "metric": "fidelity",
            "backend": "auto",
            "out": tmp_path / "out",
            "batch_size": 16,
        }
        plugins = [plugin(adaptors=[backend("own", native=True), *others])]
        return lpcore.tune(TOY.save(tmp_path), data=TOY.data(), plugins=plugins, **given | settings)

    time_briefly(monkeypatch)
    return tune


def statuses(result):
    return {route.backend: route.status for route in result.outcome.routes}


def asked(folder):
    return [entry["question"] for entry in lines(folder / "journal.jsonl")[1:]]


def test_the_best_backend_wins_and_a_hopeless_one_is_never_scored(tune):
    result = tune(sized("small", 0.2), sized("large", 3))
    assert statuses(result) == {"small": "chosen", "own": "dropped", "large": "dropped"}
    assert (result.status, result.details["backend"], result.details["baseline_backend"]) == (
        "met",
        "small",
        "own",
    )
    assert result.outcome.best.gain.value == result.outcome.baseline.size_bytes / result.path.stat().st_size
    assert "score" not in asked(result.folder / "routes/large")
    assert all(
        name in str(result) and name in (result.folder / "report.html").read_text()
        for name in statuses(result)
    )


def test_the_original_runs_over_the_data_once(tune, monkeypatch):
    seen, run = [], ToyModel.run

    def counted(model, inputs):
        seen.extend(row.tobytes() for row in inputs["x"] if not model.recipe.choices)
        return run(model, inputs)

    monkeypatch.setattr(ToyModel, "run", counted)
    result = tune(sized("small", 0.2), sized("large", 3), keep_routes=True, batch_size=1)
    assert len(result.outcome.routes) == 3
    assert min(map(seen.count, set(seen))) == 1  # the few that are timed and probed run more often


def test_a_promising_backend_that_loses_too_much_gives_way(tune):
    result = tune(sized("lossy", 1.0, options={"float": (0.0, 1.0, 1.0), "int8": (500.0, 0.1, 0.05)}))
    assert statuses(result) == {"own": "chosen", "lossy": "missed"}
    assert [trial["number"] for trial in lines(result.folder / "trials.jsonl")] == [1]


def test_the_loss_counts_from_the_original_under_its_own_backend(tune):
    class Wrong(ToyAdaptor):
        def load(self, source, runtime):
            model = super().load(source, runtime)
            return ToyModel(attrs.evolve(model.toy, seed=1), model.recipe, model.files[0])

    result = tune(backend("wrong", Wrong), backend="wrong")
    assert (result.status, statuses(result)) == ("not_met", {"wrong": "missed"})


def test_a_backend_that_cannot_take_part_is_skipped_with_the_reason(tune):
    def refusing():
        raise InputError("it has no kernel for that")

    result = tune(
        backend("broken", refusing),
        backend("elsewhere", targets=("board",)),
        backend("other", accepts=lambda _: False),
    )
    reasons = {route.backend: route.reason for route in result.outcome.routes}
    assert reasons.keys() == {"own", "broken", "elsewhere"}
    assert "no kernel" in reasons["broken"]
    assert "--target portable" in reasons["elsewhere"]
    with pytest.raises(
        InputError, match=r"(?s)No backend could.*broken: it has no kernel.*too: it has no kernel"
    ):
        tune(backend("broken", refusing), backend("too", refusing), backend="broken,too", overwrite=True)


def test_only_the_named_backends_are_tried(tune):
    result = tune(sized("small", 0.2), sized("smaller", 0.1), backend=["own", "small"])
    assert statuses(result) == {"small": "chosen", "own": "dropped"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"backend": "own,smal"}, "Did you mean 'small'"),
        ({"backend": "auto,own"}, "auto alone"),
        ({"backend": ","}, "auto alone"),
        ({"backend": None, "keep_routes": True}, "--backend auto"),
        ({"train_fn": print}, "must name just one"),
    ],
)
def test_what_cannot_work_is_refused(tune, tmp_path, settings, words):
    with pytest.raises(InputError, match=words):
        tune(sized("small", 0.2), **settings)
    assert not (tmp_path / "out").exists()


def test_the_others_models_can_be_kept_and_applied(tune, tmp_path):
    result = tune(small := sized("small", 0.2), keep_routes=True)
    assert statuses(result) == {"small": "chosen", "own": "beaten"}
    kept = result.folder / result.outcome.routes[1].model
    plugins = [plugin(adaptors=[backend("own", native=True), small])]
    again = lpcore.apply(
        kept.parent, tmp_path / "model.toy", data=TOY.data(), plugins=plugins, out=tmp_path / "again"
    )
    assert (again.outcome.backend, again.path.read_bytes()) == ("own", kept.read_bytes())
    assert asked(result.folder).count("meet") == 1


@pytest.mark.parametrize("stopped_in", [1, 2])
def test_an_interrupted_run_resumes_without_repeating_a_trial(tune, tmp_path, stopped_in):
    trials = []

    def note(trial):
        trials.append(trial)
        if len(trials) == stopped_in:
            raise KeyboardInterrupt

    settings = {"keep_routes": True, "on_trial": note}
    assert tune(sized("small", 0.2), **settings).status == "interrupted"
    result = tune(sized("small", 0.2), resume=True, **settings)
    assert (statuses(result), len(trials)) == ({"small": "chosen", "own": "beaten"}, 2)
    before = result.path.read_bytes()
    again = tune(sized("small", 0.2), resume=True, **settings)
    assert (statuses(again), len(trials), again.path.read_bytes()) == (statuses(result), 2, before)
    assert (again.folder / again.outcome.routes[1].model).is_file()


def test_overwriting_removes_the_routes_and_nothing_of_the_users(tune):
    folder = tune(sized("small", 0.2), keep_routes=True).folder
    (notes := folder / "routes" / "own" / "notes.txt").write_text("mine")
    tune(backend=None, overwrite=True)
    assert [path for path in contents(folder) if path.parts[0] == "routes"] == [notes.relative_to(folder)]


def test_a_model_is_held_to_the_limit_as_other_cpus_compute_it(tune):
    class Fickle(ToyModel):
        def exact(self):
            return self

        def variants(self):
            return {
                "on old CPUs": ToyModel(attrs.evolve(self.toy, fragile=(1,)), self.recipe),
                "on odd CPUs": None,
            }

    class Adaptor(ToyAdaptor):
        def load(self, source, runtime):
            model = super().load(source, runtime)
            return Fickle(model.toy, model.recipe, model.files[0])

    result = tune(backend("fickle", Adaptor), backend="fickle")
    choices = json.loads((result.folder / "recipe.json").read_text())["stages"][0]["choices"]
    assert (result.status, choices["site1"], result.outcome.unchecked) == ("met", "float", ("on odd CPUs",))
    assert "on old CPUs its loss is" in lines(result.folder / "trials.jsonl")[0]["objection"]


def test_a_winner_that_fails_on_the_holdout_gives_way_and_is_not_kept(tune):
    class Brittle(ToyModel):
        def run(self, inputs):
            is_lost = (np.abs(inputs["x"]) > 10).any() and self.recipe.choices
            return {"scores": super().run(inputs)["scores"] * (0 if is_lost else 1)}

    class Adaptor(Variant):
        def load(self, source, runtime):
            model = super().load(source, runtime)
            return Brittle(model.toy, model.recipe, model.files[0])

    brittle = backend("brittle", lambda: Adaptor(costs=(0.2,) * TOY.sites))
    result = tune(brittle, keep_routes=True, holdout={"x": 100 * TOY.data(seed=1)["x"]})
    chosen, refused = result.outcome.routes
    assert (result.status, chosen.backend, refused.status, refused.model) == ("met", "own", "missed", None)
    assert "--holdout" in refused.reason


def test_a_file_of_the_users_is_never_taken_for_a_routes_journal(tune, tmp_path):
    (theirs := tmp_path / "out/routes/small/journal.jsonl").parent.mkdir(parents=True)
    theirs.write_text("mine")
    result = tune(sized("small", 0.2))
    assert (theirs.read_text(), statuses(result)["small"]) == ("mine", "skipped")
