"""One device, as the dashboard has heard it."""

import math
import struct
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from pydantic import BaseModel

from edgeguard.dashboard import coverage
from edgeguard.dashboard.coverage import Span
from edgeguard.dashboard.inbound import Event, Metrics, Status

# Worst first.
Condition = Literal[
    "not_inspecting", "offline", "silent", "unreadable", "degraded", "warning", "starting", "idle", "healthy"
]
RANKS = {condition: rank for rank, condition in enumerate(get_args(Condition))}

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
ACTION_KINDS = {
    "model_switched",
    "worker_restarted",
    "action_outcome",
    "action_failed",
    "camera_restored",
    "config_applied",
    "config_rolled_back",
}
RECENT_S = 900
_PACKED_SAMPLE = struct.Struct(f"<d{len(SERIES)}f")  # a fifth of a tuple's size
_SHORTEST_STEP_S, _LONGEST_STEP_S = 0.5, 600.0
# Longer than it takes to notice a frozen broker, which would otherwise look like a silent fleet.
_STALE_AFTER_AT_LEAST_S = 15.0
_ALARM_SHOWS_FOR_S = 900.0
_ACTION_SHOWS_FOR_S = 3600.0  # or for as long as the line is degraded by it

Sample = list[float | None]  # the time, then SERIES


class Now(NamedTuple):
    monotonic_s: float
    unix_s: float

    @classmethod
    def read(cls) -> "Now":
        return cls(time.monotonic(), time.time())


class Remark(BaseModel):
    unix_s: float
    message: str


class Known(BaseModel):
    """The part that outlives the dashboard, so that a dead device does not drop off the page."""

    first_heard_unix_s: float = 0.0
    status: Status | None = None
    since_unix_s: float | None = None
    action: Remark | None = None
    alarm: Remark | None = None
    step_s: float = 0.0  # between its metrics messages, at most


@dataclass
class Minute:
    device: str
    opened_s: float
    worst: Sample | None = None
    spans: list[Span] = field(default_factory=list)


class Device:
    def __init__(self, name: str, known: Known, now: Now, keep: Callable[[Minute], None]) -> None:
        self.name, self.known, self._keep = name, known, keep
        self.metrics: Metrics | None = None
        self.unreadable_messages = 0
        self.status_is_unreadable = False
        self.minute = Minute(name, now.unix_s)
        self.heard_s = now.monotonic_s
        self._metrics_s = self._expected_from_s = now.monotonic_s
        self._recent: deque[bytes] = deque()
        self._counted: tuple[Now, Metrics] | None = None
        self._blind: str | None = None
        self._stopped_s: float | None = None

    @property
    def stale_after_s(self) -> float:
        return max(_STALE_AFTER_AT_LEAST_S, 3 * self.known.step_s)

    def hear_status(self, status: Status, now: Now, *, retained: bool) -> None:
        before = self.known.status
        if retained and status != before:
            self.known.since_unix_s = None  # a will's `ts` is the time of connecting, so it cannot tell
        elif before is None or before.state != status.state:
            self.known.since_unix_s = now.unix_s
        if before is None or before.state == "offline":
            self._expected_from_s = now.monotonic_s
        self.pass_time(now, connected=True)
        self._stopped_s = now.unix_s if (status.state, status.reason) == ("offline", "stopped") else None
        self.known.status, self.status_is_unreadable = status, False
        self._blind = self._blind or coverage.blindness(status)

    def hear_metrics(self, metrics: Metrics, now: Now) -> None:
        self.metrics, self.known.step_s = metrics, min(metrics.window_s, _LONGEST_STEP_S)
        self._metrics_s = self._expected_from_s = now.monotonic_s
        status = self.known.status
        if self._counted is not None:
            then, before = self._counted
            step_s = now.monotonic_s - then.monotonic_s
            if step_s < _SHORTEST_STEP_S:
                return
            self._roll_minute(now)
            if step_s <= self.stale_after_s:
                span = coverage.span_between((then.unix_s, now.unix_s), before, metrics, status, self._blind)
                if span is not None:
                    coverage.extend(self.minute.spans, span)
        self._counted = (now, metrics)
        self._blind = coverage.blindness(status) if status else None
        self._add_sample(metrics, now)

    def hear_event(self, event: Event, unix_s: float) -> None:
        if event.kind in ACTION_KINDS:
            self.known.action = Remark(unix_s=unix_s, message=event.message)
        elif event.kind == "alarm":
            self.known.alarm = Remark(unix_s=unix_s, message=event.message)

    def pass_time(self, now: Now, *, connected: bool) -> None:
        self._roll_minute(now)
        if not connected:
            self._stopped_s, self._expected_from_s = None, now.monotonic_s
        elif self._stopped_s is not None and now.unix_s - self._stopped_s >= _SHORTEST_STEP_S:
            coverage.extend(self.minute.spans, Span(self._stopped_s, now.unix_s, "blind", "service_down"))
            self._stopped_s = now.unix_s

    def covered_until_s(self, now: Now) -> float:
        """The seconds since the last message are not yet a gap."""
        reached_s = max(self._counted[0].unix_s if self._counted else 0.0, self._stopped_s or 0.0)
        return reached_s if 0 <= now.unix_s - reached_s < self.stale_after_s else now.unix_s

    def recent_samples(self) -> list[Sample]:
        unpacked = map(_PACKED_SAMPLE.unpack, self._recent)
        return [[None if math.isnan(value) else round(value, 2) for value in each] for each in unpacked]

    def condition(self, now: Now) -> Condition:
        status = self.known.status
        if status is None or self.status_is_unreadable:
            return "unreadable"
        if status.state in ("offline", "not_inspecting"):
            return status.state
        if now.monotonic_s - self._expected_from_s > self.stale_after_s:
            return "silent"
        if status.state == "healthy" and (status.anomalies or self._alarm(now)):
            return "warning"
        return status.state

    def row(self, now: Now) -> dict[str, Any]:
        condition, status, metrics = self.condition(now), self.known.status, self.metrics
        age_s = now.monotonic_s - self._metrics_s if metrics else None
        action = self.known.action
        shows_action = action is not None and (
            condition == "degraded" or now.unix_s - action.unix_s < _ACTION_SHOWS_FOR_S
        )
        return {
            "name": self.name,
            "condition": condition,
            "reasons": self._reasons(condition, now),
            "since_s": None if condition in ("silent", "unreadable", "warning") else self.known.since_unix_s,
            "action": action.model_dump() if action and shows_action else None,
            "model": status.model if status else None,
            "latency_p95_ms": metrics.latency_p95_ms if metrics else None,
            "latency_limit_ms": metrics.latency_limit_ms if metrics else None,
            "inspected_fps": metrics.inspected_fps if metrics else None,
            "metrics_age_s": None if age_s is None else round(age_s, 1),
            "stale": age_s is None or age_s > self.stale_after_s or condition == "offline",
        }

    def _reasons(self, condition: Condition, now: Now) -> list[str]:
        status = self.known.status
        if self.status_is_unreadable:
            return ["Its last status could not be read."]
        if status is None:
            return ["No status has come from it."]
        if condition == "silent":
            return ["Its readings have stopped coming.", f"It last said: {status.message}"]
        warnings = [*self._alarm(now), *status.anomalies]
        return warnings if condition == "warning" else [status.message, *warnings]

    def _alarm(self, now: Now) -> list[str]:
        alarm = self.known.alarm
        return [alarm.message] if alarm and now.unix_s - alarm.unix_s < _ALARM_SHOWS_FOR_S else []

    def _roll_minute(self, now: Now) -> None:
        if now.unix_s // 60 != self.minute.opened_s // 60:
            self._keep(self.minute)
            self.minute = Minute(self.name, now.unix_s)

    def _add_sample(self, metrics: Metrics, now: Now) -> None:
        values: Sample = [getattr(metrics, name) for name in SERIES]
        self._recent.append(_PACKED_SAMPLE.pack(now.unix_s, *(math.nan if v is None else v for v in values)))
        while abs(now.unix_s - _PACKED_SAMPLE.unpack(self._recent[0])[0]) > RECENT_S:
            self._recent.popleft()
        if self.minute.worst is not None:
            values = [
                old if new is None else new if old is None else worse(old, new)
                for worse, old, new in zip(SERIES.values(), self.minute.worst[1:], values, strict=True)
            ]
        self.minute.worst = [round(now.unix_s, 2), *values]
