"""QoS 1 messages on their way: in order, across connections, and past one that is never taken. Pure."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

MAX_IN_FLIGHT = 50
# This many connections must end with one message alone in flight before it is blamed for that.
_LOSSES_TO_GIVE_UP = 3


@dataclass(eq=False)
class Delivery:
    topic: str
    payload: str
    on_done: Callable[[bool], object]  # True if the broker has it, and False if it was set aside.
    retain: bool = False
    is_suspect: bool = False  # It was in flight when a connection ended.
    losses: int = 0


class Deliveries:
    """A broker refuses a message by hanging up, and does not say which. So suspects go one at a time."""

    def __init__(self) -> None:
        self._waiting: deque[Delivery] = deque()
        self._in_flight: dict[int, Delivery] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._in_flight)

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    @property
    def needs_the_connection_alone(self) -> bool:
        """Any other message could make the broker hang up, and this one would be blamed."""
        first = next(iter(self._in_flight.values() or self._waiting), None)
        return first is not None and first.losses > 0

    def is_waiting(self, delivery: Delivery) -> bool:
        return delivery in self._waiting

    def add(self, delivery: Delivery) -> None:
        self._waiting.append(delivery)

    def next_to_send(self) -> Delivery | None:
        """The caller must then call `sent`, or end the delivery itself."""
        first = next(iter(self._in_flight.values()), None)
        room = 1 if first is not None and first.is_suspect else MAX_IN_FLIGHT
        return self._waiting.popleft() if self._waiting and len(self._in_flight) < room else None

    def sent(self, message_id: int, delivery: Delivery) -> None:
        self._in_flight[message_id] = delivery

    def acknowledged(self, message_id: int) -> None:
        if (delivery := self._in_flight.pop(message_id, None)) is not None:
            delivery.on_done(True)

    def connection_ended(self, *, by_us: bool = False) -> Delivery | None:
        """Gives the message to set aside, if one has now been found out."""
        lost, self._in_flight = list(self._in_flight.values()), {}
        if not by_us:
            for delivery in lost:
                delivery.losses += delivery.is_suspect
                delivery.is_suspect = True
        if lost and lost[0].losses >= _LOSSES_TO_GIVE_UP:
            return lost[0]  # A suspect is always alone in flight.
        self._waiting.extendleft(reversed(lost))
        return None
