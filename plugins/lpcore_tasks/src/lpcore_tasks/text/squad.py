"""SQuAD 1.1 and 2.0, nested as published or one question a line."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen

from lpcore import Dataset, ReadRequest
from lpcore_tasks.files import empty, expecting, logger, read_json_values
from lpcore_tasks.labels import IGNORED
from lpcore_tasks.options import SquadOptions
from lpcore_tasks.text.feeding import Feeder, Sample
from lpcore_tasks.text.offsets import located

USUAL_LENGTH = 384
LONGEST_QUESTION = 64


@frozen
class Question:
    text: str
    context: str
    answers: list[str] | None
    """Empty where the passage holds no answer, and None where the file does not say."""


@frozen
class SquadReader:
    options: SquadOptions

    def read(self, path: Path, request: ReadRequest) -> Dataset:
        with expecting(path, "SQuAD JSON"):
            values = [value for _, value in read_json_values(path, self.options.encoding)]
            questions = list(_questions(values))
            has_answers = any(question.answers for question in questions)
            if has_answers and any(question.answers is None for question in questions):
                raise KeyError("answers")
        if not questions:
            raise empty(path)
        feeder = Feeder(request, self.options, USUAL_LENGTH)
        if any(question.answers == [] for question in questions):
            feeder.pads_left = False  # the score for no answer is read at the first position
        groups = self._windows(path, questions, feeder, has_answers)
        metric = "squad-f1" if has_answers else feeder.unlabelled_metric
        return Dataset(feeder.whole(groups), metric, feeder.companions)

    def _windows(
        self, path: Path, questions: Sequence[Question], feeder: Feeder, has_answers: bool
    ) -> Iterator[list[Sample]]:
        """For each question, the overlapping windows that cover its passage."""
        tokenizer = feeder.tokenizer
        room = tokenizer.room(feeder.max_length, 2)
        longest = min(LONGEST_QUESTION, room // 2)
        asked = tokenizer.encode([question.text.strip() for question in questions])
        if cut := sum(len(tokens) > longest for tokens in asked):
            logger.warning("%s: %d questions are cut to %d tokens.", path, cut, longest)
        may_abstain = np.asarray(any(question.answers == [] for question in questions))
        passage = lru_cache(maxsize=1)(lambda context: located(context, tokenizer))
        for number, (question, tokens) in enumerate(zip(questions, asked, strict=True)):
            ids, spans = passage(question.context)
            width = room - len(tokens[:longest])
            overlap = min(self.options.overlap, width // 2)
            extras = {
                "question": np.asarray(number),
                "context": np.asarray(question.context),
                "may_abstain": may_abstain,
            }
            answers = np.array(question.answers or [""]) if has_answers else None
            windows = []
            for start in range(0, max(len(ids) - overlap, 1), width - overlap):
                framed = tokenizer.frame(tokens[:longest], ids[start : start + width])
                own = np.reshape(spans[start : start + width], (-1, 2))
                offsets = np.full((len(framed.ids), 2), IGNORED)
                offsets[framed.start : framed.start + len(own)] = own
                windows.append(Sample(framed, answers, extras | {"offsets": offsets}))
            yield windows


def _questions(node: Any, context: Any = None) -> Iterator[Question]:
    """Walks down `data`, `paragraphs` and `qas`, from whichever level the file starts at."""
    if isinstance(node, list):
        for item in node:
            yield from _questions(item, context)
        return
    context = node.get("context", context)
    if level := next((key for key in ("data", "paragraphs", "qas") if key in node), None):
        yield from _questions(node[level], context)
        return
    answers = node.get("answers")
    if answers is not None:
        answers = answers["text"] if isinstance(answers, dict) else [answer["text"] for answer in answers]
        answers = [answers] if isinstance(answers, str) else list(map(str, answers))
    if not isinstance(node["question"], str) or not isinstance(context, str):
        raise TypeError("a question or its context is not text")
    yield Question(node["question"], context, answers)
