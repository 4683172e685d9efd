"""iLiT's Tuner, Quantization and Pruning, as calls of `lpcore.tune` and `lpcore.prune`."""

import copy
import itertools
import logging
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lpcore
from lpcore_compat.ilit import layout, loaders
from lpcore_compat.ilit.base import Configured
from lpcore_compat.ilit.settings import Translation

log = logging.getLogger("lpcore")

Function = Callable[[Any], Any]
RETURNED: "weakref.WeakKeyDictionary[Any, Path]" = weakref.WeakKeyDictionary()
"""The file behind each object that was handed to a script, which may give it to `Benchmark`."""


def _like(model: Any, native: Any) -> Any:
    """The result in the form that the script gave, such as MXNet's `(symbol, arg_params, aux_params)`."""
    return native.checkpoint() if isinstance(model, tuple | list) else native


class _Run(Configured):
    result: lpcore.Result | None = None
    """Of the last call: its status, its figures, and the path of the saved model."""

    def _translation(
        self, model: Any, q_dataloader: Any, eval_dataloader: Any, eval_func: Function | None, *, prunes: bool
    ) -> Translation:
        run = Translation(layout.read(self.conf_fname), prunes=prunes)
        has_own_evaluation = eval_func is not None or eval_dataloader is not None
        run.add_sources(evaluation=not has_own_evaluation, calibration=q_dataloader is None)
        if eval_func is not None:
            converts = isinstance(model, tuple | list)
            run.settings["eval_fn"] = (
                (lambda native: eval_func(_like(model, native))) if converts else eval_func
            )
        elif eval_dataloader is not None:
            run.add_metric()
            run.settings["data"] = loaders.pairs(eval_dataloader)
        if q_dataloader is not None:
            run.settings["calib"] = _calibration(run, q_dataloader)
        if not has_own_evaluation and run.settings.get("data") is None:
            if run.settings.get("calib") is None:
                raise lpcore.InputError(
                    "There is nothing to measure accuracy on. Give eval_func, eval_dataloader or q_dataloader."
                )
            log.warning(
                "With no eval_func or evaluation data, the loss is measured on a part of the calibration data."
            )
            if q_dataloader is not None:
                run.settings |= dict.fromkeys(("metric", "postprocess", "label_shift"))
        return run

    def _execute(
        self, search: Callable[..., lpcore.Result], model: Any, run: Translation, resume_file: Any
    ) -> None:
        name = run.file.get("model.name", "module.name", default=Path(self.conf_fname).stem)
        run.settings.setdefault("out", Path("ilit_workspace", self.framework, name))
        if resume_file is not None and not run.resume(Path(resume_file)):
            raise lpcore.InputError(
                f"resume_file {resume_file} is no run of lpcore's, and iLiT's snapshots cannot be read. "
                f"Give the output folder of the run, such as {run.settings['out']}, or leave it out."
            )
        run.settings["overwrite"] = not run.settings.get("resume")
        self.result = search(model, **run.finished())
        log.info("%s", self.result)
        if self.result.status == "interrupted":
            log.warning("To go on, give resume_file=%r.", os.fspath(self.result.folder))
            raise KeyboardInterrupt

    def _returned(self, model: Any, warning: str) -> Any:
        """The saved model, or with the warning the closest one."""
        assert self.result is not None
        result, details = copy.copy(self.result), self.result.details
        if result.status != "met":
            log.warning("%s See %s.", warning, result.folder)
            result.details = {**details, "model": details["closest"]}
        if result.model is None or result.path is None:
            return None
        RETURNED[result.model.native] = result.path
        return _like(model, result.model.native)


def _calibration(run: Translation, loader: Any) -> Any:
    if run.counts_batches:
        return itertools.islice(loaders.pairs(loader, labelled=False), run.calibration_count())
    return loaders.first_samples(loader, run.calibration_count())


def _fitted(sites: list[dict[str, Any]], model: Any) -> list[dict[str, Any]]:
    """The overrides, fitted to a PyTorch module's sites.

    iLiT's operators include stubs and poolings, and layers that are fused inside a container.
    """
    modules = dict(model.named_modules()) if hasattr(model, "named_modules") else {}
    kept = []
    for site in sites:
        if (module := modules.get(site.get("name"))) is None:
            kept.append(site)
        elif next(module.parameters(), None) is None:
            log.warning(
                "The constraint on %s has no effect here: it follows the layers around it.", site["name"]
            )
        else:
            kept.append(site | {"name": f"{site['name']}.0"} if f"{site['name']}.0" in modules else site)
    return kept


class Quantization(_Run):
    def __call__(
        self,
        model: Any,
        q_dataloader: Any = None,
        q_func: Function | None = None,
        eval_dataloader: Any = None,
        eval_func: Function | None = None,
        resume_file: str | os.PathLike[str] | None = None,
    ) -> Any:
        """The best model within the allowed loss, or None."""
        run = self._translation(model, q_dataloader, eval_dataloader, eval_func, prunes=False)
        run.settings["sites"] = _fitted(run.settings["sites"] or [], model)
        if run.settings["approach"] == "qat":
            if q_func is None:
                raise lpcore.InputError(
                    "quant_aware_training needs q_func, which trains the model it is given."
                )
            run.settings["train_fn"] = q_func
        elif q_func is not None:
            log.warning("q_func has no effect here: it is for `approach: quant_aware_training`.")
        self._execute(lpcore.tune, model, run, resume_file)
        if self.result and self.result.status == "not_met":
            log.warning("No quantized model stayed within the allowed loss. See %s.", self.result.folder)
            return None
        return self._returned(
            model, "The model is within the allowed loss, but was not measured to be better."
        )


class Tuner(Quantization):
    tune = Quantization.__call__


class Pruning(_Run):
    """iLiT's `Pruning`. lpcore keeps the masks in force by itself, so only `on_epoch_begin` has work to do."""

    _begin_epoch: Callable[[int], None] | None = None

    def __call__(
        self,
        model: Any,
        q_dataloader: Any = None,
        q_func: Function | None = None,
        eval_dataloader: Any = None,
        eval_func: Function | None = None,
        resume_file: str | os.PathLike[str] | None = None,
    ) -> Any:
        """The pruned model. `q_func` trains the model that it is given, and calls `on_epoch_begin`."""

        def train(trained: Any, begin_epoch: Callable[[int], None]) -> None:
            assert q_func is not None
            self._begin_epoch = begin_epoch
            try:
                q_func(trained)
            finally:
                self._begin_epoch = None

        run = self._translation(model, q_dataloader, eval_dataloader, eval_func, prunes=True)
        run.settings["train_fn"] = q_func and train
        self._execute(lpcore.prune, model, run, resume_file)
        return self._returned(model, "The pruned model is NOT within the allowed loss.")

    def on_epoch_begin(self, epoch: int) -> None:
        if self._begin_epoch is None:
            raise lpcore.InputError("Call on_epoch_begin from the q_func that this object was called with.")
        self._begin_epoch(epoch)

    def on_batch_begin(self, batch_id: int = 0) -> None: ...

    def on_batch_end(self) -> None: ...

    def on_epoch_end(self) -> None: ...
