"""The top of the page: what was gained, what was lost, how sure that is, and how to load the model."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from lpcore.contracts import Figures, Outcome
from lpcore.measure.goal import why_untimed
from lpcore.report import misses, routes, summary, words
from lpcore.report.further import further
from lpcore.report.markup import Content, Markup, badge, code, facts, note, tag, warning
from lpcore.report.spaces import Spaces, report_of
from lpcore.report.stored import UNNAMED_METRIC, StoredRun

TONES = {"met": "good", "no_gain": "warn", "not_met": "bad", "interrupted": "warn"}
MISSED = {"no_gain": "Nothing beat the original", "not_met": "No model met the goal"}
TITLES = {"fidelity": "Fidelity to the original", UNNAMED_METRIC: "Score"}


def overview(run: StoredRun, spaces: Spaces) -> Markup:
    subject = " · ".join(filter(None, ["lpcore", run.job, run.source]))
    changed = summary.changes(run.result, spaces) if run.result and run.result.best else ()
    figures = further(run.result, "→") if run.result else ()
    rows: dict[str, Content] = {
        "What to try": next_step(run, spaces),
        "The goal": goal(run, spaces),
        "Also measured": [tag("div", tag("b", name), " ", text) for name, text in figures],
        "What changed": " ".join(changed),
        "The backend": " ".join(routes.sentences(run.result)) if run.result else None,
        "How sure": " ".join(certainty(run)),
        "The search": summary.stop(run.result) if run.result else _unfinished(run),
        "The model": list(_loading(run, spaces)),
    }
    return tag(
        "header",
        tag("p", tag("span", subject), status(run), kind="kicker"),
        _title(run, spaces),
        tag("div", _cards(run), kind="cards"),
        map(warning, warnings(run)),
        facts(rows.items()),
    )


def _title(run: StoredRun, spaces: Spaces) -> Content:
    """The headline, or where that tells of a miss, a short title over it."""
    if run.result and (short := MISSED.get(run.result.status)):
        return tag("h1", short), tag("p", headline(run, spaces), ".", kind="lead")
    return tag("h1", headline(run, spaces))


def status(run: StoredRun) -> Markup:
    ended = run.result.status if run.result else None
    return badge(misses.HEADLINES[ended], TONES[ended]) if ended else badge("Unfinished", "warn")


def headline(run: StoredRun, spaces: Spaces) -> str:
    """What the run came to, as a sentence without its full stop."""
    result, trial = run.result, run.chosen
    if cause := result and misses.cause(result):
        return cause[0].upper() + cause[1:]
    if not (trial and trial.passed):
        return "The run has not finished, and no candidate has passed yet"
    lost = f"a loss of {run.loss(trial.loss)}" if trial.loss > 0 else "no measured loss"
    gained = report_of(run.space, spaces).achievement(run) or run.gain(trial.measurement.gain.value)
    text = f"{'' if result and result.model else 'Best so far: '}{gained}, with {lost} in {run.metric}"
    if result and (held := result.holdout) and held.loss > 0:
        text += f", and a loss of {words.lost(result, held.loss, held.baseline)} on the holdout"
    return text + ", on made-up inputs" * bool(result and result.made_up)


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
        title = ", ".join(filter(None, ["Latency", run.conditions]))
        yield _card(title, words.gain(measured.speedup.value, "latency"), *map(words.milliseconds, times))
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
            words.size(v) if unit == "bytes" or v is None else f"{words.score(v)} {unit}".strip()
            for v in values
        ]
        yield _card(run.objective.capitalize(), run.gain(measured.gain.value), *shown)
    scores = words.score(run.baseline), words.score(trial.metric)
    yield _card(TITLES.get(run.metric, run.metric), _change(trial.loss, run.loss(abs(trial.loss))), *scores)
    if result and (held := result.holdout):
        change = _change(held.loss, words.lost(result, abs(held.loss), held.baseline))
        yield _card(
            f"{run.metric} on the holdout", change, words.score(held.baseline), words.score(held.metric)
        )


def _change(loss: float, amount: str) -> str:
    return f"{amount} {'lost' if loss > 0 else 'gained'}" if loss else "No loss"


def warnings(run: StoredRun) -> Iterator[str]:
    if not run.result:
        return
    if run.result.closest:
        yield "These figures are of the closest candidate, which is not a result to deploy."
    if (later := len(run.trials) - run.result.trials) > 0:
        yield f"The run was resumed after this result, and has not finished. It has {words.count(later, 'more trial')}."
    if _is_unconfirmed(run.result):
        yield from summary.certainty(run.result)
    yield from run.result.warnings


def _is_unconfirmed(result: Outcome) -> bool:
    return result.status == "met" and result.certainty is not None and not result.certainty.confirmed


def doubts(run: StoredRun) -> Iterator[str]:
    """What the measurements of a result leave open, beyond its `warnings`."""
    if result := run.result:
        if result.limits.loss is None:
            yield "The run had no limit on the loss."
        elif not result.certainty:
            yield from summary.certainty(result)
        yield from summary.open_questions(result)


def goal(run: StoredRun, spaces: Spaces) -> str:
    aims = (report_of(each.space, spaces).aim(run) for each in (*run.stages, run))
    within = words.listed(run.limits)
    return f"{next(filter(None, aims), f'The best {run.objective}')}{f', with {within}' if within else ''}."


def certainty(run: StoredRun) -> Iterator[str]:
    if not (trial := run.chosen):
        return
    if run.result:
        yield from summary.evidence(run.result)
        yield from () if _is_unconfirmed(run.result) else summary.certainty(run.result)
    else:
        yield "These are the search's figures, which were not checked afresh."
    if (gain := trial.measurement.gain).low < gain.high:
        yield f"The model is between {gain.low:.2f}× and {gain.high:.2f}× {words.better(run.gained_in)} (95% interval)."


def _unfinished(run: StoredRun) -> str:
    return f"It is still running or was killed, after {words.count(len(run.trials), 'trial')}."


def next_step(run: StoredRun, spaces: Spaces) -> str | None:
    if not run.result or run.result.status == "interrupted":
        return misses.RESUME
    advice = (misses.advice(run.result, spaces) or "").removeprefix("Next: ")
    return advice[:1].upper() + advice[1:]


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
