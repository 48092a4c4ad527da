"""Has P95 been over the limit for the whole of `for`?"""

from collections import deque
from collections.abc import Sequence
from typing import Any

from edgeguard.core.playbook.streak import SHORTEST_TROUBLE_S, Streak, StreakPace
from edgeguard.percentiles import percentile

_LONGEST_WINDOW_S = 10.0
_NOW_S = 1.0
_FEWEST_SLOW_FRAMES = 3
_MAX_SAMPLES = 20_000
# Latency that hovers about the limit is one episode. It ends soon when well under, else after a long while.
_WELL_UNDER = 0.9
_WELL_UNDER_FOR = (10.0, 8)  # seconds, observations
_JUST_UNDER_FOR = (600.0, 200)


class _Window:
    """The last seconds of latencies. P95 is over the limit when more than 5% of them are."""

    def __init__(self, length_s: float, limit_ms: float) -> None:
        self._length_s = length_s
        self._limit_ms = limit_ms
        self._samples: deque[tuple[float, float]] = deque()
        self._slow = 0

    def add(self, t_s: float, latencies_ms: Sequence[float]) -> None:
        samples = self._samples
        for latency_ms in latencies_ms:
            samples.append((t_s, latency_ms))
            self._slow += latency_ms > self._limit_ms
        while samples[0][0] <= t_s - self._length_s or len(samples) > _MAX_SAMPLES:
            self._slow -= samples.popleft()[1] > self._limit_ms

    @property
    def is_over(self) -> bool:
        return self._slow * 20 > len(self._samples)

    @property
    def p95_ms(self) -> float | None:
        return percentile((latency_ms for _, latency_ms in self._samples), 95)


class Breach:
    """Time without frames is no evidence: it neither ends a breach nor completes one."""

    def __init__(self, limit_ms: float, for_s: float) -> None:
        self.limit_ms = limit_ms
        self.for_s = max(for_s, SHORTEST_TROUBLE_S)
        self._window = _Window(min(max(self.for_s / 3, _NOW_S), _LONGEST_WINDOW_S), limit_ms)
        self._now = _Window(_NOW_S, limit_ms)
        self._pace = StreakPace()
        self._streak, self._under, self._well_under = Streak(), Streak(), Streak()
        self._near = _Window(_NOW_S, limit_ms * _WELL_UNDER)
        self._slow_frames = 0
        # Up to the last slow frame only, since a window remembers a burst after it has ended.
        self.over_for_s = 0.0

    def add(self, t_s: float, latencies_ms: Sequence[float]) -> None:
        if not latencies_ms:
            return
        self._window.add(t_s, latencies_ms)
        self._now.add(t_s, latencies_ms)
        self._near.add(t_s, latencies_ms)
        step_s = self._pace.step_s(t_s)
        self._under.update(not self._window.is_over, step_s)
        self._well_under.update(not self._near.is_over, step_s)
        # The short window dates the onset: slow frames are few, and take a while to outweigh fast ones.
        self._streak.update(self._window.is_over or self._now.is_over, step_s)
        if not self._streak.count:
            self.over_for_s, self._slow_frames = 0.0, 0
        elif slow := sum(latency_ms > self.limit_ms for latency_ms in latencies_ms):
            self.over_for_s = self._streak.lasted_s
            self._slow_frames += slow

    @property
    def is_over(self) -> bool:
        return self._window.is_over

    @property
    def has_ended(self) -> bool:
        return self._well_under.reached(*_WELL_UNDER_FOR) or self._under.reached(*_JUST_UNDER_FOR)

    def has_lasted(self, length_s: float) -> bool:
        enough = self.over_for_s >= length_s and self._slow_frames >= _FEWEST_SLOW_FRAMES
        return enough and self._now.is_over and self._window.is_over

    def evidence(self) -> dict[str, Any]:
        return {
            "latency_p95_ms": round(self._window.p95_ms or 0.0, 2),
            "limit_ms": self.limit_ms,
            "over_for_s": round(self.over_for_s, 1),
        }
