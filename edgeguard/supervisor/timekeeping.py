"""Notices when the supervisor itself has stood still, and when the wall clock has been stepped. Pure."""

from edgeguard.events import Report
from edgeguard.units import format_duration

_STALL_S = 2.0
_STEP_S = 5.0


class Timekeeper:
    def __init__(self) -> None:
        self._tick_s: float | None = None
        self._unix_offset_s: float | None = None

    def stall(self, now_s: float) -> Report | None:
        before_s, self._tick_s = self._tick_s, now_s
        if before_s is None or (stalled_s := now_s - before_s) < _STALL_S:
            return None
        self._tick_s = None  # the next tick does its work, however late it is
        message = f"The supervisor stood still for {format_duration(stalled_s)}, and no result went out."
        data = {"reason": "supervisor_stalled", "stalled_s": round(stalled_s, 2)}
        return Report("alarm", "warning", message, data)

    def step(self, unix_offset_s: float) -> Report | None:
        before_s, self._unix_offset_s = self._unix_offset_s, unix_offset_s
        if before_s is None or abs(step_s := unix_offset_s - before_s) < _STEP_S:
            return None
        way = "forward" if step_s > 0 else "back"
        message = f"The device's clock was put {way} by {format_duration(abs(step_s))}."
        return Report("alarm", "warning", message, {"reason": "clock_stepped", "step_s": round(step_s, 2)})
