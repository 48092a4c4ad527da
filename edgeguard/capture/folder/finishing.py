"""When a file is finished, and in what order the waiting files are looked at. Pure."""

import heapq
import itertools
import re
from dataclasses import dataclass
from typing import Literal

from edgeguard.capture.image_names import MAX_IMAGES

# A file that looks unfinished is given this many times `settle`, since its writer may only have paused.
_DOUBT_FACTOR = 3
# A close can go unseen, as when the kernel's queue of events overflows.
LONGEST_PAUSE_S = 60.0
_TEMPORARY_NAME = re.compile(r"(?i)^~|(^|[._ -])(te?mp|part|partial)\.\w+$|^te?mp(?![a-z])")
_ZERO_TAIL = bytes(512)

# The last thing that the kernel said of a file. "found" means that it has said nothing.
Sign = Literal["found", "created", "written", "closed"]
Looks = Literal["whole", "preallocated", "unreadable"]


@dataclass(slots=True)
class Arrival:
    name: str
    sign: Sign
    # It was last seen to change between these two times.
    changed_after_s: float
    changed_before_s: float
    # It was there before the folder was opened.
    is_backlog: bool = False
    version: tuple[int, int] | None = None
    due_s: float = 0.0

    def saw_version(self, version: tuple[int, int], now_s: float) -> None:
        """A version is a size and a time of modification."""
        if self.version not in (None, version):
            self.changed_after_s, self.changed_before_s = self.changed_before_s, now_s
            if self.sign == "closed":  # Another machine has written to it since.
                self.sign = "found"
        if self.sign == "created":
            # A link has content at once, and no close follows it. An empty file has a writer.
            self.sign = "found" if version[0] else "written"
        self.version = version


def looks_preallocated(data: bytes) -> bool:
    """A file that was made at its full length decodes well, whatever is still to be written."""
    return data.endswith(_ZERO_TAIL)


def quiet_needed_s(arrival: Arrival, has_writer: bool | None, looks: Looks, settle_s: float) -> float:
    """How long a file that no writer is known to hold must stay unchanged before it counts as finished."""
    if arrival.sign == "written" and has_writer is None:
        return max(LONGEST_PAUSE_S, _DOUBT_FACTOR * settle_s)
    is_closed = arrival.sign == "closed" or has_writer is False
    if looks == "unreadable" or (looks == "preallocated" and not is_closed):
        return _DOUBT_FACTOR * settle_s
    # Its result should carry the name that it is about to get.
    is_temporary = _TEMPORARY_NAME.search(arrival.name.rpartition("/")[2])
    return 0.0 if is_closed and looks == "whole" and not is_temporary else settle_s


def arrival_time_s(arrival: Arrival, stamped_s: float, *, is_local: bool) -> float:
    """`stamped_s` is the file's own time of change, which on a share comes from another machine's clock."""
    if not is_local and not arrival.is_backlog:
        return arrival.changed_after_s  # The earliest, so that a changeover is never taken to precede it.
    return min(max(stamped_s, arrival.changed_after_s), arrival.changed_before_s)


class Arrivals:
    """The files that wait. New ones go before the backlog, since their parts are still on the line."""

    def __init__(self) -> None:
        self._by_name: dict[str, Arrival] = {}
        self._new: list[tuple[float, int, str]] = []
        self._backlog: list[tuple[float, int, str]] = []
        self._order = itertools.count()

    def __len__(self) -> int:
        return len(self._by_name)

    def get(self, name: str) -> Arrival | None:
        return self._by_name.get(name)

    def look_at(self, arrival: Arrival, due_s: float) -> None:
        if arrival.name not in self._by_name and len(self._by_name) >= MAX_IMAGES:
            return  # A later scan finds it again.
        arrival.due_s = due_s
        self._by_name[arrival.name] = arrival
        heap = self._backlog if arrival.is_backlog else self._new
        heapq.heappush(heap, (due_s, next(self._order), arrival.name))
        if len(heap) > 2 * len(self._by_name) + 100:  # Files that were written again have left entries.
            heap[:] = sorted(each for each in heap if (it := self.get(each[2])) and it.due_s == each[0])

    def forget(self, name: str) -> None:
        self._by_name.pop(name, None)

    def take_due(self, now_s: float) -> Arrival | None:
        """The caller must then either `forget` it or `look_at` it again."""
        for heap in (self._new, self._backlog):
            while heap and heap[0][0] <= now_s:
                due_s, _, name = heapq.heappop(heap)
                if (arrival := self._by_name.get(name)) is not None and arrival.due_s == due_s:
                    return arrival
        return None

    @property
    def oldest_modified_ns(self) -> float:
        return min((each.version[1] for each in self._by_name.values() if each.version), default=float("inf"))

    @property
    def next_due_s(self) -> float:
        return min((heap[0][0] for heap in (self._new, self._backlog) if heap), default=float("inf"))
