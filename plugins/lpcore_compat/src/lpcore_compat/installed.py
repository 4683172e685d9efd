"""What the other plugins provide."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lpcore import InputError, Model, Registry, Runtime


def is_installed(module: str) -> bool:
    return any(plugin.module == module for plugin in Registry().plugins)


def load_model(model: Any, runtime: Runtime, options: Mapping[str, Mapping[str, Any]]) -> Model:
    source = Path(model) if isinstance(model, str | os.PathLike) else model
    if not (backends := Registry().accepting("adaptor", source)):
        name = source if isinstance(source, Path) else f"a {type(model).__name__}"
        raise InputError(f"No installed backend can load {name}. `lpcore plugins` lists what is installed.")
    own = backends[0].options and backends[0].options(**options.get(backends[0].name, {}))
    loaded: Model = backends[0].create(own).load(source, runtime)
    return loaded
