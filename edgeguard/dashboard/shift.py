"""A line's parts, from its `counts`: this shift's totals, the yield over time, and the latest rejects."""

from collections import deque
from itertools import pairwise
from typing import Any, NamedTuple

from edgeguard.dashboard.clock import DeviceClock, Now
from edgeguard.dashboard.inbound import Counts, Part, Reject
from edgeguard.dashboard.translation import reason_text

_HOURS_SHOWN = 24
_MINUTES_SHOWN = 60
_FEWEST_HOURS_FOR_A_TREND = 3

Trend = list[tuple[float, float | None]]  # Times, and the share of the parts that passed.


class _Reading(NamedTuple):
    unix_s: float
    shift_from_s: float
    parts: int
    passed: int


def yield_share(passed: int, parts: int) -> float | None:
    """A part that was not inspected is rejected too, so it lowers the yield."""
    return passed / parts if 0 <= passed <= parts > 0 else None


class Shift:
    """Counts are large and frequent, so a message is read only when it is shown, and once a minute."""

    def __init__(self) -> None:
        self.unreadable_messages = 0
        self._unread: bytes | None = None
        self._came_unix_s = 0.0
        self._counts: Counts | None = None
        self._minutes: deque[_Reading] = deque(maxlen=_MINUTES_SHOWN + 1)

    def hear(self, payload: bytes, now: Now, *, retained: bool) -> None:
        self._unread, self._came_unix_s = payload or None, now.unix_s
        if not payload:  # This is how a retained message is deleted.
            self._counts = None
        elif not retained and (not self._minutes or abs(now.unix_s - self._minutes[-1].unix_s) >= 60):
            self._minutes.extend(self._latest_reading())

    @property
    def counts(self) -> Counts | None:
        if self._unread is not None:
            payload, self._unread, self._counts = self._unread, None, None
            try:
                self._counts = Counts.model_validate_json(payload)
            except ValueError:
                self.unreadable_messages += 1
        return self._counts

    def summary(self, clock: DeviceClock, now: Now) -> dict[str, Any] | None:
        if (counts := self.counts) is None:
            return None
        hours = self._by_hour(counts, clock, now)
        is_by_hour = len(hours) >= _FEWEST_HOURS_FOR_A_TREND
        return {
            "parts": counts.parts,
            "passed": counts.passed,
            "failed": counts.failed,
            "not_inspected": counts.not_inspected,
            "yield": yield_share(counts.passed, counts.parts),
            "trend": hours if is_by_hour else self._by_minute(now),
        }

    def detail(self, clock: DeviceClock, now: Now) -> dict[str, Any] | None:
        summary, counts = self.summary(clock, now), self.counts
        if summary is None or counts is None:
            return None
        return summary | {
            "name": counts.shift,
            "since_s": counts.shift_from_ts + clock.correction_s,
            "by_hour": self._by_hour(counts, clock, now),
            "by_minute": self._by_minute(now),
            "by_label": _largest_first(counts.labels),
            "by_reason": [(reason_text(reason), parts) for reason, parts in _largest_first(counts.reasons)],
            "rejects": [shown_part(each, clock.correction_s) for each in counts.rejects],
        }

    def _latest_reading(self) -> list[_Reading]:
        counts = self.counts
        return (
            [_Reading(self._came_unix_s, counts.shift_from_ts, counts.parts, counts.passed)] if counts else []
        )

    @staticmethod
    def _by_hour(counts: Counts, clock: DeviceClock, now: Now) -> Trend:
        correction_s = clock.correction_s
        return [
            (each.from_ts + correction_s, _rounded(yield_share(each.passed, each.parts)))
            for each in counts.hours[-_HOURS_SHOWN:]
            if 0 <= now.unix_s - each.from_ts - correction_s < _HOURS_SHOWN * 3600
        ]

    def _by_minute(self, now: Now) -> Trend:
        readings = list(self._minutes)
        if readings and self._came_unix_s > readings[-1].unix_s:
            # The minute that is not over joins the one before, since a few parts would make a wild figure.
            readings = (readings[:-1] or readings) + self._latest_reading()
        return [
            (round(new.unix_s), _rounded(yield_share(new.passed - old.passed, new.parts - old.parts)))
            for old, new in pairwise(readings)
            if old.shift_from_s == new.shift_from_s and now.unix_s - old.unix_s <= (_MINUTES_SHOWN + 2) * 60
        ]


def shown_part(part: Reject, correction_s: float) -> dict[str, Any]:
    cameras = part.cameras
    if isinstance(part, Part):
        with_picture = [camera for camera, frame in part.frames.items() if frame.picture]
        cameras = sorted(with_picture, key=lambda camera: part.frames[camera].result != "detected")
    return {
        "record": part.id,
        "unix_s": part.ts + correction_s,
        "part_id": part.part_id,
        "verdict": part.verdict,
        "because": part.reason and reason_text(part.reason),
        "labels": part.labels,
        "cameras": cameras,
        "product": part.product if isinstance(part, Part) else None,
    }


def _rounded(share: float | None) -> float | None:
    """Downwards, so that only a perfect yield shows as 100%."""
    return None if share is None else int(share * 100_000) / 100_000


def _largest_first(parts_by_name: dict[str, int]) -> list[tuple[str, int]]:
    return sorted(
        ((name, parts) for name, parts in parts_by_name.items() if parts), key=lambda pair: -pair[1]
    )
