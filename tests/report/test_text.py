"""Quoted answers and further figures, from a metric to the page and the summary."""

import json

import numpy as np
import pytest

from lpcore import Quote, Registry
from lpcore.measure.quoting import LONGEST_TEXT, MOST_QUOTES, Reworded
from lpcore.report import summary, write_page
from lpcore.result import to_outcome
from tests.core.support import FRAGILE
from tests.report.support import Page


class Wordy:
    """Every sample scores the same, and its text tells its first output."""

    higher_is_better, needs_labels, needs_reference = True, False, True

    def rows(self, observation):
        return np.ones(observation.batch.size)

    def value(self, rows):
        return float(rows.mean())

    def figures(self, rows):
        return {"cer": 0.25, "undefined": float("nan")}

    def quotes(self, observation):
        after, before = (
            next(iter(side.values()))[:, 0] for side in (observation.outputs, observation.reference)
        )
        return [
            Quote(f"<script> says {new}", f"<script> said {old}", float(abs(new - old)), "</dd>", "层")
            for new, old in zip(after, before, strict=True)
        ]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    data = {"data": FRAGILE.data(40), "calib": FRAGILE.data(seed=1)}
    return FRAGILE.tune(tmp_path_factory.mktemp("runs") / "out", strategy="basic", metric=Wordy(), **data)


def test_changed_text_is_quoted_though_no_score_changed(finished):
    report = Page(finished.folder / "report.html")
    report.assert_inert()
    assert "differs from the original's in 40 of 40 samples. These 10 changed most." in report.text
    for mark, word in (("del", "said"), ("ins", "says")):
        assert sum(text.startswith(word) for text in report.texts(mark)) == 10
    assert report.texts("dd", "Text that changed")[:2] == ["</dd>", "层"]


def test_further_figures_are_shown_in_words(finished):
    details = json.loads((finished.folder / "result.json").read_bytes())
    assert details["baseline"]["further"] == details["best"]["further"] == {"cer": 0.25}
    details["baseline"]["further"] |= {"first_token_ms": 80}
    details["best"]["further"] |= {"first_token_ms": 40, "same_top_token": 0.975, "<odd>": 3}
    (finished.folder / "result.json").write_text(json.dumps(details))
    lines = summary.summary(to_outcome(details), finished.folder, Registry().spaces)
    for text in (" ".join(lines.split()), Page(write_page([finished.folder])).text.replace("→", "->")):
        for expected in ("1st token 80", "ms -> 40", "top token 97.5%", "(character error rate)", "<odd> 3"):
            assert expected in text


def test_only_the_largest_changes_are_kept_and_their_difference_stays_in_view():
    start = "same " * 1000
    quotes = [Quote(f"{start}new", f"{start}old", change / 20, start) for change in range(20)]
    kept = Reworded().including(range(20), quotes).including([20], [Quote("a", "a", 0)])
    assert (kept.count, [place for place, _ in kept.most]) == (20, list(range(19, 19 - MOST_QUOTES, -1)))
    quote = kept.most[0][1]
    assert (quote.answer[-3:], quote.original[-3:]) == ("new", "old")
    assert max(len(quote.answer), len(quote.given)) <= LONGEST_TEXT + 2
