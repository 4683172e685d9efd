"""A line for each trial, and the closing summary."""

import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

from lpcore import Layout, Outcome, Trial
from lpcore.contracts import Best
from lpcore.measure.goal import why_untimed
from lpcore.report import routes, words
from lpcore.report.further import further
from lpcore.report.spaces import Spaces, report_of

HEADLINES = {
    "met": "Goal met.",
    "no_gain": "No gain: what stayed within the limits was no better than the original.",
    "not_met": "Goal not met: no candidate stayed within the limits.",
    "interrupted": "Interrupted. To go on, run the same command with --resume, and without any --overwrite.",
}
CURES = {
    "time": "give a larger budget, with --resume",
    "holdout": "make --data more like the holdout, or ask for less loss",
    "thin_data": "give more samples, or allow more loss",
}
NOTABLE_DEPENDENCE = 1e-4
NOTABLY_SLOWER = 0.9


def trial_line(trial: Trial, layout: Layout, metric: str, baseline: float, gained_in: str) -> str:
    start = f"Trial {trial.number} ({words.recipe(trial.recipe, layout)})"
    if trial.error or trial.metric is None:
        return f"{start}: failed: {trial.error}"
    figures = f"{metric} {'~' * trial.abandoned}{words.score(trial.metric)}, loss {words.loss(trial.loss, baseline)}"
    why = f", since {trial.objection}" if trial.objection else ""
    return f"{start}: {figures}, {words.gain(trial.measurement.gain.value, gained_in)}, {words.outcome(trial)}{why}"


def _headline(result: Outcome) -> str:
    if result.status == "not_met" and not result.trials:
        return "Goal not met: the run ended before its first trial."
    if result.status == "not_met" and result.objection:
        return f"Goal not met: the closest candidate's score is within the limits, but {result.objection}."
    return HEADLINES[result.status]


def summary(result: Outcome, folder: Path, spaces: Spaces) -> str:
    lines = [_headline(result)]
    if result.best:
        lines += [f"  {label:<10} {text}" for label, text in _figures(result, result.best)]
        lines += [*evidence(result), *certainty(result), *changes(result, spaces)]
    lines += [*routes.baseline(result), *routes.lines(result)]
    spent = f"{words.count(result.trials, 'trial')} and {result.seconds:.0f} s"
    lines += [f"The search stopped after {spent}: {result.stopped_because}."]
    lines += [f"Warning: {warning}" for warning in result.warnings]
    if result.model:
        lines += _loading(result, folder / result.model, spaces)
    elif result.closest:
        lines.append(f"The closest candidate, whose figures are above, is {folder / result.closest}.")
    if result.frontier:
        lines.append(f"{len(result.frontier)} models with other trades are under {folder / 'frontier'}.")
    return "\n".join(filter(None, [*lines, routes.suggestion(result), advice(result, spaces)]))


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
    before, allowed = result.baseline, result.limits.loss

    def change(
        old: float | None, new: float | None, show: Callable[[float | None], object] = words.score
    ) -> str:
        return f"{show(old)} -> {show(new)}"

    limit = "" if allowed is None else f", allowed {words.loss(allowed, before.metric)}"
    loss = f"{'estimated ' * after.estimated}loss {words.loss(after.loss, before.metric)}{limit}"
    yield str(result.metric), f"{change(before.metric, after.metric)} ({loss})"
    if held := result.holdout:
        yield "holdout", f"{change(held.baseline, held.metric)} (loss {words.loss(held.loss, held.baseline)})"
    if before.percentiles_ms and after.percentiles_ms:
        for name in (name for name in ("mean", "p50", "p95", "p99") if name in after.percentiles_ms):
            yield name, change(before.percentiles_ms[name], after.percentiles_ms[name], words.milliseconds)
    if before.requests_per_second and after.requests_per_second:
        gain = f"{after.gain.value:.2f}× as many, 95% interval {after.gain.low:.2f} to {after.gain.high:.2f}"
        yield "requests/s", f"{change(before.requests_per_second, after.requests_per_second)} ({gain})"
    elif (speedup := after.speedup) and after.latency_ms:
        ratio = f"{speedup.value:.2f}× as fast, 95% interval {speedup.low:.2f} to {speedup.high:.2f}"
        times = change(after.latency_ms * speedup.value, after.latency_ms, words.milliseconds)
        yield "latency", f"{times} ({ratio}; {words.count(result.threads, 'thread')})"
    elif not result.speed_measured:
        yield "latency", f"not measured, since {why_untimed(result.target, result.device)}"
    if before.size_bytes and after.size_bytes:
        smaller = words.gain(before.size_bytes / after.size_bytes, "size")
        yield "size", f"{change(before.size_bytes, after.size_bytes, words.size)} ({smaller})"
    is_shown = result.objective in ("latency", "size", "accuracy") or after.requests_per_second
    if not is_shown and None not in (before.objective, after.objective):
        unit = result.objective_unit
        show = words.size if unit == "bytes" else lambda value: f"{words.score(value)} {unit}"
        yield result.objective, change(before.objective, after.objective, show)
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
        yield f"The model was scored there too: {result.metric} {words.score(there.metric)}, loss {there.loss:.2%}."
    elif there:
        outputs = f"are within {there.difference**0.5:.2g} (relative RMS) of" if there.difference else "equal"
        yield f"The model's outputs there {outputs} those on this machine."
    if result.closeness_checked:
        yield "The score alone could hide a loss, so the answers were also held to the limit against the original's."
    if result.unchecked and result.status == "met":
        yield f"The loss is unchecked {' and '.join(result.unchecked)}, which this machine cannot imitate."
    if result.holdout and not result.holdout.within_limit and result.status == "met":
        yield "On the holdout the loss is over the limit, but within sampling noise of it."


def certainty(result: Outcome) -> Iterator[str]:
    if not (found := result.certainty):
        yield "The loss has no interval, which needs a score for each of at least 6 samples that fitted nothing."
        return
    low, high = (words.loss(end, result.baseline.metric) for end in found.interval)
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
    for search in (*result.stages, result):
        if search.description:
            yield from report_of(search.space, spaces).changes(search.description)
    yield from report_of(result.space, spaces).remarks(result)
    if (result.batch_dependence or 0) > NOTABLE_DEPENDENCE:
        is_checked = result.status == "met" and result.format_version > 1 and result.limits.loss is not None
        yield (
            f"A sample's outputs change by {result.batch_dependence:.1%} (RMS) with the other samples "
            f"in its batch.{' The loss stayed within the limit in mixed batches too.' * is_checked}"
        )


def advice(result: Outcome, spaces: Spaces) -> str | None:
    """Says what to try next, if anything."""
    limits, speedup = result.limits, result.best.speedup if result.best else None
    if result.status in ("met", "interrupted"):
        is_unbounded = result.objective in ("size", "memory") and not limits.latency_ms
        if not (result.status == "met" and is_unbounded and speedup and speedup.high < NOTABLY_SLOWER):
            return None
        step = (
            f"this model is slower than the original, since the objective {result.objective} "
            "does not weigh speed. If that matters, add --max-latency"
        )
    elif result.stop in ("timeout", "no_time", "max_trials"):
        step = CURES["time"]
    elif result.objection_kind in CURES:
        step = CURES[result.objection_kind]
    elif result.status == "not_met" and (limits.latency_ms or limits.size_bytes):
        step = "relax --max-latency or --max-size, or allow more loss"
    elif result.status == "not_met" and limits.confidence:
        step = "give more samples, allow more loss, or lower --confidence"
    elif own := report_of(result.space, spaces).advice(result):
        step = own
    elif result.status == "no_gain":
        step = "keep the original, or allow more loss" + ", or try --objective size" * (
            result.objective != "size"
        )
    else:
        step = "allow more loss, or calibrate on data more like the real input (--calib)"
    return f"Next: {step}."
