"""A frame, its outcome, and the result message that tells it."""

import math
import uuid
from dataclasses import dataclass, field

from pydantic_core import to_json

from edgeguard.config.camera import CameraConfig
from edgeguard.core.rules import Verdict, label_of
from edgeguard.ipc.folder_messages import ImageFile
from edgeguard.messages.line import iso_utc
from edgeguard.modelspec import Found
from edgeguard.types import MissReason


@dataclass(frozen=True)
class RunIdentity:
    device: str
    product: str | None
    config_revision: str
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])


# Outcomes are often compared with reasons, which `eq` would make slow.
@dataclass(slots=True, eq=False)
class Inspection:
    model: str
    labels: tuple[str, ...] | None
    found: Found
    verdict: Verdict
    latency_ms: float
    lighter: bool = False


@dataclass(slots=True, eq=False)
class Frame:
    camera: str
    seq: int
    captured_s: float | None  # monotonic; None for a frame that never arrived
    frame_id: int | None = None
    name: str | None = None
    outcome: Inspection | MissReason | None = None
    # The product and revision under which the frame was admitted.
    run: RunIdentity | None = None
    # It is made once, so that every copy of it is the same.
    message: str | None = None
    # What the camera's process made of the picture.
    fault: MissReason | None = None
    is_checked: bool = False
    has_moved: bool = False
    # A long gap is one record, which has the seq of its last frame.
    frames: int = 1
    # A part's verdict depends on it, so no model may skip it.
    is_picked: bool = False
    # Set if the camera's timestamps show that it came later than usual.
    delay_s: float | None = None
    # The time of the trigger for which edgeguard fired the camera.
    trigger_s: float | None = None
    settings: CameraConfig | None = None
    at_s: float = 0.0  # When it was captured; an estimate for a frame that never arrived.
    # After this time it is too old to inspect.
    start_by_s: float = math.inf
    ring_fd: int = -1
    slot: int | None = None
    is_blank: bool = False
    # The workers that died or hung on it.
    kills: int = 0
    # The file in a watched folder that it was read from.
    image: ImageFile | None = None
    # Its result waits for the journal.
    is_held: bool = False
    # The parts that have taken it, and whose records are not on the disk yet.
    open_records: int = 0
    # When it got its outcome, on both clocks.
    finished_s: float = 0.0
    finished_unix_s: float = 0.0

    @property
    def result_id(self) -> str:
        assert self.run is not None
        return f"{self.run.run_id}/{self.camera}/{self.seq}"


def result_json(frame: Frame) -> str:
    """A `Result`. To build that model and write it out would take three times as long, for every frame."""
    if frame.message is not None:
        return frame.message
    run, now_unix_s = frame.run, frame.finished_unix_s
    assert run is not None
    age_s = None if frame.captured_s is None else frame.finished_s - frame.captured_s
    inspection = frame.outcome if isinstance(frame.outcome, Inspection) else None
    fields = {
        "device": run.device,
        "ts": iso_utc(now_unix_s),
        "result": inspection.verdict.result if inspection else "not_inspected",
        "reason": None if inspection else frame.outcome,
        "camera": frame.camera,
        "run_id": run.run_id,
        "seq": frame.seq,
        "camera_frame_id": frame.frame_id,
        "frame_name": frame.name,
        "captured_ts": None if age_s is None else iso_utc(now_unix_s - age_s),
        "model": inspection.model if inspection else None,
        "product": run.product,
        "config_revision": run.config_revision,
        "latency_ms": round(inspection.latency_ms, 3) if inspection else None,
        "age_ms": None if age_s is None else round(age_s * 1000, 3),
        "truncated": inspection.found.truncated if inspection else False,
        "detections": detections_of(inspection) if inspection else (),
        "score": score_of(inspection) if inspection else None,
        "failed_rules": inspection.verdict.failed_rules if inspection else (),
    }
    # The fallback is for one of numpy's numbers.
    frame.message = to_json(fields, inf_nan_mode="null", fallback=lambda each: each.item()).decode()
    return frame.message


def score_of(inspection: Inspection) -> float | None:
    return None if inspection.found.score is None else round(inspection.found.score, 4)


def detections_of(inspection: Inspection) -> list[dict[str, object]]:
    """All findings but those in the camera's `ignore` areas."""
    found, detections = inspection.found, []
    for index, (x1, y1, x2, y2, score, class_id) in enumerate(found.rows):
        if index in inspection.verdict.ignored:
            continue
        detection: dict[str, object] = {
            "label": label_of(class_id, inspection.labels),
            "class_id": class_id,
            "score": round(score, 4),
            "box": (round(x1, 1), round(y1, 1), round(x2, 1), round(y2, 1)),
        }
        if found.shapes and (shape := found.shapes[index]) is not None:
            detection["polygon"] = [(round(x, 1), round(y, 1)) for x, y in shape.polygon]
            detection["area"] = round(shape.area, 1)
        detections.append(detection)
    return detections
