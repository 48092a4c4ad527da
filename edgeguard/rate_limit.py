"""How often something may happen, or be tried again. Pure: the caller gives the time."""

from collections import deque

# Far more than any limit needs. It keeps the power from overflowing.
_MOST_DOUBLINGS = 60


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


def backoff_s(failures: int, first_s: float, longest_s: float) -> float:
    """No wait before the first failure, `first_s` after it, and twice as long after each further one."""
    return min(first_s * 2.0 ** min(failures - 1, _MOST_DOUBLINGS), longest_s) if failures > 0 else 0.0
