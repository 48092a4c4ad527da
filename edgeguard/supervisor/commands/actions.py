"""Carries out commands, from the broker and from `edgeguard ctl`. Each gets a reply and an audit event."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from edgeguard.errors import UserError
from edgeguard.events import Report
from edgeguard.recorder.profile import MemoryWatch, take_profile
from edgeguard.redaction import redact
from edgeguard.reporting.commands import Command, Refusal
from edgeguard.reporting.messages import Reply, iso_utc
from edgeguard.storage import records
from edgeguard.storage.writer import StoreWriter
from edgeguard.supervisor.baselines import save_baselines
from edgeguard.supervisor.line import Line
from edgeguard.supervisor.pause import Pause
from edgeguard.supervisor.revisions.controller import Revisions
from edgeguard.supervisor.workers.process import Worker
from edgeguard.units import format_duration

Via = Literal["mqtt", "ctl"]
_Done = tuple[str, dict[str, Any]]  # a sentence, and data for the reply

_DEFAULT_FOR_S = 3600.0
_DEFAULT_PROFILE_S = 5.0
_PAUSE_DOCUMENT = "pause"


class Actions:
    def __init__(
        self, line: Line, revisions: Revisions, store: StoreWriter, report: Callable[[Report], None]
    ) -> None:
        self._line, self._revisions, self._store, self._report = line, revisions, store, report
        self._memory, self._watched = MemoryWatch(), 0
        # A line that was stopped for the weekend is still stopped after a reboot.
        with suppress(ValueError):
            stored = records.read_document(store.database, _PAUSE_DOCUMENT) if store.database else None
            line.declare(Pause(is_stopped=stored == _pause_document(is_stopped=True)))

    def watch_worker(self) -> None:
        if (active := self._line.pool.active) is not None and active.child.pid != self._watched:
            self._watched = active.child.pid
            self._memory.worker_started(self._watched)

    async def answer(self, command: Command | Refusal, via: Via, who: str) -> Reply:
        data: dict[str, Any] = {}
        try:
            if isinstance(command, Refusal):
                raise UserError(command.why)
            action: Callable[[Command, Via, str], Awaitable[_Done]] = getattr(self, f"_{command.action}")
            (message, data), ok = await action(command, via, who), True
        except UserError as error:
            message, ok = redact(f"The command was refused: {str(error).rstrip('.')}."), False
        audit = {"action": command.action, "via": via, "ok": ok, "who": who, "command_id": command.id}
        self._report(Report("command", "info" if ok else "warning", message, audit))
        device, now = self._line.run.device, iso_utc(time.time())
        return Reply(device=device, ts=now, id=command.id, ok=ok, message=message, data=data)

    def _steady_worker(self) -> Worker:
        line = self._line
        if line.pool.active is None or line.playbook.is_replacing or self._revisions.is_changing:
            raise UserError("a worker is being replaced just now")
        return line.pool.active

    async def _restart_worker(self, _command: Command, _via: Via, who: str) -> _Done:
        name = self._steady_worker().name
        self._line.pool.carry_out(self._line.playbook.restart_worker(f"{who} asked for it"))
        return f"A fresh worker for {name} takes over as soon as it is warm.", {}

    async def _hold_model(self, command: Command, _via: Via, who: str) -> _Done:
        names, for_s = (
            [model.name for model in self._line.revision.config.models],
            command.for_s or _DEFAULT_FOR_S,
        )
        if command.model is None or command.model not in names:
            raise UserError(f"there is no such model; the ladder has {', '.join(names)}")
        self._steady_worker()
        rung, until_s = names.index(command.model), time.monotonic() + for_s
        self._line.pool.carry_out(self._line.playbook.hold(rung, until_s, f"{who} asked for it"))
        return f"Holding {command.model} for {format_duration(for_s)}.", {}

    async def _release_model(self, *_: object) -> _Done:
        was_held = self._line.playbook.is_held
        self._line.playbook.release()
        return "The playbook chooses the model again." if was_held else "No model was held.", {}

    async def _rollback(self, _command: Command, via: Via, who: str) -> _Done:
        # Only someone at the device may go back to another product's settings.
        entry = await self._revisions.roll_back(who, any_product=via == "ctl")
        return entry.message, {"revision": entry.to, "diff": entry.diff}

    async def _snapshot(self, command: Command, *_: object) -> _Done:
        names = [camera.name for camera in self._line.cameras]
        if (name := command.camera or names[0]) not in names:
            raise UserError(f"there is no such camera; this device has {', '.join(names)}")
        picture = await self._line.pictures.snapshot(name)
        return f"Took a snapshot of frame {picture['seq']} from camera {name}.", picture

    async def _profile(self, command: Command, *_: object) -> _Done:
        if (active := self._line.pool.active) is None:
            raise UserError("no worker is running")
        state_dir, for_s = self._line.revision.config.state_dir, command.for_s or _DEFAULT_PROFILE_S
        ok, message, data = await take_profile(state_dir, active.child.pid, self._memory, for_s)
        if not ok:
            raise UserError(message[0].lower() + message[1:])
        return message, data

    async def _reset_baseline(self, *_: object) -> _Done:
        self._line.playbook.reset_baselines(time.monotonic())
        self._store.write(save_baselines(self._line.playbook))
        return "What is normal will be learned afresh.", {}

    async def _line_stopped(self, *_: object) -> _Done:
        self._declare(replace(self._line.pause, is_stopped=True))
        return "The line is declared stopped: picture alarms and probation wait for line_running.", {}

    async def _line_running(self, *_: object) -> _Done:
        self._declare(Pause())
        return "The line is declared running.", {}

    async def _maintenance(self, command: Command, *_: object) -> _Done:
        for_s = command.for_s or _DEFAULT_FOR_S
        self._declare(replace(self._line.pause, maintenance_until_s=time.monotonic() + for_s))
        return f"In maintenance for {format_duration(for_s)}: no camera is put back meanwhile.", {}

    def _declare(self, pause: Pause) -> None:
        self._line.declare(pause)
        self._store.write(
            records.save_document(_PAUSE_DOCUMENT, _pause_document(is_stopped=pause.is_stopped))
        )


def _pause_document(*, is_stopped: bool) -> dict[str, Any]:
    return {"version": 1, "line_stopped": is_stopped}
