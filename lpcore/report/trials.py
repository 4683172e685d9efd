"""Every trial, as its loss against its gain, and the models kept from the frontier."""

from collections.abc import Iterable, Sequence

from lpcore import Trial
from lpcore.report import plots, words
from lpcore.report.markup import Content, Markup, badge, code, note, section, table
from lpcore.report.plots import Scale, Series
from lpcore.report.stored import StoredRun
from lpcore.search.ranking import frontier

MOST_LABELLED = 25
FAR_OFF = 15  # times the allowed loss, beyond which a linear scale would hide the goal


def point(run: StoredRun, trial: Trial) -> tuple[float, float]:
    return trial.measurement.gain.value, trial.loss / (abs(run.loss_scale or 0) or 1)


def goal_line(run: StoredRun) -> tuple[str, float] | None:
    if run.allowed_loss is None:
        return None
    return f"Limit: a loss of {run.loss(run.allowed_loss)}", run.allowed_loss / (
        abs(run.loss_scale or 0) or 1
    )


def trade_plot(run: StoredRun, series: Sequence[Series], goal: tuple[str, float] | None) -> Markup | None:
    """On the axes of this run's objective and metric."""
    near = abs(goal[1]) if goal else 0.0
    is_wide = near and any(abs(y) > FAR_OFF * near for each in series for _, y in each.points)
    tick = plots.percent if run.loss_scale else plots.brief
    loss = Scale(f"Loss in {run.metric} (less is better)", tick, "symlog" if is_wide else "linear", 2 * near)
    gain = Scale(f"Times {words.better(run.gained_in)} (the original is 1×)", "{:.4g}×".format)
    original = Series("Original", [(1.0, 0.0)], plots.INK, "s")
    return plots.points([original, *series], gain, loss, goal)


def trials(run: StoredRun) -> Markup | None:
    if not run.trials:
        return None
    head = [">Trial", "Recipe", f">{run.metric}", ">Loss", ">Gain", ">Latency", ">Size", "Outcome"]
    # The chosen trial is never folded away.
    ordered = sorted(run.trials, key=lambda trial: trial is not run.chosen)
    return section("Trials", _plot(run), table(head, (_row(run, trial) for trial in ordered)))


def _plot(run: StoredRun) -> Markup | None:
    scored = [trial for trial in run.trials if not trial.error]

    def series(name: str, members: Iterable[Trial], colour: str, marker: str = "o") -> Series:
        shown = [trial for trial in members if (trial is run.chosen) == (marker == "*")]
        labels = [str(trial.number) for trial in shown if len(scored) <= MOST_LABELLED or marker == "*"]
        return Series(name, [point(run, trial) for trial in shown], colour, marker, labels=labels)

    best = [point(run, trial) for trial in frontier(scored)]
    everything = [
        Series("Frontier", best if len(best) > 1 else [], plots.BLUE, "", joined=True),
        series("Stopped early (estimated)", (t for t in scored if t.abandoned), plots.AMBER, "x"),
        series("Did not pass", (t for t in scored if not (t.passed or t.abandoned)), plots.GREY),
        series("Passed", (t for t in scored if t.passed), plots.GREEN),
        series(_title_of_chosen(run).capitalize(), scored, plots.BLUE, "*"),
    ]
    return trade_plot(run, everything, goal_line(run)) if scored else None


def _title_of_chosen(run: StoredRun) -> str:
    if run.result and run.result.model:
        return "result"
    return "best so far" if run.chosen and run.chosen.passed else "closest"


def _row(run: StoredRun, trial: Trial) -> list[Content]:
    start, measured = [str(trial.number), words.recipe(trial.recipe, run.layout)], trial.measurement
    if trial.error:
        return [*start, *[None] * 5, [badge("failed", "bad"), note(trial.error)]]
    marks: list[Content] = [badge(words.outcome(trial), "good" if trial.passed else "")]
    marks += [" ", badge(_title_of_chosen(run), "")] if trial is run.chosen else []
    marks += [note(f"Since {trial.objection}.")] if trial.objection else []
    about = "≈ " * trial.abandoned
    return [
        *start,
        f"{about}{words.score(trial.metric)}",
        f"{about}{run.loss(trial.loss)}",
        run.gain(measured.gain.value),
        words.milliseconds(measured.latency_ms),
        words.size(measured.size_bytes),
        marks,
    ]


def kept_models(run: StoredRun) -> Markup | None:
    if not (kept := run.result and run.result.frontier):
        return None
    rows = (
        [
            code(each.model),
            words.score(each.metric),
            run.loss(each.loss),
            run.gain(each.gain.value),
            words.size(each.size_bytes),
            badge("within", "good") if each.within_limits else badge("outside", "warn"),
        ]
        for each in kept
    )
    return section(
        "Other trades",
        note("No trial beat these on both loss and gain. Each is ready to use, without a new search."),
        table(["Model", f">{run.metric}", ">Loss", ">Gain", ">Size", "Limits"], rows),
    )
