"""Measures a camera's rate, and how far a shortage of CPU here could have lowered it."""

import math
import time
from pathlib import Path
from typing import NamedTuple

from edgeguard.ipc.camera_messages import RateSeen

# A stream may begin with a burst of frames that the camera had buffered.
_SETTLE_S = 0.5
_WINDOW_S = 1.5
_WINDOW_FRAMES = 3
# Busier than this, we were hardly ever waiting for the camera, so the rate is ours and not its.
_SATURATED = 0.7


class Clocks(NamedTuple):
    wall_s: float
    cpu_s: float
    queued_s: float  # ready to run, but not running


def read_clocks() -> Clocks:
    try:
        queued_ns = int(Path("/proc/thread-self/schedstat").read_text().split()[1])
    except FileNotFoundError:  # a kernel without CONFIG_SCHED_INFO
        queued_ns = 0
    return Clocks(time.monotonic(), time.process_time(), queued_ns / 1e9)


def rate_between(start: Clocks, end: Clocks, frames: int) -> RateSeen:
    wall_s, cpu_s, queued_s = (after - before for before, after in zip(start, end, strict=True))
    is_saturated = cpu_s + queued_s > _SATURATED * wall_s
    return RateSeen(frames / wall_s, math.inf if is_saturated else frames / (wall_s - queued_s))


class RateMeter:
    def __init__(self) -> None:
        self._start: Clocks | None = None
        self._first_s: float | None = None
        self._frames = 0

    def frame(self, now_s: float) -> RateSeen | None:
        """Gives a measurement at the end of each window."""
        if self._start is None:
            self._first_s = self._first_s or now_s
            if now_s - self._first_s >= _SETTLE_S:
                self._start = read_clocks()
            return None
        self._frames += 1
        if now_s - self._start.wall_s < _WINDOW_S or self._frames < _WINDOW_FRAMES:
            return None
        start, self._start = self._start, read_clocks()
        frames, self._frames = self._frames, 0
        return rate_between(start, self._start, frames)
