"""Gathers frames into parts, and gives each part one verdict. Pure: the caller gives the time."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from edgeguard.core.frames.frame import Frame
from edgeguard.core.station.firing import FiredCamera
from edgeguard.core.station.pairing import PairingState
from edgeguard.core.station.part import NO_TAG, JudgedPart, OpenPart, PartTag, Shot
from edgeguard.core.station.plan import StationPlan
from edgeguard.core.station.proof import PROOFS, Proof
from edgeguard.core.station.triggers import FreeCamera, WiredCamera
from edgeguard.types import DoubtCause, MissReason, PartReason

T = TypeVar("T")

MOST_OPEN_PARTS = 2000
# A frame may come after its part has closed, so the latest parts are remembered.
_RECENT_PARTS = 64
A_LATE_PICTURE_WITHIN_S = 600.0


class Doubt(NamedTuple):
    """Which passes are in doubt: the latest with this id, or those from one of a camera's frames on."""

    cause: DoubtCause
    part_id: str | None = None
    camera: str | None = None
    from_seq: int = 0


class ReleaseFrame(NamedTuple):
    """It comes once for each frame that was admitted. Without a refusal, the frame is to be inspected."""

    frame: Frame
    refusal: MissReason | None


class FireCamera(NamedTuple):
    camera: str
    trigger_s: float


class Judged(NamedTuple):
    """A fail comes as soon as it is known, and again when the other cameras have answered."""

    serial: int
    part: JudgedPart
    # All that the part has taken.
    frames: Sequence[Frame]
    is_first: bool
    is_last: bool


News: TypeAlias = ReleaseFrame | FireCamera | Judged | Doubt | Literal["began"]
StationCamera: TypeAlias = WiredCamera | FreeCamera | FiredCamera


class Parts:
    """Each method gives the news that it has led to."""

    def __init__(
        self, plan: StationPlan, pairings: Mapping[str, PairingState] = {}, proofs: Sequence[Proof] = PROOFS
    ) -> None:
        self.plan, self._proofs = plan, proofs
        self.can_record = True
        # It is asked once for each part, with its id.
        self.tag_of: Callable[[str | None], PartTag] = lambda _: NO_TAG
        self._stored_pairings = dict(pairings)
        self._product_since_s = -math.inf
        self._open: dict[OpenPart, None] = {}
        self._open_by_id: dict[str, OpenPart] = {}
        self._closed: deque[OpenPart] = deque(maxlen=_RECENT_PARTS)
        # By id and camera: a part that closed without that picture, which may still come.
        self._lacking: dict[tuple[str, str], OpenPart] = {}
        self._came_late_s: dict[tuple[str, str], float] = {}
        self._due: list[tuple[float, int, OpenPart]] = []
        self._order = count()
        self._unsettled: dict[tuple[str, int], Shot] = {}
        self.cameras: dict[str, StationCamera] = {}
        self._news: list[News] = []
        self.triggered_serial = -1  # Of the latest trigger's part.

    def replan(self, plan: StationPlan, now_s: float) -> list[News]:
        if plan.run.product != self.plan.run.product:
            self._product_since_s = now_s
        before, self.plan = self.plan, plan
        for name in list(self.cameras):
            if plan.parts_by != "trigger" or plan.windows_s.get(name) != before.windows_s.get(name):
                (camera := self.cameras.pop(name)).let_go()
                if isinstance(camera, WiredCamera):
                    self._stored_pairings[name] = camera.pairing.state.for_new_window()
        return self.expire(now_s)

    @property
    def next_due_s(self) -> float | None:
        """When `expire` next has a verdict to give."""
        while self._due and self._due[0][2].is_closed:
            heapq.heappop(self._due)
        return self._due[0][0] if self._due else None

    def expire(self, now_s: float) -> list[News]:
        self._expire(now_s)
        return self._take_news()

    def _expire(self, now_s: float) -> None:
        """Every input calls this, so an answer that is late changes nothing, however late the timer."""
        overdue = []
        while (due_s := self.next_due_s) is not None and due_s <= now_s:
            part = heapq.heappop(self._due)[2]
            if due_s >= part.waits_until_s:
                part.takes_frames = False
                overdue.append(part)
        self._advance(now_s)
        for part in overdue:
            if part.plan.deadline_s is not None or part.is_complete:
                self._close(part, now_s)

    def trigger(
        self,
        at_s: float,
        now_s: float,
        wired: Mapping[str, bool],
        *,
        number: int | None = None,
        part_id: str | None = None,
        refusal: PartReason | None = None,
        late_s: float = 0.0,
    ) -> list[News]:
        """`wired` says of each camera whether it takes one frame of each part, where others run freely."""
        part = self._begin(OpenPart(self.plan, at_s, part_id, number, refusal, late_s), now_s)
        self.triggered_serial = part.serial
        for name, (_, to_s) in self.plan.windows_s.items():
            camera = self._camera(name, is_wired=wired[name])
            camera.trigger(part)
            heapq.heappush(self._due, (at_s + to_s + camera.heard_within_s, next(self._order), part))
        if part.refusal is not None:
            self._close(part, now_s)
        return self.expire(now_s)

    def admit(
        self, frame: Frame, now_s: float, *, is_triggered: bool, is_changing_product: bool = False
    ) -> list[News]:
        """`is_triggered`: the camera takes one frame of each part, where others run freely."""
        if frame.camera not in self.plan.windows_s or frame.captured_s is None:
            self._news.append(ReleaseFrame(frame, "changeover" if is_changing_product else None))
            return self.expire(now_s)
        shot = Shot(frame)
        if self.plan.parts_by == "trigger":
            self._unsettled[frame.camera, frame.seq] = shot
            self._join_triggers(shot, now_s, is_wired=is_triggered)
        else:
            self._expire(now_s)
            self._unsettled[frame.camera, frame.seq] = shot
            new = OpenPart(self.plan, frame.captured_s, refusal="changeover" if is_changing_product else None)
            part = self._by_name(shot, new) if self.plan.parts_by == "name" else self._by_time(shot, new)
            part.take(shot)
            if part is new:
                self._begin(part, now_s)
            self._news.append(ReleaseFrame(frame, "changeover" if part.refusal == "changeover" else None))
        return self.expire(now_s)

    def not_fired(self, name: str, trigger_s: float, now_s: float) -> list[News]:
        if isinstance(camera := self.cameras.get(name), FiredCamera):
            camera.not_fired(trigger_s)
        return self.expire(now_s)

    def finish(self, frame: Frame, now_s: float) -> list[News]:
        """The frame has its outcome."""
        self._expire(now_s)
        if (shot := self._unsettled.pop((frame.camera, frame.seq), None)) is None:
            if frame.captured_s is not None or not self._stands_for_a_part(frame.camera):
                return self._take_news()
            shot = Shot(frame)
            self._begin(OpenPart(self.plan, now_s), now_s).take(shot)
        if frame.outcome == "between_parts":
            return self._take_news()
        shot.outcome = frame.outcome
        for part in shot.parts:
            if shot.has_defect and part.plan.parts_by == "name" and part.part_id is not None:
                self._news.append(Doubt("later_defect", part.part_id))
            self._judge(part, now_s)
        return self._take_news()

    def recall(self, part_id: str, camera: str, age_s: float, now_s: float) -> None:
        """A part from before this start closed without that camera's picture, which may still come."""
        if self.plan.parts_by == "name" and age_s < A_LATE_PICTURE_WITHIN_S:
            (part := OpenPart(self.plan, now_s - max(0.0, age_s), part_id)).close()
            _keep(self._lacking, (part_id, camera), part)

    def stop(self, now_s: float) -> list[News]:
        self._expire(now_s)
        for part in list(self._open):
            part.refusal = part.refusal or (None if part.failed else "stopping")
            self._close(part, now_s)
        while self.cameras:
            self.cameras.popitem()[1].let_go()
        return self._take_news()

    def is_in_an_open_part(self, frame: Frame) -> bool:
        return frame.open_records > 0 and any(frame in part.frames for part in self._open)

    @property
    def has_open_parts(self) -> bool:
        """Only such as may still be inspected."""
        return any(part.refusal is None for part in self._open)

    def _stands_for_a_part(self, camera: str) -> bool:
        """With a trigger or a second camera, the part of a lost frame is known anyway, as `missing_frame`."""
        return self.plan.parts_by != "trigger" and list(self.plan.windows_s) == [camera]

    def _camera(self, name: str, *, is_wired: bool) -> StationCamera:
        """Only once a source is open is it known to be a folder, which is as good as wired."""
        kind = FiredCamera if name in self.plan.fired else WiredCamera if is_wired else FreeCamera
        if name in self.cameras and not isinstance(self.cameras[name], kind):
            self.cameras.pop(name).let_go()
        if name not in self.cameras:
            window_s, release = (
                self.plan.windows_s[name],
                lambda *what: self._news.append(ReleaseFrame(*what)),
            )
            self.cameras[name] = (
                FiredCamera(name, release, lambda at_s: self._news.append(FireCamera(name, at_s)))
                if kind is FiredCamera
                else WiredCamera(name, release, window_s, self._stored_pairings.pop(name, None))
                if is_wired
                else FreeCamera(name, release, window_s)
            )
        return self.cameras[name]

    def _join_triggers(self, shot: Shot, now_s: float, *, is_wired: bool) -> None:
        name, plan = shot.frame.camera, self.plan
        camera = self._camera(name, is_wired=is_wired)
        if isinstance(camera, FreeCamera):
            camera.frame(
                shot, now_s, plan.periods_s.get(name), checks_motion=name not in plan.may_stand_still
            )
        elif (seq := camera.frame(shot)) is not None:
            self._news.append(Doubt("extra_frame", camera=name, from_seq=seq))

    def _advance(self, now_s: float) -> None:
        changed = [part for camera in self.cameras.values() for part in camera.advance(now_s)]
        for part in dict.fromkeys(changed):
            self._judge(part, now_s)

    def _take_news(self) -> list[News]:
        news, self._news = self._news, []
        return news

    def _by_name(self, shot: Shot, new: OpenPart) -> OpenPart:
        new.part_id = self.plan.id_in(shot.frame.name)
        if new.part_id is None:
            new.refusal, new.takes_frames = new.refusal or "no_part_id", False
            return new
        key = (new.part_id, shot.frame.camera)
        # The part may have been put through again, but the picture that was awaited first comes first.
        if (first := self._lacking.pop(key, None)) and new.began_s - first.began_s < A_LATE_PICTURE_WITHIN_S:
            _keep(self._came_late_s, key, new.began_s)
            return first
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
        part.tag = self.tag_of(part.part_id)
        self._open[part], part.serial = None, next(self._order)
        # If this image has waited its turn in a folder, the other cameras' images may be waiting too.
        part.waits_until_s = (now_s if part.plan.deadline_s is None else part.began_s) + part.plan.wait_s
        heapq.heappush(self._due, (part.waits_until_s, next(self._order), part))
        self._news.append("began")
        return part

    def _judge(self, part: OpenPart, now_s: float) -> None:
        if part.is_closed:
            return
        if part.failed is None and any(shot.has_defect for each in part.shots.values() for shot in each):
            judged = part.judged(now_s, self._proofs, is_on_record=False)
            if judged.verdict == "fail":
                part.failed = judged
                if part.is_complete:
                    part.failed = None  # It is told once, as it closes.
                    self._close(part, now_s)
                else:
                    self._news.append(Judged(part.serial, judged, part.frames, True, False))
        if part.is_complete:
            self._close(part, now_s)

    def _close(self, part: OpenPart, now_s: float) -> None:
        if part.is_closed:
            return
        del self._open[part]
        if part.part_id is not None and self._open_by_id.get(part.part_id) is part:
            del self._open_by_id[part.part_id]
            self._await_late_pictures(part, part.part_id)
        self._closed.append(part)
        judged = part.judged(
            now_s, self._proofs, is_on_record=self.can_record or not part.plan.require_record
        )
        if part.failed is not None and judged.verdict != "fail":
            judged = part.failed  # The PLC has it already.
        if judged.verdict == "pass":
            for name, (shot, *_) in part.shots.items():
                part.passed_seqs[name] = shot.frame.seq
                if isinstance(camera := self.cameras.get(name), FreeCamera):
                    camera.passed(shot)
        self._news.append(Judged(part.serial, judged, part.frames, part.failed is None, True))
        part.close()

    def _await_late_pictures(self, part: OpenPart, part_id: str) -> None:
        """If a late picture came meanwhile, it may have been this attempt's, and then no other will come."""
        for camera in part.plan.windows_s.keys() - part.shots.keys():
            if self._came_late_s.pop((part_id, camera), -math.inf) < part.began_s - part.plan.wait_s:
                _keep(self._lacking, (part_id, camera), part)


def _keep(table: dict[tuple[str, str], T], key: tuple[str, str], value: T) -> None:
    table[key] = value
    if len(table) > MOST_OPEN_PARTS:
        del table[next(iter(table))]
