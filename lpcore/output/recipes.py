"""The form of `recipe.json`, which may have come from anyone."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from lpcore import files
from lpcore.config.resolve import PATHS, is_path
from lpcore.config.settings import MAY_CHANGE, Settings
from lpcore.config.values import plain, typed
from lpcore.contracts import Recipe
from lpcore.errors import InputError, describe
from lpcore.output import folder, locations
from lpcore.output.journal import check_version
from lpcore.registry import Registry

PYTHON_OBJECT = "<Python object>"
NOT_INHERITED = (*MAY_CHANGE, "holdout", "strategy")


@attrs.frozen
class StoredRecipe:
    searches: Mapping[str, Recipe]
    """By space, in order."""
    stages: Sequence[Mapping[str, Any]]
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


def portable_settings(settings: Settings, place: Path, registry: Registry) -> dict[str, Any]:
    """The settings that `apply` starts from. Python objects are only marked."""
    kept = {}
    for name, value in attrs.asdict(settings, recurse=False).items():
        if name in NOT_INHERITED or value is None:
            continue
        if name in PATHS and not isinstance(value, str | Path):
            value = PYTHON_OBJECT
        elif name in PATHS and is_path(name, value):
            value = locations.stored_path(value, place)
        kept[name] = plain(locations.stored_options(value, place, registry) if name == "set" else value)
    return dict(json.loads(json.dumps(kept, default=str)))


def read_recipe(path: Path) -> StoredRecipe:
    try:
        stored = json.loads(path.read_bytes())
        check_version(stored, path)
        weights = [stage["weights"] for stage in stored["stages"] if stage["kind"] == "train"]
        places = [path.parent / folder.TRAINED, *path.parent.glob(f"{folder.STAGES}/*/{folder.TRAINED}")]
        found = {s["space"]: s for s in stored["stages"] if s["kind"] == "search"}
        parts = {space: {key: s.get(key, {}) for key in ("choices", "knobs")} for space, s in found.items()}
        searches = typed(parts, Mapping[str, Recipe], str(path))
        if not searches:
            raise ValueError("it has no search stage")
        settings = typed(stored.get("settings", {}), Mapping[str, Any], f"{path}: settings")
        source = typed(stored.get("source"), str | None, f"{path}: source")
        digests = stored.get("source_digest"), stored.get("model_digest")
        trained = next((place for place in places if weights == [files.digest([place])]), None)
        stages, version = stored["stages"], stored["format_version"]
        return StoredRecipe(searches, stages, settings, source, *digests, trained, path.parent, version)
    except OSError as error:
        raise InputError(f"The recipe {path} cannot be read: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a recipe.json of lpcore's: {describe(error)}") from error
