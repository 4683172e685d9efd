"""Announces the space, and its options: `--set quantization.OPTION=VALUE`."""

from typing import Literal

from attrs import frozen

from lpcore import SpaceDescriptor, option

Scheme = Literal["symmetric", "asymmetric"]


@frozen
class QuantizationOptions:
    """An option that is None is a knob, which the strategy turns."""

    calibration: Literal["mse", "minmax", "percentile", "kl"] | None = option(
        None, "How activation ranges are chosen: mse, minmax, percentile or kl. Default: searched."
    )
    granularity: Literal["per_channel", "per_tensor"] | None = option(
        None, "Weight scales: per_channel or per_tensor. Default: searched."
    )
    weight_scheme: Scheme | None = option(None, "symmetric or asymmetric. Default: searched.")
    activation_scheme: Scheme | None = option(None, "asymmetric or symmetric. Default: searched.")
    compensate: bool = option(True, "Round weights so that their errors cancel in the layer's output.")
    correct_bias: bool = option(True, "Move the mean error of rounding into the bias.")
    correct_drift: bool = option(True, "Move the mean error of a convolution's rounded input into its bias.")
    clip_weights: bool = option(True, "Clip 4-bit weights where that lowers the output error.")
    clip_hidden: bool = option(True, "Leave out of a range what the next activation would hide.")
    equalize: bool = option(True, "Even out the channels between convolutions.")
    smooth: bool = option(True, "Move the outliers of a matrix product's input into its weights.")


QUANTIZATION = SpaceDescriptor(
    "quantization",
    "Find the best quantized model that is measured to be within the allowed loss.",
    options=QuantizationOptions,
    command="tune",
    strategy="guided",
    report="lpcore.quantization.report:QuantizationReport",
    settings=("approach", "train_fn"),
    featured=("max_loss", "objective", "metric", "backend", "approach", "target", "timeout"),
    switch="quantize",
    trains_first=True,
    least_memory=1.25,
    least_disk=2,
    unchanged="float",
)
