"""Writes a model in another format, for `lpcore.convert` and its command."""

import tempfile
from pathlib import Path
from typing import Any

from attrs import evolve

from lpcore.config.settings import Settings
from lpcore.contracts import Conversion, Progress
from lpcore.conversion.export import export
from lpcore.errors import InputError
from lpcore.measure.originals import EXAMPLES, Originals
from lpcore.registry import Registry
from lpcore.run import backends, prepare, shipping
from lpcore.search.runner import LabHost


def _write(model: Any, settings: Settings, registry: Registry, progress: Progress) -> Conversion:
    out = Path(settings.out or "")
    if not out.suffix or out.is_dir():
        raise InputError("--out must name the file to write, such as model.onnx.")
    _check_free(out, settings)
    examples = settings.calib if settings.data is None else settings.data
    settings = evolve(settings, data=None, calib=examples, holdout=None, via=out.suffix[1:].lower())
    host, (model, located) = LabHost(progress, registry), shipping.located(model, settings, registry)
    if located.via is None:
        raise InputError(f"The model is such a file already: {model}")
    chosen = backends.choose(model, None, settings, registry, host.takers, as_one_file=True)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        # Beside the target, so that the finished files need only be renamed.
        with tempfile.TemporaryDirectory(prefix=".lpcore-", dir=out.parent) as work:
            job = prepare.make_job(model, chosen, Path(work), settings)
            originals = Originals(job, registry, progress, host.call)
            prepare.spool_data(job, settings, originals.interface(), registry, progress, only=EXAMPLES)
            conversion = originals.export(originals.unexported, job.work / "converted" / out.stem)
            targets = {path: out.with_name(path.name) for path in conversion.path.parent.iterdir()}
            targets[conversion.path] = targets.pop(conversion.path).with_name(out.name)  # last, as the mark
            for target in targets.values():
                _check_free(target, settings)
            for path, target in targets.items():
                path.replace(target)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror or error}.") from error
    return evolve(conversion, path=out)


def _check_free(path: Path, settings: Settings) -> None:
    if path.exists() and not settings.overwrite:
        raise InputError(f"{path} exists. Choose another --out, or add --overwrite.")


class Checked:
    """lpcore's own `Converter`."""

    export, write = staticmethod(export), staticmethod(_write)
