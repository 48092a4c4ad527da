"""Who may ask: the login, and the refusal of requests that another site makes through a browser."""

import base64
import hmac
import secrets
import time
from collections import deque
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import cookie_parser
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgeguard.dashboard.settings import Credentials, is_loopback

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
    def __init__(self, app: ASGIApp, login: Credentials | None) -> None:
        self._app = app
        self._secret = f"{login.user}:{login.password}".encode() if login else None
        self._wrong_logins: deque[tuple[float, str]] = deque(maxlen=_WRONG_LOGINS_KEPT)
        # A browser that has logged in gets this as a cookie. It does not replace the login: it only spares
        # that browser the wait after someone else's wrong logins from the same address.
        self._token = secrets.token_urlsafe()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                if refusal is None and self._secret is not None and not self._has_token(scope):
                    cookie = f"{_cookie_name(scope)}={self._token}; Path=/; HttpOnly; SameSite=Strict"
                    MutableHeaders(scope=message).append("set-cookie", cookie)
            await send(message)

        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if _is_from_another_site(scope, headers):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if self._secret is not None:
            return self._check_login(self._secret, headers.get("authorization"), scope)
        # Another site can point its own name at 127.0.0.1. A browser gives that name no login, but here
        # there is none to ask for.
        with suppress(ValueError):
            if is_loopback(urlsplit(f"//{headers.get('host', '')}").hostname or ""):
                return None
        return PlainTextResponse("Without a login, the page answers only as localhost.", 403)

    def _check_login(self, secret: bytes, authorization: str | None, scope: Scope) -> Response | None:
        now_s, wrong = time.monotonic(), self._wrong_logins
        # Browsers that have logged in have their own allowance, so the cookie gives no free guesses.
        address = f"{scope['client'][0]}{' logged in' if self._has_token(scope) else ''}"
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

    def _has_token(self, scope: Scope) -> bool:
        cookies = cookie_parser(Headers(scope=scope).get("cookie", ""))
        return hmac.compare_digest(cookies.get(_cookie_name(scope), "").encode(), self._token.encode())


def _cookie_name(scope: Scope) -> str:
    """Browsers share cookies among a host's ports, and each dashboard has its own token."""
    return f"edgeguard-{scope['server'][1]}"


def _is_from_another_site(scope: Scope, headers: Headers) -> bool:
    if scope["method"] == "GET" and scope["path"] == "/":  # Another site may link to the page.
        return False
    origin = headers.get("origin")
    if origin is not None and origin.partition("://")[2] != headers.get("host"):
        return True
    return headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
