"""docs/mqtt.md"""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel

from edgeguard.config.reporting import Action
from edgeguard.core.station.handshake import REASON_NUMBERS
from edgeguard.messages.commands import ARGUMENTS
from edgeguard.messages.event_data import EVENT_DATA, RemedyReason, RevisionReason
from edgeguard.types import (
    STATE_CODES,
    AlarmReason,
    AnomalyClass,
    Cause,
    EventKind,
    LostReason,
    MissReason,
    PartReason,
    StatusReason,
)
from reference import meanings
from reference.markdown import NOTICE, codes, table, type_words
from reference.schemas import Schema, schema_of
from reference.topics import TOPICS

_INTRODUCTION = f"""\
{NOTICE}
# MQTT reference

Topics are `PREFIX/DEVICE_ID/…`, and payloads are strict JSON. An unknown value is `null`, never 0. Units
are in the keys' names. Every `reason` and `cause` is a code from a list below, and `message` says it
in words. Later versions may add keys. [Operating](operating.md) explains what happens while the
broker is away, and who may send commands.

**No result means reject.** With `[station]`, only a part's `pass` means a good part.
Without it, only a frame's `clear` does."""


def _members(kind: Any) -> list[str]:
    """Of a Literal, or of a union of them."""
    found = (
        code for each in get_args(kind) for code in ([each] if isinstance(each, str) else _members(each))
    )
    return list(dict.fromkeys(found))


_STATUS, _LOST, _MISSED = _members(StatusReason), _members(LostReason), _members(MissReason)
# A field that holds one of these lists links to it.
_LISTS = {
    frozenset(members): f"[{word}](#{heading})"
    for members, word, heading in (
        (STATE_CODES, "state", "states"),
        (_STATUS, "reason", "reasons-in-status-results-and-camera-events"),
        (_LOST, "reason", "reasons-in-status-results-and-camera-events"),
        (_MISSED, "reason", "reasons-in-status-results-and-camera-events"),
        (_members(PartReason), "reason", "reasons-for-parts"),
        (_members(RemedyReason), "reason", "reasons-for-switches-and-restarts"),
        (_members(AlarmReason), "reason", "reasons-for-alarms"),
        (_members(RevisionReason), "reason", "reasons-for-revisions"),
        (_members(Cause), "cause", "anomalies"),
        (_members(Action), "action", "actions"),
    )
}


def mqtt_page() -> str:
    return "\n\n".join([_INTRODUCTION, *_messages(), *_events(), *_codes()]) + "\n"


def _messages() -> Iterator[str]:
    rows = [(f"`{topic}`", how, f"[{name}.json](schemas/{name}.json)") for topic, name, _, how in TOPICS]
    yield table(("Topic", "Delivery", "Schema"), rows)
    for topic, _, model, _ in TOPICS:
        yield f"## `{topic}`"
        yield _fields(model)
    yield "## Actions"
    yield table(
        ("`action`", "Needs", "May have", "Does"),
        (
            (
                f"`{action}`",
                *(codes(sorted(each)) for each in ARGUMENTS.get(action, ((), ()))),
                meanings.ACTIONS[action],
            )
            for action in get_args(Action)
        ),
    )


def _events() -> Iterator[str]:
    yield "## Kinds of event"
    yield "`data` holds at least these keys."
    kinds_by_data: dict[type[BaseModel], list[EventKind]] = {}
    for kind in get_args(EventKind):
        kinds_by_data.setdefault(EVENT_DATA[kind][0], []).append(kind)
    for data, kinds in kinds_by_data.items():
        yield f"### {codes(kinds)}"
        yield " ".join(f"`{kind}`: " * (len(kinds) > 1) + EVENT_DATA[kind][1] for kind in kinds)
        yield _fields(data)


def _codes() -> Iterator[str]:
    yield "## States"
    rows = [(f"`{state}`", str(code), meanings.STATES[state]) for state, code in STATE_CODES.items()]
    yield table(("`state`", "`state_code`", "When"), rows)
    yield "## Reasons in status, results and camera events"
    yield table(
        ("`reason`", "Meaning", "In a result or `frames_missed`", "In `camera_lost` or `camera_back`"),
        (
            (f"`{code}`", meanings.REASONS[code], "yes" * (code in _MISSED), "yes" * (code in _LOST))
            for code in _STATUS
        ),
    )
    yield "## Reasons for parts"
    yield "Why a part was not inspected. The [PLC](plc.md) reads the number in register 6. It never changes."
    yield table(
        ("Number", "`reason`", "Meaning"),
        (
            (str(REASON_NUMBERS[code]), f"`{code}`", meanings.REASONS[code])
            for code in sorted(_members(PartReason), key=REASON_NUMBERS.__getitem__)
        ),
    )
    yield from _reasons("switches and restarts", RemedyReason, meanings.REMEDY_REASONS)
    yield from _reasons("alarms", AlarmReason, meanings.ALARMS)
    yield from _reasons("revisions", RevisionReason, meanings.REVISION_REASONS)
    yield "## Anomalies"
    yield "[Diagnosis](diagnosis.md) explains each, and says what to do."
    yield f"- `class`: {codes(get_args(AnomalyClass))}\n- `cause`: {codes(get_args(Cause))}"


def _reasons(what: str, kind: Any, meaning_of: Mapping[str, str]) -> Iterator[str]:
    yield f"## Reasons for {what}"
    yield table(("`reason`", "Meaning"), ((f"`{code}`", meaning_of[code]) for code in _members(kind)))


def _fields(model: type[BaseModel]) -> str:
    fields = schema_of(model)["properties"].items()
    return table(
        ("Key", "Value", "Notes"),
        ((f"`{key}`", _value(each), each.get("description", "")) for key, each in fields),
    )


def _value(schema: Schema) -> str:
    choices = schema.get("anyOf", [schema])
    link = _LISTS.get(frozenset(code for each in choices for code in each.get("enum", ())))
    if link is None:
        return type_words(schema)
    return link + (" or null" if {"type": "null"} in choices else "")
