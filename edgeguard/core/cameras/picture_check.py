"""What the supervisor knows of one camera's picture quality, and the events that tell it. Pure."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from edgeguard.config.camera import CameraConfig
from edgeguard.core.cameras.references import is_lost
from edgeguard.ipc.picture_check_messages import (
    CheckPictures,
    CollectPictures,
    PictureCheckNews,
    PictureCheckOrder,
    PictureSeen,
    ReferenceTaken,
    Thumbnail,
    Trouble,
    WasPart,
)
from edgeguard.picture_check.files import REFERENCE_NAME
from edgeguard.picture_check.reference import HALVES, LIVE_PICTURES, Cause, pack
from edgeguard.rate_limit import RateLimit
from edgeguard.text.sentences import Sentence, say
from edgeguard.types import Report

# Past this, a flapping picture's events wait, and then tell how things stand.
_EVENTS_A_MINUTE = 12
# A new capture process needs this many frames before its windows can say that a fault is over.
_FRAMES_TO_BE_SURE = 20
_REMEMBERED_FRAMES = 1024
_FIGURES_OF = {
    "blurred": ("sharpness", "sharpness_across", "sharpness_down", *HALVES, "texture"),
    "dark": ("brightness",),
    "overexposed": ("brightness",),
    "low_contrast": ("contrast", "texture"),
}


class PictureState:
    def __init__(
        self,
        name: str,
        config: CameraConfig,
        report: Callable[[Report], None],
        send: Callable[[PictureCheckOrder], None],
    ) -> None:
        self._name, self._config, self._report, self._send = name, config, report, send
        # Until `follow` says more, there is no reference, and so no frame passes.
        self.order = CheckPictures(None, config.on_bad_picture == "reject", Path())
        self._on_taken: Callable[[ReferenceTaken], bool] = lambda _: False
        self.figures: dict[str, dict[str, Any]] | None = None
        self._standing: Trouble | None = None
        self._kept: Path | None = None
        self._told: tuple[Trouble, Report] | None = None
        self._rate = RateLimit(_EVENTS_A_MINUTE, 60)
        self._frames: list[tuple[float, int]] = []  # when each was captured, and its seq
        self._thumbnails: list[Thumbnail] = []

    @property
    def alarms(self) -> Sequence[Report]:
        return [self._told[1]] if self._told else []

    @property
    def refusal(self) -> Cause | Literal["no_reference"] | None:
        """Why this camera's frames are being refused, if they are."""
        if is_lost(self.order):
            return "no_reference"
        standing = self._standing
        return standing.cause if standing and standing.found_by != "trend" and self.order.rejects else None

    def follow(self, order: CheckPictures, on_taken: Callable[[ReferenceTaken], bool]) -> None:
        """`on_taken` says whether the reference is kept."""
        before, self.order, self._on_taken = self.order, order, on_taken
        if order != before:
            self._send(order)
            self._go_on_from(before)

    def was_part(self, captured_s: float, *, is_clear: bool, is_picked: bool) -> None:
        """For each frame that does not lie between parts. `is_picked`: the camera runs freely."""
        if (is_picked and self.order.by_trigger) or (is_clear and self.order.take is not None):
            self._send(WasPart(captured_s, is_clear))

    def take_over_from(self, old: "PictureState") -> None:
        """A fault outlasts a change of the camera's settings, so that its end is told."""
        self._standing, self._told, self._kept = old._standing, old._told, old._kept
        self._frames, self._rate, self.figures = old._frames, old._rate, old.figures
        self._go_on_from(old.order)

    def collect(self, for_s: float) -> dict[str, Any]:
        """For `pin`: above 0, start to gather thumbnails. Each call hands over those that have come."""
        taken, self._thumbnails = self._thumbnails, []
        region = self._config.region or (0, 0, self._config.width, self._config.height)
        if for_s > 0:
            taken = []
            self._send(CollectPictures(region, for_s))
        return {"region": region, "thumbnails": [[each.width, pack(each.levels)] for each in taken]}

    def on_message(self, news: PictureCheckNews) -> None:
        if isinstance(news, Thumbnail):
            self._thumbnails = [*self._thumbnails, news][-LIVE_PICTURES:]
        elif isinstance(news, ReferenceTaken):
            self._took(news)
        elif self.order.reference is not None:
            self._saw(news)

    def saw_frame(self, captured_s: float, seq: int, *, line_is_stopped: bool = False) -> None:
        """Call it for each frame. While the line is declared stopped, no new fault is told."""
        self._frames.append((captured_s, seq))
        if len(self._frames) > _REMEMBERED_FRAMES:
            # Older frames are thinned, so that a fault's first frame is named too early and never too late.
            del self._frames[1 : _REMEMBERED_FRAMES // 2 : 2]
        self._announce(captured_s, line_is_stopped=line_is_stopped)

    def _announce(self, now_s: float, *, line_is_stopped: bool) -> None:
        standing, told = self._standing, self._told
        if _kind(standing) == _kind(told and told[0]) or (standing and line_is_stopped):
            return
        if not self._rate.take(now_s):
            return
        if standing is None:
            self._end(say("sight.restored", camera=self._name))
        else:
            self._told = standing, self._drift(standing)
            self._report(self._told[1])

    def _saw(self, seen: PictureSeen) -> None:
        self.figures = seen.figures
        if seen.standing != self._standing and (seen.standing or seen.frames_checked >= _FRAMES_TO_BE_SURE):
            self._standing, self._kept = seen.standing, seen.kept

    def _took(self, taken: ReferenceTaken) -> None:
        if not self._on_taken(taken):
            return
        reference = taken.reference
        self.order = self.order._replace(
            reference=reference, take=None if taken.is_complete else self.order.take
        )
        if taken.is_complete:
            message = say(
                f"sight.taken_from_{reference.made_from}", camera=self._name, count=reference.pictures
            )
            data = {"camera": self._name, "made_from": reference.made_from, "pictures": reference.pictures}
            self._report(Report("reference_taken", "info", message, data))

    def _go_on_from(self, before: CheckPictures) -> None:
        reference = self.order.reference
        if reference is None or before.reference is None or reference.looks != before.reference.looks:
            self._standing = self.figures = None
            if reference is None:
                self._end(say("sight.unchecked", camera=self._name))
            else:
                self._end(say("sight.new_reference", camera=self._name))
        elif self._told and self.order.rejects != before.rejects:
            self._told = self._told[0], self._drift(self._told[0])
            self._report(self._told[1])

    def _end(self, message: Sentence) -> None:
        if self._told is not None:
            (trouble, drift), self._told = self._told, None
            evidence = {
                "figures": self.figures,
                "from_seq": drift.data["evidence"]["from_seq"],
                "until_seq": self._frames[-1][1] if self._frames else None,
            }
            data = {"camera": self._name, "cause": trouble.cause, "evidence": evidence}
            self._report(Report("picture_restored", "info", message, data))

    def _drift(self, trouble: Trouble) -> Report:
        is_early = trouble.found_by == "trend"
        place = bisect_right(self._frames, trouble.since_s, key=lambda each: each[0])
        seq = self._frames[max(0, place - 1)][1]
        evidence = {
            "found_by": trouble.found_by,
            "from_seq": None if is_early else seq,
            "frames_refused": self.order.rejects and not is_early,
            "figures": self.figures,
            "picture": self._kept and str(self._kept),
            "reference_picture": str(self.order.folder / REFERENCE_NAME),
        }
        fault, fix = _fault(trouble, self.figures or {}), say(f"sight.fix_{trouble.cause}")
        if is_early:
            message = say("sight.early_warning", camera=self._name, fault=fault, fix=fix)
        elif self.order.rejects:
            message = say("sight.refused", camera=self._name, fault=fault, seq=seq, fix=fix)
        else:
            message = say("sight.still_inspected", camera=self._name, fault=fault, seq=seq, fix=fix)
        data = {"camera": self._name, "cause": trouble.cause, "evidence": evidence}
        return Report("picture_drift", "warning" if is_early else "critical", message, data)


def _kind(trouble: Trouble | None) -> tuple[Cause, bool] | None:
    return trouble and (trouble.cause, trouble.found_by == "trend")


def _fault(trouble: Trouble, figures: Mapping[str, Mapping[str, Any]]) -> Sentence:
    cause = trouble.cause
    if cause == "moved":
        return say("sight.moved")
    if cause == "blocked":
        return say("sight.blocked", share=figures["hidden"]["value"])
    names = figures.keys() & _FIGURES_OF[cause]
    share = round(min(figures[name]["value"] / figures[name]["reference"] for name in names), 2)
    return say(f"sight.getting_{cause}" if trouble.found_by == "trend" else f"sight.{cause}", share=share)
