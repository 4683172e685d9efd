"""Where a model spends its time, by the runtime's own profiler."""

import json
import re
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx_ir as ir

from lpcore import Arrays, Runtime
from lpcore.quantization import least_seconds
from lpcore_ort.session import session_options
from lpcore_ort.storage import open_beside, open_in_memory
from lpcore_ort.writer import Written

FEWEST_RUNS, MOST_RUNS, SECONDS = 4, 60, 0.15
PROFILER_SECONDS = 1.5e-6  # which it adds to each node, and so most to the integer forms of small networks
CONTROL_FLOW = ("If", "Loop", "Scan")  # whose bodies are counted
TAG = re.compile(r"@(\d+)@")


def profile(written: Written, inputs: Arrays, runtime: Runtime, work: Path) -> tuple[dict[str, float], float]:
    """Seconds a batch for each layer, and for all nodes. It renames the model's nodes."""
    # The runtime names a fused node after one of the nodes or values that it replaces, so all carry a tag.
    layers = {layer: number for number, layer in enumerate(dict.fromkeys(written.owners.values()))}
    for node, layer in written.owners.items():
        node.name = f"@{layers[layer]}@{node.name}"
        for value in (value for value in node.outputs if value.name):
            value.name = f"@{layers[layer]}@{value.name}"
    options = session_options(runtime)
    options.enable_profiling, options.profile_file_prefix = True, str(work / "profile")
    session = open_beside(written.model, work, options)
    runs, enough = 0, time.monotonic() + SECONDS
    while runs < FEWEST_RUNS or (runs < MOST_RUNS and time.monotonic() < enough):
        session.run(None, inputs)
        runs += 1
    path = Path(session.end_profiling())
    events = json.loads(path.read_text(encoding="utf-8", errors="replace"), strict=False)
    path.unlink()

    durations = defaultdict(list)
    for event in events:
        is_kernel = event.get("cat") == "Node" and event["name"].endswith("_kernel_time")
        if is_kernel and event["args"].get("op_name") not in CONTROL_FLOW:
            durations[event["name"]].append(event["dur"] / 1e6)
    names, seconds, total = list(layers), defaultdict[str, float](float), 0.0
    for name, values in durations.items():
        # The least, since a busy machine only ever adds time.
        typical = max(min(values) - PROFILER_SECONDS, min(values) / 4) * len(values) / runs
        total += typical
        if tag := TAG.search(name):
            seconds[names[int(tag[1])]] += typical
    return seconds, total


def conversion_seconds(runtime: Runtime) -> float:
    """For one value: between integer and float convolutions it changes type once, and layout twice."""
    model = ir.from_onnx_text("""
        <ir_version: 8, opset_import: ["": 13]>
        round_trip (float[1, 64, 56, 56] x) => (float[1, 56, 56, 64] y, uint8[1, 56, 56, 64] z)
        <float scale = {0.1}> {
            integers = QuantizeLinear(x, scale)
            z = Transpose<perm = [0, 2, 3, 1]>(integers)
            y = Transpose<perm = [0, 2, 3, 1]>(x)
        }
    """)
    session, feed = open_in_memory(model, session_options(runtime)), np.ones((1, 64, 56, 56), np.float32)
    return least_seconds(lambda: session.run(None, {"x": feed}), 20) / feed.size
