"""A kept picture's file: a JPEG of the bare frame, with any heat map in a comment for drawing later."""

import base64
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeguard.heat import with_heat
from edgeguard.modelspec import HeatMap

_QUALITY = 92
_COMMENT = b"\xff\xfe"
_HEAT_FORMAT = b"edgeguard heat 1 "


def encode(picture: NDArray[Any], heat: HeatMap | None) -> bytes:
    jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()
    if heat is None:
        return jpeg
    fields = heat._asdict() | {"levels": base64.b64encode(heat.levels).decode()}
    text = _HEAT_FORMAT + json.dumps(fields).encode()
    at = _after_first_segment(jpeg)
    return jpeg[:at] + _COMMENT + (len(text) + 2).to_bytes(2, "big") + text + jpeg[at:]


def load(path: Path) -> NDArray[Any] | None:
    """With its heat map drawn. None if the file is gone, or is no picture."""
    with suppress(OSError, ValueError, TypeError, KeyError, cv2.error):
        data = path.read_bytes()
        picture = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
        return None if picture is None else with_heat(np.asarray(picture, np.uint8), _heat_in(data))
    return None


def _heat_in(jpeg: bytes) -> HeatMap | None:
    at = _after_first_segment(jpeg)
    text = jpeg[at + 4 : at + 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")]
    if jpeg[at : at + 2] != _COMMENT or not text.startswith(_HEAT_FORMAT):
        return None
    fields = json.loads(text.removeprefix(_HEAT_FORMAT))
    return HeatMap(**fields | {"levels": base64.b64decode(fields["levels"])})


def _after_first_segment(jpeg: bytes) -> int:
    """JFIF's own segment has to come first."""
    return 4 + int.from_bytes(jpeg[4:6], "big")
