"""The one place where a model's findings become a frame's verdict. Pure."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from edgeguard.config.camera import CameraConfig
from edgeguard.modelspec import Found


class Verdict(NamedTuple):
    result: Literal["clear", "detected"]
    failed_rules: tuple[str, ...] = ()
    # What made the frame fail, the strongest first. A score alone has neither.
    labels: tuple[str, ...] = ()
    class_id: int | None = None


def label_of(class_id: int, labels: Sequence[str] | None) -> str:
    return labels[class_id] if labels and class_id < len(labels) else str(class_id)


def judge(found: Found, labels: Sequence[str] | None, camera: CameraConfig) -> Verdict:
    if not found.rows:
        return Verdict("clear")
    names = dict.fromkeys(label_of(row[5], labels) for row in found.rows)
    return Verdict("detected", labels=tuple(names), class_id=found.rows[0][5])
