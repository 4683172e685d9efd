"""Builds a model again from its recipe, which may have come from anyone."""

import logging
import shlex
from collections.abc import Container
from pathlib import Path
from typing import Any

from attrs import frozen

from lpcore import usercode
from lpcore.config import options
from lpcore.config.resolve import PATHS, Layer, is_path, read_config, resolve
from lpcore.config.settings import Settings, flag
from lpcore.contracts import Recipe, Study
from lpcore.errors import InputError
from lpcore.output import folder, locations
from lpcore.output.recipes import NOT_INHERITED, PYTHON_OBJECT, StoredRecipe, read_recipe
from lpcore.registry import Registry
from lpcore.run.plan import Order, Search

log = logging.getLogger("lpcore")


@frozen
class _OneRecipe:
    recipe: Recipe
    unchanged: str | None

    def search(self, study: Study) -> None:
        known = {site.name for site in study.layout.sites}
        # A site that was left as it is need not be one any more.
        choices = {
            s: option for s, option in self.recipe.choices.items() if s in known or option != self.unchanged
        }
        try:
            complete = study.layout.complete(Recipe(choices or self.recipe.choices, self.recipe.knobs))
        except InputError as error:
            raise InputError(f"The recipe is for another model, or for other settings. {error}") from error
        if missing := complete.choices.keys() - self.recipe.choices.keys():
            log.warning("The recipe says nothing of %d sites, such as %s.", len(missing), min(missing))
        study.evaluate([complete])


def order(path: Path, model: Any, registry: Registry, config: Any, given: Layer, defaults: Layer) -> Order:
    """The order that builds a recipe, with the recipe's settings under the user's."""
    stored = read_recipe(path / folder.RECIPE if path.is_dir() else path)
    spaces = {name: registry.find("space", name) for name in stored.searches}
    searches = [
        Search(spaces[name], _OneRecipe(r, spaces[name].unchanged)) for name, r in stored.searches.items()
    ]
    own = {} if config is None else read_config(Path(config), registry)
    inherited = _inherited(stored, model, registry)
    if own.get("target") or given.get("target"):  # which takes the place of the recipe's device
        inherited.pop("device_facts", None)
    settings = resolve(registry, {**inherited, **defaults}, own, given)
    _check_named(settings, {name for name, value in {**own, **given}.items() if value is not None})
    if settings.amount and not any("planned" in search.space.settings for search in searches):
        raise InputError("The recipe prunes nothing, so --ratio, --threshold and --sparsity have no meaning.")
    return Order(model, settings, searches, registry, applied=stored)


def _inherited(stored: StoredRecipe, model: Any, registry: Registry) -> dict[str, Any]:
    """What `apply` takes from a recipe. A recipe cannot allow code to run, or say where to write."""
    named = {name.replace("-", "_"): value for name, value in stored.settings.items()}
    kept = {name: value for name, value in named.items() if name not in NOT_INHERITED}
    for name in PATHS:
        if kept.get(name) != PYTHON_OBJECT and is_path(name, kept.get(name)):
            kept[name] = locations.found_path(kept[name], stored.place)
    chosen = locations.found_options(kept.get("set", {}), stored.place, registry)
    if not _is_source(stored, model):
        chosen = options.without_model_files(chosen, registry)
    for owner, field in options.option_fields(registry):
        if field.metadata.get("runs_code"):
            kept.pop(field.name, None)
            for values in (values for key, values in chosen.items() if key.partition("@")[0] == owner):
                values.pop(field.name, None)
    if kept.get("train_fn") is not None and registry.find("space", next(iter(stored.searches))).trains_first:
        # The trained model lies beside the recipe, so the function is asked for only for other weights.
        kept |= {"train_fn": None, "approach": "qat"}
    if any([kept.pop("ratio", None), kept.pop("threshold", None)]):
        kept["planned"] = True
    return kept | {"set": chosen}


def _is_source(stored: StoredRecipe, model: Any) -> bool:
    if stored.source is None or not isinstance(model, str | Path):
        return False
    source = locations.found_path(stored.source, stored.place)
    return stored.source == str(model) or source == locations.found_path(str(model), Path())


def _check_named(settings: Settings, named: Container[str]) -> None:
    """Refuses the functions that come from a recipe, and that the user has not `named` too."""
    for name in (name for name in PATHS if name not in named):
        value = getattr(settings, name)
        # With a default in its place, another goal would be checked.
        if isinstance(value, str) and value == PYTHON_OBJECT:
            raise InputError(f"The recipe had a Python object as {flag(name)}. Give {flag(name)} again.")
        if usercode.split_reference(value):
            raise InputError(
                f"The recipe names code to run as {flag(name)}, and lpcore runs only code that you name. "
                f"If you trust it, add {flag(name)} {shlex.quote(value)}"
            )
