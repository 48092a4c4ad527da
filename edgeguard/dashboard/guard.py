"""Who may ask: the login, and the refusal of requests that another site makes through a browser."""

import base64
import hmac
import time
from collections import deque
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgeguard.dashboard.settings import Login, is_loopback

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
WRONG_LOGINS_A_MINUTE = 10
_WRONG_LOGINS_KEPT = 1000


class Guard:
    def __init__(self, app: ASGIApp, login: Login | None) -> None:
        self._app = app
        self._secret = f"{login.user}:{login.password}".encode() if login else None
        self._wrong_logins: deque[tuple[float, str]] = deque(maxlen=_WRONG_LOGINS_KEPT)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if _is_from_another_site(scope, headers):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if self._secret is not None:
            return self._check_login(self._secret, headers.get("authorization"), scope["client"][0])
        # Another site can point its own name at 127.0.0.1. A browser gives that name no login, but here
        # there is none to ask for.
        with suppress(ValueError):
            if is_loopback(urlsplit(f"//{headers.get('host', '')}").hostname or ""):
                return None
        return PlainTextResponse("Without a login, the page answers only as localhost.", 403)

    def _check_login(self, secret: bytes, authorization: str | None, address: str) -> Response | None:
        now_s, wrong = time.monotonic(), self._wrong_logins
        while wrong and now_s - wrong[0][0] > 60:
            wrong.popleft()
        if sum(each == address for _, each in wrong) >= WRONG_LOGINS_A_MINUTE:
            return PlainTextResponse("Too many wrong logins. Wait a minute.", 429, {"retry-after": "60"})
        if authorization is not None:
            with suppress(ValueError):
                if hmac.compare_digest(base64.b64decode(authorization.partition(" ")[2]), secret):
                    return None
            wrong.append((now_s, address))
        challenge = {"www-authenticate": 'Basic realm="edgeguard", charset="UTF-8"'}
        return PlainTextResponse("This page needs a login.", 401, challenge)


def _is_from_another_site(scope: Scope, headers: Headers) -> bool:
    if scope["method"] == "GET" and scope["path"] == "/":  # a link to the page is fine
        return False
    origin = headers.get("origin")
    if origin is not None and origin.partition("://")[2] != headers.get("host"):
        return True
    return headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
