"""Keeps secrets out of messages and logs. Data, such as a frame's name, must never pass through `redact`.

Every step takes time in proportion to the text, because a plug-in may print anything.
"""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

_NAMES = r"(?:password|passphrase|passwd|pwd|user-pw|token|secret|api_?key)"
_PATTERNS = (
    re.compile(rf"(?i){_NAMES}=([^\s&'\"]+)"),
    # A key in TOML or JSON. The closing quote may be the very typo that is being reported.
    re.compile(rf"(?i){_NAMES}\"?\s*[=:]\s*\"((?:[^\"\\\n]|\\.)+)"),
    re.compile(rf"(?i){_NAMES}\s*=\s*'([^'\n]+)"),
    # An HTTP header, as FFmpeg's options take them.
    re.compile(r"(?i)(?:authorization|cookie): *(?:bearer +|basic +)?([^\s\\'\"]+)"),
)
_URL_REST = re.compile(r"://\S*")
_USER = re.compile(r"://[^\s/:@]*:")
_PLACEHOLDER = re.compile(r"\$\{\w+\}|\*\*\*.*")
# Hiding every "1" or "ab" would ruin messages. A short password is still hidden where it is named as one.
_SHORTEST_LOOSE_SECRET = 4
# A shorter one may be part of a serial number by chance, so it is hidden only where it stands alone.
_SHORTEST_UNMISTAKABLE_SECRET = 8
_known: frozenset[str] = frozenset()


def remember_secrets(secrets: Iterable[str]) -> None:
    global _known  # It is replaced whole, because other threads read it.
    _known |= {
        form
        for secret in secrets
        for form in (secret, unquote(secret), quote(secret, safe=""), quote(secret, safe="%"))
        if len(form) >= _SHORTEST_LOOSE_SECRET and not _PLACEHOLDER.fullmatch(form)
    }


def secrets_in(text: str) -> list[str]:
    """The passwords and tokens in a URL, a GStreamer pipeline or a config's text."""
    return [text[start:end] for start, end in secret_spans(text)]


def secret_spans(text: str) -> list[tuple[int, int]]:
    """In order, and none overlapping."""
    named = (match.span(1) for pattern in _PATTERNS for match in pattern.finditer(text))
    spans: list[tuple[int, int]] = []
    for start, end in sorted([*named, *_url_passwords(text)]):
        if (
            start < end
            and not (spans and start < spans[-1][1])
            and not _PLACEHOLDER.fullmatch(text, start, end)
        ):
            spans.append((start, end))
    return spans


def _url_passwords(text: str) -> Iterator[tuple[int, int]]:
    """A password may hold "@" and "/", so it runs to the last "@" before a space."""
    for rest in _URL_REST.finditer(text):
        end = text.rfind("@", *rest.span())
        if end > 0 and (user := _USER.search(text, rest.start(), end)):
            yield user.end(), end


def redact(text: str) -> str:
    edges = [0, *(edge for span in secret_spans(text) for edge in span), len(text)]
    text = "***".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    for secret in sorted(_known, key=len, reverse=True):
        if len(secret) >= _SHORTEST_UNMISTAKABLE_SECRET:
            text = text.replace(secret, "***")
        elif secret in text:
            # After an escape such as "%3A" or "\n" it stands alone too.
            before = r"(?:(?<![0-9A-Za-z])|(?<=%[0-9A-Fa-f]{2})|(?<=\\[nrt]))"
            text = re.sub(rf"{before}{re.escape(secret)}(?![0-9A-Za-z])", "***", text)
    return encodable(text)


def encodable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8, and that JSON cannot carry.

    Each such byte is written out, as in `\\xbc`, so that different names stay different.
    """
    return text.encode(errors="backslashreplace").decode().replace("\\udc", "\\x")
