"""The frames between capture and result: whose turn it is, which are too old, and in what order they leave.

Pure: the caller gives the time.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from edgeguard.ipc.camera_messages import Captured
from edgeguard.reporting.codes import MissReason
from edgeguard.reporting.results import FrameRecord, Inspection

# A longer jump in a camera's own ids is taken for a reset of its counter.
_LONGEST_ID_GAP = 10_000
_KILLS_BEFORE_GIVING_UP = 2
# Slots kept free, so that under overload it is old frames that are dropped, and never the newest.
SPARE_SLOTS = 2


@dataclass(slots=True)
class Ticket(FrameRecord):
    at_s: float = 0.0  # when it was captured; an estimate for a frame that never arrived
    slot: int | None = None
    kills: int = 0


@dataclass(eq=False)
class CameraQueue:
    name: str
    slots: int
    free_slot: Callable[[int], None]
    ring_fd: int = -1
    captured: int = 0
    held_slots: set[int] = field(default_factory=set)
    waiting: deque[Ticket] = field(default_factory=deque)
    # Every frame whose result is not out yet, in order. `timeout` bounds how long the first can stay.
    unreported: deque[Ticket] = field(default_factory=deque)
    last_frame: Captured | None = None
    usable_frames: int = 0


class FrameFlow:
    def __init__(self, max_age_s: float, report: Callable[[Ticket], None]) -> None:
        self.max_age_s = max_age_s
        self.every_nth_frame = 1
        self.queues: dict[str, CameraQueue] = {}
        self._report = report
        self._turns: deque[CameraQueue] = deque()
        # What is to blame for the frames that were captured until when.
        self._outage: tuple[MissReason, float] = ("no_worker", math.inf)

    def add_camera(self, name: str, slots: int, free_slot: Callable[[int], None]) -> CameraQueue:
        """A camera that is added again, once its frames are through, goes on counting where it was."""
        queue = CameraQueue(name, slots, free_slot)
        if (before := self.queues.get(name)) is not None:
            queue.captured = before.captured
            self._turns.remove(before)
        self.queues[name] = queue
        self._turns.append(queue)
        return queue

    def admit(self, queue: CameraQueue, frame: Captured) -> None:
        self._admit_gap(queue, frame)
        ticket = self._issue(queue, frame.captured_s, frame.captured_s, frame.frame_id)
        ticket.name, ticket.slot = frame.name, frame.slot
        if frame.slot is None:
            reason = frame.missed or "unreadable"
            self.settle(ticket, self._blame(ticket) if reason == "overload" else reason)
            return
        queue.held_slots.add(frame.slot)
        queue.usable_frames += 1
        if (queue.usable_frames - 1) % self.every_nth_frame:
            self.settle(ticket, "skipped")
            return
        queue.waiting.append(ticket)
        while len(queue.waiting) > 1 and len(queue.held_slots) > queue.slots - SPARE_SLOTS:
            self._drop_oldest(queue)

    def expire(self, now_s: float) -> None:
        for queue in self._turns:
            while queue.waiting and now_s - queue.waiting[0].at_s > self.max_age_s:
                self._drop_oldest(queue)

    def take(self, now_s: float, most: int, *, starts_in_s: float, worker_is_idle: bool) -> list[Ticket]:
        """The next batch: a frame from each camera in turn, and only such as will be fresh when it starts."""
        self.expire(now_s)
        if not worker_is_idle and sum(len(queue.waiting) for queue in self._turns) < most:
            return []  # by the time the worker is free, the batch may be fuller
        oldest_s = now_s + starts_in_s - self.max_age_s
        batch: list[Ticket] = []
        while len(batch) < most and (queue := next((each for each in self._turns if each.waiting), None)):
            if queue.waiting[-1].at_s < oldest_s and not worker_is_idle:
                break  # it keeps its turn for a newer frame
            while len(queue.waiting) > 1 and queue.waiting[0].at_s < oldest_s:
                self._drop_oldest(queue)
            batch.append(queue.waiting.popleft())
            self._turns.remove(queue)
            self._turns.append(queue)
        return batch

    def give_back(self, tickets: Iterable[Ticket], *, suspect: bool = False) -> None:
        """`suspect`: the worker died or hung on these."""
        for ticket in reversed(list(tickets)):
            ticket.kills += suspect
            if ticket.kills >= _KILLS_BEFORE_GIVING_UP:
                self.settle(ticket, "kills_worker")
                continue
            queue = self.queues[ticket.camera]
            queue.waiting.insert(sum(each.seq < ticket.seq for each in queue.waiting), ticket)
            self._turns.remove(queue)
            self._turns.appendleft(queue)

    def settle(self, ticket: Ticket, outcome: Inspection | MissReason) -> None:
        queue = self.queues[ticket.camera]
        ticket.outcome = outcome
        if ticket.slot is not None:
            queue.held_slots.remove(ticket.slot)
            queue.free_slot(ticket.slot)
            ticket.slot = None
        while queue.unreported and queue.unreported[0].outcome is not None:
            self._report(queue.unreported.popleft())

    def borrow_slot(self, ticket: Ticket) -> Callable[[], None]:
        """Keeps the frame's pixels after it is settled, until the function given back is called."""
        queue, slot = self.queues[ticket.camera], ticket.slot
        assert slot is not None
        ticket.slot = None

        def give_back() -> None:
            queue.held_slots.remove(slot)
            queue.free_slot(slot)

        return give_back

    def outage_began(self, reason: MissReason) -> None:
        if self._outage[1] != math.inf:
            self._outage = (reason, math.inf)

    def outage_ended(self, now_s: float) -> None:
        self._outage = (self._outage[0], min(self._outage[1], now_s))

    def abandon(self, queues: Iterable[CameraQueue]) -> None:
        for queue in queues:
            queue.waiting.clear()
            for ticket in [each for each in queue.unreported if each.outcome is None]:
                self.settle(ticket, "stopping")

    @property
    def in_flight(self) -> int:
        return sum(len(queue.unreported) for queue in self._turns)

    def _admit_gap(self, queue: CameraQueue, frame: Captured) -> None:
        before, queue.last_frame = queue.last_frame, frame
        if before is None:
            return
        last_id = None if frame.frame_id is None else before.frame_id
        lost = frame.lost_before if last_id is None else (frame.frame_id or 0) - last_id - 1
        for step in range(1, lost + 1 if lost < _LONGEST_ID_GAP else 0):
            at_s = before.captured_s + (frame.captured_s - before.captured_s) * step / (lost + 1)
            frame_id = None if last_id is None else last_id + step
            self.settle(self._issue(queue, None, at_s, frame_id), "camera_gap")

    def _issue(
        self, queue: CameraQueue, captured_s: float | None, at_s: float, frame_id: int | None
    ) -> Ticket:
        ticket = Ticket(queue.name, queue.captured, captured_s, frame_id, at_s=at_s)
        queue.captured += 1
        queue.unreported.append(ticket)
        return ticket

    def _drop_oldest(self, queue: CameraQueue) -> None:
        ticket = queue.waiting.popleft()
        self.settle(ticket, self._blame(ticket))

    def _blame(self, ticket: Ticket) -> MissReason:
        reason, until_s = self._outage
        return reason if ticket.at_s <= until_s else "overload"
