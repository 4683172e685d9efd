"""Typed questions and answers, and their place in the journal."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

from attrs import frozen

from lpcore.config.values import plain, type_hints, typed
from lpcore.measure.lab import Lab
from lpcore.output.journal import Journal
from lpcore.process.failures import Failure

P = ParamSpec("P")
T = TypeVar("T")
KINDS: dict[str, "QuestionKind[..., Any]"] = {}
RETIRED = ("batch_dependence",)  # in journals of format version 1


@frozen
class Question(Generic[T]):
    name: str
    arguments: Mapping[str, Any]
    hints: Mapping[str, Any]
    """Further arguments, which do not make it another question."""


class QuestionKind(Generic[P, T]):
    """A function of a lab. Calling it makes the question, and its keyword-only parameters are the hints."""

    def __init__(self, name: str, answer: Callable[Concatenate[Lab, P], T]) -> None:
        self.name, self.answer, self.types = name, answer, type_hints(answer)
        self._signature = inspect.signature(answer)
        KINDS[name] = self

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> Question[T]:
        bound = self._signature.bind(None, *arguments, **named)
        _lab, *keyed = zip(bound.arguments, bound.args, strict=False)
        return Question(self.name, dict(keyed), bound.kwargs)


def question(name: str) -> Callable[[Callable[Concatenate[Lab, P], T]], QuestionKind[P, T]]:
    """Makes a function into a kind of question, under the name that the journal has for it."""
    return lambda answer: QuestionKind(name, answer)


@frozen
class Answer(Generic[T]):
    value: T | None
    failure: Failure | None
    seconds: float

    def required(self) -> T:
        """The value of an answer that the run cannot do without. Raises its failure."""
        if self.failure:
            raise self.failure.error()
        return cast(T, self.value)


def to_entry(asked: Question[Any], answer: Answer[Any]) -> dict[str, Any]:
    outcome = {"failure": answer.failure} if answer.failure else {"answer": answer.value}
    entry = {"question": asked.name, "arguments": asked.arguments, "seconds": answer.seconds}
    return dict(plain(entry | outcome))


def from_entry(entry: Mapping[str, Any]) -> Answer[Any]:
    name, seconds = entry["question"], typed(entry["seconds"], float, "seconds")
    if "failure" in entry:
        return Answer(None, typed(entry["failure"], Failure, "failure"), seconds)
    return Answer(typed(entry["answer"], KINDS[name].types["return"], name), None, seconds)


def _arguments(entry: Mapping[str, Any]) -> dict[str, Any]:
    types = KINDS[entry["question"]].types
    if ("recipe" in types) != ("recipe" in entry["arguments"]):
        raise KeyError("recipe")
    return {name: typed(value, types[name], name) for name, value in entry["arguments"].items()}


class Answers(Journal):
    """A journal that is read by typed questions."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, lambda e: e["question"] in RETIRED or (_arguments(e), from_entry(e)))

    def to(self, asked: Question[T]) -> Answer[T] | None:
        entry = self.find(asked.name, plain(asked.arguments))
        return None if entry is None else from_entry(entry)

    def recall(self, asked: Question[T]) -> T | None:
        """The value of the answer, if there is one."""
        return answer.value if (answer := self.to(asked)) else None

    def each(self, kind: QuestionKind[..., T]) -> Iterator[tuple[dict[str, Any], T | None]]:
        """The arguments and the value of every question of a kind, in order."""
        return ((_arguments(entry), from_entry(entry).value) for entry in self.asked(kind.name))
