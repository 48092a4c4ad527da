"""Boxes on their way from a model's output to a frame's result."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeguard.modelspec import DEFAULT_SCORE_THRESHOLD, Found

Array = NDArray[Any]
Size = tuple[int, int]  # width, height


class Candidates(NamedTuple):
    """One frame's boxes that passed the score threshold."""

    corners: Array  # (n, 4): x1, y1, x2, y2
    scores: Array
    class_ids: Array
    truncated: bool = False

    def take(self, indices: Array) -> "Candidates":
        return Candidates(
            self.corners[indices], self.scores[indices], self.class_ids[indices], self.truncated
        )


def lowest_score(score_threshold: float | None, default: float = DEFAULT_SCORE_THRESHOLD) -> float:
    """A score of 0 never passes: fixed-size outputs fill their unused rows with it."""
    return max(default if score_threshold is None else score_threshold, 1e-30)


def corners_from_centres(boxes: Array) -> Array:
    centres, halves = boxes[:, :2], np.abs(boxes[:, 2:]) / 2
    return np.concatenate((centres - halves, centres + halves), axis=1, dtype=np.float64)


def best_first(candidates: Candidates, frame_size: Size, max_detections: int) -> Found:
    """Sort, cap and clip boxes that are in the frame's pixels."""
    order = np.argsort(-candidates.scores, kind="stable")
    corners, scores, class_ids, truncated = candidates.take(order[:max_detections])
    x1, y1, x2, y2 = np.minimum(np.maximum(corners, 0.0), frame_size * 2).T.tolist()
    rows = zip(x1, y1, x2, y2, np.minimum(scores, 1.0).tolist(), class_ids.tolist(), strict=True)
    return Found(list(rows), truncated or len(order) > max_detections)
