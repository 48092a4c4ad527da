"""Boxes on their way from a model's output to a frame's result."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeguard.modelspec import DEFAULT_SCORE_THRESHOLD, Found, HeatMap, Row

Array = NDArray[Any]
Size = tuple[int, int]  # width, height

# A heat map travels with every result, so it is kept small.
HEAT_SIDE = 64


class Candidates(NamedTuple):
    """One frame's boxes that passed the score threshold."""

    corners: Array  # (n, 4): x1, y1, x2, y2
    scores: Array
    class_ids: Array
    truncated: bool = False
    extras: Array | None = None  # For each box, what its shape is made from.

    def take(self, indices: Array) -> "Candidates":
        extras = None if self.extras is None else self.extras[indices]
        return Candidates(
            self.corners.take(indices, axis=0),
            self.scores[indices],
            self.class_ids[indices],
            self.truncated,
            extras,
        )

    def strongest(self, count: int) -> "Candidates":
        best = self.take(np.argsort(-self.scores, kind="stable")[:count])
        return best._replace(truncated=True) if len(self.scores) > count else best


def lowest_score(score_threshold: float | None, default: float = DEFAULT_SCORE_THRESHOLD) -> float:
    """A score of 0 never passes: fixed-size outputs fill their unused rows with it."""
    return max(default if score_threshold is None else score_threshold, 1e-30)


def corners_from_centres(boxes: Array) -> Array:
    centres, halves = boxes[:, :2], np.abs(boxes[:, 2:]) / 2
    return np.concatenate((centres - halves, centres + halves), axis=1, dtype=np.float64)


def best_first(candidates: Candidates, frame_size: Size, max_detections: int) -> Found:
    """Sort, cap and clip boxes that are in the frame's pixels."""
    best = candidates.strongest(max_detections)
    return Found(rows_of(best, frame_size), best.truncated)


def rows_of(candidates: Candidates, frame_size: Size) -> list[Row]:
    x1, y1, x2, y2 = np.minimum(np.maximum(candidates.corners, 0.0), frame_size * 2).T.tolist()
    scores = np.minimum(candidates.scores, 1.0).tolist()
    return list(zip(x1, y1, x2, y2, scores, candidates.class_ids.tolist(), strict=True))


def heat_map(levels: Array, frame_size: Size) -> HeatMap:
    """From levels between 0 and 1. Each cell keeps the highest under it, so that a small peak survives."""
    for axis in (0, 1):
        if (side := levels.shape[axis]) > HEAT_SIDE:
            levels = np.maximum.reduceat(levels, np.arange(HEAT_SIDE) * side // HEAT_SIDE, axis)
    cells = np.clip(levels * 256, 0, 255).astype(np.uint8)
    return HeatMap((0, 0, *frame_size), cells.shape[1], cells.shape[0], cells.tobytes())
