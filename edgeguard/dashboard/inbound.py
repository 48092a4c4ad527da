"""What the dashboard takes from a message. Anyone may have sent it, so every field has a type and a bound.

These are looser than `reporting.messages` on purpose: a fleet runs several versions at once.
"""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from edgeguard.events import Severity
from edgeguard.reporting.codes import State

MAX_MESSAGE_BYTES = 64 * 2**10
MAX_REPLY_BYTES = 4 * 2**20
_MAX_DATA_CHARACTERS = 4000


def _cut_to(length: int) -> Callable[[str], str]:
    def cut(text: str) -> str:
        text = text if len(text) <= length else f"{text[: length - 1]}…"
        # A right-to-left override could make a sentence read as another.
        return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)

    return cut


def _small(data: dict[str, Any]) -> dict[str, Any]:
    size = len(json.dumps(data, allow_nan=False, ensure_ascii=False))
    return data if size <= _MAX_DATA_CHARACTERS else {"left_out": f"{size} characters of evidence"}


Name = Annotated[str, AfterValidator(_cut_to(100))]
Sentence = Annotated[str, AfterValidator(_cut_to(500))]
Sentences = Annotated[list[Sentence], AfterValidator(lambda sentences: sentences[:8])]
Names = Annotated[list[Name], Field(max_length=64)]
Amount = Annotated[float, Field(ge=0, le=1e15, allow_inf_nan=False, strict=True)]
Count = Annotated[int, Field(ge=0, le=10**15, strict=True)]
Coordinate = Annotated[float, Field(ge=-1e6, le=1e6, allow_inf_nan=False)]


class Camera(BaseModel):
    state: Name
    reason: Name | None = None


class Status(BaseModel):
    state: State
    ts: Name | None = None
    reason: Name | None = None
    message: Sentence = ""
    cameras: dict[Name, Camera] = Field({}, max_length=64)
    model: Name | None = None
    models: Names = []
    rung: Count | None = None
    provider: Name | None = None
    commands: Names = []
    anomalies: Sentences = []
    notes: Sentences = []
    product: Name | None = None
    version: Name | None = None
    clock_synced: bool | None = None


class Metrics(BaseModel):
    run_id: Name | None = None
    window_s: Amount = 0
    frames_inspected: Count
    frames_missed: Count
    frames_by_lighter_model: Count | None = None
    latency_p50_ms: Amount | None = None
    latency_p95_ms: Amount | None = None
    latency_p99_ms: Amount | None = None
    latency_limit_ms: Amount | None = None
    captured_fps: Amount | None = None
    inspected_fps: Amount | None = None
    rss_bytes: Amount | None = None
    rss_limit_bytes: Amount | None = None
    gpu_percent: Amount | None = None
    temp_c: Coordinate | None = None


class Event(BaseModel):
    id: Name
    ts: datetime
    kind: Name
    severity: Severity
    message: Sentence
    clock_synced: bool | None = None
    data: Annotated[dict[str, Any], AfterValidator(_small)] = {}


class Growth(BaseModel):
    """The evidence of an `exhaustion` anomaly about the worker's memory."""

    rate_bytes_per_hour: Annotated[Amount, Field(ge=1)]
    limit_bytes: Amount | None = None


class Box(BaseModel):
    label: Name
    score: Amount
    box: tuple[Coordinate, Coordinate, Coordinate, Coordinate]


class Snapshot(BaseModel):
    camera: Name
    seq: Count | None = None
    width: int = Field(ge=1, le=16_384)
    height: int = Field(ge=1, le=16_384)
    jpeg_base64: str = Field(pattern=r"^/9j/[A-Za-z0-9+/]*={0,2}$")
    detections: Annotated[list[Box], AfterValidator(lambda boxes: boxes[:300])] | None = None


class Reply(BaseModel):
    id: Name | None
    ok: bool
    message: Sentence = ""
    data: dict[str, Any] | None = None


def small_data(reply: Reply) -> dict[str, Any]:
    return _small(reply.data or {})
