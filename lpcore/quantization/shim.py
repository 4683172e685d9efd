"""What a backend tells the quantization space, and what it is told back.

A layer takes one of these options, here from mildest to strongest:

- `float`: as it is;
- `float16` and `weight-only`: weights stored in 16 or 8 bits, with float arithmetic;
- `half` and `bfloat16`: weights and arithmetic in float16 or bfloat16;
- `dynamic`: integer arithmetic, with the input's range found at run time;
- `static`: integer arithmetic, with calibrated ranges;
- `int4`: weights stored in 4 bits, with a scale for each block of inputs.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from attrs import field, frozen

from lpcore import Array, Arrays, Batch, Knob, Model
from lpcore.numerics import Grid, WeightFormat, Window

OPTIONS = ("float", "float16", "weight-only", "bfloat16", "half", "dynamic", "static", "int4")
CAST_OPTIONS = ("float16", "bfloat16", "half")
INTEGER_OPTIONS = ("dynamic", "static")
LARGEST_HALF = 65504 / 4  # magnitude for `half`, which leaves room for data that calibration did not see
NARROWEST_TABLE = 8  # below this, a scale for each row costs as much as it saves


@frozen(kw_only=True)
class Layer:
    name: str
    kind: str
    options: tuple[str, ...]
    """What the backend can do with it, besides leaving it in float."""
    weights: tuple[str, ...] = ()
    """Keys for `Quantizable.weight`. Layers that share a weight give the same key."""
    input: str | None = None
    """The tensor that its one weight multiplies, if that can be traced."""
    window: Window | None = None
    """For a convolution, whose input has channels on axis 1. Any other input has them last."""
    quantized: tuple[str, ...] = ()
    """The tensors whose grids `static` needs, that of the input first."""
    fed_by: Mapping[str, str] = field(factory=dict)
    """Earlier layers that can hand it integers, each with the tensor that they hand over."""
    takes_bias: bool = False
    """It has a bias, or can be given one for free."""
    can_smooth: bool = False
    """Its input can be divided by a scale for each channel."""
    integer_bias: bool = False
    """`static` stores its bias in 32-bit integers."""
    channel_zero_points: bool = True
    """Its integer kernel takes a zero point for each channel. If not, per-channel weights are symmetric."""
    symmetric_weights: bool = False
    """Its integer kernel takes no zero point for weights at all."""
    symmetric: tuple[str, ...] = ()
    """Those of `quantized` for which its integer kernel takes no zero point."""
    rounds_answer: bool = False
    """`static` rounds the model's own output, which makes ties. Presets prefer `dynamic` for it."""
    unclipped: tuple[str, ...] = ()
    """Those of `quantized` that become the model's answer, whose rare extremes are what it found."""
    is_table: bool = False
    """Rows of its weight are looked up, not multiplied."""


@frozen
class ChannelGroup:
    """Tensors whose channels can be rescaled together, by changing only the layers around them."""

    name: str
    consumers: tuple[str, ...]
    """The layers that read them."""
    others: tuple[str, ...]
    """Those of the tensors that `static` rounds and no consumer reads. Their channels are on axis 1."""
    costs_time: bool = False
    """Scales add work to an activation among them, so they must remove much noise."""


@frozen(eq=False)
class QuantizedWeight:
    key: str
    """Equal keys mean equal content, which need be stored only once."""
    integers: Array
    """int8, as [groups, outputs, inputs]."""
    scale: Array
    """[groups, outputs, blocks], or [1, 1, 1] for one scale."""
    zero_point: Array
    form: WeightFormat


@frozen(eq=False)
class LayerPlan:
    option: str
    weights: tuple[QuantizedWeight, ...] = ()
    """Empty for `float16`, `bfloat16` and `half`, which the backend casts."""
    grids: tuple[Grid, ...] = ()
    """For `static`: one for each of `Layer.quantized`."""
    bias: Array | None = None
    """To replace the layer's own."""
    input_scales: Array | None = None
    """The input is to be divided by these. The weights, and the first grid, already allow for that."""


@frozen(eq=False)
class Plan:
    layers: Mapping[str, LayerPlan]
    """Layers that stay in float are absent."""
    knobs: Mapping[str, str]


class Quantizable(Protocol):
    @property
    def layers(self) -> Sequence[Layer]:
        """The layers, in the order in which they run."""

    @property
    def skipped(self) -> Mapping[str, tuple[str, str]]:
        """The kind of each other operator that does real work, and why it cannot be quantized.

        The target `integer-only` allows none, so for it these are just the operators that would stay in float.
        """

    @property
    def skipped_weights(self) -> int:
        """How many weights those operators hold."""

    @property
    def knobs(self) -> Sequence[Knob]:
        """The backend's own knobs."""

    @property
    def integer_weight_bits(self) -> int:
        """7 where the target's integer kernels may saturate, or else 8."""

    def weight(self, key: str) -> Array:
        """A weight in float32, as [groups, outputs, inputs].

        A convolution's inputs run over channels, then the kernel.
        """

    def bias(self, layer: str) -> Array | None: ...

    def trace(self, batches: Iterable[Batch], tensors: Sequence[str]) -> Iterator[tuple[Batch, Arrays]]:
        """Each batch, with those tensors of the float model, which may be clipped where no output can tell."""

    def write(self, plan: Plan, folder: Path) -> Path: ...

    def profile(self, plan: Plan, inputs: Arrays) -> tuple[Mapping[str, float], float]:
        """Seconds on those inputs for each layer, and for the whole model.

        A GPU runs ahead of the clock and fuses layers, so for one only the whole is given.
        """

    def conversion_seconds(self) -> float:
        """The time to take one value between integer and float layers."""


@runtime_checkable
class Rescalable(Protocol):
    """A backend that can rewrite its float graph."""

    def channel_groups(self) -> Sequence[ChannelGroup]: ...

    def rescale(self, scales: Mapping[str, Array]) -> None:
        """Divide the channels of each named group by its scales, leaving the model's outputs as they were."""


@runtime_checkable
class ChecksKernels(Protocol):
    """A backend whose runtime decides for itself which kernel a layer gets."""

    def float_kernels(self, plan: Plan) -> Sequence[str]:
        """The layers that the plan puts on integers, and that the runtime computes in float all the same."""


@runtime_checkable
class TracesRounding(Protocol):
    """A backend that rounds a tensor several times between one convolution and the next."""

    def input_errors(self, plan: Plan, layers: Sequence[str], batches: Iterable[Batch]) -> Iterator[Arrays]:
        """For each batch: what those layers read under the plan, less what they read in float.

        Every static convolution is taken to give its float result, rounded.
        """


@runtime_checkable
class OpensPlans(Protocol):
    """A backend that can run a plan without copying the weights that stay in float."""

    def opened(self, plan: Plan) -> Model:
        """The plan's model. It gives the outputs of the written one, and has to last only until the next call."""


@runtime_checkable
class Rewrites(Protocol):
    @property
    def rewrites(self) -> bool:
        """Whether even a plan without layers gives a model that may be faster than the original."""


@runtime_checkable
class DumpsTensors(Protocol):
    def layer_outputs(self, plan: Plan, batch: Batch) -> Arrays: ...
