"""What the supervisor and its children say to each other. Times are on the shared monotonic clock."""

import faulthandler
import signal
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from edgeguard.lifetime import die_with_parent, go_first_when_memory_runs_out
from edgeguard.modelspec import Found, ModelInfo, ModelPin, ModelSpec
from edgeguard.ring import Ring

STACK_SIGNAL = signal.SIGUSR1
HEARTBEAT_S = 1.0


class Heartbeat(NamedTuple):
    pass


class LoadModel(NamedTuple):
    spec: ModelSpec
    rings: list[Ring]
    # Another worker is inspecting, and must not be crowded.
    paced: bool
    trial_limit_ms: float | None = None
    pin: ModelPin | None = None


class ModelReady(NamedTuple):
    info: ModelInfo
    warm_ms: float
    trial_p95_ms: float | None
    test_answer: tuple[tuple[float, ...], ...] | None


class ModelFault(NamedTuple):
    message: str
    key: str
    mismatch: dict[str, Any] | None = None


class Job(NamedTuple):
    frames: list[tuple[int, int]]  # the ring's descriptor, and the slot
    start_by_s: float


class JobDone(NamedTuple):
    found: list[Found]
    preprocess_ms: float
    infer_ms: float
    postprocess_ms: float
    done_s: float


class JobTooOld(NamedTuple):
    pass


class Parent:
    """A child's end of the link. The first thing that a child makes."""

    def __init__(self, oom_score: int = 500) -> None:
        die_with_parent()
        go_first_when_memory_runs_out(oom_score)
        faulthandler.enable()
        faulthandler.register(STACK_SIGNAL)
        self._link = Connection(int(sys.argv[1]))
        self._sending = threading.Lock()
        self.send(Heartbeat())  # fails if the parent died before we were tied to it

    def send(self, message: object) -> None:
        with self._sending:
            self._link.send(message)

    def receive(self) -> Any:
        return self._link.recv()

    def fileno(self) -> int:
        return self._link.fileno()
