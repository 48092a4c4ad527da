"""The way back up the ladder: after a calm spell, the better model gets a trial."""

from edgeguard.config.playbook import LatencyConfig
from edgeguard.playbook.decisions import Decision, Replace
from edgeguard.playbook.latency_rule import LatencyRule
from edgeguard.playbook.observation import Observation
from edgeguard.playbook.orders import Orders
from edgeguard.units import format_duration

# A better model must show this much room under the limit before it is trusted again.
_TRIAL_SHARE_OF_LIMIT = 0.9


class RecoveryRule:
    def __init__(self, config: LatencyConfig, orders: Orders, latency: LatencyRule) -> None:
        self._config = config
        self._orders = orders
        self._latency = latency
        # An operator chose this rung and has let go of it, so there is no trouble to wait out.
        self.skips_wait = False

    def decide(self, seen: Observation) -> list[Decision]:
        orders = self._orders
        calm_s = seen.t_s - orders.on_rung_since_s
        has_waited = self.skips_wait or calm_s >= self._config.recover_after_s
        if orders.rung == 0 or not has_waited or self._latency.is_over:
            return []
        better = orders.ladder.better_than(orders.rung, seen.t_s)
        if better is None:
            return []
        limit_ms = self._latency.limit_ms and self._latency.limit_ms * _TRIAL_SHARE_OF_LIMIT
        proof = "passed a trial" if limit_ms else "loaded and ran"
        why = f"it {proof} after {format_duration(calm_s)} on the lighter model"
        order = Replace(better, "recovered", why, {"lighter_for_s": round(calm_s, 1)}, limit_ms)
        return orders.act("recovered", order)
