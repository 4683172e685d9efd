"""Why a run ended as it did, and what to try next."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from lpcore import Best, Outcome
from lpcore.config.settings import flag
from lpcore.contracts import NearMiss
from lpcore.measure.goal import RATIO_TOLERANCE
from lpcore.report import words
from lpcore.report.spaces import Spaces, report_of

HEADLINES = {"met": "Goal met", "no_gain": "No gain", "not_met": "Goal not met", "interrupted": "Interrupted"}
RESUME = "To go on, run the same command with --resume, and without any --overwrite."
BUDGETS = {"timeout": "--timeout", "no_time": "--timeout", "max_trials": "--max-trials"}
CURES = {
    "time": "give a larger --timeout, with --resume",
    "holdout": "make --data more like the --holdout, or allow less loss, so that the search picks a safer model",
    "thin_data": "give more samples as --data, or allow more loss",
    "samples": "calibrate and score on different samples, with --calib and --data",
}
OTHER_CURE = "allow more loss, or give --calib more like what the model will meet in use"
NOTABLY_SLOWER, LIKELY_GAIN, ROOM_FOR_NOISE = 0.9, 1.05, 1.05
TINY_MS = 0.1  # a call of the runtime takes about a tenth of that, whatever the model


class Miss(NamedTuple):
    cause: str
    """A clause whose subject is the closest candidate."""
    cure: str | None


def cause(result: Outcome) -> str | None:
    """Says what kept the run from a result, naming each limit that was missed. It can follow a colon."""
    if result.status == "no_gain" and result.best:
        return _why_no_gain(result, result.best)
    if result.status != "not_met":
        return None
    if not result.best:
        return "no trial gave a model" if result.trials else "the run ended before its first trial"
    causes = [miss.cause for miss in _misses(result, result.best)]
    return f"the closest candidate {'. It also '.join(causes) or 'did not stay within the limits'}"


def verdict(result: Outcome) -> str:
    """The run's status as a sentence, with its cause."""
    if result.status == "interrupted":
        return f"{HEADLINES[result.status]}. {RESUME}"
    return ": ".join(filter(None, [HEADLINES[result.status], cause(result)])) + "."


def advice(result: Outcome, spaces: Spaces) -> str | None:
    """Says what to try next, if anything."""
    steps = list(dict.fromkeys(filter(None, _steps(result, spaces))))
    return f"Next: {'. Or '.join(steps)}." if steps else None


def _why_no_gain(result: Outcome, best: Best) -> str:
    if result.objective == "accuracy":
        return "the original keeps to the limits itself, and no candidate scored better"
    unsure = f" (95% interval {words.interval(best.gain)})" * (best.gain.low < best.gain.high)
    return (
        f"the best candidate within the limits was {words.achieved(result)}{unsure}, which is no clear gain"
    )


def _misses(result: Outcome, best: Best) -> Iterator[Miss]:
    limits = result.limits
    if result.objection:
        cure = CURES.get(result.objection_kind or "", OTHER_CURE)
        yield Miss(f"scores within the limits, but {result.objection}", cure)
    elif limits.loss is not None and best.loss > limits.loss and not math.isclose(best.loss, limits.loss):
        yield Miss(_too_lossy(result, best, limits.loss), None)
    elif limits.confidence and not (result.certainty and result.certainty.confirmed):
        yield Miss(
            f"loses {words.lost(result, best.loss)}, but the data cannot show at --confidence "
            f"{100 * limits.confidence:g}% that this is within the limit",
            "give more samples as --data, or lower --confidence",
        )
    if limits.latency_ms and best.latency_ms and best.latency_ms > limits.latency_ms:
        taken, allowed = map(words.milliseconds, (best.latency_ms, limits.latency_ms))
        yield Miss(
            f"takes {taken}, and --max-latency is {allowed}",
            f"raise --max-latency to {_rounded(best.latency_ms * ROOM_FOR_NOISE, 2):g}ms",
        )
    if limits.size_bytes and best.size_bytes and best.size_bytes > limits.size_bytes:
        taken, allowed = map(words.size, (best.size_bytes, limits.size_bytes))
        enough = str(words.size(_rounded(best.size_bytes, 2))).replace(" ", "")
        yield Miss(f"has {taken}, and --max-size is {allowed}", f"raise --max-size to {enough}")
    if limits.ratio and best.removed is not None and best.removed < limits.ratio * (1 - RATIO_TOLERANCE):
        yield Miss(
            f"removes {best.removed:.1%} of the multiply-adds, and --ratio asks for {limits.ratio:.1%}",
            f"lower --ratio to {math.floor(100 * best.removed)}%",
        )


def _too_lossy(result: Outcome, best: Best, allowed: float) -> str:
    about, setting = "about " * best.estimated, result.limits.loss_set_by or "max_loss"
    if setting == "min_metric":
        scores = f"{about}{words.score(best.metric)} in {result.metric}"
        return f"scores {scores}, and --min-metric is {words.score(result.limits.min_metric)}"
    loses = f"{about}{words.lost(result, best.loss)} in {result.metric}"
    return f"loses {loses}, and {flag(setting)} allows {words.lost(result, allowed)}"


def _steps(result: Outcome, spaces: Spaces) -> Iterator[str | None]:
    best = result.best
    if result.status == "met":
        yield _if_slower(result)
    if result.status in ("met", "interrupted"):
        return
    if result.stop in BUDGETS:
        yield f"give a larger {BUDGETS[result.stop]}, with --resume"
    if result.stop == "fell_short":
        yield "allow more loss, or ask for less to be removed"
    if not best:
        return
    misses = list(_misses(result, best)) if result.status == "not_met" else []
    yield "; also ".join(miss.cure for miss in misses if miss.cure)
    if result.near_miss and result.objective != "accuracy" and not result.objection:
        yield _accepting(result, result.near_miss)
    if result.status == "no_gain":
        yield _if_timing_hides_a_gain(result, best)
    if result.status == "no_gain" or any(not miss.cure for miss in misses):
        yield report_of(result.space, spaces).advice(result)
        yield "keep the original"


def _accepting(result: Outcome, miss: NearMiss) -> str:
    """The limit under which the near miss would have passed."""
    setting, baseline = result.limits.loss_set_by or "max_loss", result.baseline.metric
    if setting == "min_metric":
        value = f"{_rounded(miss.metric, 3, up=miss.metric > (baseline or 0)):g}"
    elif setting == "max_loss" and baseline and (share := _rounded(100 * miss.loss / abs(baseline), 2)) < 100:
        value = f"{share:g}%"
    else:
        setting, value = "max_loss_abs", f"{_rounded(miss.loss, 2):g}"
    gained = words.gain(miss.gain.value, words.gained_in(result))
    lost = f"{'about ' * miss.estimated}{words.lost(result, miss.loss)}"
    return f"if you can afford to lose {lost}, run again with {flag(setting)} {value}: trial {miss.trial} was {gained}"


def _rounded(value: float, digits: int, up: bool = True) -> float:
    unit = 10.0 ** (math.floor(math.log10(abs(value) or 1)) + 1 - digits)
    return (math.ceil if up else math.floor)(round(value / unit, 9)) * unit


def _if_timing_hides_a_gain(result: Outcome, best: Best) -> str | None:
    if words.gained_in(result) not in ("latency", "throughput") or result.objective == "accuracy":
        return None
    if (taken := result.baseline.latency_ms) and taken < TINY_MS:
        return (
            f"time a larger --batch-size, if you serve batches: the original takes only {words.milliseconds(taken)}, "
            "and much of that is the runtime's own overhead"
        )
    is_unsure = best.gain.value > LIKELY_GAIN
    return "run again on an idle machine, since noise in the timings may hide a gain" if is_unsure else None


def _if_slower(result: Outcome) -> str | None:
    speedup = result.best.speedup if result.best else None
    is_unbounded = result.objective in ("size", "memory") and not result.limits.latency_ms
    if not (is_unbounded and speedup and speedup.high < NOTABLY_SLOWER):
        return None
    return (
        f"this model is slower than the original, since the objective {result.objective} "
        "does not weigh speed. If that matters, add --max-latency"
    )
