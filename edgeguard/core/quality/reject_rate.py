"""Learns one product's normal reject rate, and finds a rise or a fall. Pure.

Each of the two tests is a CUSUM: every part adds its log-likelihood ratio, and the sum never goes below zero.
Defects often come in clusters. So the chance of a reject is learned apart for the parts that closely follow
one, and where it is higher there, a reject says less.
"""

import math
from bisect import bisect_left
from typing import NamedTuple

from pydantic import BaseModel, Field

# A part belongs to the first band that holds its distance from the last reject, or else to one more.
_BAND_ENDS = (1, 4, 12, 32)
_BANDS = len(_BAND_ENDS) + 1
LEAST_PARTS = 300
LEAST_REJECTS = 10
_SPARE_REJECTS = 8
_LEARN_EVERY_PARTS = 100
# Older parts fade beyond this, so that the rate follows a process that changes slowly.
_REMEMBERED_REJECTS = 2000
# The sums' limit grows with the rate, so that false alarms are about equally far apart at any rate.
# Clusters take longer to show a change, so there more false alarms are the price of finding it in time.
_LIMIT_PARTS, _LIMIT_PARTS_IN_CLUSTERS, _LOWEST_LIMIT = 600_000, 75_000, 5.0
# A fall is the rarer change, and its sum is slowed so that it takes less than half of the false alarms.
_FALL_WEIGHT = 0.8
# Above this share of the limit, a change may have begun, and nothing is learned.
_SUSPECT_SHARE = 0.4


class RateState(BaseModel):
    """What outlasts a restart. The counts are by band."""

    parts: list[float] = Field(default=[0.0] * _BANDS, min_length=_BANDS, max_length=_BANDS)
    rejects: list[float] = Field(default=[0.0] * _BANDS, min_length=_BANDS, max_length=_BANDS)
    # Those that wait to be learned, or a line with short runs would never learn.
    new_parts: list[int] = Field(default=[0] * _BANDS, min_length=_BANDS, max_length=_BANDS)
    new_rejects: list[int] = Field(default=[0] * _BANDS, min_length=_BANDS, max_length=_BANDS)
    up: float = 0.0
    down: float = 0.0
    has_risen: bool = False
    has_fallen: bool = False


class Stretch(NamedTuple):
    parts: int = 0
    rejects: int = 0


class Cusum:
    """It is on from when the sum reaches its limit until it is back at zero."""

    def __init__(self, total: float = 0.0, is_on: bool = False) -> None:
        self.total, self.is_on = total, is_on
        self._parts = self._rejects = 0

    @property
    def stretch(self) -> Stretch:
        """The parts since the sum was last zero."""
        return Stretch(self._parts, self._rejects)

    def clear(self) -> None:
        self.total, self.is_on, self._parts, self._rejects = 0.0, False, 0, 0

    def add(self, step: float, limit: float, is_reject: bool) -> None:
        self.total += step
        if self.total <= 0:
            self.clear()
            return
        self._parts += 1
        self._rejects += is_reject
        if self.total >= limit:
            self.total, self.is_on = limit, True


def steps_between(normal: float, changed: float) -> tuple[float, float]:
    """What a pass and a reject add to a sum that looks for this change of rate."""
    return math.log((1 - changed) / (1 - normal)), math.log(changed / normal)


class RejectRate:
    def __init__(self, state: RateState | None = None) -> None:
        state = state or RateState()
        self._parts, self._rejects = list(state.parts), list(state.rejects)
        self.up, self.down = Cusum(state.up, state.has_risen), Cusum(state.down, state.has_fallen)
        self._distance = _BAND_ENDS[-1]
        self._new_parts, self._new_rejects = list(state.new_parts), list(state.new_rejects)
        self._waiting = sum(state.new_parts)
        self._plan_tests()

    @property
    def state(self) -> RateState:
        up, down = self.up, self.down
        sums = {"up": up.total, "down": down.total, "has_risen": up.is_on, "has_fallen": down.is_on}
        new = {"new_parts": self._new_parts, "new_rejects": self._new_rejects}
        return RateState.model_validate({"parts": self._parts, "rejects": self._rejects, **new, **sums})

    @property
    def learned(self) -> Stretch:
        return Stretch(round(sum(self._parts)), round(sum(self._rejects)))

    @property
    def seen(self) -> Stretch:
        """With the parts that wait to be learned."""
        return Stretch(self.learned.parts + self._waiting, self.learned.rejects + sum(self._new_rejects))

    @property
    def normal_share(self) -> float | None:
        return sum(self._rejects) / sum(self._parts) if self.finds_a_rise else None

    def add(self, is_reject: bool, *, may_learn: bool = True) -> None:
        """For each part that was inspected."""
        band = bisect_left(_BAND_ENDS, self._distance + 1)
        self._distance = 0 if is_reject else self._distance + 1
        up, down = self.up, self.down
        up.add(self._up_steps[band][is_reject], self._limit, is_reject)
        down.add(self._down_steps[band][is_reject], self._limit, is_reject)
        if up.is_on or down.is_on:
            self.drop_new_parts()
            return
        self._new_parts[band] += 1
        self._new_rejects[band] += is_reject
        self._waiting += 1
        is_calm = max(up.total, down.total) < _SUSPECT_SHARE * self._limit
        if self._waiting >= _LEARN_EVERY_PARTS and is_calm and may_learn:
            self._learn()

    def begin_again(self) -> None:
        """The latest parts say nothing of those to come. What was learned before them stays."""
        self.up, self.down = Cusum(), Cusum()
        self.drop_new_parts()

    def drop_new_parts(self) -> None:
        self._new_parts, self._new_rejects, self._waiting = [0] * _BANDS, [0] * _BANDS, 0

    def _learn(self) -> None:
        kept = min(1.0, _REMEMBERED_REJECTS / max(1.0, sum(self._rejects)))
        self._parts = [kept * old + new for old, new in zip(self._parts, self._new_parts, strict=True)]
        self._rejects = [kept * old + new for old, new in zip(self._rejects, self._new_rejects, strict=True)]
        self.drop_new_parts()
        self._plan_tests()

    def _plan_tests(self) -> None:
        """Each test takes the end of the rate's uncertainty that is against an alarm."""
        self._up_steps, self._down_steps = [(-1.0, -1.0)] * _BANDS, [(-1.0, -1.0)] * _BANDS
        self._limit, self.finds_a_rise, self.finds_a_fall = _LOWEST_LIMIT, False, False
        if sum(self._parts) < LEAST_PARTS:
            return
        clustered = self._clustered_bands()
        parts, rejects = (sum(each[clustered:]) for each in (self._parts, self._rejects))
        self.finds_a_rise, self.finds_a_fall = True, rejects >= LEAST_REJECTS
        high = _highest_share(parts, rejects)
        self._limit = max(
            _LOWEST_LIMIT, math.log(high * (_LIMIT_PARTS_IN_CLUSTERS if clustered else _LIMIT_PARTS))
        )
        self._up_steps = [steps_between(high, min(3 * high, (1 + high) / 2))] * _BANDS
        if self.finds_a_fall:
            low = (rejects - math.sqrt(rejects) - _SPARE_REJECTS / 2) / parts
            for_pass, for_reject = steps_between(low, low / 10)
            self._down_steps = [(_FALL_WEIGHT * for_pass, _FALL_WEIGHT * for_reject)] * _BANDS
        for band in range(clustered):
            high = _highest_share(self._parts[band], self._rejects[band])
            self._up_steps[band] = steps_between(high, min(1.1 * high, (1 + 9 * high) / 10))
            self._down_steps[band] = (0.0, 0.0)

    def _clustered_bands(self) -> int:
        """How many of the first bands it takes to hold all that have clearly more rejects than the rest."""
        for band in reversed(range(_BANDS - 1)):
            parts, rejects = sum(self._parts[band + 1 :]), sum(self._rejects[band + 1 :])
            expected = self._parts[band] * (rejects + 1) / (parts + 1)
            if self._rejects[band] > max(1.5 * expected, expected + 3 * math.sqrt(expected) + 1):
                return band + 1
        return 0


def _highest_share(parts: float, rejects: float) -> float:
    """Far above what was counted while that is little, or a lucky start would raise a lasting alarm."""
    return min(0.99, (rejects + math.sqrt(rejects) + _SPARE_REJECTS) / (parts + _SPARE_REJECTS))
