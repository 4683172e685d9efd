"""Compares models side by side."""

import contextlib
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lpcore.config.convert import plain
from lpcore.config.settings import Settings
from lpcore.contracts.space import Progress
from lpcore.errors import InputError
from lpcore.registry import Registry
from lpcore.result import read_result
from lpcore.tuning import folder, prepare, split, timing
from lpcore.tuning.candidate import SavedModel
from lpcore.tuning.inputs import Inputs
from lpcore.tuning.journal import Journal
from lpcore.tuning.lab import Lab
from lpcore.tuning.stages import Stages

log = logging.getLogger("lpcore")


def _model_path(path: Path, registry: Registry) -> Path:
    if not (path / "result.json").exists():
        return path
    details = read_result(path, registry).details
    if not (name := details["model"] or details["closest"]):
        raise InputError(f"The run in {path} saved no model.")
    return path / str(name)


def _calibrated_on(path: Path) -> list[str]:
    """The digests of the samples that an output folder's model was fitted to."""
    identity = Journal(path / folder.JOURNAL).identity if (path / folder.RESULT).exists() else None
    return list((identity or {}).get("calibrated_on", ()))


def bench(
    paths: Sequence[Path], settings: Settings, registry: Registry, progress: Progress
) -> dict[str, Any]:
    """Size, memory, speed and, given data, the metric. The rest are held to the first model."""
    fitted = {digest for path in paths for digest in _calibrated_on(path)}
    paths = [_model_path(path, registry) for path in paths]
    with tempfile.TemporaryDirectory(prefix="lpcore-") as work, contextlib.ExitStack() as stack:
        jobs = [
            prepare.make_job(path, prepare.find_adaptors(path, settings, registry), "", Path(work), settings)
            for path in paths
        ]
        lab = stack.enter_context(contextlib.closing(Lab(jobs[0], registry, progress)))
        data = prepare.spool_data(jobs[0], settings, interface := lab.interface(), registry, progress)
        interface = lab.export() if interface.needs_export else interface
        if fitted and data.keys() - {"holdout"} and (count := split.leave_out(jobs[0], fitted)):
            log.info("%d samples calibrated one of the models, and are not scored.", count)
        models = [
            Stages(job, registry, progress).as_file(job.work / str(number)) for number, job in enumerate(jobs)
        ]
        for path, model in zip(paths, models, strict=True):
            if {spec.name for spec in model.inputs} != {spec.name for spec in interface.inputs}:
                raise InputError(f"{path} has other inputs than {paths[0]}, so they cannot be compared.")
        inputs = stack.enter_context(contextlib.closing(Inputs(jobs[0], interface.inputs)))
        metric = lab.check().name if inputs.scored or settings.eval_fn else None
        timings = timing.compare(models, inputs.samples, timing.FINAL, progress)
        rows: list[dict[str, Any]] = []
        for path, job, model, timed in zip(paths, jobs, models, timings, strict=True):
            saved = SavedModel(job, model, inputs.samples, lambda timed=timed: timed)  # type: ignore[misc]
            score = metric and (lab.evaluator.score(model) if rows else lab.baseline())
            rows.append(
                {
                    "model": path,
                    "metric": score.metric if score else None,
                    "latency_ms": timed.latency_ms,
                    "speedup": timed.speedup,
                    "size_bytes": saved.size_bytes,
                    "peak_memory_bytes": saved.peak_memory_bytes.value,
                }
            )
        made_up = inputs.scored is None
    return dict(
        plain({"metric": metric, "threads": jobs[0].runtime.threads, "made_up": made_up, "models": rows})
    )
