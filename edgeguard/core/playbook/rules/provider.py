"""A worker that fell back to the CPU: a new worker tries the GPU again, less and less often."""

from edgeguard.core.playbook.decisions import Decision, Replace
from edgeguard.core.playbook.observation import Observation
from edgeguard.core.playbook.orders import Orders
from edgeguard.rate_limit import backoff_s
from edgeguard.text.sentences import say

_FIRST_WAIT_S = 60.0
_LONGEST_WAIT_S = 6 * 3600.0
# A GPU that works for a minute and then fails again must not bring back the short waits.
_FORGET_AFTER_S = 3600.0


class ProviderRule:
    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        self._tries = 0
        self._waiting_since_s: float | None = None
        self._fallback_at_s = float("-inf")

    @property
    def wait_s(self) -> float:
        return backoff_s(self._tries + 1, _FIRST_WAIT_S, _LONGEST_WAIT_S)

    def add(self, seen: Observation) -> None:
        if seen.provider_fallback is not None:
            self._fallback_at_s = seen.t_s
            if self._waiting_since_s is None:
                self._waiting_since_s = seen.t_s
            return
        self._waiting_since_s = None
        if seen.t_s - self._fallback_at_s >= _FORGET_AFTER_S:
            self._tries = 0

    def tried(self) -> None:
        self._tries += 1
        self._waiting_since_s = None

    def decide(self, seen: Observation) -> list[Decision]:
        if self._waiting_since_s is None or seen.t_s - self._waiting_since_s < self.wait_s:
            return []
        evidence = {"provider_fallback": seen.provider_fallback, "tries": self._tries + 1}
        order = Replace(self._orders.rung, "provider", say("playbook.why_provider"), evidence)
        return self._orders.act("provider", order)
