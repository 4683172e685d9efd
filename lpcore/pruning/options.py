"""Announces the space, and its options: `--set pruning.OPTION=VALUE`."""

from typing import Literal

from attrs import frozen

from lpcore import InputError, Settings, SpaceDescriptor, option


@frozen
class PruningOptions:
    method: Literal["iterative", "one-step", "once-for-all"] | None = option(
        None, "How --train-fn is used: iterative (default), one-step or once-for-all.", flag=True
    )
    channel_multiple: int = option(
        8, "Each group keeps a multiple of this many channels. Default: 8.", flag=True
    )
    criterion: Literal["l1", "l2", "first-l1", "median", "output"] = option(
        "l1", "Which channels go: l1 (default), l2, first-l1, median or output.", flag=True
    )
    exclude: tuple[str, ...] = option((), "Names or patterns of layers whose outputs stay whole.", flag=True)
    repair: Literal["both", "refit", "batch-norm", "none"] | None = option(
        None, "Repair without training: both, refit, batch-norm or none. Default: searched."
    )
    masked: bool = option(
        False, "Save the model at its full size, with zeros for what is removed.", flag=True
    )
    rounds: int = option(3, "Calls of --train-fn, for the iterative method or a supernet.")
    narrowest: float = option(0.5, "For once-for-all: the least share of a group that a subnetwork keeps.")
    initial_sparsity: float = option(0.0, "With --sparsity and --train-fn: the sparsity at start_epoch.")
    start_epoch: int = option(0, "The first epoch in which weights are zeroed.")
    end_epoch: int = option(4, "The epoch in which the whole sparsity is reached.")
    frequency: int = option(1, "Epochs from one rise in sparsity to the next.")
    granularity: Literal["per_tensor", "per_channel"] = option(
        "per_tensor", "Whether each layer has the sparsity, or each of its output channels."
    )

    def __attrs_post_init__(self) -> None:
        if min(self.channel_multiple, self.rounds, self.frequency) < 1:
            raise ValueError("channel_multiple, rounds and frequency must be at least 1")
        if not 0 < self.narrowest < 1:
            raise ValueError("narrowest must lie between 0 and 1")
        if not 0 <= self.start_epoch <= self.end_epoch:
            raise ValueError("start_epoch must lie between 0 and end_epoch")
        if not 0 <= self.initial_sparsity < 1:
            raise ValueError("initial_sparsity must be at least 0, and less than 1")


def _check(settings: Settings) -> None:
    if settings.approach == "qat":
        raise InputError(
            "`lpcore prune` has no --approach qat: there, --train-fn trains between pruning steps."
        )
    if settings.via and not settings.quantize:
        raise InputError("With `lpcore prune`, --via needs --quantize. Or convert the result afterwards.")


PRUNING = SpaceDescriptor(
    "pruning",
    "Remove channels: a --ratio of the work, by --threshold, or as many as --max-loss allows.",
    options=PruningOptions,
    command="prune",
    strategy="allocate",
    report="lpcore.pruning.report:PruningReport",
    settings=("ratio", "threshold", "sparsity", "planned", "approach", "train_fn"),
    featured=("ratio", "max_loss", "metric", "objective", "quantize", "timeout"),
    check=_check,
    loss_share=0.7,
)
