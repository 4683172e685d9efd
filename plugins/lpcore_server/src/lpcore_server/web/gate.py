"""Every request passes here first: its Host, its Origin and its token are checked."""

import re
import secrets
from collections.abc import Iterable

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lpcore_server.web.refusals import LOCKED, POLICY, is_browsing, notice, refusal

LOOPBACK = ("127.0.0.1", "localhost", "::1")
HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(:\d{1,5})?")
LARGEST_JSON = 10**6
HEADERS = {
    POLICY: f"{LOCKED}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self'; "
    "require-trusted-types-for 'script'",  # so that no text can become markup
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}
# At the root it has no action, so that the address keeps the page that was open.
SIGN_IN = """<form {}>
      <label for="token">Enter the token that the server printed when it last started, or open its link.</label>
      <input id="token" name="token" type="password" autocomplete="off" required autofocus>
      <button>Sign in</button>
    </form>"""


def _ask_for_token(request: Request, *, has_cookie: bool) -> Response:
    is_root = request.scope["path"] == "/"
    if is_root or is_browsing(request):
        fault = "The server has started again, with a new token." * has_cookie
        if "token" in request.query_params:
            fault = "That token is wrong. The server prints a new one each time it starts."
        answer = notice(
            401, "Sign in to lpcore", fault, SIGN_IN.format("" if is_root else 'action="/" target="_top"')
        )
    else:
        answer = refusal(
            request, 401, "Send the token that the server printed, as `Authorization: Bearer TOKEN`."
        )
    answer.headers["WWW-Authenticate"] = "Bearer"
    return answer


class Gate:
    def __init__(self, app: ASGIApp, token: str, hosts: Iterable[str]) -> None:
        self._app, self._token = app, token
        self._hosts = {host.lower() for host in (*LOOPBACK, *hosts)} - {"0.0.0.0", "::"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        answer = None if scope["type"] == "lifespan" else self._intercept(Request(scope))
        await (answer or self._app)(scope, receive, send_with_headers)

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.strip().encode(errors="replace"), self._token.encode())

    def _intercept(self, request: Request) -> Response | None:
        headers, path, is_reading = request.headers, request.scope["path"], request.method in ("GET", "HEAD")
        host, origin = HOST.fullmatch(headers.get("host", "").lower()), headers.get("origin")
        if not host or (host[1] or host[2]) not in self._hosts:
            return refusal(
                request, 403, "The server does not answer to this Host. Start it with --allow-host NAME."
            )
        if origin is not None and origin.lower() not in (f"http://{host[0]}", f"https://{host[0]}"):
            return refusal(request, 403, "Requests from another Origin are refused.")
        # Browsers share cookies among ports, so each server's has a name of its own.
        cookie = f"lpcore-{(host[3] or '')[1:]}"
        if is_reading and path == "/" and self._is_token(request.query_params.get("token", "")):
            welcome = RedirectResponse("/", 303)
            welcome.set_cookie(cookie, self._token, httponly=True, secure=request.scope["scheme"] == "https")
            return welcome
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        if not (scheme.lower() == "bearer" and self._is_token(bearer)):
            if not self._is_token(request.cookies.get(cookie, "")):
                return _ask_for_token(request, has_cookie=cookie in request.cookies)
            if origin is None and not is_reading:
                return refusal(request, 403, "A request that has only the cookie must state its Origin.")
        is_large = int(headers.get("content-length", 0)) > LARGEST_JSON or "transfer-encoding" in headers
        if is_large and path != "/api/uploads":
            return refusal(
                request, 413, f"A request must state its length, of at most {LARGEST_JSON:,} bytes."
            )
        return None
