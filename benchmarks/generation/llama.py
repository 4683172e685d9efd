"""Quantizes and scores with llama.cpp's programs."""

from __future__ import annotations

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.generation import data, language
from benchmarks.generation.rows import ROWS, Row, folder
from benchmarks.paths import CACHE

FLOAT = "smol-llama-f32"
FILE = "model.gguf"
THREADS = 2
IMPORTANCE_CHUNKS = 32  # of 512 tokens


def quantize(row: Row, file: Path) -> None:
    importance = ["--imatrix", _importance_matrix()] if row.importance else []
    _call("llama-quantize", *importance, folder(FLOAT) / FILE, file, row.setting)


def score(name: str) -> dict[str, float]:
    """The figures of `language.score`, from llama-perplexity and against the float GGUF."""
    logits, log = _float_logits()
    if name == FLOAT:
        return {"perplexity": _figure(r"Final estimate: PPL =", log)}
    log = _perplexity(name, "--kl-divergence-base", logits, "--kl-divergence")
    return {
        "kl": _figure(r"Mean +KLD:", log),
        "perplexity": _figure(r"Mean PPL\(Q\) +:", log),
    }


def _importance_matrix() -> Path:
    if not (file := folder(FLOAT) / "importance" / "matrix.gguf").exists():
        file.parent.mkdir(exist_ok=True)
        partial = file.with_stem("partial")
        text = ("-f", data.folder("seen") / "wiki.txt", "-c", 512, "--chunks", IMPORTANCE_CHUNKS)
        _call("llama-imatrix", "-m", folder(FLOAT) / FILE, *text, "-o", partial, "-t", THREADS, "--no-ppl")
        partial.rename(file)
    return file


def _float_logits() -> tuple[Path, str]:
    """The file of the float model's logits, and the log of the run that wrote it."""
    logits, log = folder(FLOAT) / "logits.bin", folder(FLOAT) / "log.txt"
    if not log.exists():
        text = _perplexity(FLOAT, "--kl-divergence-base", logits)
        windows = language.windows(ROWS[FLOAT].model)
        tokens = np.fromfile(logits, np.int32, windows.size, offset=20)  # after a tag and three counts
        if not np.array_equal(tokens, windows.ravel()):
            raise SystemExit("llama.cpp cut the text into other tokens than transformers did.")
        log.write_text(text)
    return logits, log.read_text()


def _perplexity(name: str, *flags: object) -> str:
    windows = (
        "-f",
        data.unseen_text(),
        "-c",
        language.WINDOW,
        "-b",
        language.WINDOW,
        "--chunks",
        language.WINDOWS,
    )
    return _call("llama-perplexity", "-m", folder(name) / FILE, "-t", THREADS, *windows, *flags)


def _figure(label: str, log: str) -> float:
    return float(re.search(rf"{label} *(-?[\d.]+)", log)[1])


def _call(program: str, *arguments: object) -> str:
    done = subprocess.run(
        [_find(program), *map(str, arguments)], capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise SystemExit(f"{program} failed:\n{done.stderr[-2000:]}")
    return f"{done.stdout}\n{done.stderr}"


def _find(program: str) -> str:
    """The program on the PATH, or else conda-forge's, installed on first use."""
    prefix = CACHE / "environments" / "llama"
    if found := shutil.which(program) or shutil.which(program, path=prefix / "bin"):
        return found
    if not shutil.which("micromamba"):
        raise SystemExit("Put llama.cpp's programs on the PATH, or micromamba to install them.")
    subprocess.run(
        ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "llama.cpp=*=cpu*"], check=True
    )
    return str(prefix / "bin" / program)
