"""One worker, from the wish for it to the end of its process, and the frames that it holds. Pure."""

import math
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

from edgeguard.core.effects import Child, Effects
from edgeguard.core.frames.backlog import Backlog
from edgeguard.core.frames.frame import Frame
from edgeguard.core.life_cycle import LifeCycle
from edgeguard.core.plan import Plan
from edgeguard.core.playbook.decisions import Failure
from edgeguard.core.workers.spare import Spare, start_worker
from edgeguard.core.workers.yielding import Yielding
from edgeguard.ipc.parent import HEARTBEAT_S, STACK_SIGNAL, Heartbeat
from edgeguard.ipc.worker_messages import (
    GiveWay,
    Job,
    JobDone,
    JobTooOld,
    LoadModel,
    ModelFault,
    ModelReady,
    SampleJudged,
    TrialBegins,
)
from edgeguard.modelspec import ModelInfo
from edgeguard.text.redaction import redact
from edgeguard.text.sentences import say

State = Literal["waiting", "loading", "warm", "active", "late", "draining", "dying", "stuck", "gone"]
Event = Literal["spawn", "ready", "take_over", "answer", "retire", "dismiss", "deadline", "exit"]

MEMORY_WITHIN_S = 30.0
GONE_WITHIN_S = 5.0

WORKER = LifeCycle[State, Event](
    transitions={
        "waiting": {"spawn": "loading", "dismiss": "gone", "exit": "gone"},
        "loading": {"ready": "warm", "dismiss": "dying", "deadline": "dying", "exit": "gone"},
        "warm": {"take_over": "active", "dismiss": "dying", "deadline": "dying", "exit": "gone"},
        "active": {"deadline": "late", "retire": "draining", "exit": "gone"},
        "late": {"answer": "active", "retire": "draining", "exit": "gone"},
        "draining": {"dismiss": "dying", "deadline": "dying", "exit": "gone"},
        "dying": {"deadline": "stuck", "exit": "gone"},
        "stuck": {"exit": "gone"},
        "gone": {},
    },
    deadlines={
        "waiting": f"{MEMORY_WITHIN_S:g} s for memory. Then it starts anyway, or is given up",
        "loading": "`load_timeout`, from its latest sample. It yields to the line for half of that at most",
        "warm": "`timeout`, for the echo of a ping",
        "active": "Four times its slowest recent job, and 0.3 s at least",
        "late": "Until a standby or a new worker is warm, and `timeout` at most",
        "draining": "`timeout`, for its last answers",
        "dying": f"{GONE_WITHIN_S:g} s. Then the alarm `worker_stuck` stands, and nothing waits for it",
    },
)

_JOBS_AT_ONCE = 2  # One is prepared while the other is inferred.
_LINES_AS_EVIDENCE = 20
_REMEMBERED_JOBS = 300


class Listener(NamedTuple):
    """Who hears of a worker. One that a preflight loaded changes hands."""

    on_ready: Callable[["Worker"], None]
    # It crashed, would not load, or passed a deadline. A worker that was retired or dismissed is not lost.
    on_lost: Callable[["Worker", Failure], None]
    # It is still waiting, and memory may have come free.
    on_waiting: Callable[["Worker"], None] = lambda _: None


class Worker:
    """Answers come in the order of the jobs."""

    def __init__(
        self,
        plan: Plan,
        rung: int,
        order: LoadModel,
        listener: Listener,
        effects: Effects,
        spare: Spare,
        on_state: Callable[["Worker"], None],
    ) -> None:
        self.rung, self.order, self.listener = rung, order, listener
        self.identity = plan.model_identity(rung)
        self.adopt(plan)
        self._effects, self._spare, self._on_state = effects, spare, on_state
        self.state: State = "waiting"
        self.since_s = effects.now_s
        # When it began the job at the head of its leases, or its latest sample.
        self.busy_since_s = self.since_s
        # The same order for the kept copy of the model, in case the file itself has gone.
        self.copy_order: LoadModel | None = None
        # It is only finishing an earlier revision's frames, so its memory will soon be free.
        self.is_finishing = False
        self.ready: ModelReady | None = None
        self.fault: ModelFault | None = None
        self.leases: deque[list[Frame]] = deque()
        self.job_times_s: deque[float] = deque(maxlen=_REMEMBERED_JOBS)
        self.is_stack_asked = False
        self.has_answered = False
        self.yielding = Yielding(until_s=self.since_s + self.limits.load_timeout_s / 2)
        # How long it took to load, without its pauses.
        self.load_s = 0.0
        self._process: Child | None = None
        # Its process was the spare, and has not said a word yet.
        self._is_unproven = False
        self._backlog: Backlog | None = None
        self._pinged_s, self._owes_echo = -math.inf, False

    @property
    def name(self) -> str:
        return self.order.spec.name

    @property
    def pid(self) -> int:
        assert self._process is not None and self._process.pid is not None
        return self._process.pid

    @property
    def info(self) -> ModelInfo:
        return self.ready.info if self.ready else ModelInfo()

    @property
    def is_ending(self) -> bool:
        return self.state in ("draining", "dying") or (self.is_finishing and self.state in ("active", "late"))

    @property
    def deadline_s(self) -> float:
        """`HangWatch` keeps the deadlines of the active worker, which need a finer clock than the tick."""
        limits = self.limits
        return {
            "waiting": self.since_s + MEMORY_WITHIN_S,
            "loading": max(self.since_s, self.busy_since_s) + limits.load_timeout_s,
            "warm": self._pinged_s + limits.timeout_s if self._owes_echo else math.inf,
            "draining": self.busy_since_s + limits.timeout_s,
            "dying": self.since_s + GONE_WITHIN_S,
        }.get(self.state, math.inf)

    def adopt(self, plan: Plan) -> None:
        self.limits, station = plan.config.inference, plan.config.station
        self._part_deadline_s = (station and station.deadline_s) or math.inf

    def pressure(self) -> float:
        assert self._backlog is not None
        sent_ahead = self.leases[1] if len(self.leases) > 1 else []
        return self._backlog.pressure(self._effects.now_s, sent_ahead, self._part_deadline_s)

    def start(self) -> None:
        self.move("spawn")
        self._spawn(self._spare.take(self.order, self))

    def yield_to(self, pressure: float) -> None:
        """Unless it is the line's only hope."""
        if self.order.paced and self._process is not None:
            self.yielding.follow(self._process, pressure, self._effects.now_s)

    def take_over(self, backlog: Backlog) -> None:
        self._backlog = backlog
        self.move("take_over")

    def retire(self) -> None:
        """It finishes the frames that it holds. One that has hung on them has until `timeout` to wake."""
        self.move("retire")
        if not self.leases:
            self.dismiss()

    def dismiss(self) -> None:
        if "dismiss" in WORKER.transitions[self.state]:
            self.move("dismiss")

    def move(self, event: Event) -> None:
        if self.state == "loading":
            self.yielding.end(self._effects.now_s)
            self.load_s = self._effects.now_s - self.since_s - self.yielding.paused_s
        self.state, self.since_s = WORKER.after(self.state, event), self._effects.now_s
        if self.state == "dying" and self._process is not None:
            self._process.kill()
        if self.state in ("dying", "gone"):
            self.take_back()
        self._on_state(self)

    def tick(self, now_s: float) -> None:
        if self.state == "waiting":
            self.listener.on_waiting(self)
        elif now_s > self.deadline_s:
            failure = self.hang(now_s) if self.state in ("loading", "warm") else None
            self.move("deadline")
            if failure is not None:
                self.listener.on_lost(self, failure)
        elif self.state == "warm" and not self._owes_echo and now_s - self._pinged_s >= HEARTBEAT_S:
            # It has no jobs to show that it lives.
            self._pinged_s, self._owes_echo = now_s, True
            self._send(Heartbeat())

    def feed(self, now_s: float) -> None:
        backlog = self._backlog
        while backlog is not None and len(self.leases) < _JOBS_AT_ONCE:
            is_idle = not self.leases
            # The estimate is on the long side, since a frame that turns out too old has cost its preparation.
            busy_for_s = 0.0 if is_idle else max(0.0, self.busy_since_s + self.job_times_s[-1] * 1.2 - now_s)
            frames = backlog.take(
                now_s, self.info.batch, starts_in_s=0.01 + busy_for_s, worker_is_idle=is_idle
            )
            if not frames:
                return
            if is_idle:
                self.busy_since_s, self.is_stack_asked = now_s, False
            self.leases.append(frames)
            slots = [(each.ring_fd, each.slot or 0, self.order.regions.get(each.ring_fd)) for each in frames]
            self._send(Job(slots, min(each.start_by_s for each in frames)))

    def ask(self, message: Job | GiveWay) -> None:
        """For a shadow, which stays warm and takes no frames from a backlog."""
        self._send(message)

    def take_back(self) -> None:
        """Its frames wait for another worker, and any answer that it still gives is thrown away."""
        while self.leases and self._backlog is not None:
            self._backlog.give_back(self.leases.pop(), suspect=not self.leases)

    def silent_s(self, now_s: float) -> float:
        return now_s - self.busy_since_s if self.leases else 0.0

    def ask_for_stack(self) -> None:
        assert self._process is not None
        self.is_stack_asked = True
        self._process.signal(STACK_SIGNAL)

    def hang(self, now_s: float) -> Failure:
        began_s = {"loading": self.since_s, "warm": self._pinged_s}.get(self.state, self.busy_since_s)
        silent_s = round(now_s - began_s, 3)
        evidence = self._evidence(silent_s=silent_s)
        if self.ready is None:
            return Failure("load", say("workers.load_hung", model=self.name, silent_s=silent_s), evidence)
        return Failure("hang", say("workers.hung", model=self.name, silent_s=silent_s), evidence)

    def _spawn(self, spare: Child | None) -> None:
        self.yielding.resume(self._effects.now_s)
        self._process = spare or start_worker(self._effects, self.order.rings, self)
        self._is_unproven = spare is not None
        self._send(self.order)

    def _send(self, message: object) -> None:
        assert self._process is not None
        self._process.send(message)

    def on_message(self, message: object) -> None:
        self._is_unproven = False
        if isinstance(message, ModelFault):
            self.fault = self.fault or message
        elif isinstance(message, Heartbeat):
            self._owes_echo = False
        elif isinstance(message, SampleJudged):
            self.yielding.prolong(self._effects.now_s, self.limits.load_timeout_s / 2)
            self.busy_since_s = self._effects.now_s
        elif isinstance(message, TrialBegins):
            self.yielding.end(self._effects.now_s)
        elif isinstance(message, ModelReady) and self.state == "loading":
            self.ready, self.fault = message, None
            self.job_times_s.append(message.warm_ms / 1000)
            self.move("ready")
            self.listener.on_ready(self)

    def answered(self, answer: JobDone | JobTooOld) -> list[Frame]:
        """The frames of that job. There are none if they were taken back before the answer came."""
        if isinstance(answer, JobDone):
            if self.yielding.paused_s and not self.has_answered:
                self.job_times_s.pop()  # The time of its warm-up may hold a pause.
            self.has_answered = True
            # This ends when the worker was done, so that a stall of ours is not learned as its latency.
            self.job_times_s.append(max(answer.done_s - self.busy_since_s, answer.infer_ms / 1000))
        self.busy_since_s, self.is_stack_asked = self._effects.now_s, False
        return self.leases.popleft() if self.leases else []

    def on_exit(self, how: str) -> None:
        # A spare may have been dying already when it got its order. That is not the model's fault.
        if self.state == "loading" and self._is_unproven:
            self._spawn(None)
            return
        if self.state == "loading" and self.copy_order is not None and self._lacks_its_file():
            self.order, self.copy_order = self.copy_order, None
            self._spawn(None)
            return
        was_wanted = self.state in ("loading", "warm", "active", "late")
        self.move("exit")
        if was_wanted:
            self.listener.on_lost(self, self._crash(how))

    def _lacks_its_file(self) -> bool:
        """A file that differs from its pin is not lacking. It has been changed, and that has its own rule."""
        fault = self.fault
        if fault is None or fault.mismatch is None:
            return fault is not None and fault.key in ("path", "labels")
        return fault.mismatch["what"] == "sha256" and fault.mismatch["actual"] is None

    def _crash(self, how: str) -> Failure:
        if self._process is None or self._process.pid is None:
            return Failure("load", say("workers.not_started", cause=how))
        fault = self.fault
        cause = redact(fault.message).rstrip(".") if fault else say("workers.process_ended", how=how)
        if self.ready is None:
            evidence = self._evidence(detail=cause, off_pin=fault is not None and fault.mismatch is not None)
            return Failure("load", say("workers.would_not_load", model=self.name, cause=cause), evidence)
        why = cause if fault else say("workers.crashed", model=self.name, how=how)
        return Failure("crash", why, self._evidence(detail=cause))

    def _evidence(self, **facts: object) -> dict[str, object]:
        assert self._process is not None
        return {
            "pid": self._process.pid,
            **facts,
            "output": list(self._process.last_lines)[-_LINES_AS_EVIDENCE:],
        }
