"""The page's files, and the JSON that it asks for."""

import asyncio
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from edgeguard.config.reporting import Action
from edgeguard.dashboard import inbound, past
from edgeguard.dashboard.clock import Now
from edgeguard.dashboard.coverage import as_csv
from edgeguard.dashboard.fleet import Fleet, UnknownDeviceError
from edgeguard.dashboard.guard import cookie_name, may_act, refusal, token_of
from edgeguard.dashboard.ledger import KEEP_S
from edgeguard.dashboard.link import Link
from edgeguard.dashboard.lookups import Lookups, NoReplyError
from edgeguard.dashboard.readings import RECENT_S
from edgeguard.dashboard.sessions import AccessError, Sessions
from edgeguard.dashboard.translation import Translator, text, translator
from edgeguard.errors import UserError
from edgeguard.text.sentences import say

log = logging.getLogger(__name__)

_MAX_BODY_BYTES = 2048
_MAX_ROWS = 500
_MAX_ARGUMENT_CHARACTERS = 255
# Each request makes the device write to its disk, so an open page asks often only when the status changes.
_LEDGER_EVERY_S, _LEDGER_SOON_S = 15.0, 1.2
_LEDGER_WITHIN_S = 8.0

_Body = TypeVar("_Body", bound=BaseModel)


class Command(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: Action
    model: str | None = Field(None, max_length=100)
    camera: str | None = Field(None, max_length=100)
    product: str | None = Field(None, max_length=100)
    lot: str | None = Field(None, max_length=100)
    name: str | None = Field(None, max_length=100)
    record: str | None = Field(None, max_length=100)
    truth: Literal["good", "bad"] | None = None
    relearn: bool | None = None
    stop: bool | None = None
    duration: str | None = Field(None, max_length=20, alias="for")


class SignIn(BaseModel):
    name: str
    password: str = Field(repr=False)


class Api:
    """`Guard` stands before it. Whatever acts must be a POST."""

    def __init__(self, fleet: Fleet, link: Link, sessions: Sessions | None) -> None:
        self._fleet, self._link, self._sessions = fleet, link, sessions
        self._lookups = Lookups(fleet, link)

    def app(self) -> Starlette:
        routes = [
            Route("/api/words", self.words),
            Route("/api/sign-in", self.sign_in, methods=["POST"]),
            Route("/api/sign-out", self.sign_out, methods=["POST"]),
            Route("/api/fleet", self.fleet),
            Route("/api/device", self.device),
            Route("/api/past", self.past),
            Route("/api/coverage.csv", self.coverage_csv),
            Route("/api/part", self.part),
            Route("/api/picture", self.picture),
            Route("/api/shadow", self.shadow),
            Route("/api/releases", self.releases),
            Route("/api/command", self.command, methods=["POST"]),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
        return Starlette(
            routes=routes,
            exception_handlers={
                UserError: _refusing(400),
                UnknownDeviceError: _refusing(404, say("dashboard.unknown_device")),
                ValidationError: _refusing(502, say("dashboard.reply_unreadable")),
                NoReplyError: _refusing(504),
            },
        )

    async def words(self, request: Request) -> Response:
        return _answer(request, _translator(request).page_words())

    async def sign_in(self, request: Request) -> Response:
        given = await _read_body(request, SignIn)
        try:
            if self._sessions is None:
                raise AccessError(403, say("dashboard.read_only"))
            user, token = await self._sessions.sign_in(given.name, given.password, request.scope["client"][0])
        except AccessError as error:
            return refusal(request, error.status_code, error.args[0])
        self._sessions.sign_out(token_of(request))
        response, is_secure = _answer(request, {"name": user.name}), request.scope["scheme"] == "https"
        response.set_cookie(cookie_name(request), token, secure=is_secure, httponly=True, samesite="strict")
        return response

    async def sign_out(self, request: Request) -> Response:
        if self._sessions is not None:
            self._sessions.sign_out(token_of(request))
        response = _answer(request, {})
        response.delete_cookie(cookie_name(request))
        return response

    async def fleet(self, request: Request) -> Response:
        limit, asked = int(min(max(_number(request, "limit", 100), 1), _MAX_ROWS)), request.query_params
        overview = self._fleet.overview(Now.read(), asked.get("search", ""), asked.get("only", ""), limit)
        return self._live(request, overview)

    async def device(self, request: Request) -> Response:
        try:
            detail = self._fleet.detail(_name(request), Now.read(), buttons=may_act(request.user))
        except UnknownDeviceError:
            return self._live(request, {"is_known": False}, 404)
        return self._live(request, detail | {"is_known": True})

    def past(self, request: Request) -> Response:
        span_s, name = min(max(_number(request, "span_s", RECENT_S), 60), KEEP_S), _name(request)
        events = int(max(_number(request, "events", past.EVENTS_SHOWN), 1))
        self._ask_for_ledger(name, _LEDGER_EVERY_S)
        return _answer(request, past.past(self._fleet, name, Now.read(), span_s, events))

    async def coverage_csv(self, request: Request) -> Response:
        now, name = Now.read(), _name(request)
        since_s = _number(request, "since_s", now.unix_s - 8 * 3600)
        until_s = min(_number(request, "until_s", now.unix_s), now.unix_s)
        if since_s >= until_s:
            raise UserError(say("dashboard.period_backwards"))
        if since_s < now.unix_s - KEEP_S:
            raise UserError(say("dashboard.period_too_old"))
        try:
            zone = ZoneInfo(request.query_params.get("zone", "UTC"))
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise UserError(say("dashboard.bad_request", field="zone")) from None
        await self._wait_for_ledger(name, now)
        found = await run_in_threadpool(past.coverage, self._fleet, name, Now.read(), since_s, until_s)
        headers = {"content-disposition": "attachment"}
        return Response(as_csv(name, found, zone), media_type="text/csv", headers=headers)

    async def part(self, request: Request) -> Response:
        part_id = _argument(request, "part_id")
        if "name" not in request.query_params:
            return _answer(request, await self._lookups.find_part_anywhere(part_id))
        return _answer(request, await self._lookups.find_part(_name(request), part_id))

    async def picture(self, request: Request) -> Response:
        keys = ["camera", *([key for key in ("kind", "record") if key in request.query_params] or ["record"])]
        which = {key: _argument(request, key) for key in keys}
        return _answer(request, await self._lookups.picture(_name(request), which))

    async def shadow(self, request: Request) -> Response:
        return _answer(request, await self._lookups.shadow(_name(request)))

    async def releases(self, request: Request) -> Response:
        return self._live(request, self._fleet.releases(Now.read()))

    async def command(self, request: Request) -> Response:
        name, command, by = _name(request), await _read_body(request, Command), request.user.name
        log.info("%s at %s asks for %s on %r.", by, request.scope["client"][0], command.action, name[:100])
        reply = await self._lookups.act(name, command.model_dump(by_alias=True, exclude_none=True), by)
        shown: dict[str, Any] = {"ok": reply.ok, "message": reply.text}
        if command.action == "snapshot" and reply.ok:
            shown["snapshot"] = self._lookups.shown_picture(name, reply, is_fresh=True)
        else:
            shown["data"] = inbound.Evidence.validate_python(reply.data or {})
        return _answer(request, shown)

    def _ask_for_ledger(self, name: str, every_s: float) -> bool:
        """Whether an answer can be expected."""
        now = Now.read()
        with self._fleet.device(name) as device:
            if not device.liveness.is_heard or device.condition(now)[0] in ("offline", "silent"):
                return False
            every_s = _LEDGER_SOON_S if device.status_s > device.ledger.asked_s else every_s
            request = device.ledger.request(device.known.clock.correction_s, now, every_s)
        if request is not None:
            self._link.ask_for_ledger(name, request)
        return True

    async def _wait_for_ledger(self, name: str, since: Now) -> None:
        """Until the device has sent its record up to now. Without that, the file ends where the copy does."""
        while Now.read().monotonic_s - since.monotonic_s < _LEDGER_WITHIN_S:
            with self._fleet.device(name) as device:
                if since.monotonic_s < device.ledger.checkpoint_asked_s < device.ledger.caught_up_s:
                    return
            if not self._ask_for_ledger(name, _LEDGER_SOON_S):
                return
            await asyncio.sleep(0.05)

    def _live(self, request: Request, answer: dict[str, Any], status_code: int = 200) -> Response:
        trouble = self._fleet.broker_trouble
        context = {
            "user": request.user and {"name": request.user.name, "may": request.user.may},
            "now_s": Now.read().unix_s,
            "broker_trouble": trouble and text(trouble),
            "troubles": [text(each) for each in self._fleet.troubles()],
        }
        return _answer(request, answer | context, status_code)


def _translator(request: Request) -> Translator:
    return translator(request.query_params.get("language"))


def _answer(request: Request, answer: object, status_code: int = 200) -> Response:
    return Response(_translator(request).json(answer), status_code, media_type="application/json")


def _refusing(status_code: int, sentence: str | None = None) -> Callable[[Request, Exception], Response]:
    return lambda request, error: refusal(request, status_code, sentence or error.args[0])


def _argument(request: Request, key: str) -> str:
    value = request.query_params.get(key, "")
    if not 0 < len(value) <= _MAX_ARGUMENT_CHARACTERS:
        raise UserError(say("dashboard.bad_length", field=key, limit=_MAX_ARGUMENT_CHARACTERS))
    return value


def _name(request: Request) -> str:
    return request.query_params.get("name", "")


def _number(request: Request, key: str, default: float) -> float:
    try:
        number = float(request.query_params.get(key, default))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(say("dashboard.bad_request", field=key))
    return number


async def _read_body(request: Request, model: type[_Body]) -> _Body:
    # No form can send this type, and another site's script must ask first.
    if request.headers.get("content-type", "").partition(";")[0] != "application/json":
        raise UserError(say("dashboard.bad_request", field="Content-Type"))
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_BODY_BYTES:
            raise UserError(say("dashboard.too_large", limit=_MAX_BODY_BYTES))
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"])) or "JSON"
        raise UserError(say("dashboard.bad_request", field=field)) from None
