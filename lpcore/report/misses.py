"""Why a run ended as it did, and what to try next."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from attrs import evolve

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
    "holdout": "make --data more like the --holdout, or allow the loss that it shows",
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
    if earlier := _fallen_short(result):
        return f"in {earlier.space}, {cause(earlier)}"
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


def _fallen_short(result: Outcome) -> Outcome | None:
    """The earlier search whose miss ended the run, under the run's own limits on the loss."""
    stage = result.stages[-1] if result.stop == "fell_short" and result.stages else None
    if not (stage and stage.best and stage.limits and stage.status == "not_met"):
        return None
    limits = evolve(result.limits, ratio=stage.limits.ratio, latency_ms=None, size_bytes=None)
    return evolve(
        result, stop="exhausted", space=stage.space, best=stage.best, near_miss=stage.near_miss, limits=limits
    )


def _why_no_gain(result: Outcome, best: Best) -> str:
    if result.objective == "accuracy":
        return "the original keeps to the limits itself, and no candidate scored better"
    unsure = f" (95% interval {words.interval(best.gain)})" * (best.gain.low < best.gain.high)
    return (
        f"the best candidate within the limits was {words.achieved(result)}{unsure}, which is no clear gain"
    )


def _misses(result: Outcome, best: Best) -> Iterator[Miss]:
    """The limits that the closest candidate misses, with the one on the loss first."""
    limits = result.limits
    if result.objection:
        cure = CURES.get(result.objection_kind or "", OTHER_CURE)
        yield Miss(f"scores within the limits, but {result.objection}", cure)
    elif _exceeds(best.loss, limits.loss):
        yield Miss(_too_lossy(result, best), None)
    elif limits.confidence and (best.loss_bound is None or _exceeds(best.loss_bound, limits.loss)):
        yield Miss(
            f"loses {words.lost(result, best.loss)}, but the data cannot show at --confidence "
            f"{100 * limits.confidence:g}% that this is within the limit",
            "give more samples as --data, or lower --confidence",
        )
    yield from _costs_missed(result, best)


def _costs_missed(result: Outcome, best: Best | NearMiss) -> Iterator[Miss]:
    limits = result.limits
    if best.latency_ms and _exceeds(best.latency_ms, limits.latency_ms):
        taken, allowed = map(words.milliseconds, (best.latency_ms, limits.latency_ms))
        yield Miss(
            f"takes {_beyond(taken, allowed)}, and --max-latency is {allowed}",
            f"raise --max-latency to {_rounded(best.latency_ms * ROOM_FOR_NOISE, 2):g}ms",
        )
    if best.size_bytes and _exceeds(best.size_bytes, limits.size_bytes):
        taken, allowed = map(words.size, (best.size_bytes, limits.size_bytes))
        enough = str(words.size(_rounded(best.size_bytes, 2))).replace(" ", "")
        yield Miss(
            f"has {_beyond(taken, allowed)}, and --max-size is {allowed}", f"raise --max-size to {enough}"
        )
    if limits.ratio and best.removed is not None and best.removed < limits.ratio * (1 - RATIO_TOLERANCE):
        yield Miss(
            f"removes {best.removed:.1%} of the multiply-adds, and --ratio asks for {limits.ratio:.1%}",
            f"lower --ratio to {math.floor(100 * best.removed)}%",
        )


def _exceeds(value: float, limit: float | None) -> bool:
    return limit is not None and value > limit and not math.isclose(value, limit)


def _beyond(figure: str | None, limit: str | None, side: str = "more") -> str | None:
    """A figure that misses a limit, worded so that rounding does not hide that."""
    return f"slightly {side} than {figure}" if figure == limit else figure


def _too_lossy(result: Outcome, best: Best) -> str:
    about, setting = "about " * best.estimated, result.limits.loss_set_by or "max_loss"
    if setting == "min_metric":
        score, floor = words.score(best.metric), words.score(result.limits.min_metric)
        return (
            f"scores {about}{_beyond(score, floor, 'worse')} in {result.metric}, and --min-metric is {floor}"
        )
    lost, allowed = (words.lost(result, loss or 0) for loss in (best.loss, result.limits.loss))
    return f"loses {about}{_beyond(lost, allowed)} in {result.metric}, and {flag(setting)} allows {allowed}"


def _steps(result: Outcome, spaces: Spaces) -> Iterator[str | None]:
    if result.status == "met":
        yield _if_slower(result)
    if result.status in ("met", "interrupted"):
        return
    result = _fallen_short(result) or result
    if result.stop in BUDGETS:
        yield f"give a larger {BUDGETS[result.stop]}, with --resume"
    if result.stop == "fell_short":
        yield "allow more loss, or ask for less to be removed"
    if not (best := result.best):
        return
    cures = [miss.cure for miss in _misses(result, best)] if result.status == "not_met" else []
    if any(cures):  # which help only if the loss is admitted too
        admitting = f" with {flags}" if (flags := _admitting(result, best)) else ""
        yield "; also ".join(cure or f"allow its loss{admitting}" for cure in cures)
    is_futile = result.objection or (result.objective == "accuracy" and result.status == "no_gain")
    if (miss := result.near_miss) and not is_futile and (flags := _admitting(result, miss)):
        gained = words.gain(miss.gain.value, words.gained_in(result))
        lost = f"{'about ' * miss.estimated}{words.lost(result, miss.loss)}"
        yield f"if you can afford to lose {lost}, run again with {flags}: trial {miss.trial} was {gained}"
    if (kept := result.accurate_miss) and kept.trial != best.trial:
        relaxing = " and ".join(miss.cure for miss in _costs_missed(result, kept) if miss.cure)
        yield f"{relaxing}: trial {kept.trial} kept the limit on the loss"
    if result.status == "no_gain":
        yield _if_timing_hides_a_gain(result, best)
    if result.status == "no_gain" or None in cures:
        yield report_of(result.space, spaces).advice(result)
        yield "keep the original"


def _admitting(result: Outcome, trial: Best | NearMiss) -> str:
    """Each limit on the loss that a trial misses, as a flag with a value that it keeps."""
    limits, baseline = result.limits, result.baseline.metric or 0
    loss, flags = max(trial.loss, trial.loss_bound or -math.inf), []
    if limits.max_loss is not None and loss > limits.max_loss * abs(baseline):
        share = _rounded(100 * loss / abs(baseline), 2) if baseline else math.inf
        flags.append(
            f"--max-loss {share:g}%"
            if share < 100
            else f"--max-loss-abs {_rounded(loss, 2):g} and no --max-loss"
        )
    if _exceeds(loss, limits.max_loss_abs):
        flags.append(f"--max-loss-abs {_rounded(loss, 2):g}")
    if limits.min_metric is not None and result.higher_is_better is not None:
        sign = 1 if result.higher_is_better else -1
        if loss > sign * (baseline - limits.min_metric):
            flags.append(f"--min-metric {_rounded(baseline - sign * loss, 3, up=sign < 0):g}")
    return " ".join(flags)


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
