"""Chooses how images are prepared: by a preset or a Hugging Face processor, the options and the model's shape."""

from pathlib import Path
from typing import TypeVar

from attrs import evolve

from lpcore import InputError, TensorSpec
from lpcore_tasks import specs
from lpcore_tasks.files import logger
from lpcore_tasks.images import processor
from lpcore_tasks.images.geometry import MAX_PIXELS, Geometry
from lpcore_tasks.images.preprocessing import MODES, PRESETS, Preparer, Preprocessing
from lpcore_tasks.images.processor_classes import NotReproducedError, reproduced
from lpcore_tasks.images.processor_config import CONFIG, FILES, TIMM, ProcessorConfig, processor_config
from lpcore_tasks.options import ImageOptions

OVERRIDES = ("fit", "size", "resize", "interpolation", "scale", "mean", "std", "channels")

_Settings = TypeVar("_Settings", Geometry, Preprocessing)


def processor_source(options: ImageOptions) -> str | None:
    """`--preprocess`, if it names Hugging Face files. A bare word is not worth asking the hub about."""
    choice = options.preprocess
    if not choice or _preset(choice):
        return None
    return choice if "/" in choice or Path(choice).expanduser().exists() else None


def preparer_for(spec: TensorSpec, model_path: Path, options: ImageOptions) -> Preparer:
    choice, source = options.preprocess, processor_source(options)
    if choice and (preset := _preset(choice)):
        return _fitted(preset, spec, options)
    config = processor_config(source, model_path) if source or not choice else None
    needs_none = not choice and ("float" not in spec.dtype or options.scale or options.mean or options.std)
    if config and not (needs_none and config.name == TIMM):
        return _for_processor(config, spec, options)
    if needs_none:
        return _fitted(PRESETS["unit"], spec, options)
    problem = (
        f"{choice!r} is no preset, and has no {CONFIG}" if choice else "Nothing tells how to prepare images"
    )
    raise InputError(f"{problem}. Give --preprocess one of {', '.join(PRESETS)}, or the model's {CONFIG}.")


def _preset(choice: str) -> Preprocessing | None:
    path = Path(choice).expanduser()
    # A preset's name arrives as a path where a folder of data has that name too.
    is_word = path.name == choice or (path.is_dir() and not any((path / name).exists() for name in FILES))
    return PRESETS.get(path.name.lower()) if is_word else None


def _for_processor(config: ProcessorConfig, spec: TensorSpec, options: ImageOptions) -> Preparer:
    """The processor of transformers, unless it is absent or something must differ from what it does."""
    layout, fixed = _shape(spec, options)
    instead = "Give --preprocess a preset, or prepare the images with --data FILE.py:FUNCTION"
    if changed := [name for name in OVERRIDES if getattr(options, name) not in (None, ())]:
        obstacle = (
            f"That cannot be combined with the option {changed[0]}. Leave it out, or start from a preset"
        )
    elif "float" not in spec.dtype:
        obstacle = f"That gives floats, and the model's input is {spec}. {instead}"
    else:
        try:
            own = processor.load(config, layout, MODES.get(fixed[0] or 3, "RGB"))
        except processor.UnavailableError as error:
            obstacle = str(error)
        else:
            misfits = [
                shape
                for shape in own.shapes()
                if any(wanted not in (None, side) for wanted, side in zip(fixed, shape, strict=True))
            ]
            if not misfits:
                return own
            obstacle = (
                f"That gives {list(misfits[0])}, and the model's input is {spec}. Check that it is this "
                f"model's processor. {instead}"
            )
    try:
        base = reproduced(config)
    except NotReproducedError as error:
        raise InputError(f"{config.path}: only transformers can run {error}. {obstacle}.") from error
    fitted, made = _fitted(base, spec, options), base.geometry
    if not (options.size or options.fit) and (fitted.geometry.fit, fitted.geometry.size) != (
        made.fit,
        made.size,
    ):
        logger.warning(
            "The model's input %s has a fixed size that %s does not produce, so images are brought to the "
            "model's size instead. Check that it is this model's processor, and resize alike when you deploy.",
            spec,
            config.path,
        )
    return fitted


def _fitted(base: Preprocessing, spec: TensorSpec, options: ImageOptions) -> Preprocessing:
    layout, (channels, height, width) = _shape(spec, options)
    geometry = _overridden(base.geometry, options, "fit", "interpolation")
    size = (options.size[0], options.size[-1]) if options.size else geometry.size
    if height and width:
        if options.size and size != (height, width):
            raise InputError(
                f"The size {list(options.size)} does not fit the model's input {spec}. Leave it out."
            )
        size = (height, width)
        geometry = evolve(geometry, fit="stretch") if geometry.fit == "keep" else geometry
    geometry = evolve(geometry, size=size)
    if options.resize and size:
        share = min(size) / options.resize
        geometry = evolve(geometry, crop_share=(share, share), spares_prescaled=False)
    if size and size[0] * size[1] / min(*geometry.crop_share, 1) ** 2 > MAX_PIXELS:
        raise InputError(f"Images would be resized to over {MAX_PIXELS:,} pixels. Lower size or resize.")

    if "float" not in spec.dtype:  # such a model normalises by itself, and int8 only shifts the levels
        base = evolve(base, scale=1, mean=(128 if spec.dtype == "int8" else 0,), std=(1,))
    chosen, channels = _overridden(base, options, "scale", "mean", "std", "channels"), channels or 3
    if channels not in MODES or {len(chosen.mean), len(chosen.std)} - {1, channels}:
        raise InputError(
            f"The model's input {spec} has {channels} channels, which this preprocessing does not "
            "fit. Choose --preprocess unit or raw, and set a mean and std for that many."
        )
    return evolve(chosen, geometry=geometry, layout=layout, mode=MODES[channels])


def _overridden(settings: _Settings, options: ImageOptions, *names: str) -> _Settings:
    return evolve(
        settings, **{name: value for name in names if (value := getattr(options, name)) not in (None, ())}
    )


def _shape(spec: TensorSpec, options: ImageOptions) -> tuple[str, list[int | None]]:
    """The layout, and the channels, height and width where the model fixes them."""
    layout = options.layout or _layout(spec)
    return layout, [specs.fixed(spec, axis) for axis in ((1, 2, 3) if layout == "nchw" else (3, 1, 2))]


def _layout(spec: TensorSpec) -> str:
    for count in MODES:
        if count in (specs.fixed(spec, 1), specs.fixed(spec, 3)):
            return "nchw" if specs.fixed(spec, 1) == count else "nhwc"
    raise InputError(
        f"The shape of the input {spec} does not tell where the channels are. "
        "Set the reader's layout, as in --set images.layout=nchw."
    )
