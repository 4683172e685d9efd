"""Data on its way from a file to a model."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from attrs import field, frozen

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array: TypeAlias = NDArray[Any]
else:  # so that `lpcore --help` does not wait for NumPy
    Array = Any
Arrays: TypeAlias = Mapping[str, Array]

IGNORED_LABEL = -100  # the usual mark of a position that is not scored


@frozen
class TensorSpec:
    """One input or output of a model."""

    name: str
    dtype: str
    """A NumPy type name, or "str". It is "any" for a model that has yet to see its data."""
    shape: tuple[int | str | None, ...] | None
    """An axis that is not an int is dynamic. None when even the rank is unknown."""

    def __str__(self) -> str:
        axes = "..." if self.shape is None else ", ".join(str(axis or "?") for axis in self.shape)
        return f"{self.name}: {self.dtype}[{axes}]"


@frozen(eq=False)
class Batch:
    """Samples along the first axis. Every array holds numbers or text, never Python objects."""

    inputs: Arrays
    labels: Array | None = None
    mask: Array | None = None
    """True where a position is not padding, as `[samples, positions]`. Defaults to an `attention_mask` input."""
    extras: Arrays = field(factory=dict)
    """What a reader passes to its metrics beside the labels. The model never sees it.

    Samples with the same `question` are parts of one, and are scored together. With a `run_size`, the model gets
    only that many at a time, without the padding that they do not need. `seconds` is each recording's length.
    """

    @property
    def size(self) -> int:
        return next((len(array) for array in self.inputs.values() if array.ndim), 1)

    def unpadded(self, array: Array) -> Array:
        """The real positions of a `[samples, positions, ...]` array, stacked. Any other array is unchanged."""
        if self.mask is None or array.ndim < 3 or array.shape[:2] != self.mask.shape or self.mask.all():
            return array
        real: Array = array[self.mask]
        return real


@frozen
class ReadRequest:
    """What a reader may know about the model that its batches are for."""

    inputs: Sequence[TensorSpec]
    outputs: Sequence[TensorSpec]
    batch_size: int
    model_path: Path
    needs_labels: bool = True
    """False for data that is only calibrated on, whose labels need not be understood."""
    metric: str | None = None
    """The metric that the user chose, for data that can be read in several ways."""


@frozen
class Dataset:
    """What a reader returns. lpcore goes through the batches once, and keeps them on disk for the run."""

    batches: Iterable[Batch]
    metric: str | None = None
    """The metric that suits this data, used unless the user names one."""
    companions: Mapping[str, Path] = field(factory=dict)
    """Files from elsewhere that prepared the batches, such as a tokenizer, by the names that they ship under."""


class Reader(Protocol):
    """Turns a source of data into batches for a model."""

    def read(self, source: Any, request: ReadRequest, /) -> Dataset:
        """Read a `Path`, or an object that its descriptor accepts. A bad one raises `InputError`."""
