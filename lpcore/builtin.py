"""The core's own parts, announced through the same hooks as anyone's."""

from lpcore.data.options import ArrayOptions
from lpcore.descriptors import Descriptor, SourceDescriptor
from lpcore.hookspecs import hookimpl
from lpcore.metrics.options import OutputOptions, TopKOptions


@hookimpl
def lpcore_metrics() -> list[Descriptor]:
    classification = "lpcore.metrics.classification"
    return [
        Descriptor("top1", "Share of right answers.", f"{classification}:Top1", options=OutputOptions),
        Descriptor(
            "topk", "Share of labels among the k best.", f"{classification}:TopK", options=TopKOptions
        ),
        Descriptor(
            "agreement",
            "Share of answers equal to the original model's.",
            f"{classification}:Agreement",
            options=OutputOptions,
        ),
        Descriptor(
            "closeness",
            "Agreement with the original: in decisions, masks, embeddings or values, as each output needs.",
            "lpcore.metrics.closeness:Closeness",
        ),
        Descriptor(
            "fidelity", "One minus the squared error of the outputs.", "lpcore.metrics.fidelity:Fidelity"
        ),
    ]


@hookimpl
def lpcore_objectives() -> list[Descriptor]:
    return [
        Descriptor("latency", "Time for one batch.", "lpcore.objectives:Latency"),
        Descriptor("throughput", "Samples a second.", "lpcore.objectives:Throughput"),
        Descriptor("size", "Bytes on disk.", "lpcore.objectives:Size"),
        Descriptor("memory", "Peak resident memory of a fresh process.", "lpcore.objectives:Memory"),
        Descriptor("accuracy", "The metric, under a limit on latency or size.", "lpcore.objectives:Accuracy"),
    ]


@hookimpl
def lpcore_readers() -> list[SourceDescriptor]:
    return [
        SourceDescriptor(
            "numpy",
            "An .npz with an array for each input and optional labels, or an .npy.",
            "lpcore.data.numpy_files:NumpyReader",
            accepts=lambda path: path.suffix.lower() in (".npz", ".npy"),
            options=ArrayOptions,
        )
    ]
