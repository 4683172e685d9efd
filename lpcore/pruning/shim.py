"""What a backend tells the pruning space. The space works on named NumPy arrays, and the backend runs them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from lpcore import Arrays, Model
from lpcore.pruning.layers import Layer, Norm
from lpcore.pruning.ties import Ties


class Network(Protocol):
    """The user's model with other weights, which may be smaller."""

    @property
    def model(self) -> Model:
        """The network as a model, which `Exports` to the backend's own kind of file."""

    def tensors(self) -> Arrays: ...

    def run(self, inputs: Arrays) -> Arrays:
        """Like `model.run`, without whatever preparation pays off only over many runs."""

    def observe(self, inputs: Arrays, layers: Sequence[str]) -> Arrays:
        """The input of each of those layers that ran, with its channels last."""

    def batch_statistics(self, inputs: Arrays) -> Arrays:
        """By `Norm` tensor: what each batch norm sees while all of them use the batch's own statistics."""

    def hold(self, masks: Arrays) -> None:
        """Multiplies tensors by these, now and after each step of training."""

    def train(self, train_fn: Callable[[Any], Any], gates: Arrays, seed: int) -> None:
        """Calls `train_fn` on the network.

        `gates` are [turns, channels] by layer, and step n of training multiplies a layer's input by row n % turns.
        """

    def save_weights(self, folder: Path) -> None:
        """Saves, beside the exported model, the form in which the user can go on training."""


class Prunable(Protocol):
    @property
    def tensors(self) -> Arrays:
        """Every weight and statistic of the original, which nothing may write to."""

    @property
    def layers(self) -> Sequence[Layer]:
        """The layers, in the order in which they run."""

    @property
    def norms(self) -> Sequence[Norm]: ...

    def ties(self) -> Ties:
        """Which places must be removed together. The space checks this by running the model."""

    def stored_sizes(self, layers: Sequence[str]) -> Mapping[Hashable, int]:
        """Numbers that the model keeps near these layers, and that may have to shrink along with them."""

    def assemble(self, tensors: Arrays, sizes: Mapping[Hashable, int]) -> Network:
        """A network with these tensors and stored sizes. Training it must leave the given arrays as they are."""

    def load(self, path: Path) -> Model: ...
