"""Frames are being missed because the model cannot keep up: a lighter model takes over."""

from collections import deque
from typing import NamedTuple

from edgeguard.config.playbook import OverloadConfig
from edgeguard.core.playbook.decisions import Decision, Replace
from edgeguard.core.playbook.observation import Observation
from edgeguard.core.playbook.orders import Orders
from edgeguard.core.playbook.streak import SHORTEST_TROUBLE_S, Streak, StreakPace
from edgeguard.text.sentences import say

_SHORTEST_WINDOW_S = 1.0
_MOST_STEPS = 2400
_FEWEST_STEPS_WITH_MISSES = 3
_SHORTEST_CALM_S = 10.0


class _Counts(NamedTuple):
    seconds: float = 0.0
    settled: int = 0
    missed: int = 0
    inspected: int = 0

    def plus(self, other: "_Counts", sign: int = 1) -> "_Counts":
        return _Counts(
            self.seconds + sign * other.seconds,
            self.settled + sign * other.settled,
            self.missed + sign * other.missed,
            self.inspected + sign * other.inspected,
        )


class _Need(NamedTuple):
    """What was asked of a model when it could not keep up."""

    settled_fps: float
    wanted_share: float  # under 1 for a model that inspects only some frames


class OverloadRule:
    """Time without frames is no evidence: it neither ends an overload nor completes one."""

    def __init__(self, config: OverloadConfig, orders: Orders) -> None:
        self.limit_share = config.missed_above
        self._for_s = max(config.for_s, SHORTEST_TROUBLE_S)
        self._orders = orders
        self._needs: dict[int, _Need] = {}
        self.start_afresh()

    def start_afresh(self) -> None:
        self._steps: deque[_Counts] = deque()
        self._window = _Counts()
        self._pace, self._over, self._calm = StreakPace(), Streak(), Streak()
        self._steps_with_misses = 0

    @property
    def is_over(self) -> bool:
        return self.limit_share is not None and self._window.missed > self.limit_share * self._window.settled

    def add(self, seen: Observation) -> None:
        if self.limit_share is None or not seen.frames_settled:
            return
        step_s = self._pace.step_s(seen.t_s)
        self._steps.append(
            _Counts(step_s, seen.frames_settled, seen.frames_overloaded, len(seen.latencies_ms))
        )
        self._window = self._window.plus(self._steps[-1])
        while (
            self._is_enough(rest := self._window.plus(self._steps[0], -1)) or len(self._steps) > _MOST_STEPS
        ):
            self._window = rest
            self._steps.popleft()
        self._over.update(self.is_over, step_s)
        self._calm.update(not self.is_over, step_s)
        self._steps_with_misses = (
            self._steps_with_misses + bool(seen.frames_overloaded) if self.is_over else 0
        )
        if self._calm.reached(max(self._for_s, _SHORTEST_CALM_S)):
            self._orders.episode_over("overload")

    def decide(self, seen: Observation) -> list[Decision]:
        # The window remembers a burst after it has ended, so frames must be missed at this moment too.
        is_missing = seen.frames_overloaded and self._steps_with_misses >= _FEWEST_STEPS_WITH_MISSES
        if seen.overlap or not (is_missing and self._over.reached(self._for_s)):
            return []
        orders, window = self._orders, self._window
        figures = {
            "missed_share": round(window.missed / window.settled, 4),
            "over_for_s": round(self._over.lasted_s, 1),
        }
        why, evidence = say("playbook.why_overload", **figures), {**figures, "limit_share": self.limit_share}
        lighter = orders.ladder.lighter_than(orders.rung, seen.t_s)
        if lighter is None:
            return orders.exhausted("overload", why, evidence)
        wanted_share = min(1.0, (window.inspected + window.missed) / window.settled)
        self._needs[orders.rung] = _Need(self._settled_fps or 0.0, wanted_share)
        return orders.act("overload", Replace(lighter, "overload", why, evidence))

    def frame_budget_ms(self, rung: int) -> float | None:
        """The time that this model has for a frame at today's rate. None unless it has been overloaded."""
        need = self._needs.get(rung)
        fps = need.wanted_share * (self._settled_fps or need.settled_fps) if need else None
        return 1000 / fps if fps else None

    @property
    def _settled_fps(self) -> float | None:
        window = self._window
        return window.settled / window.seconds if window.seconds >= _SHORTEST_WINDOW_S / 2 else None

    def _is_enough(self, window: _Counts) -> bool:
        """A third of `for`; longer on a slow line, where one missed frame would be more than the limit."""
        has_frames = not self.limit_share or window.settled * self.limit_share >= 1
        return window.seconds >= (max(self._for_s / 3, _SHORTEST_WINDOW_S) if has_frames else self._for_s)
