"""Seeded incidents with a known class and cause.

Severities are drawn across the classes' boundaries, and how a fault shows in the readings is drawn apart
from how much it slows. The true class comes from the noise-free state, by the classes' definitions.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from edgeguard_sim.incidents_device import Jetson, State, distraction, log_uniform

# Given the healthy state and the slow-down, what changes besides latency.
Signs = Callable[[random.Random, State, float], dict[str, Any]]


def _on_cpu(state: State, slowdown: float) -> dict[str, Any]:
    """The extra time is not spent on the GPU."""
    return {"gpu_share": state.gpu_share / slowdown}


_SLOWDOWNS: dict[str, Signs] = {
    "thermal_throttling": lambda rng, s, x: {
        "throttle": "thermal",
        "temp_c": rng.uniform(83, 101),
        "gpu_clock_hz": 1e9 / x,
    },
    "power_throttling": lambda rng, s, x: {"throttle": "power", "gpu_clock_hz": 1e9 / x},
    "memory_bandwidth": lambda rng, s, x: rng.choice(
        (
            {"emc_percent": rng.uniform(s.emc_percent + 10, 100)},
            {"emc_percent": min(100, s.emc_percent * x * 2), "emc_clock_hz": 3.2e9 / x / 2},
        )
    ),
    "cpu_neighbour": lambda rng, s, x: {
        "neighbour": ("cc1plus", rng.uniform(60, 550)),
        "cpu_percent": rng.uniform(65, 100),
        **_on_cpu(s, x),
    },
    "swapping": lambda rng, s, x: {
        "swap_bytes_per_s": log_uniform(rng, 0.7e6, 80e6),
        "iowait_percent": rng.uniform(2, 40),
        **_on_cpu(s, x),
    },
    "io_wait": lambda rng, s, x: {"iowait_percent": rng.uniform(6, 60), **_on_cpu(s, x)},
    "cpu_fallback": lambda rng, s, x: {
        "fallback": "CUDA failed to start" if rng.random() < 0.8 else None,
        "gpu_share": 0.0,
        "cpu_percent": rng.uniform(60, 100),
    },
    "input_size_changed": lambda rng, s, x: {
        "size": (1920, 1080),
        "cpu_percent": s.cpu_percent + 10,
        **_on_cpu(s, x),
    },
    "runtime_changed": lambda rng, s, x: {"runtime": "1.22.0", "gpu_share": rng.uniform(0.9, 1)},
    "unknown": lambda rng, s, x: {"gpu_share": rng.uniform(0.5, 1)},
}
_LEAKS = {
    "host_memory_leak": ("rss_bytes", 0.1e9, 2e9),
    "gpu_memory_leak": ("gpu_memory_bytes", 0.1e9, 2e9),
    "descriptor_leak": ("open_fds", 30, 800),
    "memory_pressure": ("others_bytes", 1.5e9, 3.5e9),
}
_FAULTS = (
    *_SLOWDOWNS,
    *_LEAKS,
    *(
        "slow_camera",
        "dark_picture",
        "gpu_swings",
        "gpu_swings",
        "burst",
        "burst",
        "burst",
        "nothing",
        "nothing",
    ),
)


@dataclass(frozen=True)
class Incident:
    device: Jetson
    onset_s: float
    end_s: float
    step_s: float  # from the onset on
    true_class: str  # or "none"
    true_cause: str | None  # None where there is nothing to find

    def steps_s(self) -> Iterator[float]:
        """Long steps while the baseline is learned, and short ones around the onset."""
        t_s = 0.0
        while t_s < self.end_s:
            step_s = 8.0 if t_s < self.onset_s - 50 else 1.0 if t_s < self.onset_s - 2 else self.step_s
            t_s += step_s
            yield step_s


def draw(seed: int, noises: Sequence[Sequence[float]]) -> Incident:
    rng = random.Random(seed)
    device, onset_s, fault = Jetson(rng, noises), rng.uniform(720, 1200), rng.choice(_FAULTS)
    for _ in range(rng.choice((0, 1, 1, 2))):
        device.effects.append(distraction(rng, onset_s + rng.uniform(-300, 20)))
    if fault == "nothing":
        return Incident(device, onset_s, onset_s + 120, 1.0, "none", None)
    if fault == "burst":
        return _burst(rng, device, onset_s)
    if fault in _LEAKS:
        return _leak(rng, device, onset_s, fault)
    if fault == "gpu_swings":
        return _swings(rng, device, onset_s)
    return _slowdown(rng, device, onset_s, fault)


def _burst(rng: random.Random, device: Jetson, onset_s: float) -> Incident:
    end_s, slowdown = onset_s + rng.uniform(0.25, 1.9), log_uniform(rng, 2, 20)
    device.effects.append(
        lambda s, t_s: replace(s, median_ms=s.median_ms * slowdown) if onset_s <= t_s < end_s else s
    )
    return Incident(device, onset_s, onset_s + 20, 0.25, "jitter", None)


def _leak(rng: random.Random, device: Jetson, onset_s: float, cause: str) -> Incident:
    name, least, most = _LEAKS[cause]
    total, length_s = log_uniform(rng, least, most), log_uniform(rng, 60, 3 * 86_400)
    chunk = total / log_uniform(rng, 15, 2000)  # allocators grow in steps

    def leak(state: State, t_s: float) -> State:
        grown = max(0.0, t_s - onset_s) / length_s * total // chunk * chunk
        return replace(state, **{name: getattr(state, name) + grown})

    device.effects.append(leak)
    return Incident(device, onset_s, onset_s + length_s, max(1.0, length_s / 200), "exhaustion", cause)


def _swings(rng: random.Random, device: Jetson, onset_s: float) -> Incident:
    low, high, period_s = rng.uniform(0, 35), rng.uniform(70, 100), rng.uniform(2, 16)
    cause = rng.choice(("unknown", "runtime_changed"))

    def swing(state: State, t_s: float) -> State:
        if t_s < onset_s:
            return state
        runtime = "1.22.0" if cause == "runtime_changed" else state.runtime
        return replace(state, gpu_override_percent=high if t_s / period_s % 1 < 0.5 else low, runtime=runtime)

    device.effects.append(swing)
    return Incident(device, onset_s, onset_s + 120, 1.0, "gpu", cause)


def _slowdown(rng: random.Random, device: Jetson, onset_s: float, cause: str) -> Incident:
    healthy = device.healthy
    if cause in _SLOWDOWNS:
        slowdown = log_uniform(rng, 1.2, 5)
        changes = {**_SLOWDOWNS[cause](rng, healthy, slowdown), "median_ms": healthy.median_ms * slowdown}
    else:
        changes = {
            "camera_fps": healthy.camera_fps * rng.uniform(0.15, 0.9),
            "median_ms": healthy.median_ms * rng.uniform(1, 1.6),  # idle clocks fall
        }
        if cause == "dark_picture":  # the exposure lengthens
            changes["brightness"] = healthy.brightness * rng.uniform(0.1, 0.7)
    ramp_s = rng.choice((1e-9, rng.uniform(1, 60)))

    def fault(state: State, t_s: float) -> State:
        if t_s < onset_s:
            return state
        rise_ms = (changes["median_ms"] - healthy.median_ms) * min(1.0, (t_s - onset_s) / ramp_s)
        return replace(state, **{**changes, "median_ms": healthy.median_ms + rise_ms})

    device.effects.append(fault)
    end_s = onset_s + ramp_s + rng.uniform(30, 90)
    true_class = _class_of(healthy, device.state(end_s))
    return Incident(device, onset_s, end_s, 1.0, true_class, None if true_class == "none" else cause)


def _class_of(healthy: State, faulty: State) -> str:
    throughput_down = faulty.fps < 0.8 * healthy.fps
    if faulty.gpu_percent >= 92 and faulty.fps < 0.8 * faulty.camera_fps:
        return "gpu"
    slower = faulty.median_ms >= 1.5 * healthy.median_ms
    return "degradation" if slower or throughput_down or faulty.size != healthy.size else "none"
