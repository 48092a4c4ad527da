"""The playbook: which of a pipeline's models should run, and when its worker must be replaced.

Every `Replace` is answered, sooner or later, by `took_over` or `replacement_failed`, unless a later
`Replace` cancels it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from edgeguard.config.playbook import PlaybookConfig
from edgeguard.core.playbook import wording
from edgeguard.core.playbook.baselines.baseline import Baselines
from edgeguard.core.playbook.decisions import Decision, Failure, Replace
from edgeguard.core.playbook.diagnosis.core import Diagnosis
from edgeguard.core.playbook.ladder import LadderState
from edgeguard.core.playbook.observation import Observation
from edgeguard.core.playbook.orders import Orders
from edgeguard.core.playbook.outcome import Limits, Outcome, RecentWindow
from edgeguard.core.playbook.postponed import Postponed
from edgeguard.core.playbook.rules.bars import Bars
from edgeguard.core.playbook.rules.batch import BatchRule
from edgeguard.core.playbook.rules.failure import FailureRule
from edgeguard.core.playbook.rules.hold import Hold
from edgeguard.core.playbook.rules.latency import LatencyRule
from edgeguard.core.playbook.rules.memory import MemoryRule
from edgeguard.core.playbook.rules.overload import OverloadRule
from edgeguard.core.playbook.rules.provider import ProviderRule
from edgeguard.core.playbook.rules.recovery import RecoveryRule
from edgeguard.types import Reason, Report

_Rule = Callable[[Observation], list[Decision]]


class Playbook:
    def __init__(
        self,
        config: PlaybookConfig,
        rung_names: Sequence[str],
        *,
        fingerprints: Sequence[str] = (),
        batches: Sequence[int] = (),
        saved: Mapping[str, Any] | None = None,
        product: str | None = None,
        open_loop: bool = False,
    ) -> None:
        """`saved` that cannot be used raises ValueError. With `open_loop`, actions are only reported."""
        ladder = LadderState(rung_names, config)
        self._orders = orders = Orders(
            ladder, batches, observes=config.mode == "observe", open_loop=open_loop
        )
        self._baselines = Baselines(config.baseline, rung_names, fingerprints, saved, product)
        self._diagnosis = diagnosis = Diagnosis(config, self._baselines)
        self._failures = FailureRule(config.restart, orders)
        self._latency = LatencyRule(config.latency, orders, diagnosis)
        self._memory = MemoryRule(config.memory, orders, diagnosis)
        self._batch = BatchRule(batches, orders, diagnosis)
        self._overload = OverloadRule(config.overload, orders)
        self._provider = ProviderRule(orders)
        self._recovery = RecoveryRule(config.latency, orders, self._latency, self._overload)
        self._bars = Bars(orders)
        self._postponed = Postponed(orders, config.latency.recover_after_s)
        self._hold = Hold(orders, self._recovery, self._bars)
        self._recent = RecentWindow()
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

    @property
    def alarms(self) -> list[Report]:
        """Those that it has raised, and whose cause still stands."""
        memory = self._memory.alarm if self._orders.running_since_s is not None else None
        return [*([memory] if memory else []), *self._orders.alarms.values(), *self._bars.alarms.values()]

    def saved_baselines(self) -> dict[str, Any]:
        """Only those of its own models. `baselines.document.merged` joins them to the stored ones."""
        return self._baselines.saved()

    @property
    def is_held(self) -> bool:
        return self.held is not None

    @property
    def held(self) -> tuple[int, float] | None:
        """The rung that an operator chose, and until when."""
        return self._hold.held

    @property
    def is_replacing(self) -> bool:
        return self._orders.pending is not None

    @property
    def is_over_latency_limit(self) -> bool:
        return self._latency.is_over

    def start(self, rung: int = 0, held_until_s: float | None = None) -> list[Decision]:
        """`held_until_s` continues a hold from an earlier run."""
        if held_until_s is not None:
            self._hold.begin(rung, held_until_s)
        self._orders.rung = rung
        return self._orders.place(Replace(rung, "start"))

    def bar(self, rung: int, why: str) -> list[Decision]:
        """Never run this model. If it is running or loading, an order for another comes back."""
        return self._bars.bar(rung, why)

    def withhold(self, rung: int, why: str) -> None:
        self._bars.withhold(rung, why)

    def lift_bar(self, rung: int) -> None:
        self._bars.lift(rung)

    def is_barred(self, rung: int) -> bool:
        return self._orders.ladder.is_barred(rung)

    def set_escape_rate(self, rung: int, sentence: str | None, evidence: Mapping[str, Any]) -> None:
        """A switch to this model adds the sentence to its event. None removes the price."""
        self._orders.prices.pop(rung, None)
        if sentence is not None:
            self._orders.prices[rung] = wording.EscapeNote(sentence, evidence)

    def restart_worker(self, why: str) -> list[Decision]:
        return self._orders.place(Replace(self.rung, "command", why))

    def hold(self, rung: int, until_s: float, why: str) -> list[Decision]:
        """A hold on a barred model does nothing."""
        if self.is_barred(rung):
            return []
        self._hold.begin(rung, until_s)
        pending = self._orders.pending
        if rung == (self.rung if pending is None else pending.rung) and not (pending and pending.is_optional):
            return []
        return self._orders.place(Replace(rung, "command", why))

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
            return [*self._hold.lapse(seen.t_s), *orders.due(seen.t_s)]
        self._failures.running_for(seen.t_s - orders.running_since_s, has_answered=bool(seen.latencies_ms))
        decisions: list[Decision] = [*self._diagnosis.observe(seen), *self._memory.alert(seen)]
        self._provider.add(seen)
        if not seen.overlap:
            self._latency.add(seen)
            self._overload.add(seen)
            self._recent.add(seen)
            if self._outcome is not None:
                self._outcome.add(seen)
                if self._outcome.is_ripe(seen.t_s):
                    decisions += self._judge()
        decisions += self._hold.lapse(seen.t_s)
        for rule in self._rules(seen.t_s):
            if orders.pending is None:
                decisions += rule(seen)
        return decisions

    def _rules(self, t_s: float) -> list[_Rule]:
        """The rules that may act now, the most urgent first."""
        may_restart = self._failures.may_restart(t_s)
        if self.is_barred(self.rung):
            return [self._bars.decide] if may_restart else []
        # Speed goes before memory, because the lighter model's new worker frees memory too.
        rules: list[_Rule] = [] if self.is_held else [self._overload.decide, self._latency.decide]
        if may_restart:
            rules.append(self._memory.decide)
        # An optional order waits until the last action has shown its effect.
        if self._outcome is None:
            optional: dict[Reason, _Rule] = {"provider": self._provider.decide}
            if not self.is_held:
                optional |= {"batch": self._batch.decide, "recovered": self._recovery.decide}
            rules += [rule for reason, rule in optional.items() if self._postponed.is_due(reason, t_s)]
        return rules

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
        self._postponed.took_over(order)
        self._note_try(order)
        self._worker_started(t_s, order, switched=switched)
        if switched or order.reason == "start":
            orders.moved_to_another_rung(t_s)
            self._recovery.skips_wait &= order.reason in ("start", "recovered", "command")
            self._latency.start_afresh()
            self._overload.start_afresh()
            self._memory.start_afresh()
        if switched or order.reason not in ("start", "crash", "hang", "failed"):  # those are told already
            names, price = (ladder.name(old), ladder.name(order.rung)), orders.prices.get(order.rung)
            decisions.append(wording.replaced(order, *names, handover, price))
        return decisions

    def replacement_failed(self, t_s: float, failure: Failure, *, old_stays: bool) -> list[Decision]:
        order, self._loading_since_s = self._orders.answered(), None
        if not old_stays:
            self._orders.running_since_s = None
        if failure.kind == "no_room" and order.is_optional:
            return self._postponed.for_room(t_s, order, failure)
        self._note_try(order)
        if order.reason == "provider":
            return self._postponed.for_gpu(order, failure, self._provider.wait_s)
        return self._failures.replacement_failed(t_s, order, failure)

    def worker_lost(self, t_s: float, failure: Failure, *, spare_took_over: bool) -> list[Decision]:
        judged = self._judge(worker_lost=True)
        self._orders.running_since_s = None
        if spare_took_over:
            self._worker_started(t_s, Replace(self.rung, "hang" if failure.kind == "hang" else "crash"))
        return [*self._failures.worker_lost(t_s, failure, spare_took_over=spare_took_over), *judged]

    def _note_try(self, order: Replace) -> None:
        if order.reason == "batch":
            self._batch.tried(order.rung)
        elif order.reason == "provider":
            self._provider.tried()

    def _worker_started(self, t_s: float, order: Replace, *, switched: bool = False) -> None:
        self._orders.running_since_s = t_s
        self._memory.worker_started(t_s, for_growth=order.reason in ("memory", "descriptors"))
        self._batch.worker_started()
        self._diagnosis.worker_started(t_s, order.rung)
        undoes_experiment = order.reason == "batch" and order.batch is None
        if order.reason != "start" and not undoes_experiment:
            limits = Limits(self._latency.limit_ms, self._overload.limit_share)
            self._outcome = Outcome(order, t_s, self._recent.figures(), limits, switched=switched)
        self._recent = RecentWindow()

    def _judge(self, *, worker_lost: bool = False) -> list[Decision]:
        outcome, self._outcome = self._outcome, None
        if outcome is None:
            return []
        report = outcome.report(self._recent.figures(), worker_lost=worker_lost)
        helped = report.data["helped"]
        if outcome.order.reason == "batch":
            self._batch.experiment_judged(outcome.order, helped=bool(helped))
        elif outcome.resource and report.data["action"] == "restart_worker" and not worker_lost:
            self._memory.restart_judged(outcome.resource, helped=helped is not False)
        return [report]
