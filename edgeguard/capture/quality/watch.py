"""The picture check as a capture process uses it. OpenCV is imported only once there is work for it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from edgeguard.capture.quality.reference import LIVE_PICTURES, Cause
from edgeguard.ipc.sight_messages import (
    CheckPictures,
    CollectPictures,
    PictureSeen,
    SightNews,
    SightOrder,
    Thumbnail,
    Trouble,
)

if TYPE_CHECKING:
    from edgeguard.capture.quality.checking import PictureJudge
    from edgeguard.capture.quality.keeping import Keeper
    from edgeguard.capture.quality.measuring import Picture

_FIGURES_EVERY_S = 1.0


class PictureWatch:
    def __init__(self, send: Callable[[SightNews], None]) -> None:
        self._send = send
        self._order: CheckPictures | None = None
        self._judge: PictureJudge | None = None
        self._keeper: Keeper | None = None
        self._told: Trouble | None = None
        self._frames = 0
        self._figures_due_s = self._thumbnail_due_s = 0.0
        self._collecting: CollectPictures | None = None
        self._thumbnails_left = 0

    def hear(self, order: SightOrder) -> None:
        if isinstance(order, CollectPictures):
            self._collecting, self._thumbnail_due_s = order, 0.0
            self._thumbnails_left = LIVE_PICTURES
            return
        self._order, self._judge, self._told, self._frames = order, None, None, 0
        if order.reference is not None:
            from edgeguard.capture.quality.checking import PictureJudge
            from edgeguard.capture.quality.keeping import Keeper

            self._judge, self._keeper = PictureJudge(order.reference), self._keeper or Keeper()
            self._keeper.keep_reference(order.folder, order.reference)

    def fault(self, picture: "Picture", now_s: float) -> Cause | None:
        """Why this frame must not be inspected. `picture` is BGR, at the pinned size."""
        if self._collecting and self._thumbnails_left and now_s >= self._thumbnail_due_s:
            self._collect(self._collecting, picture, now_s)
        order, judge = self._order, self._judge
        if order is None or order.reference is None or judge is None or self._keeper is None:
            return None
        from edgeguard.capture.quality.measuring import thumbnail

        fault = judge.judge(thumbnail(picture, order.reference.region), now_s)
        self._frames += 1
        if (is_news := judge.standing != self._told) or now_s >= self._figures_due_s:
            self._told, self._figures_due_s, kept = judge.standing, now_s + _FIGURES_EVERY_S, None
            if is_news and judge.standing:
                kept = self._keeper.keep_drift(order.folder, order.reference, picture, now_s)
            self._send(PictureSeen(judge.standing, judge.figures(), self._frames, kept))
        return fault.cause if fault and order.rejects else None

    def _collect(self, order: CollectPictures, picture: "Picture", now_s: float) -> None:
        from edgeguard.capture.quality.measuring import thumbnail

        self._thumbnails_left -= 1
        step_s = order.for_s / LIVE_PICTURES
        self._thumbnail_due_s = max(self._thumbnail_due_s + step_s, now_s + step_s / 2)
        grey = thumbnail(picture, order.region)
        self._send(Thumbnail(grey.shape[1], grey.tobytes()))
