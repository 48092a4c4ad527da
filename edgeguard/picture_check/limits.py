"""How far each figure may stray from the reference. Pure.

Distances are natural logarithms, counted from the typical value in the direction of the fault.
"""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

from edgeguard.picture_check.reference import HALVES, Cause, Figure, Scene

# Fewer pictures than this show too narrow a range, so theirs is widened to what this many would show.
_ENOUGH_PICTURES = 50
_WINDOW_MARGIN = 0.02


class Check(NamedTuple):
    name: str
    cause: Cause
    figure: Figure
    direction: int  # -1 where a lower figure is worse
    usual: float  # the distance that is allowed if no model asks for less
    least: float  # no model gets less, since sound pictures change this much over a day
    least_warning: float
    # The edge of 50 pictures is about 2.1 deviations out, and 1.5 more leave about one picture in 5,000.
    margin_deviations: float = 1.5


# How much each figure is taken to vary, until enough pictures show it.
_ASSUMED_DEVIATIONS = {
    "brightness": 0.22,
    "highlights": 0.22,
    "sharpness": 0.14,
    "sharpness_across": 0.18,
    "sharpness_down": 0.18,
    **dict.fromkeys(HALVES, 0.25),
    "contrast": 0.2,
    "texture": 0.35,
}
_LEARNING_DEVIATIONS = 4.0


# The sharp half of a picture keeps the whole picture's sharpness up.
HALF_CHECKS = tuple(
    Check(each.replace("sharpness", "blurred"), "blurred", each, -1, 0.35, 0.2, 0.15, margin_deviations=2.5)
    for each in HALVES
)
# Light may swing by 10% either way, and the reference may have been taken at one end of the swing.
CHECKS = (
    Check("dark", "dark", "brightness", -1, 0.43, 0.28, 0.22),
    Check("dim_highlights", "dark", "highlights", -1, 0.43, 0.28, 0.22),
    Check("bright", "overexposed", "brightness", 1, 0.38, 0.28, 0.22),
    Check("blurred", "blurred", "sharpness", -1, 0.24, 0.09, 0.05),
    Check("blurred_across", "blurred", "sharpness_across", -1, 0.35, 0.2, 0.15, margin_deviations=2.5),
    Check("blurred_down", "blurred", "sharpness_down", -1, 0.35, 0.2, 0.15, margin_deviations=2.5),
    *HALF_CHECKS,
    # Now and then a part has the belt's shade, or is nearly blank.
    Check("low_contrast", "low_contrast", "contrast", -1, 0.25, 0.14, 0.09, margin_deviations=2.5),
    Check("low_texture", "low_contrast", "texture", -1, 0.35, 0.18, 0.12, margin_deviations=2.5),
)


class Limit(NamedTuple):
    check: Check
    typical: float
    edge: float  # the furthest sound picture
    warning: float
    window: float  # most frames of a window must stay within this
    frame: float  # each frame must stay within this

    @property
    def varies(self) -> bool:
        """Sound pictures differ so much that several can show a fault which one cannot."""
        return self.frame > self.window

    def distance(self, value: float) -> float:
        return self.check.direction * math.log(value / self.typical)

    def value_at(self, distance: float) -> float:
        return self.typical * math.exp(self.check.direction * distance)


def limits_of(look: Scene, model_limits: Mapping[str, float], *, is_learning: bool = False) -> list[Limit]:
    limits = [
        _limit(check, look, model_limits.get(check.name)) for check in CHECKS if check.figure in look.figures
    ]
    return [_widened(limit, look) for limit in limits] if is_learning else limits


def _widened(limit: Limit, look: Scene) -> Limit:
    """The first few parts may be alike by chance. The doubt shrinks with each further picture."""
    figure, pictures = limit.check.figure, look.pictures
    seen = look.figures[figure].deviation * (1 + 3 / pictures)
    reach = _LEARNING_DEVIATIONS * math.hypot(seen, _ASSUMED_DEVIATIONS[figure] / pictures**0.5)
    frame = max(limit.frame, reach)
    return limit._replace(warning=frame, window=max(limit.window, frame / 2), frame=frame)


def _limit(check: Check, look: Scene, model_factor: float | None) -> Limit:
    sound = look.figures[check.figure]
    edge = abs(math.log((sound.low if check.direction < 0 else sound.high) / sound.typical))
    edge += max(0.0, _reach(_ENOUGH_PICTURES) - _reach(look.pictures)) * sound.deviation
    allowed = check.usual
    if model_factor is not None:
        allowed = max(check.least, min(allowed, check.direction * math.log(model_factor)))
    window = max(allowed, edge + _WINDOW_MARGIN)
    frame = max(window, edge + check.margin_deviations * sound.deviation)
    warning = max(check.least_warning, allowed / 2, edge)
    return Limit(check, sound.typical, edge, warning, window, frame)


def _reach(pictures: int) -> float:
    """How many deviations out the furthest of so many pictures is likely to be."""
    return NormalDist().inv_cdf(pictures / (pictures + 1))
