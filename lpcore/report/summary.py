"""A line for each trial, and the closing summary."""

import textwrap
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from attrs import evolve

from lpcore import Layout, Outcome, Trial
from lpcore.contracts import Best
from lpcore.measure.goal import COUNTED, why_untimed
from lpcore.output.folder import FRONTIER, REPORT
from lpcore.report import misses, routes, words
from lpcore.report.further import further
from lpcore.report.spaces import Spaces, report_of

NOTABLE_DEPENDENCE = 1e-4
PERCENTILES = ("mean", "p50", "p95", "p99")


def trial_line(trial: Trial, layout: Layout, metric: str, loss_scale: float | None, gained_in: str) -> str:
    start = f"Trial {trial.number} ({words.recipe(trial.recipe, layout)})"
    if trial.error or trial.metric is None:
        return f"{start}: failed: {trial.error}"
    figures = f"{metric} {'~' * trial.abandoned}{words.score(trial.metric)}, loss {words.loss(trial.loss, loss_scale)}"
    why = f", since {trial.objection}" if trial.objection else ""
    return f"{start}: {figures}, {words.gain(trial.measurement.gain.value, gained_in)}, {words.outcome(trial)}{why}"


def summary(result: Outcome, folder: Path, spaces: Spaces) -> str:
    """Paragraphs on the verdict with its figures, the evidence, the model, and what to do next."""
    figures = list(_figures(result, result.best)) if result.best else []
    width = max((len(label) for label, _ in figures), default=0)
    paragraphs: list[Iterable[str | None]] = [
        [misses.verdict(result), *(f"  {label:<{width}}  {text}" for label, text in figures)],
        [*certainty(result), *evidence(result)] if result.best else [],
        routes.lines(result),
        changes(result, spaces) if result.best else [],
        [*routes.baseline(result), stop(result), *(f"Warning: {warning}" for warning in result.warnings)],
        _files(result, folder, spaces),
        [misses.advice(result, spaces), routes.suggestion(result)],
    ]
    return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in paragraphs)))


def stop(result: Outcome) -> str:
    spent = f"{words.count(result.trials, 'trial')} and {result.seconds:,.0f} s"
    return f"The search stopped after {spent}: {result.stopped_because}."


def _files(result: Outcome, folder: Path, spaces: Spaces) -> Iterator[str]:
    if (folder / REPORT).exists():
        yield f"The report is {folder / REPORT}."
    if result.frontier:
        yield f"Under {folder / FRONTIER} lie {words.count(len(result.frontier), 'model')} with other trades."
    if result.model:
        yield from _loading(result, folder / result.model, spaces)
    elif result.closest:
        yield f"The closest candidate, whose figures are above, is {folder / result.closest}."


def companions(result: Outcome) -> str | None:
    return f"With it are {', '.join(result.companions)}." if result.companions else None


def _loading(result: Outcome, model: Path, spaces: Spaces) -> Iterator[str]:
    code = report_of(result.space, spaces).snippet(result) or result.loading
    yield " ".join(filter(None, [f"The model is {model}.", companions(result)]))
    yield "It loads without lpcore" + (
        f". In its folder:\n\n{textwrap.indent(code, '    ')}" if code else "."
    )
    if result.loading_in_javascript:
        yield f"Or in JavaScript:\n\n{textwrap.indent(result.loading_in_javascript, '    ')}"
    if "config.json" in result.companions and "onnx" in result.converts_to:
        yield "For a folder that sentence-transformers, Optimum and transformers.js load, add --via onnx."


def _figures(result: Outcome, after: Best) -> Iterator[tuple[str, str]]:
    before, limits = result.baseline, result.limits

    def change(
        old: float | None, new: float | None, show: Callable[[float | None], object] = words.score
    ) -> str:
        return f"{show(old)} -> {show(new)}"

    loss = f"{'estimated ' * after.estimated}loss {words.lost(result, after.loss)}"
    if limits.loss_set_by == "min_metric":
        loss += f"; the limit is a score of {words.score(limits.min_metric)}"
    elif limits.loss is not None:
        loss += f", allowed {words.lost(result, limits.loss)}"
    yield str(result.metric), f"{change(before.metric, after.metric)} ({loss})"
    if held := result.holdout:
        loss = words.lost(result, held.loss, held.baseline)
        yield "holdout", f"{change(held.baseline, held.metric)} (loss {loss})"
    if before.percentiles_ms and after.percentiles_ms:
        shown_below = None if after.requests_per_second else result.latency_statistic
        for name in (name for name in PERCENTILES if name in after.percentiles_ms and name != shown_below):
            yield name, change(before.percentiles_ms[name], after.percentiles_ms[name], words.milliseconds)
    if before.requests_per_second and after.requests_per_second:
        gain = f"{after.gain.value:.2f}× as many, 95% interval {words.interval(after.gain)}"
        yield "requests/s", f"{change(before.requests_per_second, after.requests_per_second)} ({gain})"
    elif (speedup := after.speedup) and after.latency_ms:
        ratio = f"{words.gain(speedup.value, 'latency')}, 95% interval {words.interval(speedup)}"
        times = change(after.latency_ms * speedup.value, after.latency_ms, words.milliseconds)
        conditions = words.conditions(result.latency_statistic, result.batch_size, result.threads)
        yield "latency", f"{times} ({ratio}; {conditions})"
    elif not result.speed_measured:
        yield "latency", f"not measured, since {why_untimed(result.target, result.device)}"
    if words.gained_in(result) == COUNTED:
        yield "work", words.gain(after.gain.value, COUNTED)
    if before.size_bytes and after.size_bytes:
        smaller = words.gain(before.size_bytes / after.size_bytes, "size")
        yield "size", f"{change(before.size_bytes, after.size_bytes, words.size)} ({smaller})"
    is_shown = result.objective in ("latency", "size", "accuracy") or after.requests_per_second
    if not is_shown and None not in (before.objective, after.objective):
        unit = result.objective_unit
        show = words.size if unit == "bytes" else lambda value: f"{words.score(value)} {unit}"
        yield (
            result.objective,
            f"{change(before.objective, after.objective, show)} ({words.achieved(result)})",
        )
    yield from further(result, "->")


def evidence(result: Outcome) -> Iterator[str]:
    """Says what was compared, and on which samples."""
    if result.compared:
        yield f"Compared by {result.metric}: {result.compared}."
    if (samples := result.samples) and samples.shared:
        yield (
            f"The {samples.scored:,} scored samples include those that were calibrated on, as in the lpcore "
            "that began this work. That flatters the loss, so tune again before you ship the model."
        )
    elif samples and samples.scored is None:
        yield f"Calibrated on {samples.calibrated:,} samples, which eval_fn must not score."
    elif samples and samples.calibrated:
        yield f"Scored on {samples.scored:,} samples, and calibrated on {samples.calibrated:,} others."
    elif samples:
        yield f"Scored on {samples.scored:,} samples."
    if samples and samples.unscored:
        yield f"That decided the goal at --confidence, so {samples.unscored:,} more were not scored."
    if device := result.device:
        yield f"The device: {device.name}."
    if (there := result.on_device) and there.loss is not None:
        loss = words.lost(result, there.loss * (abs(result.baseline.metric or 0) or 1))
        yield f"The model was scored there too: {result.metric} {words.score(there.metric)}, loss {loss}."
    elif there:
        outputs = f"are within {there.difference**0.5:.2g} (relative RMS) of" if there.difference else "equal"
        yield f"The model's outputs there {outputs} those on this machine."
    if result.closeness_checked:
        yield "The score alone could hide a loss, so the answers were also held to the limit against the original's."
    yield from open_questions(result)


def open_questions(result: Outcome) -> Iterator[str]:
    if result.unchecked and result.status == "met":
        yield f"The loss is unchecked {' and '.join(result.unchecked)}, which this machine cannot imitate."
    if result.holdout and not result.holdout.within_limit and result.status == "met":
        yield "On the holdout the loss is over the limit, but within sampling noise of it."


def certainty(result: Outcome) -> Iterator[str]:
    if not (found := result.certainty):
        yield "The loss has no interval, which needs a score for each of at least 6 samples that fitted nothing."
        return
    low, high = (words.lost(result, end) for end in found.interval)
    picked = f", for the pick of {found.models_scored} models" if found.models_scored > 1 else ""
    text = f"On data of this kind, the loss lies between {low} and {high} (95% interval{picked})."
    if result.limits.loss is None or result.status != "met":
        yield text
    elif found.confirmed:
        yield f"{text} That confirms the goal."
    else:
        enough = f"; about {found.samples_needed:,} would" if found.samples_needed else ""
        is_grouped = result.samples and found.samples < (result.samples.scored or 0)
        unit = "pairs or questions" if is_grouped else "samples"
        yield f"{text} {found.samples:,} {unit} cannot confirm the goal{enough}."


def changes(result: Outcome, spaces: Spaces) -> Iterator[str]:
    """Says what each search did to the model."""
    earlier = (
        evolve(
            result, space=stage.space, description=stage.description, coverage=stage.coverage, reasons=None
        )
        for stage in result.stages
        if stage.status == "met"
    )
    for search in (*earlier, result):
        report = report_of(search.space, spaces)
        yield from report.changes(search.description) if search.description else ()
        yield from report.remarks(search)
    if (result.batch_dependence or 0) > NOTABLE_DEPENDENCE:
        is_checked = result.status == "met" and result.format_version > 1 and result.limits.loss is not None
        start = "The loss stays within the limit in mixed batches too, though a" if is_checked else "A"
        yield (
            f"{start} sample's raw outputs vary by {result.batch_dependence:.1%} (RMS) "
            "with the other samples in its batch."
        )
