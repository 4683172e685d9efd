"""Which searches a run is made of, and what each of them is told."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
from attrs import evolve, frozen

from lpcore.config.settings import Settings, flag
from lpcore.contracts import Progress, Strategy, Trial
from lpcore.descriptors import SPACE_SETTINGS, SpaceDescriptor
from lpcore.errors import InputError
from lpcore.output.recipes import StoredRecipe
from lpcore.registry import Registry

log = logging.getLogger("lpcore")

TIME_SHARE = 0.6  # of the budget that is left, for a search that another follows
LIMITS = ("max_loss", "min_metric", "max_latency", "max_size")
LAST_ONLY = ("holdout", "label_shift", "keep_frontier", "overwrite")
DEFAULTS: dict[str, Any] = {field.name: field.default for field in attrs.fields(Settings)}


@frozen
class Search:
    space: SpaceDescriptor
    strategy: Strategy | None = None
    """In place of the one that the settings name."""


@frozen
class Order:
    """What the caller asks for."""

    model: Any
    settings: Settings
    searches: Sequence[Search]
    registry: Registry
    progress: Progress = lambda task, done, total: None
    on_trial: Callable[[Trial], None] | None = None
    applied: StoredRecipe | None = None
    """The recipe that is being built again."""
    named: Any = None
    """What the caller gave, where `model` was located by that."""
    lent: Mapping[str, Path] | None = None
    """The companions that the run has gathered, for an earlier search."""
    shows_shares: bool = False
    """For an earlier search, whether the user stated the limit on the loss as a share."""


def searches(space: SpaceDescriptor, settings: Settings, registry: Registry) -> list[Search]:
    """The searches of a space's command, in order. Refuses settings that would have no effect on them."""
    if space.check:
        space.check(settings)
    added = [s for s in registry.spaces.values() if s != space and s.switch and getattr(settings, s.switch)]
    chain = [space, *added] if space.changes_weights else [*added, space]
    for name in (name for name in SPACE_SETTINGS if getattr(settings, name) != DEFAULTS[name]):
        if not any(name in each.settings for each in chain):
            command = next(other.command for other in registry.spaces.values() if name in other.settings)
            raise InputError(f"{flag(name)} is for `lpcore {command}`, and not for `lpcore {space.command}`.")
    for idle in sorted(settings.set.keys() & registry.spaces.keys() - {each.name for each in chain}):
        log.warning("The options of %s have no effect on `lpcore %s`.", idle, space.command)
    return list(map(Search, chain))


def settings_for(search: Search, order: Order) -> Settings:
    """The settings that are meant for one of several searches.

    The command's own search has the strategy, and the one that a switch added has the approach and the overrides.
    Only the first is trained for, and a search that hands its model to the added one keeps its own format.
    """
    space, settings, is_first = search.space, order.settings, search == order.searches[0]
    if len(order.searches) == 1:
        return settings
    is_added = space.switch is not None
    left = [name for name in SPACE_SETTINGS if name not in space.settings] + ["train_fn"] * (not is_first)
    left += ["strategy"] if is_added else ["sites", "approach"]
    if is_first and not is_added:
        is_own = any(
            a.name == settings.backend and space.serves(a) for a in order.registry.descriptors("adaptor")
        )
        left += [
            "via",
            "target",
            "timer",
            "device",
            "device_facts",
            *(["backend", "keep_routes"] if settings.via or not is_own else []),
        ]
    return evolve(settings, **{name: DEFAULTS[name] for name in left})


def settings_before(search: Search, order: Order, allowed_loss: float, seconds_left: float) -> Settings:
    """The settings of a search that another follows. The limits on latency and size hold only for the last."""
    settings = settings_for(search, order)
    share = 1 if settings.amount else search.space.loss_share
    limited = "latency" if settings.max_latency else "size"
    return evolve(
        settings,
        **{name: DEFAULTS[name] for name in (*LIMITS, *LAST_ONLY)},
        max_loss_abs=min(allowed_loss, allowed_loss * share) if math.isfinite(allowed_loss) else None,
        objective=limited if settings.objective == "accuracy" else settings.objective,
        timeout=max(TIME_SHARE * seconds_left, 0.001) if math.isfinite(seconds_left) else None,
        resume=True,
    )
