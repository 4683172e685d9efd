"""Runs one case: makes and scores a row, or times all of a model's rows."""

import shutil
import sys
from pathlib import Path

from benchmarks.generation import language, llama, peers, speed, texts, tuning
from benchmarks.generation.rows import ROWS, folder, weight_files
from benchmarks.suite import Figures, serve


def measure(name: str, scratch: Path) -> Figures:
    if name not in ROWS:
        return speed.measure(name.removesuffix("-speed"))
    row, kept = ROWS[name], Path(sys.argv[2])
    if kept.exists():  # asked for again; a model without figures is only scored
        shutil.rmtree(folder(name), ignore_errors=True)
        kept.unlink()
    kept.with_name(f"{row.key}-speed.json").unlink(missing_ok=True)

    figures = {}
    if row.tool == "lpcore":
        figures = tuning.tune(name)
        if not row.model.compared:
            return figures
    else:
        peers.make(name)
    figures["size_bytes"] = sum(file.stat().st_size for file in weight_files(name))
    scorer = llama if row.tool == "llama" else language if row.model.kind == "decoder" else texts
    return figures | scorer.score(name)


serve(measure)
