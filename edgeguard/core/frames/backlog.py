"""The frames that wait for one pipeline's worker: whose turn it is, and which are too old. Pure."""

import math
from collections import Counter, deque
from collections.abc import Iterable

from edgeguard.core.frames.flow import FrameFlow
from edgeguard.core.frames.frame import Frame
from edgeguard.types import MissReason

_KILLS_BEFORE_GIVING_UP = 2
# Slots kept free, so that under overload it is old frames that are dropped, and never the newest.
SPARE_SLOTS = 2
# A line is overloaded once it has missed frames for this long. A stall of the machine is over sooner.
_OVERLOADED_AFTER_S = 1.0


class Backlog:
    def __init__(self, flow: FrameFlow) -> None:
        self._flow = flow
        self.every_nth_frame = 1
        # By camera, in the order of their turns.
        self.waiting: dict[str, deque[Frame]] = {}
        self._usable: Counter[str] = Counter()
        # What is to blame for the frames that were captured until when.
        self._outage: tuple[MissReason, float] = ("no_worker", math.inf)
        # Of the latest run of frames that were missed as `overload`: when the first and the last were due.
        self._overload_s = (-math.inf, -math.inf)

    def add(self, frame: Frame, missed: MissReason | None) -> None:
        """`missed` is why the frame cannot be inspected, if that is known already."""
        if missed is not None or frame.slot is None:
            self._flow.finish(frame, self._blame(frame) if missed == "overload" else missed or "unreadable")
            return
        self._usable[frame.camera] += 1
        if (self._usable[frame.camera] - 1) % self.every_nth_frame and not frame.is_picked:
            self._flow.finish(frame, "skipped")
            return
        queue, waiting = self._flow.queues[frame.camera], self.waiting.setdefault(frame.camera, deque())
        waiting.append(frame)
        surplus = 0 if queue.can_wait else len(queue.held_slots) - (queue.slots - SPARE_SLOTS)
        for _ in range(min(surplus, len(waiting) - 1)):
            self._drop_oldest(waiting)

    def expire(self, now_s: float) -> None:
        for waiting in self.waiting.values():
            while waiting and (waiting[0].outcome is not None or waiting[0].start_by_s < now_s):
                self._drop_oldest(waiting)

    def take(self, now_s: float, most: int, *, starts_in_s: float, worker_is_idle: bool) -> list[Frame]:
        """The next batch: a frame from each camera in turn, and only such as will be fresh when it starts."""
        self.expire(now_s)
        if not worker_is_idle and len(self) < most:
            return []  # By the time the worker is free, the batch may be fuller.
        starts_s = now_s + starts_in_s
        batch: list[Frame] = []
        while len(batch) < most and (waiting := next(filter(None, self.waiting.values()), None)):
            if waiting[-1].start_by_s < starts_s and not worker_is_idle:
                break  # The camera keeps its turn for a newer frame.
            while len(waiting) > 1 and waiting[0].start_by_s < starts_s:
                self._drop_oldest(waiting)
            batch.append(waiting.popleft())
            self.waiting[batch[-1].camera] = self.waiting.pop(batch[-1].camera)
        return batch

    def pressure(self, now_s: float, sent_ahead: Iterable[Frame], within_s: float) -> float:
        """How near the oldest frame that has not begun is to being missed: from 0, to 1 when it is.

        It is infinite on an overloaded line.
        `sent_ahead` are those that wait in the worker. `within_s` is the station's deadline.
        """
        first_s, last_s = self._overload_s
        if last_s - first_s >= _OVERLOADED_AFTER_S > now_s - last_s:
            return math.inf
        highest = 0.0
        for frame in (*sent_ahead, *(each[0] for each in self.waiting.values() if each)):
            if not (queue := self._flow.queues[frame.camera]).can_wait:
                allowed_s = min(frame.start_by_s - frame.at_s, within_s)
                # The ring of a large camera may be full before its frames are too old.
                share_of_ring = len(self.waiting.get(frame.camera, ())) / (queue.slots - SPARE_SLOTS)
                highest = max(highest, (now_s - frame.at_s) / allowed_s, share_of_ring)
        return highest

    def give_back(self, frames: Iterable[Frame], *, suspect: bool = False) -> None:
        """`suspect` means that the worker died or hung on these frames."""
        for frame in reversed([each for each in frames if each.outcome is None]):
            frame.kills += suspect
            if frame.kills >= _KILLS_BEFORE_GIVING_UP:
                self._flow.finish(frame, "kills_worker")
                continue
            waiting = self.waiting.pop(frame.camera)
            waiting.insert(sum(each.seq < frame.seq for each in waiting), frame)
            self.waiting = {frame.camera: waiting, **self.waiting}

    def drop_all(self) -> None:
        for waiting in self.waiting.values():
            while waiting:
                self._drop_oldest(waiting)

    def outage_began(self, reason: MissReason) -> None:
        if self._outage[1] != math.inf:
            self._outage = (reason, math.inf)

    def outage_ended(self, now_s: float) -> None:
        self._outage = (self._outage[0], min(self._outage[1], now_s))

    def __len__(self) -> int:
        return sum(map(len, self.waiting.values()))

    def _drop_oldest(self, waiting: deque[Frame]) -> None:
        frame = waiting.popleft()
        self._flow.finish(frame, self._blame(frame))

    def _blame(self, frame: Frame) -> MissReason:
        reason, until_s = self._outage
        if frame.at_s <= until_s:
            return reason
        (first_s, last_s), due_s = (
            self._overload_s,
            frame.at_s if frame.start_by_s == math.inf else frame.start_by_s,
        )
        self._overload_s = (first_s if due_s - last_s < _OVERLOADED_AFTER_S else due_s), due_s
        return "overload"
