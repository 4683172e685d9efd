"""A refusal is JSON for a script, and a page for a browser that was sent to the address."""

import html
from pathlib import Path
from string import Template
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

STATIC = Path(__file__).parent.parent / "static"
POLICY = "Content-Security-Policy"
LOCKED = "default-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"


def refusal(request: Request, status: int, message: str, /, **parts: Any) -> Response:
    message = message.encode(errors="replace").decode()
    if not is_browsing(request):
        return JSONResponse({"detail": message, **parts}, status)
    title = "Not found" if status == 404 else "That did not work"
    return notice(
        status, title, parts.get("message", message), '<a href="/" target="_top">Go to the jobs</a>'
    )


def is_browsing(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def notice(status: int, title: str, fault: str, markup: str) -> Response:
    """A page that needs no other file, and so no token."""
    page = Template((STATIC / "notice.html").read_text("utf-8"))
    text = page.substitute(title=title, fault=html.escape(fault), markup=markup)
    return HTMLResponse(text, status, {POLICY: f"{LOCKED}; style-src 'unsafe-inline'; img-src data:"})
