"""The top of the page: what was gained, what was lost, how sure that is, and how to load the model."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from lpcore.report import summary, words
from lpcore.report.markup import Content, Markup, code, facts, note, tag
from lpcore.report.stored import UNNAMED_METRIC, StoredRun

RESUME = (
    "To go on, run the same command with ",
    code("--resume"),
    ", and without any ",
    code("--overwrite"),
    ".",
)


def overview(run: StoredRun) -> Markup:
    subject = " · ".join(filter(None, ["lpcore", words.job(run), run.source]))
    return tag(
        "header",
        tag("p", tag("span", subject), words.status(run), kind="kicker"),
        tag("h1", headline(run)),
        tag("div", _cards(run), kind="cards"),
        (tag("p", warning, kind="warning") for warning in _warnings(run)),
        facts(
            [
                ("The goal", _goal(run)),
                ("What changed", _sentences(summary.changes(run.result)) if run.result.get("best") else None),
                ("How sure", _sentences(_certainty(run))),
                ("The search", _search(run)),
                ("To load it", list(_loading(run))),
            ]
        ),
    )


def headline(run: StoredRun) -> str:
    status, trial = run.result.get("status"), run.chosen
    if status == "no_gain":
        return "Nothing within the limits was better than the original"
    if status == "not_met" and run.result.get("objection"):
        return f"The closest candidate cannot be shipped, since {run.result['objection']}"
    if status == "not_met":
        return (
            "No candidate stayed within the limits" if run.trials else "The run ended before its first trial"
        )
    if not (trial and trial.passed):
        return "The run has not finished, and no candidate has passed yet"
    lost = f"a loss of {words.loss(run, trial.loss)}" if trial.loss > 0 else "no measured loss"
    pruning, gained = run.result.get("pruning") or {}, words.gain(run, trial.measurement.gain.value)
    if "sparsity" in pruning:
        gained = f"{pruning['sparsity']:.0%} of the weights zeroed"
    elif pruning and not trial.measurement.improves:
        gained = f"{pruning['macs_removed']:.0%} of the multiply-adds removed"
    return f"{'' if status == 'met' else 'Best so far: '}{gained}, with {lost} in {run.metric}"


def _sentences(parts: Iterator[str]) -> str:
    return " ".join(parts)


def _card(title: str, figure: str, before: str | None, after: str | None) -> Markup:
    change = f"{before} → {after}" if before and after else after
    return tag("div", note(title), tag("strong", figure), note(change), kind="card")


def _cards(run: StoredRun) -> Iterator[Markup]:
    if not (trial := run.chosen):
        return
    measured, before, after = trial.measurement, run.result.get("baseline", {}), run.result.get("best") or {}
    if (rate := after.get("requests_per_second")) and before.get("requests_per_second"):
        rates = words.score(before["requests_per_second"]), words.score(rate)
        yield _card("Requests a second", f"{measured.gain.value:.2f}× as many", *rates)
    elif measured.speedup:
        times = (run.reading.get("original_timing") or {}).get("latency_ms"), measured.latency_ms
        yield _card("Latency", f"{measured.speedup.value:.2f}× as fast", *map(words.milliseconds, times))
    elif run.result and not run.result["speed_measured"]:
        yield _card("Latency", "Not measured", None, f"This machine is not {run.result['target']}")
    if measured.size_bytes and (original := before.get("size_bytes")):
        figure = summary.size_words(original, measured.size_bytes).capitalize()
        yield _card("Size", figure, words.size(original), words.size(measured.size_bytes))
    elif measured.size_bytes:
        yield _card("Size", words.size(measured.size_bytes) or "", None, None)
    if run.objective not in ("latency", "size", "accuracy") and measured.objective is not None and not rate:
        unit = run.result.get("objective_unit", "")
        values = run.reading.get("original_objective"), measured.objective
        shown = [
            words.size(v) if unit == "bytes" or v is None else f"{words.score(v)} {unit}" for v in values
        ]
        yield _card(run.objective.capitalize(), f"{measured.gain.value:.2f}× better", *shown)
    yield _card(
        _titled(run.metric), _change(run, trial.loss), *map(words.score, (run.baseline, trial.metric))
    )
    if holdout := run.result.get("holdout"):
        figure = f"{summary.loss_words(abs(holdout['loss']), holdout['baseline'])} {_side(holdout['loss'])}"
        yield _card("On the holdout", figure, *map(words.score, (holdout["baseline"], holdout["metric"])))


def _titled(metric: str) -> str:
    return "Accuracy" if metric == UNNAMED_METRIC else f"Accuracy ({metric})"


def _side(loss: float) -> str:
    return "lost" if loss >= 0 else "gained"


def _change(run: StoredRun, loss: float) -> str:
    return f"{words.loss(run, abs(loss))} {_side(loss)}" if loss else "No loss"


def _warnings(run: StoredRun) -> Iterator[str]:
    if run.result.get("closest"):
        yield "These figures are of the closest candidate, which is not a result to deploy."
    if (later := len(run.trials) - run.result.get("trials", len(run.trials))) > 0:
        yield f"The run was resumed after this result, and has not finished. It has {words.count(later, 'more trial')}."
    yield from run.result.get("warnings", ())


def _goal(run: StoredRun) -> str:
    stated = run.settings
    limits = [
        None if run.allowed_loss is None else f"a loss of at most {words.loss(run, run.allowed_loss)}",
        stated.get("confidence") and f"{stated['confidence']:.0%} confidence in that",
        stated.get("max_latency") and f"a latency of at most {words.milliseconds(stated['max_latency'])}",
        stated.get("max_size") and f"a size of at most {words.size(stated['max_size'])}",
    ]
    ratio = run.result.get("limits", {}).get("ratio")  # not in the journal, since it may change on resuming
    aims = [
        stated.get("ratio") and f"Remove {f'{ratio:.0%}' if ratio else 'a given share'} of the multiply-adds",
        stated.get("threshold") and f"Prune each group as far as it alone loses {stated['threshold']:.2%}",
        stated.get("sparsity") and f"A sparsity of {stated['sparsity']}",
        f"The best {run.objective}",
    ]
    within = " and ".join(filter(None, limits))
    return f"{next(filter(None, aims))}{f', with {within}' if within else ''}."


def _certainty(run: StoredRun) -> Iterator[str]:
    if not (trial := run.chosen):
        return
    if run.result:
        yield from summary.evidence(run.result)
        yield from summary.certainty(run.result)
    else:
        yield "These are the search's figures, which were not checked afresh."
    if (gain := trial.measurement.gain).low < gain.high:
        yield f"The gain in {words.gained_in(run)} lies between {gain.low:.2f}× and {gain.high:.2f}× (95% interval)."


def _search(run: StoredRun) -> Content:
    if not (result := run.result):
        return f"It is still running or was killed, after {words.count(len(run.trials), 'trial')}. ", RESUME
    spent = f"{words.count(result['trials'], 'trial')} and {result['seconds']:,.0f} s"
    next_step = RESUME if result["status"] == "interrupted" else _sentences(summary.advice(result))
    return f"It stopped after {spent}: {result['stopped_because']}. ", next_step


def _loading(run: StoredRun) -> Iterator[Content]:
    if closest := run.result.get("closest"):
        yield tag("p", "The closest candidate is ", code(closest), ", in the run's folder.")
    if not (model := run.result.get("model")):
        return
    if runtime := run.result.get("runtime"):
        yield tag("p", "The model is ", code(model), ", in the run's folder. These settings need no lpcore:")
        yield tag("pre", runtime["snippet"].strip())
    else:
        kind = f"{PurePosixPath(model).suffix} file".strip()
        yield tag(
            "p", code(model), f", in the run's folder, is an ordinary {kind} that loads without lpcore."
        )
    yield tag(
        "pre",
        f"import lpcore\nmodel = lpcore.load({run.name!r})  # model.native is the framework's own object",
    )
