"""Starts a command, mostly `lpcore`, in a confined process."""

import json
import os
import site
import subprocess
import sys
from pathlib import Path
from typing import IO, Any

from attrs import asdict, frozen

from lpcore_server.workspace import Workspace

TOKEN_VARIABLE = "LPCORE_SERVER_TOKEN"
STAGED, TEMPORARY = "input", "tmp"


@frozen
class Errand:
    command: list[str]
    """A module to run, and its arguments."""
    model: str = ""
    """If there is one, it becomes the last argument."""
    upload_limit: int = 0
    """Set where the model is an upload, which is checked and copied first."""
    converted: str = ""
    """A file that the command writes, and that is to get the model's companions."""


def start(
    errand: Errand, folder: Path, workspace: Workspace, streams: tuple[IO[Any], IO[Any]]
) -> "subprocess.Popen[bytes]":
    """It works in `folder`. A line on its standard input interrupts it, and closing that ends it at once."""
    readable = [workspace.uploads, workspace.jobs, *filter(None, [workspace.library])]
    orders = json.dumps([asdict(errand), readable, [folder, workspace.cache]], default=str)
    (folder / TEMPORARY).mkdir(parents=True, exist_ok=True)
    homes = (
        "HOME",
        "XDG_CACHE_HOME",
        "XDG_CONFIG_HOME",
        "LPCORE_CACHE",
        "HF_HOME",
        "KERAS_HOME",
        "MPLCONFIGDIR",
    )
    environment = {
        **{name: value for name, value in os.environ.items() if name not in (TOKEN_VARIABLE, "FORCE_COLOR")},
        **dict.fromkeys(homes, str(workspace.cache)),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder / TEMPORARY)),
        "PYTHONUSERBASE": site.getuserbase(),  # which follows HOME
        "PYTHONIOENCODING": "utf-8",
        "LOGNAME": "lpcore",  # the list of users is out of reach
        "HF_HUB_OFFLINE": "1",
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "lpcore_server.jobs.child", orders],
        cwd=folder,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=streams[0],
        stderr=streams[1],
        bufsize=0,
        start_new_session=True,  # Ctrl-C is the server's to handle
    )
