"""What a space adds to the summary and the report."""

from collections.abc import Iterable, Mapping
from typing import Any

from lpcore import Outcome, SpaceDescriptor
from lpcore.report.markup import Content
from lpcore.report.stored import StoredRun

Spaces = Mapping[str, SpaceDescriptor]


class SpaceReport:
    """Subclass it, and override what the space has something to say about. All text is escaped.

    A `description` is what the space's `describe` said of the winner.
    """

    def changes(self, description: Mapping[str, Any]) -> Iterable[str]:
        """Sentences on what was done to the model, for the summary and the top of the page."""
        return ()

    def remarks(self, outcome: Outcome) -> Iterable[str]:
        """Further sentences, where this was the run's last search."""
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
        """What to try after a run that missed its goal, if the general advice will not do."""
        return None


def report_of(name: str, spaces: Spaces) -> SpaceReport:
    """A space that is not installed adds nothing."""
    space = spaces.get(name)
    return space.imported(space.report)() if space and space.report else SpaceReport()
