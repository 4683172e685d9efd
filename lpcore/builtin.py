"""Announces the built-in plugins, through an entry point and hooks like anyone's."""

from typing import Any

import attrs

from lpcore import (
    CommandDescriptor,
    Descriptor,
    PoolRequest,
    SourceDescriptor,
    SpaceDescriptor,
    TimerDescriptor,
    hookimpl,
)
from lpcore.config.settings import Settings
from lpcore.hub.names import holds_model
from lpcore.metrics.options import OutputOptions, TopKOptions
from lpcore.pruning.options import PRUNING
from lpcore.quantization.options import QUANTIZATION
from lpcore.readers.options import ArrayOptions
from lpcore.serving import RUNTIME


@hookimpl
def lpcore_spaces() -> list[SpaceDescriptor]:
    return [QUANTIZATION, PRUNING, RUNTIME]


@hookimpl
def lpcore_metrics() -> list[Descriptor]:
    classes, package = "lpcore.metrics.classification", "lpcore.metrics"
    agreement = "Share of answers equal to the original model's."
    closeness = (
        "Agreement with the original: in decisions, masks, embeddings or values, as each output needs."
    )
    return [
        Descriptor("auto", "The metric that suits the outputs and labels.", f"{package}.auto:Auto"),
        Descriptor("function", "What FILE.py:FUNCTION computes.", f"{package}.function:FunctionMetric"),
        Descriptor("top1", "Share of right answers.", f"{classes}:Top1", options=OutputOptions),
        Descriptor("topk", "Share of labels among the k best.", f"{classes}:TopK", options=TopKOptions),
        Descriptor("agreement", agreement, f"{classes}:Agreement", options=OutputOptions),
        Descriptor("closeness", closeness, f"{package}.closeness:Closeness"),
        Descriptor("fidelity", "One minus the squared error of the outputs.", f"{package}.fidelity:Fidelity"),
    ]


@hookimpl
def lpcore_objectives() -> list[Descriptor]:
    module = "lpcore.metrics.objectives"
    return [
        Descriptor("latency", "Time for one batch.", f"{module}:Latency"),
        Descriptor("throughput", "Samples a second.", f"{module}:Throughput"),
        Descriptor("size", "Bytes on disk.", f"{module}:Size"),
        Descriptor("memory", "Peak resident memory of a fresh process.", f"{module}:Memory"),
        Descriptor("accuracy", "The metric, under a limit on latency or size.", f"{module}:Latency"),
    ]


@hookimpl
def lpcore_readers() -> SourceDescriptor:
    return SourceDescriptor(
        "numpy",
        "An .npz with an array for each input and optional labels, an .npy, or arrays from Python.",
        "lpcore.readers.numpy_files:NumpyReader",
        accepts=lambda path: path.suffix.lower() in (".npz", ".npy"),
        options=ArrayOptions,
    )


@hookimpl
def lpcore_config_formats() -> SourceDescriptor:
    summary = "lpcore's own YAML, for any file that no other format takes."
    return SourceDescriptor("yaml", summary, "lpcore.readers.config_files:Yaml", accepts=lambda _: False)


@hookimpl
def lpcore_converters() -> Descriptor:
    summary = "Tries a model's export routes, and keeps the first file that gives the same outputs."
    return Descriptor("checked", summary, "lpcore.conversion.command:Checked")


@hookimpl
def lpcore_locators() -> SourceDescriptor:
    summary = "A Hugging Face folder, or OWNER/NAME[@REVISION][:FILE]."
    return SourceDescriptor("hub", summary, "lpcore.hub.locating:HuggingFace", accepts=holds_model)


@hookimpl
def lpcore_packagers() -> Descriptor:
    summary = "A result takes its config, tokenizer and side files along, in Hugging Face's layout."
    return Descriptor("hub", summary, "lpcore.hub.packaging:HuggingFaceLayout")


@hookimpl
def lpcore_timers() -> list[TimerDescriptor]:
    served = "Each model is served by a process of its own, under load."
    on_device: dict[str, Any] = {"connect": "lpcore.device.remote:RemoteDevice", "crosses": True}
    return [
        TimerDescriptor(
            "in-process", "Models take turns in one process.", "lpcore.timing.turns:InProcess", crosses=True
        ),
        TimerDescriptor("served", served, "lpcore.serving.timer:Served", joins_requests=True, crosses=True),
        TimerDescriptor(
            "device",
            "Models take turns on the --device.",
            "lpcore.device.timers:Turns",
            replaces="in-process",
            **on_device,
        ),
        TimerDescriptor(
            "device-served",
            "Each model is served on the --device, under load.",
            "lpcore.device.timers:UnderLoad",
            replaces="served",
            joins_requests=True,
            **on_device,
        ),
    ]


@hookimpl
def lpcore_checks() -> list[Descriptor]:
    elsewhere = (
        "Scores a model again as other CPUs would compute it, where its runtime decides that by the CPU."
    )
    on_device = (
        "Compares a model's outputs on the --device with this machine's, and scores it there if they differ."
    )
    summary = "Holds a model to the original on thin data, in mixed batches, at other sizes and on zeros."
    return [
        Descriptor("shipping", summary, "lpcore.checks.shipping:Shipping"),
        Descriptor("other-cpus", elsewhere, "lpcore.checks.other_cpus:OtherCpus"),
        Descriptor("device", on_device, "lpcore.checks.on_device:OnDeviceCheck"),
    ]


@hookimpl
def lpcore_pools() -> list[SourceDescriptor]:
    threads = "Threads of this process, each on batches of its own."
    workers = "Local processes, or the workers of a Dask cluster."
    return [
        SourceDescriptor("threads", threads, "lpcore.workers.lanes:Lanes", accepts=lambda _: True),
        SourceDescriptor("workers", workers, "lpcore.workers.pool:Workers", accepts=_wants_workers),
    ]


def _wants_workers(request: PoolRequest) -> bool:
    return request.workers > 1 or request.scheduler is not None


@hookimpl
def lpcore_reports() -> Descriptor:
    return Descriptor("html", "The closing summary, and report.html.", "lpcore.report.plugin:Html")


@hookimpl
def lpcore_commands() -> list[CommandDescriptor]:
    reading = ("data", "batch_size", "reader", "backend", "threads", "seed")
    of_search = attrs.fields_dict(Settings).keys() - {
        "strategy",
        "max_trials",
        "quantize",
        "keep_frontier",
        "keep_routes",
    }
    summaries = {
        "apply": "Build a model from a recipe, and check the goal again. Flags override the recipe's settings.",
        "convert": "Convert a model, and check the result against it at several input sizes.",
        "bench": "Compare models with the first: speed, size, memory and, given data, accuracy.",
        "report": "Write a run's report again, finished or not, or a page that compares several runs.",
        "plugins": "Show what is installed, and what each part lacks.",
        "cache": "Show what runs have remembered for later ones, or remove it.",
        "config": "Check a config file, and print it in lpcore's form.",
    }
    more: dict[str, dict[str, Any]] = {
        "apply": {"settings": tuple(of_search), "searches": True},
        "convert": {"settings": reading},
        "bench": {
            "settings": (
                *reading,
                "timer",
                "target",
                "device",
                "metric",
                "eval_fn",
                "postprocess",
                "label_shift",
            )
        },
    }
    return [
        CommandDescriptor(name, summary, f"lpcore.commands.{name}:command", **more.get(name, {}))
        for name, summary in summaries.items()
    ]
