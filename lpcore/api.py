"""The Python interface. Its keyword arguments are the CLI's flags, with underscores."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, cast

import attrs

from lpcore.config.resolve import settings_from
from lpcore.config.settings import Settings
from lpcore.contracts import Conversion, Converter, Model, Override, Trial
from lpcore.errors import InputError
from lpcore.registry import Registry
from lpcore.result import Result, read_result
from lpcore.run import apply as applying
from lpcore.run import loop, plan

Where = str | PathLike[str]
Quantity = str | float
P = ParamSpec("P")


def optimize(
    space: str, /, model: Any, *, config: Where | None = None, plugins: Iterable[object] = (),
    on_trial: Callable[[Trial], None] | None = None, data: Any = None, calib: Any = None, holdout: Any = None,
    calib_samples: int | None = None, batch_size: int | None = None, reader: str | None = None, metric: Any = None,
    eval_fn: Any = None, lower_is_better: bool | None = None, postprocess: Any = None, label_shift: int | None = None,
    max_loss: Quantity | None = None, max_loss_abs: float | None = None, min_metric: float | None = None,
    max_latency: Quantity | None = None, max_size: Quantity | None = None, confidence: Quantity | None = None,
    objective: str | None = None, ratio: Quantity | None = None, threshold: Quantity | None = None,
    sparsity: Quantity | None = None, percentile: Quantity | None = None, concurrency: int | None = None,
    quantize: bool | None = None, approach: str | None = None, train_fn: Any = None,
    backend: str | Sequence[str] | None = None, via: str | None = None, target: str | None = None,
    device: str | None = None, timer: str | None = None, threads: int | None = None,
    workers: int | None = None, scheduler: str | None = None, strategy: str | None = None,
    timeout: Quantity | None = None, max_trials: int | None = None, trial_timeout: Quantity | None = None,
    seed: int | None = None, out: Where | None = None, keep_frontier: bool | None = None,
    keep_routes: bool | None = None, resume: bool | None = None, overwrite: bool | None = None,
    set: Mapping[str, Any] | Sequence[str] | None = None,
    sites: Sequence[Override | Mapping[str, Any]] | None = None, **flags: Any,
) -> Result:  # fmt: skip
    """Search the installed space that `space` names, such as a plugin's. The rest is as for `tune`.

    `flags` are the plugins' options that have a flag of their own, such as `preprocess`.
    """
    given = {name: value for name, value in locals().items() if name in attrs.fields_dict(Settings)} | flags
    registry = Registry(plugins)
    settings = settings_from(registry, config, given)
    searches = plan.searches(registry.find("space", space), settings, registry)
    return loop.run(plan.Order(model, settings, searches, registry, on_trial=on_trial))


def _shows_settings_of(full: Callable[Concatenate[str, P], Result]) -> Callable[[Any], Callable[P, Result]]:
    """Spells a function's `**settings` out for editors and `help()`, as the keyword parameters of `full`."""
    fields = (field for field in attrs.fields(Settings) if "help" in field.metadata)
    manual = "\n".join(f"    {field.name}: {field.metadata['help']}" for field in fields)

    def spell_out(function: Any) -> Any:
        signature = inspect.signature(function)
        own = list(signature.parameters.values())[:-1] + list(inspect.signature(full).parameters.values())[2:]
        function.__signature__ = signature.replace(parameters=own)
        function.__doc__ = f"{inspect.getdoc(function)}\n\nSettings:\n{manual}"
        return function

    return spell_out


@_shows_settings_of(optimize)
def tune(model: Any, **settings: Any) -> Result:
    """Search for the best quantized model that is measured to be within the allowed loss.

    `model` is a path, a hub name or a framework's object, and is never changed. Every flag of `lpcore tune`
    is a keyword argument, with underscores. Without `out`, the output folder is a new temporary one.

    `config` names a file of settings, which the other arguments override. `plugins` takes plugin objects that
    are not installed, and `on_trial` a function that is called with each finished `Trial`.

    Bad input raises `InputError`. After Ctrl-C, the result's status is `interrupted`.
    """
    return optimize("quantization", model, **settings)


@_shows_settings_of(optimize)
def prune(model: Any, **settings: Any) -> Result:
    """Remove as many channels as `max_loss` allows. The arguments are as for `tune`.

    `ratio` or `threshold` fixes the amount instead. With `sparsity`, single weights are zeroed.
    """
    return optimize("pruning", model, **settings)


@_shows_settings_of(optimize)
def runtime(model: Any, **settings: Any) -> Result:
    """Search for runtime settings that are measured to beat the defaults. The arguments are as for `tune`.

    Without `data`, inputs are made up. With `quantize`, the model is quantized first.
    """
    return optimize("runtime", model, **settings)


def _after_recipe(_: Callable[P, Result]) -> Callable[[Any], Callable[Concatenate[Where, P], Result]]:
    return cast(Any, _shows_settings_of(optimize))  # type: ignore[no-any-return]


@_after_recipe(tune)
def apply(recipe: Where, model: Any, **settings: Any) -> Result:
    """Build a model from a `recipe.json`, or from the folder that holds one, and check the goal again.

    The data, goal and options are those of the recipe's run, unless settings override them.
    Code that the recipe names runs only if the settings name it too.
    """
    registry, on_trial = Registry(settings.pop("plugins", ())), settings.pop("on_trial", None)
    order = applying.order(Path(recipe), model, registry, settings.pop("config", None), settings, {})
    return loop.run(attrs.evolve(order, on_trial=on_trial))


def convert(
    model: Any, *, out: Where, data: Any = None, batch_size: int | None = None, reader: str | None = None,
    backend: str | None = None, threads: int | None = None, seed: int | None = None, overwrite: bool | None = None,
    config: Where | None = None, plugins: Iterable[object] = (), **flags: Any,
) -> Conversion:  # fmt: skip
    """Write a model as the kind of file that `out` names, checked against the model on `data`.

    Without `data`, inputs are made up. Raises `InputError`, and writes nothing, if no export matches.
    """
    given = {name: value for name, value in locals().items() if name in attrs.fields_dict(Settings)} | flags
    registry = Registry(plugins)
    converter: Converter = registry.descriptors("converter")[-1].create()
    return converter.write(model, settings_from(registry, config, given), registry, lambda *_: None)


def check_settings(space: str, settings: Settings, registry: Registry) -> None:
    """Raises `InputError` if a search of that space would refuse the settings, whatever its model and data."""
    plan.searches(registry.find("space", space), settings, registry)


def compose_yaml(path: Path) -> Any:
    """A file's `yaml.Node`s, which know their lines, within the limits of a config file. For config formats."""
    return Registry().find("config format", "yaml").create().compose(path)


def load(folder: Where, *, plugins: Iterable[object] = ()) -> Model:
    """Load the model in an output folder. Raises `InputError` if that run did not meet its goal."""
    result = read_result(Path(folder), Registry(plugins))
    if result.model is None:
        raise InputError(f"The run in {folder} has no model, since its status is {result.status}.")
    return result.model
