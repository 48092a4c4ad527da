"""The figures of one picture. Lock files hold them, so the way they are measured may never change."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeguard.modelspec import Region
from edgeguard.picture_check.reference import CELLS, GRID, HALVES, Figure, Reference, unpack
from edgeguard.pixels import RawPicture

Picture = NDArray[Any]

_THUMBNAIL_PIXELS = 256 * 144
_SHORTEST_SIDE = 32
_QUANTILES = np.array([0.0005, 0.05, 0.995])
_CLIPPED_LEVEL = 250
# Ratios of nearly nothing to nearly nothing would be noise.
_LEAST_DETAIL = 0.1
# A cell with less than this share of its usual detail is blank.
_BLANK_BELOW = 0.3
# Under this many grey levels, a cell's usual detail may be only noise.
_LEAST_USUAL_DETAIL = 0.75
_LEVEL_MARGIN = 2.0
_CLEAREST = CELLS * 9 // 10
_NONE = np.zeros(CELLS, np.bool_)


class Measures(NamedTuple):
    figures: dict[Figure, float]
    shadows: float
    clipped: float  # the share of the pixels that are white
    cell_levels: Picture
    cell_detail: Picture
    half: Picture  # the thumbnail at half its size


def thumbnail(picture: Picture | RawPicture, region: Region) -> Picture:
    """The region, small and grey. It is sampled and not averaged, which is quick and keeps fine detail."""
    x1, y1, x2, y2 = region
    scale = min(1.0, math.sqrt(_THUMBNAIL_PIXELS / ((x2 - x1) * (y2 - y1))))
    # Halved, it is still in whole cells, which OpenCV averages several times faster.
    size = [
        2 * cells * round(max(_SHORTEST_SIDE, side * scale) / (2 * cells))
        for side, cells in zip((x2 - x1, y2 - y1), GRID, strict=True)
    ]
    if isinstance(picture, RawPicture):
        return picture[y1:y2, x1:x2].grey((size[0], size[1]))
    small = cv2.resize(picture[y1:y2, x1:x2], size, interpolation=cv2.INTER_LINEAR)
    return cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)


def reference_picture(reference: Reference) -> Picture | None:
    """The one thumbnail that a reference stores. None if it is damaged."""
    return cv2.imdecode(np.frombuffer(unpack(reference.jpeg), np.uint8), cv2.IMREAD_GRAYSCALE)


def measure(grey: Picture) -> Measures:
    """Contrast, texture and sharpness are ratios, so that they do not change with the light."""
    counts = cv2.calcHist([grey[::2]], [0], None, [256], [0, 256]).ravel().cumsum()
    darkest, shadows, highlights = counts.searchsorted(_QUANTILES * counts[-1]).tolist()
    half = halved(grey)
    # In sixteenths of a level: whole numbers are quicker than floats, and as exact as we need.
    exact = np.left_shift(half, 4, dtype=np.int16)
    coarse = cv2.absdiff(exact, cv2.blur(exact, (5, 5)))
    ninefold = cv2.boxFilter(grey, cv2.CV_16S, (3, 3), normalize=False)
    fine_detail, *fine_halves = _detail(np.multiply(grey, 9, dtype=np.int16) - ninefold, 9)
    coarse_detail, *coarse_halves = _detail(coarse, 16)
    brightness = cv2.mean(half)[0] + 1
    figures: dict[Figure, float] = {
        "brightness": brightness,
        "highlights": highlights + 1,
        "contrast": (highlights - darkest + 1) / (highlights + 1),
        "texture": coarse_detail / brightness,
        "sharpness": fine_detail / coarse_detail,
        "sharpness_across": _sharpness_along(grey, (2, 0), cv2.norm(grey[:, 4:], grey[:, :-4])),
        "sharpness_down": _sharpness_along(grey, (0, 2), cv2.norm(grey[4:], grey[:-4])),
    }
    # Against its own coarse detail alone, a plain half would look blurred as soon as it had a mark.
    # Against the whole picture's alone, a blank half would.
    for name, own_fine, own_coarse in zip(HALVES, fine_halves, coarse_halves, strict=True):
        figures[name] = own_fine / math.sqrt(own_coarse * min(coarse_detail, 2 * own_coarse))
    clipped = 1 - float(counts[_CLIPPED_LEVEL - 1] / counts[-1])
    return Measures(figures, shadows + 1, clipped, _by_cell(half), _by_cell(coarse) / 16, half)


def _detail(differences: Picture, steps_a_level: int) -> list[float]:
    """The root mean square in grey levels: of the whole, and of its left, right, top and bottom half."""
    y, x = differences.shape[0] // 2, differences.shape[1] // 2
    whole, left, top = (
        cv2.norm(each, cv2.NORM_L2SQR) / each.size
        for each in (differences, differences[:, :x], differences[:y])
    )
    squares = whole, left, 2 * whole - left, top, 2 * whole - top
    return [math.sqrt(max(0.0, each)) / steps_a_level + _LEAST_DETAIL for each in squares]


def _sharpness_along(grey: Picture, orders: tuple[int, int], change: float) -> float:
    """A part that moves is blurred in one direction only, which `sharpness` hardly shows.

    It is the finest detail in that direction, against the `change` over four pixels.
    """
    least = _LEAST_DETAIL * math.sqrt(grey.size)
    return (cv2.norm(cv2.Sobel(grey, cv2.CV_16S, *orders, ksize=1)) + least) / (change + least)


def halved(grey: Picture) -> Picture:
    return cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2), interpolation=cv2.INTER_AREA)


def _by_cell(values: Picture) -> Picture:
    return cv2.resize(values, GRID, interpolation=cv2.INTER_AREA).ravel().astype(np.float32)


def differs(first: Measures, second: Measures) -> bool:
    """Whether these show different things, and not one thing twice as on a stopped line."""
    step = 2 + 0.04 * first.figures["brightness"]
    return bool(np.count_nonzero(np.abs(first.cell_levels - second.cell_levels) > step) >= 4)


def hidden_cells(seen: Measures, usual_detail: Picture, levels: tuple[float, float]) -> Picture:
    """Blur, haze and poor light take detail from every cell. A cover leaves some cells as they were."""
    ratios = seen.cell_detail / np.maximum(usual_detail, _LEAST_USUAL_DETAIL)
    darkest, brightest = levels[0] / _LEVEL_MARGIN - 2, levels[1] * _LEVEL_MARGIN + 2
    lowest, highest, *_ = cv2.minMaxLoc(seen.cell_levels)
    if darkest < lowest and highest < brightest and cv2.minMaxLoc(ratios)[0] > _BLANK_BELOW:
        return _NONE
    clearest = min(1.0, max(0.02, float(np.partition(ratios, _CLEAREST)[_CLEAREST])))
    blank = (ratios < _BLANK_BELOW * clearest) & (usual_detail >= _LEAST_USUAL_DETAIL)
    odd = blank | (seen.cell_levels < darkest) | (seen.cell_levels > brightest)
    # A cover is in one piece, and the blank cells of a pattern are scattered.
    hidden: Picture = cv2.medianBlur(odd.view(np.uint8).reshape(GRID[::-1]), 3).ravel().view(np.bool_)
    return hidden
