"""Which rungs have failed, and when each may be tried again."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from edgeguard.config.playbook import LatencyConfig

_MAX_DOUBLINGS = 6
# A return has held once it lasts for this many times `recover_after`, or `for` if that is longer.
_HELD_AFTER_WAITS = 6
# Each costs two switches, so a model that passes every trial and never holds makes at most ten a day.
_FAILED_RETURNS_A_DAY = 4
_DAY_S = 86_400


@dataclass
class _Rung:
    name: str
    broken: bool = False  # it would not load, or kept crashing
    failed_tries: int = 0
    retry_at_s: float = float("-inf")
    returned_at_s: float | None = None


class Ladder:
    def __init__(self, names: Sequence[str], config: LatencyConfig) -> None:
        self._rungs = [_Rung(name) for name in names]
        self._recover_after_s = config.recover_after_s
        self._held_after_s = _HELD_AFTER_WAITS * max(config.recover_after_s, config.for_s)
        self._failed_returns_s: deque[float] = deque(maxlen=_FAILED_RETURNS_A_DAY)

    def name(self, rung: int) -> str:
        return self._rungs[rung].name

    def is_broken(self, rung: int) -> bool:
        return self._rungs[rung].broken

    def lighter_than(self, rung: int, t_s: float) -> int | None:
        return next((each for each in range(rung + 1, len(self._rungs)) if self._usable(each, t_s)), None)

    def better_than(self, rung: int, t_s: float) -> int | None:
        """The nearest better rung whose wait is over. Only broken ones are stepped past."""
        failed_s = self._failed_returns_s
        if len(failed_s) == _FAILED_RETURNS_A_DAY and t_s - failed_s[0] < _DAY_S:
            return None
        for each in reversed(range(rung)):
            if t_s >= self._rungs[each].retry_at_s:
                return each
            if not self._rungs[each].broken:
                break
        return None

    def any_other_than(self, rung: int) -> int | None:
        """With nothing running, a slow model beats none: lighter rungs first, then better ones."""
        order = [*range(rung + 1, len(self._rungs)), *reversed(range(rung))]
        return next((each for each in order if not self._rungs[each].broken), None)

    def next_in_turn(self, rung: int) -> int:
        return (rung + 1) % len(self._rungs)

    def took_over(self, rung: int, t_s: float, *, returned: bool) -> None:
        self._rungs[rung].broken = False
        if returned:
            self._rungs[rung].returned_at_s = t_s

    def given_up(self, rung: int, t_s: float, *, broken: bool = False) -> None:
        """It ran, and is being left."""
        state = self._rungs[rung]
        returned_s, state.returned_at_s = state.returned_at_s, None
        if returned_s is not None and t_s - returned_s < self._held_after_s:
            self._failed_returns_s.append(t_s)
            self.failed_try(rung, t_s, broken=broken)
        else:
            state.broken, state.failed_tries, state.retry_at_s = broken, 0, t_s + self._recover_after_s

    def failed_try(self, rung: int, t_s: float, *, broken: bool) -> None:
        """Each doubles the wait. A rung's first failure to load is no retry, and doubles nothing."""
        state = self._rungs[rung]
        if state.retry_at_s > float("-inf"):
            state.failed_tries = min(state.failed_tries + 1, _MAX_DOUBLINGS)
        state.broken, state.retry_at_s = broken, t_s + self._recover_after_s * 2**state.failed_tries

    def wait_s(self, rung: int, t_s: float) -> float:
        return max(0.0, self._rungs[rung].retry_at_s - t_s)

    def _usable(self, rung: int, t_s: float) -> bool:
        return not self._rungs[rung].broken or t_s >= self._rungs[rung].retry_at_s
