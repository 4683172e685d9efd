"""The summary and the report, and what a space needs to add to them."""

from lpcore.report import plots, words
from lpcore.report.markup import Content, badge, by_reason, code, folded, meter, note, section, table, tag
from lpcore.report.spaces import SpaceReport
from lpcore.report.stored import StoredRun

__all__ = [
    "Content", "SpaceReport", "StoredRun", "badge", "by_reason", "code", "folded", "meter", "note",
    "plots", "section", "table", "tag", "words",
]  # fmt: skip
