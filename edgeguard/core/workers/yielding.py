"""A process that loads yields to the line: it is stopped while frames grow old, until they are through. Pure.

A lower priority would not do. It frees neither the caches nor the memory bus, and it cannot be taken back.
"""

import math
import signal

from edgeguard.core.effects import Child

# As shares of the time that a frame may wait.
PAUSE_ABOVE, RESUME_BELOW = 0.15, 0.05
# A line that is overloaded by then cannot keep up even alone, and only the new worker can help it.
CATCH_UP_WITHIN_S = 2.0
# One that is behind, but misses nothing, would begin to miss frames beside the load. It gets longer.
LONGEST_PAUSE_S = 10.0
# The time for which a restart yields if it cures something that is getting worse.
URGENT_WITHIN_S = 10.0


class Yielding:
    def __init__(self, until_s: float) -> None:
        self.until_s = until_s
        self.paused_s = 0.0  # in all the pauses that have ended
        self._has_begun = False
        self._paused: tuple[Child, float] | None = None

    def follow(self, child: Child, pressure: float, now_s: float) -> None:
        is_overloaded = pressure == math.inf
        if is_overloaded and not self._has_begun:  # It would gain nothing.
            self.end(now_s)
        self._has_begun = True
        if self._paused is None:
            if pressure > PAUSE_ABOVE and now_s < self.until_s:
                self._paused = child, now_s
                child.signal(signal.SIGSTOP)
            return
        longest_s = CATCH_UP_WITHIN_S if is_overloaded else LONGEST_PAUSE_S
        if now_s >= min(self.until_s, self._paused[1] + longest_s):
            self.end(now_s)
        elif pressure < RESUME_BELOW:
            self.resume(now_s)

    def prolong(self, now_s: float, by_s: float) -> None:
        if now_s < self.until_s:
            self.until_s = max(self.until_s, now_s + by_s)

    def resume(self, now_s: float) -> None:
        if self._paused is not None:
            (child, since_s), self._paused = self._paused, None
            self.paused_s += now_s - since_s
            child.signal(signal.SIGCONT)

    def end(self, now_s: float) -> None:
        self.until_s = min(self.until_s, now_s)
        self.resume(now_s)
