"""Where a model spends its time, by the runtime's own profiler, on the machine that times it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from lpcore import Arrays, Shipment, SpaceRequest
from lpcore_ort import driver, storage
from lpcore_ort.session import session_config
from lpcore_ort.writer import Written

RUNS, SECONDS = (4, 60), 0.15
PROFILER_SECONDS = 1.5e-6  # which it adds to each node, and so most to the integer forms of small networks
CONTROL_FLOW = ("If", "Loop", "Scan")  # whose bodies are counted
TICK = 1e-6  # of the profiler, under which a kernel still counts
TAG = re.compile(r"@(\d+)@")


def shipment(model: ir.Model, work: Path) -> Shipment:
    return Shipment(storage.files_of(storage.write_beside(model, work / "variant.onnx")))


def profile(written: Written, inputs: Arrays, request: SpaceRequest) -> tuple[dict[str, float], float]:
    """Seconds a batch for each layer, and for all nodes. It renames the model's nodes."""
    # The runtime names a fused node after one of the nodes or values that it replaces, so all carry a tag.
    layers = {layer: number for number, layer in enumerate(dict.fromkeys(written.owners.values()))}
    for node, layer in written.owners.items():
        node.name = f"@{layers[layer]}@{node.name}"
        for value in (value for value in node.outputs if value.name):
            value.name = f"@{layers[layer]}@{value.name}"
    model, config = shipment(written.model, request.work), session_config(request.runtime)
    kernels, runs = request.call(driver.kernel_times, model, config, inputs, RUNS, SECONDS)

    durations = defaultdict(list)
    for name, kind, _, spent in kernels:
        if kind not in CONTROL_FLOW:
            durations[name].append(spent)
    names, seconds, total = list(layers), defaultdict[str, float](float), 0.0
    for name, values in durations.items():
        # The least, since a busy machine only ever adds time.
        typical = max(min(values) - PROFILER_SECONDS, min(values) / 4) * len(values) / runs
        total += typical
        if tag := TAG.search(name):
            seconds[names[int(tag[1])]] += typical
    return seconds, total


def share_of_provider(
    files: Sequence[Path], config: Mapping[str, Any], request: SpaceRequest, options: Any = None
) -> tuple[float, set[str]]:
    """The first provider's share of the run time, and the operators that it left, as it does without a word."""
    once = Shipment(files), config, request.samples[0].inputs, (1, 1), 0.0
    kernels, first = (
        request.call(driver.kernel_times, *once, options)[0],
        driver.provider_names(config["providers"])[0],
    )
    own = sum(seconds + TICK for *_, provider, seconds in kernels if provider == first)
    left = {kind for _, kind, provider, _ in kernels if provider != first}
    return own / (sum(seconds + TICK for *_, seconds in kernels) or 1), left


def conversion_seconds(request: SpaceRequest) -> float:
    """The seconds that one value takes between integer and float convolutions: one change of type, two of layout."""
    model = ir.from_onnx_text("""
        <ir_version: 8, opset_import: ["": 13]>
        round_trip (float[1, 64, 56, 56] x) => (float[1, 56, 56, 64] y, uint8[1, 56, 56, 64] z)
        <float scale = {0.1}> {
            integers = QuantizeLinear(x, scale)
            z = Transpose<perm = [0, 2, 3, 1]>(integers)
            y = Transpose<perm = [0, 2, 3, 1]>(x)
        }
    """)
    content, feed = ir.to_proto(model).SerializeToString(), np.ones((1, 64, 56, 56), np.float32)
    seconds = request.call(driver.least_seconds, content, session_config(request.runtime), {"x": feed}, 20)
    return float(seconds) / feed.size
