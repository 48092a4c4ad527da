"""What runs, what has been ordered, and what has been said already. All rules share it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from edgeguard.events import alarm
from edgeguard.playbook import wording
from edgeguard.playbook.decisions import Decision, Replace
from edgeguard.playbook.ladder import Ladder


class Orders:
    def __init__(self, ladder: Ladder, *, observes: bool, open_loop: bool) -> None:
        self.ladder = ladder
        self._observes = observes
        self._open_loop = open_loop
        self.rung = 0
        self.running_since_s: float | None = None  # None while there is no worker
        self.on_rung_since_s = 0.0
        self.pending: Replace | None = None
        self.kept_batches: dict[int, int] = {}
        self._delayed: tuple[float, Replace] | None = None
        # Troubles that have been reported and have not ended: each is told once an episode.
        self._proposed: set[str] = set()
        self._alarmed: set[str] = set()

    def place(self, order: Replace) -> list[Decision]:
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
        if self._observes:
            return [wording.proposed(order, old, new)]
        return [wording.replaced(order, old, new, {})]

    def exhausted(self, topic: str, why: str, evidence: Mapping[str, Any]) -> list[Decision]:
        if topic in self._alarmed:
            return []
        self._alarmed.add(topic)
        message = f"No model is left to try: {why}."
        return [alarm("ladder_exhausted", message, rule=topic, evidence=dict(evidence))]

    def has_alarmed(self, topic: str) -> bool:
        return topic in self._alarmed

    def episode_over(self, topic: str) -> None:
        self._proposed.discard(topic)
        self._alarmed.discard(topic)

    def moved_to_another_rung(self, t_s: float) -> None:
        self.on_rung_since_s = t_s
        self._proposed.clear()
        self._alarmed &= {"failed"}
