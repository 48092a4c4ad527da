"""A pipeline's models, best first: which have failed or are barred, and when each may be tried again.

A rung is a place in that list, and 0 is the best model.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from edgeguard.config.playbook import PlaybookConfig
from edgeguard.rate_limit import RateLimit, backoff_s
from edgeguard.text.sentences import say

_LONGEST_WAIT_FACTOR = 64
# A return has held once it lasts for this many times `recover_after`, or `for` if that is longer.
_HELD_AFTER_WAITS = 6
# Each costs two switches, so a model that passes every trial and never holds makes at most ten a day.
_FAILED_RETURNS_A_DAY = 4
_DAY_S = 86_400


@dataclass
class _Rung:
    name: str
    broken: bool = False  # it would not load, or kept crashing
    barred_because: str | None = None
    failed_tries: int = 0
    retry_at_s: float = float("-inf")
    returned_at_s: float | None = None


class LadderState:
    def __init__(self, names: Sequence[str], config: PlaybookConfig) -> None:
        self._rungs = [_Rung(name) for name in names]
        self._recover_after_s = config.latency.recover_after_s
        overload_for_s = 0.0 if config.overload.missed_above is None else config.overload.for_s
        self._held_after_s = _HELD_AFTER_WAITS * max(
            self._recover_after_s, config.latency.for_s, overload_for_s
        )
        self._failed_returns = RateLimit(_FAILED_RETURNS_A_DAY, _DAY_S)

    def name(self, rung: int) -> str:
        return self._rungs[rung].name

    def is_broken(self, rung: int) -> bool:
        return self._rungs[rung].broken

    def is_barred(self, rung: int) -> bool:
        return self._rungs[rung].barred_because is not None

    def why_barred(self, rung: int) -> str:
        return say("playbook.why_barred", model=self.name(rung), why=self._rungs[rung].barred_because or "")

    def set_bar(self, rung: int, why: str | None) -> None:
        self._rungs[rung].barred_because = why

    def lighter_than(self, rung: int, t_s: float) -> int | None:
        lighter = self._allowed(range(rung + 1, len(self._rungs)))
        return next((each for each in lighter if not (self.is_broken(each) and self.wait_s(each, t_s))), None)

    def better_than(self, rung: int, t_s: float) -> int | None:
        """The nearest better rung whose wait is over. Only broken and barred ones are passed over."""
        if not self._failed_returns.allows(t_s):
            return None
        for each in self._allowed(reversed(range(rung))):
            if not self.wait_s(each, t_s):
                return each
            if not self.is_broken(each):
                break
        return None

    def any_other_than(self, rung: int) -> int | None:
        """A slow model is better than none, so after the lighter rungs come the better ones."""
        others = self._allowed([*range(rung + 1, len(self._rungs)), *reversed(range(rung))])
        return next((each for each in others if not self.is_broken(each)), None)

    def next_in_turn(self, rung: int) -> int:
        """Broken or not. It is `rung` itself if every other model is barred."""
        return next(iter(self._allowed([*range(rung + 1, len(self._rungs)), *range(rung)])), rung)

    def best_allowed(self) -> int | None:
        """In place of a barred model: the best that is not broken, or else the next to be tried again."""
        allowed = [self._rungs[each] for each in self._allowed(range(len(self._rungs)))]
        best = min(allowed, key=lambda each: (each.broken, each.broken and each.retry_at_s), default=None)
        return None if best is None else self._rungs.index(best)

    def took_over(self, rung: int, t_s: float, *, returned: bool) -> None:
        self._rungs[rung].broken = False
        if returned:
            self._rungs[rung].returned_at_s = t_s

    def given_up(self, rung: int, t_s: float, *, broken: bool = False) -> None:
        """It ran, and is being left."""
        state = self._rungs[rung]
        returned_s, state.returned_at_s = state.returned_at_s, None
        if returned_s is not None and t_s - returned_s < self._held_after_s:
            self._failed_returns.take(t_s)
            self.failed_try(rung, t_s, broken=broken)
        else:
            state.broken, state.failed_tries, state.retry_at_s = broken, 0, t_s + self._recover_after_s

    def failed_try(self, rung: int, t_s: float, *, broken: bool) -> None:
        """Each failed retry doubles the wait. The first failure to load does not."""
        state = self._rungs[rung]
        if state.retry_at_s > float("-inf"):
            state.failed_tries += 1
        first_s = self._recover_after_s
        wait_s = backoff_s(state.failed_tries + 1, first_s, first_s * _LONGEST_WAIT_FACTOR)
        state.broken, state.retry_at_s = broken, t_s + wait_s

    def wait_s(self, rung: int, t_s: float) -> float:
        return max(0.0, self._rungs[rung].retry_at_s - t_s)

    def _allowed(self, rungs: Iterable[int]) -> list[int]:
        return [each for each in rungs if not self.is_barred(each)]
