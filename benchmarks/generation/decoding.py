"""The speed of language models in onnxruntime-genai, on one thread."""

from __future__ import annotations

import json
import random
import time
from statistics import median

import numpy as np
import onnxruntime_genai as genai

from benchmarks.generation.rows import folder

PROMPT = 128
NEW = 64
ROUNDS = 5
STRETCH = 16  # the models take turns this often, so that they meet the same machine


def speeds(names: list[str], prompt: np.ndarray) -> dict[str, dict[str, float]]:
    """Each row's median speed-up in decoding, over the first row."""
    models, shuffle = {name: _load(name) for name in names}, random.Random(0)
    times: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(ROUNDS):
        generators = {name: _generator(model) for name, model in models.items()}
        for generator in generators.values():
            generator.append_tokens(prompt)
            generator.generate_next_token()
        for _ in range(NEW // STRETCH):
            for name in shuffle.sample(names, len(names)):
                start = time.perf_counter()
                for _ in range(STRETCH):
                    generators[name].generate_next_token()
                times[name].append((time.perf_counter() - start) / STRETCH)
    return {
        name: {
            "speed_up": median(base / own for base, own in zip(times[names[0]], times[name], strict=True)),
        }
        for name in names
    }


def _load(name: str) -> genai.Model:
    config = genai.Config(str(folder(name)))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": 1}}}}))
    return genai.Model(config)


def _generator(model: genai.Model) -> genai.Generator:
    length, parameters = PROMPT + 1 + NEW, genai.GeneratorParams(model)
    parameters.set_search_options(do_sample=False, min_length=length, max_length=length)
    return genai.Generator(model, parameters)
