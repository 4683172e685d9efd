"""/api/uploads, /api/files, /api/folders and /api/readers"""

import asyncio
import contextlib
import shutil

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from lpcore import InputError
from lpcore_server import files
from lpcore_server.errors import Missing, TooLarge
from lpcore_server.guards.zip_names import CODE_PAGES
from lpcore_server.jobs import inspection, naming
from lpcore_server.jobs.folder import JobFolder
from lpcore_server.jobs.queue import Queue
from lpcore_server.records import File, Upload
from lpcore_server.store import Store
from lpcore_server.web.downloads import BYTES, download, zipped
from lpcore_server.workspace import Workspace

RAW_BODY = {
    "requestBody": {"required": True, "content": {BYTES: {"schema": {"type": "string", "format": "binary"}}}}
}


class Files(BaseModel):
    uploads: list[Upload]
    library: list[File] | None
    results: list[File]
    max_upload_bytes: int


class Folder(BaseModel):
    name: str
    entries: list[File]
    left: int = Field(description="How many more entries follow these.")


def routes(workspace: Workspace, store: Store, queue: Queue, limit: int) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Files"])

    def name_of(reference: str) -> str:
        """The folder that an archive became has the archive's name."""
        named = {stored.reference: stored.name for stored in store.uploads.all()}
        return named.get(reference) or reference.rpartition("/")[2]

    @router.post("/uploads", status_code=201, openapi_extra=RAW_BODY)
    async def upload(name: str, request: Request, encoding: str | None = None) -> Upload:
        """Store the request's body as a file. A zip or tar archive is unpacked.

        If a zip file's names can be read in several ways, the refusal lists encodings. Send it again with one.
        """
        if encoding not in (None, *CODE_PAGES):
            raise InputError(f"The encoding must be one of {', '.join(CODE_PAGES)}.")
        if int(request.headers.get("content-length", 0)) > limit:
            raise files.too_large(limit)
        received = await files.receive(name, request.stream(), limit, workspace, encoding)
        return await asyncio.to_thread(store.uploads.save, received)

    @router.delete("/uploads/{id}", status_code=204)
    def delete_upload(id: str) -> None:
        """Delete an upload that no waiting job needs."""
        with store.lock:
            queue.check_unused(f"uploads/{store.uploads.get(id).id}")
            store.uploads.delete(id)
        shutil.rmtree(workspace.uploads / id, ignore_errors=True)

    @router.get("/files")
    def list_files() -> Files:
        """What jobs can be given: uploads, the operator's library, and the models that jobs made."""
        results = []
        for job in (job for job in reversed(store.jobs.all()) if job.state == "finished"):
            with contextlib.suppress(Missing, OSError):
                made = files.describe(workspace.path(job.output or ""), job.name, workspace)
                made.size_bytes = sum(path.stat().st_size for path in JobFolder(workspace, job).model_files())
                results.append(made)
        return Files(
            uploads=store.uploads.all()[::-1],
            library=files.listing(workspace.library, "", workspace) if workspace.library else None,
            results=results,
            max_upload_bytes=limit,
        )

    @router.get("/files/{reference:path}", response_class=FileResponse)
    def get_file(reference: str) -> FileResponse:
        """Download a file by its reference, or a folder as a zip file."""
        if (path := workspace.path(reference)).is_file():
            return download(path, path.name)
        below = list(files.all_below(reference, workspace))
        if reference.startswith("library") and sum(each.stat().st_size for each in below) > limit:
            raise TooLarge(f"The folder holds over {limit / 1e6:,.0f} MB. Download its files one by one.")
        stem = naming.SUFFIX.sub("", name_of(reference))
        return zipped(below, path, f"{stem}.zip", workspace)

    @router.get("/folders/{reference:path}")
    def get_folder(reference: str, skip: int = 0) -> Folder:
        """What a folder or an unpacked archive holds, 500 entries at a time."""
        if not workspace.path(reference).is_dir():
            raise Missing(f"{reference!r:.200} is a file, and not a folder.")
        paths = list(files.entries(reference, workspace))[max(skip, 0) :]
        shown = [files.describe(path, path.name, workspace) for path in paths[: files.MOST_LISTED]]
        return Folder(name=name_of(reference), entries=shown, left=len(paths) - len(shown))

    @router.get("/readers/{reference:path}")
    def get_readers(reference: str) -> list[str]:
        """The readers that recognise some data, and whose options therefore apply to it."""
        return inspection.readers(workspace.path(reference), workspace)

    return router
