"""Finds out why a network camera would not open, where FFmpeg's own error points the wrong way."""

import http.client
import re
import socket
import ssl
from urllib.parse import urlsplit

import av

from edgeguard.capture.sources.ffmpeg_log import LogLine

_TIMEOUT_S = 2.0
_MAX_LINE_BYTES = 4096
_PORTS = {"http": 80, "https": 443, "rtsp": 554, "rtsps": 322}
_UNTRUSTED = re.compile(
    r"(?i)certificate failed verification|verify peer certificate|certificate verify failed"
)
_OTHER_NAME = re.compile(r"certificate's owner does not match")
_ALGORITHM = re.compile(r'(?i)algorithm\s*=\s*"?([\w-]{1,20})')
_SKIP_CHECK = "or set options = { tls_verify = 0 } to connect without the check"


def true_cause(source: str, error: av.FFmpegError, log: list[LogLine]) -> str | None:
    if any(_OTHER_NAME.search(line.text) for line in log):
        return f"its TLS certificate is for another name. Use that name in source, {_SKIP_CHECK}"
    if any(_UNTRUSTED.search(line.text) for line in log):
        return (
            "its TLS certificate is not trusted. It may be self-signed or out of date. "
            f'Name the certificate with options = {{ ca_file = "/path/camera.pem" }}, {_SKIP_CHECK}'
        )
    if isinstance(error, av.HTTPUnauthorizedError) and (algorithm := _unsupported_digest(source)):
        return (
            f"it asks for a {algorithm} digest login, and FFmpeg can only answer with MD5. "
            "In the camera's own settings, set the digest algorithm to MD5"
        )
    return None


def _unsupported_digest(source: str) -> str | None:
    """Of several digests that a camera offers, FFmpeg answers the last."""
    try:
        digests = [each for each in _login_challenges(source) if each.lower().startswith("digest")]
    except (OSError, ValueError, KeyError, http.client.HTTPException):
        return None
    match = _ALGORITHM.search(digests[-1]) if digests else None
    return match[1] if match and not match[1].upper().startswith("MD5") else None


def _login_challenges(source: str) -> list[str]:
    """Asks with no login, so this cannot count as a wrong password or give one away."""
    url = urlsplit(source)
    host, path = url.netloc.rpartition("@")[2], (url.path or "/") + (f"?{url.query}" if url.query else "")
    if url.scheme.startswith("rtsp"):
        request = f"DESCRIBE {url.scheme}://{host}{path} RTSP/1.0\r\nCSeq: 1\r\n\r\n"
    else:
        request = f"GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"
    connection = socket.create_connection((url.hostname, url.port or _PORTS[url.scheme]), _TIMEOUT_S)
    if url.scheme.endswith("s"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = context.wrap_socket(connection, server_hostname=url.hostname)
    with connection, connection.makefile("rb") as answer:
        connection.sendall(request.encode())
        answer.readline(_MAX_LINE_BYTES)
        return http.client.parse_headers(answer).get_all("WWW-Authenticate", [])
