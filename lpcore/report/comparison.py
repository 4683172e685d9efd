"""A page that sets several runs side by side."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from string import ascii_uppercase

import attrs
from attrs import frozen

from lpcore import Settings
from lpcore.config.settings import flag
from lpcore.report import choice, overview, plots, trials, words
from lpcore.report.markup import (
    Content,
    Markup,
    code,
    facts,
    note,
    render,
    section,
    table,
    tag,
    verbatim,
    warning,
)
from lpcore.report.measurements import device_words, machine_words, time_title, timings
from lpcore.report.plots import Series
from lpcore.report.spaces import Spaces
from lpcore.report.stored import StoredRun

NAMED_SETTINGS = 3
UNITS: Mapping[str, Callable[[float], str | None]] = {
    **dict.fromkeys(("max_loss", "confidence", "threshold", "ratio"), plots.percent),
    "max_latency": words.milliseconds,
    "max_size": words.size,
}


@frozen
class Entry:
    """A run as the page shows it."""

    run: StoredRun
    letter: str
    name: str
    model: str
    """The original's name, which is the same for all runs on that content."""
    colour: str

    @property
    def title(self) -> Markup:
        return render([f"{self.letter}: ", verbatim(self.name)])


Entries = Mapping[StoredRun, Entry]


def comparison(runs: Sequence[StoredRun], names: Sequence[str] | None, spaces: Spaces) -> Content:
    models = _model_names(runs)
    entries = {
        run: Entry(
            run, ascii_uppercase[n % 26] * (n // 26 + 1), name, model, plots.PALETTE[n % len(plots.PALETTE)]
        )
        for n, (run, name, model) in enumerate(zip(runs, names or _names(runs, models), models, strict=True))
    }
    listed = list(entries.values())
    head = ["Run", "Status", ">Gain", ">Loss", ">On the holdout", ">Latency", ">Size"]
    return [
        tag(
            "header",
            tag("p", f"lpcore · A comparison of {len(runs)} runs", kind="kicker"),
            _recommendation(entries, spaces),
            map(warning, _caveats(runs)),
            table(
                head,
                ([entry.title, overview.status(entry.run), *_figures(entry.run)] for entry in listed),
                len(runs),
            ),
            note("Under a gain or a loss stands its 95% interval. Each counts from that run's own original."),
        ),
        section("Each run", (_account(entry, entries, spaces, is_named=bool(names)) for entry in listed)),
        section("Trials", _trades(listed)),
        section("Latency of the chosen models", _latencies(listed)),
        section("Settings that differ", _differences("Setting", listed, _settings(listed))),
        section("Choices that differ", _choices(listed)),
    ]


def _model_names(runs: Sequence[StoredRun]) -> list[str]:
    """One name for each content, though copies of it may have had others."""
    sources: dict[object, str] = {}
    for run in sorted(runs, key=lambda run: not run.source):
        if (digest := run.identity.get("model")) not in sources:
            name = run.source or "a model"
            sources[digest] = (
                f"{name} (other content, {str(digest)[:6]})" if name in sources.values() else name
            )
    return [sources[run.identity.get("model")] for run in runs]


def _names(runs: Sequence[StoredRun], models: Sequence[str]) -> list[str]:
    """Each run's job and model, with the first of its settings that set it apart, or else with its folder."""
    given = [_given(run) for run in runs]
    names = []
    for run, model, own in zip(runs, models, given, strict=True):
        apart = [each for each in own if any(each not in other for other in given)][:NAMED_SETTINGS]
        names.append(" ".join([f"{run.job} of {model}", *apart]))
    folders = _folders(runs)
    return [f"{name}, in {folders[n]}" if names.count(name) > 1 else name for n, name in enumerate(names)]


def _given(run: StoredRun) -> list[str]:
    """The run's settings that are not the defaults, as flags."""
    fields = {name: field for name, field in attrs.fields_dict(Settings).items() if "help" in field.metadata}
    stated = {**run.settings, **run.amount}
    given = [
        flag(name) if value is True else f"{flag(name)} {_shown(name, value)}"
        for name, value in stated.items()
        if name in fields and value and value != fields[name].default and not isinstance(value, dict)
    ]
    holdout = ["--holdout"] * bool(run.data("holdout"))
    return [*given, *holdout, *(f"{name}={Path(value).name}" for name, value in _options(run).items())]


def _options(run: StoredRun) -> dict[str, str]:
    """The plugins' options that were set. One flag may have set the same in several, which then count once."""
    chosen, owners = run.settings.get("set", {}), defaultdict(list)
    for name, value in chosen.items():
        owners[name.partition(".")[2], value].append(name)
    return {names[0] if len(names) == 1 else option: value for (option, value), names in owners.items()}


def _shown(name: str, value: object) -> str:
    if isinstance(value, float | int) and name in UNITS:
        return str(UNITS[name](value)).replace(" ", "")
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _folders(runs: Sequence[StoredRun]) -> list[str]:
    """Folders' names, with as much of their paths as tells them apart."""
    paths = [run.place.resolve().parts for run in runs]
    depth = next(
        d for d in range(1, max(map(len, paths)) + 1) if len({p[-d:] for p in paths}) == len(set(paths))
    )
    return [str(Path(*parts[-depth:])) for parts in paths]


def _recommendation(entries: Entries, spaces: Spaces) -> Iterator[Content]:
    picks = choice.picks(list(entries), lambda run: entries[run].model)
    if not picks:
        yield tag("h1", "None of these runs has a model to ship")
        yield tag("p", "Keep the original, or take one of the next steps below.")
        return
    yield tag(
        "h1",
        ["Ship ", entries[picks[0].run].title] if len(picks) == 1 else "Which to ship depends on your goal",
    )
    for pick in picks:
        lead = f"For {'; and for '.join(pick.purposes)}, ship {entries[pick.run].letter}. " * (len(picks) > 1)
        ties = [entries[run].letter for run in pick.ties]
        tied = f" {words.listed(ties)} {'gains' if len(ties) == 1 else 'gain'} about as much, with no smaller loss."
        yield tag("p", tag("b", lead), overview.headline(pick.run, spaces), ".", tied * bool(ties))
        doubts = [*overview.doubts(pick.run), *overview.warnings(pick.run)]
        yield from (warning(f"{entries[pick.run].letter}: {doubt}") for doubt in doubts)


def _caveats(runs: Sequence[StoredRun]) -> Iterator[str]:
    checks: dict[str, Callable[[StoredRun], object]] = {
        "start from different models, or from exports of one by different library versions": lambda run: (
            run.identity.get("model")
        ),
        "were scored on different data": lambda run: run.data("data"),
        "have different metrics": lambda run: run.result and run.scorer,
        "were timed at different batch sizes": lambda run: run.chosen and (run.batch_size or 1),
        "used different numbers of threads": lambda run: run.settings.get("threads"),
        "ran on different machines": machine_words,
        "are for different devices": device_words,
    }
    if differ := [text for text, fact in checks.items() if len({fact(run) for run in runs} - {None}) > 1]:
        yield f"Compare with care: these runs {'; they '.join(differ)}."


def _figures(run: StoredRun) -> list[Content]:
    """The chosen trial's gain, loss, loss on the holdout, latency and size."""
    if not (trial := run.chosen):
        return [None] * 5
    result, measured, gain = run.result, trial.measurement, trial.measurement.gain
    interval = result and result.certainty and " to ".join(map(run.loss, result.certainty.interval))
    holdout: Content = None
    if result and (held := result.holdout):
        mark = "within the limit" if held.within_limit else "over the limit"
        ends = (words.lost(result, end, held.baseline) for end in held.interval or ())
        holdout = (
            words.lost(result, held.loss, held.baseline),
            note(" to ".join(ends) or "no interval"),
            note(mark),
        )
    conditions = note(run.conditions)
    return [
        [run.gain(gain.value), note(words.interval(gain)) if gain.low < gain.high else None],
        [f"{run.loss(trial.loss)} in {run.metric}", note(interval or "no interval")],
        holdout,
        [words.milliseconds(measured.latency_ms), conditions] if measured.latency_ms else None,
        words.size(measured.size_bytes),
    ]


def _account(entry: Entry, entries: Entries, spaces: Spaces, *, is_named: bool) -> Markup:
    """What one run found. One that the caller named is not known by its folder."""
    run, refuter = entry.run, choice.refuting(entry.run, list(entries))
    warnings = list(overview.warnings(run))
    if refuter:
        twin = entries[refuter].letter
        warnings.insert(0, f"Do not ship this model: it is the same as {twin}'s, which failed its holdout.")
    rows: dict[str, Content] = {
        "What to try": overview.next_step(run, spaces),
        "The goal": overview.goal(run, spaces),
        "How sure": " ".join(overview.certainty(run)),
        "Its folder": None if is_named else code(str(run.place)),
    }
    return tag(
        "article",
        tag("h3", entry.title, " ", overview.status(run)),
        tag("p", overview.headline(run, spaces), "."),
        map(warning, warnings),
        facts(rows.items()),
    )


def _trades(entries: Sequence[Entry]) -> Iterator[Content]:
    """A plot for each objective, metric and batch size, since only those share axes."""
    known = {entry.run.baseline: entry.run.metric for entry in entries if entry.run.result}
    alike: dict[tuple[object, ...], list[Entry]] = {}
    for entry in entries:
        run = entry.run
        if any(not trial.error for trial in run.trials):
            metric = run.metric if run.result else known.get(run.baseline, run.metric)
            alike.setdefault((run.gained_in, metric, bool(run.loss_scale), run.batch_size), []).append(entry)
    if alike:
        yield note("Dots are trials, and a star is the one that a run chose.")
    for group in alike.values():
        dots = [
            Series(e.title, [trials.point(e.run, t) for t in e.run.trials if not t.error], e.colour)
            for e in group
        ]
        stars = [
            Series(None, [trials.point(e.run, e.run.chosen)], e.colour, "*", labels=[e.letter])
            for e in group
            if e.run.chosen
        ]
        goals = [trials.goal_line(entry.run) for entry in group]
        shared = goals[0] if len({goal and goal[0] for goal in goals}) == 1 else None
        yield trials.trade_plot(group[0].run, [*dots, *stars], shared)


def _latencies(entries: Sequence[Entry]) -> Iterator[Content]:
    """A plot for each batch size and number of threads."""
    alike: dict[str, list[tuple[str, Sequence[float], str]]] = {}
    for entry in entries:
        for _, timing, _ in (each for each in timings(entry.run) if each[0] != "Original"):
            alike.setdefault(time_title(entry.run), []).append((entry.letter, timing.sample_ms, entry.colour))
    return (plots.distributions(rows, title) for title, rows in alike.items())


def _settings(entries: Sequence[Entry]) -> list[dict[str, object]]:
    """An option that a run did not set is None there, and what a run did not record is absent."""
    unset = dict.fromkeys(name for entry in entries for name in _options(entry.run))
    columns = []
    for entry in entries:
        run = entry.run
        recorded = {
            "model": entry.model,
            "machine": device_words(run) or machine_words(run),
            **run.amount,
            **(run.result.versions if run.result else {}),
        }
        stated = {name: value for name, value in run.settings.items() if not isinstance(value, dict)}
        stated |= {**unset, **_options(run)}
        columns.append(stated | {name: value for name, value in recorded.items() if value})
    return columns


def _choices(entries: Sequence[Entry]) -> Iterator[Markup | None]:
    """Among the runs that had the same sites to choose for."""
    alike: dict[frozenset[str], dict[Entry, dict[str, object]]] = {}
    for entry in entries:
        if recipe := entry.run.chosen and entry.run.chosen.recipe:
            alike.setdefault(frozenset(recipe.choices), {})[entry] = {**recipe.knobs, **recipe.choices}
    return (_differences("Site or knob", list(group), list(group.values())) for group in alike.values())


def _differences(title: str, entries: Sequence[Entry], columns: Sequence[dict[str, object]]) -> Markup | None:
    rows = []
    for key in dict.fromkeys(key for column in columns for key in column):
        cells = ["–" if column.get(key) in (None, []) else _shown(key, column[key]) for column in columns]
        if len({cell for cell, column in zip(cells, columns, strict=True) if key in column}) > 1:
            rows.append([code(key), *cells])
    return table([title, *(entry.letter for entry in entries)], rows)
