"""Questions about a user's file. A confined process answers them, since it has to parse the file."""

import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from lpcore import InputError
from lpcore_server import installed
from lpcore_server.jobs import launch
from lpcore_server.jobs.folder import last_error
from lpcore_server.workspace import Workspace

SECONDS = 60


def config_settings(path: Path, workspace: Workspace) -> dict[str, Any]:
    """Through `lpcore config`, which knows every format that is installed."""
    return dict(_answer(["lpcore", "config", "--json"], path, workspace))


def readers(path: Path, workspace: Workspace) -> list[str]:
    """The names of the readers that recognise some data."""
    return _readers(path, path.stat().st_mtime_ns, workspace)


@functools.lru_cache
def _readers(path: Path, _modified: int, workspace: Workspace) -> list[str]:
    return list(_answer([__name__], path, workspace))


def _answer(command: list[str], path: Path, workspace: Workspace) -> Any:
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as name:
        answer, log = Path(name, "answer"), Path(name, "log")
        with (
            answer.open("wb") as output,
            log.open("wb") as errors,
            launch.start(
                launch.Errand([*command, str(path)]), Path(name), workspace, (output, errors)
            ) as process,
        ):
            try:
                code = process.wait(SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                raise InputError(
                    f"{path.name} took too long to read. Check that it is the right file."
                ) from None
        if code:
            raise InputError(last_error(log.read_text("utf-8", "replace"), code))
        return json.loads(answer.read_bytes())


if __name__ == "__main__":
    print(json.dumps([reader.name for reader in installed.registry().accepting("reader", Path(sys.argv[1]))]))
