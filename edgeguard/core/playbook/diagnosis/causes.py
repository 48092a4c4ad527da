"""Why is it slow? Each suspect compares the last few seconds of readings with what is usual."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from edgeguard.core.playbook.anomalies import Symptom
from edgeguard.core.playbook.baselines.baseline import Baseline
from edgeguard.core.playbook.diagnosis.ticks import Tick, Ticker
from edgeguard.text.sentences import say
from edgeguard.types import Cause

LEAKS: tuple[Cause, ...] = ("host_memory_leak", "gpu_memory_leak")
UNKNOWN = Symptom("unknown", "")
SLOW_RATE = 0.8  # of the usual frames a second

_SLOW_CLOCK = 0.8
_BUSY_CPU_PERCENT = 85.0
# Idle clocks fall, so scarce frames take longer: 1.6 times was measured on an Orin Nano.
_SLOWER_WHEN_PACED = 2.0


@dataclass(frozen=True)
class Circumstances:
    tick: Tick
    ticker: Ticker
    baseline: Baseline
    latency_ratio: float = 1.0  # the median, over the baseline's
    leak: Symptom | None = None
    # A camera's size changed long before the slow-down began, so that is not its cause.
    drift_is_old: bool = False

    def rose(self, signal: str, *, to: float, by: float) -> bool:
        now = self.ticker.recent_mean(signal)
        return now is not None and now >= to and now >= (self.baseline.usual(signal) or 0.0) + by

    def fell(self, signal: str, *, to_share: float) -> bool:
        now, usual = self.ticker.recent_mean(signal), self.baseline.usual(signal)
        return now is not None and usual is not None and now < usual * to_share

    def figures(self, *signals: str) -> dict[str, float | None]:
        figures: dict[str, float | None] = {}
        for signal in signals:
            now, usual, name = (
                self.ticker.recent_mean(signal),
                self.baseline.usual(signal),
                signal.split("/")[0],
            )
            if now is not None:
                figures |= {name: round(now, 2), f"usual_{name}": usual and round(usual, 2)}
        return figures


def input_size(scene: Circumstances) -> Symptom | None:
    for camera in scene.tick.seen.cameras:
        if camera.actual_size not in (None, camera.pinned_size) and not (camera.lost or scene.drift_is_old):
            actual, pinned = (
                "×".join(map(str, size or ())) for size in (camera.actual_size, camera.pinned_size)
            )
            evidence = {"camera": camera.name, "actual_size": actual, "pinned_size": pinned}
            return Symptom("input_size_changed", say("diagnosis.input_size_changed", **evidence), evidence)
    return None


def _cpu_fallback(scene: Circumstances) -> Symptom | None:
    why = scene.tick.seen.provider_fallback
    declared = why is not None and (scene.baseline.usual("provider_fallback") or 0.0) < 0.5
    gpu_deserted = (scene.baseline.usual("gpu_percent") or 0) >= 15 and scene.fell(
        "gpu_percent", to_share=0.15
    )
    if not declared and not (gpu_deserted and scene.latency_ratio >= 1.5):
        return None
    evidence = {"provider_fallback": why, **scene.figures("gpu_percent", "cpu_percent")}
    return Symptom("cpu_fallback", say("diagnosis.cpu_fallback"), evidence)


def _thermal(scene: Circumstances) -> Symptom | None:
    guess = scene.ticker.recent_mean("thermal_throttling") is None and (
        scene.rose("temp_c", to=85, by=8)
        or (scene.rose("temp_c", to=75, by=12) and scene.fell("gpu_clock_hz", to_share=_SLOW_CLOCK))
    )
    if not (guess or scene.rose("thermal_throttling", to=0.3, by=0.3)):
        return None
    evidence = scene.figures("thermal_throttling", "temp_c", "gpu_clock_hz")
    return Symptom("thermal_throttling", say("diagnosis.thermal_throttling"), evidence)


def _power(scene: Circumstances) -> Symptom | None:
    # A governor lowers the clock of an idle GPU too, but never of one that has become busier.
    held_back = scene.fell("gpu_clock_hz", to_share=_SLOW_CLOCK) and scene.rose("gpu_percent", to=0, by=5)
    guess = held_back and scene.ticker.recent_mean("power_throttling") is None
    if not (guess or scene.rose("power_throttling", to=0.15, by=0.15)):
        return None
    evidence = scene.figures("power_throttling", "gpu_clock_hz", "temp_c")
    return Symptom("power_throttling", say("diagnosis.power_throttling"), evidence)


def _swapping(scene: Circumstances) -> Symptom | None:
    if not scene.rose("swap_bytes_per_s", to=1e6, by=1e6):
        return None
    rate = round(scene.ticker.recent_mean("swap_bytes_per_s") or 0)
    evidence = scene.figures("swap_bytes_per_s", "iowait_percent")
    return Symptom("swapping", say("diagnosis.swapping", rate_bytes=rate), evidence)


def _io_wait(scene: Circumstances) -> Symptom | None:
    if not scene.rose("iowait_percent", to=10, by=8):
        return None
    return Symptom("io_wait", say("diagnosis.io_wait"), scene.figures("iowait_percent"))


def _neighbour(scene: Circumstances) -> Symptom | None:
    # On a device that was busy before, a new busy process adds little to the total CPU load.
    hungry = scene.rose("neighbour_cpu_percent", to=50, by=30) or (
        scene.rose("neighbour_cpu_percent", to=80, by=10) and scene.rose("cpu_percent", to=95, by=0)
    )
    cpu_percent = scene.ticker.recent_mean("cpu_percent")
    evidence = scene.figures("neighbour_cpu_percent", "cpu_percent")
    if hungry and (cpu_percent is None or cpu_percent >= 60):
        name = scene.ticker.neighbour_name
        clause = say("diagnosis.cpu_unknown_neighbour")
        if name is not None:
            clause = say(
                "diagnosis.cpu_neighbour", process=name, percent=evidence["neighbour_cpu_percent"] or 0
            )
        return Symptom("cpu_neighbour", clause, {"process": name, **evidence})
    unseen = scene.ticker.recent_mean("neighbour_cpu_percent") is None
    if unseen and scene.rose("cpu_percent", to=_BUSY_CPU_PERCENT, by=25):
        return Symptom("cpu_neighbour", say("diagnosis.cpu_unknown_neighbour"), {"process": None, **evidence})
    return None


def is_hogged(scene: Circumstances) -> bool:
    """A newcomer takes more than a core, and no CPU is left."""
    return scene.rose("cpu_percent", to=95, by=0) and scene.rose("neighbour_cpu_percent", to=100, by=50)


def _neighbour_on_full_cpu(scene: Circumstances) -> Symptom | None:
    return _neighbour(scene) if scene.rose("cpu_percent", to=_BUSY_CPU_PERCENT, by=0) else None


def _bandwidth(scene: Circumstances) -> Symptom | None:
    slow_clock = scene.fell("emc_clock_hz", to_share=_SLOW_CLOCK) and scene.rose("emc_percent", to=0, by=5)
    if not (slow_clock or scene.rose("emc_percent", to=30, by=18)):
        return None
    evidence = scene.figures("emc_percent", "emc_clock_hz")
    return Symptom("memory_bandwidth", say("diagnosis.memory_bandwidth"), evidence)


def _dark(scene: Circumstances) -> Symptom | None:
    for camera in scene.tick.seen.cameras:
        if scene.fell(f"brightness/{camera.name}", to_share=0.6):
            figures = scene.figures(f"brightness/{camera.name}", f"captured_fps/{camera.name}")
            clause = say("diagnosis.dark_picture", camera=camera.name)
            return Symptom("dark_picture", clause, {"camera": camera.name, **figures})
    return None


def slow_camera(scene: Circumstances, share: float = SLOW_RATE) -> Symptom | None:
    for camera in scene.tick.seen.cameras:
        signal = f"captured_fps/{camera.name}"
        if signal not in scene.tick.signals:
            continue
        usual = camera.pinned_fps or scene.baseline.settled(signal)
        if usual and (now := scene.tick.signals[signal]) < usual * share:
            evidence = {"camera": camera.name, "captured_fps": round(now, 1), "usual_fps": round(usual, 1)}
            clause = say("diagnosis.slow_camera", camera=camera.name, fps=now, usual_fps=usual)
            return Symptom("slow_camera", clause, evidence)
    return None


def _starved(scene: Circumstances) -> Symptom | None:
    if scene.latency_ratio >= _SLOWER_WHEN_PACED or scene.fell("inspected_share", to_share=SLOW_RATE):
        return None
    if scene.tick.seen.cameras:
        return slow_camera(scene)
    # A trace has no cameras. If latency and GPU load are as usual, the missing frames never arrived.
    as_quick = bool(scene.tick.latencies_ms) and scene.latency_ratio < 1.15
    if (
        as_quick
        and scene.fell("inspected_fps", to_share=SLOW_RATE)
        and not scene.rose("gpu_percent", to=0, by=10)
    ):
        return Symptom("slow_camera", say("diagnosis.fewer_frames_arrive"), scene.figures("inspected_fps"))
    return None


def _starved_alone(scene: Circumstances) -> Symptom | None:
    """If the model is as fast as usual, the camera is the cause, whatever else happens on the device."""
    if scene.latency_ratio >= 1.15 or (starved := _starved(scene)) is None:
        return None
    return _dark(scene) or starved


def _runtime(scene: Circumstances) -> Symptom | None:
    changed = scene.baseline.changed(scene.tick.versions)
    if not changed:
        return None
    each_change = (
        say("diagnosis.runtime_changed", package=name, old=each["from"], new=each["to"])
        for name, each in changed.items()
    )
    clause = reduce(lambda first, second: say("diagnosis.both", first=first, second=second), each_change)
    return Symptom("runtime_changed", clause, {"changed": changed})


# Plain facts come before inferences, and a cause before its own effects.
_SUSPECTS: tuple[Callable[[Circumstances], Symptom | None], ...] = (
    input_size,
    _cpu_fallback,
    _starved_alone,
    _thermal,
    _power,
    _swapping,
    _neighbour_on_full_cpu,
    _io_wait,
    _bandwidth,
    _neighbour,
    _dark,
    _starved,
    lambda scene: scene.leak,
    _runtime,
)


def likeliest(scene: Circumstances) -> Symptom:
    return next((finding for suspect in _SUSPECTS if (finding := suspect(scene))), UNKNOWN)
