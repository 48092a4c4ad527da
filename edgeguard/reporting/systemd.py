"""sd_notify. Not the sdnotify package, which can block and drops any status that is not Latin-1."""

import os
import socket
from contextlib import suppress

_START_EXTENSION_US = 30_000_000


class Systemd:
    def __init__(self) -> None:
        # Taken out of the environment, so that no child speaks for the service.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        watchdog_s = int(os.environ.pop("WATCHDOG_USEC", "0")) / 1e6
        self._ping_every_s = min(watchdog_s / 3, 10) if watchdog_s else 10
        self._ping_due_s = 0.0
        self._is_ready = False

    def ready(self) -> None:
        if not self._is_ready:
            self._is_ready = self._notify("READY=1")

    def status(self, text: str) -> None:
        self._notify("STATUS=" + " ".join(text.split()))

    def stopping(self) -> None:
        self._notify("STOPPING=1")

    def alive(self, now_s: float) -> None:
        """Called from the supervisor's loop, and from nowhere else: the pings must stop if it does."""
        if now_s >= self._ping_due_s:
            self._ping_due_s = now_s + self._ping_every_s
            # A TensorRT build may outlast any start time-out. `load_timeout` is what bounds it.
            self._notify("WATCHDOG=1" if self._is_ready else f"EXTEND_TIMEOUT_USEC={_START_EXTENSION_US}")

    def _notify(self, text: str) -> bool:
        with suppress(OSError):
            return bool(self._address and self._socket.sendto(text.encode(), self._address))
        return False
