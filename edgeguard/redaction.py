"""Keeps secrets out of all that is printed, published or stored."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

_URL_PASSWORD = re.compile(r"(?<=://)[^\s/:@]*:(\S*)@")
_NAMED_SECRET = re.compile(r"(?i)(?:password|passwd|pwd|user-pw|token|secret|api_?key)=([^\s&'\"]+)")
# Hiding every "1" or "ab" would ruin messages. A short password is still hidden inside its URL.
_SHORTEST_LOOSE_SECRET = 4
_known: set[str] = set()


def remember_secrets(secrets: Iterable[str]) -> None:
    for secret in secrets:
        forms = {secret, unquote(secret), quote(secret, safe=""), quote(secret, safe="%")}
        _known.update(form for form in forms if len(form) >= _SHORTEST_LOOSE_SECRET)


def secrets_in(source: str) -> list[str]:
    """The passwords and tokens in a URL or a GStreamer pipeline."""
    return _URL_PASSWORD.findall(source) + _NAMED_SECRET.findall(source)


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "***")
    for pattern in (_URL_PASSWORD, _NAMED_SECRET):
        text = pattern.sub(_hide_group, text)
    return text.encode(errors="replace").decode()  # a file name may hold bytes that JSON cannot


def _hide_group(match: re.Match[str]) -> str:
    return f"{match.string[match.start() : match.start(1)]}***{match.string[match.end(1) : match.end()]}"
