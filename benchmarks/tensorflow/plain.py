"""Runs a `.tflite` file as a user would, without lpcore."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from benchmarks.metrics import Array


def runner(path: Path) -> Callable[[Array], Array]:
    """From a batch of one to its scores, on one thread."""
    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()

    def run(batch: Array) -> Array:
        scale, zero_point = source["quantization"]
        if scale:
            batch = np.clip(np.rint(batch / scale) + zero_point, -128, 127).astype(np.int8)
        interpreter.set_tensor(source["index"], batch)
        interpreter.invoke()
        scores: Array = interpreter.get_tensor(result["index"])
        scale, zero_point = result["quantization"]
        return (scores.astype(np.float32) - zero_point) * scale if scale else scores

    return run
