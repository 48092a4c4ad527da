"""The answers on the local socket."""

import asyncio
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from edgeguard.errors import UserError
from edgeguard.reporting.commands import Command, Refusal, parse_command
from edgeguard.reporting.control import Handler
from edgeguard.supervisor import tasks
from edgeguard.supervisor.commands.actions import Actions
from edgeguard.supervisor.line import Line
from edgeguard.supervisor.reporter import Reporter
from edgeguard.supervisor.revisions.controller import Revisions
from edgeguard.supervisor.status.announcer import Announcer

_STORED_WITHIN_S = 2.0

_Fields = Mapping[str, Any]


@dataclass
class Requests:
    line: Line
    revisions: Revisions
    actions: Actions
    announcer: Announcer
    reporter: Reporter
    checkpoint: Callable[[], None]

    def handlers(self) -> dict[str, Handler]:
        return {
            "status": self._status,
            "checkpoint": self._stored_until,
            "cameras": self._cameras,
            "revision": self._revision,
            "apply": _to_the_end(self._apply),
            "command": _to_the_end(self._command),
        }

    async def _status(self, _: _Fields) -> _Fields:
        self.announcer.refresh()
        return {**self.announcer.status().model_dump(), "metrics": self.announcer.metrics().model_dump()}

    async def _stored_until(self, request: _Fields) -> _Fields:
        """Stores the ledger, and gives the time up to which each camera's is complete."""
        self.checkpoint()
        reached = self.line.ledger.checkpointed_unix_s
        if request.get("with_recording"):
            await asyncio.wait(
                [asyncio.wrap_future(self.reporter.recorder.flush())], timeout=_STORED_WITHIN_S
            )
        await self.reporter.stored(_STORED_WITHIN_S)
        return reached

    async def _cameras(self, _: _Fields) -> _Fields:
        return {camera.name: camera.pinnable_settings() for camera in self.line.cameras}

    async def _revision(self, _: _Fields) -> _Fields:
        return asdict(self.line.revision.contents)

    async def _apply(self, request: _Fields) -> _Fields:
        try:
            if request.get("path") != str(self.revisions.path.resolve()):
                raise UserError(f"the service runs {self.revisions.path}, and applies no other file")
            entry = await self.revisions.apply(_who(request))
        except UserError as error:
            return {"ok": False, "message": str(error), "diff": ""}
        await self.reporter.stored(_STORED_WITHIN_S)
        if entry is None:
            return {
                "ok": True,
                "message": f"Nothing has changed: revision {self.line.run.config_revision} runs.",
                "diff": "",
            }
        return {"ok": entry.what == "applied", "message": entry.message, "diff": entry.diff}

    async def _command(self, request: _Fields) -> _Fields:
        asked: Command | Refusal
        try:
            asked = parse_command(json.dumps(request.get("command")))
        except UserError as error:
            asked = Refusal(None, None, str(error))
        reply = await self.actions.answer(asked, "ctl", _who(request))
        await self.reporter.stored(_STORED_WITHIN_S)
        return reply.model_dump()


def _to_the_end(handler: Handler) -> Handler:
    """A change that has begun is finished, and a bug in it is not taken for a bad request."""
    return lambda request: asyncio.shield(tasks.begin(handler(request)))


def _who(request: _Fields) -> str:
    """As the command line says. The socket's permissions are what keeps others out."""
    return "".join(filter(str.isprintable, str(request.get("who", "someone"))[:64]))
