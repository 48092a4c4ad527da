"""Class-aware non-maximum suppression."""

import cv2
import numpy as np

from edgeguard.inference.boxes import Candidates

# OpenCV takes any two boxes without area for the same box, wherever they are.
MIN_SIDE_PX = 1e-3
# So many boxes are compared at once, which bounds the memory.
_BLOCK = 128


def suppress(candidates: Candidates, iou_threshold: float) -> Candidates:
    """Drop each box that overlaps a better one of its own class by more than the threshold.

    The rest come back best first.
    """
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


def suppress_oriented(candidates: Candidates, iou_threshold: float) -> Candidates:
    """For boxes that are turned by the angle in `extras`.

    Overlap is measured as in these models' training (ProbIoU): each box is taken as a Gaussian, and
    the overlap of two is one less their Hellinger distance.
    """
    ranked = candidates.strongest(len(candidates.scores))
    assert ranked.extras is not None
    corners, angles = ranked.corners, ranked.extras[:, 0]
    x, y = ((corners[:, :2] + corners[:, 2:]) / 2).T
    along, across = (np.maximum(corners[:, 2:] - corners[:, :2], MIN_SIDE_PX) ** 2 / 12).T
    cos, sin = np.cos(angles, dtype=np.float64), np.sin(angles, dtype=np.float64)
    spreads = (
        along * cos**2 + across * sin**2,
        along * sin**2 + across * cos**2,
        (along - across) * cos * sin,
    )
    kept = np.ones(len(x), bool)
    for start in range(0, len(x), _BLOCK):
        # Each pair is a box of this block and a better one of its class.
        ranks = np.arange(min(start + _BLOCK, len(x)))
        same_class = ranked.class_ids[ranks[start:], None] == ranked.class_ids[ranks]
        weaker, better = np.nonzero(same_class & (ranks[start:, None] > ranks))
        weaker += start
        xx, yy, xy = ((spread[weaker] + spread[better]) / 2 for spread in spreads)
        dx, dy = x[weaker] - x[better], y[weaker] - y[better]
        determinant = np.maximum(xx * yy - xy**2, 1e-30)
        apart = (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / determinant / 8
        sizes = (along[weaker] * across[weaker] * along[better] * across[better]) ** 0.25
        likeness = np.minimum(sizes / np.sqrt(determinant) * np.exp(-np.abs(apart)), 1)
        kept[weaker[1 - np.sqrt(1 - likeness) > iou_threshold]] = False
    return ranked.take(np.flatnonzero(kept))
