"""Tunes the MiniLM sentence encoder, or a small built-in model where the hub cannot be reached."""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = Path(__file__).with_name("sentences.txt")


def pretrained() -> list[object]:
    """Downloads the model first, to find out whether the hub can be reached."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    hf_hub_download(MODEL, "onnx/model.onnx")
    return [MODEL, "--data", os.path.relpath(SENTENCES)]


def built_in(folder: Path) -> list[object]:
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        perceptron (float[N, 32, 512] x) => (float[N, 32, 512] y) {
            a = MatMul(x, u)  b = Relu(a)  y = MatMul(b, v)
        }
    """)
    for name, shape in (("u", (512, 2048)), ("v", (2048, 512))):
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(rng.standard_normal(shape, np.float32), name)
        )
    onnx.save(model, folder / "perceptron.onnx")
    np.savez(folder / "data.npz", x=rng.standard_normal((64, 32, 512), np.float32))
    return [folder / "perceptron.onnx", "--data", folder / "data.npz"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(".cache/demo"), help="for the result")
    known, more = parser.parse_known_args()
    known.folder.mkdir(parents=True, exist_ok=True)
    try:
        arguments = pretrained()
    except Exception as error:  # the hub's client has many ways to fail
        print(f"{MODEL} could not be downloaded ({type(error).__name__}).")
        print("Tuning a small built-in model with random weights instead.")
        arguments = built_in(known.folder)
    arguments += ["--backend", "auto", "--out", known.folder / "out", "--overwrite", *more]
    command = ["lpcore", "tune", *map(str, arguments)]
    print("$", shlex.join(command), flush=True)
    sys.exit(subprocess.call([sys.executable, "-m", *command]))


if __name__ == "__main__":
    main()
