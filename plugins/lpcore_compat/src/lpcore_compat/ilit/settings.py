"""An iLiT file as lpcore's settings."""

import os
from pathlib import Path
from typing import Any

from lpcore_compat.ilit import constraints, layout, postprocess, schedules, sources
from lpcore_compat.installed import is_installed
from lpcore_compat.schema import Entry, located

DEFAULT_SEED, DEFAULT_SAMPLES = 1978, 100
CALIBRATION = ("quantization.calibration.dataloader", "calibration.dataloader")
EVALUATION = ("evaluation.accuracy.dataloader", "evaluation.dataloader")
METRIC = ("evaluation.accuracy.metric", "tuning.metric")
REASONS = {
    "performance": "candidates are timed on the real data, and only ilit.Benchmark reads this",
    "configs": "give --threads for the threads that the model will run on",
    "tensorboard": "see report.html in the output folder",
    "batch_size": "a run has one batch size, which is that of the evaluation",
    "label": "made-up labels measure nothing",
    "last_batch": "no sample is left out",
    **dict.fromkeys(
        ("accuracy_weight", "latency_weight"), "the accuracy is a limit, and the speed the objective"
    ),
}


class Format:
    def __call__(self, path: Path) -> dict[str, Any]:
        file = layout.read(path)
        run = Translation(file, prunes=bool(file.find("pruning")))
        run.add_sources()
        return run.finished()


class Translation:
    """The settings for a file. Its data is added only when asked for, since a script may bring its own."""

    def __init__(self, file: Entry, *, prunes: bool) -> None:
        self.file, self.framework = file, layout.framework(file)
        self.settings: dict[str, Any] = {
            "set": {},
            "seed": file.get("tuning.random_seed", default=DEFAULT_SEED),
        }
        file.get("model.name", "module.name")
        if (device := file.find("device")) and device.take() == "gpu":
            device.ignore("give --target cuda or --target tensorrt to tune for a GPU")
        self._add_endpoints()
        self._add_goal()
        self._add_output()
        if prunes:
            self._add(schedules.translate(file.find("pruning") or Entry(file.origin, None, "pruning")))
        else:
            self._add_quantization()

    def finished(self) -> dict[str, Any]:
        self.file.warn_of_unused(REASONS)
        return {name: value for name, value in self.settings.items() if value is not None}

    def _add(self, settings: dict[str, Any]) -> None:
        options = {owner: own for owner, own in settings.get("set", {}).items() if own}
        self.settings |= settings | {"set": self.settings["set"] | options}

    def _add_endpoints(self) -> None:
        for side in ("input", "output") if self.framework == "tensorflow" else ():
            if not (entry := self.file.find(*(f"{top}.{side}s" for top in ("model", "module", "framework")))):
                continue
            if is_installed("lpcore_tf"):
                self.settings["set"].setdefault("tensorflow", {})[f"{side}_names"] = ",".join(entry.take())
            else:
                entry.ignore("lpcore_tf is not installed")

    def _add_goal(self) -> None:
        get = self.file.get
        relative, absolute = (get(f"tuning.accuracy_criterion.{kind}") for kind in ("relative", "absolute"))
        if None not in (relative, absolute) and (criterion := self.file.find("tuning.accuracy_criterion")):
            raise criterion.error("is both relative and absolute. Give one of them.")
        self._add(
            {
                "max_loss": relative,
                "max_loss_abs": absolute,
                "timeout": get("tuning.exit_policy.timeout", "tuning.timeout") or None,
                "max_trials": get("tuning.exit_policy.max_trials"),
                "objective": get("tuning.objective"),
            }
        )

    def _add_output(self) -> None:
        # Snapshots lay among other files, and a workspace was one model's own.
        for key, below in (("snapshot.path", "lpcore-out"), ("tuning.workspace.path", "")):
            if entry := self.file.find(key):
                self.settings["out"] = os.path.abspath(os.path.expanduser(Path(entry.take(), below)))  # noqa: PTH100, PTH111
        entry = self.file.find("tuning.workspace.resume", "tuning.resume.path")
        if entry and not self.resume(located(entry)):
            entry.warn("is no run of lpcore's. A run in the output folder is resumed, if there is one.")

    def resume(self, path: Path) -> bool:
        """Whether the path is a run's folder or lies in one, as WORKSPACE/history.snapshot does."""
        runs = [folder for folder in (path, path.parent) if os.path.isfile(folder / "journal.jsonl")]  # noqa: PTH113
        self.settings |= {"resume": True} | ({"out": str(runs[0])} if runs else {})
        return bool(runs)

    def _add_quantization(self) -> None:
        knobs, sites = constraints.translate(self.file, self.framework)
        self._add(
            {
                "approach": self.file.get("quantization.approach", default="static"),
                "strategy": self.file.get("tuning.strategy.name"),
                "sites": sites or None,
                "set": {"quantization": knobs},
            }
        )

    def add_sources(self, *, evaluation: bool = True, calibration: bool = True) -> None:
        """Adds those of the file's own loaders that are wanted."""
        if evaluation:
            self._add_evaluation()
        if calibration and "sparsity" not in self.settings:
            self._add_calibration()

    def add_metric(self) -> None:
        self._add(self._postprocess())
        if not (section := self.file.find(*METRIC)) or not section.entries:
            return
        if len(section.entries) > 1:
            raise section.error(f"names {' and '.join(section.entries)}. Give one of them.")
        ((name, entry),) = section.entries.items()
        entry.used = True
        if name == "topk":
            k = entry.get("k", default=1)
            self._add({"metric": "top1"} if k == 1 else {"metric": "topk", "set": {"topk": {"k": k}}})
        elif name == "f1":
            if (average := entry.get("average", default="binary")) == "weighted":
                entry.warn("is taken as the macro average, in which every class weighs the same.")
            self._add({"metric": {"binary": "f1", "micro": "f1-micro"}.get(average, "f1-macro")})
        else:
            self._add({"metric": "coco-map50"})

    def _postprocess(self) -> dict[str, Any]:
        section = self.file.find(
            "evaluation.accuracy.postprocess.transform", "evaluation.postprocess.transform"
        )
        if not section:
            return {}
        found: dict[str, Any] = {"label_shift": -section.get("LabelShift.label_shift", default=0) or None}
        if (shape := section.find("Reshape.shape")) and len(shape.value) == 2:
            shape.take()
            found["postprocess"] = f"{postprocess.__file__}:{postprocess.one_row_each.__name__}"
        return found

    def _add_source(self, role: str, source: sources.Source) -> None:
        self._add({role: source.path, "set": {f"{source.reader}@{role}": source.options}})

    def _loader(self, paths: tuple[str, ...]) -> tuple[Entry, sources.Source] | None:
        loader = self.file.find(*paths)
        source = loader and sources.source(loader, self.framework, self.settings["seed"])
        return (loader, source) if loader and source else None

    def _add_evaluation(self) -> None:
        found = self._loader(EVALUATION)
        if not found or found[1].reader not in ("dummy", "ilit-styles"):
            self.add_metric()
        elif metric := self.file.find(*METRIC):
            metric.ignore("this data has no real labels, so the outputs are compared with the original's")
        if found:
            loader, source = found
            # With a shift the model has more classes than there are folders, and `images` would give no labels.
            self._add_source(
                "data", source if self.settings.get("label_shift") else sources.with_usual_reader(source)
            )
            self.settings["batch_size"] = loader.get("batch_size")

    def _add_calibration(self) -> None:
        found = self._loader(CALIBRATION)
        size = found and found[0].find("batch_size")
        if size and self.settings.get("batch_size") in (None, size.value):
            self.settings["batch_size"] = size.take()
        if not found:
            self.settings["calib_samples"] = self._most("quantization.calibration.sampling_size")
            if iterations := self.file.find("calibration.iterations"):
                iterations.ignore(
                    "it counts the batches of a loader that this file lacks. Give --calib-samples"
                )
            return
        samples = self.calibration_count() * (size.take() if size and self.counts_batches else 1)
        # Every sample that is read goes to disk first, and this is often a whole training set.
        self._add_source("calib", found[1]._replace(options=found[1].options | {"limit": samples}))

    @property
    def counts_batches(self) -> bool:
        return bool(self.file.find("calibration.iterations", "framework"))

    def calibration_count(self) -> int:
        """How much to calibrate on: batches if it `counts_batches`, or else samples."""
        if self.counts_batches:
            return self._most("calibration.iterations") or 1
        return self._most("quantization.calibration.sampling_size") or DEFAULT_SAMPLES

    def _most(self, key: str) -> int | None:
        """The largest of a key's sizes. iLiT tried each size of calibration, and lpcore calibrates once."""
        return max(self.file.get(key, default=()), default=None)
