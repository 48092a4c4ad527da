"""The playbook: which rung should run, and when its worker must be replaced.

Every `Replace` is answered, sooner or later, by `took_over` or `replacement_failed`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from edgeguard.config.playbook import PlaybookConfig
from edgeguard.events import Report, alarm
from edgeguard.playbook import wording
from edgeguard.playbook.decisions import Decision, Failure, Reason, Replace
from edgeguard.playbook.ladder import Ladder
from edgeguard.playbook.latency import LatencyRule
from edgeguard.playbook.memory import MemoryRule
from edgeguard.playbook.observation import Observation
from edgeguard.units import format_duration, format_size

# A better model must show this much room under the limit before it is trusted again.
_TRIAL_SHARE_OF_LIMIT = 0.9


class Playbook:
    def __init__(
        self,
        config: PlaybookConfig,
        rung_names: Sequence[str],
        *,
        fingerprints: Sequence[str] = (),
        batches: Sequence[int] = (),
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        if saved is not None and saved.get("version") != 1:
            raise ValueError("the saved baselines are of an unknown version")
        self._config = config
        self._ladder = Ladder(rung_names, config.latency.recover_after_s)
        limit_s = config.latency.p95_above_s
        self._latency = LatencyRule(round(limit_s * 1000, 6), config.latency.for_s) if limit_s else None
        self._memory = MemoryRule(config.memory)
        self.rung = 0
        # When the active worker took over; None while there is none.
        self._running_since_s: float | None = None
        self._on_rung_since_s = 0.0
        self._pending: Replace | None = None
        self._delayed: tuple[float, Replace] | None = None
        self._failures = 0
        self._failed_restarts = 0
        self._restart_not_before_s = 0.0
        # Troubles that have been reported and have not ended: each is told once an episode.
        self._told: set[str] = set()

    @property
    def is_exhausted(self) -> bool:
        """Every rung has failed."""
        return "failed" in self._told

    @property
    def open_anomalies(self) -> list[Report]:
        return []

    def saved_baselines(self) -> dict[str, Any]:
        return {"version": 1, "rungs": {}}

    def start(self) -> list[Decision]:
        return self._order(Replace(0, "start"))

    def observe(self, seen: Observation) -> list[Decision]:
        if self._delayed is not None and seen.t_s >= self._delayed[0]:
            return self._order(self._delayed[1])
        if self._running_since_s is None:
            return []
        if seen.t_s - self._running_since_s >= self._config.restart.stable_after_s:
            self._failures = 0
            self._told.discard("failed")
        if self._latency is not None and not seen.overlap:
            self._latency.add(seen.t_s, seen.latencies_ms)
        decisions = self._memory_alert(seen)
        # Latency goes first: a lighter model's fresh worker cures memory too.
        for rule in (self._latency_rule, self._memory_rule, self._recovery_rule):
            if self._pending is None:
                decisions += rule(seen)
        return decisions

    def took_over(self, t_s: float, handover: Mapping[str, Any]) -> list[Decision]:
        order, old = self._answered(), self.rung
        self.rung, self._running_since_s, self._failed_restarts = order.rung, t_s, 0
        self._memory.worker_started(t_s, same_model=order.rung == old, for_memory=order.reason == "memory")
        self._ladder.works(order.rung)
        if order.rung != old or order.reason == "start":
            self._on_rung_since_s = t_s
            self._told &= {"failed"}
            if self._latency is not None:
                self._latency.reset()
        if order.rung > old and order.reason != "failed":
            self._ladder.left(old, t_s)
        if order.rung == old and order.reason in ("start", "crash", "hang", "failed"):
            return []  # told when it happened
        return [wording.replaced(order, self._ladder.name(old), self._ladder.name(order.rung), handover)]

    def replacement_failed(self, t_s: float, failure: Failure, *, old_stays: bool) -> list[Decision]:
        order = self._answered()
        if not old_stays:
            self._running_since_s = None
        if order.rung != self.rung or not old_stays:
            self._ladder.left(order.rung, t_s, broken=failure.kind != "too_slow")
            wait_s = self._ladder.wait_s(order.rung, t_s)
        else:
            self._failed_restarts += 1
            wait_s = self._backoff_s(self._failed_restarts + 1) * 2
            self._restart_not_before_s = t_s + wait_s
        if not old_stays:
            return self._leave_broken(t_s, order.rung, failure)
        old, new = self._ladder.name(self.rung), self._ladder.name(order.rung)
        return [wording.not_replaced(order, failure, old, new, wait_s)]

    def worker_lost(self, t_s: float, failure: Failure, *, spare_took_over: bool) -> list[Decision]:
        self._failures += 1
        self._running_since_s = t_s if spare_took_over else None
        if spare_took_over:
            self._memory.worker_started(t_s, same_model=True, for_memory=False)
        name = self._ladder.name(self.rung)
        keeps_failing = self._failures >= self._config.restart.failures_before_switch
        # A worker that is already loading is the quickest way back.
        on_its_way = self._pending is not None
        delay_s = 0.0 if spare_took_over or on_its_way else self._backoff_s(self._failures)
        if keeps_failing and not on_its_way:
            self._ladder.left(self.rung, t_s, broken=True)
            why = f"{name} failed {self._failures} times in a row, last when {failure.why}"
            repeated = Failure(failure.kind, why, {"failures": self._failures, **failure.evidence})
            if self._ladder.any_other_than(self.rung) is None:
                told = wording.restarting(name, failure, delay_s, spare_took_over=spare_took_over)
                alarms = self._exhausted("failed", why, repeated.evidence)
                if spare_took_over:
                    return [told, *alarms]
                order = Replace(self._ladder.next_in_turn(self.rung), "failed", why, repeated.evidence)
                return [told, *alarms, *self._order_after(t_s, delay_s, order)]
            told = wording.restarting(name, failure, 0.0, spare_took_over=spare_took_over)
            return [told, *self._leave_broken(t_s, self.rung, repeated)]
        told = wording.restarting(name, failure, delay_s, spare_took_over=spare_took_over)
        if spare_took_over or on_its_way:
            return [told]
        reason: Reason = "hang" if failure.kind == "hang" else "crash"
        return [told, *self._order_after(t_s, delay_s, Replace(self.rung, reason, failure.why))]

    def _leave_broken(self, t_s: float, rung: int, failure: Failure) -> list[Decision]:
        other = self._ladder.any_other_than(rung)
        if other is not None:
            self._failures = 0
            return self._order(Replace(other, "failed", failure.why, failure.evidence))
        self._failures += 1
        order = Replace(self._ladder.next_in_turn(rung), "failed", failure.why, failure.evidence)
        alarms = self._exhausted("failed", failure.why, failure.evidence)
        return [*alarms, *self._order_after(t_s, self._backoff_s(self._failures + 1), order)]

    def _latency_rule(self, seen: Observation) -> list[Decision]:
        rule = self._latency
        if rule is None or not rule.is_over:
            self._told -= {"latency", "proposed latency"}
            return []
        # Putting a camera back costs no accuracy, so it has the first go.
        if not rule.is_breached or any(camera.restoring for camera in seen.cameras):
            return []
        lighter = self._ladder.lighter_than(self.rung, seen.t_s)
        if ("latency" if lighter is None else "proposed latency") in self._told:
            return []
        evidence = rule.evidence()
        why = (
            f"P95 latency is {format_duration(evidence['latency_p95_ms'] / 1000)} and has been over "
            f"{format_duration(rule.limit_ms / 1000)} for {format_duration(rule.over_for_s)}"
        )
        if lighter is None:
            return self._exhausted("latency", why, evidence)
        return self._act(Replace(lighter, "latency", why, evidence))

    def _memory_rule(self, seen: Observation) -> list[Decision]:
        rss_bytes, limit_bytes = seen.reading.rss_bytes, self._config.memory.restart_above_bytes
        if rss_bytes is None or limit_bytes is None:
            return []
        verdict = self._memory.judge(seen.t_s, rss_bytes)
        if verdict == "fine":
            self._told.discard("proposed memory")
            return []
        evidence = {
            "rss_bytes": rss_bytes,
            "limit_bytes": limit_bytes,
            "fresh_bytes": self._memory.fresh_bytes,
        }
        why = f"its memory reached {format_size(rss_bytes)}, over the limit of {format_size(limit_bytes)}"
        decisions: list[Decision] = []
        if verdict != "restart":
            cure = "a fresh worker is over it too" if verdict == "unmeetable" else "restarts do not last"
            futile = f"the worker's {why.removeprefix('its ')}, and {cure}"
            if (lighter := self._ladder.lighter_than(self.rung, seen.t_s)) is not None:
                return self._act(Replace(lighter, "memory", futile, evidence))
            decisions = self._exhausted("memory", futile, evidence)
        # A leak on the last rung is still handed over: that costs no frames, and running out would.
        if verdict != "unmeetable" and seen.t_s >= self._restart_not_before_s:
            decisions += self._act(Replace(self.rung, "memory", why, evidence))
        return decisions

    def _memory_alert(self, seen: Observation) -> list[Decision]:
        rss_bytes, limit_bytes = seen.reading.rss_bytes, self._config.memory.alert_above_bytes
        if rss_bytes is None or limit_bytes is None or not self._memory.newly_over_alert(rss_bytes):
            return []
        message = (
            f"The worker uses {format_size(rss_bytes)}, over the alarm level of {format_size(limit_bytes)}."
        )
        evidence = {"rss_bytes": rss_bytes, "limit_bytes": limit_bytes}
        return [alarm("memory_above_alert", message, evidence=evidence)]

    def _recovery_rule(self, seen: Observation) -> list[Decision]:
        calm_s = seen.t_s - self._on_rung_since_s
        if calm_s < self._config.latency.recover_after_s or (self._latency and self._latency.is_over):
            return []
        better = self._ladder.better_than(self.rung, seen.t_s)
        if better is None:
            return []
        self._ladder.trying(better, seen.t_s)
        limit_ms = self._latency.limit_ms * _TRIAL_SHARE_OF_LIMIT if self._latency else None
        why = f"it passed a trial after {format_duration(calm_s)} on the lighter model"
        return self._order(Replace(better, "recovered", why, {"lighter_for_s": round(calm_s, 1)}, limit_ms))

    def _exhausted(self, rule: str, why: str, evidence: Mapping[str, Any]) -> list[Decision]:
        if rule in self._told:
            return []
        self._told.add(rule)
        message = f"No model is left to try: {why}."
        return [alarm("ladder_exhausted", message, rule=rule, evidence=dict(evidence))]

    def _act(self, order: Replace) -> list[Decision]:
        if self._config.mode == "act":
            return self._order(order)
        if (topic := f"proposed {order.reason}") in self._told:
            return []
        self._told.add(topic)
        return [wording.proposed(order, self._ladder.name(self.rung), self._ladder.name(order.rung))]

    def _order(self, order: Replace) -> list[Decision]:
        self._pending, self._delayed = order, None
        return [order]

    def _order_after(self, t_s: float, delay_s: float, order: Replace) -> list[Decision]:
        if not delay_s:
            return self._order(order)
        self._delayed = (t_s + delay_s, order)
        return []

    def _answered(self) -> Replace:
        order, self._pending = self._pending, None
        assert order is not None, "an answer to no order"
        return order

    def _backoff_s(self, failures: int) -> float:
        restart = self._config.restart
        if failures < 2:
            return 0.0
        return min(restart.backoff_first_s * 2.0 ** min(failures - 2, 30), restart.backoff_max_s)
