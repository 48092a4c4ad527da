"""A device's readings for the plots, and the estimate of its coverage, gathered minute by minute."""

import math
import struct
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter

from edgeguard.dashboard import estimate
from edgeguard.dashboard.clock import Now
from edgeguard.dashboard.coverage import Period
from edgeguard.dashboard.inbound import Metrics, Status

# Each plotted value, and which end of it stands for a whole minute: the worse one.
SERIES: dict[str, Callable[[float, float], float]] = {
    "latency_p50_ms": max,
    "latency_p95_ms": max,
    "latency_p99_ms": max,
    "captured_fps": min,
    "inspected_fps": min,
    "rss_bytes": max,
    "gpu_percent": max,
}
_SERIES_OF = attrgetter(*SERIES)
RECENT_S = 900
_PACKED_SAMPLE = struct.Struct(f"<d{len(SERIES)}f")  # It takes a fifth of a tuple's memory.
_SHORTEST_STEP_S = 0.5

Sample = list[float | None]  # The time, and then SERIES.


@dataclass
class Minute:
    device: str
    opened_s: float
    worst: Sample | None = None
    periods: list[Period] = field(default_factory=list)


class Readings:
    def __init__(self, device: str, now: Now, keep: Callable[[Minute], None]) -> None:
        self._keep = keep
        self.minute = Minute(device, now.unix_s)
        self._recent: deque[bytes] = deque()
        self._counted: tuple[Now, Metrics] | None = None
        self._blind: str | None = None
        self._stopped_s: float | None = None

    def hear_status(self, status: Status, now: Now) -> None:
        self.pass_time(now, connected=True)
        self._stopped_s = now.unix_s if (status.state, status.reason) == ("offline", "stopped") else None
        self._blind = self._blind or estimate.blindness(status)

    def hear_metrics(self, metrics: Metrics, status: Status | None, now: Now, longest_step_s: float) -> None:
        if self._counted is not None:
            then, before = self._counted
            step_s = now.monotonic_s - then.monotonic_s
            if step_s < _SHORTEST_STEP_S:
                return
            self._roll_minute(now)
            period = estimate.period_between((then.unix_s, now.unix_s), before, metrics, status, self._blind)
            # After a long silence the counters can show that frames were missed, but not that all was well.
            if period is not None and (step_s <= longest_step_s or period.missed):
                estimate.extend(self.minute.periods, period)
        self._counted = (now, metrics)
        self._blind = estimate.blindness(status) if status else None
        self._add_sample(metrics, now)

    def pass_time(self, now: Now, *, connected: bool) -> None:
        self._roll_minute(now)
        if not connected:
            self._stopped_s = None
        elif self._stopped_s is not None and now.unix_s - self._stopped_s >= _SHORTEST_STEP_S:
            estimate.extend(self.minute.periods, Period(self._stopped_s, now.unix_s, "blind", "service_down"))
            self._stopped_s = now.unix_s

    def covered_until_s(self, now: Now, longest_step_s: float) -> float:
        """The seconds since the last message are not yet a gap."""
        reached_s = max(self._counted[0].unix_s if self._counted else 0.0, self._stopped_s or 0.0)
        return reached_s if 0 <= now.unix_s - reached_s < longest_step_s else now.unix_s

    def recent_samples(self) -> list[Sample]:
        unpacked = map(_PACKED_SAMPLE.unpack, self._recent)
        return [[None if math.isnan(value) else round(value, 2) for value in each] for each in unpacked]

    def _roll_minute(self, now: Now) -> None:
        if now.unix_s // 60 != self.minute.opened_s // 60:
            self._keep(self.minute)
            self.minute = Minute(self.minute.device, now.unix_s)

    def _add_sample(self, metrics: Metrics, now: Now) -> None:
        values: Sample = list(_SERIES_OF(metrics))
        self._recent.append(_PACKED_SAMPLE.pack(now.unix_s, *(math.nan if v is None else v for v in values)))
        while abs(now.unix_s - _PACKED_SAMPLE.unpack(self._recent[0])[0]) > RECENT_S:
            self._recent.popleft()
        if self.minute.worst is not None:
            values = [
                old if new is None else new if old is None else worse(old, new)
                for worse, old, new in zip(SERIES.values(), self.minute.worst[1:], values, strict=True)
            ]
        self.minute.worst = [round(now.unix_s, 2), *values]
