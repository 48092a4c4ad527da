"""How long something has been so, when observations come a frame apart, minutes apart or not at all."""

from collections import deque

# Anything under 2 s is a burst, and the observations at its two ends can make it look longer.
SHORTEST_TROUBLE_S = 2.5

_GAPS_REMEMBERED = 64
_ALWAYS_COUNTED_S = 1.5


class StreakPace:
    """Gives each observation the time it stands for. A pause far longer than any lately is no evidence."""

    def __init__(self) -> None:
        self._last_s: float | None = None
        self._gaps_s: deque[float] = deque([0.0], maxlen=_GAPS_REMEMBERED)

    def step_s(self, t_s: float) -> float:
        gap_s = 0.0 if self._last_s is None else t_s - self._last_s
        self._last_s = t_s
        usual = gap_s <= _ALWAYS_COUNTED_S or gap_s <= 2 * self._gaps_s[-1] or gap_s <= 2 * max(self._gaps_s)
        step_s = gap_s if usual else self._gaps_s[-1]
        self._gaps_s.append(gap_s)
        return step_s


class Streak:
    """An unbroken run of observations. The first only starts the clock."""

    def __init__(self) -> None:
        self.count = 0
        self.lasted_s = 0.0

    def update(self, holds: bool, step_s: float) -> None:
        if holds:
            self.lasted_s += step_s if self.count else 0.0
            self.count += 1
        else:
            self.count, self.lasted_s = 0, 0.0

    def reached(self, length_s: float, count: int = 3) -> bool:
        return self.lasted_s >= length_s and self.count >= count
