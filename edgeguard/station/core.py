"""Gathers frames into parts, and gives each part one verdict. Pure: the caller gives the time."""

import heapq
import math
from collections import deque
from collections.abc import Callable
from itertools import count

from edgeguard.reporting.codes import PartReason
from edgeguard.reporting.results import FrameRecord
from edgeguard.station.part import JudgedPart, OpenPart, Shot
from edgeguard.station.plan import StationPlan

MOST_OPEN_PARTS = 2000
# A trigger may be heard after its frame, and a frame after its part has closed. So both are remembered.
_RECENT_FRAMES = 64
_RECENT_PARTS = 64


class StationCore:
    def __init__(
        self,
        plan: StationPlan,
        *,
        on_verdict: Callable[[JudgedPart], None],
        on_begin: Callable[[], None] = lambda: None,
    ) -> None:
        self.plan, self._on_verdict, self._on_begin = plan, on_verdict, on_begin
        self._product_since_s = -math.inf
        self._open: dict[OpenPart, None] = {}
        self._open_by_id: dict[str, OpenPart] = {}
        self._closed: deque[OpenPart] = deque(maxlen=_RECENT_PARTS)
        self._due: list[tuple[float, int, OpenPart]] = []
        self._order = count()
        self._unsettled: dict[tuple[str, int], Shot] = {}
        self._recent: dict[str, deque[Shot]] = {}

    def replan(self, plan: StationPlan, now_s: float) -> None:
        if plan.run.product != self.plan.run.product:
            self._product_since_s = now_s
        self.plan = plan
        self._recent = {camera: shots for camera, shots in self._recent.items() if camera in plan.windows_s}

    @property
    def next_due_s(self) -> float | None:
        """When `expire` next has work to do."""
        while self._due and self._due[0][2].is_closed:
            heapq.heappop(self._due)
        return self._due[0][0] if self._due else None

    def expire(self, now_s: float) -> None:
        """Every input calls this first, so an answer that is late changes nothing, however late the timer."""
        while (due_s := self.next_due_s) is not None and due_s <= now_s:
            part = heapq.heappop(self._due)[2]
            part.takes_frames = False
            if part.plan.deadline_s is not None or part.is_complete:
                self._close(part, now_s)

    def trigger(
        self,
        at_s: float,
        now_s: float,
        *,
        number: int | None = None,
        part_id: str | None = None,
        refusal: PartReason | None = None,
    ) -> None:
        self.expire(now_s)
        part = self._begin(OpenPart(self.plan, at_s, part_id, number, refusal), now_s)
        for camera in self.plan.windows_s:
            for shot in self._recent.get(camera, ()):
                is_spent = shot.is_triggered and shot.parts and all(each.is_closed for each in shot.parts)
                if not is_spent and _fits(part, shot):
                    part.take(shot)
        self.expire(now_s)
        if part.refusal is not None or part.is_complete:
            self._close(part, now_s)

    def admit(
        self, frame: FrameRecord, now_s: float, *, is_triggered: bool, is_changing_product: bool = False
    ) -> bool:
        """True if the frame is in a part that may still be inspected.

        `is_triggered`: the camera takes one frame of each part, where others run freely.
        """
        self.expire(now_s)
        if frame.camera not in self.plan.windows_s or frame.captured_s is None:
            return False
        shot = self._unsettled[frame.camera, frame.seq] = Shot(frame, is_triggered)
        if self.plan.parts_by == "trigger":
            self._join_triggers(shot)
        else:
            new = OpenPart(self.plan, frame.captured_s, refusal="changeover" if is_changing_product else None)
            part = self._by_name(shot, new) if self.plan.parts_by == "name" else self._by_time(shot, new)
            part.take(shot)
            if part is new:
                self._begin(part, now_s)
                self.expire(now_s)
        return any(not each.is_closed and each.refusal is None for each in shot.parts)

    def settle(self, frame: FrameRecord, now_s: float) -> bool:
        """True if the frame is in a part that is still open."""
        self.expire(now_s)
        if (shot := self._unsettled.pop((frame.camera, frame.seq), None)) is None:
            if frame.captured_s is not None or not self._stands_for_a_part(frame.camera):
                return False
            shot = Shot(frame, is_triggered=True)
            self._begin(OpenPart(self.plan, now_s), now_s).take(shot)
        shot.outcome = frame.outcome
        for part in shot.parts:
            if not part.is_closed and part.is_complete:
                self._close(part, now_s)
        return not all(part.is_closed for part in shot.parts)

    def stop(self, now_s: float) -> None:
        self.expire(now_s)
        for part in list(self._open):
            part.refusal = part.refusal or (None if part.judged(now_s).verdict == "fail" else "stopping")
            self._close(part, now_s)

    @property
    def has_open_parts(self) -> bool:
        """Only such as may still be inspected."""
        return any(part.refusal is None for part in self._open)

    def _stands_for_a_part(self, camera: str) -> bool:
        """With a trigger or a second camera, the part of a lost frame is known anyway, as `missing_frame`."""
        return self.plan.parts_by != "trigger" and list(self.plan.windows_s) == [camera]

    def _join_triggers(self, shot: Shot) -> None:
        camera = shot.frame.camera
        self._recent.setdefault(camera, deque(maxlen=_RECENT_FRAMES)).append(shot)
        # A closed part still claims the frame that it never got, so that no later part is judged by it.
        claims = [part for part in self._closed if camera not in part.shots]
        for part in (*claims, *self._open):
            if _fits(part, shot):
                part.take(shot)

    def _by_name(self, shot: Shot, new: OpenPart) -> OpenPart:
        new.part_id = self.plan.id_in(shot.frame.name)
        if new.part_id is None:
            new.refusal, new.takes_frames = new.refusal or "no_part_id", False
            return new
        part = self._open_by_id.get(new.part_id)
        # Images that have waited in their folders come together, however far apart they were made.
        is_near = part is not None and abs(new.began_s - part.began_s) <= part.plan.wait_s
        if part is not None and is_near and part.takes_frames and shot.frame.camera in part.plan.windows_s:
            return part
        self._open_by_id[new.part_id] = new
        return new

    def _by_time(self, shot: Shot, new: OpenPart) -> OpenPart:
        if (within_s := self.plan.together_within_s) is None:
            return new
        camera = shot.frame.camera
        near = [
            part
            for part in (*self._closed, *self._open)
            if abs(new.began_s - part.began_s) <= within_s
            and camera in part.plan.windows_s
            and not part.is_extra
        ]
        part = min(near, key=lambda each: abs(new.began_s - each.began_s), default=new)
        if part.is_closed and camera in part.shots:
            # The verdict is out. The extra frame goes on record alone, where it can shift no later part.
            new.is_extra, new.takes_frames = True, False
            return new
        return part

    def _begin(self, part: OpenPart, now_s: float) -> OpenPart:
        if len(self._open) >= MOST_OPEN_PARTS:
            self._close(next(iter(self._open)), now_s)
        if part.began_s < self._product_since_s:
            part.refusal = "changeover"
        self._open[part] = None
        # If this image has waited its turn in a folder, the other cameras' images may be waiting too.
        waits_from_s = now_s if part.plan.deadline_s is None else part.began_s
        heapq.heappush(self._due, (waits_from_s + part.plan.wait_s, next(self._order), part))
        self._on_begin()
        return part

    def _close(self, part: OpenPart, now_s: float) -> None:
        if part.is_closed:
            return
        del self._open[part]
        if part.part_id is not None and self._open_by_id.get(part.part_id) is part:
            del self._open_by_id[part.part_id]
        self._closed.append(part)
        self._on_verdict(part.close(now_s))


def _fits(part: OpenPart, shot: Shot) -> bool:
    if part.plan.parts_by != "trigger":  # It began before an edit, and time says nothing about its frames.
        return False
    camera, captured_s = shot.frame.camera, shot.frame.captured_s
    window_s = part.plan.windows_s.get(camera)
    if window_s is None or captured_s is None or (camera in part.shots and not shot.is_triggered):
        return False
    return window_s[0] <= captured_s - part.began_s <= window_s[1]
