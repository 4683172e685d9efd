"""What every backend's space of runtime settings does alike."""

from collections.abc import Mapping
from typing import Any

import attrs

from lpcore import Layout, Recipe, SpaceRequest
from lpcore.quantization import QuantizationOptions


def for_quantizing(request: SpaceRequest) -> SpaceRequest:
    """Returns the request for the quantization space that builds a model's `int8` form."""
    return attrs.evolve(
        request, kind="quantization", resources=frozenset({"seconds"}), options=QuantizationOptions()
    )


def description(
    layout: Layout, recipe: Recipe, settings: attrs.AttrsInstance, snippet: str, skipped: Mapping[str, str]
) -> dict[str, Any]:
    """Returns what `result.json` says of a recipe. `skipped` has the reason for each setting that was left out."""
    return {
        "settings": attrs.asdict(settings),
        "changed": {name: recipe.choices[name] for name in layout.changed(recipe)},
        "int8": recipe.choices.get("int8") == "on",
        "snippet": snippet,
        "skipped": skipped,
    }
