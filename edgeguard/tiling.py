"""Where a frame's tiles lie. Pure, so that the config is checked with the sums that the worker uses."""

import math

from edgeguard.modelspec import Region

MAX_TILES = 256


def overlap_px(tile: int, overlap: float) -> int:
    return int(overlap * tile if overlap < 1 else overlap)


def count_tiles(size: tuple[int, int], tile: int, overlap: float) -> int:
    return math.prod(len(_starts(side, tile, overlap)) for side in size)


def tiles_of(size: tuple[int, int], tile: int, overlap: float) -> list[Region]:
    """Row by row. They cover every pixel, and are all of one size."""
    width, height = size
    return [
        (x, y, min(x + tile, width), min(y + tile, height))
        for y in _starts(height, tile, overlap)
        for x in _starts(width, tile, overlap)
    ]


def _starts(side: int, tile: int, overlap: float) -> list[int]:
    """The fewest tiles that overlap enough, spread evenly so that every seam gains from what is left over."""
    if side <= tile:
        return [0]
    steps = math.ceil((side - tile) / (tile - overlap_px(tile, overlap)))
    return [step * (side - tile) // steps for step in range(steps + 1)]
