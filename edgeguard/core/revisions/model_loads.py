"""Loads models one at a time, each in a real worker, to see whether they would run. Pure."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edgeguard.core.ladder_checks import broken_rules, label_differences
from edgeguard.core.plan import Plan
from edgeguard.core.playbook.decisions import Failure
from edgeguard.core.workers.pool import WorkerPool
from edgeguard.core.workers.worker import Listener, Worker
from edgeguard.ipc.worker_messages import ModelReady, SampleJob
from edgeguard.modelspec import ModelPin
from edgeguard.pinning.enforcing import Enforcer
from edgeguard.types import Report


@dataclass
class LoadResults:
    ready: dict[str, ModelReady] = field(default_factory=dict)  # by model
    footprint_bytes: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    # What is wrong here and now, but may not be when the service runs, or would not stop it.
    notes: list[str] = field(default_factory=list)
    mismatches: list[Report] = field(default_factory=list)


class ModelLoad(NamedTuple):
    plan: Plan
    rung: int
    # If this one fails, the whole is refused. Otherwise it is enough that one of the plan's models loads.
    is_required: bool = True
    # Its worker stays warm, to take over, and the plan's later loads of this kind are left out.
    keep: bool = False


class ModelLoads:
    def __init__(
        self,
        pool: WorkerPool,
        loads: Iterable[ModelLoad],
        *,
        stops_early: bool = True,
        to_pin: bool = False,
        timed: bool = False,
        sample_jobs: Mapping[str, Sequence[SampleJob]] = {},
    ) -> None:
        """`sample_jobs` are by the model's identity."""
        self._sample_jobs = sample_jobs
        self._pool, self._loads = pool, deque(loads)
        self._stops_early, self._to_pin, self._timed = stops_early, to_pin, timed
        self.findings = LoadResults(footprint_bytes=pool.budget.footprints_bytes)
        self.warm: dict[Plan, Worker] = {}
        # The loads that were left out, because memory could not hold them beside the line.
        self.skipped: list[ModelLoad] = []
        self._excused: dict[Plan, list[str]] = {}
        self._worker: Worker | None = None
        self._on_done: Callable[[], None] = lambda: None

    def begin(self, on_done: Callable[[], None]) -> None:
        self._on_done = on_done
        self._next()

    def cancel(self) -> None:
        workers, self._worker, self.warm = [self._worker, *self.warm.values()], None, {}
        for worker in filter(None, workers):
            worker.dismiss()

    def _next(self) -> None:
        self._worker = None
        while self._loads and self._loads[0].keep and self._loads[0].plan in self.warm:
            self._loads.popleft()
        if not self._loads or (self._stops_early and self.findings.problems):
            has_a_chance = {*self.warm, *(load.plan for load in self.skipped)}
            for plan, problems in self._excused.items():
                self.findings.problems += [] if plan in has_a_chance else problems
            self._on_done()
            return
        plan, rung, *_ = self._loads[0]
        order = plan.load_order(rung, trial_limit_ms=math.inf if self._timed else None)
        order = order._replace(sample_jobs=self._sample_jobs.get(plan.model_identity(rung), ()))
        order = order._replace(pin=ModelPin()) if self._to_pin else order
        self._worker = self._pool.request(
            plan, rung, order, Listener(self._ready, self._lost, self._start_if_room)
        )
        self._start_if_room(self._worker)

    def _start_if_room(self, worker: Worker) -> None:
        is_alone = not any(each.state in ("active", "late") for each in self._pool.workers)
        is_lacking = self._pool.lacking_for(worker) is not None
        if is_lacking and self._pool.is_worth_waiting(worker, is_urgent=is_alone):
            return
        if is_lacking and not is_alone:
            self.skipped.append(self._loads.popleft())
            worker.dismiss()
            self._next()
        else:
            worker.order = worker.order._replace(paced=self._timed or not is_alone)
            worker.start()

    def _ready(self, worker: Worker) -> None:
        load, findings = self._loads.popleft(), self.findings
        assert worker.ready is not None
        findings.ready[worker.name] = worker.ready
        differences = Enforcer(load.plan.revision.lock).model_loaded(worker.name, worker.info)
        findings.notes += [
            each
            for each in (*(d.message for d in differences), *worker.info.notes)
            if each not in findings.notes
        ]
        problems = broken_rules(load.plan, load.rung, worker.info)
        problems += [
            load.plan.problem(rung, "labels", difference)
            for rung, difference in label_differences(load.plan, self._pool.infos).items()
            if load.is_required
        ]
        self._note(load, problems)
        if load.keep and not problems:
            self.warm[load.plan] = worker
        else:
            worker.dismiss()
        self._next()

    def _lost(self, worker: Worker, failure: Failure) -> None:
        if worker is not self._worker:  # It was warm, and its pipeline will load another.
            self.warm = {plan: each for plan, each in self.warm.items() if each is not worker}
            return
        load, fault = self._loads.popleft(), worker.fault
        cause = str(failure.evidence.get("detail", failure.why))
        if fault is not None and fault.mismatch is not None:
            enforcer = Enforcer(load.plan.revision.lock)
            self.findings.mismatches += enforcer.model_refused(worker.name, cause, fault.mismatch)
            cause += "; if the change is on purpose, run `edgeguard pin`"
        self._note(load, [load.plan.problem(load.rung, fault.key if fault else "path", cause)])
        self._next()

    def _note(self, load: ModelLoad, problems: list[str]) -> None:
        known = self.findings.problems if load.is_required else self._excused.setdefault(load.plan, [])
        known += [problem for problem in problems if problem not in known]
