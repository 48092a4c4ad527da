"""The picture check as a capture process uses it."""

import math
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

from edgeguard.ipc.picture_check_messages import (
    CheckPictures,
    CollectPictures,
    PictureCheckNews,
    PictureSeen,
    ReferenceTaken,
    Thumbnail,
    Trouble,
)
from edgeguard.picture_check.checking import ReferenceCheck
from edgeguard.picture_check.keeping import PictureWriter
from edgeguard.picture_check.learning import completed
from edgeguard.picture_check.measuring import Picture, thumbnail
from edgeguard.picture_check.motion import MotionCheck
from edgeguard.picture_check.presence import PartFinder
from edgeguard.picture_check.reference import LIVE_PICTURES, Cause, Reference
from edgeguard.picture_check.taking import ReferenceTaker
from edgeguard.pixels import RawPicture

_FIGURES_EVERY_S = 1.0
# While it learns, a refused picture may be variety if it is within this factor of the limits.
_NEAR = 1.5
# The picture that is kept to compare with has at least this share of the usual sharpness.
_SHARP_ENOUGH = 0.95


class Checked(NamedTuple):
    fault: Cause | Literal["no_part", "no_reference"] | None = None
    has_moved: bool = False


class PictureCheck:
    """Pictures are BGR or raw, at the pinned size."""

    def __init__(
        self, send: Callable[[PictureCheckNews], None], size: tuple[int, int], bit_depth: int
    ) -> None:
        self._send, self._size, self._bit_depth = send, size, bit_depth
        # Whether the camera takes one picture of each part, and no others.
        self.is_triggered = False
        self._order: CheckPictures | None = None
        self._reference: Reference | None = None
        self._judge: ReferenceCheck | None = None
        self._finder: PartFinder | None = None
        self._taker: ReferenceTaker | None = None
        self._taken: deque[tuple[ReferenceTaker, ReferenceTaken]] = deque(maxlen=1)
        self._keeper, self._motion = PictureWriter(), MotionCheck()
        self._told: Trouble | None = None
        self._frames, self._has_kept_sound = 0, False
        self._figures_due_s = self._thumbnail_due_s = -math.inf
        self._collecting: CollectPictures | None = None
        self._thumbnails_left = 0

    @property
    def _picks_parts(self) -> bool:
        """Most frames lie between parts, and only the supervisor can say which do not."""
        return self._order is not None and self._order.by_trigger and not self.is_triggered

    def follow(self, order: CheckPictures) -> None:
        self._order, self._told, self._frames, self._taker = order, None, 0, None
        if order.take is not None:
            known = order.reference.pictures if order.reference else 0
            self._taker = ReferenceTaker(order.take, self._size, known, for_parts=order.sees_parts)
        self._use(order.reference)
        if self._taker is not None and (reference := self._taker.from_samples(self._bit_depth)):
            self._hand_over(self._taker, ReferenceTaken(reference, True))

    def collect(self, order: CollectPictures) -> None:
        self._collecting, self._thumbnail_due_s, self._thumbnails_left = order, -math.inf, LIVE_PICTURES

    def check(self, picture: Picture | RawPicture, now_s: float) -> Checked:
        self._use_what_was_taken()
        if not self._picks_parts:
            self._collect(picture, now_s)
        if (order := self._order) is None:
            return Checked()
        grey = self._thumbnail(picture) if self._judge or self._picks_parts else None
        has_moved = grey is not None and self._picks_parts and self._motion.has_moved(grey)
        if grey is None or self._judge is None:
            return Checked("no_reference" if order.rejects and self._taker is None else None, has_moved)
        fault = self._fault(self._judge, picture, grey, now_s, counts=not self._picks_parts)
        return Checked(fault if order.rejects or fault == "no_part" else None, has_moved)

    def was_part(self, picture: Picture | RawPicture, captured_s: float, *, is_clear: bool) -> None:
        self._use_what_was_taken()
        grey, taker = self._thumbnail(picture), self._taker
        if self._picks_parts:
            self._collect(picture, captured_s)
        judge, counts = self._judge, self._picks_parts
        fault = judge and self._fault(judge, picture, grey, captured_s, counts=counts)
        if taker is not None and is_clear and not fault:
            is_part = self.is_triggered or self._picks_parts
            taker.add(grey, captured_s, lambda taken: self._hand_over(taker, taken), is_part=is_part)

    def wait_until_learned(self) -> None:
        """For a source that can wait, so that a pile of images is not through before anything is known."""
        if self._taker is not None:
            self._taker.wait()

    def _thumbnail(self, picture: Picture | RawPicture) -> Picture:
        take = self._order and self._order.take
        source = self._reference or take
        return thumbnail(picture, source.region if source else (0, 0, *self._size))

    def _fault(
        self,
        judge: ReferenceCheck,
        picture: Picture | RawPicture,
        grey: Picture,
        now_s: float,
        *,
        counts: bool,
    ) -> Cause | Literal["no_part"] | None:
        sighting = self._finder.look(grey) if self._finder else None
        is_absent = sighting is not None and not sighting.shows_part
        if (sighting and is_absent and sighting.is_sure) or self._is_the_belts_look(judge, grey):
            return "no_part"
        trouble = judge.judge(
            grey, now_s, counts=counts, light_fault=sighting.light_fault if sighting else None
        )
        if counts:
            self._tell(judge, picture, now_s)
            if trouble is None and not (is_absent or self._has_kept_sound or judge.is_of_another_look(grey)):
                self._keep_if_sharp(judge, picture)
            if trouble is not None and self._taker is not None:
                self._taker.refused(grey, is_near=judge.is_within(_NEAR))
        return trouble.cause if trouble else "no_part" if is_absent else None

    def _is_the_belts_look(self, judge: ReferenceCheck, grey: Picture) -> bool:
        """Live pictures with far less texture than the rest are of the belt."""
        order, reference = self._order, self._reference
        is_asked = order and order.check_presence and reference and reference.made_from == "live"
        return bool(is_asked) and judge.is_of_another_look(grey)

    def _tell(self, judge: ReferenceCheck, picture: Picture | RawPicture, now_s: float) -> None:
        assert self._order is not None and self._reference is not None
        self._frames += 1
        if (is_news := judge.standing != self._told) or now_s >= self._figures_due_s:
            self._told, self._figures_due_s, kept = judge.standing, now_s + _FIGURES_EVERY_S, None
            if is_news and judge.standing:
                kept = self._keeper.keep_drift(self._order.folder, self._reference, picture, now_s)
            self._send(PictureSeen(judge.standing, judge.figures(), self._frames, kept))

    def _keep_if_sharp(self, judge: ReferenceCheck, picture: Picture | RawPicture) -> None:
        assert self._order is not None and self._reference is not None
        sharpness = judge.figures().get("sharpness")
        if sharpness is None or sharpness["value"] >= _SHARP_ENOUGH * sharpness["reference"]:
            self._has_kept_sound = self._keeper.keep_sound(self._order.folder, self._reference, picture)

    def _hand_over(self, taker: ReferenceTaker, taken: ReferenceTaken) -> None:
        """The taker's thread calls this too."""
        if taker is self._taker:
            self._taken.append((taker, taken))
            self._send(taken)

    def _use_what_was_taken(self) -> None:
        if self._taken and (news := self._taken.pop())[0] is self._taker:
            self._taker = None if news[1].is_complete else self._taker
            self._use(news[1].reference)

    def _use(self, reference: Reference | None) -> None:
        assert self._order is not None
        self._reference, self._judge, self._finder = reference, None, None
        self._has_kept_sound = False
        if reference is None:
            return
        reference = completed(reference)
        if self._order.check_presence and reference.presence:
            self._finder = PartFinder(reference.presence)
        self._judge = ReferenceCheck(reference, is_learning=self._taker is not None)
        self._keeper.keep_reference(self._order.folder, reference)

    def _collect(self, picture: Picture | RawPicture, now_s: float) -> None:
        order = self._collecting
        if order is None or not self._thumbnails_left or now_s < self._thumbnail_due_s:
            return
        self._thumbnails_left -= 1
        step_s = order.for_s / LIVE_PICTURES
        self._thumbnail_due_s = max(self._thumbnail_due_s + step_s, now_s + step_s / 2)
        grey = thumbnail(picture, order.region)
        self._send(Thumbnail(grey.shape[1], grey.tobytes()))
