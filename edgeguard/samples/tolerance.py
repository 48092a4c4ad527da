"""How much blur, light and haze a model stands before it misses a defect that it found."""

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

from edgeguard.modelspec import Region
from edgeguard.picture_check import spoiling
from edgeguard.picture_check.limits import CHECKS, HALF_CHECKS
from edgeguard.picture_check.measuring import Picture, measure, thumbnail
from edgeguard.samples.messages import Tolerance

# The figures' change is measured on this many pictures.
_MEASURED_PICTURES = 5
_BLUR_STEPS = (0.0003, 0.0006, 0.0008, 0.001, 0.0013, 0.0016, 0.002, 0.003)
_MOTION_STEPS = (0.002, 0.003, 0.004, 0.006, 0.008)
_FIGURE_OF = {check.name: check.figure for check in CHECKS}


class _Fault(NamedTuple):
    spoil: Callable[[Picture, float], Picture]
    steps: tuple[float, ...]  # The last is beyond the limit that holds without a model.
    checks: tuple[str, ...]


_FAULTS = (
    _Fault(spoiling.blur, _BLUR_STEPS, ("blurred", *(each.name for each in HALF_CHECKS))),
    _Fault(spoiling.motion_blur, _MOTION_STEPS, ("blurred_across",)),
    _Fault(partial(spoiling.motion_blur, is_down=True), _MOTION_STEPS, ("blurred_down",)),
    _Fault(spoiling.light, (0.9, 0.82, 0.75, 0.69, 0.63, 0.57), ("dark", "dim_highlights")),
    _Fault(spoiling.light, (1.1, 1.2, 1.32, 1.42, 1.52, 1.62), ("bright",)),
    _Fault(spoiling.haze, (0.07, 0.14, 0.2, 0.26, 0.32, 0.38), ("low_contrast", "low_texture")),
)


class ToleranceSearch:
    """Each picture is tried at the worst step that all before it stood, so most cost one run a fault."""

    def __init__(self, is_caught: Callable[[Picture], bool], region: Region | None) -> None:
        self._is_caught, self._region = is_caught, region
        self._safe_steps = [len(fault.steps) for fault in _FAULTS]
        # By check, for each picture measured, the figure's factor at no fault and at each step.
        self._factors: dict[str, list[list[float]]] = {check.name: [] for check in CHECKS}

    def add(self, picture: Picture) -> Tolerance:
        safe, missed = {}, {}
        for place, fault in enumerate(_FAULTS):
            count = self._safe_steps[place]
            while count and not self._is_caught(fault.spoil(picture, fault.steps[count - 1])):
                count -= 1
            self._safe_steps[place] = count
            if len(self._factors[fault.checks[0]]) < _MEASURED_PICTURES:
                self._measure(fault, picture)
            for name in fault.checks if count < len(fault.steps) else ():
                safe[name] = median(factors[count] for factors in self._factors[name])
                missed[name] = median(factors[count + 1] for factors in self._factors[name])
        return Tolerance(safe, missed)

    def _measure(self, fault: _Fault, picture: Picture) -> None:
        region = self._region or (0, 0, picture.shape[1], picture.shape[0])
        figures = [measure(thumbnail(picture, region)).figures]
        figures += [measure(thumbnail(fault.spoil(picture, step), region)).figures for step in fault.steps]
        for name in fault.checks:
            self._factors[name].append(
                [each[_FIGURE_OF[name]] / figures[0][_FIGURE_OF[name]] for each in figures]
            )
