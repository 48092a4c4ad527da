"""One worker process, and the frames that it has on lease."""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from edgeguard.ipc.parent import HEARTBEAT_S, STACK_SIGNAL, Heartbeat
from edgeguard.ipc.worker_messages import Job, JobDone, JobTooOld, LoadModel, ModelFault, ModelReady
from edgeguard.modelspec import ModelInfo
from edgeguard.playbook.decisions import Failure
from edgeguard.redaction import redact
from edgeguard.supervisor.child import Child
from edgeguard.supervisor.frames.backlog import Backlog
from edgeguard.supervisor.frames.flow import Ticket
from edgeguard.telemetry.process import available_memory_bytes
from edgeguard.units import format_duration

_JOBS_AT_ONCE = 2  # one is prepared while the other is inferred
_LINES_AS_EVIDENCE = 20
_REMEMBERED_JOBS = 300


class Lease(NamedTuple):
    tickets: list[Ticket]
    sent_s: float


class Owner(NamedTuple):
    """Who hears of a worker. One that was loaded on trial changes hands."""

    on_ready: Callable[["Worker"], None]
    on_answer: Callable[["Worker", Lease | None, JobDone | JobTooOld], None]
    on_exit: Callable[["Worker", str], None]


class Worker:
    """Answers come in the order of the jobs. Once the leases are taken back, any answer is thrown away."""

    def __init__(self, rung: int, order: LoadModel, owner: Owner) -> None:
        self.rung, self.order, self.owner = rung, order, owner
        self.ready: ModelReady | None = None
        self.fault: ModelFault | None = None
        self.leases: deque[Lease] = deque()
        # When it began what it is doing now: loading, or the job at the head of its leases.
        self.busy_since_s = self.spawned_s = time.monotonic()
        self.job_times_s: deque[float] = deque(maxlen=_REMEMBERED_JOBS)
        self.stack_asked_s: float | None = None
        self._pinged_s, self._owes_echo = 0.0, False
        self.available_before_bytes = available_memory_bytes()
        self.child = Child(
            f"worker {order.spec.name}",
            "edgeguard.inference.worker",
            [ring.fd for ring in order.rings],
            self._hear,
            lambda how: self.owner.on_exit(self, how),
        )
        self.child.send(order)

    @property
    def name(self) -> str:
        return self.order.spec.name

    @property
    def info(self) -> ModelInfo:
        return self.ready.info if self.ready else ModelInfo()

    @property
    def fault_key(self) -> str:
        """The setting to look at, if it would not load."""
        return self.fault.key if self.fault else "path"

    def feed(self, flow: Backlog, now_s: float) -> None:
        while len(self.leases) < _JOBS_AT_ONCE:
            is_idle = not self.leases
            # An estimate on the long side: a frame that turns out too old has cost its preparation.
            recent_s = self.job_times_s[-1] * 1.2 if self.job_times_s else 0.0
            starts_in_s = 0.01 + (0.0 if is_idle else max(0.0, self.busy_since_s + recent_s - now_s))
            tickets = flow.take(now_s, self.info.batch, starts_in_s=starts_in_s, worker_is_idle=is_idle)
            if not tickets:
                return
            if is_idle:
                self.busy_since_s, self.stack_asked_s = now_s, None
            self.leases.append(Lease(tickets, now_s))
            frames = [(each.ring_fd, each.slot or 0, None) for each in tickets]
            self.child.send(Job(frames, min(map(flow.start_by_s, tickets))))

    def take_back(self, flow: Backlog) -> None:
        while self.leases:
            lease = self.leases.pop()
            flow.give_back(lease.tickets, suspect=not self.leases)

    def silent_s(self, now_s: float) -> float:
        return now_s - self.busy_since_s if self.leases or self.ready is None else 0.0

    def ping(self, now_s: float) -> float:
        """For a spare, which has no jobs to show that it lives. Gives how long an echo has been owed."""
        if not self._owes_echo and now_s - self._pinged_s >= HEARTBEAT_S:
            self._pinged_s, self._owes_echo = now_s, True
            self.child.send(Heartbeat())
        return now_s - self._pinged_s if self._owes_echo else 0.0

    def ask_for_stack(self, now_s: float) -> None:
        if self.stack_asked_s is None:
            self.stack_asked_s = now_s
            self.child.signal(STACK_SIGNAL)

    def crash(self, how: str) -> Failure:
        cause = redact(self.fault.message).rstrip(".") if self.fault else f"its process {how}"
        if self.ready is None:
            is_off_pin = self.fault is not None and self.fault.mismatch is not None
            return Failure(
                "load",
                f"{self.name} would not load: {cause}",
                self._evidence(detail=cause, off_pin=is_off_pin),
            )
        why = cause if self.fault else f"the process running {self.name} {how}"
        return Failure("crash", why, self._evidence(detail=cause))

    def hang(self, now_s: float) -> Failure:
        silent_s = self.silent_s(now_s)
        evidence = self._evidence(silent_s=round(silent_s, 3))
        if self.ready is None:
            return Failure("load", f"{self.name} had not loaded after {format_duration(silent_s)}", evidence)
        return Failure("hang", f"{self.name} gave no answer for {format_duration(silent_s)}", evidence)

    def _evidence(self, **facts: object) -> dict[str, object]:
        return {"pid": self.child.pid, **facts, "output": list(self.child.last_lines)[-_LINES_AS_EVIDENCE:]}

    def _hear(self, message: object) -> None:
        if isinstance(message, JobDone | JobTooOld):
            now_s = time.monotonic()
            if isinstance(message, JobDone):
                # Until the worker was done, not until we heard: our own stall must not put off its deadline.
                # After such a stall, a job may have been done before we heard of the one ahead of it.
                self.job_times_s.append(max(message.done_s - self.busy_since_s, message.infer_ms / 1000))
            self.busy_since_s, self.stack_asked_s = now_s, None
            self.owner.on_answer(self, self.leases.popleft() if self.leases else None, message)
        elif isinstance(message, ModelReady):
            self.ready = message
            self.job_times_s.append(message.warm_ms / 1000)
            self.owner.on_ready(self)
        elif isinstance(message, Heartbeat):
            self._owes_echo = False
        elif isinstance(message, ModelFault):
            self.fault = message
