"""Whether a camera is up or lost, and the events that say so. Pure."""

from edgeguard.events import Report
from edgeguard.reporting.codes import LostReason
from edgeguard.units import format_duration

# What a stopped line looks like: lamps off, nothing moving, no trigger.
_PICTURE_REASONS = ("black", "frozen", "stalled")
# The lamps and the belt get this long after the line is declared running.
_RESTART_GRACE_S = 3.0


class Presence:
    def __init__(self, name: str) -> None:
        self._name = name
        self.is_up = False
        self.lost: LostReason | None = None
        self.detail = ""
        self._lost_s = self._back_s = self._quiet_until_s = 0.0
        self._announced: LostReason | None = None

    def come_up(self, now_s: float) -> None:
        self.is_up, self.lost, self._back_s = True, None, now_s

    def lose(self, reason: LostReason, detail: str, now_s: float) -> None:
        if self.lost is None and self._announced is None:
            self._lost_s = now_s
        self.is_up, self.lost, self.detail = False, reason, detail.rstrip(".")

    def line_is_stopped(self, now_s: float) -> None:
        self._quiet_until_s = now_s + _RESTART_GRACE_S

    def has_news(self, now_s: float) -> bool:
        if self.lost is None:
            return self._announced is not None
        if self.lost in _PICTURE_REASONS and now_s < self._quiet_until_s:
            return False
        return self._announced is None

    def announce(self) -> Report:
        reason, self._announced = self._announced, self.lost
        if self.lost is not None:
            message = f"Camera {self._name} is lost: {self.detail}."
            data = {"camera": self._name, "reason": self.lost, "detail": self.detail}
            return Report("camera_lost", "warning" if self.lost == "ended" else "critical", message, data)
        away_s = max(0.0, self._back_s - self._lost_s)
        message = f"Camera {self._name} is back after {format_duration(away_s)}."
        back = {"camera": self._name, "reason": reason, "lost_for_s": round(away_s, 2)}
        return Report("camera_back", "info", message, back)
