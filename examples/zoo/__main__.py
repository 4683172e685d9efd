"""Tune the zoo's entries, each in its framework's environment, and write their tables into the manual.

A finished entry is skipped, and a stopped one resumes. With your own --weights, --data, --calib or --config, give
one entry: its result goes to --out, and the tables are left alone.
"""

from __future__ import annotations

import argparse
import fnmatch
import json
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks import environments
from benchmarks.markdown import rewrite
from benchmarks.paths import REPOSITORY
from examples.zoo import table
from examples.zoo.entries import ENTRIES, FOLDER

ENVIRONMENTS = {"mxnet": "mxnet", "pytorch": "export", "tensorflow": "tensorflow", "onnx": "export"}
PAGE = REPOSITORY / "docs" / "zoo.md"


def tune(name: str, out: Path, weights: str | None, own: dict[str, str]) -> bool:
    python = environments.python(ENVIRONMENTS[ENTRIES[name].framework])
    order = json.dumps([name, str(out), weights, own])
    out.mkdir(parents=True, exist_ok=True)
    return not subprocess.call([python, "-m", "examples.zoo.tune", order], env=environments.variables())


def publish() -> None:
    rewrite(PAGE, table.tables(PAGE.read_text("utf-8")))


def main() -> None:
    parser = argparse.ArgumentParser("python -m examples.zoo", description=__doc__)
    parser.add_argument("entries", nargs="*", default=["*"], help="names or shell patterns; by default all")
    parser.add_argument("--list", action="store_true", help="print their names, and stop")
    parser.add_argument("--again", action="store_true", help="discard their earlier runs")
    for flag in ("--weights", "--data", "--calib", "--config"):
        parser.add_argument(flag, metavar="PATH")
    parser.add_argument("--out", type=Path, default=Path("lpcore-out"), help="for a run with any of those")
    options = parser.parse_args()
    for pattern in options.entries:
        if not fnmatch.filter(ENTRIES, pattern):
            parser.error(f"no entry matches {pattern}; --list prints their names")
    names = list(dict.fromkeys(n for pattern in options.entries for n in fnmatch.filter(ENTRIES, pattern)))
    own = {key: value for key in ("data", "calib", "config") if (value := getattr(options, key))}
    if options.list:
        print(*names, sep="\n")
    elif own or options.weights:
        if len(names) > 1:
            parser.error("give one entry with your own weights, data or settings")
        sys.exit(not tune(names[0], options.out, options.weights, own))
    else:
        failed = []
        for name in names:
            if options.again:
                shutil.rmtree(FOLDER / name, ignore_errors=True)
            if not table.finished(FOLDER / name):
                print(f"Tuning {name}", flush=True)
                failed += [] if tune(name, FOLDER / name, None, {}) else [name]
            publish()
        sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
