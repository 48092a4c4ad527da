"""QoS 1 messages on their way: in order, across connections, and past those that are not taken. Pure."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

MAX_IN_FLIGHT = 50
# This many connections must end with one message alone in flight before it is blamed for that.
_LOSSES_TO_BLAME = 3


@dataclass(eq=False)
class Delivery:
    topic: str
    payload: str
    on_done: Callable[[bool], object]  # True if the broker has it, and False if it was set aside.
    retain: bool = False
    is_suspect: bool = False  # It was in flight when a connection ended.
    losses: int = 0


class Deliveries:
    """A broker may refuse a message by hanging up, and not say which. So suspects go one at a time.

    A topic that the broker denies waits, and the others go on. Within a topic, messages end in order.
    """

    def __init__(self) -> None:
        self._waiting: deque[Delivery] = deque()
        # By number. None was taken back, but the broker still counts it until it has answered.
        self._in_flight: dict[int, Delivery | None] = {}
        self._numbers = count()
        self._held_until_s: dict[str, float] = {}
        self.undelivered: Counter[str] = Counter()  # By topic.

    def __len__(self) -> int:
        return self.undelivered.total()

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    @property
    def needs_the_connection_alone(self) -> bool:
        """Any other message could make the broker hang up, and this one would be blamed."""
        first = next(iter(self._in_flight.values() or self._waiting), None)
        return first is not None and first.losses > 0

    def add(self, delivery: Delivery) -> None:
        """A retained message takes the place of one on its topic that still waits."""
        if delivery.retain:
            for waiting in reversed(self._waiting):
                if waiting.topic == delivery.topic:
                    waiting.payload, waiting.on_done = delivery.payload, delivery.on_done
                    return
        self._waiting.append(delivery)
        self.undelivered[delivery.topic] += 1

    def next_to_send(self, now_s: float, room: int = MAX_IN_FLIGHT) -> tuple[int, Delivery] | None:
        """With the number for `finish` or `deny`. `room` is how many the broker takes before it answers."""
        flying = list(filter(None, self._in_flight.values()))
        if self.in_flight >= min(room, MAX_IN_FLIGHT) or any(each.is_suspect for each in flying):
            return None
        # A topic that was denied is tried with one message. Of a retained one, only the newest matters.
        blocked = {topic for topic, until_s in self._held_until_s.items() if now_s < until_s}
        blocked |= {each.topic for each in flying if each.retain or each.topic in self._held_until_s}
        delivery = next((each for each in self._waiting if each.topic not in blocked), None)
        if delivery is None or (delivery.is_suspect and self._in_flight):
            return None
        self._waiting.remove(delivery)
        self._in_flight[number := next(self._numbers)] = delivery
        return number, delivery

    def finish(self, number: int, *, is_delivered: bool = True) -> Delivery | None:
        if (delivery := self._in_flight.pop(number, None)) is not None:
            self._held_until_s.pop(delivery.topic, None)
            self.undelivered[delivery.topic] -= 1
            delivery.on_done(is_delivered)
        return delivery

    def deny(self, number: int, until_s: float) -> Delivery | None:
        """Those behind it on its topic are sent again too. If one ended first, it would hide the gap."""
        if (denied := self._in_flight.get(number)) is not None:
            self._held_until_s[denied.topic] = until_s
            denied.is_suspect, denied.losses = False, 0
            for other, delivery in reversed(self._in_flight.items()):
                if delivery is not None and delivery.topic == denied.topic:
                    self._waiting.appendleft(delivery)
                    self._in_flight[other] = None
        self._in_flight.pop(number, None)
        return denied

    def hold_denied_topics(self, until_s: float) -> None:
        self._held_until_s = dict.fromkeys(self._held_until_s, until_s)

    def connection_ended(self, *, by_us: bool = False) -> int | None:
        """Gives the number of the message to blame, if one has been found out. It stays in flight."""
        lost = {number: each for number, each in self._in_flight.items() if each is not None}
        for number, delivery in () if by_us else lost.items():
            delivery.losses += delivery.is_suspect
            delivery.is_suspect = True
            if delivery.losses >= _LOSSES_TO_BLAME:
                return number  # A suspect is always alone in flight.
        self._in_flight = {}
        self._waiting.extendleft(reversed(lost.values()))
        return None
