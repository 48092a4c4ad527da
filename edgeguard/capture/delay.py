"""How much later than usual a frame has come, by the camera's own timestamps. Pure."""

from collections import deque

# Up to half of these may be late in a row. After that, the lateness counts as the camera's usual one.
_REMEMBERED_FRAMES = 64
# Two quartz clocks run apart by less than this, so a pause in the triggers is not taken for a delay.
_DRIFT = 200e-6
# A clock that runs at a wrong rate stays below this many times its spread, so it dates no frame wrongly.
_SPREADS = 4


class DelayMeter:
    """The camera's clock may start anywhere, so only changes in its distance from ours are used."""

    def __init__(self) -> None:
        self._distances_s: deque[float] = deque(maxlen=_REMEMBERED_FRAMES)
        self._last_timestamp_s = 0.0

    def delay_s(self, timestamp_s: float | None, received_s: float) -> float | None:
        """None while there is nothing to compare with. Ordinary jitter gives 0."""
        if timestamp_s is None:
            return None
        if not timestamp_s > self._last_timestamp_s:  # The clock was reset, or it does not run.
            self._distances_s.clear()
        self._last_timestamp_s = timestamp_s
        earlier_s, distance_s = sorted(self._distances_s), received_s * (1 - _DRIFT) - float(timestamp_s)
        self._distances_s.append(distance_s)
        if len(earlier_s) < 2:
            return None
        quartile_s, median_s = earlier_s[len(earlier_s) // 4], earlier_s[len(earlier_s) // 2]
        delay_s = distance_s - median_s
        return delay_s if delay_s > _SPREADS * (median_s - quartile_s) else 0.0
