"""Observations gathered into the steps that diagnosis works in: a second, or one row of a sparse trace."""

from collections import defaultdict, deque
from dataclasses import dataclass
from statistics import fmean

from edgeguard.core.playbook.baselines.normal import slot_of
from edgeguard.core.playbook.observation import Observation
from edgeguard.core.playbook.streak import StreakPace

_TICK_S = 0.95  # four observations that come a little early are still a second
_RECENT_S = 5.0
_OLDEST_USEFUL_S = 600.0
_READINGS = (
    "swap_bytes_per_s",
    "cpu_percent",
    "iowait_percent",
    "gpu_percent",
    "gpu_clock_hz",
    "emc_percent",
    "emc_clock_hz",
    "temp_c",
    "thermal_throttling",
    "power_throttling",
    "neighbour_cpu_percent",
)


@dataclass(frozen=True, slots=True)
class Tick:
    t_s: float
    step_s: float
    frames_step_s: float  # longer than `step_s` where frames are seconds apart
    slot: int
    latencies_ms: list[float]  # sorted
    signals: dict[str, float]  # those that were read; a camera's are named like `brightness/top`
    seen: Observation  # the last one

    @property
    def is_idle(self) -> bool:
        """No frames, where they would be known. A trace of readings alone is never idle."""
        rate = self.seen.inspected_fps
        return rate == 0 or (not self.latencies_ms and bool(self.seen.cameras))

    @property
    def versions(self) -> dict[str, str]:
        driver = self.seen.reading.driver_version
        return {**self.seen.versions, **({"driver": driver} if driver else {})}


class Ticker:
    def __init__(self) -> None:
        self._pace, self._frames_pace = StreakPace(), StreakPace()
        self._last_s = float("-inf")
        self._latencies_ms: list[float] = []
        self._history: defaultdict[str, deque[tuple[float, float]]] = defaultdict(lambda: deque(maxlen=6))
        self.neighbour_name: str | None = None

    def add(self, seen: Observation) -> Tick | None:
        self._latencies_ms += seen.latencies_ms
        if seen.t_s - self._last_s < _TICK_S:
            return None
        latencies_ms, self._latencies_ms, self._last_s = sorted(self._latencies_ms), [], seen.t_s
        signals = _signals(seen)
        for name, value in signals.items():
            self._history[name].append((seen.t_s, value))
        self.neighbour_name = seen.reading.neighbour_name or self.neighbour_name
        step_s = self._pace.step_s(seen.t_s)
        frames_step_s = self._frames_pace.step_s(seen.t_s) if latencies_ms else 0.0
        return Tick(seen.t_s, step_s, frames_step_s, slot_of(seen.week_s), latencies_ms, signals, seen)

    def recent_mean(self, signal: str) -> float | None:
        """The mean of the last few seconds of a signal, unless it has long been missing."""
        history = self._history.get(signal)
        if not history or self._last_s - history[-1][0] > _OLDEST_USEFUL_S:
            return None
        return fmean([value for t_s, value in history if t_s > history[-1][0] - _RECENT_S])


def _signals(seen: Observation) -> dict[str, float]:
    reading = seen.reading
    signals = {name: float(value) for name in _READINGS if (value := getattr(reading, name)) is not None}
    if seen.cameras:  # live, where having no neighbour or fallback is a reading too
        signals.setdefault("neighbour_cpu_percent", 0.0)
        signals["provider_fallback"] = float(seen.provider_fallback is not None)
    if seen.inspected_fps:
        signals["inspected_fps"] = seen.inspected_fps
        if seen.captured_fps:
            signals["inspected_share"] = min(1.0, seen.inspected_fps / seen.captured_fps)
    for camera in seen.cameras:
        if camera.brightness is not None:
            signals[f"brightness/{camera.name}"] = camera.brightness
        if camera.captured_fps and not (camera.lost or camera.triggered):
            signals[f"captured_fps/{camera.name}"] = camera.captured_fps
    return signals
