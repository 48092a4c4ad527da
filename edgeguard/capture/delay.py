"""How much later than usual a frame has come, by the camera's own timestamps. Pure."""

_JITTER_S = 0.010
# Two quartz clocks run apart by less than this, so a pause in the triggers is not taken for a delay.
_DRIFT = 200e-6
# Delayed frames catch up in a burst. If more than this many do not, the camera's clock has been set.
_MOST_LATE_FRAMES = 3


class DelayMeter:
    """The camera's clock may start anywhere, so only changes in its distance from ours are used."""

    def __init__(self) -> None:
        self._last_s: tuple[float, float] | None = None
        self._delay_s = 0.0
        self._late_frames = 0

    def delay_s(self, timestamp_s: float | None, received_s: float) -> float | None:
        """None while there is nothing to compare with. Ordinary jitter gives 0."""
        if timestamp_s is None:
            return None
        last_s, self._last_s = self._last_s, (float(timestamp_s), received_s)
        if last_s is None or not timestamp_s > last_s[0]:  # The clock was reset, or it does not run.
            self._delay_s, self._late_frames = 0.0, 0
            return None
        taken_apart_s, received_apart_s = float(timestamp_s) - last_s[0], received_s - last_s[1]
        self._delay_s += received_apart_s - taken_apart_s
        self._late_frames += received_apart_s > taken_apart_s / 2
        if self._delay_s <= _JITTER_S + _DRIFT * taken_apart_s or self._late_frames > _MOST_LATE_FRAMES:
            self._delay_s, self._late_frames = 0.0, 0
        return self._delay_s
