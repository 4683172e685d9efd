"""The summary and the report, and what a space needs to add to them."""

from lpcore.report import plots, words
from lpcore.report.markup import Content, badge, by_reason, code, folded, meter, note, section, table, tag
from lpcore.report.misses import advice, verdict
from lpcore.report.page import write_page
from lpcore.report.spaces import SpaceReport
from lpcore.report.stored import StoredRun

__all__ = [
    "Content", "SpaceReport", "StoredRun", "advice", "badge", "by_reason", "code", "folded", "meter", "note",
    "plots", "section", "table", "tag", "verdict", "words", "write_page",
]  # fmt: skip
