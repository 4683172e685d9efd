"""A line for each trial, and the closing summary."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from lpcore.config.units import format_bytes, format_figure, format_milliseconds
from lpcore.contracts.space import Layout, Recipe
from lpcore.contracts.study import Trial

HEADLINES = {
    "met": "Goal met.",
    "no_gain": "No gain: what stayed within the limits was no better than the original.",
    "not_met": "Goal not met: no candidate stayed within the limits.",
    "interrupted": "Interrupted. To go on, run the same command with --resume, and without any --overwrite.",
}
NOTABLE_DEPENDENCE = 1e-4
NOTABLY_SLOWER = 0.9
MOST_KINDS, MOST_NAMED = 7, 6


def recipe_words(recipe: Recipe, layout: Layout) -> str:
    parts = [f"{count} {option}" for option, count in Counter(recipe.choices.values()).most_common()]
    if len({option for site in layout.sites for option in site.options}) > MOST_KINDS:  # settings or widths
        changed = [f"{name}={recipe.choices[name]}" for name in layout.changed(recipe)]
        parts = (changed or ["as it is"]) if len(changed) <= MOST_NAMED else [f"{len(changed)} sites changed"]
    knobs = [f"{k.name}={recipe.knobs[k.name]}" for k in layout.knobs if recipe.knobs[k.name] != k.values[0]]
    return ", ".join([*parts, *knobs])


def size_words(before: int, after: int) -> str:
    if round(before / after, 2) == 1:
        return "the same"
    return f"{before / after:.2f}× smaller" if before > after else f"{after / before:.2f}× larger"


def loss_words(loss: float, baseline: float) -> str:
    return f"{loss / abs(baseline):.2%}" if baseline else format_figure(loss)


def outcome(trial: Trial) -> str:
    if trial.passed:
        return "passed"
    if trial.objection:
        return "refused"
    if trial.accurate:
        return "no gain" if trial.measurement.fits else "over a limit"
    return "abandoned" if trial.abandoned else "too much loss"


def trial_line(trial: Trial, layout: Layout, metric: str, baseline: float) -> str:
    start = f"Trial {trial.number} ({recipe_words(trial.recipe, layout)})"
    if trial.error or trial.metric is None:
        return f"{start}: failed: {trial.error}"
    score = "~" * trial.abandoned + format_figure(trial.metric)
    figures = f"{metric} {score}, loss {loss_words(trial.loss, baseline)}"
    why = f", since {trial.objection}" if trial.objection else ""
    return f"{start}: {figures}, gain {trial.measurement.gain.value:.2f}×, {outcome(trial)}{why}"


def headline(result: Mapping[str, Any]) -> str:
    if result["status"] == "not_met" and not result["trials"]:
        return "Goal not met: the run ended before its first trial."
    if result["status"] == "not_met" and (objection := result.get("objection")):
        return f"Goal not met: the closest candidate's score is within the limits, but {objection}."
    return HEADLINES[result["status"]]


def summary(result: Mapping[str, Any], folder: Path) -> str:
    lines = [headline(result)]
    if result["best"]:
        lines += [f"  {label:<10} {text}" for label, text in _figures(result)]
        lines += evidence(result)
        lines += certainty(result)
        lines += changes(result)
        lines += _runtime(result)
    trials = f"{result['trials']} trial{'s' * (result['trials'] != 1)}"
    lines.append(
        f"The search stopped after {trials} and {result['seconds']:.0f} s: {result['stopped_because']}."
    )
    lines += [f"Warning: {warning}" for warning in result["warnings"]]
    if result["model"]:
        lines.append(f"The model is {folder / result['model']}. It loads without lpcore.")
    elif result["closest"]:
        lines.append(f"The closest candidate, whose figures are above, is {folder / result['closest']}.")
    if result["frontier"]:
        lines.append(f"{len(result['frontier'])} models with other trades are under {folder / 'frontier'}.")
    return "\n".join([*lines, *advice(result)])


def _figures(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    before, after, allowed = result["baseline"], result["best"], result["limits"]["loss"]

    def change(key: str, show: Callable[[float], str] = format_figure) -> str:
        return f"{show(before[key])} -> {show(after[key])}"

    limit = "" if allowed is None else f", allowed {loss_words(allowed, before['metric'])}"
    loss = f"{'estimated ' * after['estimated']}loss {loss_words(after['loss'], before['metric'])}{limit}"
    yield result["metric"], f"{change('metric')} ({loss})"
    if holdout := result["holdout"]:
        scores = " -> ".join(format_figure(holdout[key]) for key in ("baseline", "metric"))
        yield "holdout", f"{scores} (loss {loss_words(holdout['loss'], holdout['baseline'])})"
    if after.get("percentiles_ms") and before.get("percentiles_ms"):
        for name in ("mean", "p50", "p95", "p99"):
            yield name, " -> ".join(format_milliseconds(m["percentiles_ms"][name]) for m in (before, after))
    if after.get("requests_per_second") and before.get("requests_per_second"):
        gain = "{value:.2f}× as many, 95% interval {low:.2f} to {high:.2f}".format(**after["gain"])
        yield "requests/s", f"{change('requests_per_second')} ({gain})"
    elif speedup := after["speedup"]:
        ratio = f"{speedup['value']:.2f}× as fast, 95% interval {speedup['low']:.2f} to {speedup['high']:.2f}"
        threads = f"{result['threads']} thread{'s' * (result['threads'] != 1)}"
        times = (format_milliseconds(after["latency_ms"] * factor) for factor in (speedup["value"], 1))
        yield "latency", f"{' -> '.join(times)} ({ratio}; {threads})"
    elif not result["speed_measured"]:
        yield "latency", f"not measured, since this machine is not {result['target']}"
    sizes = before["size_bytes"], after["size_bytes"]
    yield "size", f"{format_bytes(sizes[0])} -> {format_bytes(sizes[1])} ({size_words(*sizes)})"
    is_shown = result["objective"] in ("latency", "size", "accuracy") or after.get("requests_per_second")
    if not is_shown and None not in (before["objective"], after["objective"]):
        unit = result["objective_unit"]
        show = format_bytes if unit == "bytes" else lambda value: f"{format_figure(value)} {unit}"
        yield result["objective"], change("objective", show)


def evidence(result: Mapping[str, Any]) -> Iterator[str]:
    """What was compared, and on which samples."""
    if compared := result.get("compared"):
        yield f"Compared by {result['metric']}: {compared}."
    if (samples := result.get("samples")) and samples["shared"]:
        yield (
            f"The {samples['scored']:,} scored samples include those that were calibrated on, as in the lpcore "
            "that began this work. That flatters the loss, so tune again before you ship the model."
        )
    elif samples and samples["scored"] is None:
        yield f"Calibrated on {samples['calibrated']:,} samples, which eval_fn must not score."
    elif samples and samples["calibrated"]:
        yield f"Scored on {samples['scored']:,} samples, and calibrated on {samples['calibrated']:,} others."
    elif samples:
        yield f"Scored on {samples['scored']:,} samples."
    if result.get("closeness_checked"):
        yield "The score alone could hide a loss, so the answers were also held to the limit against the original's."
    if (holdout := result["holdout"]) and not holdout["within_limit"] and result["status"] == "met":
        yield "On the holdout the loss is over the limit, but within sampling noise of it."


def certainty(result: Mapping[str, Any]) -> Iterator[str]:
    if not (found := result["certainty"]):
        yield "The loss has no interval, which needs a score for each of at least 6 samples that fitted nothing."
        return
    low, high = (loss_words(end, result["baseline"]["metric"]) for end in found["interval"])
    looks = found.get("models_scored", 1)
    picked = f", for the pick of {looks} models" if looks > 1 else ""
    text = f"On data of this kind, the loss lies between {low} and {high} (95% interval{picked})."
    if result["limits"]["loss"] is not None and result["status"] == "met":
        count, needed = found["samples"], found["samples_needed"]
        if found["confirmed"]:
            text += " That confirms the goal."
        else:
            text += (
                f" {count:,} samples cannot confirm the goal{f'; about {needed:,} would' if needed else ''}."
            )
    yield text


def changes(result: Mapping[str, Any]) -> Iterator[str]:
    yield from _coverage(result)
    yield from _pruning(result)
    if runtime := result.get("runtime"):
        changed = ", ".join(f"{name}={value}" for name, value in runtime["changed"].items())
        yield f"Settings that differ from the defaults: {changed or 'none'}."


def _coverage(result: Mapping[str, Any]) -> Iterator[str]:
    if coverage := result["coverage"]:
        time = "" if coverage["time_share"] is None else f" and {coverage['time_share']:.0%} of the run time"
        left = Counter(coverage["unconverted"].values()).most_common(3)
        reasons = f" Left as they were: {'; '.join(f'{n} ({why})' for why, n in left)}." if left else ""
        count = coverage.get("integer_operators")
        counted = "" if count is None else f" Integer operators in the saved model: {count}."
        yield f"Converted {coverage['weight_share']:.0%} of the weights{time}.{counted}{reasons}"
    if (result["batch_dependence"] or 0) > NOTABLE_DEPENDENCE:
        is_checked = (
            result["status"] == "met"
            and result["format_version"] > 1
            and result["limits"]["loss"] is not None
        )
        yield (
            f"A sample's outputs change by {result['batch_dependence']:.1%} (RMS) with the other samples "
            f"in its batch.{' The loss stayed within the limit in mixed batches too.' * is_checked}"
        )


def _pruning(result: Mapping[str, Any]) -> Iterator[str]:
    for run in (*result["stages"], result):
        if not (pruning := run.get("pruning")):
            continue
        if "sparsity" in pruning:
            yield (
                f"{pruning['sparsity']:.1%} of the layers' weights are zero. Dense kernels multiply zeros too, so "
                "any speed-up above is noise; the gain is in a compressed file, or on hardware made for sparsity."
            )
            continue
        whole = Counter(pruning["left_whole"].values()).most_common(3)
        reasons = f" Left whole: {'; '.join(f'{n} ({why})' for why, n in whole)}." if whole else ""
        yield (
            f"Removed {pruning['macs_removed']:.1%} of the multiply-adds and {pruning['weights_removed']:.1%} of the "
            f"weights.{reasons}"
        )


def _runtime(result: Mapping[str, Any]) -> Iterator[str]:
    if runtime := result.get("runtime"):
        yield from (f"Not tried: {name}, since {why}." for name, why in runtime["skipped"].items())
        if result["model"]:
            yield "\n" + textwrap.indent(runtime["snippet"], "    ")


def _paid_in_speed(result: Mapping[str, Any]) -> bool:
    speedup = result["best"]["speedup"]
    is_unbounded = result["objective"] in ("size", "memory") and not result["limits"]["latency_ms"]
    return bool(is_unbounded and speedup and speedup["high"] < NOTABLY_SLOWER)


def advice(result: Mapping[str, Any]) -> Iterator[str]:
    if result["status"] == "met" and _paid_in_speed(result):
        yield (
            f"Next: this model is slower than the original, since the objective {result['objective']} "
            "does not weigh speed. If that matters, add --max-latency."
        )
    if result["status"] in ("met", "interrupted"):
        return
    limits = result["limits"]
    objection = result.get("objection") or ""
    if "was reached" in result["stopped_because"] or "time ran out" in objection:
        yield "Next: give a larger budget, with --resume."
    elif "--holdout" in objection:
        yield "Next: make --data more like the holdout, or ask for less loss."
    elif "too thin" in objection:
        yield "Next: give more samples, or allow more loss."
    elif result["status"] == "no_gain" and result["space"] == "runtime":
        yield "Next: keep the runtime's defaults."
    elif result["status"] == "no_gain":
        others = ["--objective size"] * (result["objective"] != "size")
        others += [f"--via {suffix}" for suffix in result["converts_to"] if result["space"] == "quantization"]
        yield f"Next: keep the original, or allow more loss{''.join(f', or try {other}' for other in others)}."
    elif limits["latency_ms"] or limits["size_bytes"]:
        yield "Next: relax --max-latency or --max-size, or allow more loss."
    elif limits["confidence"]:
        yield "Next: give more samples, allow more loss, or lower --confidence."
    elif result["space"] == "pruning":
        yield "Next: allow more loss, remove less, or train for longer with --train-fn."
    else:
        yield "Next: allow more loss, or calibrate on data more like the real input (--calib)."
