"""What operators have declared, which outlasts a restart: a stopped line, and holds on models. Pure."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from edgeguard.core.cameras.camera_set import Pause
from edgeguard.core.equipment import Equipment
from edgeguard.text.sentences import say
from edgeguard.types import Report

_PAUSE, _HOLDS = "pause", "holds"


class _Pause(BaseModel):
    version: Literal[1] = 1
    line_stopped: bool = False
    maintenance: bool = False  # A restart ends it, and must say so.


class _Hold(BaseModel):
    until_unix_s: float
    # What was left when it was stored. A clock that boots in the past cannot make the hold longer than this.
    left_s: float


class _Holds(BaseModel):
    version: Literal[1] = 1
    product: str | None = None
    models: dict[str, _Hold] = {}


class OperatorState:
    def __init__(self, documents: Mapping[str, str], equipment: Equipment) -> None:
        self._equipment, effects = equipment, equipment.effects
        pause, holds = _Pause(), _Holds()
        with suppress(ValueError):
            pause = _Pause.model_validate_json(documents.get(_PAUSE, ""))
        with suppress(ValueError):
            holds = _Holds.model_validate_json(documents.get(_HOLDS, ""))
        self._saved_pause = pause
        lefts_s = {
            name: min(each.until_unix_s - effects.unix_s, each.left_s) for name, each in holds.models.items()
        }
        # By model: until when, on the monotonic clock.
        self.holds = {
            name: effects.now_s + left_s
            for name, left_s in lefts_s.items()
            if left_s > 0 and holds.product == equipment.run.product
        }

    def start(self) -> None:
        """Whoever reads the events from here on must learn what still stands."""
        self._equipment.cameras.declare(Pause(self._saved_pause.line_stopped))
        if self._saved_pause.line_stopped:
            self._report("line_stopped", say("replies.still_stopped"))
        if self._saved_pause.maintenance:
            self._report("end_maintenance", say("replies.maintenance_ended_by_restart"))

    def tick(self) -> None:
        cameras = self._equipment.cameras
        if 0 < cameras.pause.maintenance_until_s <= self._equipment.effects.now_s:
            cameras.declare(Pause(cameras.pause.is_stopped))
            self._report("end_maintenance", say("replies.maintenance_time_is_up"))
        self.save_changes()

    def save_changes(self) -> None:
        equipment, effects = self._equipment, self._equipment.effects
        now = equipment.cameras.pause
        pause = _Pause(line_stopped=now.is_stopped, maintenance=now.maintenance_until_s > 0)
        if pause != self._saved_pause:
            self._saved_pause = pause
            effects.save(_PAUSE, pause.model_dump())
        if (holds := equipment.holds) != self.holds:
            self.holds = holds
            models = {
                name: _Hold(until_unix_s=until_s + effects.unix_offset_s, left_s=until_s - effects.now_s)
                for name, until_s in holds.items()
            }
            stored = _Holds(product=equipment.run.product, models=models)
            effects.save(_HOLDS, stored.model_dump())

    def _report(self, action: str, message: str) -> None:
        data = {"action": action, "via": "playbook", "ok": True}
        self._equipment.effects.report(Report("command", "info", message, data))
