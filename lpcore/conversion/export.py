"""Tries a model's export routes in turn, and keeps the first file that matches the model."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from lpcore import Arrays, Batch, Conversion, Exports, InputError, Model, Progress
from lpcore.conversion.variations import export_example, variations, with_other_integers
from lpcore.data.binding import fixed_batch_size, forward, made_up, pieces
from lpcore.errors import describe
from lpcore.numerics import SAME_OUTPUT, relative_error

log = logging.getLogger("lpcore")

MADE_UP_EXAMPLES = 3


class _Mismatch(Exception):
    pass


def _shapes(inputs: Arrays) -> str:
    return " ".join(dict.fromkeys(str(list(array.shape)).replace(" ", "") for array in inputs.values()))


def _feeds(source: Model, examples: Sequence[Batch]) -> list[Arrays]:
    if examples:
        return [
            {spec.name: pieces(batch, source.inputs)[0].inputs[spec.name] for spec in source.inputs}
            for batch in examples
        ]
    feeds = (made_up(source.inputs, 2, seed).inputs for seed in range(MADE_UP_EXAMPLES))
    return [with_other_integers(feed, seed) if seed else feed for seed, feed in enumerate(feeds)]


def _cases(source: Model, feeds: Sequence[Arrays], progress: Progress) -> Iterator[tuple[Arrays, Arrays]]:
    """Inputs with the source's outputs, for the inputs that the source itself takes."""
    for number, feed in enumerate([*feeds, *variations(feeds[0], source.inputs)]):
        progress("Running the source", number, 0)
        try:
            yield feed, source.run(feed)
        except Exception as error:
            if not number:
                raise InputError(
                    f"The model fails on inputs of {_shapes(feed)}: {describe(error)}"
                ) from error


def _errors(converted: Model, cases: Sequence[tuple[Arrays, Arrays]], progress: Progress) -> dict[str, float]:
    worst = dict.fromkeys(cases[0][1], 0.0)
    for number, (feed, expected) in enumerate(cases):
        progress("Checking the export", number, len(cases))
        try:
            found = forward(converted, Batch({spec.name: feed[spec.name] for spec in converted.inputs}))
        except Exception as error:
            raise _Mismatch(f"it fails on inputs of {_shapes(feed)} ({_brief(error)})") from error
        for name, array in expected.items():
            if name not in found or found[name].shape != array.shape:
                shape = list(found[name].shape) if name in found else "missing"
                raise _Mismatch(f"on inputs of {_shapes(feed)}, {name} is {shape}, not {list(array.shape)}")
            worst[name] = max(worst[name], relative_error(array, found[name]))
            if worst[name] > SAME_OUTPUT:
                raise _Mismatch(
                    f"on inputs of {_shapes(feed)}, {name} is off by {worst[name]:.2g} of its norm"
                )
    return worst


def _brief(error: Exception) -> str:
    """An error's first and last lines. Exporters' errors run to pages, and end or begin with the cause."""
    lines = [line.strip() for line in describe(error).splitlines() if line.strip()]
    return (lines[0] if len(lines) == 1 else f"{lines[0][:200]} … {lines[-1]}")[:400]


def export(
    source: Model,
    to: str | None,
    examples: Sequence[Batch],
    stem: Path,
    load: Callable[[Path], Model],
    progress: Progress,
) -> Conversion:
    """Writes the model by its first route that matches it, alone in the folder of `stem`.

    If none does, that folder is removed. Only the last route may fix a batch size that the source leaves open.
    """
    assert isinstance(source, Exports)
    feeds, problems = _feeds(source, examples), []
    cases = list(_cases(source, feeds, progress))
    again = source.run(feeds[0])
    if unsteady := [name for name in again if relative_error(cases[0][1][name], again[name]) > SAME_OUTPUT]:
        raise InputError(
            f"The model's {unsteady[0]} changes from one call to the next, so no copy of it can be checked. "
            "Switch off what is random or keeps state in it."
        )
    routes = source.routes(to)
    for name, route in routes.items():
        progress(f"Exporting by {name}", 0, 0)
        shutil.rmtree(stem.parent, ignore_errors=True)
        stem.parent.mkdir(parents=True)
        try:
            path = route(stem, export_example(feeds[0], source.inputs))
            converted = load(path)
            size = None if fixed_batch_size(source.inputs) else fixed_batch_size(converted.inputs)
            if size and name != list(routes)[-1]:
                raise _Mismatch(f"it takes only batches of {size}")
            errors = _errors(converted, cases, progress)
        except Exception as error:  # exporters raise every kind
            if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno):
                raise
            problems.append(f"By {name}: {error if isinstance(error, _Mismatch) else _brief(error)}")
            log.debug("%s", problems[-1], exc_info=True)
        else:
            if size:
                log.warning("The exported model takes only batches of %d. %s", size, " ".join(problems))
            return Conversion(path, name, errors, tuple(_shapes(feed) for feed, _ in cases))
    shutil.rmtree(stem.parent, ignore_errors=True)
    form = to.upper() if to else "a file that runs without its code"
    raise InputError("\n  ".join([f"The model could not be written as {form} that matches it.", *problems]))
