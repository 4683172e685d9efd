"""`lpcore bench`, which compares models side by side."""

import contextlib
import json
import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import typer
from attrs import evolve

from lpcore import (
    GPU_TARGETS,
    InputError,
    Load,
    MeasuresMemory,
    Model,
    Progress,
    Registry,
    Runtime,
    TimerDescriptor,
    files,
)
from lpcore.checks.on_device import compared
from lpcore.cli.flags import CONFIG, JSON, given_flags
from lpcore.cli.progress import reporting
from lpcore.config.resolve import settings_from
from lpcore.config.settings import Settings
from lpcore.config.values import plain
from lpcore.measure import split
from lpcore.measure.evaluation import Score
from lpcore.measure.goal import why_untimed
from lpcore.measure.job import Job
from lpcore.measure.lab import Lab
from lpcore.measure.originals import Originals
from lpcore.output import folder
from lpcore.output.journal import Journal
from lpcore.report import words
from lpcore.result import read_result
from lpcore.run import backends, devices, prepare, shipping
from lpcore.search import questions
from lpcore.search.runner import LabHost
from lpcore.timing.memory import peak_memory

log = logging.getLogger("lpcore")

MODELS = typer.Argument(metavar="MODEL...", help="Models or output folders.")


def command(registry: Registry) -> Callable[..., None]:
    def run(
        models: list[Path] = MODELS, config: Path | None = CONFIG, as_json: bool = JSON, **flags: Any
    ) -> None:
        with reporting() as progress:
            report = bench(models, settings_from(registry, config, given_flags(flags)), registry, progress)
        typer.echo(json.dumps(report, indent=2) if as_json else "\n".join(_lines(report)))

    return run


def _job(path: Path, settings: Settings, work: Path, registry: Registry, host: LabHost) -> tuple[Path, Job]:
    """A model's path and job. That of an output folder runs on the backend that it was made for."""
    if (path / folder.RESULT).exists():
        outcome = read_result(path, registry).outcome
        if not (name := outcome.model or outcome.closest):
            raise InputError(f"The run in {path} saved no model.")
        path, settings = path / name, evolve(settings, backend=outcome.backend)
    model, settings = shipping.located(path, settings, registry)
    chosen = backends.choose(model, None, settings, registry, host.takers)
    return path, prepare.make_job(model, chosen, work, evolve(settings, via=chosen.via))


def _timed_by(
    timer: TimerDescriptor,
    jobs: Sequence[Job],
    registry: Registry,
    stack: contextlib.ExitStack,
    progress: Progress,
) -> tuple[Job, ...]:
    """The jobs with their timer and with any device, which is visited until the stack closes."""
    settings, adaptors = jobs[0].settings, [registry.find("adaptor", job.backend) for job in jobs]
    for adaptor in adaptors:
        backends.check_target(adaptor, settings.target)
    if settings.device:
        visit = stack.enter_context(devices.visiting(settings, timer, adaptors, progress))
        visit.require(job.backend for job in jobs)
        jobs = [
            evolve(j, settings=evolve(j.settings, device_facts=visit.facts), device=visit.request)
            for j in jobs
        ]
    return tuple(evolve(job, timer=timer.name) for job in jobs)


def _score(lab: Lab, model: Model, *, is_first: bool) -> Score:
    """Scores a model: on the device if its outputs there differ by enough to matter, and else here."""
    if lab.device and lab.settings.eval_fn is None:
        here, remote = lab.original if is_first else model, lab.on_device(model)
        if compared(lab.original, here, remote, lab.inputs.samples)[1]:
            return lab.evaluator.score(remote)
    return lab.evaluator.baseline() if is_first else lab.evaluator.score(model)


def _memory(lab: Lab, load: Load, model: Model) -> float | None:
    job = lab.job
    if not lab.aim.can_time or job.settings.target in GPU_TARGETS:
        return None
    if (job.settings.timer or job.device) and isinstance(timer := lab.timer(), MeasuresMemory):
        return timer.peak_memory(model).value
    return peak_memory(load, model.files[0], job.runtime, lab.inputs.samples, job.work).value


def _as_file(originals: Originals, folder: Path, runtime: Runtime) -> Model:
    """A model as its backend saves it, since one that is code has no size."""
    if not originals.interface().needs_export:
        return originals.as_run
    return originals.load(originals.export(originals.unexported, folder / "model").path, runtime)


def _calibrated_on(path: Path) -> list[str]:
    """The digests of the samples that an output folder's model was fitted to."""
    identity = Journal(path / folder.JOURNAL).identity if (path / folder.RESULT).exists() else None
    return list((identity or {}).get("calibrated_on", ()))


def bench(
    given: Sequence[Path], settings: Settings, registry: Registry, progress: Progress
) -> dict[str, Any]:
    """Measures size, memory, speed and, given data, the metric. The rest are held to the first model."""
    fitted, host = {digest for path in given for digest in _calibrated_on(path)}, LabHost(progress, registry)
    with tempfile.TemporaryDirectory(prefix="lpcore-") as work, contextlib.ExitStack() as stack:
        paths, jobs = zip(*(_job(path, settings, Path(work), registry, host) for path in given), strict=True)
        if settings.timer and not settings.device and len({job.backend for job in jobs}) > 1:
            raise InputError(
                "A --timer loads all models with one backend, and these need several. Leave it out."
            )
        jobs = _timed_by(
            backends.choose_timer(jobs[0].timer, settings, registry), jobs, registry, stack, progress
        )
        lab = stack.enter_context(contextlib.closing(Lab(jobs[0], registry, progress, host.call)))
        data = prepare.spool_data(
            jobs[0], settings, interface := lab.originals.interface(), registry, progress
        )
        interface = lab.originals.export_original() if interface.needs_export else interface
        if fitted and data.keys() - {"holdout"} and (count := split.leave_out(jobs[0], fitted)):
            log.info("%d samples calibrated one of the models, and are not scored.", count)
        originals = [Originals(job, registry, progress, host.call) for job in jobs]
        models = [_as_file(each, Path(work, str(n)), jobs[n].timing) for n, each in enumerate(originals)]
        for path, model in zip(paths, models, strict=True):
            if {spec.name for spec in model.inputs} != {spec.name for spec in interface.inputs}:
                raise InputError(f"{path} has other inputs than {paths[0]}, so they cannot be compared.")
        made_up, runtime = lab.inputs.scored is None, jobs[0].runtime
        metric = questions.first_look.answer(lab).name if settings.eval_fn or not made_up else None
        can_time, device = lab.aim.can_time, jobs[0].settings.device_facts
        timings = lab.timings(models, final=True) if can_time else [None] * len(models)
        rows: list[dict[str, Any]] = []
        for path, own, model, timed in zip(paths, originals, models, timings, strict=True):
            score = metric and _score(lab, model, is_first=not rows)
            row = {"model": path, "metric": score.metric if score else None}
            row |= {"latency_ms": timed and timed.latency_ms, "speedup": timed and timed.speedup}
            memory = _memory(lab, own.load, model)
            rows.append(row | {"size_bytes": files.total_size(model.files), "peak_memory_bytes": memory})
    where = {
        "device": device and device.name,
        "untimed": None if can_time else why_untimed(settings.target, device),
    }
    return dict(
        plain({"metric": metric, "threads": runtime.threads, "made_up": made_up, **where, "models": rows})
    )


def _lines(report: Mapping[str, Any]) -> Iterator[str]:
    rows: list[tuple[Any, ...]] = [
        ("model", "latency", "speed-up (95% interval)", "size", "peak memory", report["metric"] or "")
    ]
    rows += [
        (
            row["model"],
            words.milliseconds(row["latency_ms"]) or "",
            "{value:.2f}× ({low:.2f} to {high:.2f})".format(**row["speedup"]) if row["speedup"] else "",
            words.size(row["size_bytes"]),
            words.size(row["peak_memory_bytes"]) or "",
            words.score(row["metric"]) or "",
        )
        for row in report["models"]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    if report["device"]:
        yield f"Device: {report['device']}."
    if report["untimed"]:
        yield f"Speed and memory are not measured, since {report['untimed']}."
    yield (
        f"Threads: {report['threads']}."
        + " The inputs were made up; give --data for real ones." * report["made_up"]
    )
