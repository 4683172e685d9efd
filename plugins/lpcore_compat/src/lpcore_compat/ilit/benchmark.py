"""iLiT's Benchmark: one model's accuracy, and the time of each batch."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from lpcore import Array, Arrays, Batch, InputError, Model, Observation, Registry, Runtime
from lpcore_compat.ilit import layout, loaders, postprocess, sources
from lpcore_compat.ilit.base import Configured
from lpcore_compat.ilit.settings import REASONS, Translation
from lpcore_compat.ilit.tuning import RETURNED
from lpcore_compat.installed import load_model
from lpcore_compat.schema import Entry

DEFAULT_WARMUP = {"accuracy": 0, "performance": 10}
Measured = tuple[float | None, int | None, list[float]]


class Benchmark(Configured):
    def __call__(
        self, model: Any, b_dataloader: Any = None, b_func: Callable[[Any], Any] | None = None
    ) -> dict[str, Measured]:
        """For each mode under `evaluation`: the accuracy, the batch size, and the seconds of each batch.

        A `b_func` does the evaluation itself, and is timed as a whole.
        """
        run = Translation(layout.read(self.conf_fname), prunes=False)
        run.add_metric()
        modes = {name: entry for name in DEFAULT_WARMUP if (entry := run.file.find(f"evaluation.{name}"))}
        if not modes:
            raise run.file.error("needs evaluation.accuracy or evaluation.performance for a benchmark.")
        if b_func is not None:
            start, accuracy = time.perf_counter(), b_func(model)
            measured = accuracy, getattr(b_dataloader, "batch_size", None), [time.perf_counter() - start]
            return dict.fromkeys(modes, measured)
        with contextlib.suppress(TypeError):  # which a path or a tuple raises
            model = RETURNED.get(model, model)
        results = {name: self._measure(model, name, mode, run, b_dataloader) for name, mode in modes.items()}
        run.file.entries["evaluation"].warn_of_unused(REASONS)
        return results

    def _measure(self, given: Any, name: str, mode: Entry, run: Translation, loader: Any) -> Measured:
        processors = os.cpu_count() or 1
        threads = mode.get("configs.intra_num_of_threads", "configs.cores_per_instance") or processors
        model = load_model(given, Runtime(min(threads, processors), alone=True), run.settings["set"])
        loader = self._loader(mode, run) if loader is None else loader
        warmup = mode.get("warmup", "dataloader.warmup", default=DEFAULT_WARMUP[name])
        count = mode.get("iteration", "dataloader.iteration", default=-1)
        scorer = _Scorer(run.settings) if name == "accuracy" else None
        seconds, size = [], getattr(loader, "batch_size", None)
        for inputs, labels in itertools.islice(loaders.pairs(loader), None if count < 0 else count):
            batch = Batch(_named(inputs, model), labels)
            if hasattr(model, "bound"):  # a module, which learns its inputs from the data
                model = model.bound([batch])
            feeds = {spec.name: np.asarray(batch.inputs[spec.name], spec.dtype) for spec in model.inputs}
            start, outputs = time.perf_counter(), model.run(feeds)
            seconds.append(time.perf_counter() - start)
            size = size or batch.size
            if scorer and labels is not None:
                scorer.add(batch, outputs)
        if len(seconds) <= warmup:
            raise mode.error(f"has {len(seconds)} batches, and {warmup} are for warming up. Lower warmup.")
        return scorer.value() if scorer else None, size, seconds[warmup:]

    def _loader(self, mode: Entry, run: Translation) -> Iterable[Any]:
        section = mode.find("dataloader")
        if not (section and (source := sources.source(section, self.framework, run.settings["seed"]))):
            raise mode.error("has no dataloader that lpcore can read. Give b_dataloader.")
        return loaders.DataLoader(loaders.samples_of(source), section.get("batch_size", default=1))


def _named(inputs: Any, model: Model) -> dict[str, Array]:
    """A batch's arrays by the model's inputs. Those beyond the inputs are made-up labels."""
    if not isinstance(inputs, Mapping):
        arrays = inputs if isinstance(inputs, list) else [inputs]
        inputs = {spec.name: array for spec, array in zip(model.inputs, arrays, strict=False)}
    if missing := [spec.name for spec in model.inputs if spec.name not in inputs]:
        raise InputError(
            f"The loader gives no array for the input {missing[0]!r}, only: {', '.join(inputs)}."
        )
    return dict(inputs)


class _Scorer:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._shift, self._k = settings.get("label_shift") or 0, settings["set"].get("topk", {}).get("k", 1)
        self._rows: list[Array] = []
        self._metric = None
        if (name := settings.get("metric", "top1")) not in ("top1", "topk"):
            found = [descriptor for descriptor in Registry().descriptors("metric") if descriptor.name == name]
            if not found:
                raise InputError(f"The metric {name} needs lpcore_tasks. Install it, then run again.")
            self._metric = found[0].create()

    def add(self, batch: Batch, outputs: Arrays) -> None:
        labels = np.asarray(batch.labels) + self._shift
        if self._metric:
            self._rows.append(self._metric.rows(Observation(Batch(batch.inputs, labels), outputs, {})))
            return
        scores = postprocess.one_row_each(dict(outputs))
        labels = labels.argmax(-1) if labels.shape == scores.shape and scores.shape[1] > 1 else labels
        if scores.shape[1] > 1:  # or the model answers with the class itself
            scores = np.argsort(-scores, axis=1, kind="stable")[:, : self._k]
        self._rows.append((scores == labels.reshape(-1, 1)).any(1))

    def value(self) -> float | None:
        if not self._rows:
            return None
        rows = np.concatenate(self._rows)
        return float(self._metric.value(rows) if self._metric else rows.mean())
