"""A job's process. It confines itself, checks an uploaded model, and then runs its command."""

import json
import os
import runpy
import signal
import sys
import threading
from pathlib import Path

import filelock

import lpcore
from lpcore_server import installed
from lpcore_server.guards import landlock, models, readers
from lpcore_server.jobs.launch import STAGED, Errand


def _heed_server() -> None:
    while os.read(0, 1):
        signal.raise_signal(signal.SIGTERM)
    os._exit(1)  # the server is gone, and the next one resumes this job


def _confine(readable: list[Path], writable: list[Path]) -> None:
    packages = installed.packages_that_read()
    # An editable install may lie off the import path.
    own = (
        module for name, module in list(sys.modules.items()) if name.startswith("lpcore") or name in packages
    )
    sources = {Path(folder) for module in own for folder in getattr(module, "__path__", ())}
    landlock.confine([*readable, *sources], writable)
    readers.confine(packages, [*readable, *writable])


def _run(errand: Errand) -> None:
    model, here = errand.model, Path.cwd()
    if errand.upload_limit:
        model = str(models.stage(Path(model), here / STAGED, here.name, errand.upload_limit))
    sys.argv = [*errand.command, *filter(None, [model])]
    try:
        runpy.run_module(errand.command[0], run_name="__main__")
    except SystemExit as ending:
        if errand.converted and not ending.code:
            models.copy_companions(Path(model), Path(errand.converted))
        raise


def main() -> None:
    errand, readable, writable = json.loads(sys.argv[1])
    _confine([*map(Path, readable)], [*map(Path, writable)])
    threading.Thread(target=_heed_server, daemon=True).start()
    with filelock.FileLock("process.lock"):  # a killed server's process may not have ended yet
        try:
            _run(Errand(**errand))
        except (lpcore.InputError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2 if isinstance(error, lpcore.InputError) else 1)


if __name__ == "__main__":
    main()
