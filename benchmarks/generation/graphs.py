"""ONNX graphs with Optimum's names, run in plain ONNX Runtime."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

PAST, PRESENT = "past_key_values", "present"


class Graph:
    def __init__(self, file: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")  # the next graph needs the cores
        self._session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        self._inputs = {value.name: value.shape for value in self._session.get_inputs()}
        self._outputs = [value.name for value in self._session.get_outputs()]

    def __call__(self, **offered: np.ndarray) -> dict[str, np.ndarray]:
        """Runs on those of the arrays that the graph takes."""
        feed = {name: offered[name] for name in self._inputs}
        return dict(zip(self._outputs, self._session.run(None, feed), strict=True))

    def empty_cache(self, batch: int, head_size: int) -> dict[str, np.ndarray]:
        return {
            name: np.zeros((batch, shape[1], 0, head_size), np.float32)
            for name, shape in self._inputs.items()
            if name.startswith(PAST)
        }


class EncoderDecoder:
    """An encoder and a merged decoder."""

    def __init__(self, folder: Path, head_size: int, threads: int) -> None:
        self._encoder = Graph(folder / "encoder_model.onnx", threads)
        self._decoder = Graph(folder / "decoder_model_merged.onnx", threads)
        self._head_size = head_size

    def encode(self, **inputs: np.ndarray) -> Callable[[Sequence[int]], np.ndarray]:
        """A function that feeds each sample its next token, and returns the logits of the one after."""
        states = self._encoder(**inputs)["last_hidden_state"]
        feed = self._decoder.empty_cache(len(states), self._head_size)
        feed |= {"encoder_hidden_states": states, "encoder_attention_mask": inputs.get("attention_mask")}
        position = 0

        def step(tokens: Sequence[int]) -> np.ndarray:
            nonlocal position
            outputs = self._decoder(
                input_ids=np.array(tokens, np.int64)[:, None],
                use_cache_branch=np.array([position > 0]),
                cache_position=np.array([position]),
                **feed,
            )
            for name, value in outputs.items():
                # Only the first step computes the encoder's keys and values.
                if name.startswith(PRESENT) and (position == 0 or ".decoder." in name):
                    feed[name.replace(PRESENT, PAST)] = value
            position += 1
            return outputs["logits"][:, -1]

        return step
