"""Asks the running service, over the socket in its state folder."""

import json
import socket
from collections.abc import Iterator
from typing import Any

from edgeguard.config.schema import Config
from edgeguard.errors import NotRunningError
from edgeguard.storage.folder import control_socket_path

_ANSWER_WITHIN_S = 5.0


def stream(config: Config, request: str, timeout_s: float | None = None) -> Iterator[str]:
    where = f"device {config.device.id} (state folder {config.state_dir})"
    try:
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(timeout_s)
            with control_socket_path(config.state_dir) as path:
                link.connect(str(path))
            link.sendall(json.dumps({"request": request}).encode() + b"\n")
            yield from (line.rstrip("\n") for line in link.makefile(encoding="utf-8") if line.endswith("\n"))
    except (FileNotFoundError, ConnectionError):
        raise NotRunningError(f"the service is not running for {where}") from None
    except OSError as error:
        raise NotRunningError(f"the service does not answer for {where}: {error.strerror or error}") from None


def ask(config: Config, request: str) -> dict[str, Any]:
    for line in stream(config, request, _ANSWER_WITHIN_S):
        answer: dict[str, Any] = json.loads(line)
        return answer
    raise NotRunningError("the service hung up without an answer")
