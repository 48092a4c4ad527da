"""What every output layout provides, and the checks that they share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np

from edgeguard.errors import ModelError
from edgeguard.inference.boxes import Array, Candidates, Size, lowest_score
from edgeguard.inference.preprocess import Placement, Recipe
from edgeguard.modelspec import ModelSpec

STRIDES = (4, 8, 16, 32, 64)
# Quantised and half-precision sigmoids overshoot a little.
SCORE_SLACK = 0.01
# NMS is quadratic, so a model gone wild must not hand it every anchor.
MIN_CANDIDATE_CAP = 3000


class Match(IntEnum):
    """How strongly a file suggests a layout."""

    NO = 0
    POSSIBLE = 1
    USUAL = 2
    COUNT = 3  # The number of boxes is just what this layout gives at this input size.
    DECLARED = 4  # By the outputs' names or the metadata.


@dataclass(frozen=True)
class Signature:
    """What a file and one trial run show."""

    input_names: frozenset[str]
    outputs: Mapping[str, Array]
    input_size: Size
    metadata: Mapping[str, str]
    labels: tuple[str, ...] | None

    @property
    def table_name(self) -> str | None:
        """The one (batch, rows, columns) output of a YOLO. Older YOLOv5 files add their raw 5-D heads."""
        names = [name for name, output in self.outputs.items() if output.ndim != 5]
        if len(names) != 1:
            return None
        output = self.outputs[names[0]]
        return names[0] if output.ndim == 3 and output.dtype in (np.float32, np.float16) else None

    @property
    def table_shape(self) -> tuple[int, ...]:
        return self.outputs[self.table_name].shape[1:] if self.table_name else (0, 0)

    def has_labels_for(self, classes: int) -> bool:
        return self.labels is not None and len(self.labels) == classes

    def cells(self, strides: Sequence[int]) -> int:
        width, height = self.input_size
        return sum(math.ceil(width / stride) * math.ceil(height / stride) for stride in strides)

    def cell_counts(self, min_levels: int) -> set[int]:
        """The number of grid cells for each run of neighbouring strides."""
        ends = range(len(STRIDES) + 1)
        return {self.cells(STRIDES[first:last]) for first in ends for last in ends[first + min_levels :]}


class Layout(ABC):
    """Decodes one model's outputs. An instance keeps scratch space, so it serves one thread."""

    name: ClassVar[str]
    expects: ClassVar[str]
    needs_nms: ClassVar[bool] = False
    # False where the number of rows may depend on the picture.
    fixed_rows: ClassVar[bool] = True
    recipe = Recipe()

    def __init__(self, signature: Signature, spec: ModelSpec) -> None:
        self.output_names: tuple[str, ...] = (signature.table_name or "",)
        self.threshold = lowest_score(spec.score_threshold)
        self._candidate_cap = max(MIN_CANDIDATE_CAP, 10 * spec.max_detections)

    @staticmethod
    @abstractmethod
    def match(signature: Signature) -> Match: ...

    @staticmethod
    def class_count(signature: Signature) -> int | None:
        """None where the outputs hold class ids, not a score for each class."""
        return None

    @abstractmethod
    def candidates(self, outputs: Sequence[Array]) -> Candidates:
        """The boxes that pass the threshold, from one frame's part of `output_names`."""

    def to_frame(self, corners: Array, placement: Placement) -> Array:
        return placement.to_frame(corners)

    def passing(self, scores: Array) -> tuple[Array, bool]:
        """The indices of the scores that pass, and whether the weakest had to be left out."""
        indices = np.flatnonzero(scores >= self.threshold)
        if len(indices) <= self._candidate_cap:
            return indices, False
        return indices[np.argsort(-scores[indices], kind="stable")[: self._candidate_cap]], True


def require_finite(*values: float) -> None:
    """Give it an array's minimum and maximum: NaN spreads to both, and finding them allocates nothing."""
    if not all(map(math.isfinite, values)):
        raise ModelError("its output holds NaN or infinity")


def require_scores(lowest: float, highest: float) -> None:
    require_finite(lowest, highest)
    if lowest < -SCORE_SLACK or highest > 1 + SCORE_SLACK:
        raise ModelError(
            f"its scores run from {lowest:.4g} to {highest:.4g}, not from 0 to 1: "
            "the layout is wrong, or this is not a plain detector",
            "layout",
        )
