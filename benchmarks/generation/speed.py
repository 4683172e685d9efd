"""Times all the rows of one model, at batch 1 on one thread."""

from __future__ import annotations

import torch

from benchmarks import timing
from benchmarks.generation import decoding, language, pipelines, texts
from benchmarks.generation.rows import MODELS, ROWS, weight_files


def measure(key: str) -> dict[str, dict[str, float]]:
    """Figures for each row. llama.cpp's are left out: conda-forge's build has no AVX2, so its times say nothing."""
    torch.set_num_threads(1)  # Whisper's features are computed with it
    names = [name for name, row in ROWS.items() if row.key == key and row.tool != "llama"]
    if missing := [name for name in names if not weight_files(name)]:
        raise SystemExit(f"Run these cases first: {', '.join(missing)}")
    return (_tokens if MODELS[key].kind == "decoder" else _texts)(key, names)


def _tokens(key: str, names: list[str]) -> dict[str, dict[str, float]]:
    prompt = language.windows(MODELS[key])[0, : decoding.PROMPT]
    return decoding.speeds(names, prompt)


def _texts(key: str, names: list[str]) -> dict[str, dict[str, float]]:
    base = names[0]
    models = {timing.FLOAT if name == base else name: pipelines.load(name, threads=1) for name in names}
    found = timing.speeds(models, [[sample] for sample, _ in texts.samples(MODELS[key])])
    return {base if name == timing.FLOAT else name: figures for name, figures in found.items()}
