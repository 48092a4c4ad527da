"""An operator's choice of model. It overrules latency and overload, but never memory, a failure or a bar."""

from edgeguard.core.playbook.decisions import Decision, Replace
from edgeguard.core.playbook.orders import Orders
from edgeguard.core.playbook.rules.bars import Bars
from edgeguard.core.playbook.rules.recovery import RecoveryRule
from edgeguard.text.sentences import say
from edgeguard.types import Report


class Hold:
    def __init__(self, orders: Orders, recovery: RecoveryRule, bars: Bars) -> None:
        self._orders, self._recovery, self._bars = orders, recovery, bars
        self.held: tuple[int, float] | None = None  # the rung, and until when
        # A hold from an earlier run waits until its model has been found fit.
        self._is_waiting = False

    def begin(self, rung: int, until_s: float) -> None:
        self.held, self._is_waiting = (rung, until_s), self._orders.ladder.is_barred(rung)
        self._recovery.skips_wait |= rung > self._orders.rung

    def end(self) -> None:
        self.held = None

    def lapse(self, t_s: float) -> list[Decision]:
        if self.held is None:
            return []
        orders, (rung, until_s) = self._orders, self.held
        model = orders.ladder.name(rung)
        if t_s >= until_s:
            message = say("playbook.hold_over", model=model)
        elif self._is_waiting and rung not in self._bars.alarms:
            if orders.ladder.is_barred(rung) or orders.pending or orders.running_since_s is None:
                return []
            self._is_waiting = False
            return orders.place(Replace(rung, "command", say("playbook.why_held")))
        elif orders.ladder.is_barred(rung) or (orders.pending is None and rung != orders.rung):
            message = say("playbook.hold_broken", model=model)
        else:
            return []
        self.end()
        return [hold_ended(message)]


def hold_ended(message: str) -> Report:
    return Report("command", "info", message, {"action": "release_model", "via": "playbook", "ok": True})
