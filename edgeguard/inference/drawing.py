"""Draw findings on a frame, for people to look at."""

import colorsys
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from edgeguard.heat import with_heat
from edgeguard.inference.detector import Image
from edgeguard.modelspec import Found, Region

FONT = cv2.FONT_HERSHEY_SIMPLEX
HUE_STEP = 0.618  # The golden ratio keeps neighbouring class ids far apart in colour.


def draw(
    frame: Image,
    found: Found,
    labels: Sequence[str] | None,
    region: Region | None = None,
    ignore: Iterable[Region] = (),
) -> Image:
    """A copy of the BGR frame with its findings, the region in white and the ignored areas in grey."""
    image = with_heat(frame, found.heat) if found.heat else frame.copy()
    height, width = image.shape[:2]
    thickness = max(1, round(max(height, width) / 640))
    font_scale = 0.45 * thickness
    for area, level in (*((each, 128) for each in ignore), (region, 255)):
        if area is not None:
            cv2.rectangle(image, area[:2], (area[2] - 1, area[3] - 1), (level,) * 3, thickness)
    for row, shape in zip(found.rows, found.shapes, strict=False):
        if shape is not None:
            cv2.polylines(image, [np.rint(shape.polygon).astype(np.int32)], True, _colour(row[5]), thickness)
    # The best row comes first, and is drawn last so that nothing covers it.
    for x1, y1, x2, y2, score, class_id in reversed(found.rows):
        colour = _colour(class_id)
        cv2.rectangle(image, (round(x1), round(y1)), (round(x2), round(y2)), colour, thickness)
        text = f"{_name(class_id, labels)} {score:.2f}"
        (text_width, text_height), descent = cv2.getTextSize(text, FONT, font_scale, 1)
        left = max(0, min(round(x1), width - text_width))
        top = round(y1) - text_height - descent
        if top < 0:
            top = min(round(y2), height - text_height - descent)
        cv2.rectangle(
            image, (left, top), (left + text_width, top + text_height + descent), colour, cv2.FILLED
        )
        cv2.putText(image, text, (left, top + text_height), FONT, font_scale, (0, 0, 0), 1, cv2.LINE_AA)
    return image


def _name(class_id: int, labels: Sequence[str] | None) -> str:
    # OpenCV 4 would draw a name that is not ASCII as question marks.
    if labels and class_id < len(labels) and labels[class_id].isascii():
        return labels[class_id]
    return f"class {class_id}"


def _colour(class_id: int) -> tuple[int, int, int]:
    red, green, blue = colorsys.hsv_to_rgb((0.33 + class_id * HUE_STEP) % 1, 0.7, 255)
    return round(blue), round(green), round(red)
