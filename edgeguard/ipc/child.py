"""How every child of ours is started, and a child that is asked one thing at a time."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from edgeguard.ipc.parent import Heartbeat
from edgeguard.text.units import format_duration

_POLL_S = 0.05
_CLOSE_WITHIN_S = 1.0
# The working folder is not on the import path, a crash keeps what was printed, and numpy starts no threads.
_ENVIRONMENT = {"PYTHONSAFEPATH": "1", "PYTHONUNBUFFERED": "1", "OPENBLAS_NUM_THREADS": "1"}


def spawn(module: str, fds: Sequence[int], output: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
    """The first descriptor is its link to us. Libraries print passwords, so its output is never ours."""
    return subprocess.Popen(
        [sys.executable, "-m", module, str(fds[0])],
        pass_fds=fds,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        env={**_ENVIRONMENT, **os.environ},
        start_new_session=True,  # Ctrl-C is the parent's to answer.
    )


class SilentError(Exception):
    """The child hung or ended. The text is a clause that says which."""


class CrashedError(SilentError):
    pass


class StoppedError(Exception):
    """The work was cancelled."""


class Subprocess:
    """For those who can wait, such as commands. The kernel ends the child with the thread that made it."""

    def __init__(self, module: str, stop: threading.Event | None = None) -> None:
        self._stop = stop or threading.Event()
        self._link, theirs = Pipe()
        with theirs:
            self._process = spawn(module, [theirs.fileno()])

    def send(self, order: object) -> None:
        with suppress(ConnectionError):  # Listening will tell why.
            self._link.send(order)

    def ask(self, order: object, within_s: float) -> Any:
        self.send(order)
        return self.listen(within_s)

    def listen(self, within_s: float) -> Any:
        deadline_s = time.monotonic() + within_s
        try:
            while time.monotonic() < deadline_s:
                if self._stop.is_set():
                    raise StoppedError
                if self._link.poll(_POLL_S) and not isinstance(answer := self._link.recv(), Heartbeat):
                    return answer
        except (EOFError, ConnectionError):
            raise CrashedError("its process crashed") from None
        raise SilentError(f"it gave no answer in {format_duration(within_s)}")

    def close(self) -> None:
        self._process.terminate()  # so that a camera is closed properly
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_CLOSE_WITHIN_S)
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)  # with whatever a plug-in started
        self._process.wait()
        self._link.close()
