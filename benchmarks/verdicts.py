"""How often the reported interval and the word "confirmed" hold, on samples that the run never saw."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.markdown import table
from benchmarks.suite import Figures, Suite, serve

METRICS = {"classifier": "top1", "regressor": "rmse", "embedder": "embedding-spearman"}
CASES = [
    "-".join(parts) for parts in itertools.product(METRICS, ("labelled", "unlabelled"), ("latency", "size"))
]
SAMPLES = [2 * round(count / 2) for count in np.geomspace(30, 2000, 12)]
LIMITS = (0.005, 0.01, 0.02, 0.05)
FRESH = 5000


def _outputs(path: Path, x: Any) -> Any:
    from benchmarks.samples import session

    run = session(path, 1).run
    return np.concatenate([run(None, {"x": row[None]})[0] for row in x])


def _task_score(kind: str, outputs: Any, labels: Any) -> float:
    """Higher is better."""
    from scipy.stats import spearmanr

    if kind == "classifier":
        return float(np.mean(outputs.argmax(1) == labels))
    if kind == "regressor":
        return -float(np.sqrt(np.mean((outputs[:, 0] - labels) ** 2)))
    units = outputs / np.linalg.norm(outputs, axis=1, keepdims=True)
    return float(spearmanr((units[::2] * units[1::2]).sum(1), labels[::2]).statistic)


def _closeness(x: Any, original: Any, tuned: Any) -> float:
    from lpcore import Batch, Observation
    from lpcore.metrics.closeness import Closeness

    batch, metric = Batch({"x": x}), Closeness()
    metric.prepare([Observation(batch, {"y": original}, {"y": original})])
    return metric.value(metric.rows(Observation(batch, {"y": tuned}, {"y": original})))


def _solve(case: str, number: int, folder: Path) -> dict[str, Any]:
    import lpcore
    from benchmarks.problems import Problem

    kind, labels, objective = case.split("-")
    seed, is_labelled = 100 * CASES.index(case) + number, labels == "labelled"
    problem, limit = Problem(kind, seed), float(np.random.default_rng(seed).choice(LIMITS))
    model, data, fresh = problem.save(folder / "net.onnx"), problem.draw(SAMPLES[number]), problem.draw(FRESH)
    settings: dict[str, Any] = {"data": data["x"], "objective": objective, "max_loss": limit, "threads": 1}
    if is_labelled:
        settings |= {"data": data, "metric": METRICS[kind], "batch_size": 2 if kind == "embedder" else 1}
    record = {"seed": seed, "samples": SAMPLES[number], "limit": limit}
    try:
        details = lpcore.tune(model, out=folder / str(seed), **settings).details
    except lpcore.InputError as error:
        return record | {"status": "refused", "message": str(error)}
    saved = folder / str(seed) / (details["model"] or details["closest"])
    original, tuned = (_outputs(path, fresh["x"]) for path in (model, saved))
    if is_labelled:
        before, after = (_task_score(kind, outputs, fresh["labels"]) for outputs in (original, tuned))
    else:
        before, after = 1.0, _closeness(fresh["x"], original, tuned)
    low, high = details["certainty"]["interval"]
    return record | {
        "status": details["status"],
        "trials": details["trials"],
        "interval": [low, high],
        "loss": before - after,
        "covered": low <= before - after <= high,
        "confirmed": details["status"] == "met" and details["certainty"]["confirmed"],
        "over": before - after > limit * abs(before),
    }


def measure(case: str, scratch: Path) -> list[dict[str, Any]]:
    return [_solve(case, number, scratch) for number in range(len(SAMPLES))]


def _table(found: Figures) -> str:
    def share(key: str, among: list[Figures]) -> str:
        return f"{sum(run[key] for run in among)} of {len(among)}"

    scored = [run for runs in found.values() for run in runs if run["status"] != "refused"]
    met = [run for run in scored if run["status"] == "met"]
    confirmed = [run for run in met if run["confirmed"]]
    rows = [
        ["The loss lay in the reported 95% interval", share("covered", scored)],
        ["A `met` model was over the limit", share("over", met)],
        ["A `met` model was over the limit, though its samples confirmed the goal", share("over", confirmed)],
    ]
    return table(["On the fresh samples", "Runs"], rows)


SUITE = Suite("verdicts", dict.fromkeys(CASES), {"verdicts": _table}, untimed=["verdicts"])

if __name__ == "__main__":
    serve(measure)
