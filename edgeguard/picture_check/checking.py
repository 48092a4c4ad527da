"""Holds each picture to the reference, and names what is wrong. Pure; the caller gives the time."""

import math
from collections import Counter, deque
from typing import Any

import numpy as np

from edgeguard.ipc.picture_check_messages import Trouble
from edgeguard.picture_check.background import Aim
from edgeguard.picture_check.limits import limits_of
from edgeguard.picture_check.measuring import Measures, Picture, differs, hidden_cells, measure
from edgeguard.picture_check.reference import CELLS, Cause, Reference, Scene, unpack
from edgeguard.picture_check.windows import CoverWindow, FigureWindow

# One bad frame is refused, but it takes a few to make a fault that people are told about.
_RECENT_FRAMES = 8
_BAD_FRAMES_TO_STAND = 3
# A picture belongs to a second look only if it is within this factor of that look's range.
_LOOK_MARGIN = 1.5
_STEADY_DEVIATION = 0.1
# The further share of the cells that a part may leave blank, while only one picture is known.
_UNSEEN_HIDDEN = 0.35


class _SceneCheck:
    def __init__(self, look: Scene, reference: Reference, *, is_learning: bool) -> None:
        self.look = look
        limits = limits_of(look, reference.model_limits, is_learning=is_learning)
        self.windows = [FigureWindow(limit) for limit in limits]
        self._hidden_limit = look.hidden_limit + (_UNSEEN_HIDDEN / look.pictures**0.5 if is_learning else 0)
        self.hidden_share = 0.0
        self._cover = CoverWindow(look)
        self._usual_detail = np.frombuffer(unpack(look.cell_detail), np.uint8).astype(np.float32) / 8
        self._counted: Measures | None = None

    def holds(self, seen: Measures) -> bool:
        return all(
            sound.low / _LOOK_MARGIN <= seen.figures[figure] <= sound.high * _LOOK_MARGIN
            for figure, sound in self.look.figures.items()
        )

    def trouble(self, seen: Measures, now_s: float, *, counts: bool) -> Trouble | None:
        hidden = hidden_cells(seen, self._usual_detail, self.look.cell_levels)
        hidden_share = int(np.count_nonzero(hidden)) / CELLS
        if counts:
            self._count(seen, hidden, now_s)
            self.hidden_share = hidden_share
        at_once = {"hidden"} if hidden_share > self._hidden_limit else set()
        lasting = {"hidden": self._cover.since_s} if self._cover.has_failed else {}
        for window in self.windows:
            limit = window.limit
            if limit.distance(seen.figures[limit.check.figure]) > limit.frame:
                at_once.add(limit.check.name)
            if window.has_failed:
                lasting[limit.check.name] = window.since_s
        if lasting:
            cause = self._cause(at_once | set(lasting), seen)
            return Trouble(cause, "frame" if at_once else "window", min(lasting.values()))
        if at_once:
            return Trouble(self._cause(at_once, seen), "frame", now_s)
        warning = {window.limit.check.name for window in self.windows if window.warns}
        return Trouble(self._cause(warning, seen), "trend", now_s) if warning else None

    def _count(self, seen: Measures, hidden: Picture, now_s: float) -> None:
        if is_new := self._counted is None or differs(seen, self._counted):
            self._counted = seen
        self._cover.add(hidden, now_s, is_new=is_new)
        for window in self.windows:
            window.add(window.limit.distance(seen.figures[window.limit.check.figure]), now_s, is_new=is_new)

    def _cause(self, failed: set[str], seen: Measures) -> Cause:
        """One fault trips several checks: a dark cover also makes the picture darker, for one."""
        look = self.look
        failed = {"blurred" if name.startswith("blurred") else name for name in failed}
        change = {name: seen.figures[name] / sound.typical for name, sound in look.figures.items()}
        is_washed_out = seen.clipped > look.clipped + 0.1 and seen.shadows > 1.2 * look.shadows
        if "dim_highlights" in failed and change["brightness"] < 0.85 and change["highlights"] < 0.5:
            return "dark"
        # Less light also leaves less detail. It is blur only if the sharpness has fallen.
        if failed & {"dark", "dim_highlights"} and not failed & {"blurred", "hidden"}:
            return "dark"
        if is_washed_out and ("bright" in failed or "blurred" not in failed):
            return "overexposed"
        if "hidden" in failed and not ("bright" in failed and seen.shadows > 1.5 * look.shadows):
            return "blocked"
        if "blurred" in failed:
            return "blurred"
        if failed & {"low_contrast", "low_texture"}:
            # Noise can keep a very blurred picture's sharpness up. Blur takes texture first; haze takes all.
            is_blur = math.log(change["texture"]) < 2 * min(0.0, math.log(change["contrast"])) - 0.1
            is_sure = "low_contrast" not in failed or look.figures["texture"].deviation < _STEADY_DEVIATION
            return "blurred" if is_blur and is_sure else "low_contrast"
        return "overexposed" if "bright" in failed else "dark"


class ReferenceCheck:
    def __init__(self, reference: Reference, *, is_learning: bool = False) -> None:
        self._looks = [_SceneCheck(look, reference, is_learning=is_learning) for look in reference.looks]
        self._aim = reference.background and Aim(reference.background)
        self._recent: deque[Trouble | None] = deque(maxlen=_RECENT_FRAMES)
        self._last: tuple[_SceneCheck, Measures] | None = None
        self._movement: dict[str, float | None] | None = None
        self._trend: Trouble | None = None
        # The fault or early warning that people should know of.
        self.standing: Trouble | None = None

    def is_of_another_look(self, grey: Picture) -> bool:
        return len(self._looks) > 1 and any(each.holds(measure(grey)) for each in self._looks[1:])

    def is_within(self, factor: float) -> bool:
        """Whether the last picture that counted was within so many times its limits."""
        if self._last is None:
            return False
        check, seen = self._last
        limits = (window.limit for window in check.windows)
        return all(each.distance(seen.figures[each.check.figure]) <= factor * each.frame for each in limits)

    def judge(
        self, grey: Picture, now_s: float, *, counts: bool = True, light_fault: Cause | None = None
    ) -> Trouble | None:
        """Why this thumbnail must not be trusted, if it must not.

        A picture that does not count, such as one that may lie between two parts, leaves no trace.
        `light_fault` is what the belt shows, which does not vary as parts do.
        """
        seen, main = measure(grey), self._looks[0]
        check = next((each for each in self._looks[1:] if each.holds(seen)), main)
        trouble = check.trouble(seen, now_s, counts=counts)
        if light_fault is not None and (trouble is None or trouble.found_by == "trend"):
            trouble = Trouble(light_fault, "frame", now_s)
        is_trend = trouble is not None and trouble.found_by == "trend"
        fault = None if is_trend else trouble
        if counts and check is main and fault is None:
            self._trend = trouble
        # A camera that has moved sees blank cells where it saw detail, so a shift that is found comes first.
        movement = None
        if self._aim and (fault is None or fault.cause == "blocked"):
            movement = self._aim.movement(seen)
            if movement and (fault is None or movement["shift_x"] is not None):
                fault = Trouble("moved", "frame", now_s)
        if not counts:
            return fault
        self._last, self._movement = (check, seen), movement
        # An empty belt says nothing about how parts look, so it does not end their fault.
        if fault or check is main:
            self._recent.append(fault)
        self.standing = self._what_stands()
        return fault

    def _what_stands(self) -> Trouble | None:
        faults, before = [each for each in self._recent if each], self.standing
        if before is not None and before.found_by == "trend":
            if self._trend and len(faults) < _BAD_FRAMES_TO_STAND:
                return before
            before = None
        if not faults:
            return self._trend
        cause, count = Counter(each.cause for each in faults).most_common(1)[0]
        if before is not None:
            return before._replace(cause=cause) if count == _RECENT_FRAMES else before
        since_s = min(each.since_s for each in faults)
        if faults[-1].found_by == "window":
            return faults[-1]._replace(since_s=since_s)
        return Trouble(cause, "frame", since_s) if len(faults) >= _BAD_FRAMES_TO_STAND else self._trend

    def figures(self) -> dict[str, dict[str, Any]]:
        """The last picture's figures, beside the reference's and the limits."""
        if self._last is None:
            return {}
        check, seen = self._last
        figures: dict[str, dict[str, Any]] = {}
        for limit in (window.limit for window in check.windows):
            name = limit.check.figure
            entry = figures.setdefault(name, {"value": seen.figures[name], "reference": limit.typical})
            entry["limit" if limit.check.direction < 0 else "upper_limit"] = limit.value_at(limit.window)
        usual = sum(unpack(check.look.cell_hidden)) / 100 / CELLS
        figures["hidden"] = {
            "value": check.hidden_share,
            "reference": usual,
            "limit": check.look.hidden_limit,
        }
        rounded: dict[str, dict[str, Any]] = {
            name: {key: float(f"{value:.3g}") for key, value in entry.items()}
            for name, entry in figures.items()
        }
        for axis, shift in (self._movement or {}).items():
            rounded[axis] = {"value": shift, "reference": 0.0, "limit": None}
        return rounded
