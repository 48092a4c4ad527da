"""Whether a camera is up or lost, and the events that say so. Pure."""

from typing import cast

from edgeguard.text.sentences import say
from edgeguard.types import LostReason, Report

_PICTURE_REASONS = ("black", "overexposed", "frozen")
# What a stopped line looks like: lamps off, an empty backlight, nothing moving, no trigger.
_STOPPED_LINE_REASONS = (*_PICTURE_REASONS, "stalled")
# Nobody has looked at these frames' pictures.
_UNSEEN = ("overload", "unreadable")
# The lamps and the belt get this long after the line is declared running.
_RESTART_GRACE_S = 3.0
# Parts may come minutes apart, so time alone would make two dark ones a lost camera.
_FEWEST_BLANK_FRAMES = 8


class Availability:
    def __init__(self, name: str, blank_after_s: float) -> None:
        self._name = name
        self.is_up = False
        self.lost: LostReason | None = None
        self.detail = ""
        self._lost_s = self._back_s = self._quiet_until_s = 0.0
        self._announced: LostReason | None = None
        self.start_afresh(blank_after_s)

    def start_afresh(self, blank_after_s: float) -> None:
        self._blank_after_s = blank_after_s
        self._blank_frames, self._blank_since_s = 0, 0.0
        # It outlasts other faults, since a camera that is reopened in the dark has not come back.
        self._stays_blank = False

    def saw_frame(self, missed: str | None, at_s: float, *, is_blank: bool, is_stuck: bool = False) -> None:
        """`is_blank`: the picture is black, or white, all over. `is_stuck`: it has been frozen for long."""
        if is_blank:
            self._saw_blank(cast(LostReason, missed), at_s)
            return
        if missed not in (*_UNSEEN, "frozen"):
            self._blank_frames, self._stays_blank = 0, False
        if is_stuck:
            self._stays_blank = True
            self.lose("frozen", say("cameras.picture_is_frozen"), at_s)
        elif missed not in (*_UNSEEN, "frozen") or self.lost not in _PICTURE_REASONS:
            self._come_up(at_s)

    def waits_for_parts(self, now_s: float) -> None:
        if not self._stays_blank:
            self._come_up(now_s)

    def lose(self, reason: LostReason, detail: str, now_s: float) -> None:
        if self.lost is None and self._announced is None:
            self._lost_s = now_s
        self.is_up, self.lost, self.detail = False, reason, detail

    def line_is_stopped(self, now_s: float) -> None:
        self._quiet_until_s = now_s + _RESTART_GRACE_S

    def has_news(self, now_s: float) -> bool:
        if self.lost is None:
            return self._announced is not None
        if self.lost in _STOPPED_LINE_REASONS and now_s < self._quiet_until_s:
            return False
        return self._announced is None

    def announce(self) -> Report:
        reason, self._announced = self._announced, self.lost
        if self.lost is not None:
            message = say("cameras.lost", camera=self._name, detail=self.detail)
            data = {"camera": self._name, "reason": self.lost, "detail": self.detail}
            return Report("camera_lost", "warning" if self.lost == "ended" else "critical", message, data)
        away_s = max(0.0, self._back_s - self._lost_s)
        back = {"camera": self._name, "reason": reason, "lost_for_s": round(away_s, 2)}
        return Report("camera_back", "info", say("cameras.back", camera=self._name, away_s=away_s), back)

    def _saw_blank(self, reason: LostReason, at_s: float) -> None:
        """No blank frame is inspected. Only the alarm waits, since one dark part is no lost camera."""
        if self._blank_frames == 0:
            self._blank_since_s = at_s
        self._blank_frames += 1
        has_lasted = at_s - self._blank_since_s >= self._blank_after_s
        self._stays_blank = has_lasted and self._blank_frames >= _FEWEST_BLANK_FRAMES
        if self._stays_blank:
            detail = say("cameras.picture_is_black") if reason == "black" else say("cameras.picture_is_white")
            self.lose(reason, detail, at_s)
        elif self.lost not in _PICTURE_REASONS:
            self._come_up(at_s)

    def _come_up(self, now_s: float) -> None:
        if not self.is_up:
            self.is_up, self.lost, self._back_s = True, None, now_s
