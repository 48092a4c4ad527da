"""A limit on how often something may happen. Pure: the caller gives the time."""

from collections import deque


class RateLimit:
    """At most `count` times within any `period_s`."""

    def __init__(self, count: int, period_s: float) -> None:
        self._period_s = period_s
        self._times_s: deque[float] = deque(maxlen=count)

    def allows(self, now_s: float) -> bool:
        return len(self._times_s) != self._times_s.maxlen or now_s - self._times_s[0] >= self._period_s

    def take(self, now_s: float) -> bool:
        """Counts one more time, if the limit allows it."""
        if is_allowed := self.allows(now_s):
            self._times_s.append(now_s)
        return is_allowed
