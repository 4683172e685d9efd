"""Compare lpcore with its peers. Every step keeps its results in the cache, and skips what is there.

steps:
  export    export every model to ONNX, also those that no workload uses
  prepare   export the workloads' models and cut their data into splits
  run       run each tool on each workload, one at a time
  measure   take the saved models' metric, closeness to float, size and speed
  alone     run lpcore on what no peer runs: users' own files, and a language model
  ablate    switch off each of lpcore's repairs in turn
  backends, small, hub, generation, pytorch, tensorflow, mxnet, pruning, runtime, rounding, resources, workers,
  devices, server, verdicts
            run the cases of one backend or feature
  report    print the tables, and write them into the page

Without a step: all from run on. Data is read from $LPCORE_ASSETS/data. The cache is
$LPCORE_BENCH_CACHE, or else .cache/benchmarks. Timings need an otherwise idle machine.
"""

from __future__ import annotations

import argparse
import signal
import sys
from pathlib import Path

from benchmarks import ablation, alone, markdown, measure, models, report, runs, splits
from benchmarks.paths import REPOSITORY
from benchmarks.suites import MODULES
from benchmarks.tools import TOOLS
from benchmarks.workloads import WORKLOADS, Workload

STEPS = ("export", "prepare", "run", "measure", "alone", "ablate", *MODULES, "report")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("step", nargs="?", choices=STEPS)
    for flag, names in {
        "--workloads": [name for name, workload in WORKLOADS.items() if not workload.across_runtimes_only],
        "--tools": list(TOOLS),
        "--tasks": list(alone.TASKS),
    }.items():
        add(flag, nargs="+", choices=names, default=names, metavar="NAME", help=f"of: {', '.join(names)}")
    cases = sorted({case for module in MODULES.values() for case in module.SUITE.cases})
    add("--cases", nargs="+", choices=cases, metavar="NAME", help=f"of: {', '.join(cases)}")
    add("--again", action="store_true", help="repeat runs that finished or met the cap; time models anew")
    add("--cap", type=float, default=runs.CAP_SECONDS, metavar="SECONDS", help="a run's limit (%(default)s)")
    add("--page", type=Path, default=REPOSITORY / "docs" / "benchmarks.md", help="where the tables go")
    return parser.parse_args()


def run(workload: Workload, tool: str, again: bool, cap: float) -> None:
    result = runs.recorded(workload, tool)
    if again or result is None or result.outcome == "failed":
        result = runs.run(workload, tool, cap)
    print(
        f"{workload.name}, {tool}: {result.outcome} after {result.seconds:.0f} s, "
        f"while others used {result.other_cpu_share:.0%} of the CPU. {result.message}",
        flush=True,
    )


def publish(page: Path) -> None:
    parts = report.sections()
    print(*parts.values(), sep="\n\n")
    if not (page.exists() and markdown.rewrite(page, parts)):
        print(f"Nothing written: {page} is missing, or has no <!-- benchmarks:results -->.", file=sys.stderr)


def main() -> None:
    options = parse()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwinding stops the tool that is running
    steps = [options.step] if options.step else STEPS[2:]
    workloads = [WORKLOADS[name] for name in options.workloads]
    if "export" in steps:
        models.export(*models.MODELS)
    if {"prepare", "run", "measure"} & set(steps):
        for workload in workloads:
            splits.prepare(workload)
    if "run" in steps:
        for workload in workloads:
            for tool in (tool for tool in options.tools if TOOLS[tool].only in (None, workload.name)):
                run(workload, tool, options.again, options.cap)
    if "measure" in steps:
        for workload in workloads:
            print(f"Measuring {workload.name}", flush=True)
            measure.measure(workload, retime=options.again)
    if "alone" in steps:
        alone.run(options.tasks, options.again, options.cap)
    if "ablate" in steps:
        ablation.run(options.again)
    for name in (name for name in steps if name in MODULES):
        MODULES[name].SUITE.run(options.cases, options.again)
    if "report" in steps:
        publish(options.page)


if __name__ == "__main__":
    main()
