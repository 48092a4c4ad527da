"""Every device that has been heard, and the answers that the page asks for. Safe across threads."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from edgeguard.dashboard import inbound, releases, views
from edgeguard.dashboard.clock import Now
from edgeguard.dashboard.device import Condition, Device, Known
from edgeguard.dashboard.history import FleetHistory
from edgeguard.dashboard.users import folded
from edgeguard.text.sentences import say

MAX_DEVICES = 5000
_FORGET_AFTER_S = 30 * 86_400.0
_LEDGER_ASKED_AGAIN_AFTER_S = 60.0
# The list's order. Within a group of troubles, the newest comes first.
_GROUPS: tuple[tuple[Condition, ...], ...] = (
    ("not_inspecting", "offline", "silent", "unreadable"),
    ("alarm",),
    ("degraded", "warning"),
    ("unheard",),
    ("starting",),
    ("stopped", "maintenance", "idle"),
    ("healthy",),
)
_GROUPS_OF_TROUBLES = 3
_GROUP_OF = {condition: number for number, group in enumerate(_GROUPS) for condition in group}


class UnknownDeviceError(Exception):
    pass


class Fleet:
    def __init__(self, history: FleetHistory, now: Now) -> None:
        self.history = history
        self.broker_trouble: str | None = say("dashboard.broker_connecting")
        self._lock = threading.Lock()
        places = history.ledger_places()
        self._devices = {
            name: Device(name, known, places.get(name), now, history.add_minute, connected=False)
            for name, known in history.devices().items()
        }
        self._changed: set[str] = set()
        self._is_full = False

    def set_broker_trouble(self, trouble: str | None, now: Now) -> None:
        with self._lock:
            was_connected, self.broker_trouble = self.broker_trouble is None, trouble
            if was_connected == (trouble is None):
                return
            for device in self._devices.values():
                if was_connected:
                    device.liveness.lose_broker(now)
                else:
                    device.liveness.gain_broker(now)
            self._changed.update(self._devices if was_connected else ())

    def on_message(self, name: str, topic: str, payload: bytes, now: Now, *, retained: bool = False) -> None:
        with self._lock:
            if topic == "status" and not payload:  # This is how a retained message is deleted.
                self._forget(name)
                return
            # Retained counts outlive a device that was taken off the page, and must not bring it back.
            is_news = (topic == "status" or not retained) and bool(payload)
            if device := self._admit(name, now) if is_news else self._devices.get(name):
                try:
                    self._take(device, topic, payload, now, retained=retained)
                except ValueError:
                    device.unreadable_messages += 1
                    device.status_is_unreadable |= topic == "status"

    def tick(self, now: Now, *, closing: bool = False) -> None:
        with self._lock:
            for device in list(self._devices.values()):
                device.readings.pass_time(now)
                if device.liveness.note_silence(now) or closing:
                    self._changed.add(device.name)
                if now.monotonic_s - device.any_message_s > _FORGET_AFTER_S:
                    self._forget(device.name)
                elif closing:
                    self.history.add_minute(device.readings.minute)
            changed = [
                (name, self._devices[name].known.model_dump_json() if name in self._devices else None)
                for name in self._changed
            ]
            self._changed.clear()
        self.history.save(changed, now.unix_s)
        if self.history.trouble is not None:
            with self._lock:
                self._changed.update(name for name, _ in changed)

    def next_ledger_request(self, now: Now) -> tuple[str, dict[str, Any]] | None:
        """For one device whose ledger has a gap. A whole fleet's answers at once would flood the broker."""
        with self._lock:
            behind = [
                each
                for each in self._devices.values()
                if each.ledger.place is not None and each.ledger.is_behind and each.liveness.is_heard
            ]
            if device := min(behind, key=lambda each: each.ledger.asked_s, default=None):
                request = device.ledger.request(
                    device.known.clock.correction_s, now, _LEDGER_ASKED_AGAIN_AFTER_S
                )
                return (device.name, request) if request else None
        return None

    def overview(self, now: Now, search: str = "", only: str = "", limit: int = 100) -> dict[str, Any]:
        search = folded(search)
        with self._lock:
            conditions = {name: device.condition(now) for name, device in self._devices.items()}
            ranked = sorted(
                (
                    _GROUP_OF[condition],
                    -(since_s or 0) if _GROUP_OF[condition] < _GROUPS_OF_TROUBLES else 0,
                    name,
                )
                for name, (condition, since_s) in conditions.items()
                if only in ("", condition) and (not search or _matches(self._devices[name], search))
            )
            return {
                "counts": Counter(condition for condition, _ in conditions.values()),
                "has_releases": any(map(releases.has_any, self._devices.values())),
                "matching": len(ranked),
                "not_shown": Counter(conditions[name][0] for _, _, name in ranked[limit:]),
                "rows": [views.row(self._devices[name], now) for _, _, name in ranked[:limit]],
            }

    def detail(self, name: str, now: Now, *, buttons: bool = False) -> dict[str, Any]:
        with self.device(name) as device:
            return views.detail(device, now, can_send=self.broker_trouble is None, buttons=buttons)

    def releases(self, now: Now) -> dict[str, Any]:
        with self._lock:
            return releases.overview(self._devices.values(), now)

    def names(self) -> list[str]:
        with self._lock:
            return sorted(self._devices)

    def troubles(self) -> list[str]:
        too_many = say("dashboard.too_many_devices", limit=MAX_DEVICES) if self._is_full else None
        return [each for each in (self.history.trouble, too_many) if each]

    @contextmanager
    def device(self, name: str) -> Iterator[Device]:
        """No message is taken in meanwhile, so do nothing slow with it."""
        with self._lock:
            if name not in self._devices:
                raise UnknownDeviceError
            yield self._devices[name]

    def _admit(self, name: str, now: Now) -> Device | None:
        if name not in self._devices:
            if not (0 < len(name) <= 100 and name.isprintable()):  # No edgeguard has such an id.
                return None
            self._is_full = len(self._devices) >= MAX_DEVICES
            if self._is_full:
                return None
            known = Known(first_heard_unix_s=now.unix_s)
            self._devices[name] = Device(name, known, None, now, self.history.add_minute, connected=True)
        self._devices[name].any_message_s = now.monotonic_s
        return self._devices[name]

    def _forget(self, name: str) -> None:
        if self._devices.pop(name, None):
            self._changed.add(name)

    def _take(self, device: Device, topic: str, payload: bytes, now: Now, *, retained: bool) -> None:
        if len(payload) > inbound.MAX_MESSAGE_BYTES:
            raise ValueError("too large")
        if topic == "counts":
            device.shift.on_message(payload)
        elif topic == "status":
            device.on_status(inbound.Status.model_validate_json(payload), now, retained=retained)
            self._changed.add(device.name)
        elif retained:
            return
        elif topic == "metrics":
            if device.on_metrics(inbound.Metrics.model_validate_json(payload), now):
                self._changed.add(device.name)
        elif topic == "ledger":
            page = inbound.LedgerPage.model_validate_json(payload)
            spans = device.ledger.on_message(page, device.known.clock.correction_s, now)
            if (place := device.ledger.place) is not None:
                self.history.add_ledger(device.name, place, spans)
        elif topic == "events":
            self._take_event(device, inbound.Event.model_validate_json(payload), now)

    def _take_event(self, device: Device, event: inbound.Event, now: Now) -> None:
        if event.kind == "command" and event.data.get("action") in ("find_part", "picture"):
            return  # An open page makes these all the time, and they would push out the events that matter.
        # An event may have waited in the outbox, so its arrival does not tell when it happened.
        is_unsynced = event.clock_synced is False
        dated_s = device.known.clock.date(event.run_id, event.uptime_s) if is_unsynced else event.ts
        unix_s = min(event.ts if dated_s is None else dated_s, now.unix_s)
        device.on_event(event, now.unix_s if dated_s is None else unix_s, time_is_unsure=dated_s is None)
        self.history.add_event(device.name, event, unix_s, time_is_unsure=dated_s is None)
        self._changed.add(device.name)


def _matches(device: Device, search: str) -> bool:
    product = device.known.status and device.known.status.product
    return search in folded(device.name) or search in folded(product or "")
