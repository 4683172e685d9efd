"""The top of the page: what was gained, what was lost, how sure that is, and how to load the model."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from lpcore.contracts import Figures
from lpcore.measure.goal import why_untimed
from lpcore.report import routes, summary, words
from lpcore.report.further import further
from lpcore.report.markup import Content, Markup, badge, code, facts, note, tag
from lpcore.report.spaces import Spaces, report_of
from lpcore.report.stored import UNNAMED_METRIC, StoredRun

RESUME = (
    "To go on, run the same command with ",
    code("--resume"),
    ", and without any ",
    code("--overwrite"),
    ".",
)
STATUSES = {
    "met": ("Goal met", "good"),
    "no_gain": ("No gain", "warn"),
    "not_met": ("Goal not met", "bad"),
    "interrupted": ("Interrupted", "warn"),
}


def overview(run: StoredRun, spaces: Spaces) -> Markup:
    subject = " · ".join(filter(None, ["lpcore", run.job, run.source]))
    changed = summary.changes(run.result, spaces) if run.result and run.result.best else ()
    figures = further(run.result, "→") if run.result else ()
    rows: dict[str, Content] = {
        "The goal": _goal(run, spaces),
        "Also measured": [tag("div", tag("b", name), " ", text) for name, text in figures],
        "What changed": " ".join(changed),
        "The backend": " ".join(routes.sentences(run.result)) if run.result else None,
        "How sure": " ".join(_certainty(run)),
        "The search": _search(run, spaces),
        "To load it": list(_loading(run, spaces)),
    }
    return tag(
        "header",
        tag("p", tag("span", subject), status(run), kind="kicker"),
        tag("h1", headline(run, spaces)),
        tag("div", _cards(run), kind="cards"),
        (tag("p", warning, kind="warning") for warning in _warnings(run)),
        facts(rows.items()),
    )


def status(run: StoredRun) -> Markup:
    return badge(*STATUSES[run.result.status]) if run.result else badge("Unfinished", "warn")


def headline(run: StoredRun, spaces: Spaces) -> str:
    ended, trial = run.result and run.result.status, run.chosen
    if ended == "no_gain":
        return "Nothing within the limits was better than the original"
    if ended == "not_met" and run.result and run.result.objection:
        return f"The closest candidate cannot be shipped, since {run.result.objection}"
    if ended == "not_met":
        return (
            "No candidate stayed within the limits" if run.trials else "The run ended before its first trial"
        )
    if not (trial and trial.passed):
        return "The run has not finished, and no candidate has passed yet"
    lost = f"a loss of {run.loss(trial.loss)}" if trial.loss > 0 else "no measured loss"
    gained = report_of(run.space, spaces).achievement(run) or words.gain(
        trial.measurement.gain.value, run.gained_in
    )
    return f"{'' if ended == 'met' else 'Best so far: '}{gained}, with {lost} in {run.metric}"


def _card(title: str, figure: str, before: str | None, after: str | None) -> Markup:
    change = f"{before} → {after}" if before and after else after
    return tag("div", note(title), tag("strong", figure), note(change), kind="card")


def _cards(run: StoredRun) -> Iterator[Markup]:
    if not (trial := run.chosen):
        return
    measured, result, reading = trial.measurement, run.result, run.reading
    before, after = (result.baseline, result.best or Figures()) if result else (Figures(), Figures())
    if (rate := after.requests_per_second) and before.requests_per_second:
        rates = words.score(before.requests_per_second), words.score(rate)
        yield _card("Requests a second", f"{measured.gain.value:.2f}× as many", *rates)
    elif measured.speedup:
        times = (
            reading.original_timing.latency_ms if reading and reading.original_timing else None,
            measured.latency_ms,
        )
        yield _card("Latency", f"{measured.speedup.value:.2f}× as fast", *map(words.milliseconds, times))
    elif result and not result.speed_measured:
        yield _card("Latency", "Not measured", None, f"Since {why_untimed(result.target, result.device)}")
    if measured.size_bytes and before.size_bytes:
        figure = words.gain(before.size_bytes / measured.size_bytes, "size").capitalize()
        yield _card("Size", figure, words.size(before.size_bytes), words.size(measured.size_bytes))
    elif measured.size_bytes:
        yield _card("Size", words.size(measured.size_bytes) or "", None, None)
    if run.objective not in ("latency", "size", "accuracy") and measured.objective is not None and not rate:
        unit = result.objective_unit if result else ""
        values = reading.original_objective if reading else None, measured.objective
        shown = [
            words.size(v) if unit == "bytes" or v is None else f"{words.score(v)} {unit}" for v in values
        ]
        yield _card(run.objective.capitalize(), f"{measured.gain.value:.2f}× better", *shown)
    change = _change(trial.loss, run.baseline)
    yield _card(_titled(run.metric), change, words.score(run.baseline), words.score(trial.metric))
    if result and (held := result.holdout):
        change = _change(held.loss, held.baseline)
        yield _card("On the holdout", change, words.score(held.baseline), words.score(held.metric))


def _titled(metric: str) -> str:
    return "Accuracy" if metric == UNNAMED_METRIC else f"Accuracy ({metric})"


def _change(loss: float, baseline: float | None) -> str:
    return f"{words.loss(abs(loss), baseline)} {'lost' if loss > 0 else 'gained'}" if loss else "No loss"


def _warnings(run: StoredRun) -> Iterator[str]:
    if not run.result:
        return
    if run.result.closest:
        yield "These figures are of the closest candidate, which is not a result to deploy."
    if (later := len(run.trials) - run.result.trials) > 0:
        yield f"The run was resumed after this result, and has not finished. It has {words.count(later, 'more trial')}."
    yield from run.result.warnings


def _goal(run: StoredRun, spaces: Spaces) -> str:
    stated = run.settings
    limits = [
        None if run.allowed_loss is None else f"a loss of at most {run.loss(run.allowed_loss)}",
        stated.get("confidence") and f"{stated['confidence']:.0%} confidence in that",
        stated.get("max_latency") and f"a latency of at most {words.milliseconds(stated['max_latency'])}",
        stated.get("max_size") and f"a size of at most {words.size(stated['max_size'])}",
    ]
    aims = (report_of(each.space, spaces).aim(run) for each in (*run.stages, run))
    within = " and ".join(filter(None, limits))
    return f"{next(filter(None, aims), f'The best {run.objective}')}{f', with {within}' if within else ''}."


def _certainty(run: StoredRun) -> Iterator[str]:
    if not (trial := run.chosen):
        return
    if run.result:
        yield from summary.evidence(run.result)
        yield from summary.certainty(run.result)
    else:
        yield "These are the search's figures, which were not checked afresh."
    if (gain := trial.measurement.gain).low < gain.high:
        yield f"The gain in {run.gained_in} lies between {gain.low:.2f}× and {gain.high:.2f}× (95% interval)."


def _search(run: StoredRun, spaces: Spaces) -> Content:
    if not (result := run.result):
        return f"It is still running or was killed, after {words.count(len(run.trials), 'trial')}. ", RESUME
    spent = f"{words.count(result.trials, 'trial')} and {result.seconds:,.0f} s"
    next_step = RESUME if result.status == "interrupted" else summary.advice(result, spaces)
    return f"It stopped after {spent}: {result.stopped_because}. ", next_step


def _loading(run: StoredRun, spaces: Spaces) -> Iterator[Content]:
    if run.result and run.result.closest:
        yield tag("p", "The closest candidate is ", code(run.result.closest), ", in the run's folder.")
    if not (run.result and (model := run.result.model)):
        return
    if snippet := report_of(run.space, spaces).snippet(run.result) or run.result.loading:
        yield tag("p", "The model is ", code(model), ", in the run's folder. These lines need no lpcore:")
        yield from (
            tag("pre", lines.strip()) for lines in (snippet, run.result.loading_in_javascript) if lines
        )
    else:
        kind = f"{PurePosixPath(model).suffix} file".strip()
        yield tag(
            "p", code(model), f", in the run's folder, is an ordinary {kind} that loads without lpcore."
        )
    if companions := summary.companions(run.result):
        yield tag("p", companions)
    yield tag(
        "pre",
        f"import lpcore\nmodel = lpcore.load({run.name!r})  # model.native is the framework's own object",
    )
