"""Makes the float exports and the peers' models, each with its tool's defaults."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

from benchmarks import environments
from benchmarks.generation import gguf_writer, llama
from benchmarks.generation.rows import ROWS, Model, Row, folder

OPTIMUM_TASKS = {
    "whisper": "automatic-speech-recognition-with-past",
    "t5": "text2text-generation-with-past",
    "ctc": "automatic-speech-recognition",
}


def snapshot(model: Model) -> Path:
    wanted = ["*.json", "*.txt", "*.model", "model.safetensors"]
    return Path(snapshot_download(model.hub_name, allow_patterns=wanted, ignore_patterns="*/*"))


def make(name: str) -> None:
    """Fills the row's folder, unless it is there."""
    if folder(name).exists():
        return
    row, partial = ROWS[name], folder(f"{name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    {"optimum": _optimum, "genai": _genai, "llama": _llama, "ct2": _ctranslate2}[row.tool](row, partial)
    partial.rename(folder(name))


def _optimum(row: Row, out: Path) -> None:
    command = [environments.python("optimum"), "-m", "optimum.exporters.onnx", "-m", snapshot(row.model)]
    subprocess.run([*command, "--task", OPTIMUM_TASKS[row.model.kind], out], check=True)
    for half in ("decoder_model.onnx", "decoder_with_past_model.onnx"):  # the merged decoder holds both
        (out / half).unlink(missing_ok=True)


def _genai(row: Row, out: Path) -> None:
    command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", snapshot(row.model), "-o", out]
    subprocess.run([*command, "-p", row.setting, "-e", "cpu", "-c", out / "cache"], check=True)


def _llama(row: Row, out: Path) -> None:
    if row == ROWS[llama.FLOAT]:
        gguf_writer.write(snapshot(row.model), out / llama.FILE)
    else:
        make(llama.FLOAT)
        llama.quantize(row, out / llama.FILE)


def _ctranslate2(row: Row, out: Path) -> None:
    from ctranslate2.converters import TransformersConverter  # slow to import

    TransformersConverter(str(snapshot(row.model))).convert(str(out), quantization=row.setting, force=True)
