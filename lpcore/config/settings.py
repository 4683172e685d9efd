"""Every setting of a run. Flags, config keys and Python arguments all derive from this class."""

import itertools
import re
import shlex
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

from attrs import field, frozen

from lpcore.config import units
from lpcore.config.values import typed
from lpcore.contracts import Amount, DeviceFacts, Override
from lpcore.errors import InputError

DEFAULT_MAX_LOSS = 0.01
AUTO = "auto"
ROLES = ("data", "calib", "holdout")
"""The settings that name a source of data."""
ALTERNATIVES = (
    ("max_loss", "max_loss_abs"),
    ("resume", "overwrite"),
    ("eval_fn", "metric"),
    ("workers", "scheduler"),
    *itertools.combinations(("ratio", "threshold", "sparsity"), 2),
)
"""A flag for one of a pair overrides a file's word on the other."""
EXCLUSIVE = (*ALTERNATIVES, ("eval_fn", "holdout"), ("eval_fn", "postprocess"))
BUDGETS = ("timeout", "max_trials", "trial_timeout", "workers", "scheduler")
MAY_CHANGE = (*BUDGETS, "out", "keep_frontier", "keep_routes", "resume", "overwrite", "device")
"""The settings that a resumed run may have otherwise than before."""
FUNCTIONS = ("metric", "eval_fn", "postprocess", "train_fn")
OVERRIDE_KEYS = ("name", "pattern", "op_type", "options", "knobs")


def _setting(default: Any, group: str, metavar: str, help: str, **metadata: Any) -> Any:
    return field(default=default, metadata={"group": group, "metavar": metavar, "help": help, **metadata})


def _overrides(entries: Any, where: str) -> tuple[Override, ...]:
    """Reads `sites`. In a file, `option` may stand for `options`, and knobs stand beside the selectors."""
    overrides = []
    for number, entry in enumerate(entries if isinstance(entries, list | tuple) else [entries], 1):
        place = f"{where}[{number}]"
        if isinstance(entry, Mapping):
            entry = {"options" if key == "option" else key: value for key, value in entry.items()}
            knobs = {key: entry.pop(key) for key in list(entry) if key not in OVERRIDE_KEYS}
            entry = {"knobs": knobs} | entry
        override = typed(entry, Override, place)
        if not (override.name or override.pattern or override.op_type):
            raise InputError(f"{place} selects no site. Give it a name, a pattern or an op_type.")
        if not (override.options or override.knobs):
            raise InputError(f"{place} changes nothing. Give it an option, such as `option: float`.")
        overrides.append(override)
    return tuple(overrides)


def _name(value: Any, where: str) -> str:
    return str(typed(value, str, where)).lower()


def _names(value: Any, where: str) -> str:
    """Names with commas between them, from such a text or from a list."""
    listed = typed(value.split(",") if isinstance(value, str) else value, tuple[str, ...], where)
    names = dict.fromkeys(filter(None, map(str.strip, listed)))
    if not names or (AUTO in names and len(names) > 1):
        raise InputError(
            f"{where} must be {AUTO} alone, or names with commas between them, not {value!r:.80}."
        )
    return ",".join(names)


def _command(value: Any, where: str) -> str:
    command: str = typed(value, str, where)
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"{where} cannot be split into words: {error}.") from error
    if not words or (len(words) == 1 and re.fullmatch(r"(?i)(cpu|gpu|cuda|mps|tensorrt)(:\d+)?", words[0])):
        raise InputError(
            f'{where} is a command that starts Python on another machine, such as "ssh pi@board python3", '
            f"and not {command!r}. For a GPU, use --target cuda."
        )
    return command


def _at_least(least: int) -> Callable[[Any, str], int]:
    def parse(value: Any, where: str) -> int:
        number: int = typed(value, int, where)
        if number < least:
            raise InputError(f"{where} must be at least {least}, not {number}.")
        return number

    return parse


@frozen(kw_only=True)
class Settings:
    # fmt: off
    data: Any = _setting(None, "Data", "SOURCE",
        "Data to measure accuracy on: a file, a folder or FILE.py:FUNCTION.", path=True)
    calib: Any = _setting(None, "Data", "SOURCE",
        "Data to calibrate on. Default: a part of --data, which is then not scored.", path=True)
    holdout: Any = _setting(None, "Data", "SOURCE", "Data that only the winner is scored on.", path=True)
    calib_samples: int | None = _setting(None, "Data", "N",
        "Samples to calibrate on. Default: all of --calib, or a quarter of --data, up to 128.", parse=_at_least(1))
    batch_size: int | None = _setting(None, "Data", "N",
        "Default: 1, or 32 for throughput, or the size that the model fixes.", parse=_at_least(1))
    reader: str | None = _setting(None, "Data", "NAME", "Which reader, where several know a file.")
    metric: Any = _setting(None, "Accuracy", "NAME", "A name or FILE.py:FUNCTION. Default: top1 for a classifier "
        "with labels, closeness without labels.", path=True)
    eval_fn: Any = _setting(None, "Accuracy", "FILE.py:FUNCTION",
        "Scores a model, in place of --data and --metric.", path=True)
    lower_is_better: bool = _setting(False, "Accuracy", "", "For an --eval-fn or a function as --metric.")
    postprocess: Any = _setting(None, "Accuracy", "FILE.py:FUNCTION",
        "Changes the outputs before the metric sees them.", path=True)
    label_shift: int = _setting(0, "Accuracy", "N", "Added to every label.")
    max_loss: float | None = _setting(None, "Goal", "1%",
        "Allowed loss, relative to the original's metric. Default: 1%.", parse=units.share)
    max_loss_abs: float | None = _setting(None, "Goal", "X", "Allowed loss, in the metric's units.")
    min_metric: float | None = _setting(None, "Goal", "X", "The worst value that the metric may have.")
    max_latency: float | None = _setting(None, "Goal", "20ms",
        "Limit on the time for one batch.", parse=units.milliseconds)
    max_size: int | None = _setting(None, "Goal", "100kB", "Limit on the size on disk.", parse=units.byte_count)
    confidence: float | None = _setting(None, "Goal", "0.95",
        "Pass only if the loss is within the limit at this confidence.", parse=units.share)
    objective: str = _setting("latency", "Goal", "NAME",
        "latency (default), throughput, size, memory, accuracy, or a plugin's.")
    ratio: float | None = _setting(None, "Goal", "50%", "The share of multiply-adds to remove.", parse=units.part)
    threshold: float | None = _setting(None, "Goal", "1%", "The relative loss that each group of channels may cause "
        "alone. It does not bound the total.", parse=units.part)
    sparsity: str | None = _setting(None, "Goal", "50%|2:4",
        "Zero single weights, and remove no channels.", parse=units.sparsity)
    percentile: float | None = _setting(None, "Goal", "95", "The percentile of latency to optimise or bound. "
        "Default: the mean, or 95 for throughput.", parse=units.percentile)
    concurrency: int | None = _setting(None, "Goal", "N",
        "Measure latency with this many requests in flight.", parse=_at_least(1))
    quantize: bool = _setting(False, "Search", "", "Quantize too, under the same bound on the loss.")
    approach: str = _setting("auto", "Search", "NAME",
        "auto (default), static, dynamic, weight-only, qat, or a backend's own.", parse=_name)
    train_fn: Any = _setting(None, "Search", "FILE.py:FUNCTION",
        "Trains the model that it is given: between a search's steps, or else for --approach qat.", path=True)
    backend: str | None = _setting(None, "Search", "auto|NAME",
        "Which backend runs the model: a name, several with commas between, or auto to try all and keep the best. "
        "Default: the format's own.", parse=_names)
    via: str | None = _setting(None, "Search", "onnx", "Convert the model first, and tune the result.")
    target: str = _setting("portable", "Search", "NAME", "What will run the model: portable (default), host, "
        "arm64, integer-only, cuda, tensorrt, webgpu, or a backend's own.", parse=_name)
    device: str | None = _setting(None, "Search", "COMMAND", "Starts Python on the machine that will run the model, "
        'as in "ssh pi@board python3". Models are timed there, and the default target is that machine.', parse=_command)
    timer: str | None = _setting(None, "Search", "NAME", "How models are timed. Default: the command's own.")
    threads: int | None = _setting(None, "Search", "N",
        "Threads that the model will run on, and is timed on. Default: all physical cores.", parse=_at_least(1))
    workers: int | None = _setting(None, "Search", "N", "Processes that share each evaluation.", parse=_at_least(1))
    scheduler: str | None = _setting(None, "Search", "tcp://HOST:PORT",
        "A Dask cluster whose workers share each evaluation.")
    strategy: str | None = _setting(None, "Search", "NAME", "How to search. Default: the command's own.")
    timeout: float | None = _setting(None, "Search", "SECONDS",
        "Wall-clock budget, which the search may use to improve its result.", parse=units.seconds)
    max_trials: int = _setting(100, "Search", "N", "Most full evaluations. Default: 100.", parse=_at_least(1))
    trial_timeout: float | None = _setting(None, "Search", "SECONDS",
        "A trial that shows no progress for this long has hung.", parse=units.seconds)
    seed: int = _setting(0, "Search", "N", "Seeds every random choice. Default: 0.", parse=_at_least(0))
    out: str | None = _setting(None, "Output", "DIR", "The output folder. Default: lpcore-out.", path=True)
    keep_frontier: bool = _setting(False, "Output", "",
        "Also save each model that no other beats on both loss and gain.")
    keep_routes: bool = _setting(False, "Output", "",
        "With several backends, search them all to the end, and save the best model of each.")
    resume: bool = _setting(False, "Output", "", "Go on with the run in --out.")
    overwrite: bool = _setting(False, "Output", "", "Replace the run in --out, once this one is complete.")
    # fmt: on
    set: Mapping[str, Mapping[str, Any]] = field(factory=dict)
    """Options of plugins and spaces, by owner and option."""
    planned: bool = False
    """Set by `apply` in place of a ratio or a threshold, since the user may have edited the plan."""
    device_facts: DeviceFacts | None = None
    """Set by a run that has a `device`, and by `apply`, which builds for that device again without reaching it."""
    sites: tuple[Override, ...] = field(default=(), metadata={"parse": _overrides})

    def __attrs_post_init__(self) -> None:
        for one, other in EXCLUSIVE:
            if all(value is not None and value is not False for value in attrgetter(one, other)(self)):
                raise InputError(f"{flag(one)} and {flag(other)} cannot be used together. Give one of them.")
        if self.confidence is not None and self.confidence <= 0.5:
            raise InputError(f"--confidence must be between 0.5 and 1, not {self.confidence}.")
        if self.train_fn is not None and self.approach not in ("auto", "qat"):
            raise InputError(f"--train-fn is for --approach qat, and not for {self.approach}.")
        if self.objective == "accuracy" and self.max_latency is None and self.max_size is None:
            raise InputError("--objective accuracy needs a limit: give --max-latency or --max-size.")

    @property
    def trains(self) -> bool:
        return self.approach == "qat" or self.train_fn is not None

    @property
    def amount(self) -> Amount:
        return Amount(self.ratio, self.threshold, self.sparsity, self.planned)

    @property
    def relative_loss(self) -> float | None:
        """The relative limit. Its default gives way to any other limit on accuracy, and to a fixed amount."""
        is_stated = (self.max_loss, self.max_loss_abs, self.min_metric) != (None, None, None)
        lapses = is_stated or self.objective == "accuracy" or self.amount
        return self.max_loss if lapses else DEFAULT_MAX_LOSS


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
