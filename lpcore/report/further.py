"""The figures that a metric, a timer or a model adds, in plain words."""

from collections.abc import Callable, Iterator, Mapping

from lpcore import Outcome
from lpcore.report import words

# By key: what it is called, how a value is written, and what it means.
KNOWN: Mapping[str, tuple[str, Callable[[float], str | None], str]] = {
    "wer": ("wer", words.score, "word error rate"),
    "cer": ("cer", words.score, "character error rate"),
    "kl": ("KL", words.score, "divergence from the original's odds for the next token, in nats"),
    "same_top_token": ("top token", "{:.1%}".format, "how often it is the same as the original's"),
    "first_token_ms": ("1st token", words.milliseconds, "the time until an answer starts"),
    "tokens_per_second": ("tokens/s", words.score, "the rate of generating"),
    "real_time_factor": ("real time", words.score, "seconds of work for each second of audio"),
}


def further(result: Outcome, arrow: str) -> Iterator[tuple[str, str]]:
    """The name of each of the chosen model's figures, and its value after the original's."""
    before, after = result.baseline.further or {}, (result.best and result.best.further) or {}
    for key in (key for key in {**KNOWN, **after} if key in after):
        name, show, meaning = KNOWN.get(key, (key, words.score, ""))
        values = f" {arrow} ".join(str(show(side[key])) for side in (before, after) if key in side)
        yield name, f"{values} ({meaning})" if meaning else values
