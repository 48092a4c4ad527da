"""Draws a record's findings on a copy of its picture."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from edgeguard.capture import kept_pictures
from edgeguard.errors import UserError
from edgeguard.inference.drawing import draw
from edgeguard.modelspec import Found, Row, Shape


def draw_into(
    folder: Path, path: Path, part_id: str | None, detections: Sequence[Mapping[str, Any]]
) -> Path | None:
    """The copy's path. None if the picture is no longer kept."""
    if (picture := kept_pictures.load(path)) is None:
        return None
    labels = list(dict.fromkeys(each["label"] for each in detections))
    rows: list[Row] = []
    for each in detections:
        x1, y1, x2, y2 = each["box"]
        rows.append((x1, y1, x2, y2, each["score"], labels.index(each["label"])))
    shapes = [Shape(each["polygon"], each["area"]) if "polygon" in each else None for each in detections]
    # An id comes from outside, so it may hold "/" or be too long for a file's name.
    prefix = re.sub(r"[^\w-]", "_", f"{part_id[:32]}-") if part_id else ""
    copy = folder.absolute() / f"{prefix}{path.stem}-drawn.jpg"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(kept_pictures.encode(draw(picture, Found(rows, shapes=shapes), labels), None))
    except OSError as error:
        raise UserError(f"{copy} cannot be written: {error.strerror}") from None
    return copy
