"""A page that sets several runs side by side."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from lpcore.report import plots, trials, words
from lpcore.report.markup import Content, Markup, code, note, section, table, tag
from lpcore.report.measurements import device_words, machine_words, timings
from lpcore.report.overview import headline, status
from lpcore.report.plots import Series
from lpcore.report.spaces import Spaces
from lpcore.report.stored import StoredRun


def comparison(runs: Sequence[StoredRun], spaces: Spaces) -> Content:
    names = _names(runs)
    colours = [plots.PALETTE[number % len(plots.PALETTE)] for number in range(len(runs))]
    named = list(zip(names, runs, colours, strict=True))
    head = [
        "Run",
        "Job",
        "Status",
        ">Original",
        ">Chosen",
        ">Loss",
        ">Speed-up",
        ">Latency",
        ">Size",
        ">Trials",
    ]
    timed = [
        (name, timing.sample_ms, colour)
        for name, run, colour in named
        for side, timing, _ in timings(run)
        if side != "Original"
    ]
    return [
        tag(
            "header",
            tag("p", "lpcore · Comparison", kind="kicker"),
            tag("h1", f"{len(runs)} runs side by side"),
            (tag("p", caveat, kind="warning") for caveat in _caveats(runs)),
            table(
                ["Run", "Outcome"], ([code(name), headline(run, spaces)] for name, run, _ in named), len(runs)
            ),
        ),
        section("Figures", table(head, ([code(name), *_row(run)] for name, run, _ in named), len(runs))),
        section("Trials", _trades(named)),
        section("Latency of the chosen models", plots.distributions(timed, "Milliseconds")),
        section("Settings that differ", _differences("Setting", names, _settings(runs))),
        section("Choices that differ", _choices(names, runs)),
    ]


def _names(runs: Sequence[StoredRun]) -> list[str]:
    """Folders' names, with as much of their paths as tells them apart."""
    paths = [run.place.resolve().parts for run in runs]
    depth = next(
        d for d in range(1, max(map(len, paths)) + 1) if len({p[-d:] for p in paths}) == len(set(paths))
    )
    return [str(Path(*parts[-depth:])) for parts in paths]


def _caveats(runs: Sequence[StoredRun]) -> Iterator[str]:
    checks: dict[str, Callable[[StoredRun], object]] = {
        "start from different models": lambda run: run.identity.get("model"),
        "were scored on different data": lambda run: (run.identity.get("data", {}).get("data") or {}).get(
            "content"
        ),
        "have different metrics": lambda run: run.result and run.result.metric,
        "ran on different machines": machine_words,
        "are for different devices": device_words,
        "used different numbers of threads": lambda run: run.settings.get("threads"),
    }
    if differ := [text for text, fact in checks.items() if len({fact(run) for run in runs} - {None}) > 1]:
        yield f"Compare with care: these runs {', and '.join(differ)}."


def _row(run: StoredRun) -> list[Content]:
    start, end = [run.job, status(run), words.score(run.baseline)], str(len(run.trials))
    if not (trial := run.chosen):
        return [*start, *[None] * 5, end]
    measured = trial.measurement
    speedup = f"{measured.speedup.value:.2f}×" if measured.speedup else None
    costs = words.milliseconds(measured.latency_ms), words.size(measured.size_bytes)
    return [*start, words.score(trial.metric), run.loss(trial.loss), speedup, *costs, end]


def _trades(named: Sequence[tuple[str, StoredRun, str]]) -> Iterator[Content]:
    """A plot for each pair of objective and metric, since only those share axes."""
    known = {run.baseline: run.metric for _, run, _ in named if run.result}

    def metric(run: StoredRun) -> str:
        return run.metric if run.result else known.get(run.baseline, run.metric)

    alike: dict[tuple[str, str, bool], list[tuple[str, StoredRun, str]]] = {}
    for name, run, colour in named:
        if any(not trial.error for trial in run.trials):
            alike.setdefault((run.gained_in, metric(run), bool(run.baseline)), []).append((name, run, colour))
    if alike and plots.available():
        yield note("Dots are trials, and a star is the one that a run chose.")
    for group in alike.values():
        dots = [Series(n, [trials.point(r, t) for t in r.trials if not t.error], c) for n, r, c in group]
        stars = [
            Series(None, [trials.point(r, r.chosen)], c, "*", labels=[n]) for n, r, c in group if r.chosen
        ]
        goals = [trials.goal_line(run) for _, run, _ in group]
        shared = goals[0] if len({goal and goal[0] for goal in goals}) == 1 else None
        yield trials.trade_plot(group[0][1], [*dots, *stars], shared)


def _settings(runs: Sequence[StoredRun]) -> list[dict[str, object]]:
    """An option that a run did not set is None there, and what a run did not record is absent."""
    unset = dict.fromkeys(name for run in runs for name in run.settings.get("set", {}))
    columns = []
    for run in runs:
        recorded = {
            "model": run.source,
            "machine": device_words(run) or machine_words(run),
            **(run.result.versions if run.result else {}),
        }
        stated = {**run.settings, **unset, **run.settings.get("set", {}), "set": None}
        columns.append({name: value for name, value in recorded.items() if value} | stated)
    return columns


def _choices(names: Sequence[str], runs: Sequence[StoredRun]) -> Iterator[Markup | None]:
    """Among the runs that had the same sites to choose for."""
    alike: dict[frozenset[str], dict[str, dict[str, object]]] = {}
    for name, run in zip(names, runs, strict=True):
        if recipe := run.chosen and run.chosen.recipe:
            alike.setdefault(frozenset(recipe.choices), {})[name] = {**recipe.knobs, **recipe.choices}
    return (_differences("Site or knob", list(group), list(group.values())) for group in alike.values())


def _differences(title: str, names: Sequence[str], columns: Sequence[dict[str, object]]) -> Markup | None:
    rows = []
    for key in dict.fromkeys(key for column in columns for key in column):
        cells = ["–" if column.get(key) in (None, []) else str(column[key]) for column in columns]
        if len({cell for cell, column in zip(cells, columns, strict=True) if key in column}) > 1:
            rows.append([code(key), *cells])
    return table([title, *(f" {name}" for name in names)], rows)
