"""Crashes, hangs and models that will not load: restart, back off, then try another rung."""

from edgeguard.config.playbook import RestartConfig
from edgeguard.core.playbook import wording
from edgeguard.core.playbook.decisions import Decision, Failure, Replace
from edgeguard.core.playbook.orders import Orders
from edgeguard.rate_limit import backoff_s
from edgeguard.text.sentences import say
from edgeguard.types import Reason


class FailureRule:
    def __init__(self, config: RestartConfig, orders: Orders) -> None:
        self._config = config
        self._orders = orders
        self._failures = 0
        self._has_answered = False  # Since the last failure.
        self._failed_restarts = 0
        self._restart_not_before_s = float("-inf")

    def may_restart(self, t_s: float) -> bool:
        return t_s >= self._restart_not_before_s

    def running_for(self, age_s: float, *, has_answered: bool) -> None:
        self._has_answered |= has_answered
        if age_s >= self._config.stable_after_s and not self._orders.ladder.is_barred(self._orders.rung):
            if self._has_answered:  # A worker that has only waited for a part has proved nothing.
                self._failures = 0
            self._orders.episode_over("failed")

    def took_over(self) -> None:
        self._failed_restarts = 0

    def worker_lost(self, t_s: float, failure: Failure, *, spare_took_over: bool) -> list[Decision]:
        orders, ladder = self._orders, self._orders.ladder
        self._failures, self._has_answered = self._failures + 1, False
        name = ladder.name(orders.rung)

        def told(delay_s: float) -> Decision:
            return wording.restarting(name, failure, delay_s, spare_took_over=spare_took_over)

        if orders.pending is not None:  # a worker that is already loading is the quickest way back
            return [told(0.0)]
        delay_s = 0.0 if spare_took_over else self._backoff_s(self._failures)
        if self._failures < self._config.failures_before_switch:
            reason: Reason = "hang" if failure.kind == "hang" else "crash"
            again = Replace(orders.rung, reason, failure.why)
            return [told(delay_s), *([] if spare_took_over else orders.place_after(t_s, delay_s, again))]
        if self._failures == 1:
            why = say("playbook.why_failed_once", model=name, why=failure.why)
        else:
            why = say("playbook.why_failed_often", model=name, count=self._failures, why=failure.why)
        repeated = Failure(failure.kind, why, {"failures": self._failures, **failure.evidence})
        ladder.given_up(orders.rung, t_s, broken=True)
        if ladder.any_other_than(orders.rung) is not None:
            return [told(0.0), *self._leave(t_s, orders.rung, repeated, delay_s)]
        if spare_took_over:
            return [told(0.0), *orders.exhausted("failed", why, repeated.evidence)]
        return [told(delay_s), *self._leave(t_s, orders.rung, repeated, delay_s)]

    def replacement_failed(self, t_s: float, order: Replace, failure: Failure) -> list[Decision]:
        orders, ladder = self._orders, self._orders.ladder
        old, new = ladder.name(orders.rung), ladder.name(order.rung)
        has_worker = orders.running_since_s is not None
        is_restart = order.rung == orders.rung and (has_worker or order.is_optional)
        if not is_restart:
            ladder.failed_try(order.rung, t_s, broken=failure.kind != "too_slow")
        wait_s = ladder.wait_s(order.rung, t_s)
        # A barred model that still runs is left as soon as possible, so it waits no longer than a restart.
        if is_restart or (has_worker and ladder.is_barred(orders.rung)):
            self._failed_restarts += 1
            wait_s = self._backoff_s(self._failed_restarts + 1) * 2
            self._restart_not_before_s = t_s + wait_s
        told = wording.not_replaced(order, failure, old, new, wait_s, old_stays=has_worker)
        if has_worker and ladder.is_barred(orders.rung) and ladder.any_other_than(orders.rung) is None:
            return [told, *orders.exhausted("failed", failure.why, failure.evidence)]
        if has_worker:
            return [told]
        # The last model was stopped to make room, and is the safest choice.
        if not (ladder.is_broken(orders.rung) or ladder.is_barred(orders.rung)):
            return [told, *orders.place(Replace(orders.rung, "failed", failure.why, failure.evidence))]
        self._failures += 1
        return self._leave(t_s, order.rung, failure, self._backoff_s(self._failures + 1))

    def off_pin(self, t_s: float, rung: int, why: str) -> list[Decision]:
        """With no other rung the worker stays: it holds the weights that were checked when it loaded."""
        orders = self._orders
        orders.ladder.given_up(rung, t_s, broken=True)
        other = orders.ladder.any_other_than(rung)
        if rung != orders.rung or other is None or orders.running_since_s is None:
            return []
        return orders.place(Replace(other, "failed", why, {"off_pin": True}))

    def _leave(self, t_s: float, rung: int, failure: Failure, delay_s: float) -> list[Decision]:
        """Another rung at once or, when all have failed, each in turn after the delay."""
        orders = self._orders
        other = orders.ladder.any_other_than(rung)
        if other is not None:
            if not orders.has_alarmed("failed"):
                self._failures = 0
            return orders.place(Replace(other, "failed", failure.why, failure.evidence))
        order = Replace(orders.ladder.next_in_turn(rung), "failed", failure.why, failure.evidence)
        alarms = orders.exhausted("failed", failure.why, failure.evidence)
        return [*alarms, *orders.place_after(t_s, delay_s, order)]

    def _backoff_s(self, failures: int) -> float:
        """The first restart is immediate."""
        return backoff_s(failures - 1, self._config.backoff_first_s, self._config.backoff_max_s)
