"""Puts the application together."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from importlib import metadata
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from lpcore import InputError
from lpcore_server import catalogue, installed
from lpcore_server.errors import Ambiguous, Invalid, Missing
from lpcore_server.jobs.queue import Queue
from lpcore_server.store import Store
from lpcore_server.web import file_routes, graph, job_routes
from lpcore_server.web.gate import Gate
from lpcore_server.web.refusals import STATIC, refusal
from lpcore_server.wording import Wording
from lpcore_server.workspace import DATABASE, Workspace

TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".txt": "text/plain"}


class Refusal(BaseModel):
    detail: str
    message: str | None = Field(default=None, description="The same, in the words of the form.")
    fields: dict[str, str] = Field(default={}, description="What is wrong with each field, in those words.")
    encodings: dict[str, str] = Field(
        default={}, description="A zip file's names in each encoding that fits."
    )


def _explain_errors(app: FastAPI, workspace: Workspace, wording: Wording) -> None:
    def say(text: str) -> str:
        return wording.text(workspace.shorten(text)).encode(errors="replace").decode()

    @app.exception_handler(InputError)
    def refused(request: Request, error: InputError) -> Response:
        parts: dict[str, Any] = {"message": say(str(error))}
        detail = wording.for_scripts(workspace.shorten(str(error)))
        if isinstance(error, Invalid):
            parts["fields"] = {
                name.encode(errors="replace").decode(): say(fault) for name, fault in error.fields.items()
            }
        if isinstance(error, Ambiguous):
            parts["encodings"] = error.encodings
            readings = "; ".join(f"encoding={name} for {names}" for name, names in error.encodings.items())
            detail += f" Send it again with {readings}."
        return refusal(request, getattr(error, "status", 422), detail, **parts)

    @app.exception_handler(HTTPException)
    def unrouted(request: Request, error: HTTPException) -> Response:
        is_absent = error.status_code == 404
        return refusal(
            request, error.status_code, "There is nothing at this address." if is_absent else error.detail
        )

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}." for fault in error.errors())
        return refusal(request, 422, " ".join(faults))

    @app.exception_handler(OSError)
    def unwritable(request: Request, error: OSError) -> Response:
        return refusal(request, 507, f"The server cannot use its workspace: {error.strerror or error}.")

    @app.exception_handler(ClientDisconnect)
    def abandoned(request: Request, _error: ClientDisconnect) -> Response:
        return refusal(request, 400, "The upload was cut short.")


def create_app(workspace: Workspace, token: str, hosts: Iterable[str], max_upload: int) -> ASGIApp:
    store, offered = Store(workspace.root / DATABASE), catalogue.load()
    queue, wording = Queue(workspace, store, offered, max_upload), Wording(offered)
    wording.reword_catalogue()
    installed.registry()  # now, so that no request waits for the imports

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        await run_in_threadpool(app.openapi)  # or the first requests wait while routes and threads are set up
        with queue.working():
            yield

    app = FastAPI(
        title="lpcore-server",
        version=metadata.version("lpcore-server"),
        lifespan=lifespan,
        openapi_url="/api/openapi.json",
        docs_url=None,  # FastAPI's own pages fetch their scripts from outside
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the description; the gate enforces it
        responses={"4XX": {"model": Refusal, "description": "The cause and the cure."}},
    )
    _explain_errors(app, workspace, wording)
    app.include_router(job_routes.routes(workspace, store, queue, offered))
    app.include_router(file_routes.routes(workspace, store, queue, max_upload))
    app.include_router(graph.routes(workspace))
    assets = {path.name: path for path in STATIC.iterdir() if path.suffix in TYPES}

    @app.get("/api/plugins", tags=["Plugins"])
    def get_plugins() -> catalogue.Catalogue:
        """What is installed, the settings that a job may have, and those that are withheld."""
        return offered

    @app.get("/", include_in_schema=False)
    def home() -> Response:
        return FileResponse(STATIC / "index.html", media_type="text/html")

    @app.get("/static/{name}", include_in_schema=False)
    def asset(name: str) -> Response:
        if name not in assets:
            raise Missing("There is no such file.")
        return FileResponse(assets[name], media_type=TYPES[assets[name].suffix])

    return Gate(app, token, hosts)
