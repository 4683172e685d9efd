"""The Python interface. Its keyword arguments are the CLI's flags, with underscores."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from attrs import frozen

from lpcore.config.resolve import read_config, resolve, settings_from
from lpcore.contracts.model import Model
from lpcore.contracts.space import Progress, Recipe
from lpcore.contracts.study import Study, Trial
from lpcore.conversion import command
from lpcore.conversion.export import Conversion
from lpcore.errors import InputError
from lpcore.registry import Registry
from lpcore.result import Result, read_result
from lpcore.tuning import chain, folder, recipes
from lpcore.tuning.recipes import read_recipe
from lpcore.tuning.run import Run, log

Where = str | PathLike[str]


def tune(
    model: Any,
    *,
    config: Where | None = None,
    plugins: Iterable[object] = (),
    on_trial: Callable[[Trial], None] | None = None,
    **settings: Any,
) -> Result:
    """Search for the best quantized model that is measured to be within the allowed loss.

    `model` is a path or a framework's object, and is never changed. `settings` are `data`, `calib`, `metric`
    or `eval_fn`, `max_loss` and the others that `lpcore tune --help` lists; they override the `config` file.
    Without `out`, the output folder is a new temporary one. Raises `InputError` for bad input.
    """
    return run_search("quantization", model, config, settings, Registry(plugins), _no_progress, on_trial)


def prune(
    model: Any,
    *,
    config: Where | None = None,
    plugins: Iterable[object] = (),
    on_trial: Callable[[Trial], None] | None = None,
    **settings: Any,
) -> Result:
    """Remove channels: a `ratio` of the work, by a `threshold` for each group, or as many as `max_loss` allows.

    With `sparsity`, single weights are zeroed instead. It takes the settings of `tune` too.
    """
    return run_search("pruning", model, config, settings, Registry(plugins), _no_progress, on_trial)


def runtime(
    model: Any,
    *,
    config: Where | None = None,
    plugins: Iterable[object] = (),
    on_trial: Callable[[Trial], None] | None = None,
    **settings: Any,
) -> Result:
    """Search for runtime settings that are measured to beat the defaults. It takes the settings of `tune` too.

    Without `data`, inputs are made up. With `quantize`, the model is quantized first.
    """
    return run_search("runtime", model, config, settings, Registry(plugins), _no_progress, on_trial)


def apply(
    recipe: Where,
    model: Any,
    *,
    config: Where | None = None,
    plugins: Iterable[object] = (),
    **settings: Any,
) -> Result:
    """Build a model from a `recipe.json`, or from the folder that holds one, and check the goal again.

    The data, goal and options are those of the recipe's run, unless `settings` override them.
    Code that the recipe names runs only if `settings` name it too.
    """
    return run_apply(Path(recipe), model, config, settings, Registry(plugins), _no_progress)


def convert(
    model: Any, *, out: Where, config: Where | None = None, plugins: Iterable[object] = (), **settings: Any
) -> Conversion:
    """Write a model as the kind of file that `out` names, checked against the model on `data`.

    Without `data`, inputs are made up. Raises `InputError`, and writes nothing, if no export matches.
    """
    registry = Registry(plugins)
    return command.convert(
        model, settings_from(registry, config, settings | {"out": out}), registry, _no_progress
    )


def load(folder: Where, *, plugins: Iterable[object] = ()) -> Model:
    """The model in an output folder."""
    result = read_result(Path(folder), Registry(plugins))
    if result.model is None:
        raise InputError(f"The run in {folder} has no model, since its status is {result.status}.")
    return result.model


def _no_progress(task: str, done: int, total: int) -> None:
    pass


def _execute(run: Run) -> Result:
    if run.settings.out is not None:
        return run.execute(Path(run.settings.out))
    if run.settings.resume:
        raise InputError("To resume, give `out`: the folder of the run.")
    out = Path(tempfile.mkdtemp(prefix="lpcore-"))
    try:
        return run.execute(out)
    except BaseException:
        with contextlib.suppress(OSError):
            shutil.rmtree(out)
        raise


def run_search(
    space: str,
    model: Any,
    config: Where | None,
    given: Mapping[str, Any],
    registry: Registry,
    progress: Progress,
    on_trial: Callable[[Trial], None] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Result:
    settings = settings_from(registry, config, given, defaults)
    searches = chain.searches(space, settings)
    for idle in sorted(settings.set.keys() & chain.COMMANDS.keys() - {s.space for s in searches}):
        log.warning("The options of %s have no effect on `lpcore %s`.", idle, chain.COMMANDS[space])
    return _execute(Run(model, settings, registry, progress, on_trial, searches))


@frozen
class _OneRecipe:
    recipe: Recipe

    def search(self, study: Study) -> None:
        try:
            complete = study.layout.complete(self.recipe)
        except InputError as error:
            raise InputError(f"The recipe is for another model, or for other settings. {error}") from error
        if missing := complete.choices.keys() - self.recipe.choices.keys():
            log.warning("The recipe says nothing of %d sites, such as %s.", len(missing), min(missing))
        study.evaluate([complete])


def run_apply(
    path: Path,
    model: Any,
    config: Where | None,
    given: Mapping[str, Any],
    registry: Registry,
    progress: Progress,
    defaults: Mapping[str, Any] | None = None,
) -> Result:
    stored = read_recipe(path / folder.RECIPE if path.is_dir() else path)
    inherited = {**recipes.inherited_settings(stored, model, registry), **(defaults or {})}
    own = {} if config is None else read_config(Path(config), registry)
    settings = resolve(registry, inherited, own, given)
    recipes.check_named(settings, {name for name, value in {**own, **given}.items() if value is not None})
    searches = [chain.Search(space, _OneRecipe(recipe)) for space, recipe in stored.searches.items()]
    if settings.amount and "pruning" not in stored.searches:
        raise InputError("The recipe prunes nothing, so --ratio, --threshold and --sparsity have no meaning.")
    result = _execute(Run(model, settings, registry, progress, None, searches, stored))
    if result.details["best"]:
        made = read_recipe(result.folder / folder.RECIPE)
        if made.model_digest == stored.model_digest:
            log.info("The model is the same, byte for byte, as the one that the recipe came with.")
        elif made.source_digest == stored.source_digest:
            log.warning("The model differs from the recipe's own: the data, settings or versions are others.")
    return result
