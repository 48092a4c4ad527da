"""The workers and their roles: who inspects, who is warming up, who stands by, and who is on the way out."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from edgeguard.events import Report
from edgeguard.ipc.ring import Ring
from edgeguard.ipc.worker_messages import JobDone, JobTooOld, LoadModel
from edgeguard.pinning.enforcing import Enforcer
from edgeguard.pinning.revision import Revision
from edgeguard.playbook.core import Playbook
from edgeguard.playbook.decisions import Decision, Failure, Replace
from edgeguard.supervisor.frames.backlog import Backlog
from edgeguard.supervisor.workers.hang_watch import HangWatch
from edgeguard.supervisor.workers.memory_budget import MemoryBudget
from edgeguard.supervisor.workers.process import Lease, Owner, Worker
from edgeguard.supervisor.workers.standby import Standby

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
        revision: Revision,
        rings: Sequence[Ring],
        flow: Backlog,
        playbook: Playbook,
        *,
        report: Callable[[Report], None],
        on_done: Callable[[Worker, Lease, JobDone], None],
        on_change: Callable[[], None],
    ) -> None:
        self._revision, self.rings, self._flow, self.playbook = revision, list(rings), flow, playbook
        self._config = config = revision.config
        self.enforcer = Enforcer(revision.lock)
        self._owner = Owner(self._ready, self._answered, self._exited)
        self._report, self._on_done, self._on_change = report, on_done, on_change
        self.room = MemoryBudget(config.inference.handover_margin_bytes)
        self.active: Worker | None = None
        self.standby = Standby(config, self.room, report)
        self._handover: _Handover | None = None
        self._leaving: list[Worker] = []
        self.lateness = HangWatch(self._went_late, lambda: self.standby.is_warm, self._lose_active)
        self._is_stopping = False
        # A new revision's models are being tried beside the active worker.
        self.preflight_running = False
        self.last_failure: Failure | None = None
        # By rung: the setting to look at and the cause, for the last time it would not load.
        self.load_faults: dict[int, tuple[str, str]] = {}

    @property
    def overlaps(self) -> bool:
        """Another worker is busy beside the active one, whose timings so say nothing about its model."""
        draining = any(worker.leases for worker in self._leaving)
        return self._handover is not None or self.standby.is_loading or draining or self.preflight_running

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
        self.lateness.keep_watch(now_s)

    def tick(self, now_s: float) -> None:
        timeouts = self._config.inference
        self.lateness.learn(timeouts.timeout_s)
        for worker in self._leaving:
            if worker.silent_s(now_s) > self.lateness.late_after_s and self.active is not None:
                worker.take_back(self._flow)
            if now_s - worker.busy_since_s > timeouts.timeout_s:
                worker.child.kill()
        loading = self._handover.worker if self._handover else None
        if loading is not None and loading.silent_s(now_s) > timeouts.load_timeout_s:
            self._fail(loading.hang(now_s), "path")
        if self.active is not None and self._handover is None and not self._is_stopping:
            self.standby.keep_warm(self.active, self._spawn_twin, now_s)
        self._flow.expire(now_s)
        self.feed()

    def adopt(self, revision: Revision, playbook: Playbook, rung: int, worker: Worker | None) -> None:
        """Run a new revision on the active worker or a warm one from its trial. Given none, stop first."""
        self._revision, self._config = revision, revision.config
        self.standby.config = self._config
        self.room.margin_bytes = self._config.inference.handover_margin_bytes
        self.enforcer, self.load_faults = Enforcer(revision.lock), {}
        if worker is not self.active or not self._config.inference.standby:
            self.standby.dismiss()
        if playbook is not self.playbook:
            self._cancel_handover()
            self.playbook = playbook
            (order,) = playbook.start(rung)
            assert isinstance(order, Replace)
            handover = self._handover = _Handover(order, time.monotonic(), worker)
            if worker is None:
                self._stop_first(handover, is_forced=True)
                return
            worker.owner = self._owner
            self._take_over(handover, worker)
        if worker is not None:
            self.carry_out(self.enforcer.model_loaded(worker.name, worker.info))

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
        if self.active is not None and self._lacking_for(order):
            if self.standby.dismiss(into=self._leaving):
                return  # its memory may be enough: look again when it has gone
            self._stop_first(handover)
        else:
            self._load(handover)

    def _lacking_for(self, order: Replace) -> dict[str, int] | None:
        return self.room.lacking_for(self._config.models[order.rung].name)

    def _stop_first(self, handover: _Handover, *, is_forced: bool = False) -> None:
        handover.lacking = self._lacking_for(handover.order) or ({} if is_forced else None)
        if handover.lacking is not None and self.active is not None:
            self._flow.outage_began("no_worker")
            self._replace_active(None)
            self._on_change()
        else:
            handover.lacking = None
            self._load(handover)

    def _load_order(self, order: Replace) -> LoadModel:
        spec = self._config.model_spec(order.rung)
        spec = replace(spec, batch=order.batch or spec.batch)
        pin = self._revision.model_pin(order.rung)
        return LoadModel(spec, self.rings, self.active is not None, order.trial_limit_ms, pin)

    def _load(self, handover: _Handover) -> None:
        try:
            handover.worker = Worker(handover.order.rung, self._load_order(handover.order), self._owner)
        except OSError as error:
            self._fail(Failure("load", f"no worker process could be started: {error.strerror}"), "path")

    def _spawn_twin(self, worker: Worker) -> Worker:
        order = worker.order._replace(rings=self.rings, paced=True, trial_limit_ms=None)
        return Worker(worker.rung, order, self._owner)

    def _ready(self, worker: Worker) -> None:
        self.room.measure(worker)
        self.carry_out(self.enforcer.model_loaded(worker.name, worker.info))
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
        self.carry_out(self.playbook.took_over(now_s, facts))
        self._on_change()

    def _replace_active(self, worker: Worker | None, *, hung: bool = False) -> None:
        """At a frame boundary: the old one finishes the frames it has, unless it has hung on them."""
        old, self.active = self.active, worker
        self.lateness.follow(worker, self._config.inference.timeout_s)
        if old is not None and old is not worker:
            self._leaving.append(old)
            if hung:
                old.take_back(self._flow)
            elif not old.leases:
                old.child.kill()
            for overdue in self._leaving[:-_MAX_LEAVING]:
                overdue.child.kill()
        if worker is not None:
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
        self.carry_out(self.playbook.replacement_failed(time.monotonic(), failure, old_stays=old_stays))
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
        elif self.lateness.is_late:
            self.lateness.is_late = False
            self._flow.outage_ended(time.monotonic())
            self._on_change()
        self.feed()  # first, so that the worker is busy while the results go out
        if lease is not None and isinstance(answer, JobDone):
            self._on_done(worker, lease, answer)

    def _went_late(self) -> None:
        self._flow.outage_began("hang")
        self._on_change()

    def _lose_active(self, failure: Failure, kill: bool) -> None:
        lost, spare = self.active, self.standby.release()
        assert lost is not None
        self._flow.outage_began("no_worker")
        self.last_failure = failure
        self._replace_active(spare, hung=True)
        if kill:
            lost.child.kill()
        if not self._is_stopping:
            took_over = spare is not None
            self.carry_out(self.playbook.worker_lost(time.monotonic(), failure, spare_took_over=took_over))
        self._on_change()

    def _exited(self, worker: Worker, how: str) -> None:
        handover = self._handover
        if worker.fault is not None and worker.fault.mismatch is not None:
            self.carry_out(
                self.enforcer.model_refused(worker.name, worker.fault.message, worker.fault.mismatch)
            )
        if worker is self.active:
            self._lose_active(worker.crash(how), kill=False)
        elif handover is not None and worker is handover.worker:
            self._fail(worker.crash(how), worker.fault_key)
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
