"""One part, its frames, and the evidence that they give. Pure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edgeguard.core.frames.frame import Frame, Inspection, RunIdentity
from edgeguard.core.station.plan import StationPlan
from edgeguard.core.station.proof import Evidence, Proof, reason_of, shows_defect, verdict_of
from edgeguard.messages.parts import PartVerdict
from edgeguard.types import FrameFault, PartReason

_LACKING = ("missing_frame", "extra_frame", "out_of_step")


@dataclass(eq=False, slots=True)
class Shot:
    """A frame, as the station knows it. `outcome` is set only once the station has been told."""

    frame: Frame
    outcome: Inspection | FrameFault | None = None
    parts: list["OpenPart"] = field(default_factory=list)
    # A camera that runs freely may show one part for several triggers.
    has_moved: bool = True

    @property
    def has_defect(self) -> bool:
        return isinstance(self.outcome, Inspection) and self.outcome.verdict.result == "detected"


class View(NamedTuple):
    """What one camera saw of a part."""

    frame: Frame | None
    outcome: Inspection | PartReason

    @property
    def has_defect(self) -> bool:
        return isinstance(self.outcome, Inspection) and self.outcome.verdict.result == "detected"


class Challenge(NamedTuple):
    name: str | None  # None for a number from the PLC that no challenge has.
    by: str
    expect: str = ""


class PartTag(NamedTuple):
    """What is known of a part as it begins."""

    lot: str | None = None
    challenge: Challenge | None = None


NO_TAG = PartTag()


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
    tag: PartTag = NO_TAG
    # For a master part that was inspected.
    as_expected: bool | None = None
    trigger_late_s: float = 0.0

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
    # A trigger that is read from a controller was set at some time within so long before `began_s`.
    trigger_late_s: float = 0.0
    shots: dict[str, list[Shot]] = field(default_factory=dict)
    # The cameras from which no further frame can be this part's, each with whether it is in step.
    linked: dict[str, bool] = field(default_factory=dict)
    # Those that are in step so far. That is enough for a fail.
    likely: set[str] = field(default_factory=set)
    takes_frames: bool = True
    is_extra: bool = False
    is_closed: bool = False
    serial: int = 0
    waits_until_s: float = math.inf
    # A fail is shown at once, while its record waits for the other cameras.
    failed: JudgedPart | None = None
    # By camera: the frame on which it passed.
    passed_seqs: dict[str, int] = field(default_factory=dict)
    late_cameras: set[str] = field(default_factory=set)
    tag: PartTag = NO_TAG

    def take(self, shot: Shot) -> None:
        """A delay can spoil a part. It never moves a frame to another, since the clock may be wrong."""
        if self.is_too_late(shot):
            self.late_cameras.add(shot.frame.camera)
        shots = self.shots.setdefault(shot.frame.camera, [])
        if not self.is_closed:
            shots.append(shot)
            shot.frame.open_records += 1
        shot.parts.append(self)

    def close(self) -> None:
        # Parts that share frames would otherwise keep each other in memory, in a chain without end.
        self.is_closed, self.shots = True, {camera: [] for camera in self.shots}

    @property
    def frames(self) -> list[Frame]:
        return [shot.frame for shots in self.shots.values() for shot in shots]

    @property
    def has_every_answer(self) -> bool:
        cameras = self.shots.keys() | self.linked.keys()
        if self.takes_frames and len(cameras) < len(self.plan.windows_s):
            return False
        return all(shot.outcome is not None for shots in self.shots.values() for shot in shots)

    @property
    def is_complete(self) -> bool:
        """A pass waits until no second frame can come. A fail does not."""
        is_linked = self.plan.parts_by != "trigger" or len(self.linked) == len(self.plan.windows_s)
        return self.has_every_answer and (is_linked or self.failed is not None)

    def judged(self, now_s: float, proofs: Sequence[Proof], *, is_on_record: bool) -> JudgedPart:
        views, found = {}, {camera: self._evidence(camera) for camera in self.plan.windows_s}
        evidence = [seen for _, seen in found.values()]
        verdict, reason = verdict_of(evidence, refusal=self.refusal, is_on_record=is_on_record, proofs=proofs)
        for camera, (shot, seen) in found.items():
            # A fail does not wait for the windows to end, so a camera that is in step so far counts as such.
            is_early = verdict == "fail" and camera in self.likely and camera not in self.linked
            shown = seen._replace(is_in_step=True) if is_early else seen
            lack = None if shows_defect(shown, proofs) else reason_of([shown], proofs)
            outcome = lack or (shot and shot.outcome) or "missing_frame"
            views[camera] = View(shot.frame if shot else None, outcome)
        has_no_time = any(view.frame and view.frame.captured_s is None for view in views.values())
        disputed = tuple(name for name, shots in self.shots.items() if any(len(s.parts) > 1 for s in shots))
        lacking = [name for name, view in views.items() if view.outcome in _LACKING]
        return JudgedPart(
            self.plan.run,
            self.part_id,
            self.trigger_number,
            None if has_no_time else self.began_s,
            now_s,
            verdict,
            reason,
            views,
            disputed,
            tuple(name for name in lacking if name in self.late_cameras),
            self.tag,
            trigger_late_s=self.trigger_late_s,
        )

    def is_too_late(self, shot: Shot) -> bool:
        frame = shot.frame
        if frame.captured_s is None:
            return False
        after_s, delay_s, late_s = frame.captured_s - self.began_s, frame.delay_s, self.trigger_late_s
        if late_s and not self.plan.fits_whenever_triggered(frame.camera, after_s, late_s):
            return True
        return self.plan.is_too_late(frame.camera, after_s, delay_s) if delay_s else False

    def _evidence(self, camera: str) -> tuple[Shot | None, Evidence]:
        shots = self.shots.get(camera, [])
        is_in_step = self.plan.parts_by != "trigger" or self.linked.get(camera)
        is_this_product = self.refusal != "changeover"
        if not shots:
            return None, Evidence(is_this_product, is_only_picture=True, is_in_step=is_in_step is not False)
        # Of two pictures that are this part's alone, one with a defect settles it.
        own = [each for each in shots if len(each.parts) == 1]
        shot = next((each for each in own if each.has_defect and not self.is_too_late(each)), shots[0])
        is_answered = isinstance(shot.outcome, Inspection)
        is_late, is_lone = self.is_too_late(shot), len(shots) == 1 and not self.is_extra
        # Two cameras' patterns may fit one file, which cannot be both views.
        if (image := shot.frame.image) is not None:
            is_lone &= (
                sum(each.image is not None and each.image.path == image.path for each in self.frames) == 1
            )
        return shot, Evidence(
            is_this_product and (shot.frame.run or self.plan.run).product == self.plan.run.product,
            has_picture=not is_late,
            is_only_picture=shot in own and (is_lone or shot.has_defect),
            is_in_step=is_in_step or is_late or (shot.has_defect and camera in self.likely),
            is_checked=shot.frame.is_checked,
            is_clear=not shot.has_defect if is_answered else None,
            has_moved=shot.has_moved,
            missed=None if is_late or isinstance(shot.outcome, Inspection) else shot.outcome,
        )
