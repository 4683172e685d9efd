"""Virtual environments for the exporter and the peers, whose pins conflict with one another."""

from __future__ import annotations

import os
import subprocess
import venv
from pathlib import Path

from benchmarks.paths import CACHE, REPOSITORY

LPCORE = "-e . -e plugins/lpcore_ort -e plugins/lpcore_strategies -e plugins/lpcore_tasks[detection]"
TORCH = "torch==2.13.0"
REQUIREMENTS = {
    "export": f"{TORCH} transformers safetensors onnx onnxscript huggingface_hub {LPCORE} "
    "-e plugins/lpcore_torch psutil",
    "timm": "timm transformers onnx",  # apart, since torchvision chooses the version of torch
    "tensorflow": f"{LPCORE} -e plugins/lpcore_tf[keras2,onnx] huggingface_hub safetensors",
    "mxnet": f"{LPCORE} -e plugins/lpcore_mxnet[onnx] huggingface_hub safetensors gluoncv",
    "pruning": f"{TORCH} {LPCORE} -e plugins/lpcore_torch[hub,prune]",
    "hub": f"{TORCH} {LPCORE} -e plugins/lpcore_torch[hub,onnx] pandas openpyxl",
    "generation": f"{TORCH} -e . -e plugins/lpcore_ort -e plugins/lpcore_strategies -e plugins/lpcore_tasks[audio] "
    "-e plugins/lpcore_torch[hub,onnx] -e plugins/lpcore_generation[export]",
    "generation-peers": f"{TORCH} transformers==5.* sentencepiece onnx onnx-ir onnxruntime onnxruntime-genai==0.18.* "
    "ctranslate2==4.* gguf soundfile soxr jiwer sacrebleu psutil",
    "optimum": f"{TORCH} sentence-transformers[onnx]==5.7.* transformers==4.57.* huggingface-hub<1 pandas "
    "pyarrow openpyxl pillow",  # without the pins, which are Optimum's, pip does not finish
    "nncf": "nncf==3.4.* onnx onnxruntime openvino",
    "inc": "neural-compressor==2.6 onnx==1.16.2 onnxruntime==1.19.2 numpy<2 setuptools<80 six sympy "
    "onnxruntime-extensions",
}


def python(name: str) -> Path:
    """The environment's interpreter, installed on first use and again when its requirements change."""
    folder = CACHE / "environments" / name
    interpreter = folder / "bin" / "python"
    stamp = folder / "requirements.txt"
    if not stamp.exists() or stamp.read_text() != REQUIREMENTS[name]:
        print(f"Installing the {name} environment", flush=True)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        install = [str(interpreter), "-m", "pip", "install", "-q"]
        if TORCH in REQUIREMENTS[name]:  # first and alone, so that the resolver fetches no other build of it
            subprocess.run([*install, "--no-deps", TORCH], check=True)
        subprocess.run([*install, *REQUIREMENTS[name].split()], cwd=REPOSITORY, check=True)
        stamp.write_text(REQUIREMENTS[name])
    return interpreter


def variables() -> dict[str, str]:
    """Environment variables under which a child imports this package and finds the same cache."""
    return {**os.environ, "PYTHONPATH": str(REPOSITORY), "LPCORE_BENCH_CACHE": str(CACHE)}
