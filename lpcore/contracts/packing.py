"""From what the user names to a model's file, and from a result's file to a folder that deploys."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from attrs import field, frozen

from lpcore.contracts.data import TensorSpec


class Locator(Protocol):
    """Turns the name of a model into a local file or folder."""

    def locate(self, given: Path, can_load: Callable[[Path], bool]) -> Path | None:
        """The local file or folder that a name stands for. `can_load` says whether a backend takes a path.

        None leaves the name to the other locators.
        """


@frozen
class Package:
    """A result as it is shipped."""

    files: tuple[str, ...]
    """The model's own, main file first."""
    companions: Mapping[str, Path]
    inputs: Sequence[TensorSpec]
    outputs: Sequence[TensorSpec]
    loading: str | None = None
    """Python that loads it in its folder, without lpcore."""
    javascript: str | None = None
    aliases: Mapping[str, str] = field(factory=dict)
    """Further names under which other tools look for some of its `files`."""


class Packager(Protocol):
    """Chooses the files that ship with a result, and lays them out."""

    def companions(self, model: Path, lent: Mapping[str, Path]) -> Mapping[str, Path]:
        """The files that travel with a model, by their names in the output folder. `lent` are the readers'."""

    def arrange(self, package: Package) -> Package:
        """The package with the aliases and the code that suit its companions."""
