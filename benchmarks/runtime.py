"""What `lpcore runtime` chooses, beside a full grid of the same settings."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import models
from benchmarks.markdown import table
from benchmarks.paths import asset
from benchmarks.suite import Figures, Suite, serve

TITLES = {"ultraface": "UltraFace", "resnet18": "ResNet-18", "minilm": "MiniLM"}
GRID = ("--strategy", "exhaustive", "--timeout", "1000000", "--max-trials", "1000000")


def _search(model: Path, out: Path, *flags: str) -> Figures:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "lpcore", "runtime", model, "--out", out, *flags], check=False)
    seconds, result = time.perf_counter() - start, json.loads((out / "result.json").read_text())
    return {"seconds": seconds, "changed": result["runtime"]["changed"] if result["model"] else {}}


def measure(case: str, scratch: Path) -> Figures:
    model = asset("models/ultraface/version-RFB-320.onnx") if case == "ultraface" else models.export(case)[0]
    return {"race": _search(model, scratch / "race"), "grid": _search(model, scratch / "grid", *GRID)}


def _table(found: Figures) -> str:
    def chosen(search: Figures) -> str:
        return ", ".join(f"`{name}={value}`" for name, value in search["changed"].items()) or "the defaults"

    rows = (
        [TITLES[case], chosen(both["race"]), f"{both['race']['seconds']:.0f} s", chosen(both["grid"])]
        for case, both in found.items()
    )
    return table(["Model", "The search chose", "It took", "Trying every setting chose"], rows)


SUITE = Suite("runtime", dict.fromkeys(TITLES), {"runtime": _table})

if __name__ == "__main__":
    serve(measure)
