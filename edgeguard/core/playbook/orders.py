"""What runs, what has been ordered, and what has been said already. All rules share it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from edgeguard.core.playbook import wording
from edgeguard.core.playbook.decisions import Decision, Replace
from edgeguard.core.playbook.ladder import LadderState
from edgeguard.text.sentences import say
from edgeguard.types import Report, alarm


class Orders:
    def __init__(
        self, ladder: LadderState, batches: Sequence[int], *, observes: bool, open_loop: bool
    ) -> None:
        self.ladder = ladder
        self._batches = batches
        self._observes = observes
        self._open_loop = open_loop
        self.rung = 0
        self.running_since_s: float | None = None  # None while there is no worker
        self.on_rung_since_s = 0.0
        self.pending: Replace | None = None
        self.kept_batches: dict[int, int] = {}
        self.prices: dict[int, wording.EscapeNote] = {}
        self._delayed: tuple[float, Replace] | None = None
        # Troubles that have been reported and have not ended: each is told once an episode.
        self._proposed: set[str] = set()
        self.alarms: dict[str, Report] = {}

    def batch_of(self, rung: int) -> int:
        return self.kept_batches.get(rung, self._batches[rung] if self._batches else 1)

    def place(self, order: Replace) -> list[Decision]:
        """Every order passes through here, so no rule can start a barred model."""
        if self.ladder.is_barred(order.rung):
            why, other = self.ladder.why_barred(order.rung), self.ladder.best_allowed()
            if other is None:
                # The order waits, in case a bar is lifted.
                self._delayed = (float("-inf"), order)
                return self.exhausted("failed", why, {"barred": True})
            if order.reason == "start":
                self.rung, order = other, Replace(other, "start")
            else:
                order = Replace(other, "failed", why, {"barred": True})
        if order.batch is None:
            order = replace(order, batch=self.kept_batches.get(order.rung))
        self.pending, self._delayed = order, None
        return [order]

    def place_after(self, t_s: float, delay_s: float, order: Replace) -> list[Decision]:
        if not delay_s:
            return self.place(order)
        self._delayed = (t_s + delay_s, order)
        return []

    def due(self, t_s: float) -> list[Decision]:
        return self.place(self._delayed[1]) if self._delayed and t_s >= self._delayed[0] else []

    def answered(self) -> Replace:
        order, self.pending = self.pending, None
        assert order is not None, "an answer to no order"
        return order

    def act(self, topic: str, order: Replace) -> list[Decision]:
        """An order that observe mode only proposes, and that nobody carries out in a replay."""
        if not (self._observes or self._open_loop):
            return self.place(order)
        if topic in self._proposed:
            return []
        self._proposed.add(topic)
        old, new = self.ladder.name(self.rung), self.ladder.name(order.rung)
        price = self.prices.get(order.rung)
        if self._observes:
            return [wording.proposed(order, old, new, price)]
        return [wording.replaced(order, old, new, {}, price)]

    def exhausted(self, topic: str, why: str, evidence: Mapping[str, Any]) -> list[Decision]:
        if topic in self.alarms:
            return []
        message = say("playbook.exhausted", why=why)
        self.alarms[topic] = alarm("ladder_exhausted", message, rule=topic, evidence=dict(evidence))
        return [self.alarms[topic]]

    def has_alarmed(self, topic: str) -> bool:
        return topic in self.alarms

    def episode_over(self, topic: str) -> None:
        self._proposed.discard(topic)
        self.alarms.pop(topic, None)

    def moved_to_another_rung(self, t_s: float) -> None:
        self.on_rung_since_s = t_s
        self._proposed.clear()
        self.alarms = {topic: each for topic, each in self.alarms.items() if topic == "failed"}
