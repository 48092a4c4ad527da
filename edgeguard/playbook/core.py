"""The playbook: which rung should run, and when its worker must be replaced.

Every `Replace` is answered, sooner or later, by `took_over` or `replacement_failed`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from edgeguard.config.playbook import PlaybookConfig
from edgeguard.events import Report
from edgeguard.playbook import wording
from edgeguard.playbook.baselines import Baselines
from edgeguard.playbook.batch_rule import BatchRule
from edgeguard.playbook.decisions import Decision, Failure, Replace
from edgeguard.playbook.diagnosis import Diagnosis
from edgeguard.playbook.failure_rule import FailureRule
from edgeguard.playbook.hold import Hold
from edgeguard.playbook.ladder import Ladder
from edgeguard.playbook.latency_rule import LatencyRule
from edgeguard.playbook.memory_rule import MemoryRule
from edgeguard.playbook.observation import Observation
from edgeguard.playbook.orders import Orders
from edgeguard.playbook.outcome import Lately, Outcome
from edgeguard.playbook.recovery_rule import RecoveryRule


class Playbook:
    def __init__(
        self,
        config: PlaybookConfig,
        rung_names: Sequence[str],
        *,
        fingerprints: Sequence[str] = (),
        batches: Sequence[int] = (),
        saved: Mapping[str, Any] | None = None,
        open_loop: bool = False,
    ) -> None:
        """`saved` that cannot be used raises ValueError. With `open_loop`, actions are only reported."""
        ladder = Ladder(rung_names, config.latency)
        self._orders = orders = Orders(ladder, observes=config.mode == "observe", open_loop=open_loop)
        self._baselines = Baselines(config.baseline, rung_names, fingerprints, saved)
        self._diagnosis = diagnosis = Diagnosis(config, self._baselines)
        self._failures = FailureRule(config.restart, orders)
        self._latency = LatencyRule(config.latency, orders, diagnosis)
        self._memory = MemoryRule(config.memory, orders, diagnosis)
        self._batch = BatchRule(batches, orders, diagnosis)
        self._recovery = RecoveryRule(config.latency, orders, self._latency)
        self._hold = Hold(orders, self._recovery)
        self._lately = Lately()
        self._outcome: Outcome | None = None
        self._loading_since_s: float | None = None

    @property
    def rung(self) -> int:
        return self._orders.rung

    @property
    def is_exhausted(self) -> bool:
        """Every rung has failed, and none has run steadily since."""
        return self._orders.has_alarmed("failed")

    @property
    def open_anomalies(self) -> list[Report]:
        return self._diagnosis.anomalies.open_reports()

    def saved_baselines(self) -> dict[str, Any]:
        return self._baselines.saved()

    @property
    def is_held(self) -> bool:
        return self._hold.is_on

    @property
    def is_replacing(self) -> bool:
        return self._orders.pending is not None

    @property
    def is_over_latency_limit(self) -> bool:
        return self._latency.is_over

    def start(self, rung: int = 0) -> list[Decision]:
        self._orders.rung = rung
        return self._orders.place(Replace(rung, "start"))

    def restart_worker(self, why: str) -> list[Decision]:
        return self._orders.place(Replace(self.rung, "command", why))

    def hold(self, rung: int, until_s: float, why: str) -> list[Decision]:
        return self._hold.begin(rung, until_s, why)

    def release(self) -> None:
        self._hold.end()

    def reset_baselines(self, t_s: float) -> None:
        self._diagnosis.reset_baselines(t_s)

    def rung_is_off_pin(self, t_s: float, rung: int, why: str) -> list[Decision]:
        return self._failures.off_pin(t_s, rung, why)

    def observe(self, seen: Observation) -> list[Decision]:
        orders = self._orders
        if orders.pending is not None and self._loading_since_s is None:
            self._loading_since_s = seen.t_s
        if orders.running_since_s is None:
            return orders.due(seen.t_s)
        self._failures.running_for(seen.t_s - orders.running_since_s)
        decisions: list[Decision] = [*self._diagnosis.observe(seen), *self._memory.alert(seen)]
        if not seen.overlap:
            self._latency.add(seen)
            self._lately.add(seen)
            if self._outcome is not None:
                self._outcome.add(seen)
                if self._outcome.is_ripe(seen.t_s):
                    decisions += self._judge()
        decisions += self._hold.lapse(seen.t_s)
        # Latency goes first: a lighter model's fresh worker cures memory too.
        rules = [] if self.is_held else [self._latency.decide]
        if self._failures.may_restart(seen.t_s):
            rules.append(self._memory.decide)
        # What is not urgent waits until the last action has shown its effect.
        if self._outcome is None and not self.is_held:
            rules += [self._batch.decide, self._recovery.decide]
        for rule in rules:
            if orders.pending is None:
                decisions += rule(seen)
        return decisions

    def took_over(self, t_s: float, handover: Mapping[str, Any]) -> list[Decision]:
        orders, ladder = self._orders, self._orders.ladder
        order, old = orders.answered(), orders.rung
        switched = order.rung != old
        decisions = self._judge()
        if self._loading_since_s is not None:
            self._diagnosis.exhaustion.load_took(t_s - self._loading_since_s)
        self._loading_since_s = None
        if order.rung > old and order.reason not in ("failed", "command"):
            ladder.given_up(old, t_s)
        ladder.took_over(order.rung, t_s, returned=order.reason == "recovered")
        orders.rung = order.rung
        self._failures.took_over()
        self._worker_started(t_s, order, switched=switched)
        if switched or order.reason == "start":
            orders.moved_to_another_rung(t_s)
            self._recovery.skips_wait &= order.reason in ("recovered", "command")
            self._latency.start_afresh()
            self._memory.start_afresh()
        if switched or order.reason not in ("start", "crash", "hang", "failed"):  # those are told already
            decisions.append(wording.replaced(order, ladder.name(old), ladder.name(order.rung), handover))
        return decisions

    def replacement_failed(self, t_s: float, failure: Failure, *, old_stays: bool) -> list[Decision]:
        order, self._loading_since_s = self._orders.answered(), None
        if not old_stays:
            self._orders.running_since_s = None
        return self._failures.replacement_failed(t_s, order, failure)

    def worker_lost(self, t_s: float, failure: Failure, *, spare_took_over: bool) -> list[Decision]:
        judged = self._judge(worker_lost=True)
        self._orders.running_since_s = None
        if spare_took_over:
            self._worker_started(t_s, Replace(self.rung, "hang" if failure.kind == "hang" else "crash"))
        return [*self._failures.worker_lost(t_s, failure, spare_took_over=spare_took_over), *judged]

    def _worker_started(self, t_s: float, order: Replace, *, switched: bool = False) -> None:
        self._orders.running_since_s = t_s
        self._memory.worker_started(t_s, for_growth=order.reason in ("memory", "descriptors"))
        self._batch.worker_started()
        self._diagnosis.worker_started(t_s, order.rung)
        undoes_trial = order.reason == "batch" and order.batch is None
        if order.reason != "start" and not undoes_trial:
            before = self._lately.figures()
            self._outcome = Outcome(order, t_s, before, self._latency.limit_ms, switched=switched)
        self._lately = Lately()

    def _judge(self, *, worker_lost: bool = False) -> list[Decision]:
        outcome, self._outcome = self._outcome, None
        if outcome is None:
            return []
        report = outcome.report(self._lately.figures(), worker_lost=worker_lost)
        helped = report.data["helped"]
        if outcome.order.reason == "batch":
            self._batch.trial_judged(outcome.order, helped=bool(helped))
        elif outcome.resource and report.data["action"] == "restart_worker" and not worker_lost:
            self._memory.restart_judged(outcome.resource, helped=helped is not False)
        return [report]
