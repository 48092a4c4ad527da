"""Which rungs have failed, and when each may be tried again."""

from collections.abc import Sequence
from dataclasses import dataclass

_MAX_DOUBLINGS = 6
# A return counts as a failed try unless it lasts for this many times `recover_after`.
_HELD_AFTER_WAITS = 6


@dataclass
class _Rung:
    name: str
    broken: bool = False  # it would not load, or kept crashing
    failed_tries: int = 0
    retry_at_s: float = 0.0
    returned_at_s: float | None = None


class Ladder:
    def __init__(self, names: Sequence[str], recover_after_s: float) -> None:
        self._rungs = [_Rung(name) for name in names]
        self._recover_after_s = recover_after_s

    def name(self, rung: int) -> str:
        return self._rungs[rung].name

    def lighter_than(self, rung: int, t_s: float) -> int | None:
        return next((each for each in range(rung + 1, len(self._rungs)) if self._usable(each, t_s)), None)

    def better_than(self, rung: int, t_s: float) -> int | None:
        """The nearest better rung whose wait is over. Only broken ones are stepped past."""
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

    def left(self, rung: int, t_s: float, *, broken: bool = False) -> None:
        """It was given up, or failed a try. Each failed try doubles the wait."""
        state = self._rungs[rung]
        tried_s = state.returned_at_s
        held = tried_s is None or t_s - tried_s >= _HELD_AFTER_WAITS * self._recover_after_s
        state.failed_tries = 0 if held else min(state.failed_tries + 1, _MAX_DOUBLINGS)
        state.retry_at_s = t_s + self._recover_after_s * 2**state.failed_tries
        state.broken = broken

    def trying(self, rung: int, t_s: float) -> None:
        self._rungs[rung].returned_at_s = t_s

    def works(self, rung: int) -> None:
        self._rungs[rung].broken = False

    def wait_s(self, rung: int, t_s: float) -> float:
        return max(0.0, self._rungs[rung].retry_at_s - t_s)

    def _usable(self, rung: int, t_s: float) -> bool:
        return not self._rungs[rung].broken or t_s >= self._rungs[rung].retry_at_s
