"""How much later than usual a frame has come, by the camera's own timestamps. Pure."""

import math

_JITTER_S = 0.010
# Two quartz clocks run apart by less than this, so a pause in the triggers is not taken for a delay.
_DRIFT = 200e-6
# Delayed frames catch up in a burst. If more than this many do not, the camera's clock has been set.
_MOST_LATE_FRAMES = 3
# Where a part depends on it, a longer delay is never taken for that. It may be a queue that stays full.
_MOST_FORGIVEN_S = 0.1


class DelayMeter:
    """The camera's clock may start anywhere, so only changes in its distance from ours are used."""

    def __init__(self, *, is_strict: bool = False, runs_freely: bool = False) -> None:
        self.is_strict, self._runs_freely = is_strict, runs_freely
        self._last_s: tuple[float, float] | None = None
        self._delay_s = 0.0
        self._late_frames = 0

    @property
    def is_stuck(self) -> bool:
        """The frames do not catch up. Opening the camera again empties its queue, and mends its clock."""
        return self._late_frames > _MOST_LATE_FRAMES

    def delay_s(self, timestamp_s: float | None, received_s: float) -> float | None:
        """None while there is nothing to compare with. Ordinary jitter gives 0."""
        if timestamp_s is None:
            return None
        last_s, self._last_s = self._last_s, (float(timestamp_s), received_s)
        if last_s is None or not timestamp_s > last_s[0]:  # The clock was reset, or it does not run.
            self._delay_s, self._late_frames = 0.0, 0
            # A frame from before the last one may just as well be an old one.
            return math.inf if self.is_strict and last_s and timestamp_s < last_s[0] else None
        taken_apart_s, received_apart_s = float(timestamp_s) - last_s[0], received_s - last_s[1]
        self._delay_s += received_apart_s - taken_apart_s
        self._late_frames += received_apart_s > taken_apart_s / 2
        # A stream may begin with a burst of old frames. While it gains on them, its age is not known.
        if self._runs_freely and self._delay_s < -max(_JITTER_S, taken_apart_s / 2):
            self._delay_s, self._late_frames = 0.0, 0
            return math.inf
        is_forgiven = self.is_stuck and not (self.is_strict and self._delay_s > _MOST_FORGIVEN_S)
        if self._delay_s <= _JITTER_S + _DRIFT * taken_apart_s or is_forgiven:
            self._delay_s, self._late_frames = 0.0, 0
        return self._delay_s
