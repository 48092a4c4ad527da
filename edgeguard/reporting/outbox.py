"""What waits for the broker's acknowledgement: in order, and under a size limit.

This is the working copy, so that delivery goes on with a full disk. `store` mirrors it in the database.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from itertools import count

from edgeguard.events import Report, alarm
from edgeguard.storage import records
from edgeguard.storage.records import OutboxMessage, Statement

# Least important first. A shed event is still in `edgeguard events`; a shed detection is nowhere.
_KINDS = ("info", "warning", "detection", "critical")
_TELL_SHEDDING_EVERY_S = 600.0


class Outbox:
    def __init__(
        self, limit_bytes: int, left_over: Iterable[OutboxMessage], store: Callable[[Statement], None]
    ) -> None:
        self.limit_bytes, self._store = limit_bytes, store
        self._positions = count()
        self._waiting: dict[str, deque[tuple[int, OutboxMessage]]] = {kind: deque() for kind in _KINDS}
        self._in_flight: dict[str, tuple[int, OutboxMessage]] = {}
        self._size_bytes = 0
        self._shed: Counter[str] = Counter()
        self._told_s = float("-inf")
        for letter in left_over:
            self.add(letter)

    def __len__(self) -> int:
        return len(self._in_flight) + sum(map(len, self._waiting.values()))

    def add(self, letter: OutboxMessage) -> None:
        """The caller stores it first."""
        self._waiting[letter.kind].append((next(self._positions), letter))
        self._size_bytes += _size_bytes(letter)
        for kind, waiting in self._waiting.items():
            while waiting and self._size_bytes > self.limit_bytes:
                self._remove(waiting.popleft()[1])
                self._shed[kind] += 1

    def next_to_send(self) -> OutboxMessage | None:
        oldest = min(filter(None, self._waiting.values()), key=lambda each: each[0][0], default=None)
        if oldest is None:
            return None
        position, letter = oldest.popleft()
        self._in_flight[letter.id] = (position, letter)
        return letter

    def acknowledged(self, letter_id: str) -> None:
        self._remove(self._in_flight.pop(letter_id)[1])

    def take_back(self) -> None:
        """The link that had these is gone."""
        while self._in_flight:
            _, (position, letter) = self._in_flight.popitem()
            self._waiting[letter.kind].appendleft((position, letter))

    def shedding(self, now_s: float, *, is_last_chance: bool = False) -> Report | None:
        """At the first loss, then now and then, and once more when all that is left has gone out."""
        if not self._shed or (
            len(self) and not is_last_chance and now_s - self._told_s < _TELL_SHEDDING_EVERY_S
        ):
            return None
        shed, self._shed, self._told_s = self._shed, Counter(), now_s
        message = f"The outbox was full, so {shed.total()} of the least important messages will not be sent."
        return alarm("outbox_full", message, shed=dict(shed), limit_bytes=self.limit_bytes)

    def _remove(self, letter: OutboxMessage) -> None:
        self._size_bytes -= _size_bytes(letter)
        self._store(records.remove_letter(letter.id))


def _size_bytes(letter: OutboxMessage) -> int:
    return len(letter.payload.encode())
