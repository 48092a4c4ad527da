"""One part, and how its frames' results become its verdict. Pure."""

from dataclasses import dataclass, field
from typing import NamedTuple

from edgeguard.reporting.codes import MissReason, PartReason
from edgeguard.reporting.results import FrameRecord, Inspection, RunIdentity
from edgeguard.station.messages import PartVerdict
from edgeguard.station.plan import StationPlan


@dataclass(eq=False, slots=True)
class Shot:
    """A frame, as the station knows it. `outcome` is set only once the station has been told."""

    frame: FrameRecord
    is_triggered: bool
    outcome: Inspection | MissReason | None = None
    parts: list["OpenPart"] = field(default_factory=list)

    @property
    def is_disputed(self) -> bool:
        """A triggered camera's frame shows one part. If two claim it, nobody knows which."""
        return self.is_triggered and len(self.parts) > 1


class View(NamedTuple):
    """What one camera saw of a part."""

    frame: FrameRecord | None
    outcome: Inspection | PartReason

    @property
    def has_defect(self) -> bool:
        return isinstance(self.outcome, Inspection) and self.outcome.verdict.result == "detected"


@dataclass(frozen=True, slots=True)
class JudgedPart:
    run: RunIdentity
    part_id: str | None
    trigger_number: int | None
    began_s: float | None  # None if its only frame never arrived
    judged_s: float
    verdict: PartVerdict
    reason: PartReason | None
    views: dict[str, View]
    # The cameras whose frame fitted another part too.
    disputed: tuple[str, ...] = ()
    # The cameras whose frame was refused, because it was taken before its time.
    late: tuple[str, ...] = ()

    @property
    def defects(self) -> list[Inspection]:
        outcomes = (view.outcome for view in self.views.values() if view.has_defect)
        return [each for each in outcomes if isinstance(each, Inspection)] if self.verdict == "fail" else []


@dataclass(eq=False, slots=True)
class OpenPart:
    plan: StationPlan
    began_s: float
    part_id: str | None = None
    trigger_number: int | None = None
    # Why it is not inspected, whatever its frames show.
    refusal: PartReason | None = None
    shots: dict[str, list[Shot]] = field(default_factory=dict)
    takes_frames: bool = True
    is_extra: bool = False
    is_closed: bool = False
    late_cameras: set[str] = field(default_factory=set)

    def take(self, shot: Shot) -> None:
        """A delay can spoil a part. It never moves a frame to another, since the clock may be wrong."""
        if self._is_too_late(shot):
            self.late_cameras.add(shot.frame.camera)
            if self.plan.parts_by == "trigger" and not shot.is_triggered:
                return  # A later frame of a camera that runs freely may still serve.
        shots = self.shots.setdefault(shot.frame.camera, [])
        if not self.is_closed:
            shots.append(shot)
            shot.frame.is_picked = self.plan.parts_by == "trigger" and not shot.is_triggered
        shot.parts.append(self)

    def close(self, now_s: float) -> JudgedPart:
        judged, self.is_closed = self.judged(now_s), True
        # Parts that share frames would otherwise keep each other in memory, in a chain without end.
        self.shots = {camera: [] for camera in self.shots}
        return judged

    @property
    def has_every_camera(self) -> bool:
        return len(self.shots) == len(self.plan.windows_s)

    @property
    def is_complete(self) -> bool:
        if self.takes_frames and not self.has_every_camera:
            return False
        return all(shot.outcome is not None for shots in self.shots.values() for shot in shots)

    def judged(self, now_s: float) -> JudgedPart:
        views = {camera: self._view(camera) for camera in self.plan.windows_s}
        reasons = [view.outcome for view in views.values() if not isinstance(view.outcome, Inspection)]
        verdict: PartVerdict = "not_inspected"
        reason = self.refusal
        if reason is None:
            if any(view.has_defect for view in views.values()):
                verdict = "fail"
            elif reasons:
                reason = min(reasons, key=lambda each: _RANKS.get(each, _RANK_OF_A_MISS))
            else:
                verdict = "pass"
        has_no_time = any(view.frame and view.frame.captured_s is None for view in views.values())
        began_s = None if has_no_time else self.began_s
        disputed = tuple(name for name, shots in self.shots.items() if any(s.is_disputed for s in shots))
        lacking = [name for name, view in views.items() if view.outcome in ("missing_frame", "extra_frame")]
        late = tuple(name for name in lacking if name in self.late_cameras)
        return JudgedPart(
            self.plan.run,
            self.part_id,
            self.trigger_number,
            began_s,
            now_s,
            verdict,
            reason,
            views,
            disputed,
            late,
        )

    def _view(self, camera: str) -> View:
        views = [View(shot.frame, self._outcome(shot)) for shot in self.shots.get(camera, ())]
        if not views:
            return View(None, "missing_frame")
        if len(views) == 1 and not self.is_extra:
            return views[0]
        return next((view for view in views if view.has_defect), View(views[0].frame, "extra_frame"))

    def _outcome(self, shot: Shot) -> Inspection | PartReason:
        run = shot.frame.run or self.plan.run
        if self.refusal == "changeover" or run.product != self.plan.run.product:
            return "changeover"
        if self._is_too_late(shot):
            return "missing_frame"
        return "extra_frame" if shot.is_disputed else shot.outcome or "deadline"

    def _is_too_late(self, shot: Shot) -> bool:
        frame = shot.frame
        if frame.captured_s is None or not frame.delay_s:
            return False
        return self.plan.is_too_late(frame.camera, frame.captured_s - self.began_s, frame.delay_s)


# Of several reasons, the part gets the one that says most about the cause.
_RANKS: dict[PartReason, int] = {"changeover": 0, "extra_frame": 1, "missing_frame": 3, "deadline": 4}
_RANK_OF_A_MISS = 2
