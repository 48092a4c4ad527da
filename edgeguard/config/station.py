"""The `[station]` and `[plc]` tables."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from edgeguard.config.fields import AnyCase, Seconds, Table
from edgeguard.units import parse_duration_s


def _offset_s(value: object) -> float:
    text = str(value).strip()
    if re.fullmatch(r"[-+]?0+(\.0+)?\s*[A-Za-z]*", text):
        return 0.0
    return -parse_duration_s(text[1:]) if text.startswith("-") else parse_duration_s(text.removeprefix("+"))


def _window_s(value: object) -> tuple[float, float]:
    if not isinstance(value, list) or len(value) != 2:
        raise ValueError('should be two times, such as ["-10ms", "80ms"]')
    from_s, to_s = map(_offset_s, value)
    if from_s >= to_s:
        raise ValueError("the first time should be before the second")
    return from_s, to_s


TriggerWindow = Annotated[
    tuple[float, float],
    BeforeValidator(_window_s),
    WithJsonSchema({"type": "array", "x-written-as": "two durations"}),
]


class StationConfig(Table):
    parts_by: Annotated[Literal["name", "trigger", "frame"], AnyCase] = Field(
        description="How frames become parts."
    )
    cameras: list[str] | None = Field(None, description="The cameras that see each part. Default: all.")
    deadline_s: Seconds | None = Field(
        None, alias="deadline", description="From the trigger, or from the part's first frame."
    )


class PlcConfig(Table):
    modbus: str = Field(description="Where the Modbus TCP server listens, as `HOST:PORT`.")
