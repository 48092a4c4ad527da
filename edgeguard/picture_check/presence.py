"""Whether a picture shows a whole part. Pure.

The belt is known from pictures without a part, or else from the edges of the parts' own pictures.
Whatever differs from it, and does not run out of the view, is the part. So a defect is never absence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from edgeguard.picture_check.measuring import Picture, halved
from edgeguard.picture_check.reference import Belt, Cause, Presence, pack, unpack

# Left, top, right and bottom.
_SIDES: tuple[Any, ...] = (np.s_[:, 0], np.s_[0, :], np.s_[:, -1], np.s_[-1, :])
_TEXTURE_STEPS = 32  # to each factor of e
_LEAST_LEVELS, _LEAST_LEVEL_SHARE, _LEAST_TEXTURE = 5.0, 0.06, 0.5 * _TEXTURE_STEPS
_DEVIATIONS = 4.0
# Shares of the view.
_SPECK, _SMALLEST_PART = 0.004, 0.02
_SOLID = 0.75
# As for the whole picture's brightness.
_LIGHT_LIMITS = (0.65, 1.46)
# Added to each level, so that a black belt's noise is not taken for a change of the light.
_LEVEL_FLOOR = 8
_GAPS = np.ones((3, 3), np.uint8)


class _Surface(NamedTuple):
    levels: Picture
    textures: Picture


class _Shape(NamedTuple):
    """Areas are shares of the view."""

    area: float  # within the outline of all that is wholly in view
    filled: float
    unlike_belt: float  # in the whole view
    light: float  # on the belt, against the reference's
    touched: tuple[bool, ...]  # for each side


class Sighting(NamedTuple):
    shows_part: bool
    # The belt looks as it always did, so a bad lens or lamp is not the cause.
    is_sure: bool
    light_fault: Cause | None


class PartFinder:
    def __init__(self, presence: Presence) -> None:
        self._presence, self._belt = presence, _surface_of(presence.belt)

    def look(self, grey: Picture) -> Sighting:
        presence = self._presence
        shape = _shape(_surface(grey), self._belt, presence.belt)
        is_dark = shape.light < presence.lights[0] * _LIGHT_LIMITS[0]
        is_bright = shape.light > presence.lights[1] * _LIGHT_LIMITS[1]
        is_sure = not (is_dark or is_bright) and shape.unlike_belt <= presence.most_area
        light_fault: Cause | None = "dark" if is_dark else "overexposed" if is_bright else None
        return Sighting(shape.area >= presence.least_area, is_sure, light_fault)


def learn_presence(greys: Sequence[Picture], empty: Sequence[Picture] = ()) -> Presence | None:
    """None if a part cannot be told from what is around it, as when it fills the view."""
    surfaces = [_surface(grey) for grey in greys]
    if min(surfaces[0].levels.shape) < 8:
        return None
    found = (_fitted(belt, surfaces) for belt in _belts(surfaces, [_surface(grey) for grey in empty]))
    best = max(filter(None, found), key=lambda each: each[0], default=None)
    return best and best[1]


def _belts(surfaces: Sequence[_Surface], empty: Sequence[_Surface]) -> Iterator[Belt]:
    """A belt is the same all along its way, which may run across the picture or down it."""
    if empty:
        stack: Picture = np.array(empty)
        steady = np.array([cv2.blur(each, (3, 3)) for each in np.median(stack, axis=0)])
        yield _belt(steady, stack - steady)
    stack = np.array(surfaces)
    for axis in (3, 2):
        edges = stack.take([0, -1], axis=axis)
        steady = np.median(edges, axis=(0, axis), keepdims=True)
        yield _belt(np.broadcast_to(steady[0], stack.shape[1:]), edges - steady)


def _belt(steady: Picture, residuals: Picture) -> Belt:
    # The median is not misled by a part that crosses the edge in some pictures.
    levels, texture = (_DEVIATIONS * 1.48 * float(np.median(np.abs(residuals[:, each]))) for each in (0, 1))
    planes = [pack(np.rint(each).clip(0, 255).astype(np.uint8).tobytes()) for each in steady]
    return Belt(
        (steady.shape[2], steady.shape[1]),
        planes[0],
        planes[1],
        round(max(levels, _LEAST_LEVELS, _LEAST_LEVEL_SHARE * float(steady[0].mean())), 1),
        round(max(texture, _LEAST_TEXTURE), 1),
        (False,) * len(_SIDES),
    )


def _fitted(belt: Belt, surfaces: Sequence[_Surface]) -> tuple[tuple[int, float], Presence] | None:
    """With how well it does. A camera that runs freely also gives pictures of the belt and of half parts."""
    steady = _surface_of(belt)
    shapes = sorted((_shape(each, steady, belt) for each in surfaces), key=lambda each: -each.unlike_belt)
    is_touched = np.mean([each.touched for each in shapes[: max(3, len(shapes) * 2 // 3)]], axis=0) > 0.7
    belt = replace(belt, free_sides=tuple((~is_touched).tolist()))
    shapes = [_shape(each, steady, belt) for each in surfaces]
    large = float(np.quantile([each.area for each in shapes], 0.9))
    whole = [each for each in shapes if each.area >= large / 3]
    areas = np.array([each.area for each in whole])
    typical = float(np.median(areas))
    is_solid = np.median([each.filled for each in whole]) >= _SOLID
    if typical < _SMALLEST_PART or not is_solid or len(whole) < max(len(shapes) / 5, min(len(shapes), 5) - 1):
        return None
    # A few pictures do not show how much parts vary.
    least = max(0.25 * typical, min(0.8 * typical, 0.8 * float(areas.min())) * (1 - 0.4 / len(whole)))
    most = min(1.0, 1.15 * max(each.unlike_belt for each in whole))
    lights = (round(min(each.light for each in whole), 3), round(max(each.light for each in whole), 3))
    return (len(whole), least / typical), Presence(belt, round(least, 4), round(most, 4), lights)


def _surface(grey: Picture) -> _Surface:
    detail = cv2.absdiff(grey, cv2.blur(grey, (3, 3))).astype(np.float32)
    levels = halved(halved(grey)).astype(np.float32)
    return _Surface(levels, np.log1p(halved(halved(detail))) * _TEXTURE_STEPS)


def _surface_of(belt: Belt) -> _Surface:
    planes = (np.frombuffer(unpack(each), np.uint8) for each in (belt.levels, belt.textures))
    return _Surface(*(each.reshape(belt.size[::-1]).astype(np.float32) for each in planes))


def _shape(seen: _Surface, steady: _Surface, belt: Belt) -> _Shape:
    # Light and focus change the belt too. The side that has changed least is the likeliest to show it.
    free = [side for side, is_free in zip(_SIDES, belt.free_sides, strict=True) if is_free]
    levels, usual = seen.levels + _LEVEL_FLOOR, steady.levels + _LEVEL_FLOOR
    lights = [float(np.median(levels[side] / usual[side])) for side in free]
    light, grain = 1.0, 0.0
    if free:
        light, side = min(zip(lights, free, strict=True), key=lambda each: abs(np.log(each[0])))
        grain = float(np.median(seen.textures[side] - steady.textures[side]))
    differs = (np.abs(levels / light - usual) > belt.level_tolerance) | (
        np.abs(seen.textures - grain - steady.textures) > belt.texture_tolerance
    )
    mask = cv2.medianBlur(differs.view(np.uint8), 3)
    # The margin keeps a part that is near the edge from being joined to it.
    mask = cv2.morphologyEx(np.pad(mask, 2), cv2.MORPH_CLOSE, _GAPS)[2:-2, 2:-2].copy()
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    inside, touched, (height, width) = [], np.zeros(len(_SIDES), np.bool_), mask.shape
    for outline in (each for each in outlines if cv2.contourArea(each) >= _SPECK * mask.size):
        x, y, across, down = cv2.boundingRect(outline)
        touches = np.array([x == 0, y == 0, x + across == width, y + down == height])
        touched |= touches
        if not (touches & belt.free_sides).any():
            inside.append(outline)
    area = cv2.contourArea(cv2.convexHull(np.concatenate(inside))) if inside else 0.0
    filled = sum(cv2.contourArea(cv2.convexHull(each)) for each in inside) / area if area else 0.0
    # Two specks that lie far apart are no part.
    area *= min(1.0, 3 * filled)
    return _Shape(area / mask.size, filled, float(mask.mean()), light, tuple(touched.tolist()))
