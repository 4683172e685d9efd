"""What the kernel promises to plugins and to callers."""

import ast
import importlib
import inspect
import json
import pkgutil
import pydoc
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import attrs
import numpy as np
import pytest

import lpcore
from lpcore import InputError
from lpcore.config.settings import Settings
from lpcore.report import SpaceReport, table
from lpcore.result import read_result, to_details
from lpcore.run import loop, plan
from lpcore.testing import Toy, toy
from tests.core.support import EASY, FRAGILE, choices, contents, lines, plugin, warned
from tests.pace import time_briefly

ROOT = Path(lpcore.__file__).parent
KERNEL = ("cli", "config", "contracts", "data", "measure", "output", "process", "run", "search")
(TOY,) = toy.lpcore_adaptors()


def test_every_protocol_is_exported():
    contracts = (f"lpcore.contracts.{found.name}" for found in pkgutil.iter_modules([ROOT / "contracts"]))
    shims = {f"lpcore.{name}.shim": f"lpcore.{name}" for name in ("quantization", "pruning")}
    for name, public in (dict.fromkeys(contracts, "lpcore") | shims).items():
        for kind in vars(importlib.import_module(name)).values():
            if inspect.isclass(kind) and kind.__module__ == name and getattr(kind, "_is_protocol", False):
                assert kind.__name__ in importlib.import_module(public).__all__
    assert all(hasattr(lpcore, name) for name in lpcore.__all__)


def test_only_the_api_names_a_space():
    paths = [*ROOT.glob("*.py"), *(path for name in KERNEL for path in (ROOT / name).glob("*.py"))]
    named = [
        path.name
        for path in paths
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and node.value in ("quantization", "pruning", "runtime")
    ]
    assert sorted(named) == ["__init__.py", *["api.py"] * 3]  # the first exports the function `runtime`


@pytest.mark.parametrize("name", ["tune", "prune", "runtime", "apply", "optimize"])
def test_a_function_shows_every_setting(name):
    parameters = inspect.signature(getattr(lpcore, name)).parameters
    assert attrs.fields_dict(Settings).keys() - parameters.keys() == {"planned", "device_facts"}
    assert {"model", "config", "plugins", "on_trial"} <= parameters.keys()


def test_help_explains_the_settings():
    assert "max_loss: Allowed loss, relative" in pydoc.plain(pydoc.render_doc(lpcore.tune))


def test_the_toy_needs_no_pytest():
    code = (
        "import sys; sys.modules['pytest'] = None; from lpcore.testing import Toy; print(Toy(sites=2).sites)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "2\n"


@pytest.mark.parametrize("kind", ["quantization", "pruning", "runtime"])
def test_a_toy_runs_as_its_space(kind, tmp_path):
    result = Toy(kind=kind, sites=2).tune(tmp_path / "out")
    assert (result.status, result.outcome.space) == ("met", kind)


def test_the_typed_result_is_the_file(tune):
    result = tune(FRAGILE, holdout=FRAGILE.data(seed=1), keep_frontier=True)
    assert to_details(result.outcome) == json.loads((result.folder / "result.json").read_text())
    assert result.outcome.best.gain.value == result.details["best"]["gain"]["value"]
    assert (result.outcome.stop, tune(FRAGILE, max_trials=1).outcome.stop) == ("passed", "max_trials")


def test_a_result_of_version_1_has_types_too():
    stored = ROOT.parent / "tests/stored/version-1"
    outcomes = [read_result(stored / name, lpcore.Registry()).outcome for name in ("interrupted", "runtime")]
    assert outcomes[0].stop == "interrupted"
    assert outcomes[1].description["changed"] == {"optimization": "basic"}


@pytest.fixture
def files(tmp_path):
    return {"path": EASY.save(tmp_path), "data": EASY.data(), "out": tmp_path / "out"}


def other(name="other", **changes):
    return plugin(adaptors=[attrs.evolve(TOY, name=name, **changes)])


def with_backends(files, *plugins, **settings):
    given = {"strategy": "basic", "objective": "size", "metric": "fidelity", "overwrite": True} | settings
    return lpcore.tune(files["path"], data=files["data"], out=files["out"], plugins=plugins, **given)


def test_the_formats_own_backend_is_the_default_and_another_can_be_named(files):
    plugins = other(), other("own", native=True)
    assert with_backends(files, *plugins).outcome.backend == "own"
    assert with_backends(files, *plugins, backend="other").outcome.backend == "other"
    with pytest.raises(InputError, match="Did you mean 'other'"):
        with_backends(files, *plugins, backend="othr")


def test_equal_backends_leave_the_choice_to_the_user(files):
    with pytest.raises(InputError, match=r"Both one and two .* --backend"):
        with_backends(files, other("one"), other("two"))


def test_the_only_backend_with_the_space_gets_the_model(files):
    assert with_backends(files, other("own", native=True, spaces={}), other()).outcome.backend == "other"


def test_a_backend_has_targets_of_its_own_which_a_timer_can_time(files):
    board = other(targets=("board",))
    assert not with_backends(files, board, target="Board").outcome.speed_measured
    timer = plugin(timers=[lpcore.TimerDescriptor("on-board", "", toy.ToyTimer, targets=("board",))])
    result = with_backends(files, board, timer, target="board", timer="on-board", objective="latency")
    assert result.outcome.best.speedup.value == pytest.approx(2.5)
    with pytest.raises(InputError, match="Did you mean 'board'"):
        with_backends(files, board, target="baord")


def test_a_timer_measures_memory_if_it_can(tune):
    class Timer(toy.ToyTimer):
        def peak_memory(self, model):
            return lpcore.Estimate.exact(1000 * model.milliseconds)

    timers = plugin(timers=[lpcore.TimerDescriptor("mine", "", Timer)])
    result = tune(objective="memory", timer="mine", plugins=[timers])
    assert (result.outcome.baseline.objective, result.outcome.best.objective) == pytest.approx((3000, 1200))


@pytest.mark.slow
def test_a_plugin_object_reaches_every_child(files, monkeypatch):
    class Hungry(toy.ToyAdaptor):  # which no other process could import
        def load(self, source, runtime):
            model = super().load(source, runtime)
            model.ballast = np.ones(10_000_000 * list(model.chosen.values()).count("float"), "uint8")
            return model

    time_briefly(monkeypatch)
    outcome = with_backends(
        files, other(factory=Hungry), objective="memory", workers=2, timer="served"
    ).outcome
    assert outcome.baseline.objective - outcome.best.objective == pytest.approx(30e6, rel=0.15)
    assert outcome.best.percentiles_ms["p50"] > 0
    assert not [warning for warning in outcome.warnings if "worker" in warning]


MAKES = """
# Whatever it says of torch, keras or mxnet
from lpcore.testing import Toy

def toy():
    with open("calls", "a") as file:
        print("call", file=file)
    return Toy(sites=2)

def number():
    return 7
"""


@pytest.mark.slow
def test_a_function_is_called_once_and_routed_by_what_it_returns(shell):
    (shell.folder / "make.py").write_text(MAKES)
    flags = "--data data.npz --metric fidelity --strategy basic --objective size"
    assert shell.json(f"tune make.py:toy {flags}")["backend"] == "toy"
    assert (shell.folder / "calls").read_text() == "call\n"
    assert (
        "can load the int that make.py:number returns"
        in shell.run(f"tune make.py:number {flags} --out o", 2)[1]
    )
    assert not (shell.folder / "o").exists()


def test_a_check_of_a_plugin_steers_the_search(tune):
    def examine(model, grade, regrade):
        is_wrong = model.chosen["site0"] == "int8"
        return lpcore.Finding(lpcore.Objection("site0 overflows") if is_wrong else None)

    check = SimpleNamespace(examine=examine, damage=lambda model: float(model.chosen["site0"] == "int8"))
    result = tune(
        strategy="guided", plugins=[plugin(checks=[lpcore.Descriptor("mine", "", lambda _: check)])]
    )
    assert choices(result) == {"site0": "float", "site1": "int8", "site2": "int8"}
    assert lines(result.folder / "trials.jsonl")[0]["objection"] == "site0 overflows"


def test_a_report_of_a_plugin_joins_lpcores(tune):
    report = SimpleNamespace(
        trial_line=lambda *_: "",
        summary=lambda outcome, *_: f"Mine says {outcome.status}.",
        write=lambda folder, _: (folder / "mine.txt").write_text("seen"),
    )
    result = tune(plugins=[plugin(reports=[lpcore.Descriptor("mine", "", lambda: report)])])
    assert re.fullmatch(r"(?s)Goal met\..*\nMine says met\.", str(result))
    assert {"mine.txt", "report.html"} <= {path.name for path in result.folder.iterdir()}


@pytest.mark.slow
def test_a_plugin_cannot_take_a_command_over(shell):
    space = "lpcore.SpaceDescriptor('mine', '', command='tune', strategy='basic')"
    shell.install("rival", source=f"import lpcore\nlpcore_spaces = lpcore.hookimpl(lambda: [{space}])")
    assert "Several parts provide the command 'tune'" in shell.run("tune model.toy", 2)[1]
    assert "rival" in shell.run("plugins")[0]


def own_space(name="mine", **changes):
    """A space that serves the toy backend, and knows nothing of the user's overrides."""
    opener = SimpleNamespace(
        open_space=lambda model, request: toy.BareSpace(model.toy, attrs.evolve(request, overrides=()))
    )
    about = {"command": "mine", "strategy": "basic", "backends": ("toy",)} | changes
    return lpcore.SpaceDescriptor(name, "", lambda: opener, **about)


def search_own(tmp_path, space=None, model=FRAGILE, more=(), **settings):
    plugins = [toy, plugin(spaces=[space or own_space()]), *more]
    given = {"data": model.data(), "metric": "fidelity", "objective": "size", "timer": "toy"} | settings
    return lpcore.optimize("mine", model, plugins=plugins, out=tmp_path / "out", overwrite=True, **given)


def test_overrides_hold_in_a_plugins_space(tmp_path):
    result = search_own(tmp_path, sites=[{"name": "site0", "option": "float"}])
    assert [choices(result)[f"site{n}"] for n in range(3)] == ["float", "float", "int8"]
    for override, words in [
        ({"name": "sit0", "option": "int8"}, "site0"),
        ({"name": "site0", "option": "int9"}, "int8"),
    ]:
        with pytest.raises(InputError, match=f"Did you mean '{words}'"):
            search_own(tmp_path, sites=[override])


@pytest.mark.parametrize("setting", [{"train_fn": print}, {"approach": "static"}, {"ratio": 0.5}])
def test_a_space_refuses_the_settings_that_it_does_not_list(tmp_path, setting):
    with pytest.raises(InputError, match="and not for `lpcore mine`"):
        search_own(tmp_path, **setting)


@pytest.mark.parametrize("mistake", [{"name": "model"}, {"switch": "mine"}, {"settings": ("max_size",)}])
def test_a_space_that_would_harm_others_does_not_load(mistake):
    broken = SimpleNamespace(lpcore_spaces=lpcore.hookimpl(lambda: [own_space(**mistake)]))
    with pytest.raises(InputError, match="is broken"):
        lpcore.Registry([type("Broken", (SimpleNamespace,), {})(**vars(broken))])


def test_the_first_searchs_model_stands_when_the_trials_run_out(tmp_path):
    def ruin(study):
        study.evaluate([study.layout.strongest])
        study.evaluate([study.layout.strongest.with_knobs({"calibration": "entropy"})])

    careful = SimpleNamespace(search=lambda s: s.evaluate([s.layout.mildest.with_choices({"site0": "int8"})]))
    strategies = [
        lpcore.Descriptor("careful", "", lambda: careful),
        lpcore.Descriptor("ruin", "", lambda: SimpleNamespace(search=ruin)),
    ]
    registry = lpcore.Registry([toy, plugin(spaces=[own_space(strategy="careful")], strategies=strategies)])
    spaces = registry.spaces["mine"], attrs.evolve(registry.spaces["quantization"], strategy="ruin")
    given = {"metric": "fidelity", "objective": "toy-time", "timer": None, "max_trials": 2}
    settings = Settings(data=FRAGILE.data(), out=str(tmp_path), **given)

    class Continuing(toy.BareSpace):
        def build(self, recipe, folder):
            return super().build(recipe.with_choices({"site0": "int8"}), folder)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(toy, "ToySpace", Continuing)
        result = loop.run(plan.Order(FRAGILE, settings, list(map(plan.Search, spaces)), registry))
    assert (result.status, result.outcome.trials, result.outcome.stop) == ("met", 2, "max_trials")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda timings: timings[:1],
        lambda timings: [*timings, timings[0]],
        lambda timings: [attrs.evolve(timing, latency_ms=float("nan")) for timing in timings],
        lambda timings: [1.0 for _ in timings],
    ],
)
def test_a_timer_is_held_to_its_contract(tune, spoil):
    class Timer(toy.ToyTimer):
        def compare(self, models, **how):
            return spoil(super().compare(models, **how))

    with pytest.raises(lpcore.LpcoreError, match="The timer mine must give"):
        tune(
            objective="latency",
            timer="mine",
            plugins=[plugin(timers=[lpcore.TimerDescriptor("mine", "", Timer)])],
        )


def test_a_report_that_fails_costs_only_its_own_part(tmp_path, caplog):
    class Clumsy(SpaceReport):
        def sections(self, run):
            return table(["Figure"], [[1.5]])

        def remarks(self, outcome):
            yield str(1 / 0)

    absent = plugin(reports=[lpcore.Descriptor("absent", "", object, needs=("absent_library",))])
    result = search_own(tmp_path, own_space(report=Clumsy), more=[absent])
    assert str(result).startswith("Goal met.")
    assert "<h2>Trials</h2>" in (result.folder / "report.html").read_text("utf-8")
    assert {"mine", "absent"} == set(re.findall(r"the (\w+) report was not written", caplog.text))
    caplog.clear()


def test_a_description_that_is_no_json_costs_a_warning(tune, monkeypatch):
    monkeypatch.setattr(toy.ToySpace, "describe", lambda *_: {"widths": np.arange(3)}, raising=False)
    result = tune()
    assert result.status == "met"
    assert warned(result, "could not describe")


def test_a_refused_command_leaves_an_unfinished_replacement(tune, tmp_path):
    def interrupt(trial):
        raise KeyboardInterrupt

    tune(FRAGILE, out := tmp_path / "out")
    tune(FRAGILE, out, overwrite=True, on_trial=interrupt)
    before = contents(out)
    for mistake in ({"strategy": "nope"}, {"timer": "nope"}, {"target": "arm64"}, {"data": None}):
        with pytest.raises(InputError):
            tune(FRAGILE, out, overwrite=True, **mistake)
    assert contents(out) == before


@pytest.mark.slow
def test_a_run_that_is_stopped_while_its_function_loads_has_a_result(shell):
    (shell.folder / "slow.py").write_text("import time\ndef make():\n    time.sleep(600)")
    result = shell.json("tune slow.py:make --data data.npz --timeout 2", 3)
    assert (result["status"], result["stop"]) == ("not_met", "no_time")


@pytest.mark.slow
def test_an_exit_of_the_caller_is_no_failure_of_the_lab(shell):
    (shell.folder / "exits.py").write_text(
        "import logging, sys, lpcore\n"
        "class Exits(logging.Handler):\n"
        "    def emit(self, record):\n"
        "        if record.getMessage() == 'scoring': sys.exit(143)\n"
        "logging.getLogger('lpcore').addHandler(Exits())\n"
        "lpcore.tune('model.toy', calib='data.npz', eval_fn='score.py:score', strategy='basic', out='out')\n"
    )
    (shell.folder / "score.py").write_text(
        "import logging\n"
        "def score(native):\n"
        "    if native.__self__.recipe.choices: logging.getLogger('lpcore').warning('scoring')\n"
        "    return native([[1.0] * 16]).size\n"
    )
    shell.run("exits.py", 143, python=())
    assert "failure" not in (shell.folder / "out/journal.jsonl").read_text()
