"""Files as answers."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from lpcore_server.workspace import Workspace, new_id

BYTES = "application/octet-stream"


def download(path: Path, name: str) -> FileResponse:
    """Never as a page or a script, whatever the file is called."""
    return FileResponse(path, media_type=BYTES, filename=name)


def zipped(files: Iterable[Path], folder: Path, name: str, workspace: Workspace) -> FileResponse:
    """A zip file of some files, under their paths within the folder."""
    target = workspace.scratch / new_id()
    try:
        with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
            for path in files:
                archive.write(path, path.relative_to(folder))
    except OSError:
        target.unlink(missing_ok=True)
        raise
    response = download(target, name)
    response.background = BackgroundTask(target.unlink)
    return response
