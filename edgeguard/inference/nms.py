"""Class-aware non-maximum suppression."""

import cv2
import numpy as np

from edgeguard.inference.boxes import Candidates

# OpenCV takes any two boxes without area for the same box, wherever they are.
MIN_SIDE_PX = 1e-3


def suppress(candidates: Candidates, iou_threshold: float) -> Candidates:
    """Drop each box that overlaps a better one of its own class by more than the threshold."""
    corners = candidates.corners
    if len(corners) < 2:
        return candidates
    # Each class is moved to a region of its own. NMSBoxesBatched does that too, but its
    # regions overlap once a box reaches past the top left corner.
    shifts = candidates.class_ids[:, None] * (corners.max() - corners.min() + 1)
    sides = np.maximum(corners[:, 2:] - corners[:, :2], MIN_SIDE_PX)
    rectangles = np.concatenate((corners[:, :2] + shifts, sides), axis=1)
    kept = cv2.dnn.NMSBoxes(rectangles, candidates.scores, 0.0, iou_threshold)  # type: ignore[arg-type]
    return candidates.take(np.asarray(kept, np.intp))
