"""Announces the parts. Every command imports this module, and the parts only when they are used."""

from pathlib import Path

from attrs import frozen

from lpcore import AdaptorDescriptor, Descriptor, SpaceDescriptor, TimerDescriptor, hookimpl, option
from lpcore.quantization import QuantizationOptions


@frozen
class ClimbOptions:
    sites: int | None = option(None, "How many sites to try one by one. Default: all.")


@frozen
class MarginOptions:
    margin: float = option(0.0, "How far the label's score must lead every other.")


@frozen
class DownloadOptions:
    bandwidth: float = option(10.0, "Megabits a second, for the objective `download`.", flag=True)

    def __attrs_post_init__(self) -> None:
        if self.bandwidth <= 0:
            raise ValueError("bandwidth must be more than 0")


@frozen
class LowRankOptions:
    least_rank: int = option(4, "No matrix gets a lower rank than this.", flag=True)


@hookimpl
def lpcore_spaces() -> list[SpaceDescriptor]:
    return [
        SpaceDescriptor(
            "low-rank",
            "Replace large matrices by two thin ones, within the allowed loss.",
            "lpcore_example.low_rank:LowRank",
            options=LowRankOptions,
            needs=("onnx",),
            command="factor",
            strategy="climb",
            backends=("onnxruntime", "onnx-reference"),
            report="lpcore_example.low_rank:LowRankReport",
        )
    ]


@hookimpl
def lpcore_timers() -> list[TimerDescriptor]:
    return [
        TimerDescriptor("cpu", "Processor time, of all threads together.", "lpcore_example.parts:CpuTime")
    ]


@hookimpl
def lpcore_strategies() -> list[Descriptor]:
    summary = "Strengthens one site at a time, and keeps what pays."
    return [Descriptor("climb", summary, "lpcore_example.parts:Climb", options=ClimbOptions)]


@hookimpl
def lpcore_metrics() -> list[Descriptor]:
    summary = "Share of answers that are right by a margin."
    return [Descriptor("margin", summary, "lpcore_example.parts:Margin", options=MarginOptions)]


@hookimpl
def lpcore_objectives() -> list[Descriptor]:
    summary = "Seconds to fetch the model."
    return [Descriptor("download", summary, "lpcore_example.parts:Download", options=DownloadOptions)]


@hookimpl
def lpcore_adaptors() -> list[AdaptorDescriptor]:
    return [
        AdaptorDescriptor(
            "perceptron",
            "Matrix products with ReLUs between them, in NumPy.",
            "lpcore_example.backend:Adaptor",
            accepts=lambda source: isinstance(source, Path) and source.suffix == ".mlp",
            spaces={"quantization": QuantizationOptions},
            approaches=("auto", "weight-only"),
            native=True,
        ),
        AdaptorDescriptor(
            "onnx-reference",
            "ONNX models, on onnx's own evaluator.",
            "lpcore_example.reference:Adaptor",
            needs=("onnx",),
            accepts=lambda source: isinstance(source, Path) and source.suffix == ".onnx",
            spaces={},
        ),
    ]
