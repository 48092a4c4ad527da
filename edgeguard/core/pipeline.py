"""Some cameras' frames, their ladder, its playbook and its workers. Pure.

A pipeline that a revision replaces is retired: it takes no new orders, finishes its frames, and ends.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from edgeguard.core.frames.backlog import Backlog
from edgeguard.core.frames.flow import FrameFlow
from edgeguard.core.ladder_checks import broken_rules, label_differences
from edgeguard.core.plan import Plan
from edgeguard.core.playbook.core import Playbook
from edgeguard.core.playbook.decisions import Decision, Failure, Replace
from edgeguard.core.playbook.escapes import Bar, bar_for
from edgeguard.core.workers.pool import WorkerPool
from edgeguard.core.workers.roles import WorkerRoles
from edgeguard.core.workers.worker import Worker
from edgeguard.pinning.enforcing import Enforcer
from edgeguard.text.sentences import say
from edgeguard.types import Report

if TYPE_CHECKING:
    from edgeguard.samples.escape_rates import EscapeRate

# These name their pipeline, so that a reader can tell which action an outcome is about.
_JUDGED_KINDS = ("model_switched", "worker_restarted", "action_outcome")


class Pipeline:
    def __init__(
        self, plan: Plan, playbook: Playbook, enforcer: Enforcer, pool: WorkerPool, flow: FrameFlow
    ) -> None:
        self.plan, self.playbook, self._enforcer = plan, playbook, enforcer
        self._pool, self._effects = pool, pool.effects
        self.backlog = Backlog(flow)
        self.workers = WorkerRoles(pool, self.backlog, self)
        self.is_retired = self.has_had_worker = False
        self.last_failure: Failure | None = None
        # By rung: the problem in the config, from the last time that it would not load.
        self.load_problems: dict[int, str] = {}
        self.escape_rates: Mapping[str, EscapeRate] = {}
        # Some of the prices are still being read or measured.
        self.awaits_escape_rates = any(_samples_of(plan))
        self.without_bad_samples: Collection[str] = ()
        # Since when it has run on this model, and why it came to it.
        self.switched: tuple[float, str] | None = None
        self._latencies_ms: list[float] = []
        self._overlapped = False

    @property
    def active(self) -> Worker | None:
        return self.workers.active

    @property
    def has_frames(self) -> bool:
        return bool(len(self.backlog) or (self.active and self.active.leases) or self.workers.is_draining)

    def start(self, rung: int = 0, warm: Worker | None = None, held_until_s: float | None = None) -> None:
        """`warm` is a worker for that rung, from a preflight."""
        self._update_bars()
        for decision in self.playbook.start(rung, held_until_s):
            if isinstance(decision, Replace) and warm is not None and decision.rung == rung:
                self.workers.replace(decision, warm)
            else:
                self.carry_out([decision])
        if warm is not None:
            warm.dismiss()  # This does nothing if it has taken over.

    def adopt(self, plan: Plan, playbook: Playbook, enforcer: Enforcer) -> None:
        """Goes on under a new revision that needs the same workers."""
        keeps_hold = plan.revision.file.product == self.plan.revision.file.product
        if _samples_of(plan) != _samples_of(self.plan):
            self.awaits_escape_rates, self.without_bad_samples, self.escape_rates = True, (), {}
        self.plan, self._enforcer, self._latencies_ms = plan, enforcer, []
        self.workers.adopt(plan)
        if playbook is not self.playbook:
            rung, held = self.active.rung if self.active else self.playbook.rung, self.playbook.held
            held_until_s, self.playbook = (
                held[1] if keeps_hold and held and held[0] == rung else None,
                playbook,
            )
            self.workers.cancel_handover()
            if self.active is None:
                self.start(rung, held_until_s=held_until_s)
            else:
                playbook.start(rung, held_until_s)
                self.carry_out(playbook.took_over(self._effects.now_s, {}))
        if self.active is not None:
            self.carry_out(enforcer.model_loaded(self.active.name, self.active.info))
        self._update_bars()

    def retire(self) -> None:
        self.is_retired = True
        self._effects.alarms.replace(self)
        self.workers.cancel_handover()
        self.workers.standby.dismiss()
        if self.active is not None:
            self.active.is_finishing = True

    def tick(self, now_s: float) -> None:
        self.workers.tick(now_s, wants_standby=not self.is_retired)
        if self.is_retired and self.active is None:
            self.backlog.drop_all()

    def time(self, worker: Worker, latency_ms: float) -> None:
        if worker is self.active:
            self._latencies_ms.append(latency_ms)

    def timings(self) -> tuple[list[float], bool]:
        """The latencies since the last call, and whether another worker was busy meanwhile."""
        latencies_ms, self._latencies_ms = self._latencies_ms, []
        overlapped, self._overlapped = self._overlapped or self.workers.overlaps, self.workers.overlaps
        return latencies_ms, overlapped

    def learn(self, prices: "Mapping[str, EscapeRate] | None" = None) -> None:
        """More is known of its models: their prices, or the labels of one that has loaded."""
        self.escape_rates = self.escape_rates if prices is None else prices
        self._update_bars()

    def carry_out(self, decisions: Sequence[Decision]) -> None:
        """The reports go first, because an order may be answered at once."""
        for decision in sorted(decisions, key=lambda each: isinstance(each, Replace)):
            if isinstance(decision, Report):
                self._report(decision)
            elif not self.is_retired:
                self.workers.replace(decision)
        self._effects.alarms.replace(self, () if self.is_retired else self.playbook.alarms)

    def _report(self, report: Report) -> None:
        if report.kind == "model_switched":
            self.switched = (self._effects.now_s, report.data["why"])
        if report.kind in _JUDGED_KINDS:
            report = replace(report, data={**report.data, "cameras": list(self.plan.ladder.cameras)})
        self._effects.report(report)

    # `WorkerRoles` calls the methods below.

    def changed(self) -> None:
        self._overlapped = True
        self._effects.changed()

    def objection(self, worker: Worker, order: Replace) -> Failure | None:
        assert worker.ready is not None
        self.carry_out(self._enforcer.model_loaded(worker.name, worker.info))
        if problems := broken_rules(self.plan, worker.rung, worker.info):
            return Failure("load", problems[0], {"problem": "\n".join(problems)})
        difference = label_differences(self.plan, self._pool.infos).get(worker.rung)
        if difference or self.playbook.is_barred(worker.rung):
            return Failure("load", difference or say("workers.barred", model=worker.name))
        if self.active is None:
            return None  # With nothing else running, a slow model is better than none.
        p95_ms, limit_ms = worker.ready.trial_p95_ms, order.trial_limit_ms
        if p95_ms is not None and limit_ms is not None and p95_ms > limit_ms:
            why = say("workers.too_slow", model=worker.name, p95_ms=p95_ms, limit_ms=limit_ms)
            return Failure("too_slow", why, {"trial_p95_ms": round(p95_ms, 2), "limit_ms": limit_ms})
        # CUDA is better than the CPU, even while TensorRT still fails.
        is_no_better = worker.info.provider in ("cpu", self.active.info.provider)
        if order.reason == "provider" and worker.info.fallback is not None and is_no_better:
            return Failure("no_better", worker.info.fallback)
        return None

    def took_over(self, worker: Worker, facts: dict[str, Any]) -> None:
        if worker.ready is not None and worker.ready.trial_p95_ms is not None:
            facts["trial_p95_ms"] = round(worker.ready.trial_p95_ms, 2)
        self.has_had_worker, self.last_failure = True, None
        self.load_problems.pop(worker.rung, None)
        self.carry_out(self.playbook.took_over(self._effects.now_s, facts))
        self._update_bars()
        self.changed()

    def replacement_failed(self, worker: Worker, failure: Failure) -> None:
        fault = worker.fault
        if fault is not None and fault.mismatch is not None:
            self.carry_out(self._enforcer.model_refused(worker.name, fault.message, fault.mismatch))
        if failure.kind == "load":
            cause = failure.evidence.get("detail", failure.why)
            problem = self.plan.problem(worker.rung, fault.key if fault else "path", cause)
            self.load_problems[worker.rung] = failure.evidence.get("problem", problem)
        self.last_failure = failure
        old_stays = self.active is not None
        self.carry_out(self.playbook.replacement_failed(self._effects.now_s, failure, old_stays=old_stays))
        self._update_bars()
        self.changed()

    def worker_lost(self, failure: Failure) -> None:
        self.last_failure = failure
        if not self.is_retired:
            took_over = self.active is not None
            self.carry_out(self.playbook.worker_lost(self._effects.now_s, failure, spare_took_over=took_over))
        self.changed()

    def _update_bars(self) -> None:
        """The best model is never barred, since it is the one that the others are held against."""
        differences = label_differences(self.plan, self._pool.infos)
        limit = self.plan.config.playbook.max_escape_share
        for rung, model in list(enumerate(self.plan.models))[1:]:
            why, price = differences.get(rung), self.escape_rates.get(model.name)
            if price is not None:
                self.playbook.set_escape_rate(rung, say("status.price", price=price.sentence), price.evidence)
            else:
                self.playbook.set_escape_rate(rung, None, {})
            bar = bar_for(price, limit, has_bad_samples=self._has_bad_samples)
            if why is None and bar == "not_measured" and self.awaits_escape_rates:
                self.playbook.withhold(rung, say("workers.not_measured"))
            elif why is not None or bar is not None:
                self.carry_out(self.playbook.bar(rung, why or _why_barred(bar, price, limit)))
            else:
                self.playbook.lift_bar(rung)

    @property
    def _has_bad_samples(self) -> bool:
        """Until the samples have been listed, they may hold some."""
        cameras = (name for name in self.plan.ladder.cameras if self.plan.config.cameras[name].samples)
        return any(name not in self.without_bad_samples for name in cameras)


def _samples_of(plan: Plan) -> list[object]:
    return [plan.config.cameras[name].samples for name in plan.ladder.cameras]


def _why_barred(bar: Bar | None, price: "EscapeRate | None", limit: float | None) -> str:
    if price is None or bar == "not_measured":
        return say("workers.cannot_be_measured")
    if bar == "passes_too_many":
        return say("workers.passes_too_many", price=price.sentence, limit=limit or 0)
    return say("workers.passes_what_best_catches", price=price.sentence, count=price.beyond_best or 0)
