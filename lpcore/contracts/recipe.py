"""Recipes: what can be chosen about a model, and what the user says about that."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from types import MappingProxyType

from attrs import evolve, field, frozen

from lpcore.errors import unknown


def _read_only(mapping: Mapping[str, str]) -> Mapping[str, str]:
    return MappingProxyType(dict(mapping))


@frozen
class Site:
    """One place of choice."""

    name: str
    kind: str
    options: tuple[str, ...]
    """From mildest to strongest. The first leaves the site as it is, unless the site is `forced`."""
    forced: bool = False
    """The user ruled out leaving this site as it is."""


@frozen
class Knob:
    """A model-wide option."""

    name: str
    values: tuple[str, ...]
    """Likeliest first."""
    applies_to: tuple[str, ...] = ()
    """It matters only while some site takes one of these options. Empty when it always matters."""
    affects_cost: bool = False
    """Its values differ in speed or size, and not only in accuracy."""
    last_resort: bool = False
    """Its other values are slow to build and seldom better."""


@frozen(eq=False)
class Recipe:
    """An option for each site and a value for each knob. Immutable and hashable."""

    choices: Mapping[str, str] = field(converter=_read_only)
    knobs: Mapping[str, str] = field(factory=dict, converter=_read_only)

    @property
    def key(self) -> str:
        text = json.dumps([dict(self.choices), dict(self.knobs)], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def with_choices(self, choices: Mapping[str, str]) -> "Recipe":
        return Recipe({**self.choices, **choices}, self.knobs)

    def with_knobs(self, knobs: Mapping[str, str]) -> "Recipe":
        return Recipe(self.choices, {**self.knobs, **knobs})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and (self.choices, self.knobs) == (other.choices, other.knobs)

    def __hash__(self) -> int:
        return hash((frozenset(self.choices.items()), frozenset(self.knobs.items())))


@frozen
class Layout:
    """All that a strategy knows of a space."""

    sites: tuple[Site, ...]
    """In the order in which the model runs them."""
    knobs: tuple[Knob, ...] = ()
    presets: tuple[Recipe, ...] = ()
    """Whole-model recipes to start from, likeliest first. A study supplies one when a space has none."""
    rewrites: bool = False
    """Even the mildest recipe gives another model than the original, with the same outputs."""
    knows_damage: bool = False
    """Each of the space's `SiteCost`s has its `damage`."""
    builds_engines: bool = False
    """Its models may be compiled for many minutes when they first run, which is no hang."""

    @property
    def mildest(self) -> Recipe:
        return self.complete(Recipe({}))

    @property
    def strongest(self) -> Recipe:
        return self.complete(Recipe({site.name: site.options[-1] for site in self.sites}))

    def complete(self, recipe: Recipe) -> Recipe:
        """The one spelling of a recipe: gaps, and knobs that do not matter to it, take their first value."""
        choices = _filled("site", recipe.choices, {site.name: site.options for site in self.sites})
        knobs = _filled("knob", recipe.knobs, {knob.name: knob.values for knob in self.knobs})
        in_use = set(choices.values())
        idle = {k.name: k.values[0] for k in self.knobs if k.applies_to and in_use.isdisjoint(k.applies_to)}
        return Recipe(choices, knobs | idle)

    def within(self, overrides: Sequence["Override"]) -> "Layout":
        """The layout with only the options that the user's overrides allow. Later ones win."""
        sites = {site.name: site for site in self.sites}
        for rule in overrides:
            if not (chosen := [site for site in self.sites if rule.matches(site.name, site.kind)]):
                raise unknown("name in sites:", rule.name or rule.pattern or rule.op_type, sites)
            for site in chosen:
                if rule.knobs or not (options := tuple(o for o in site.options if o in rule.options)):
                    raise unknown(f"option of {site.name}:", [*rule.knobs, *rule.options][0], site.options)
                sites[site.name] = Site(site.name, site.kind, options, options[0] != site.options[0])

        def allowed(name: str, option: str) -> str:
            return option if option in sites[name].options else sites[name].options[-1]

        presets = (p.with_choices({n: allowed(n, o) for n, o in p.choices.items()}) for p in self.presets)
        return evolve(self, sites=tuple(sites.values()), presets=tuple(presets)) if overrides else self

    def changed(self, recipe: Recipe) -> list[str]:
        """The sites that a recipe does not leave as they are. A stored one lacks those that were added since."""
        return [
            s.name for s in self.sites if s.forced or recipe.choices.get(s.name) not in (None, s.options[0])
        ]


def _filled(what: str, given: Mapping[str, str], offered: Mapping[str, Sequence[str]]) -> dict[str, str]:
    for name, value in given.items():
        if name not in offered:
            raise unknown(what, name, offered)
        if value not in offered[name]:
            raise unknown(f"option of {what} {name!r}:", value, offered[name])
    return {name: given.get(name, values[0]) for name, values in offered.items()}


@frozen
class SiteCost:
    """What one site costs under one recipe."""

    bytes: float = 0.0
    macs: float = 0.0
    """Multiply-adds, counting those on 8-bit integers as half."""
    seconds: float = 0.0
    handover: Mapping[str, float] = field(factory=dict)
    """Seconds of conversion added, for each earlier site that feeds this one, if their options differ."""
    damage: float | None = None
    """The divergence that the site adds, where the space has measured that."""


@frozen
class Override:
    """The user's word on some sites. It selects those that match every selector given."""

    name: str | None = None
    pattern: str | None = None
    op_type: str | None = None
    options: tuple[str, ...] = ()
    """The only options that the sites may take."""
    knobs: Mapping[str, str] = field(factory=dict)
    """Knob values that hold at these sites, whatever the recipe says."""

    def matches(self, name: str, kind: str) -> bool:
        return (
            self.name in (None, name)
            and (self.pattern is None or fnmatchcase(name, self.pattern))
            and (self.op_type is None or self.op_type.lower() == kind.lower())
        )


@frozen
class Amount:
    """How much the user asks to remove. At most one is given, and then reaching it is enough."""

    ratio: float | None = None
    """The share of the multiply-adds."""
    threshold: float | None = None
    """The relative loss that each site may cause on its own."""
    sparsity: str | None = None
    """The share of weights to zero, as in "0.5", or how many to keep in each block, as in "2:4"."""
    planned: bool = False
    """A recipe that is being applied says how much."""

    def __bool__(self) -> bool:
        return self != Amount()
