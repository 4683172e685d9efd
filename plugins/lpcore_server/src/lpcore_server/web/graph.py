"""Netron, from its package's own files."""

import html
import importlib.util
import re
from pathlib import Path
from urllib.parse import quote

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse, HTMLResponse

from lpcore_server.errors import Missing
from lpcore_server.web.refusals import LOCKED, POLICY
from lpcore_server.workspace import Workspace

TYPES = {".js": "text/javascript", ".css": "text/css", ".json": "application/json", ".png": "image/png"}
NO_WAY_OUT = {
    POLICY: f"{LOCKED}; script-src 'self'; worker-src 'self'; connect-src 'self'; img-src 'self' data: blob:; "
    "style-src 'self' 'unsafe-inline'; sandbox allow-scripts allow-same-origin allow-downloads"
}


def routes(workspace: Workspace) -> APIRouter:
    router = APIRouter(prefix="/netron", include_in_schema=False)
    spec = importlib.util.find_spec("netron")
    assert spec is not None
    assert spec.origin is not None
    package = Path(spec.origin).parent
    assets = {path.name: path for path in package.iterdir() if path.suffix in TYPES}

    @router.get("/")
    def page(file: str) -> Response:
        name = html.escape(workspace.path(file).name)
        # The policy blocks Netron's outside requests, and these keep it from trying. Version 0.0.0 sends no
        # telemetry, a page with no date never demands an update, and the cookie spares a look-up of the country.
        tags = (
            '<meta name="version" content="0.0.0"><meta name="type" content="Python">'
            f'<meta name="file" content="../api/files/{quote(file)}"><meta name="identifier" content="{name}">'
        )
        text = re.sub(r'<meta name="(version|date)"[^>]*>', "", (package / "index.html").read_text("utf-8"))
        response = HTMLResponse(text.replace("<title>", f"{tags}<title>", 1), headers=NO_WAY_OUT)
        response.set_cookie("consent", "0", path="/netron")
        return response

    @router.get("/{name}")
    def asset(name: str) -> Response:
        if name not in assets:
            raise Missing("Netron has no such file.")
        return FileResponse(assets[name], media_type=TYPES[assets[name].suffix], headers=NO_WAY_OUT)

    return router
