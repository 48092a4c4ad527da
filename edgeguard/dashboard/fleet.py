"""Every device that has been heard, and the answers that the page asks for. Safe across threads."""

import threading
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

from edgeguard.dashboard import coverage, inbound
from edgeguard.dashboard.coverage import Span
from edgeguard.dashboard.device import ACTION_KINDS, RANKS, RECENT_S, SERIES, Device, Known, Minute, Now
from edgeguard.dashboard.history import FleetHistory

MAX_DEVICES = 5000
_FORGET_AFTER_S = 30 * 86_400.0
_EVENTS_SHOWN = 100
_SHORTEST_PLOT_S = 120
# A span is filed under the minute in which it ends, which may be this long after it began.
_LONGEST_SPAN_S = 1800


class UnknownDeviceError(Exception):
    pass


class Fleet:
    def __init__(self, history: FleetHistory, now: Now) -> None:
        self._history = history
        self._lock = threading.Lock()
        self._devices = {
            name: Device(name, known, now, history.add_minute) for name, known in history.devices().items()
        }
        self._changed: set[str] = set()
        self._turned_away = 0
        self.broker_trouble: str | None = "has not answered yet"

    def hear(self, name: str, topic: str, payload: bytes, now: Now, *, retained: bool = False) -> None:
        with self._lock:
            if topic == "status" and not payload:  # how a retained message is deleted
                self._forget(name)
            elif (topic == "status" or not retained) and (device := self._admit(name, now)):
                try:
                    self._take(device, topic, payload, now, retained)
                except ValueError:
                    device.unreadable_messages += 1
                    device.status_is_unreadable |= topic == "status"

    def tick(self, now: Now, *, closing: bool = False) -> None:
        with self._lock:
            for device in list(self._devices.values()):
                device.pass_time(now, connected=self.broker_trouble is None)
                if now.monotonic_s - device.heard_s > _FORGET_AFTER_S:
                    self._forget(device.name)
                elif closing:
                    self._history.add_minute(device.minute)
                    self._changed.add(device.name)
            changed = [
                (name, self._devices[name].known.model_dump_json() if name in self._devices else None)
                for name in self._changed
            ]
            self._changed.clear()
        self._history.save(changed, now.unix_s)

    def overview(self, now: Now, search: str = "", limit: int = 100) -> dict[str, Any]:
        search = search.casefold()
        with self._lock:
            conditions = {name: device.condition(now) for name, device in self._devices.items()}
            # Among the troubled, the latest comes first: else a new fault could hide below old ones.
            ranked = sorted(
                (RANKS[condition], -self._troubled_since_s(name, condition), name)
                for name, condition in conditions.items()
                if search in name.casefold()
            )
            return {
                "counts": Counter(conditions.values()),
                "matching": len(ranked),
                "rows": [self._devices[name].row(now) for _, _, name in ranked[:limit]],
            }

    def troubles(self) -> list[str]:
        too_many = f"More than {MAX_DEVICES} devices: {self._turned_away} messages of others were ignored."
        return [each for each in (self._history.trouble, too_many if self._turned_away else None) if each]

    def status(self, name: str) -> inbound.Status | None:
        with self._lock:
            return self._device(name).known.status

    def detail(self, name: str, now: Now) -> dict[str, Any]:
        with self._lock:
            device = self._device(name)
            return device.row(now) | {
                "status": device.known.status.model_dump() if device.known.status else None,
                "metrics": device.metrics.model_dump() if device.metrics else None,
                "unreadable_messages": device.unreadable_messages,
            }

    def past(self, name: str, now: Now, span_s: float) -> dict[str, Any]:
        since_s = now.unix_s - span_s
        with self._lock:
            device = self._device(name)
            recent = []
            if span_s <= RECENT_S:
                recent = device.recent_samples()
                # A new device's first readings would be a sliver at the edge of the plot.
                since_s = max(since_s, min(device.known.first_heard_unix_s, now.unix_s - _SHORTEST_PLOT_S))
            status, stale_after_s = device.known.status, device.stale_after_s
            until_s = device.covered_until_s(now)
        minutes, events = self._minutes(name, since_s, now.unix_s), self._history.events(name)
        coarse_until_s = (recent[0][0] if recent else None) or now.unix_s + 1
        coarse = [m.worst for m in minutes if m.worst and since_s <= (m.worst[0] or 0) < coarse_until_s]
        spans = [span for minute in minutes for span in minute.spans]
        return {
            "since_s": since_s,
            "until_s": now.unix_s,
            "series": ["unix_s", *SERIES],
            "samples": coarse + recent,
            "minutes_until_s": coarse_until_s,
            "stale_after_s": stale_after_s,
            "coverage": [
                each._asdict() | {"because": each.because}
                for each in coverage.stretches(spans, since_s, until_s)
            ],
            "marks": [
                {key: event[key] for key in ("unix_s", "kind", "message")}
                for event in events
                if event["kind"] in ACTION_KINDS - {"action_outcome"} and event["unix_s"] >= since_s
            ],
            "events": events[:_EVENTS_SHOWN],
            "growth": _memory_growth(events) if status and status.anomalies else None,
        }

    def coverage(self, name: str, now: Now, since_s: float, until_s: float) -> list[Span]:
        with self._lock:
            until_s = min(until_s, self._device(name).covered_until_s(now))
        minutes = self._minutes(name, since_s, until_s + _LONGEST_SPAN_S)
        return coverage.stretches((span for minute in minutes for span in minute.spans), since_s, until_s)

    def _minutes(self, name: str, since_s: float, until_s: float) -> list[Minute]:
        with self._lock:
            minute = self._device(name).minute
            current = replace(minute, spans=list(minute.spans))
        stored = self._history.minutes(name, since_s, until_s)
        return [*(each for each in stored if each.opened_s != current.opened_s), current]

    def _troubled_since_s(self, name: str, condition: str) -> float:
        if condition in ("healthy", "idle"):
            return 0.0
        return self._devices[name].known.since_unix_s or 0.0

    def _device(self, name: str) -> Device:
        if name not in self._devices:
            raise UnknownDeviceError
        return self._devices[name]

    def _admit(self, name: str, now: Now) -> Device | None:
        if name not in self._devices:
            if not (0 < len(name) <= 100 and name.isprintable()):  # no edgeguard has such an id
                return None
            if len(self._devices) >= MAX_DEVICES:
                self._turned_away += 1
                return None
            known = Known(first_heard_unix_s=now.unix_s)
            self._devices[name] = Device(name, known, now, self._history.add_minute)
        self._devices[name].heard_s = now.monotonic_s
        return self._devices[name]

    def _forget(self, name: str) -> None:
        if self._devices.pop(name, None):
            self._changed.add(name)

    def _take(self, device: Device, topic: str, payload: bytes, now: Now, retained: bool) -> None:
        if len(payload) > inbound.MAX_MESSAGE_BYTES:
            raise ValueError("too large")
        if topic == "metrics":
            device.hear_metrics(inbound.Metrics.model_validate_json(payload), now)
            return
        if topic == "status":
            device.hear_status(inbound.Status.model_validate_json(payload), now, retained=retained)
        else:
            event = inbound.Event.model_validate_json(payload)
            # An event may have waited in the outbox, so its own time is the better one, if it can be trusted.
            trusted = event.clock_synced is not False and event.ts.tzinfo is not None
            unix_s = min(event.ts.timestamp(), now.unix_s) if trusted else now.unix_s
            device.hear_event(event, unix_s)
            self._history.add_event(device.name, event, unix_s)
        self._changed.add(device.name)


def _memory_growth(events: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The worker's leak, if the latest word on it is that it goes on."""
    for event in events:
        evidence = event["data"].get("evidence")
        if event["kind"] in ("started", "worker_restarted", "model_switched"):
            break
        is_about_memory = isinstance(evidence, dict) and evidence.get("resource") == "rss_bytes"
        if is_about_memory and event["data"].get("class") == "exhaustion":
            with suppress(ValueError):
                return None if event["kind"] != "anomaly" else dict(inbound.Growth.model_validate(evidence))
    return None
