"""The workers and their roles: who inspects, who is warming up, who stands by, and who is on the way out."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from edgeguard.config.schema import Config
from edgeguard.events import Report
from edgeguard.playbook.core import Playbook
from edgeguard.playbook.decisions import Decision, Failure, Replace
from edgeguard.ring import Ring
from edgeguard.supervisor.flow import FrameFlow
from edgeguard.supervisor.room import Room
from edgeguard.supervisor.standby import Standby
from edgeguard.supervisor.worker import Lease, Worker
from edgeguard.wire import JobDone, JobTooOld, LoadModel

# A worker is late after this many times its slowest recent job, and never sooner than the floor.
_LATE_FACTOR = 4
_LATE_FLOOR_S = 0.3
_STACK_WAIT_S = 0.05
_MAX_LEAVING = 3


@dataclass
class _Handover:
    order: Replace
    began_s: float
    worker: Worker | None = None  # None while it waits for the old one's memory
    lacking: dict[str, int] | None = None


class WorkerPool:
    def __init__(
        self,
        config: Config,
        rings: Sequence[Ring],
        flow: FrameFlow,
        playbook: Playbook,
        *,
        report: Callable[[Report], None],
        on_done: Callable[[Worker, Lease, JobDone], None],
        on_change: Callable[[], None],
    ) -> None:
        self._config, self._rings, self._flow, self._playbook = config, list(rings), flow, playbook
        self._report, self._on_done, self._on_change = report, on_done, on_change
        self._loop = asyncio.get_running_loop()
        self._room = Room(config.inference.handover_margin_bytes)
        self.active: Worker | None = None
        self.standby = Standby(config, self._room, report)
        self._handover: _Handover | None = None
        self._leaving: list[Worker] = []
        self._late_after_s = _LATE_FLOOR_S
        self._timer: asyncio.TimerHandle | None = None
        self._is_stopping = False
        self.is_late = False
        self.last_failure: Failure | None = None
        # By rung: the setting to look at and the cause, for the last time it would not load.
        self.load_faults: dict[int, tuple[str, str]] = {}

    @property
    def overlaps(self) -> bool:
        """Another worker is busy beside the active one, whose timings so say nothing about its model."""
        draining = any(worker.leases for worker in self._leaving)
        return self._handover is not None or self.standby.is_loading or draining

    def carry_out(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            if isinstance(decision, Report):
                self._report(decision)
            elif not self._is_stopping:
                self._begin(decision)

    def feed(self) -> None:
        now_s, active = time.monotonic(), self.active
        if active is None:
            return
        active.feed(self._flow, now_s)
        if active.leases and self._timer is None:
            self._timer = self._loop.call_later(
                self._late_after_s - active.silent_s(now_s), self._watch_active
            )

    def tick(self, now_s: float) -> None:
        timeouts = self._config.inference
        if self.active is not None and not self.is_late:
            learned_s = max(_LATE_FLOOR_S, _LATE_FACTOR * max(self.active.job_times_s))
            self._late_after_s = min(learned_s, timeouts.timeout_s)
        for worker in self._leaving:
            if worker.silent_s(now_s) > self._late_after_s and self.active is not None:
                worker.take_back(self._flow)
            if now_s - worker.busy_since_s > timeouts.timeout_s:
                worker.child.kill()
        loading = self._handover.worker if self._handover else None
        if loading is not None and loading.silent_s(now_s) > timeouts.load_timeout_s:
            self._fail(loading.hang(now_s), "path")
        if self.active is not None and self._handover is None and not self._is_stopping:
            self.standby.keep_warm(self.active, self._spawn, now_s)
        self._flow.expire(now_s)
        self.feed()

    def wind_down(self) -> None:
        """Start nothing more. The active worker goes on with the frames that are left."""
        self._is_stopping = True
        self._cancel_handover()
        self.standby.dismiss()

    def _begin(self, order: Replace) -> None:
        self._cancel_handover()
        handover = self._handover = _Handover(order, time.monotonic())
        if spare := self.standby.release_for(self._load_order(order)):
            handover.worker = spare
            if spare.ready:
                self._take_over(handover, spare)
            return
        if self.active is not None and self._room.lacking_for(order.rung):
            if self.standby.dismiss(into=self._leaving):
                return  # its memory may be enough: look again when it has gone
            self._stop_first(handover)
        else:
            self._load(handover)

    def _stop_first(self, handover: _Handover) -> None:
        handover.lacking = self._room.lacking_for(handover.order.rung)
        if handover.lacking and self.active is not None:
            self._flow.outage_began("no_worker")
            self._replace_active(None)
            self._on_change()
        else:
            handover.lacking = None
            self._load(handover)

    def _load_order(self, order: Replace) -> LoadModel:
        spec = self._config.model_spec(order.rung)
        spec = replace(spec, batch=order.batch or spec.batch)
        return LoadModel(spec, self._rings, self.active is not None, order.trial_limit_ms)

    def _load(self, handover: _Handover) -> None:
        try:
            handover.worker = self._spawn(handover.order.rung, self._load_order(handover.order))
        except OSError as error:
            self._fail(Failure("load", f"no worker process could be started: {error.strerror}"), "path")

    def _spawn(self, rung: int, order: LoadModel) -> Worker:
        return Worker(rung, order, on_ready=self._ready, on_answer=self._answered, on_exit=self._exited)

    def _ready(self, worker: Worker) -> None:
        self._room.measure(worker)
        handover = self._handover
        if handover is not None and worker is handover.worker:
            self._take_over(handover, worker)
        else:
            self._on_change()

    def _take_over(self, handover: _Handover, worker: Worker) -> None:
        assert worker.ready is not None
        now_s, order = time.monotonic(), handover.order
        facts: dict[str, Any] = {"stopped_first": handover.lacking is not None, **(handover.lacking or {})}
        if order.trial_limit_ms is not None and (p95_ms := worker.ready.trial_p95_ms) is not None:
            facts["trial_p95_ms"] = round(p95_ms, 2)
            if p95_ms > order.trial_limit_ms:
                why = f"{worker.name} took {p95_ms:.0f} ms in a trial, over {order.trial_limit_ms:.0f} ms"
                self._fail(Failure("too_slow", why, {**facts, "limit_ms": order.trial_limit_ms}))
                return
        self._handover = None
        self._replace_active(worker)
        self.standby.dismiss_unless_like(worker.order)
        facts |= {"handover_s": round(now_s - handover.began_s, 3), "worker_pid": worker.child.pid}
        self.carry_out(self._playbook.took_over(now_s, facts))
        self._on_change()

    def _replace_active(self, worker: Worker | None, *, hung: bool = False) -> None:
        """At a frame boundary: the old one finishes the frames it has, unless it has hung on them."""
        old, self.active, self.is_late = self.active, worker, False
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if old is not None:
            self._leaving.append(old)
            if hung:
                old.take_back(self._flow)
            elif not old.leases:
                old.child.kill()
            for overdue in self._leaving[:-_MAX_LEAVING]:
                overdue.child.kill()
        if worker is not None:
            self._late_after_s = min(
                max(_LATE_FLOOR_S, _LATE_FACTOR * max(worker.job_times_s)), self._config.inference.timeout_s
            )
            self._flow.every_nth_frame = self._config.models[worker.rung].every_nth_frame
            self._flow.outage_ended(time.monotonic())
            self.feed()

    def _fail(self, failure: Failure, key: str | None = None) -> None:
        assert self._handover is not None
        if key is not None:
            self.load_faults[self._handover.order.rung] = (
                key,
                str(failure.evidence.get("detail", failure.why)),
            )
        self._cancel_handover()
        self.last_failure = failure
        old_stays = self.active is not None
        self.carry_out(self._playbook.replacement_failed(time.monotonic(), failure, old_stays=old_stays))
        self._on_change()

    def _cancel_handover(self) -> None:
        if self._handover is not None and self._handover.worker is not None:
            self._handover.worker.child.kill()
        self._handover = None

    def _answered(self, worker: Worker, lease: Lease | None, answer: JobDone | JobTooOld) -> None:
        if lease is None:
            # It was only slow, so the one that replaced it must be given as long.
            if self.active is not None and self.active.rung == worker.rung:
                self.active.job_times_s.appendleft(worker.job_times_s[-1])
        elif isinstance(answer, JobTooOld):
            self._flow.give_back(lease.tickets)
        if worker is not self.active:
            if not worker.leases:
                worker.child.kill()
        elif self.is_late:
            self.is_late = False
            self._flow.outage_ended(time.monotonic())
            self._on_change()
        self.feed()  # first, so that the worker is busy while the results go out
        if lease is not None and isinstance(answer, JobDone):
            self._on_done(worker, lease, answer)

    def _watch_active(self) -> None:
        self._timer, now_s, active = None, time.monotonic(), self.active
        if active is None or not active.leases:
            return
        silent_s, timeout_s = active.silent_s(now_s), self._config.inference.timeout_s
        if silent_s >= self._late_after_s:
            self._flow.outage_began("hang")
            was_late, self.is_late = self.is_late, True
            if self.standby.is_warm or silent_s >= timeout_s:
                if active.stack_asked_s is not None:
                    self._lose_active(active.hang(now_s), kill=silent_s >= timeout_s)
                    return
                active.ask_for_stack(now_s)
            elif not was_late:
                self._on_change()
        self._timer = self._loop.call_later(
            max(self._late_after_s - silent_s, _STACK_WAIT_S), self._watch_active
        )

    def _lose_active(self, failure: Failure, *, kill: bool) -> None:
        lost, spare = self.active, self.standby.release()
        assert lost is not None
        self._flow.outage_began("no_worker")
        self.last_failure = failure
        self._replace_active(spare, hung=True)
        if kill:
            lost.child.kill()
        if not self._is_stopping:
            took_over = spare is not None
            self.carry_out(self._playbook.worker_lost(time.monotonic(), failure, spare_took_over=took_over))
        self._on_change()

    def _exited(self, worker: Worker, how: str) -> None:
        handover = self._handover
        if worker is self.active:
            self._lose_active(worker.crash(how), kill=False)
        elif handover is not None and worker is handover.worker:
            self._fail(worker.crash(how), worker.fault.key if worker.fault else "path")
        elif worker is self.standby.worker:
            self.standby.lost(worker.crash(how), time.monotonic())
            self._on_change()
        if worker in self._leaving:
            self._leaving.remove(worker)
            worker.take_back(self._flow)
            self.feed()
            handover = self._handover
            if handover is not None and handover.worker is None and not self._leaving:
                if handover.lacking is None:
                    self._stop_first(handover)
                else:
                    self._load(handover)
