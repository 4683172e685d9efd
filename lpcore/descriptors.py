"""What hooks return: light announcements that import nothing until they are used."""

import importlib.util
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import attrs
from attrs import field, frozen
from attrs.validators import deep_iterable, in_, instance_of

from lpcore.errors import InputError, LpcoreError, describe

AMOUNTS = ("ratio", "threshold", "sparsity", "planned")
SPACE_SETTINGS = (*AMOUNTS, "percentile", "concurrency", "approach", "train_fn")


def option(
    default: Any, help: str, *, flag: bool = False, path: bool = False, runs_code: bool = False
) -> Any:
    """A field of an options class.

    With `flag`, it is also a CLI flag, a config key and a Python argument under its own name.
    With `path`, a value in a config file is looked for beside that file.
    With `runs_code`, it lets a file run code, so `apply` takes it only from the user, and never from a recipe.
    """
    return field(default=default, metadata={"help": help, "flag": flag, "path": path, "runs_code": runs_code})


def _check_options(_descriptor: object, _field: object, options: type | None) -> None:
    if options is not None and not attrs.has(options):
        raise TypeError(f"options must be an attrs class, not {options!r}")


@frozen
class Descriptor:
    """Announces a part, such as a strategy, a metric or an objective."""

    name: str = field(validator=instance_of(str))
    summary: str
    factory: Callable[..., Any] | str
    """A callable or "module:Name". It gets its hook's request, if any, and an instance of `options`, if any."""
    options: type | None = field(default=None, kw_only=True, validator=_check_options)
    needs: tuple[str, ...] = field(default=(), kw_only=True)
    """Top-level modules that must be installed."""

    @property
    def lacks(self) -> list[str]:
        return [module for module in self.needs if importlib.util.find_spec(module) is None]

    def create(self, options: object = None, *request: object) -> Any:
        """Makes the part."""
        if self.lacks:
            raise InputError(f"{self.name!r} needs {', '.join(self.lacks)}. Install it, then run again.")
        own = () if self.options is None else (options or self.options(),)
        return self.imported(self.factory)(*request, *own)

    def imported(self, target: Callable[..., Any] | str) -> Any:
        """The callable that a "module:Name" stands for."""
        try:
            return pkgutil.resolve_name(target) if isinstance(target, str) else target
        except (Exception, SystemExit) as error:
            raise LpcoreError(f"{self.name!r} could not be imported: {describe(error)}") from error


@frozen
class SourceDescriptor(Descriptor):
    """Announces a reader, a config format or a pool."""

    accepts: Callable[[Any], bool] = field(kw_only=True)
    """Says, without importing anything heavy, whether a `Path`, or a `PoolRequest`, is of its kind."""
    accepts_object: Callable[[Any, Any], bool] | None = field(default=None, kw_only=True)
    """Says whether a reader takes data that was given from Python, for the model of a `ReadRequest`."""


@frozen(kw_only=True)
class AdaptorDescriptor(SourceDescriptor):
    """Announces a backend. Its `accepts` is also asked about models in memory, and about what a function returns."""

    spaces: Mapping[str, type | None]
    """The spaces that it opens, each with the attrs class of its options."""
    targets: tuple[str, ...] = ("portable", "host")
    approaches: tuple[str, ...] = ("auto",)
    """With "qat" among them, its models are `Trainable`."""
    exports: tuple[str, ...] = ()
    """The suffixes, without their dot, of other backends' files that its models can be written as."""
    native: bool = False
    """It is the format's own runtime, and so the default where several backends take a model."""
    snippet: Callable[[str], str] | None = None
    """Given the name of a saved model, the lines of Python that load it without lpcore."""
    gpu_snippet: Callable[[str, str], str] | None = None
    """The same for a GPU target, which it is given too."""
    excels_with: tuple[str, ...] = ()
    """CPU flags, as Linux names them, with any of which it is often much faster than a format's own backend."""
    family: str | None = None
    """Backends of one family see a model alike, and otherwise than the rest, so only they convert and compete together.

    A family goes before the rest for a folder that it can run as it is, or convert as `--via` asks.
    """
    probe: Callable[..., Any] | str | None = None
    """Takes a `Call` to a device, and returns plain facts of the runtime there.

    They include its `name` and `version`, and as `gpus` any GPU targets that work. Its models must be `Travels`.
    """
    gpus: Callable[..., Any] | str | None = None
    """Returns the GPU targets which this machine can run."""


@frozen(kw_only=True)
class SpaceDescriptor(Descriptor):
    """Announces a space, which gets a command of its own. Its `summary` is that command's help."""

    factory: Callable[..., Any] | str = field(default="", kw_only=False)
    """Makes an `OpensSpace` for the models of `backends`. Not needed where only backends open the space."""
    command: str
    strategy: str
    """The default one."""
    timer: str = "in-process"
    backends: tuple[str, ...] = ()
    """Other plugins' backends, whose models `factory` serves."""
    report: Callable[[], Any] | str | None = None
    """Makes a `lpcore.report.SpaceReport`, which adds to the summary and the report."""
    settings: tuple[str, ...] = field(default=(), validator=deep_iterable(in_(SPACE_SETTINGS)))
    """Those of `SPACE_SETTINGS` that it acts on. The others are refused."""
    featured: tuple[str, ...] = ("max_loss", "objective", "metric", "timeout")
    """The settings and flags that a form shows first."""
    check: Callable[[Any], None] | None = None
    """Raises `InputError` for `Settings` that its command cannot act on."""
    switch: str | None = field(default=None, validator=in_((None, "quantize")))
    """The setting of lpcore's that adds this search to another space's command."""
    loss_share: float = 1.0
    """How much of the allowed loss it may use when another search follows."""
    changes_weights: bool = True
    """If not, it only chooses how a model is run: it needs no data, and comes after any other search."""
    trains_first: bool = False
    """A `train_fn` trains the model once, before the search. Otherwise the space gets that function."""
    least_memory: float = 1.0
    least_disk: float = 1.0
    """What it is sure to need, as multiples of the model's size. A run that has less is refused."""
    unchanged: str | None = None
    """The option that leaves a site as it is, which a `forced` site does not list."""

    def serves(self, backend: AdaptorDescriptor) -> bool:
        return self.name in backend.spaces or backend.name in self.backends


@frozen(kw_only=True)
class TimerDescriptor(Descriptor):
    """Announces a way to time models and to measure their memory."""

    targets: tuple[str, ...] = ()
    """The targets that it can time, beside those that this machine is."""
    joins_requests: bool = False
    """It makes batches of single requests itself, so the data is not read in large batches for throughput."""
    crosses: bool = False
    """It can time `Hosted` models beside others, as comparing backends takes."""
    connect: Callable[..., Any] | str | None = None
    """For a timer that times on the `--device`: makes a `Device` from a `DeviceRequest` and a `Progress`."""
    replaces: str | None = None
    """The timer in whose place it is used when there is a `--device`."""


@frozen(kw_only=True)
class CommandDescriptor(Descriptor):
    """Announces a command that is no space's."""

    settings: tuple[str, ...] = ()
    """The flags that its function takes as `**settings`, beside those of the plugins' options."""
    searches: bool = False
    """It may search any space, and so has the flags of them all."""
