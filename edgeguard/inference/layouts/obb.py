"""Ultralytics oriented boxes: `yolov8` or `end2end` rows of cx, cy, w and h, then an angle in radians."""

from collections.abc import Sequence

import numpy as np

from edgeguard.inference.boxes import Array, Candidates
from edgeguard.inference.layouts.base import BoxLayout, Match, Signature
from edgeguard.inference.layouts.end2end import End2End
from edgeguard.inference.layouts.yolov8 import Yolov8
from edgeguard.inference.nms import suppress_oriented
from edgeguard.inference.preprocess import Placement
from edgeguard.modelspec import Row, Shape

_END2END_COLUMNS = 7
_CORNER_SIGNS = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)])


class Obb(BoxLayout):
    name = "obb"
    expects = "one output of (batch, 4 + classes + 1, anchors) or (batch, detections, 7)"

    def __init__(self, signature: Signature) -> None:
        super().__init__(signature)
        is_end2end = signature.table_shape[1] == _END2END_COLUMNS
        self._boxes = (
            End2End(signature, extras=1, centres=True) if is_end2end else Yolov8(signature, extras=1)
        )
        self.fixed_rows = self._boxes.fixed_rows

    @staticmethod
    def match(signature: Signature) -> Match:
        rows, columns = signature.table_shape
        if columns != _END2END_COLUMNS and (rows < 6 or columns not in signature.cell_counts(min_levels=1)):
            return Match.NO
        # The shape is also yolov8's, with one more class. Only turning a box needs a sine and a cosine.
        turns = signature.graph.has("Sin", "Cos") and not signature.has_labels_for(rows - 4)
        is_said = signature.task == "obb" or (
            not signature.task and (turns or signature.spec.layout == "obb")
        )
        return Match.DECLARED if is_said else Match.NO

    @staticmethod
    def class_count(signature: Signature) -> int | None:
        rows, columns = signature.table_shape
        return None if columns == _END2END_COLUMNS else rows - 5

    def candidates(self, outputs: Sequence[Array]) -> Candidates:
        found = self._boxes.candidates(outputs)
        if self._boxes.needs_nms:
            found = suppress_oriented(found, self.spec.iou_threshold)
        assert found.extras is not None
        first, second = found.corners[:, None, :2], found.corners[:, None, 2:]
        along, across = np.moveaxis((second - first) / 2 * _CORNER_SIGNS, 2, 0)
        cos, sin = np.cos(found.extras), np.sin(found.extras)
        turned = np.stack((along * cos - across * sin, along * sin + across * cos), axis=2)
        points = (first + second) / 2 + turned
        upright = np.concatenate((points.min(axis=1), points.max(axis=1)), axis=1)
        return found._replace(corners=upright, extras=points)

    def shapes(
        self, rows: Sequence[Row], extras: Array, outputs: Sequence[Array], placement: Placement
    ) -> list[Shape | None]:
        """The corners are not clipped to the frame, since that would bend the rectangle."""
        points = placement.to_frame(extras.reshape(-1, 4)).reshape(-1, 4, 2)
        one, other = points[:, 1] - points[:, 0], points[:, 3] - points[:, 0]
        areas = np.abs(one[:, 0] * other[:, 1] - one[:, 1] * other[:, 0])
        return [
            Shape([(x, y) for x, y in corners], area)
            for corners, area in zip(points.tolist(), areas.tolist(), strict=True)
        ]
