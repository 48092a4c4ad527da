"""Keeps secrets out of all that is printed, published or stored."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

_NAMES = r"(?:password|passphrase|passwd|pwd|user-pw|token|secret|api_?key)"
_PATTERNS = (
    re.compile(r"(?<=://)[^\s/:@]*:(\S*)@"),
    re.compile(rf"(?i){_NAMES}=([^\s&'\"]+)"),
    # A key in TOML or JSON. The closing quote may be the very typo that is being reported.
    re.compile(rf"(?i){_NAMES}\"?\s*[=:]\s*\"((?:[^\"\\\n]|\\.)+)"),
    re.compile(rf"(?i){_NAMES}\s*=\s*'([^'\n]+)"),
)
_PLACEHOLDER = re.compile(r"\$\{\w+\}|\*\*\*.*")
# Hiding every "1" or "ab" would ruin messages. A short password is still hidden where it is named as one.
_SHORTEST_LOOSE_SECRET = 4
_known: frozenset[str] = frozenset()


def remember_secrets(secrets: Iterable[str]) -> None:
    global _known  # replaced whole, since other threads read it
    for secret in secrets:
        forms = {secret, unquote(secret), quote(secret, safe=""), quote(secret, safe="%")}
        _known |= {
            form for form in forms if len(form) >= _SHORTEST_LOOSE_SECRET and not _PLACEHOLDER.fullmatch(form)
        }


def secrets_in(text: str) -> list[str]:
    """The passwords and tokens in a URL, a GStreamer pipeline or a config's text."""
    return [text[start:end] for start, end in secret_spans(text)]


def secret_spans(text: str) -> list[tuple[int, int]]:
    """In order, and none overlapping."""
    spans: list[tuple[int, int]] = []
    for start, end in sorted(match.span(1) for pattern in _PATTERNS for match in pattern.finditer(text)):
        if (
            start < end
            and not (spans and start < spans[-1][1])
            and not _PLACEHOLDER.fullmatch(text[start:end])
        ):
            spans.append((start, end))
    return spans


def redact(text: str) -> str:
    for start, end in reversed(secret_spans(text)):
        text = f"{text[:start]}***{text[end:]}"
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text.encode(errors="replace").decode()  # a file name may hold bytes that JSON cannot
