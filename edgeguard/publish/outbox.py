"""What waits for the broker's acknowledgement: in order, and under a size limit.

This is the working copy, so that delivery goes on with a full disk. `store` mirrors it in the database.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from itertools import count

from edgeguard.rate_limit import RateLimit
from edgeguard.store import records
from edgeguard.store.records import OutboxMessage, Statement
from edgeguard.text.sentences import say
from edgeguard.types import Report, alarm

# Least important first. A dropped event is still in `edgeguard events`, but a dropped detection is nowhere.
_KINDS = ("info", "warning", "detection", "critical")
_ALARM_EVERY_S = 600.0


class Outbox:
    def __init__(
        self, limit_bytes: int, left_over: Iterable[OutboxMessage], store: Callable[[Statement], None]
    ) -> None:
        self.limit_bytes, self._store = limit_bytes, store
        self._positions = count()
        # By kind and topic, each with its position.
        self._waiting: dict[tuple[str, str], deque[tuple[int, OutboxMessage]]] = defaultdict(deque)
        self._size_bytes = 0
        self._dropped: Counter[str] = Counter()
        self._alarms = RateLimit(1, _ALARM_EVERY_S)
        self.standing_alarm: Report | None = None  # Until all that was waiting has gone out.
        for message in left_over:
            self.add(message)

    @property
    def is_empty(self) -> bool:
        return self._size_bytes == 0

    def add(self, message: OutboxMessage) -> None:
        """The caller stores it first."""
        self._waiting[message.kind, message.topic].append((next(self._positions), message))
        self._size_bytes += _size_bytes(message)
        while self._size_bytes > self.limit_bytes and (queues := list(filter(None, self._waiting.values()))):
            _, dropped = min(queues, key=lambda each: (_KINDS.index(each[0][1].kind), each[0][0])).popleft()
            self.remove(dropped)
            self._dropped[dropped.kind] += 1

    def next_to_send(self, has_room: Callable[[str], bool]) -> OutboxMessage | None:
        """The oldest whose topic has room. It stays stored, and counts toward the limit, until `remove`."""
        queues = [queue for (_, topic), queue in self._waiting.items() if queue and has_room(topic)]
        return min(queues, key=lambda each: each[0][0]).popleft()[1] if queues else None

    def remove(self, message: OutboxMessage) -> None:
        self._size_bytes -= _size_bytes(message)
        self._store(records.remove_from_outbox(message.id))

    def overflow(self, now_s: float, *, is_last_chance: bool = False) -> Report | None:
        """An alarm at the first loss, then now and then, and once more when the rest has gone out."""
        if self.is_empty:
            self.standing_alarm = None
        if not self._dropped or not (self._alarms.take(now_s) or self.is_empty or is_last_chance):
            return None
        dropped, self._dropped = self._dropped, Counter()
        total = dropped.total()
        message = say("broker.outbox_full_one") if total == 1 else say("broker.outbox_full", count=total)
        self.standing_alarm = alarm("outbox_full", message, shed=dict(dropped), limit_bytes=self.limit_bytes)
        return self.standing_alarm


def _size_bytes(message: OutboxMessage) -> int:
    return len(message.payload.encode())
