"""Merges missed frames into `frames_missed` events: the first comes soon, and overload cannot flood."""

from collections.abc import Callable
from dataclasses import dataclass

from edgeguard.messages.line import iso_utc
from edgeguard.rate_limit import backoff_s
from edgeguard.text.sentences import because, say
from edgeguard.types import Report

_FIRST_HOLD_S = 1.0
_LONGEST_HOLD_S = 60.0
# When no frame has been missed for this long, the event does not wait for the end of its hold.
_OVER_AFTER_S = 2.0
_EARLY_REPORTS_APART_S = 10.0


@dataclass
class _Misses:
    reports: int = 0  # Each one in a row doubles the time for which the next is held.
    reported_s: float = float("-inf")
    count: int = 0
    first: tuple[int, float] = (0, 0.0)  # seq, time
    last: tuple[int, float] = (0, 0.0)


class MissMerger:
    def __init__(self, run_id: str, report: Callable[[Report], None]) -> None:
        self._run_id = run_id
        self._report = report
        self._misses: dict[tuple[str, str], _Misses] = {}

    def add(self, camera: str, reason: str, seq: int, at_s: float, frames: int = 1) -> None:
        """`seq` is that of the last of the frames."""
        misses = self._misses.get((camera, reason))
        if misses is None:
            misses = self._misses[camera, reason] = _Misses()
        if misses.count == 0:
            misses.first = (seq - frames + 1, at_s)
            if at_s - misses.reported_s > _LONGEST_HOLD_S:
                misses.reports = 0
        misses.count += frames
        misses.last = (seq, at_s)

    def flush(self, now_s: float, unix_offset_s: float, *, everything: bool = False) -> None:
        for (camera, reason), misses in self._misses.items():
            is_over = (
                now_s - misses.last[1] > _OVER_AFTER_S and now_s - misses.reported_s > _EARLY_REPORTS_APART_S
            )
            hold_s = backoff_s(misses.reports + 1, _FIRST_HOLD_S, _LONGEST_HOLD_S)
            if misses.count and (everything or is_over or now_s - misses.first[1] >= hold_s):
                self._report(self._event(camera, reason, misses, unix_offset_s))
                misses.count, misses.reported_s = 0, now_s
                misses.reports += 1

    def _event(self, camera: str, reason: str, misses: _Misses, unix_offset_s: float) -> Report:
        if misses.count == 1:
            message = say("ledger.frame_missed", camera=camera, because=because(reason))
        else:
            message = say("ledger.frames_missed", count=misses.count, camera=camera, because=because(reason))
        return Report(
            "frames_missed",
            "info" if reason in ("skipped", "changeover") else "warning",
            message,
            {
                "camera": camera,
                "run_id": self._run_id,
                "first_seq": misses.first[0],
                "last_seq": misses.last[0],
                "from_ts": iso_utc(misses.first[1] + unix_offset_s),
                "to_ts": iso_utc(misses.last[1] + unix_offset_s),
                "count": misses.count,
                "reason": reason,
            },
        )
