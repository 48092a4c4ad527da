"""Rates, percentiles and stage times over the last few seconds."""

from collections import deque
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from edgeguard.percentiles import percentile

STAGES = ("decode", "wait", "preprocess", "infer", "postprocess", "publish")
_MAX_SAMPLES = 30_000


class Timing(NamedTuple):
    at_s: float
    latency_ms: float
    age_ms: float
    truncated: bool
    wait: float  # this and the rest in ms
    preprocess: float
    infer: float
    postprocess: float
    publish: float


class CameraMeter:
    """Exact values, since the window is short. Each sample starts with its time."""

    def __init__(self, window_s: float) -> None:
        self.window_s = window_s
        self.captured: deque[tuple[float, float | None]] = deque(maxlen=_MAX_SAMPLES)  # and decode_ms
        self.inspected: deque[Timing] = deque(maxlen=_MAX_SAMPLES)
        self.since_s: float | None = None

    def trim(self, now_s: float) -> None:
        for samples in (self.captured, self.inspected):
            while samples and samples[0][0] <= now_s - self.window_s:
                samples.popleft()

    def rates(self, now_s: float) -> tuple[float | None, float | None]:
        """Frames captured and inspected a second; unknown until the camera has been up for a second."""
        if self.since_s is None or now_s - self.since_s < 1:
            return None, None
        span_s = min(self.window_s, now_s - self.since_s)

        def rate(samples: Sequence[tuple[float, ...] | tuple[float, float | None]]) -> float:
            return len(samples) / (now_s - samples[0][0] if len(samples) == _MAX_SAMPLES else span_s)

        return rate(self.captured), rate(self.inspected)


def total_rates(meters: Iterable[CameraMeter], now_s: float) -> tuple[float | None, float | None]:
    known = [
        (captured, inspected or 0.0)
        for captured, inspected in (m.rates(now_s) for m in meters)
        if captured is not None
    ]
    if not known:
        return None, None
    return round(sum(rate for rate, _ in known), 2), round(sum(rate for _, rate in known), 2)


def throughput(meters: Sequence[CameraMeter], now_s: float) -> dict[str, float | None]:
    timings = [timing for meter in meters for timing in meter.inspected]
    latencies_ms = sorted(timing.latency_ms for timing in timings)
    captured_fps, inspected_fps = total_rates(meters, now_s)
    return {
        **{f"latency_p{rank}_ms": _rounded(percentile(latencies_ms, rank)) for rank in (50, 90, 95, 99)},
        "age_p95_ms": _rounded(percentile((timing.age_ms for timing in timings), 95)),
        "captured_fps": captured_fps,
        "inspected_fps": inspected_fps,
    }


def stage_means_ms(meters: Sequence[CameraMeter]) -> dict[str, float | None]:
    means = {"decode": _mean([ms for meter in meters for _, ms in meter.captured if ms is not None])}
    return means | {stage: mean_of(meters, stage) for stage in STAGES[1:]}


def mean_of(meters: Sequence[CameraMeter], field: str) -> float | None:
    return _mean([getattr(timing, field) for meter in meters for timing in meter.inspected])


def _mean(values: Sequence[float]) -> float | None:
    return _rounded(fmean(values)) if values else None


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 3)
