"""Brings whatever a camera gives to 8 bits and the pinned size."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeguard.ipc.slots import Slots
from edgeguard.pixels import Grey, Picture, RawPicture

# 1920x1088 is 1080p as some encoders pad it.
_ASPECT_TOLERANCE = 0.01
_MOST_ENLARGEMENT = 4
# Sensors have 10, 12 or 14 bits. Only a level above all those shows that the 16 bits are filled.
_SENSOR_BITS = (10, 12, 14)


def size_of(image: object) -> tuple[int, int] | None:
    """Width and height, or None for what is not a picture."""
    if isinstance(image, RawPicture):
        return image.shape[1], image.shape[0]
    if not isinstance(image, np.ndarray) or image.dtype not in (np.uint8, np.uint16) or image.size == 0:
        return None
    if image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4)):
        return image.shape[1], image.shape[0]
    return None


def is_same_view(size: tuple[int, int], pinned: tuple[int, int], *, may_enlarge: bool) -> bool:
    """Another aspect ratio is another view of the part, and a smaller picture has lost its finest defects."""
    is_same_shape = abs(size[0] * pinned[1] / (size[1] * pinned[0]) - 1) <= _ASPECT_TOLERANCE
    return is_same_shape and size[0] * (_MOST_ENLARGEMENT if may_enlarge else 1) >= pinned[0]


class Fitter:
    def __init__(self, bit_depth: int) -> None:
        self._shift = bit_depth - 8
        self._buffers: dict[str, NDArray[Any]] = {}

    def store(self, image: Picture, slots: Slots, slot: int) -> Picture:
        """As it is, if it has the ring's size. BGRx loses its fourth byte, which is cheaper than a copy."""
        if image.shape[:2] == slots.bgr(slot).shape[:2]:
            if isinstance(image, RawPicture):
                return slots.put(slot, image)
            if image.shape[2:] in ((), (1,)):
                return slots.put(slot, Grey([self.in_8_bits(np.atleast_3d(image)[:, :, 0])]))
        self.fit(image, picture := slots.take_bgr(slot))
        return picture

    def fit(self, picture: Picture, out: NDArray[np.uint8]) -> None:
        image = np.atleast_3d(np.asarray(picture))
        if image.shape[:2] != out.shape[:2]:
            scaled = self._buffer("scaled", (*out.shape[:2], image.shape[2]), image.dtype)
            cv2.resize(image, (out.shape[1], out.shape[0]), dst=scaled, interpolation=cv2.INTER_LINEAR)
            image = scaled
        image = self.in_8_bits(image)
        if image.shape[2] == 3:
            out[:] = image
        else:
            cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if image.shape[2] == 1 else cv2.COLOR_BGRA2BGR, out)

    def in_8_bits(self, image: NDArray[Any]) -> NDArray[Any]:
        if image.dtype == np.uint8:
            return image
        shifted = np.right_shift(image, self._shift, out=self._buffer("shifted", image.shape, np.uint16))
        narrowed = self._buffer("narrowed", image.shape, np.uint8)
        cv2.convertScaleAbs(shifted, narrowed)  # It clips.
        return narrowed

    def _buffer(self, use: str, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        buffer = self._buffers.get(use)
        if buffer is None or buffer.shape != shape or buffer.dtype != dtype:
            buffer = self._buffers[use] = np.empty(shape, dtype)
        return buffer


def depth_problem(image: object, bit_depth: int | None) -> str | None:
    """Why the picture must not be judged: it would be nearly black, or clipped to white.

    `bit_depth` is None where the config does not state it.
    """
    if not isinstance(image, np.ndarray) or image.dtype != np.uint16 or bit_depth == 16:
        return None
    highest = int(np.atleast_3d(image)[:, :, :3].max())
    if bit_depth is not None:
        is_over = highest >> bit_depth
        return (
            f"it has the level {highest}, which is too high for `bit_depth = {bit_depth}`"
            if is_over
            else None
        )
    if not (fitting := [bits for bits in _SENSOR_BITS if not highest >> bits]):
        return None
    return (
        f"it has 16 bits a pixel but no level above {highest}, so set `bit_depth` to the sensor's: "
        f"probably {fitting[0]}, or 16 if the picture is only dark"
    )


def top_byte(image: NDArray[np.uint16], bits: int) -> NDArray[np.uint8]:
    """For a source whose format states its bits. `bit_depth` then has nothing left to act on."""
    return np.asarray(np.minimum(image >> (bits - 8), 255), np.uint8)
