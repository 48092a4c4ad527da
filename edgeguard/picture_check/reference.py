"""What a camera's sound pictures look like, as the lock file stores it."""

import base64
import math
from dataclasses import dataclass, field
from typing import Literal, get_args

from edgeguard.modelspec import Region
from edgeguard.types import PictureReason

Cause = PictureReason
Figure = Literal[
    "brightness", "highlights", "contrast", "texture", "sharpness", "sharpness_across", "sharpness_down",
    "sharpness_left", "sharpness_right", "sharpness_top", "sharpness_bottom",
]  # fmt: skip
FIGURES: tuple[Figure, ...] = get_args(Figure)
# References in version 2 of the lock file have only these.
_FIRST_FIGURES = FIGURES[:5]
HALVES = FIGURES[7:]

# The key in a camera's table in the lock file.
LOCK_KEY = "picture"
# Columns and rows. Lock files hold a value for each cell, so this may never change.
GRID = (16, 10)
CELLS = GRID[0] * GRID[1]
# How many live frames make a reference.
LIVE_PICTURES = 50


@dataclass(frozen=True)
class Spread:
    """One figure over the sound pictures."""

    low: float
    typical: float
    high: float
    deviation: float  # of its logarithm

    def __post_init__(self) -> None:
        if not (0 < self.low <= self.typical <= self.high < math.inf and 0 <= self.deviation < math.inf):
            raise ValueError("low, typical and high should be above 0, and in that order")


@dataclass(frozen=True)
class Scene:
    """One kind of sound picture. Parts are one, and an empty belt may be another."""

    pictures: int
    figures: dict[Figure, Spread]
    shadows: float
    clipped: float
    cell_levels: tuple[float, float]  # the darkest and the brightest cell of any picture
    cell_detail: str  # a byte for each cell: its mean detail, in eighths of a grey level
    cell_hidden: str  # a byte for each cell: the percentage of the pictures in which it showed nothing
    hidden_limit: float  # the share of the cells that one picture may hide

    def __post_init__(self) -> None:
        if not set(self.figures) >= set(_FIRST_FIGURES) or self.pictures < 1:
            raise ValueError(f"pictures should be 1 or more, and figures should be {', '.join(FIGURES)}")
        if not (self.shadows > 0 and 0 <= self.hidden_limit <= 1):
            raise ValueError("shadows should be above 0, and hidden_limit from 0 to 1")
        _require_bytes(self.cell_detail, CELLS)
        _require_bytes(self.cell_hidden, CELLS)


@dataclass(frozen=True)
class Background:
    """What stays in place from picture to picture."""

    size: tuple[int, int]
    pixels: str
    lowest_match: float
    # Something passed in front of it, so it is known to be a background and not a part that stood still.
    has_foreground: bool

    def __post_init__(self) -> None:
        _require_bytes(self.pixels, self.size[0] * self.size[1])


@dataclass(frozen=True)
class Belt:
    """What the camera sees where there is no part."""

    size: tuple[int, int]
    levels: str  # a byte for each pixel
    textures: str  # a byte for each pixel: the logarithm of its fine detail
    level_tolerance: float
    texture_tolerance: float
    # Left, top, right and bottom: whether a whole part stays clear of that side.
    free_sides: tuple[bool, ...]

    def __post_init__(self) -> None:
        _require_bytes(self.levels, self.size[0] * self.size[1])
        _require_bytes(self.textures, self.size[0] * self.size[1])
        if len(self.free_sides) != 4:
            raise ValueError("free_sides should have four values")


@dataclass(frozen=True)
class Presence:
    belt: Belt
    # The shares of the view that a whole part covers.
    least_area: float
    most_area: float
    # The least and the most light that the belt had, against its usual levels.
    lights: tuple[float, float]

    def __post_init__(self) -> None:
        if not (0 < self.least_area <= 1 and 0 < self.most_area <= 1):
            raise ValueError("least_area and most_area should be above 0, and at most 1")


@dataclass(frozen=True)
class Reference:
    made_from: Literal["samples", "live"]
    size: tuple[int, int]
    region: Region
    looks: tuple[Scene, ...]  # the one with the most texture first
    jpeg: str  # a typical picture, small, for people to compare with
    background: Background | None = None
    # Faults that these pictures vary too much to show: at all, and in one frame.
    unchecked: tuple[Cause, ...] = ()
    window_only: tuple[Cause, ...] = ()
    # By check, the factor by which its figure may change before a model misses known defects.
    model_limits: dict[str, float] = field(default_factory=dict)
    # None if these pictures cannot show whether a part is in view.
    presence: Presence | None = None
    # Faults that are found when they are strong, but perhaps not within a window when they are slight.
    strong_only: tuple[Cause, ...] = ()

    def __post_init__(self) -> None:
        x1, y1, x2, y2 = self.region
        if not (0 <= x1 < x2 <= self.size[0] and 0 <= y1 < y2 <= self.size[1]):
            raise ValueError("region should lie within size")
        if not self.looks or not all(0 < factor < math.inf for factor in self.model_limits.values()):
            raise ValueError("looks should not be empty, and model_limits should be above 0")
        unpack(self.jpeg)

    @property
    def pictures(self) -> int:
        return sum(look.pictures for look in self.looks)

    @property
    def is_version_2(self) -> bool:
        return self.presence is None and set(self.looks[0].figures) == set(_FIRST_FIGURES)


def pack(data: bytes) -> str:
    return base64.b64encode(data).decode()


def unpack(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


def _require_bytes(text: str, count: int) -> None:
    if len(unpack(text)) != count:
        raise ValueError("some of its data is missing")
