"""Lays an anomaly model's heat map over a picture."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeguard.modelspec import HeatMap


def with_heat(frame: NDArray[np.uint8], heat: HeatMap | None) -> NDArray[np.uint8]:
    """The frame with a heat map laid over it, as a copy. With no map it is the frame itself."""
    if heat is None:
        return frame
    x1, y1, x2, y2 = heat.region
    levels = np.frombuffer(heat.levels, np.uint8).reshape(heat.height, heat.width)
    # Ordinary places stay untinted and the rest show through, so that a person can still judge the part.
    opacity = np.interp(levels, (96, 128, 255), (0, 0.35, 0.55)).astype(np.float32)
    size = (x2 - x1, y2 - y1)
    colours = cv2.resize(cv2.applyColorMap(np.minimum(levels, 191) + 64, cv2.COLORMAP_JET), size)
    weights = cv2.resize(opacity, size)
    image = frame.copy()
    image[y1:y2, x1:x2] = cv2.blendLinear(colours, frame[y1:y2, x1:x2], weights, 1 - weights)
    return image
