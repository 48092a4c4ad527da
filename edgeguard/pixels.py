"""A picture as its camera gave it: YUV, grey or Bayer. It becomes BGR late, and only as far as it is needed.

It has the shape of the BGR picture that it stands for, and is cropped like one. `np.asarray` converts it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeguard.modelspec import Region

Plane = NDArray[Any]
Size = tuple[int, int]

# Red's and blue's shares of the luma, by the numbers of ITU-T H.273, which FFmpeg uses too.
BT709, FCC, BT601, SMPTE240M, BT2020 = 1, 4, 6, 7, 9
_WEIGHTS = {
    BT709: (0.2126, 0.0722),
    FCC: (0.30, 0.11),
    BT601: (0.299, 0.114),
    SMPTE240M: (0.212, 0.087),
    BT2020: (0.2627, 0.0593),
}
# So many rows are converted at once, which keeps them in the processor's cache.
_BAND_ROWS = 128
# By the first row's colours. OpenCV names a pattern by its second row.
BAYER_RG, BAYER_BG = cv2.COLOR_BayerBG2BGR, cv2.COLOR_BayerRG2BGR
BAYER_GR, BAYER_GB = cv2.COLOR_BayerGB2BGR, cv2.COLOR_BayerGR2BGR


class RawPicture(ABC):
    """The first plane has a level for each pixel. `coding` is what else it takes to read the planes."""

    def __init__(self, planes: list[Plane], *coding: int, window: Region | None = None) -> None:
        self.planes, self.coding = planes, coding
        x1, y1, x2, y2 = self._window = window or (0, 0, planes[0].shape[1], planes[0].shape[0])
        self.shape, self.size = (y2 - y1, x2 - x1, 3), (y2 - y1) * (x2 - x1) * 3

    def __getitem__(self, part: tuple[slice, slice]) -> "RawPicture":
        x1, y1, x2, y2 = self._window
        rows, columns = range(y1, y2)[part[0]], range(x1, x2)[part[1]]
        window = (columns.start, rows.start, columns.stop, rows.stop)
        return type(self)(self.planes, *self.coding, window=window)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Plane:
        return self.copy()

    @abstractmethod
    def copy(self) -> Plane:
        """In BGR, and in memory of its own."""

    def resized(self, size: Size, method: int) -> Sequence[Plane]:
        """Blue, green and red, or one plane if it has no colour."""
        return cv2.split(resize(self.copy(), size, method))

    def grey(self, size: Size) -> Plane:
        """As if it had been converted to BGR, sampled, and made grey."""
        planes = self.resized(size, cv2.INTER_LINEAR)
        return planes[0] if len(planes) == 1 else cv2.cvtColor(cv2.merge(planes), cv2.COLOR_BGR2GRAY)

    @property
    def levels(self) -> Plane:
        x1, y1, x2, y2 = self._window
        return self.planes[0][y1:y2, x1:x2]

    def sample(self, step: int) -> Plane:
        """Scattered levels from 0 to 255. Each lies between its pixel's darkest and brightest colours."""
        return self.levels[step // 4 :: step, step // 4 :: step].copy()

    def _widened(self, margin: int) -> tuple[Region, tuple[slice, slice]]:
        """A window that begins on even pixels, and where the true one lies in it."""
        (x1, y1, x2, y2), (height, width) = self._window, self.planes[0].shape
        left, top = max(0, x1 - margin) & ~1, max(0, y1 - margin) & ~1
        wide = (left, top, min(width, x2 + margin), min(height, y2 + margin))
        return wide, (slice(y1 - top, y2 - top), slice(x1 - left, x2 - left))


class Grey(RawPicture):
    def copy(self) -> Plane:
        return cv2.cvtColor(self.levels, cv2.COLOR_GRAY2BGR)

    def resized(self, size: Size, method: int) -> Sequence[Plane]:
        return [resize(self.levels, size, method)]


class Bayer(RawPicture):
    """Its coding is one of the `BAYER_` patterns. A mosaic cannot be resized, so it is only cropped first."""

    def copy(self) -> Plane:
        (x1, y1, x2, y2), inner = self._widened(margin=2)
        return cv2.cvtColor(self.planes[0][y1:y2, x1:x2], self.coding[0])[inner]


class Yuv(RawPicture):
    """Luma, and then U and V as two planes or as one of pairs, which may be half as wide and half as high.

    Its coding is the matrix, and whether the levels fill the range. An unknown matrix means BT.601.
    """

    def copy(self) -> Plane:
        (x1, y1, x2, y2), inner = self._widened(margin=0)
        luma, (across, down) = self.planes[0][y1:y2, x1:x2], self._steps()
        chroma = self._chroma((x1, y1, x2, y2))
        if across == 2:
            chroma = [cv2.merge([each, each]).reshape(len(each), -1)[:, : x2 - x1] for each in chroma]
        bgr = np.empty((*luma.shape, 3), np.uint8)
        for top in range(0, len(luma), _BAND_ROWS):
            for first in range(top, min(top + down, len(luma))):  # Two rows may share their colours.
                rows = slice(first, top + _BAND_ROWS, down)
                u, v = (each[top // down :][: len(luma[rows])] for each in chroma)
                cv2.merge(self._in_bgr(luma[rows], u, v), bgr[rows])
        return bgr[inner]

    def resized(self, size: Size, method: int) -> Sequence[Plane]:
        if size[0] > self.shape[1]:
            return super().resized(size, method)
        # `copy` gives each pixel its nearest colour too.
        for_chroma = method if method == cv2.INTER_AREA else cv2.INTER_NEAREST_EXACT
        u, v = (resize(each, size, for_chroma) for each in self._chroma(self._window))
        return self._in_bgr(resize(self.levels, size, method), u, v)

    def _in_bgr(self, luma: Plane, u: Plane, v: Plane) -> list[Plane]:
        """Plane by plane, which OpenCV does in less than half the time that it takes for a matrix."""
        gain, black, blue, green_u, green_v, red = _to_bgr(*self.coding)
        both = green_u + green_v
        uv = cv2.addWeighted(u, green_u / both, v, green_v / both, 0)
        return [
            cv2.addWeighted(luma, gain, chroma, weight, -gain * black - weight * 128)
            for chroma, weight in ((u, blue), (uv, both), (v, red))
        ]

    def grey(self, size: Size) -> Plane:
        if _WEIGHTS.get(self.coding[0], _WEIGHTS[BT601]) != _WEIGHTS[BT601]:
            return super().grey(size)  # Only BT.601's luma is OpenCV's grey, which references are made of.
        return self._in_full_range(cv2.resize(self.levels, size, interpolation=cv2.INTER_LINEAR))

    def sample(self, step: int) -> Plane:
        return self._in_full_range(super().sample(step))

    def _in_full_range(self, luma: Plane) -> Plane:
        if self.coding[1] or not luma.size:
            return luma
        return cv2.addWeighted(luma, 255 / 219, luma, 0, -16 * 255 / 219)

    def _steps(self) -> Size:
        (height, width), (rows, columns) = self.planes[0].shape, self.planes[1].shape[:2]
        return 1 + (columns < width), 1 + (rows < height)

    def _chroma(self, window: Region) -> Sequence[Plane]:
        (x1, y1, x2, y2), (across, down) = window, self._steps()
        part = np.s_[y1 // down : -(-y2 // down), x1 // across : -(-x2 // across)]
        return (
            [each[part] for each in self.planes[1:]] if self.planes[2:] else cv2.split(self.planes[1][part])
        )


# An array is BGR.
Picture = NDArray[Any] | RawPicture


def resize(pixels: Plane, size: Size, method: int, out: Plane | None = None) -> Plane:
    """It may give what it was given, and need not use `out`."""
    (width, height), step = size, pixels.shape[1] // size[0]
    is_odd_step = step % 2 and pixels.shape[:2] == (height * step, width * step)
    if is_odd_step and step == 1:
        return pixels
    # As from 1080p to 640: each sample falls on the centre of a pixel, so there is nothing to blend.
    if is_odd_step and method == cv2.INTER_LINEAR:
        if pixels.ndim == 2:
            return pixels[step // 2 :: step, step // 2 :: step].copy()
        method = cv2.INTER_NEAREST_EXACT
    return cv2.resize(pixels, size, out, interpolation=method)


def from_packed(pairs: Plane, *coding: int, luma_first: bool) -> Yuv:
    """YUYV or UYVY, given as two bytes for each pixel."""
    luma, chroma = cv2.split(pairs)[:: 1 if luma_first else -1]
    return Yuv([luma, chroma.reshape(len(chroma), -1, 2)], *coding)


def plane_in(
    data: Any, shape: tuple[int, ...], row_bytes: int, start: int = 0, dtype: Any = np.uint8
) -> Plane:
    """A view that leaves out the padding of the rows. Raises `ValueError` if the data is too short."""
    sample_bytes = np.dtype(dtype).itemsize
    strides = (row_bytes, shape[2] * sample_bytes, sample_bytes) if shape[2:] else (row_bytes, sample_bytes)
    if not len(data):  # numpy would not check this.
        raise ValueError("it holds no data")
    return np.ndarray(shape, dtype, data, start, strides)


@cache
def _to_bgr(matrix: int, is_full_range: int) -> tuple[float, ...]:
    """The luma's gain and black level; and the weights of U in blue, of U and V in green, and of V in red."""
    red, blue = _WEIGHTS.get(matrix, _WEIGHTS[BT601])
    gain, black, spread = (1, 0, 2) if is_full_range else (255 / 219, 16, 2 * 255 / 224)
    to_blue, to_red, green = spread * (1 - blue), spread * (1 - red), 1 - red - blue
    return gain, black, to_blue, -to_blue * blue / green, -to_red * red / green, to_red
