"""A child's link to the supervisor."""

import faulthandler
import pickle
import select
import signal
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from edgeguard.ipc.lifetime import die_with_parent, go_first_when_memory_runs_out

STACK_SIGNAL = signal.SIGUSR1
HEARTBEAT_S = 1.0


class Heartbeat(NamedTuple):
    pass


class Parent:
    """A child's end of the link. The first thing that a child makes."""

    def __init__(self, oom_score: int = 500) -> None:
        die_with_parent()
        go_first_when_memory_runs_out(oom_score)
        faulthandler.enable()
        faulthandler.register(STACK_SIGNAL)
        self._link = Connection(int(sys.argv[1]))
        self._readable = select.poll()
        self._readable.register(self._link, select.POLLIN)
        self._sending = threading.Lock()
        self.send(Heartbeat())  # fails if the parent died before we were tied to it

    def send(self, message: object) -> None:
        with self._sending:
            self._link.send_bytes(pickle.dumps(message))

    def receive(self) -> Any:
        # A thread that waits in a read is also woken whenever the supervisor takes one of our messages.
        self._readable.poll()
        return self._link.recv()

    def fileno(self) -> int:
        return self._link.fileno()
