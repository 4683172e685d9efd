"""Small networks beside the peers, with each model's metric on unseen data, and a streaming noise suppressor."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import comparison, samples
from benchmarks.markdown import table
from benchmarks.paths import asset, result_folder
from benchmarks.suite import Figures, Suite, serve
from benchmarks.timing import FLOAT
from benchmarks.workloads import WORKLOADS

CASES = ("text-direction", "text-masks", "mobilenetv3", "efficientnet")
DTLN_RUNS, VOICES, FRAMES, FRAME, HOP, RATE = 10, 10, 100, 512, 128, 16_000


def _noisy_voice(seed: int) -> np.ndarray:
    """Harmonics of a gliding pitch, in syllables, over white noise."""
    rng, seconds = np.random.default_rng(seed), np.arange(FRAMES * HOP + FRAME) / RATE
    phase = 2 * np.pi * np.cumsum(150 + 50 * np.sin(2 * np.pi * seconds * rng.uniform(0.5, 1))) / RATE
    voice = sum(np.sin(number * phase) * rng.uniform(0.3, 1) / number for number in range(1, 20))
    syllables = np.maximum(np.sin(2 * np.pi * seconds * rng.uniform(2, 4)), 0)
    return np.asarray(0.1 * voice * syllables + 0.01 * rng.standard_normal(len(seconds)), np.float32)


def _stream(model: Path, seed: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """What a model is fed, frame by frame, when it hands on its own state, and what it gives."""
    session, signal = samples.session(model, 1), _noisy_voice(seed)
    sound, memory = session.get_inputs()
    state, feeds, outputs = np.zeros(memory.shape, np.float32), [], []
    for start in range(0, FRAMES * HOP, HOP):
        feeds.append({sound.name: signal[None, None, start : start + FRAME], memory.name: state})
        output, state = session.run(None, feeds[-1])
        outputs.append(output)
    return {name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}, np.stack(outputs)


def _dtln(scratch: Path) -> Figures:
    model, runs = asset("models/dtln/model_2.onnx"), []
    streams = [_stream(model, voice)[0] for voice in range(VOICES)]
    arrays: dict[str, Any] = {name: np.concatenate([each[name] for each in streams]) for name in streams[0]}
    np.savez(scratch / "frames.npz", **arrays)

    def unseen(path: Path) -> np.ndarray:
        return np.stack([_stream(path, VOICES + voice)[1] for voice in range(VOICES)])

    expected = unseen(model)
    for seed in range(DTLN_RUNS):
        out = scratch / str(seed)
        flags = ["--data", scratch / "frames.npz", "--threads", 1, "--seed", seed, "--out", out]
        subprocess.run(
            [sys.executable, "-m", "lpcore", "tune", *map(str, [model, *flags])], capture_output=True
        )
        result = json.loads((out / "result.json").read_text())
        runs.append({"status": result["status"], "speed_up": result["best"]["speedup"]["value"]})
        if result["status"] == "met":
            noise = np.square(unseen(out / "model.onnx") - expected).sum() / np.square(expected).sum()
            runs[-1]["noise"] = float(noise)
    return {"runs": runs}


def measure(case: str, scratch: Path) -> Figures:
    if case == "dtln":
        return _dtln(scratch)
    figures, models = comparison.measure(case, result_folder(SUITE.name, case))
    unseen = samples.load(WORKLOADS[case], "unseen")
    for name, model in models.items():
        figures["tools"][name]["unseen"] = samples.score(WORKLOADS[case], model, unseen).value
    return figures


def _table(found: Figures) -> str:
    def unseen(model: Figures) -> str:
        return f"{model['unseen']:.3f}"

    rows = []
    for case in CASES:
        title, latency, *cells = comparison.row(case, found[case], unseen)
        rows.append([title, f"{latency} ({unseen(found[case]['tools'][FLOAT])})", *cells])
    return table(comparison.HEADER, rows)


def _dtln_sentences(runs: list[Figures]) -> str:
    met = [run for run in runs if run["status"] == "met"]
    words = f"DTLN, a streaming noise suppressor, ends `met` in {len(met)} runs of {len(runs)}"
    if met:
        speeds, noise = sorted(run["speed_up"] for run in met), max(run["noise"] for run in met)
        words += f", from {speeds[0]:.2f}× to {speeds[-1]:.2f}× as fast. "
        words += f"On unseen voices, its error has at most {noise:.2%} of the output's energy"
    return words + "."


SUITE = Suite(
    "small",
    {**{case: case for case in CASES}, "dtln": None},
    {"small": lambda found: f"{_table(found)}\n\n{_dtln_sentences(found['dtln']['runs'])}"},
)

if __name__ == "__main__":
    serve(measure)
