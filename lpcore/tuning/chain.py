"""Searches that follow one another: prune and then quantize, or quantize and then tune the runtime."""

import json
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import attrs
from attrs import evolve, frozen

from lpcore import files
from lpcore.config.settings import Settings, flag
from lpcore.contracts.study import Strategy, Study
from lpcore.data.spool import Spool
from lpcore.errors import InputError
from lpcore.result import Result
from lpcore.tuning import folder, ledger, machine
from lpcore.tuning.goal import Limits
from lpcore.tuning.job import Job

log = logging.getLogger("lpcore")

STRATEGIES = {"quantization": "guided", "pruning": "allocate", "runtime": "race"}
COMMANDS = {"quantization": "tune", "pruning": "prune", "runtime": "runtime"}
PRUNING_SHARE = 0.7  # of the allowed loss, which leaves the rest for quantization
TIME_SHARE = 0.6  # of the budget, for the searches before the last


class FellShort(Exception):
    """An earlier search missed the amount that the user asked for, so a later one has nothing to go on from."""


@frozen
class Search:
    space: str
    strategy: Strategy | None = None
    """In place of the one that the settings name."""


def searches(space: str, settings: Settings) -> tuple[Search, ...]:
    """Those of the command for a space. Refuses settings that would have no effect on them."""
    command = f"`lpcore {COMMANDS[space]}`"
    for field in attrs.fields(Settings):
        if (owner := field.metadata.get("space", space)) != space and getattr(settings, field.name):
            raise InputError(f"{flag(field.name)} is for `lpcore {COMMANDS[owner]}`, and not for {command}.")
    if space == "quantization":
        return (Search(space),)
    if space == "runtime":
        _check_runtime(settings)
    if space == "pruning" and settings.approach == "qat":
        raise InputError(f"{command} has no --approach qat: there, --train-fn trains between pruning steps.")
    if settings.quantize:
        order = (space, "quantization") if space == "pruning" else ("quantization", space)
        return tuple(map(Search, order))
    if space == "pruning" and settings.via:
        raise InputError(f"With {command}, --via needs --quantize. Or convert the result afterwards.")
    return (Search(space),)


def _check_runtime(settings: Settings) -> None:
    if not machine.runs(settings.target):
        raise InputError(
            f"Runtime settings are chosen by timing, and this machine is not {settings.target}. "
            "Run `lpcore runtime` on the target."
        )
    if not settings.quantize and (settings.train_fn is not None or settings.approach == "qat"):
        raise InputError("With `lpcore runtime`, --train-fn and --approach qat need --quantize.")
    if settings.concurrency and settings.objective == "throughput":
        raise InputError(
            "--concurrency is for latency. For throughput, the number of workers is searched; "
            "to fix it, use --set runtime.request_workers=N."
        )


def settings_for(space: str, chain: Sequence[Search], settings: Settings) -> Settings:
    """What one of several searches is told."""
    spaces = {search.space for search in chain}
    if len(spaces) == 1:
        return settings
    foreign = [f.name for f in attrs.fields(Settings) if f.metadata.get("space", space) != space]
    changes: dict[str, Any] = dict.fromkeys(foreign)
    changes["planned"] = settings.planned and space == "pruning"
    if space == "quantization":
        changes["strategy"] = None
    else:
        changes |= {"sites": (), "approach": "auto"}
    if space == "pruning":
        changes |= {"via": None, "target": "portable"}
    elif space == "runtime" or "pruning" in spaces:
        changes["train_fn"] = None
    return evolve(settings, **changes)


def search_before(
    job: Job,
    settings: Settings,
    chain: Sequence[Search],
    limits: Limits,
    seconds_left: float,
    place: Path,
    run: Callable[[Settings, Path], Result],
) -> tuple[list[dict[str, Any]], list[Mapping[str, Any]]]:
    """Runs it unless it is finished, and hands its model over. Returns its outcome, and its recipe's stages."""
    space = chain[-2].space
    out = place / folder.STAGES / space
    if not folder.is_finished(out):
        log.info("First, %s.", space)
        ledger.record(place, [out.parent])
        with ExitStack() as opened:
            # The data is read already, and may not be readable twice.
            spools = {role: job.spool(role) for role in ("data", "calib")}
            data: dict[str, Any] = {
                role: opened.enter_context(closing(Spool(path)))
                for role, path in spools.items()
                if path.exists()
            }
            own = _for_earlier(job, settings_for(space, chain, settings), space, limits, seconds_left)
            if run(evolve(own, **data), out).status == "interrupted":
                raise KeyboardInterrupt
        log.info("Then, %s.", job.space)
    result = json.loads((out / folder.RESULT).read_bytes())
    facts = {key: result.get(key) for key in ("space", "status", "trials", "best", space)}
    outcome = [facts | {"folder": out.relative_to(place).as_posix()}]
    if result["status"] != "met":
        if settings.amount:
            raise FellShort(f"{space} did not reach its amount within the limits; see {outcome[0]['folder']}")
        log.warning("No %s was both accurate and better, so %s starts from the original.", space, job.space)
        return outcome, []
    files.write_json(job.handover, [result["backend"], str((out / result["model"]).absolute())])
    return outcome, json.loads((out / folder.RECIPE).read_bytes())["stages"]


def evaluate_handover(job: Job, chain: Sequence[Search], study: Study) -> None:
    """The earlier search's model is the first trial: it stands if time runs out, or if no setting beats it."""
    if job.space == "runtime" and job.handover.exists() and chain[-1].strategy is None:
        study.evaluate([study.layout.mildest])


def _for_earlier(job: Job, settings: Settings, space: str, limits: Limits, seconds_left: float) -> Settings:
    """The limits on latency and size hold only for the last search, and the loss counts from the original."""
    share = PRUNING_SHARE if space == "pruning" and not settings.amount else 1
    allowed = limits.allowed_loss
    suggested = json.loads(job.suggested_metric.read_text()) if job.suggested_metric.exists() else None
    objective = settings.objective
    return evolve(
        settings,
        metric=settings.metric or (suggested if settings.eval_fn is None else None),
        holdout=None,
        label_shift=0,
        max_loss=None,
        min_metric=None,
        max_loss_abs=min(allowed, allowed * share) if math.isfinite(allowed) else None,
        objective=("latency" if settings.max_latency else "size") if objective == "accuracy" else objective,
        max_latency=None,
        max_size=None,
        timeout=max(TIME_SHARE * seconds_left, 0.001) if math.isfinite(seconds_left) else None,
        keep_frontier=False,
        resume=True,
        overwrite=False,
    )
