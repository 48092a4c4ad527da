"""The message that tells one frame's result."""

from typing import Literal

from pydantic import BaseModel, Field

from edgeguard.reporting.codes import MissReason
from edgeguard.reporting.messages import Message


class Detection(BaseModel):
    label: str
    class_id: int
    score: float
    box: tuple[float, float, float, float]


class Result(Message):
    result: Literal["clear", "detected", "not_inspected"] = Field(description="Only `clear` is a good part.")
    reason: MissReason | None = Field(description="Why the frame was not inspected.")
    camera: str
    run_id: str
    seq: int = Field(description="Counts this camera's frames from 0, without gap or repeat in a run.")
    camera_frame_id: int | None = Field(description="The camera's own count, if it has one.")
    frame_name: str | None = Field(description="An image's file name, or what a camera plug-in gave.")
    captured_ts: str | None = Field(description="Null for a frame that never arrived.")
    model: str | None
    product: str | None
    config_revision: str
    latency_ms: float | None
    age_ms: float | None
    truncated: bool = Field(description="There were more than `max_detections`.")
    detections: list[Detection] = Field(
        description="Each `label`, `class_id`, `score` and `box`: `[x1, y1, x2, y2]` in pinned pixels."
    )
