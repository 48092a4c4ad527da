"""Draw detections on a frame, for people to look at."""

import colorsys
from collections.abc import Iterable, Sequence

import cv2

from edgeguard.inference.detector import Image
from edgeguard.modelspec import Row

FONT = cv2.FONT_HERSHEY_SIMPLEX
HUE_STEP = 0.618  # The golden ratio keeps neighbouring class ids far apart in colour.


def draw(frame: Image, rows: Iterable[Row], labels: Sequence[str] | None) -> Image:
    """A copy of the BGR frame with a box and a caption for each row."""
    image = frame.copy()
    height, width = image.shape[:2]
    thickness = max(1, round(max(height, width) / 640))
    font_scale = 0.45 * thickness
    # The best row comes first, and is drawn last so that nothing covers it.
    for x1, y1, x2, y2, score, class_id in reversed(list(rows)):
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
