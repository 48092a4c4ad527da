"""Readings that any Linux machine has, through psutil."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from edgeguard.readings import Reading
from edgeguard.telemetry.source import Pace, Sample, Samples


@dataclass(frozen=True, slots=True)
class CpuTimes:
    busy_s: float
    iowait_s: float
    total_s: float

    @classmethod
    def now(cls) -> "CpuTimes":
        times = psutil.cpu_times()
        busy_s = times.user + times.nice + times.system + times.irq + times.softirq + times.steal
        return cls(busy_s, times.iowait, busy_s + times.iowait + times.idle)

    def busy_percent_since(self, earlier: "CpuTimes") -> float | None:
        return _percent(self.busy_s - earlier.busy_s, self.total_s - earlier.total_s)

    def iowait_percent_since(self, earlier: "CpuTimes") -> float | None:
        return _percent(self.iowait_s - earlier.iowait_s, self.total_s - earlier.total_s)


def _percent(part_s: float, whole_s: float) -> float | None:
    # The kernel's counters can step back, for example when a core goes offline.
    return round(min(100.0, max(0.0, 100 * part_s / whole_s)), 1) if whole_s > 0 else None


@dataclass(frozen=True, slots=True)
class _Counters:
    at_s: float
    cpu: CpuTimes
    context_switches: int
    swapped_bytes: int


def samples(pace: Pace) -> Samples:
    before = None
    for _ in pace.ticks():
        memory, swap = psutil.virtual_memory(), psutil.swap_memory()
        now = _Counters(
            time.monotonic(), CpuTimes.now(), psutil.cpu_stats().ctx_switches, swap.sin + swap.sout
        )
        reading = Reading(
            ram_used_bytes=memory.total - memory.available,
            ram_total_bytes=memory.total,
            mem_available_bytes=memory.available,
            swap_used_bytes=swap.used if swap.total else None,
            cpu_cores_online=psutil.cpu_count(),
        )
        yield Sample(_with_rates(reading, before, now) if before else reading)
        before = now


def _with_rates(reading: Reading, before: _Counters, now: _Counters) -> Reading:
    elapsed_s = now.at_s - before.at_s
    return replace(
        reading,
        cpu_percent=now.cpu.busy_percent_since(before.cpu),
        iowait_percent=now.cpu.iowait_percent_since(before.cpu),
        context_switches_per_s=round((now.context_switches - before.context_switches) / elapsed_s, 1),
        swap_bytes_per_s=round((now.swapped_bytes - before.swapped_bytes) / elapsed_s, 1),
    )


def disk_samples(path: Path, pace: Pace) -> Samples:
    """A source of its own, because a failing card or a network mount can block."""
    for _ in pace.ticks():
        existing = next(folder for folder in (path, *path.parents) if folder.exists())
        yield Sample(Reading(disk_free_bytes=psutil.disk_usage(str(existing)).free))
