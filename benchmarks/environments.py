"""Virtual environments for the exporter and the peers, whose pins conflict with one another."""

from __future__ import annotations

import os
import subprocess
import venv
from pathlib import Path

from benchmarks.paths import CACHE, REPOSITORY

LPCORE = "-e . -e plugins/lpcore_ort -e plugins/lpcore_strategies -e plugins/lpcore_tasks[detection]"
REQUIREMENTS = {
    "export": f"torch==2.13.0 transformers safetensors onnx onnxscript huggingface_hub {LPCORE} "
    "-e plugins/lpcore_torch psutil",
    "timm": "timm transformers onnx",  # apart, since torchvision chooses the version of torch
    "tensorflow": f"{LPCORE} -e plugins/lpcore_tf[keras2,onnx] huggingface_hub safetensors",
    "mxnet": f"{LPCORE} -e plugins/lpcore_mxnet[onnx] huggingface_hub safetensors gluoncv",
    "pruning": f"torch==2.13.0 {LPCORE} -e plugins/lpcore_torch[hub,prune] -e plugins/lpcore_tf[onnx]",
    "hub": f"torch==2.13.0 {LPCORE} -e plugins/lpcore_torch[hub,onnx] pandas openpyxl",
    "light": LPCORE,
    "optimum": "torch==2.13.0 sentence-transformers[onnx]==5.7.* transformers==4.57.* huggingface-hub<1 pandas "
    "pyarrow openpyxl pillow",  # without the pins, which are Optimum's, pip does not finish
    "nncf": "nncf==3.4.* onnx onnxruntime openvino",
    "inc": "neural-compressor==2.6 onnx==1.16.2 onnxruntime==1.19.2 numpy<2 setuptools<80 six sympy "
    "onnxruntime-extensions",
}


def python(name: str) -> Path:
    """The environment's interpreter, installed on first use and again when its requirements change."""
    folder = CACHE / "environments" / name
    interpreter = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = folder / "requirements.txt"
    if not stamp.exists() or stamp.read_text() != REQUIREMENTS[name]:
        print(f"Installing the {name} environment", flush=True)
        venv.create(folder, clear=True, symlinks=os.name != "nt", with_pip=True)
        command = [str(interpreter), "-m", "pip", "install", "-q", *REQUIREMENTS[name].split()]
        subprocess.run(command, cwd=REPOSITORY, check=True)
        stamp.write_text(REQUIREMENTS[name])
    return interpreter


def variables() -> dict[str, str]:
    """Environment variables under which a child imports this package and finds the same cache."""
    return {**os.environ, "PYTHONPATH": str(REPOSITORY), "LPCORE_BENCH_CACHE": str(CACHE)}
