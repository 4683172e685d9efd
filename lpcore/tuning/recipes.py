"""Writes `recipe.json`, and reads one that may have come from anyone."""

import json
import shlex
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from lpcore import files, usercode
from lpcore.config import options
from lpcore.config.convert import convert, plain
from lpcore.config.settings import Settings, flag
from lpcore.contracts.space import Recipe
from lpcore.errors import InputError, describe
from lpcore.registry import Registry
from lpcore.tuning import folder, locations
from lpcore.tuning.identity import MAY_CHANGE
from lpcore.tuning.job import Job
from lpcore.tuning.journal import FORMAT_VERSION, check_version
from lpcore.tuning.verdict import Verdict

PYTHON_OBJECT = "<Python object>"
NOT_INHERITED = (*MAY_CHANGE, "holdout", "strategy")
PATHS = tuple(field.name for field in attrs.fields(Settings) if field.metadata.get("path"))


@attrs.frozen
class StoredRecipe:
    searches: Mapping[str, Recipe]
    """By space, in order."""
    settings: Mapping[str, Any]
    source: str | None
    """The path or name of the original."""
    source_digest: str | None
    model_digest: str | None
    trained: Path | None
    """The folder of its train stage's model, if that lies beside it unchanged."""
    place: Path
    """The folder that its paths start from."""
    version: int


def write_recipe(
    place: Path,
    job: Job,
    settings: Settings,
    registry: Registry,
    source_digest: str,
    earlier: Sequence[Mapping[str, Any]],
    verdict: Verdict,
    applied: StoredRecipe | None,
) -> None:
    if verdict.trial and verdict.built:
        found = verdict.trial.recipe
        if applied:  # knobs that are newer than the recipe keep their defaults, and stay out of it
            known = applied.searches[job.space].knobs
            found = Recipe(found.choices, {name: found.knobs[name] for name in found.knobs if name in known})
        converts = settings.via and not any(stage["kind"] == "convert" for stage in earlier)
        stages = [
            *earlier,
            *([{"kind": "convert", "to": settings.via}] if converts else []),
            {"kind": "search", "space": job.space} | plain(found),
        ]
        source = locations.stored_path(job.model, place) if job.model.is_absolute() else str(job.model)
        recipe = {
            "format_version": FORMAT_VERSION,
            "source": None if job.model.is_relative_to(job.work) else source,
            "source_digest": source_digest,
            "model_digest": verdict.built.digest,
            "settings": _portable(settings, place, registry),
            "stages": stages,
        }
        files.write_json(place / folder.RECIPE, recipe)


def _portable(settings: Settings, place: Path, registry: Registry) -> dict[str, Any]:
    """The settings that `apply` starts from. Python objects are only marked."""
    kept = {}
    for name, value in attrs.asdict(settings, recurse=False).items():
        if name in NOT_INHERITED or value is None:
            continue
        if name in PATHS and not isinstance(value, str | Path):
            value = PYTHON_OBJECT
        elif name in PATHS and locations.is_path(name, value):
            value = locations.stored_path(value, place)
        kept[name] = plain(locations.stored_options(value, place, registry) if name == "set" else value)
    return dict(json.loads(json.dumps(kept, default=str)))


def read_recipe(path: Path) -> StoredRecipe:
    try:
        stored = json.loads(path.read_bytes())
        check_version(stored, path)
        weights = [stage["weights"] for stage in stored["stages"] if stage["kind"] == "train"]
        places = [path.parent / folder.TRAINED, *path.parent.glob(f"{folder.STAGES}/*/{folder.TRAINED}")]
        searches = {
            stage["space"]: convert(
                {key: stage.get(key, {}) for key in ("choices", "knobs")}, Recipe, str(path)
            )
            for stage in stored["stages"]
            if stage["kind"] == "search"
        }
        if not searches:
            raise ValueError("it has no search stage")
        settings = convert(stored.get("settings", {}), Mapping[str, Any], f"{path}: settings")
        source = convert(stored.get("source"), str | None, f"{path}: source")
        digests = stored.get("source_digest"), stored.get("model_digest")
        trained = next((place for place in places if weights == [files.digest([place])]), None)
        return StoredRecipe(
            searches, settings, source, *digests, trained, path.parent, stored["format_version"]
        )
    except OSError as error:
        raise InputError(f"The recipe {path} cannot be read: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a recipe.json of lpcore's: {describe(error)}") from error


def inherited_settings(stored: StoredRecipe, model: Any, registry: Registry) -> dict[str, Any]:
    """What `apply` takes from a recipe. A recipe cannot allow code to run, or say where to write."""
    named = {name.replace("-", "_"): value for name, value in stored.settings.items()}
    kept = {name: value for name, value in named.items() if name not in NOT_INHERITED}
    for name in PATHS:
        if kept.get(name) != PYTHON_OBJECT and locations.is_path(name, kept.get(name)):
            kept[name] = locations.found_path(kept[name], stored.place)
    chosen = locations.found_options(kept.get("set", {}), stored.place, registry)
    if not _is_source(stored, model):
        chosen = options.without_model_files(chosen, registry)
    for owner, field in options.option_fields(registry):
        if field.metadata.get("runs_code"):
            kept.pop(field.name, None)
            for values in (values for key, values in chosen.items() if key.partition("@")[0] == owner):
                values.pop(field.name, None)
    if kept.get("train_fn") is not None and "pruning" not in stored.searches:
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


def check_named(settings: Settings, named: Container[str]) -> None:
    """Refuses the functions that come from a recipe, and that the user has not `named` too."""
    for name in (name for name in PATHS if name not in named):
        value = getattr(settings, name)
        # With a default in its place, another goal would be checked.
        if isinstance(value, str) and value == PYTHON_OBJECT:
            raise InputError(
                f"The recipe's run had a Python object as {flag(name)}. Give {flag(name)} again."
            )
        if usercode.split_reference(value):
            raise InputError(
                f"The recipe names code to run as {flag(name)}, and lpcore runs only code that you name. "
                f"If you trust it, add {flag(name)} {shlex.quote(value)}"
            )
