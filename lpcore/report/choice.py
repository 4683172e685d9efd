"""Says which of several runs to ship."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from attrs import frozen

from lpcore import Estimate
from lpcore.report import words
from lpcore.report.measurements import device_words, machine_words
from lpcore.report.stored import StoredRun
from lpcore.search.ranking import outruns

T = TypeVar("T")
UNTIMED = ("size", "accuracy")
Fact = Callable[[StoredRun], object]
# What two runs must share before one can beat the other, each with the words for a run's value.
SETUP: Mapping[str, Fact] = {
    "scored by {}": lambda run: run.scorer,
    "on the data of {}": lambda run: run.data("data"),
    "for the target {}": lambda run: run.settings.get("target"),
    "against the original on {}": lambda run: (
        run.result and (run.result.baseline_backend or run.result.backend)
    ),
}
TIMING: Mapping[str, Fact] = {
    "at batch size {}": lambda run: words.score(run.batch_size) or "unknown",
    "with --threads {}": lambda run: run.settings.get("threads"),
    "at percentile {}": lambda run: run.settings.get("percentile"),
    "with {} requests at once": lambda run: run.settings.get("concurrency"),
    "on {}": lambda run: device_words(run) or machine_words(run),
}


@frozen
class Pick:
    run: StoredRun
    purposes: tuple[str, ...]
    """Each as "latency, at batch size 64", naming only what sets it apart from the others."""
    ties: tuple[StoredRun, ...]
    """The runs that gain as much within noise, and lose no less."""


def refuting(run: StoredRun, runs: Sequence[StoredRun]) -> StoredRun | None:
    """Another run that built the very same model, and measured a loss on its holdout beyond this run's limit."""
    for twin in runs:
        held = twin.result.holdout if twin.result else None
        if twin is run or not (held and run.model_digest and run.allowed_loss is not None):
            continue
        allowed = run.allowed_loss * (abs(held.baseline / run.loss_scale) if run.loss_scale else 1)
        is_same = (twin.model_digest, twin.scorer) == (run.model_digest, run.scorer)
        if is_same and min(held.interval or (held.loss,)) > allowed:
            return twin
    return None


def picks(runs: Sequence[StoredRun], model_name: Callable[[StoredRun], str]) -> list[Pick]:
    """The best model for the goal of each run that met its own. One that suits several goals is listed once."""
    ready = [
        run for run in runs if run.result and run.result.model and run.chosen and not refuting(run, runs)
    ]
    goals = {run: {"of {}": model_name(run), **_facts(run, run), "{}": _limits(run)} for run in ready}
    differing = [
        key
        for key in dict.fromkeys(key for goal in goals.values() for key in goal)
        if len({goal.get(key) for goal in goals.values() if key in goal or key not in TIMING}) > 1
    ]
    found: dict[StoredRun, Pick] = {}
    for asker, goal in goals.items():
        best, *ties = _leaders(asker, [run for run in ready if _serves(run, asker)])
        aim = "accuracy" if asker.amount else asker.objective
        purpose = ", ".join([aim, *(key.format(goal[key]) for key in differing if goal.get(key))])
        earlier = found.get(best, Pick(best, (), ()))
        found[best] = Pick(best, _once(*earlier.purposes, purpose), _once(*earlier.ties, *ties))
    return list(found.values())


def _once(*items: T) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))


def _facts(run: StoredRun, asker: StoredRun) -> dict[str, object]:
    is_timed = asker.objective not in UNTIMED or asker.settings.get("max_latency")
    facts = {key: fact(run) for key, fact in {**SETUP, **(TIMING if is_timed else {})}.items()}
    if asker.data("holdout"):
        facts["checked on the holdout of {}"] = run.data("holdout")
    return facts | {f"at a {name} of {{}}": run.amount.get(name) for name in asker.amount}


def _limits(run: StoredRun) -> str:
    return f"with {words.listed(run.limits)}" if run.limits else "with no limit on the loss"


def _serves(run: StoredRun, asker: StoredRun) -> bool:
    """Whether a run's model was measured as the asker's was, and held to limits that are no looser."""
    assert run.chosen
    measured, stated = run.chosen.measurement, asker.settings
    costs = (measured.latency_ms, stated.get("max_latency")), (measured.size_bytes, stated.get("max_size"))
    return run is asker or (
        run.identity.get("model") == asker.identity.get("model")
        and _facts(run, asker) == _facts(asker, asker)
        and _allowed_share(run) <= _allowed_share(asker) + 1e-12
        and (run.settings.get("confidence") or 0) >= (stated.get("confidence") or 0)
        and all((cost or math.inf) <= limit for cost, limit in costs if limit)
    )


def _allowed_share(run: StoredRun) -> float:
    return math.inf if run.allowed_loss is None else run.allowed_loss / (abs(run.baseline or 0) or 1)


def _lost_share(run: StoredRun) -> float:
    assert run.chosen
    return run.chosen.loss / (abs(run.baseline or 0) or 1)


def _leaders(asker: StoredRun, rivals: Sequence[StoredRun]) -> list[StoredRun]:
    """The rivals that no other outruns on the asker's objective. The one that loses least is first."""
    if asker.objective == "accuracy" or asker.amount:
        return [min(rivals, key=_lost_share)]
    gains = {run: gain for run in rivals for gain in _gain(run, asker.gained_in)}
    best = max(gains.values(), key=lambda gain: gain.value)
    tied = (run for run, gain in gains.items() if not outruns(best, gain))
    return sorted(tied, key=lambda run: (_lost_share(run), -gains[run].value))


def _gain(run: StoredRun, objective: str) -> Iterator[Estimate]:
    """Yields the run's gain on an objective, if it was measured. Speed and size are, whatever a run is after."""
    assert run.chosen
    assert run.result
    measured, before = run.chosen.measurement, run.result.baseline.size_bytes
    if objective == run.gained_in:
        yield measured.gain
    elif objective == "latency" and measured.speedup:
        yield measured.speedup
    elif objective == "size" and before and measured.size_bytes:
        yield Estimate.exact(before / measured.size_bytes)
