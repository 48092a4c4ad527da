"""What the `transformers` pipeline finds in a frame, and how close other detections are to that.

expected = pipeline_rows(frame)
agreement = compare(rows_from_result(message), expected)
"""

from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

import av

VIDEO = Path("/usr/share/doc/opencv-doc/examples/data/vtest.avi")
MODEL = "facebook/detr-resnet-50"
# Below any threshold in use, so that a detection near the threshold still has its counterpart.
REFERENCE_THRESHOLD = 0.05
CORNERS = ("xmin", "ymin", "xmax", "ymax")


def video_frames(every, count):
    with av.open(str(VIDEO)) as video:
        return [
            frame.to_ndarray(format="bgr24")
            for frame in islice(video.decode(video=0), 0, every * count, every)
        ]


@cache
def _pipeline(input_size):
    from transformers import AutoImageProcessor, pipeline

    resized = {"size": {"width": input_size[0], "height": input_size[1]}} if input_size else {}
    processor = AutoImageProcessor.from_pretrained(MODEL, **resized)
    made = pipeline("object-detection", model=MODEL, image_processor=processor, device="cpu")
    # It would cut corners down to whole pixels, and one pixel is up to a tenth of a distant person.
    made._get_bounding_box = lambda box: dict(zip(CORNERS, box.tolist(), strict=True))
    return made


def pipeline_rows(frame, input_size=None):
    """(x1, y1, x2, y2, score, label) for a BGR frame, down to a low score."""
    from PIL import Image

    height, width = frame.shape[:2]
    rows = []
    for found in _pipeline(input_size)(Image.fromarray(frame[..., ::-1]), threshold=REFERENCE_THRESHOLD):
        limits = dict(zip(CORNERS, (width, height) * 2, strict=True))
        corners = [min(max(found["box"][key], 0), limit) for key, limit in limits.items()]
        rows.append((*corners, found["score"], found["label"]))
    return rows


def rows_from_found(found, labels):
    return [(*row[:5], labels[row[5]]) for row in found.rows]


def rows_from_result(message):
    """The rows of a result message, as published over MQTT."""
    return [(*found["box"], found["score"], found["label"]) for found in message["detections"]]


@dataclass(frozen=True)
class Agreement:
    pairs: int
    min_iou: float
    max_score_difference: float


def compare(rows, expected, min_score=0.9):
    """Pair each detection of either side that reaches `min_score` with the other side's nearest of its label.

    One with no counterpart counts as an IoU of 0.
    """
    pairs = set()
    for index, row in enumerate(rows):
        if row[4] >= min_score:
            pairs.add((index, _nearest(row, expected)))
    for index, row in enumerate(expected):
        if row[4] >= min_score:
            pairs.add((_nearest(row, rows), index))
    if not pairs:
        raise ValueError(f"neither side has a detection that reaches {min_score}")
    if any(None in pair for pair in pairs):
        return Agreement(len(pairs), 0.0, 1.0)
    return Agreement(
        len(pairs),
        min(iou(rows[ours], expected[theirs]) for ours, theirs in pairs),
        max(abs(rows[ours][4] - expected[theirs][4]) for ours, theirs in pairs),
    )


def _nearest(row, others):
    same_label = [index for index, other in enumerate(others) if other[5] == row[5]]
    return max(same_label, key=lambda index: iou(row, others[index]), default=None)


def iou(a, b):
    overlap = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - overlap
    return overlap / union if union else 0.0
