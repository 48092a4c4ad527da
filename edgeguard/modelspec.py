"""What the supervisor and a worker both know about a model. Plain data, so that a worker starts fast."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

LayoutName = Literal["auto", "yolov5", "yolov8", "end2end", "yolox", "detr", "rtdetr"]
ProviderName = Literal["auto", "tensorrt", "cuda", "cpu"]

# x1, y1, x2, y2, in the frame's pixels
Region = tuple[int, int, int, int]
# x1, y1, x2, y2, score, class_id
Row = tuple[float, float, float, float, float, int]


@dataclass(frozen=True)
class ModelSpec:
    """One rung of the ladder, with paths resolved."""

    name: str
    path: Path | None = None
    detector: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    layout: LayoutName = "auto"
    score_threshold: float = 0.25
    iou_threshold: float = 0.7
    max_detections: int = 300
    labels: Path | tuple[str, ...] | None = None
    input_size: tuple[int, int] | None = None  # width, height
    batch: int = 1
    precision: Literal["file", "fp16"] = "file"
    provider: ProviderName = "auto"
    threads: int | None = None
    engine_cache_dir: Path | None = None


@dataclass(frozen=True)
class ModelInfo:
    """What loading a model showed. A plug-in leaves most of it unknown."""

    labels: tuple[str, ...] | None = None
    provider: str | None = None
    layout: str | None = None
    input_size: tuple[int, int] | None = None
    batch: int = 1
    # Why the provider in use is not the best one that is installed.
    fallback: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Found:
    """One frame's detections, best first: finite, and inside the frame."""

    rows: list[Row]
    truncated: bool = False


@dataclass(frozen=True)
class ModelPin:
    """What the lock file demands of a rung before it may inspect a frame."""

    sha256: str | None = None
    input_size: tuple[int, int] | None = None
    test_answer: tuple[tuple[float, ...], ...] | None = None
