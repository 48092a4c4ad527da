"""An operator's choice of model. It outranks the latency rule for a time, and never memory or a failure."""

from edgeguard.events import Report
from edgeguard.playbook.decisions import Decision, Replace
from edgeguard.playbook.orders import Orders
from edgeguard.playbook.recovery_rule import RecoveryRule


class Hold:
    def __init__(self, orders: Orders, recovery: RecoveryRule) -> None:
        self._orders, self._recovery = orders, recovery
        self._held: tuple[int, float] | None = None  # the rung, and until when

    @property
    def is_on(self) -> bool:
        return self._held is not None

    def begin(self, rung: int, until_s: float, why: str) -> list[Decision]:
        self._held = (rung, until_s)
        if rung == self._orders.rung:
            return []
        self._recovery.skips_wait = rung > self._orders.rung
        return self._orders.place(Replace(rung, "command", why))

    def end(self) -> None:
        self._held = None

    def lapse(self, t_s: float) -> list[Decision]:
        if self._held is None or self._orders.pending is not None:
            return []
        rung, until_s = self._held
        if rung == self._orders.rung and t_s < until_s:
            return []
        self.end()
        why = "its time is up" if rung == self._orders.rung else "that model could not go on"
        message = f"The hold on {self._orders.ladder.name(rung)} has ended, because {why}."
        return [
            Report("command", "info", message, {"action": "release_model", "via": "playbook", "ok": True})
        ]
