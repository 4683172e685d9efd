"""What a space adds to the summary and the report."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, cast

from lpcore import Outcome, SpaceDescriptor
from lpcore.errors import describe
from lpcore.report.markup import Content, render
from lpcore.report.stored import StoredRun

log = logging.getLogger("lpcore")

Spaces = Mapping[str, SpaceDescriptor]


class SpaceReport:
    """Subclass it, and override what the space has something to say about. All text is escaped.

    A `description` is what the space's `describe` said of the winner.
    """

    def changes(self, description: Mapping[str, Any]) -> Iterable[str]:
        """Sentences on what was done to the model, for the summary and the top of the page."""
        return ()

    def remarks(self, outcome: Outcome) -> Iterable[str]:
        """Further sentences. For an earlier search, the outcome has its `description` and `coverage`."""
        return ()

    def sections(self, run: StoredRun) -> Content:
        """Parts of the page, each made by `section`. The run may be unfinished."""
        return None

    def aim(self, run: StoredRun) -> str | None:
        """What the user asked for, if that is not the best objective."""
        return None

    def achievement(self, run: StoredRun) -> str | None:
        """What the headline says in place of the gain."""
        return None

    def snippet(self, outcome: Outcome) -> str | None:
        """Code that loads the model, if loading it takes more than usual."""
        return None

    def advice(self, outcome: Outcome) -> str | None:
        """A further step to try after a run that gained nothing or lost too much, as a clause in the imperative."""
        return None


class _Guarded:
    """A space's report, of which a part that fails is left out, with a warning that names the space."""

    def __init__(self, space: SpaceDescriptor) -> None:
        self._space = space

    def __getattr__(self, part: str) -> Callable[[Any], Any]:
        def guarded(given: Any) -> Any:
            try:
                told = getattr(self._space.imported(self._space.report or SpaceReport)(), part)(given)
                return (
                    render(told) if part == "sections" else list(told) if isinstance(told, Iterator) else told
                )
            except Exception as error:
                log.warning("A part of the %s report was not written: %s", self._space.name, describe(error))
                return getattr(SpaceReport(), part)(given)

        return guarded


def report_of(name: str, spaces: Spaces) -> SpaceReport:
    """What a space adds. One that is not installed adds nothing."""
    return cast(SpaceReport, _Guarded(spaces[name])) if name in spaces else SpaceReport()
