"""Renders the results as Markdown."""

from __future__ import annotations

from benchmarks import ablation, alone, measure, profile, runs, targets
from benchmarks.markdown import table
from benchmarks.measure import Figures
from benchmarks.suites import MODULES
from benchmarks.timing import FLOAT
from benchmarks.tools import TOOLS
from benchmarks.workloads import WORKLOADS, Workload

DISTURBED = 0.1  # the share of the CPU taken by other processes, above which a timing is marked


def sections() -> dict[str, str]:
    """Markdown by marker name."""
    return {
        "results": "\n\n".join(filter(None, map(results, WORKLOADS.values()))),
        "times": times(),
        "time-ratios": targets.time_section(),
        "versions": versions(),
        "targets": targets.section(),
        "profile": profile.section(),
        **alone.sections(),
        **{name: part for module in MODULES.values() for name, part in module.sections().items()},
        "ablation": ablation.section(),
    }


def results(workload: Workload) -> str:
    recorded = {
        tool: run for tool in TOOLS if not TOOLS[tool].follows and (run := runs.recorded(workload, tool))
    }
    if not recorded:
        return ""
    figures = measure.figures(workload)
    base = figures[FLOAT]
    closeness = "1 − cosine, unseen" if workload.embeds else "KL, unseen"
    header = [
        "Tool",
        "Speed-up",
        "Smaller",
        workload.metric,
        "Change",
        closeness,
        "1 − `fidelity`",
    ]
    rows = [[TOOLS[tool].title, *_cells(workload, figures.get(tool, {}), base)] for tool in recorded]
    if "metric" in base:
        latency = f"{base['latency_ms']:.1f} ms" if "latency_ms" in base else ""
        size = f"{base['size_bytes'] / 1e6:.0f} MB"
        rows.insert(0, ["Float", latency, size, f"{base['metric']:.2%}", "", "", ""])
    cores = ", on one core" if workload.cores == 1 else ""
    return f"### {workload.title}, within {workload.max_loss:.0%}{cores}\n\n{table(header, rows)}"


def times() -> str:
    tools = {name: tool for name, tool in TOOLS.items() if not (tool.only or tool.follows)}

    def cell(workload: Workload, name: str) -> str:
        seeds = targets.SEEDS if name == "lpcore" else [name]
        return ", ".join(_time(run) for seed in seeds if (run := runs.recorded(workload, seed)))

    rows = ([workload.title, *(cell(workload, name) for name in tools)] for workload in WORKLOADS.values())
    return table(
        ["Workload", *(tool.title for tool in tools.values())], (row for row in rows if any(row[1:]))
    )


def versions() -> str:
    rows: dict[tuple[str, str], None] = {}  # an ordered set
    machines = set()
    for workload in WORKLOADS.values():
        machines.add(measure.figures(workload)[FLOAT].get("machine"))
        for name, tool in TOOLS.items():
            if (run := runs.recorded(workload, name)) and run.versions:
                rows[tool.title, ", ".join(map(" ".join, run.versions.items()))] = None
    measured = [("Measurement", machine) for machine in sorted(filter(None, machines))]
    return table(["Tool", "Versions"], [*rows, *measured])


def _time(run: runs.Run) -> str:
    text = {
        "finished": f"{run.seconds:.0f} s",
        "capped": f"nothing at the cap of {run.cap_seconds:g} s",
        "failed": f"failed after {run.seconds:.0f} s",
    }[run.outcome]
    return text + (f" (CPU {run.other_cpu_share:.0%} busy)" if run.other_cpu_share > DISTURBED else "")


def _cells(workload: Workload, found: Figures, base: Figures) -> list[str]:
    if "metric" not in found or "metric" not in base:
        return [""] * 6
    change = found["metric"] / base["metric"] - 1
    missed = round(-change, 9) > workload.max_loss  # rounded, so that a loss exactly at the limit passes
    return [
        f"{found['speed_up']:.2f}×" if "speed_up" in found else "",
        f"{base['size_bytes'] / found['size_bytes']:.2f}×",
        f"{found['metric']:.2%}",
        f"{change:+.2%}".replace("-", "−") + (", **over the limit**" if missed else ""),
        f"{found['closeness']:.2g}",
        f"{found['infidelity']:.2%}",
    ]
