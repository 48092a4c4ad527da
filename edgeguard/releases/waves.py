"""Decides which devices get a release next. Pure.

The devices' own statuses say how far it has come, so a roll-out that was interrupted needs no notes.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from edgeguard.errors import UserError
from edgeguard.messages.fleet import IncomingRelease, ShadowCounts
from edgeguard.rate_limit import backoff_s

State = Literal[
    "pending", "waiting", "asked", "downloading", "trying", "shadow", "probation", "done", "newer", "failed"
]
_UNDER_WAY: tuple[State, ...] = ("asked", "downloading", "trying", "shadow", "probation")
# A device that goes offline in its wave is waited for so long. The release may be why it went.
_BACK_WITHIN_S = 60.0
_ASK_AGAIN_S = (3.0, 60.0)
# These refusals pass by themselves.
_WORTH_ANOTHER_TRY = ("revisions.busy", "releases.not_fetched")
_MORE_REJECTS_SHARE = 0.02


class _Alarm(BaseModel):
    reason: str
    message: str


class Seen(BaseModel):
    """As much of a status as matters here."""

    state: str
    release: int | None = None
    newest_release: int | None = None
    proven: bool = False
    incoming_release: IncomingRelease | None = None
    shadow: ShadowCounts | None = None
    commands: list[str] = []
    alarms: list[_Alarm] = []


@dataclass
class Device:
    name: str
    seen: Seen | None = None
    state: State = "pending"
    detail: str = ""
    is_in_a_wave: bool = False
    online_s: float = -math.inf
    tries: int = 0
    ask_at_s: float = -math.inf
    refusal: str | None = None
    trouble: str = ""
    # The shadow that it had before this roll-out asked for one.
    old_shadow: ShadowCounts | None = None


def wave_sizes(text: str, devices: int) -> list[int]:
    """How many devices have the release at the end of each wave."""
    sizes = set()
    for word in re.split(r"[,，]", text):
        if not (found := re.fullmatch(r"\s*([1-9]\d{0,5})\s*([%％]?)\s*", word)):
            raise UserError(f'--waves: "{word}" should be a number or a share, as in 1,10%,100%')
        sizes.add(min(devices, math.ceil(devices * int(found[1]) / 100) if found[2] else int(found[1])))
    return sorted(sizes)


class Waves:
    def __init__(
        self, names: Sequence[str], sizes: Sequence[int], serial: int, shadow_parts: int, *, is_stricter: bool
    ) -> None:
        """With `shadow_parts`, each device first compares so many in the shadow."""
        self.devices = {name: Device(name) for name in names}
        self._sizes, self._serial, self._shadow_parts = sizes, serial, shadow_parts
        self._is_stricter = is_stricter

    def having(self, *states: State) -> list[Device]:
        return [each for each in self.devices.values() if each.state in states]

    @property
    def wave_size(self) -> int:
        """One with a newer release has shown nothing about this one, so it fills only the last wave."""
        done, newer = len(self.having("done")), len(self.having("newer"))
        return next((size for size in self._sizes[:-1] if size > done), self._sizes[-1] - newer)

    @property
    def is_held_up(self) -> bool:
        """A wave cannot end, because one of its devices has gone."""
        is_last = self.wave_size >= self._sizes[-1] - len(self.having("newer"))
        return not is_last and any(each.is_in_a_wave for each in self.having("pending"))

    def is_over(self, now_s: float) -> bool:
        is_awaited = any(
            each.is_in_a_wave and now_s - each.online_s < _BACK_WITHIN_S for each in self.having("pending")
        )
        return bool(self.having("failed")) or not (is_awaited or self.having(*_UNDER_WAY))

    def refused(self, name: str, message: str, sentence: Any) -> None:
        device = self.devices[name]
        if any(code in str(sentence) for code in _WORTH_ANOTHER_TRY):
            device.trouble = message
        else:
            device.refusal = message

    def step(self, now_s: float) -> Iterator[tuple[str, bool]]:
        """The devices to send the release to now, and whether it is for the shadow."""
        for device in self.devices.values():
            before = device.state
            if before != "done" or (device.seen and device.seen.state != "offline"):
                device.state, device.detail = self._state_of(device)
            device.online_s = device.online_s if device.state == "pending" else now_s
            device.is_in_a_wave |= device.state in (*_UNDER_WAY, "done")
            if before == "pending" or device.state == "shadow":
                device.tries, device.ask_at_s = 0, now_s
        if self.having("failed"):
            return
        room = self.wave_size - sum(each.is_in_a_wave for each in self.devices.values())
        for device in self.having("waiting")[: max(0, room)]:
            device.state, device.is_in_a_wave = "asked", True
        for device in self.having("asked"):
            if now_s >= device.ask_at_s:
                device.tries += 1
                device.ask_at_s = now_s + backoff_s(device.tries, *_ASK_AGAIN_S)
                yield device.name, bool(self._shadow_parts) and self._shadow_of(device) is None

    def _state_of(self, device: Device) -> tuple[State, str]:
        seen, serial = device.seen, self._serial
        if seen is not None and seen.release == serial and seen.state != "offline":
            if stuck := next((each for each in seen.alarms if each.reason == "rollback_impossible"), None):
                return "failed", stuck.message
            return "done" if seen.proven else "probation", ""
        if device.refusal is not None:
            return "failed", device.refusal
        if seen is None or seen.state == "offline":
            return "pending", "it is offline" if seen else "the broker has no status from it"
        if seen.newest_release == serial:
            return "failed", "it has rolled the release back; `edgeguard history` on it says why"
        if (seen.newest_release or 0) > serial:
            return "newer", f"it has had release {seen.newest_release}"
        if "apply_release" not in seen.commands:
            return "failed", "apply_release is not in its mqtt.commands"
        if (incoming := seen.incoming_release) is not None and incoming.serial in (None, serial):
            return incoming.step, f"{incoming.percent // 10 * 10}%" if incoming.step == "downloading" else ""
        return self._state_in_shadow(device) or (
            "asked" if device.is_in_a_wave else "waiting",
            device.trouble,
        )

    def _state_in_shadow(self, device: Device) -> tuple[State, str] | None:
        """None if it is to be asked: for a shadow, or because its shadow has shown enough."""
        if not device.is_in_a_wave and device.seen and device.seen.shadow and device.seen.shadow.ended:
            device.old_shadow = device.seen.shadow
        if not self._shadow_parts or (shadow := self._shadow_of(device)) is None:
            return None
        allowed = _MORE_REJECTS_SHARE * max(shadow.compared, self._shadow_parts)
        counts = (
            f"{shadow.newly_passed} newly passed and {shadow.newly_failed} newly failed of {shadow.compared}"
        )
        if shadow.newly_passed or (shadow.newly_failed > allowed and not self._is_stricter):
            return "failed", f"its shadow has {counts}; `edgeguard shadow` on it lists them"
        if shadow.compared >= self._shadow_parts:
            return None
        if shadow.ended:
            return "failed", f"its shadow has ended ({shadow.ended})"
        return "shadow", f"{shadow.compared} of {self._shadow_parts} compared, {shadow.known_rejects} rejects"

    def _shadow_of(self, device: Device) -> ShadowCounts | None:
        shadow = device.seen.shadow if device.seen else None
        if shadow is None or shadow == device.old_shadow or shadow.ended in ("restart", "replaced"):
            return None
        return shadow if shadow.release == self._serial else None
