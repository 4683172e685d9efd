"""Small networks as people ship them: under ONNX Runtime alone and under `--backend auto`, beside the peers."""

from __future__ import annotations

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import backends, samples
from benchmarks.markdown import table
from benchmarks.paths import asset
from benchmarks.suite import Suite, serve
from benchmarks.timing import FLOAT
from benchmarks.tools import TOOLS
from benchmarks.workloads import WORKLOADS, Workload

CASES = ("text-direction", "mobilenetv3", "text-lines", "text-masks", "efficientnet")
SUITE = Suite("small", {**{case: case for case in CASES}, "dtln": None})
PEERS = {**backends.PEERS, "nncf": TOOLS["nncf"]}
OURS = ("onnxruntime", "auto")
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


def _dtln(scratch: Path) -> dict[str, Any]:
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


def compare(case: str, scratch: Path) -> dict[str, Any]:
    if case == "dtln":
        return _dtln(scratch)
    return backends.side_by_side(replace(WORKLOADS[case], cores=1), SUITE, PEERS, OURS, scores_unseen=True)


def _cell(workload: Workload, figures: backends.Figures, name: str) -> str:
    if "metric" not in (own := figures.get(name, {})):
        return backends.cell(workload, figures, name)
    if name == FLOAT:
        return f"{own['latency_ms']:.1f} ms ({own['unseen']:.3f})"
    text = f"{own['speed_up']:.2f}× ({own['unseen']:.3f})"
    return text if backends.keeps_loss(workload, figures, name) else f"~~{text}~~"


def _dtln_words(runs: list[dict[str, Any]]) -> str:
    met = [run for run in runs if run["status"] == "met"]
    words = f"DTLN ends `met` in {len(met)} runs of {len(runs)}"
    if met:
        speeds, noise = sorted(run["speed_up"] for run in met), max(run["noise"] for run in met)
        words += f", from {speeds[0]:.2f}× to {speeds[-1]:.2f}× as fast. "
        words += f"Streaming unseen voices, the error has at most {noise:.2%} of the output's energy"
    return words + "."


def sections() -> dict[str, str]:
    found = SUITE.figures()
    cases = {WORKLOADS[case]: found[case] for case in CASES if case in found}
    if not cases:
        return {}
    rows = [
        [title, *(_cell(workload, each["tools"], name) for workload, each in cases.items())]
        for name, title in backends.TITLES.items()
        if any(name in each["tools"] for each in cases.values())
    ]
    for name in OURS:
        runs = (each["tools"][name] for each in cases.values())
        rows.append(
            [f"`{name}`: trials, and time", *(f"{run['trials']}, {run['seconds']:.0f} s" for run in runs)]
        )
    leads = (f"{backends.lead(w, each['tools']):.2f}×, {each['winner']}" for w, each in cases.items())
    rows.append(["`auto` over the best peer, and its backend", *leads])
    parts = [backends.setting(next(iter(cases.values()))), table(["", *(w.title for w in cases)], rows)]
    return {
        "small": "\n\n".join([*parts, *([_dtln_words(found["dtln"]["runs"])] if "dtln" in found else [])])
    }


if __name__ == "__main__":
    serve(compare)
