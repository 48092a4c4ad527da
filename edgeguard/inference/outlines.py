"""Turns a mask into one polygon of bounded length."""

import cv2
import numpy as np

from edgeguard.inference.boxes import Array
from edgeguard.modelspec import Shape

MAX_POINTS = 100
_MAX_PARTS = 8


def shape_of_mask(mask: Array, left: float, top: float, step: float) -> Shape | None:
    """Each of the mask's cells is `step` frame pixels wide. The area counts cells, so it leaves out holes."""
    parts = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not parts:
        return None
    parts = sorted(parts, key=cv2.contourArea, reverse=True)[:_MAX_PARTS]
    simple, tolerance = parts, 0.5
    while sum(len(part) + 2 for part in simple) > MAX_POINTS:
        simple, tolerance = [cv2.approxPolyDP(part, tolerance, True) for part in parts], tolerance * 1.3
    outline = simple[0][:, 0]
    for part in simple[1:]:
        outline = _joined(outline, part[:, 0])
    points = outline * step + (left + (step - 1) / 2, top + (step - 1) / 2)
    polygon = [(x, y) for x, y in points.tolist()]
    # The outline of a dot or a thin line has too few corners for a polygon.
    return Shape(polygon + polygon[-1:] * (3 - len(polygon)), cv2.countNonZero(mask) * step**2)


def _joined(outline: Array, part: Array) -> Array:
    """Go out to the part where it is nearest, round it, and back the same way."""
    distances = np.abs(outline[:, None] - part).sum(axis=2)
    here, there = divmod(int(distances.argmin()), len(part))
    return np.concatenate((outline[: here + 1], part[there:], part[: there + 1], outline[here:]))
