"""Asks the running service, over the socket in its state folder."""

import getpass
import json
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from edgeguard.config.locating import Home
from edgeguard.errors import NoAnswerError, NotRunningError
from edgeguard.store.folder import REFUSED, control_socket_path

_ANSWER_WITHIN_S = 5.0


def stream(home: Home, request: str, timeout_s: float | None = None, **fields: object) -> Iterator[str]:
    where = f"device {home.device} (state folder {home.state_dir})"
    try:
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(timeout_s)
            with control_socket_path(home.state_dir) as path:
                link.connect(str(path))
            link.sendall(json.dumps({"request": request, "who": user_name(), **fields}).encode() + b"\n")
            for line in link.makefile(encoding="utf-8"):
                if line.startswith(f'{{"{REFUSED}"'):
                    raise NoAnswerError(f"the service is running, but {json.loads(line)[REFUSED]}")
                if line.endswith("\n"):
                    yield line.rstrip("\n")
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        raise NotRunningError(f"the service is not running for {where}") from None
    except PermissionError:
        raise NoAnswerError(f"only the service's user and group may ask {where}; try sudo") from None
    except OSError as error:
        raise NoAnswerError(f"the service does not answer for {where}: {error.strerror or error}") from None


def ask(
    home: Home, request: str, timeout_s: float | None = _ANSWER_WITHIN_S, **fields: object
) -> dict[str, Any]:
    for line in stream(home, request, timeout_s, **fields):
        answer: dict[str, Any] = json.loads(line)
        return answer
    raise NoAnswerError("the service hung up without an answer")


def checkpoint(home: Home, **fields: object) -> dict[str, float] | None:
    """By camera: up to when the ledger is stored. Empty if the service is silent, None if it is stopped."""
    try:
        return ask(home, "checkpoint", _ANSWER_WITHIN_S, **fields)
    except NoAnswerError as error:
        print(f"note: the last minute may be missing, because {error}", file=sys.stderr)
        return {}
    except NotRunningError:
        return None


def user_name() -> str:
    with suppress(KeyError, OSError):
        return os.environ.get("SUDO_USER") or getpass.getuser()
    return f"user {os.getuid()}"
