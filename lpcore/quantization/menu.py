"""Which options each layer is offered, and which whole-model recipes are worth a start."""

import difflib
from collections.abc import Mapping, Sequence

from attrs import evolve

from lpcore import GPU_TARGETS, InputError, Knob, Override, Recipe, Site, SpaceRequest
from lpcore.errors import unknown
from lpcore.numerics.ranges import METHODS
from lpcore.quantization.shim import INTEGER_OPTIONS, OPTIONS, Layer, Quantizable

STORAGE_OPTIONS = ("float16", "weight-only", "int4")
ROUNDED = ("weight-only", "dynamic", "static")
KNOBS = (
    Knob("calibration", METHODS, ("static",)),
    Knob("granularity", ("per_channel", "per_tensor"), ROUNDED, last_resort=True),
    Knob("weight_scheme", ("symmetric", "asymmetric"), (*ROUNDED, "int4"), last_resort=True),
    Knob("activation_scheme", ("asymmetric", "symmetric"), ("static",), last_resort=True),
)
# For each preset, the options that a layer takes, in order of preference.
PRESETS = {
    "static": ("static", "dynamic", "weight-only", "half", "bfloat16"),
    "dynamic": ("dynamic", "static", "weight-only", "half"),
    "half": ("half", "bfloat16"),
    "bfloat16": ("bfloat16",),
    "weight-only": ("weight-only",),
    "int4": ("int4", "weight-only", "dynamic", "static"),
    "float16": ("float16",),
}
NEGLIGIBLE_WORK = 0.03
INTEGER_ONLY = "integer-only"  # the target that has no float arithmetic


def knobs(request: SpaceRequest) -> list[Knob]:
    pinned = {knob.name: getattr(request.options, knob.name) for knob in KNOBS}
    return [evolve(knob, values=(pinned[knob.name],)) if pinned[knob.name] else knob for knob in KNOBS]


def wanted(request: SpaceRequest) -> tuple[str, ...]:
    """The options that serve the approach and the goal."""
    if request.target == INTEGER_ONLY:
        if request.approach in ("dynamic", "weight-only"):
            raise InputError(
                f"--approach {request.approach} computes in float, which --target {INTEGER_ONLY} rules out. "
                "Leave out one of them."
            )
        if not request.calibration:
            raise InputError(f"--target {INTEGER_ONLY} needs data to calibrate on. Give --calib.")
        return ("static",)
    if request.approach in ("static", "qat") and not request.calibration:
        raise InputError(f"--approach {request.approach} needs data to calibrate on. Give --calib.")
    if request.target in GPU_TARGETS and request.approach in ("auto", *INTEGER_OPTIONS):
        return _for_gpus(request)
    if request.approach == "weight-only":
        return STORAGE_OPTIONS
    if request.approach != "auto":
        return INTEGER_OPTIONS if request.approach == "qat" else (request.approach,)
    integer = INTEGER_OPTIONS if request.calibration else ("dynamic",)
    by_resource = {"seconds": (*integer, "bfloat16"), "bytes": STORAGE_OPTIONS, "memory": (*integer, "int4")}
    return tuple(option for option in OPTIONS if any(option in by_resource[r] for r in request.resources))


def _for_gpus(request: SpaceRequest) -> tuple[str, ...]:
    """The options for a GPU: narrow arithmetic, which saves time, size and memory alike."""
    integer = INTEGER_OPTIONS if request.approach == "auto" else (request.approach,)
    return ("bfloat16", "half", *(option for option in integer if request.calibration or option != "static"))


def offers(backend: Quantizable, request: SpaceRequest) -> dict[str, tuple[str, ...]]:
    """Each layer's options, from mildest to strongest, after the user's overrides."""
    serving, offered = wanted(request), {}
    for layer in backend.layers:
        options = {option for option in layer.options if option in serving}
        # A layer with no integer kernel can still be stored in 8 bits, at no cost in speed.
        offered[layer.name] = {"float"} | (options or {"weight-only"} & set(layer.options))
    for override in request.overrides:
        for layer in _selected(override, backend):
            if override.options:
                usable = {"float", *layer.options} - (set() if request.calibration else {"static"})
                offered[layer.name] = usable.intersection(override.options) or {"float"}
    is_lacking = not any(request.approach in layer.options for layer in backend.layers)
    if request.target in GPU_TARGETS and request.approach in INTEGER_OPTIONS and is_lacking:
        raise InputError(
            f"No layer has a {request.approach} form for --target {request.target}. Leave out --approach."
        )
    if request.target == INTEGER_ONLY:
        return _only_static(backend, offered)
    return {name: tuple(sorted(options, key=OPTIONS.index)) for name, options in offered.items()}


def _only_static(backend: Quantizable, offered: Mapping[str, set[str]]) -> dict[str, tuple[str, ...]]:
    obstacles = dict(backend.skipped)
    for layer in (layer for layer in backend.layers if "static" not in offered[layer.name]):
        reason = "an override rules it out" if "static" in layer.options else "it has no static integer form"
        obstacles[layer.name] = layer.kind, reason
    if obstacles:
        raise not_integer(obstacles)
    return dict.fromkeys(offered, ("static",))


def _listed(operators: Mapping[str, tuple[str, str]]) -> str:
    """A line for each kind and reason."""
    alike: dict[tuple[str, str], list[str]] = {}
    for name, cause in operators.items():
        alike.setdefault(cause, []).append(name)
    return "".join(
        f"\n  {kind} ({names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}): {reason}."
        for (kind, reason), names in alike.items()
    )


def not_integer(obstacles: Mapping[str, tuple[str, str]]) -> InputError:
    """The error for operators that would stay in float, given the kind and the reason of each."""
    return InputError(
        f"--target {INTEGER_ONLY} allows no float operator, and these would remain:{_listed(obstacles)}\n"
        "Replace them in the model, or leave out --target to keep them in float."
    )


def nothing_to_quantize(skipped: Mapping[str, tuple[str, str]]) -> InputError:
    """The error for a model without float weights, given the kind and the reason of each of its operators."""
    found = f" Its operators are:{_listed(skipped)}" if skipped else ""
    return InputError(f"The model has no weights that this backend can quantize.{found}")


def _selected(override: Override, backend: Quantizable) -> list[Layer]:
    selector = ", ".join(
        f"{key} {getattr(override, key)!r}"
        for key in ("name", "pattern", "op_type")
        if getattr(override, key)
    )
    known = {knob.name: knob.values for knob in KNOBS}
    for option in set(override.options) - set(OPTIONS):
        raise unknown("option in sites:", option, OPTIONS)
    for name, value in override.knobs.items():
        if name not in known:
            raise unknown("key in sites:", name, [*known, "name", "pattern", "op_type", "option"])
        if value not in known[name]:
            raise unknown(f"{name} in sites:", value, known[name])
    kinds = {layer.name: layer.kind for layer in backend.layers} | {
        n: k for n, (k, _) in backend.skipped.items()
    }
    if not any(override.matches(name, kind) for name, kind in kinds.items()):
        examples = ", ".join(f"{name} ({kind})" for name, kind in list(kinds.items())[:8])
        nearest = difflib.get_close_matches(override.name or "", kinds, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise InputError(f"The override for {selector} matches no site.{hint} The sites include: {examples}.")
    layers = [layer for layer in backend.layers if override.matches(layer.name, layer.kind)]
    possible = {"float", *(option for layer in layers for option in layer.options)}
    if override.options and possible.isdisjoint(override.options):
        raise InputError(
            f"No site with {selector} can be {override.options[0]}, only: {', '.join(sorted(possible))}."
        )
    return layers


def presets(
    sites: Sequence[Site], layers: Mapping[str, Layer], macs: Mapping[str, float], request: SpaceRequest
) -> tuple[Recipe, ...]:
    offered = {option for site in sites for option in site.options}
    names = [name for name in PRESETS if name in wanted(request) and name in offered] or ["static"]
    if {"static", "dynamic"} <= set(names):
        # Run-time ranges cost a matrix product next to nothing and suit it better, so they go first where
        # such layers do most of the work. Where they do next to none, the two presets are one.
        share = sum(macs[site.name] for site in sites if "dynamic" in site.options) / (
            sum(macs.values()) or 1
        )
        names[:2] = (
            ["dynamic", "static"] if share > 0.5 else ["static", "dynamic"][: 1 + (share > NEGLIGIBLE_WORK)]
        )

    def choice(site: Site, preset: str) -> str:
        if preset == "static" and layers[site.name].rounds_answer:
            preset = "dynamic"
        return next((option for option in PRESETS[preset] if option in site.options), site.options[0])

    return tuple(Recipe({site.name: choice(site, name) for site in sites}) for name in names)
