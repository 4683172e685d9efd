"""Times all the rows of one model, at batch 1 on one thread."""

from __future__ import annotations

import torch

from benchmarks import timing
from benchmarks.generation import decoding, language, llama, pipelines, texts
from benchmarks.generation.rows import ALL_INT4, MODELS, ROWS, weight_files


def measure(key: str) -> dict[str, dict[str, float]]:
    """Figures for each row that has a model."""
    torch.set_num_threads(1)  # Whisper's features are computed with it
    names = [
        name
        for name, row in ROWS.items()
        if row.key == key and (name == ALL_INT4 or not row.ablation) and weight_files(name)
    ]
    return (_tokens if MODELS[key].kind == "decoder" else _texts)(key, names)


def _tokens(key: str, names: list[str]) -> dict[str, dict[str, float]]:
    prompt = language.windows(MODELS[key])[0, : decoding.PROMPT]
    found = decoding.speeds([name for name in names if ROWS[name].tool != "llama"], prompt)
    # An importance matrix changes the weights' values and not the kernels.
    plain = [name for name in names if ROWS[name].tool == "llama" and not ROWS[name].importance]
    if plain and llama.is_vectorized():
        found |= {name: llama.speed(name, decoding.PROMPT, decoding.NEW) for name in plain}
    return found


def _texts(key: str, names: list[str]) -> dict[str, dict[str, float]]:
    if (base := f"{key}-float") not in names:
        raise SystemExit(f"Run the case {base} first.")
    models = {timing.FLOAT if name == base else name: pipelines.load(name, threads=1) for name in names}
    found = timing.speeds(models, [[sample] for sample, _ in texts.samples(MODELS[key])])
    return {base if name == timing.FLOAT else name: figures for name, figures in found.items()}
