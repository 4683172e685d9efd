"""Writes `report.html`, or a page that compares runs: one offline file, from output folders alone."""

from collections.abc import Sequence
from pathlib import Path

from lpcore import InputError, Registry, files
from lpcore.errors import describe
from lpcore.output import folder
from lpcore.report import measurements, routes, trials
from lpcore.report.comparison import comparison
from lpcore.report.markup import Content, code, document, folded, note, section, tag
from lpcore.report.overview import headline, overview, status
from lpcore.report.spaces import Spaces, report_of
from lpcore.report.stored import StoredRun

COMPARISON = "comparison.html"


def write_page(
    folders: Sequence[Path],
    out: Path | None = None,
    names: Sequence[str] | None = None,
    spaces: Spaces | None = None,
) -> Path:
    """Writes the report of one output folder, or a comparison of several, and returns its path.

    A comparison calls the runs by `names`, or else by what sets them apart. The installed spaces add their sections,
    unless others are given.
    """
    out = out or (folders[0] / folder.REPORT if len(folders) == 1 else Path(COMPARISON))
    if out.is_dir() or (out.exists() and out.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{out} exists and is not a page, so it is not replaced. Give --out FILE.html.")
    try:
        page = _page([StoredRun(place) for place in folders], names, spaces or Registry().spaces)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        places = ", ".join(map(str, folders))
        raise InputError(
            f"The files of the run in {places} are damaged or unreadable: {describe(error)}"
        ) from error
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(out) as partial:
            partial.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Choose another --out.") from error
    return out


def _page(runs: Sequence[StoredRun], names: Sequence[str] | None, spaces: Spaces) -> str:
    if len(runs) > 1:
        return document("lpcore: comparison", comparison(runs, names, spaces))
    (run,) = runs
    earlier = (
        section(
            f"Before this search: {stage.space}",
            tag("p", status(stage), " ", None if _missed(stage) else f"{headline(stage, spaces)}."),
            note("Its own folder is ", code(stage.place.relative_to(run.place).as_posix()), "."),
            folded("Its trials and choices", _details(stage, spaces)),
        )
        for stage in run.stages
    )
    parts = (
        overview(run, spaces),
        routes.page_section(run.result),
        _details(run, spaces),
        earlier,
        measurements.environment(run),
    )
    return document(f"lpcore: {run.source or run.name}", parts)


def _missed(stage: StoredRun) -> bool:
    """Whether it missed limits that were derived from the user's, and that its headline would therefore misname."""
    return stage.result is not None and stage.result.status == "not_met"


def _details(run: StoredRun, spaces: Spaces) -> Content:
    own = report_of(run.space, spaces).sections(run)
    return (
        trials.trials(run),
        trials.kept_models(run),
        own,
        measurements.changed_text(run),
        measurements.changed_samples(run),
        measurements.latency(run),
    )
