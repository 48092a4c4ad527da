"""The page's files, and the JSON that it asks for."""

import asyncio
import logging
import math
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from edgeguard.config.reporting import Action
from edgeguard.dashboard import coverage, inbound
from edgeguard.dashboard.device import RECENT_S, Now
from edgeguard.dashboard.fleet import Fleet, UnknownDeviceError
from edgeguard.dashboard.history import KEEP_S
from edgeguard.dashboard.link import Link
from edgeguard.errors import UserError

log = logging.getLogger(__name__)

_MAX_COMMAND_BYTES = 2048
_MAX_ROWS = 500
_REPLY_WITHIN_S = 30.0


class Command(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: Action
    model: str | None = Field(None, max_length=100)
    camera: str | None = Field(None, max_length=100)
    duration: str | None = Field(None, max_length=20, alias="for")


class Api:
    def __init__(self, fleet: Fleet, link: Link, *, buttons: bool) -> None:
        self._fleet, self._link, self._buttons = fleet, link, buttons

    def app(self) -> Starlette:
        routes = [
            Route("/api/fleet", self.fleet),
            Route("/api/device", self.device),
            Route("/api/past", self.past),
            Route("/api/coverage.csv", self.coverage_csv),
            Route("/api/command", self.command, methods=["POST"]),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
        return Starlette(
            routes=routes,
            exception_handlers={
                UserError: lambda _, error: PlainTextResponse(str(error), 400),
                UnknownDeviceError: lambda *_: PlainTextResponse("No device of that name is known.", 404),
            },
        )

    async def fleet(self, request: Request) -> Response:
        limit = int(min(max(_number(request, "limit", 100), 1), _MAX_ROWS))
        return self._live(self._fleet.overview(Now.read(), request.query_params.get("search", ""), limit))

    async def device(self, request: Request) -> Response:
        return self._live(self._fleet.detail(_name(request), Now.read()))

    def past(self, request: Request) -> Response:
        span_s = min(max(_number(request, "span_s", RECENT_S), 60), KEEP_S)
        return JSONResponse(self._fleet.past(_name(request), Now.read(), span_s))

    def coverage_csv(self, request: Request) -> Response:
        now, name = Now.read(), _name(request)
        since_s = _number(request, "since_s", now.unix_s - 8 * 3600)
        until_s = min(_number(request, "until_s", now.unix_s), now.unix_s)
        if since_s >= until_s:
            raise UserError("The shift must begin before it ends, and in the past.")
        if since_s < now.unix_s - KEEP_S:
            raise UserError("The dashboard keeps one day. For more, run `edgeguard coverage` on the device.")
        try:
            zone = ZoneInfo(request.query_params.get("zone", "UTC"))
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise UserError('zone should be a name such as "Asia/Taipei".') from None
        table = coverage.as_csv(name, self._fleet.coverage(name, now, since_s, until_s), zone)
        return Response(table, media_type="text/csv", headers={"content-disposition": "attachment"})

    async def command(self, request: Request) -> Response:
        if not self._buttons:
            return PlainTextResponse("This dashboard is read-only.", 403)
        name, command = _name(request), await _read_command(request)
        status = self._fleet.status(name)
        if status is None or status.state == "offline":
            raise UserError("Not sent: the device is offline.")
        with self._link.command(name, command.model_dump(by_alias=True, exclude_none=True)) as answer:
            log.info("Sent %s to %s, for %s.", command.action, name, request.scope["client"][0])
            try:
                reply = await asyncio.wait_for(asyncio.wrap_future(answer), _REPLY_WITHIN_S)
            except asyncio.TimeoutError:
                return PlainTextResponse("No reply came. The events show whether the device acted.", 504)
        shown: dict[str, Any] = {"ok": reply.ok, "message": reply.message}
        try:
            if command.action == "snapshot" and reply.ok:
                shown["snapshot"] = inbound.Snapshot.model_validate(reply.data).model_dump()
            else:
                shown["data"] = inbound.small_data(reply)
        except ValueError:
            return PlainTextResponse("The device's reply could not be read.", 502)
        return JSONResponse(shown)

    def _live(self, answer: dict[str, Any]) -> Response:
        context = {
            "now_s": Now.read().unix_s,
            "broker_trouble": self._fleet.broker_trouble,
            "troubles": self._fleet.troubles(),
            "buttons": self._buttons,
        }
        return JSONResponse(answer | context)


def _name(request: Request) -> str:
    return request.query_params.get("name", "")


def _number(request: Request, key: str, default: float) -> float:
    try:
        number = float(request.query_params.get(key, default))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"{key} should be a number.")
    return number


async def _read_command(request: Request) -> Command:
    # No form can send this type, and another site's script must ask first.
    if request.headers.get("content-type", "").partition(";")[0] != "application/json":
        raise UserError("A command is sent as application/json.")
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_COMMAND_BYTES:
            raise UserError(f"A command has at most {_MAX_COMMAND_BYTES} bytes.")
    try:
        return Command.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"Not a command: {'.'.join(map(str, first['loc']))} {first['msg']}") from None
