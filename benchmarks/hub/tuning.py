"""Tunes a case into FOLDER/out."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import lpcore
from benchmarks.hub.cases import CALIBRATION, CASES, Case, original


def tune(case: Case, samples: int, folder: Path, **settings: Any) -> lpcore.Result:
    data, calib = case.source("data", samples, folder), case.source("calib", CALIBRATION, folder)
    via = "onnx" if case.needs_torch else None
    return lpcore.tune(
        original(case, folder), via=via, data=data, calib=calib, out=folder / "out", **settings
    )


if __name__ == "__main__":
    print(tune(CASES[sys.argv[1]], int(sys.argv[2]), Path(sys.argv[3]), threads=1))
