"""Notices when the supervisor itself has stood still, and when the wall clock has been stepped. Pure."""

from edgeguard.text.sentences import say
from edgeguard.types import Report, alarm

_STALL_S = 2.0
_STEP_S = 5.0
# If this many ticks in a row are late, the next one works all the same. Else nothing would ever be healed.
_MOST_SKIPPED = 3


class Timekeeper:
    def __init__(self) -> None:
        self._tick_s: float | None = None
        self._unix_offset_s: float | None = None
        self._stalls_in_a_row = 0

    @property
    def skips_tick(self) -> bool:
        """After a stall, what the children said meanwhile is still unread, so their silence means nothing."""
        return self._stalls_in_a_row % (_MOST_SKIPPED + 1) > 0

    def stall(self, now_s: float) -> Report | None:
        before_s, self._tick_s = self._tick_s, now_s
        if before_s is None or (stalled_s := now_s - before_s) < _STALL_S:
            self._stalls_in_a_row = 0
            return None
        self._stalls_in_a_row += 1
        message = say("ledger.supervisor_stalled", stalled_s=stalled_s)
        return alarm("supervisor_stalled", message, "warning", stalled_s=round(stalled_s, 2))

    def step(self, unix_offset_s: float) -> Report | None:
        before_s, self._unix_offset_s = self._unix_offset_s, unix_offset_s
        if before_s is None or abs(step_s := unix_offset_s - before_s) < _STEP_S:
            return None
        if step_s > 0:
            message = say("ledger.clock_forward", step_s=step_s)
        else:
            message = say("ledger.clock_back", step_s=-step_s)
        return alarm("clock_stepped", message, "warning", step_s=round(step_s, 2))
