"""The `Report` that tells of every run."""

from pathlib import Path

from lpcore.output.folder import REPORT
from lpcore.report import page, summary
from lpcore.report.spaces import Spaces


class Html:
    trial_line = staticmethod(summary.trial_line)
    summary = staticmethod(summary.summary)

    def write(self, folder: Path, spaces: Spaces) -> None:
        # Should the writing fail, an earlier page would tell of another result.
        (folder / REPORT).unlink(missing_ok=True)
        page.write_page([folder], spaces=spaces)
