"""The three stages that the worker runs for any model."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from edgeguard.modelspec import Found, ModelInfo

Image = NDArray[np.uint8]

# One batch is being prepared while the one before it is inferred and decoded.
LANES = 2


class Detector(Protocol):
    """`prepare` runs on one thread and `infer` and `decode` on another, never on the same lane at once."""

    info: ModelInfo

    def prepare(self, lane: int, frames: Sequence[Image]) -> None:
        """Copy 1 to `info.batch` read-only BGR frames, of any sizes, into the lane's own buffers."""

    def infer(self, lane: int) -> Any:
        """Run the network on the lane."""

    def decode(self, lane: int, outputs: Any) -> list[Found]:
        """Give each frame's detections in its own pixels. Raises `ModelError` on NaN or nonsense."""


def detect(detector: Detector, frame: Image) -> Found:
    """All three stages on one frame."""
    detector.prepare(0, [frame])
    return detector.decode(0, detector.infer(0))[0]
