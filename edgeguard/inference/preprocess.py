"""Write frames into a model's input tensor, allocating nothing of a frame's size."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from edgeguard.inference.boxes import Array, Size
from edgeguard.inference.detector import Image

Fit = Literal["centred", "top_left", "masked", "stretched"]


@dataclass(frozen=True)
class Recipe:
    """How a family of models was shown its training pictures. The default is YOLO's."""

    fit: Fit = "centred"
    rgb: bool = True
    # Each channel becomes (level - mean) / deviation, with levels from 0 to 255.
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    deviation: tuple[float, float, float] = (255.0, 255.0, 255.0)
    padding: tuple[float, float, float] = (114.0, 114.0, 114.0)
    like_pillow: bool = False  # Which library resized them: Pillow or OpenCV.


class Placement(NamedTuple):
    """Where a frame lies in the input, in the input's pixels."""

    frame_size: Size
    left: int
    top: int
    width: int
    height: int

    def to_frame(self, corners: Array) -> Array:
        scale = (self.frame_size[0] / self.width, self.frame_size[1] / self.height)
        in_frame: Array = (corners - (self.left, self.top) * 2) * (scale * 2)
        return in_frame


@lru_cache(maxsize=256)
def place(frame_size: Size, input_size: Size, fit: Fit) -> Placement:
    if fit == "stretched":
        return Placement(frame_size, 0, 0, *input_size)
    scale = min(input_size[0] / frame_size[0], input_size[1] / frame_size[1])
    # YOLOX rounds down; the others round to the nearest pixel.
    whole = int if fit == "top_left" else round
    width, height = (max(1, whole(side * scale)) for side in frame_size)
    if fit == "centred":
        return Placement(
            frame_size, (input_size[0] - width) // 2, (input_size[1] - height) // 2, width, height
        )
    return Placement(frame_size, 0, 0, width, height)


class Canvas:
    """One lane's input tensor, and the scratch space for filling it."""

    def __init__(self, tensor: Array, mask: Array | None, recipe: Recipe) -> None:
        batch, channels, height, width = tensor.shape
        self._tensor, self._mask, self._recipe = tensor, mask, recipe
        self._size = (width, height)
        self._resized = np.empty(height * width * 3, np.uint8)
        self._planes = np.empty(height * width * channels, np.uint8)
        self._regions: list[tuple[int, ...] | None] = [None] * batch
        mean, deviation = np.array(recipe.mean)[:, None], np.array(recipe.deviation)[:, None]
        self._half_tables = ((np.arange(256) - mean) / deviation).astype(np.float16).view(np.uint16)
        self._padding = ((np.array(recipe.padding)[:, None] - mean) / deviation)[:channels, :, None]

    def paint(self, slot: int, frame: Image) -> Placement:
        placement = place((frame.shape[1], frame.shape[0]), self._size, self._recipe.fit)
        left, top, width, height = region = placement[1:]
        if self._regions[slot] != region:
            self._pad(slot, placement)
            self._regions[slot] = region
        target = self._tensor[slot, :, top : top + height, left : left + width]
        self._normalise(self._split(self._resize(frame, width, height)), target)
        return placement

    def _resize(self, frame: Image, width: int, height: int) -> Array:
        if frame.shape[:2] == (height, width):
            return frame
        resized = self._resized[: height * width * 3].reshape(height, width, 3)
        method = cv2.INTER_LINEAR
        if self._recipe.like_pillow:
            # Pillow averages when it shrinks, and rounds without INTER_LINEAR's slight darkening.
            method = cv2.INTER_AREA if width < frame.shape[1] else cv2.INTER_LINEAR_EXACT
        cv2.resize(frame, (width, height), resized, interpolation=method)
        return resized

    def _split(self, picture: Array) -> Array:
        shape = (self._tensor.shape[1], *picture.shape[:2])
        planes = self._planes[: math.prod(shape)].reshape(shape)
        if len(planes) == 1:
            cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY, planes[0])
        else:
            cv2.split(picture, list(planes[::-1] if self._recipe.rgb else planes))
        return planes

    def _normalise(self, planes: Array, target: Array) -> None:
        for channel, (plane, out) in enumerate(zip(planes, target, strict=True)):
            if out.dtype == np.float16:
                # Arithmetic in float16 is slow, so the 256 answers are looked up as raw bits.
                cv2.LUT(plane, self._half_tables[channel], out.view(np.uint16))
                continue
            # Widens and scales in one pass. The second weight is what float32 drops from the first:
            # with it the result has the same bits as the training code's division.
            gain = 1 / self._recipe.deviation[channel]
            rounded, offset = float(np.float32(gain)), -self._recipe.mean[channel] * gain
            cv2.addWeighted(plane, rounded, plane, gain - rounded, offset, out, cv2.CV_32F)

    def _pad(self, slot: int, placement: Placement) -> None:
        """Only the margins, so that cameras of different shapes can take turns cheaply."""
        left, top = placement.left, placement.top
        right, bottom = left + placement.width, top + placement.height
        image = self._tensor[slot]
        for margin in (image[:, :top], image[:, bottom:], image[:, :, :left], image[:, :, right:]):
            margin[:] = self._padding.astype(image.dtype)
        if self._mask is not None:
            mask = self._mask[slot]
            rows = math.ceil(bottom * mask.shape[0] / self._size[1])
            columns = math.ceil(right * mask.shape[1] / self._size[0])
            mask[:] = 0
            mask[:rows, :columns] = 1
