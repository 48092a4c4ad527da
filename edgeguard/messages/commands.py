"""What a command may hold, and which ones are let in from the broker. Pure: the caller gives the time."""

import json
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timezone
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from edgeguard.config.fields import AnyCase, Seconds
from edgeguard.config.reporting import Action
from edgeguard.errors import UserError
from edgeguard.rate_limit import RateLimit
from edgeguard.text.sentences import say
from edgeguard.text.units import format_duration

MAX_COMMAND_BYTES = 2048
_STALE_AFTER_S = 60.0
_LONGEST_FOR_S = 24 * 3600
_REMEMBERED_IDS = 5000
_BURST = 10
# Each has an allowance of its own, so that open pages and their pictures hold up no search and no button.
_A_SECOND = {"live": 2.0, "picture": 1.0, "find_part": 1.0, "other": 1.0}
_TRIGGERS_A_SECOND = 30

# By action: the arguments that it needs, and those that it may have.
ARGUMENTS: dict[Action, tuple[set[str], set[str]]] = {
    "rollback": (set(), {"to", "from"}),
    "shadow": (set(), {"stop"}),
    "apply_release": ({"url"}, {"serial", "shadow"}),
    "hold_model": ({"model"}, {"for"}),
    "maintenance": (set(), {"for"}),
    "snapshot": (set(), {"camera"}),
    "profile": (set(), {"for", "camera"}),
    "restart_worker": (set(), {"camera"}),
    "release_model": (set(), {"camera"}),
    "reset_baseline": (set(), {"camera"}),
    "select_product": ({"product"}, set()),
    "trigger": (set(), {"part_id", "wait"}),
    "set_lot": ({"lot"}, set()),
    "challenge": ({"name"}, set()),
    "reset_alarms": (set(), {"relearn"}),
    "review": ({"record", "truth"}, {"by", "label"}),
    "find_part": ({"part_id"}, set()),
    "picture": (set(), {"record", "part_id", "camera", "kind"}),
}
_OF_ANY_ACTION = {"id", "action", "ts", "device", "by", "run_id", "expires_uptime_s"}
_Name = Annotated[str, Field(min_length=1, max_length=100)]


class Command(BaseModel):
    """The arguments only choose among names and records. `url` leads only to what is signed."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: _Name | None = Field(None, description="Needed over MQTT. The reply has it, and a repeat is not run.")
    action: Action
    ts: datetime | None = Field(None, description="Needed over MQTT: when it was sent, in ISO 8601.")
    device: _Name | None = Field(None, description="If given, it must be this device's id.")
    by: Annotated[str, Field(min_length=1, max_length=64, pattern=r"^\P{C}+$")] | None = Field(
        None, description="Who sends it, for the events. The device cannot check this."
    )
    run_id: _Name | None = Field(None, description="If given, only this run of the service takes it.")
    expires_uptime_s: float | None = Field(
        None,
        allow_inf_nan=False,
        description="With `run_id`: it is refused once `uptime_s`, as in `metrics`, is past this. "
        "That holds even if the device's clock is wrong.",
    )
    model: _Name | None = Field(None, description="For `hold_model`: a model's name.")
    camera: _Name | None = Field(
        None, description="For `snapshot` and `picture`. For an action on a worker, it picks the worker."
    )
    product: _Name | None = Field(None, description="For `select_product`: a name in `[products]`.")
    part_id: str | None = Field(
        None,
        min_length=1,
        max_length=255,
        description="For `trigger` and `find_part`. For `picture`: the latest part with this id.",
    )
    wait: bool | None = Field(
        None, description="For `trigger`: the reply comes with the part's `verdict`, `reason` and `record`."
    )
    lot: str | None = Field(None, max_length=100, description="For `set_lot`. Empty text ends the lot.")
    name: _Name | None = Field(None, description="For `challenge`: a name in `[quality.challenges]`.")
    relearn: bool | None = Field(
        None, description="For `reset_alarms`: forget this product's normal reject rate, and learn it anew."
    )
    truth: Annotated[Literal["good", "bad"], AnyCase] | None = Field(None, description="For `review`.")
    label: _Name | None = Field(None, description="For `review`: the defect of a bad part.")
    record: _Name | None = Field(None, description="For `picture` and `review`: the `id` of a part's record.")
    kind: Literal["reference", "drift", "live", "shadow"] | None = Field(
        None,
        description="For `picture`: a camera's reference picture, the picture of its last drift, or its next "
        "frame with its `sharpness`. Over MQTT, `live` needs `snapshot` in `mqtt.commands` too. `shadow` "
        "goes with `record`, for a part on which the shadow differs.",
    )
    to: _Name | None = Field(None, description="For `rollback`: a revision, or `release-N`, to go back to.")
    from_: _Name | None = Field(
        None, alias="from", description="For `rollback`: it is refused unless this one, or `release-N`, runs."
    )
    stop: bool | None = Field(None, description="For `shadow`: end it. The reply has its summary either way.")
    url: str | None = Field(
        None, min_length=1, max_length=1000, description="For `apply_release`: the release's URL or folder."
    )
    serial: int | None = Field(
        None, description="For `apply_release`: it is refused if it has another serial."
    )
    shadow: bool | None = Field(None, description="For `apply_release`: only run it beside the line.")
    for_s: Seconds | None = Field(
        None,
        alias="for",
        description="For `hold_model` and `maintenance`: by default 1 h, at most 24 h. "
        "For `profile`: by default 5 s, at most 60 s.",
    )

    @model_validator(mode="after")
    def _has_its_arguments(self) -> "Command":
        given = set(self.model_dump(by_alias=True, exclude_none=True)) - _OF_ANY_ACTION
        needed, optional = ARGUMENTS.get(self.action, (set(), set()))
        if missing := needed - given:
            raise ValueError(f"{self.action} needs `{min(missing)}`")
        if surplus := given - needed - optional:
            raise ValueError(f"{self.action} takes no `{min(surplus)}`")
        if self.kind == "shadow":
            given = given - {"kind"} if self.record else set()
        if self.action == "picture" and len(given - {"camera"}) != 1:
            raise ValueError("picture needs one of `record`, `part_id` and `kind`")
        if self.expires_uptime_s is not None and self.run_id is None:
            raise ValueError("`expires_uptime_s` needs `run_id`")
        if self.action == "review" and not (self.by or "").strip():
            raise ValueError("review needs `by`, the name of who looked at the part")
        if (self.for_s or 0) > _LONGEST_FOR_S:
            raise ValueError(f"`for` may be {format_duration(_LONGEST_FOR_S)} at most")
        return self

    def has_expired(self, run_id: str, uptime_s: float) -> bool:
        is_late = self.expires_uptime_s is not None and uptime_s > self.expires_uptime_s
        return is_late or self.run_id not in (None, run_id)


def parse_command(payload: str | bytes) -> Command:
    try:
        return Command.model_validate_json(payload)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{str(part)[:40]!r}: " for part in first["loc"][:1])
        raise UserError(where + first["msg"].removeprefix("Value error, ")[:300]) from None


class Refusal(NamedTuple):
    id: str | None
    action: str | None
    why: str
    by: str | None = None


class _Bucket:
    """Unlike `RateLimit`, it lets one more in a second after a burst, which senders rely on."""

    def __init__(self, a_second: float = 1.0) -> None:
        self._tokens, self._at_s, self._a_second = float(_BURST), 0.0, a_second

    def take(self, now_s: float) -> bool:
        self._tokens, self._at_s = min(_BURST, self._tokens + (now_s - self._at_s) * self._a_second), now_s
        has_one = self._tokens >= 1
        self._tokens -= has_one
        return has_one


class Gate:
    def __init__(self, device: str) -> None:
        self._device = device
        self._commands = {kind: _Bucket(rate) for kind, rate in _A_SECOND.items()}
        self._refusals = _Bucket()  # So that rubbish cannot use up the allowance of good commands.
        self._triggers = RateLimit(_TRIGGERS_A_SECOND, 1.0)
        self._seen_ids: dict[str, None] = {}
        self.ignored = 0

    def admit(
        self, payload: bytes, allowed: Collection[str], *, retained: bool, now_s: float, unix_s: float | None
    ) -> Command | Refusal | None:
        """`unix_s` is None while the clock is not synced. A flood's refusals are only counted."""
        try:
            if len(payload) > MAX_COMMAND_BYTES:
                raise UserError(say("replies.too_large", limit=MAX_COMMAND_BYTES))
            if retained:
                raise UserError(say("replies.retained"))
            return self._checked(parse_command(payload), allowed, now_s, unix_s)
        except UserError as error:
            if self._refusals.take(now_s):
                fields = _readable_fields(payload)
                return Refusal(fields.get("id"), fields.get("action"), error.args[0], fields.get("by"))
        self.ignored += 1
        return None

    def _checked(
        self, command: Command, allowed: Collection[str], now_s: float, unix_s: float | None
    ) -> Command:
        if command.id is None or command.ts is None:
            raise UserError(say("replies.needs_id"))
        if command.device not in (None, self._device):
            raise UserError(say("replies.other_device"))
        for action in (command.action, *(["snapshot"] if command.kind == "live" else [])):
            if action not in allowed:
                raise UserError(say("replies.not_allowed", action=action))
        if command.id in self._seen_ids:
            raise UserError(say("replies.repeat"))
        sent_s = command.ts.replace(tzinfo=command.ts.tzinfo or timezone.utc).timestamp()
        if unix_s is not None and abs(unix_s - sent_s) > _STALE_AFTER_S:
            raise UserError(say("replies.stale", off_s=abs(unix_s - sent_s)))
        self._take_allowance(command, now_s)
        self._seen_ids[command.id] = None
        if len(self._seen_ids) > _REMEMBERED_IDS:
            del self._seen_ids[next(iter(self._seen_ids))]
        return command

    def _take_allowance(self, command: Command, now_s: float) -> None:
        kind = next(each for each in (command.kind, command.action, "other") if each in _A_SECOND)
        if command.action == "trigger":
            if not self._triggers.take(now_s):
                raise UserError(say("replies.triggers_too_fast", rate=_TRIGGERS_A_SECOND))
        elif not self._commands[kind].take(now_s):
            raise UserError(say("replies.too_fast", rate=_A_SECOND[kind]))


def _readable_fields(payload: bytes) -> dict[str, str]:
    """What can be made out of a refused command, so that its sender can match the reply."""
    fields = {}
    with suppress(ValueError, AttributeError, RecursionError):
        pairs = json.loads(payload[:MAX_COMMAND_BYTES]).items()
        fields = {key: text[:100] for key, text in pairs if isinstance(text, str) and text.isprintable()}
    return fields
