"""Exhaustion: what is growing, how long it can go on, and when a fresh worker must be loading."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from edgeguard.core.playbook.anomalies import Anomalies, Symptom
from edgeguard.core.playbook.diagnosis.growth import Growth, Matters
from edgeguard.core.playbook.diagnosis.ticks import Tick
from edgeguard.core.playbook.streak import Streak
from edgeguard.readings import Reading
from edgeguard.text.sentences import say
from edgeguard.types import Cause

_AVAILABLE = "mem_available_bytes"
_FULL = "device_memory"
_FULL_SHARE, _NO_LONGER_FULL_SHARE, _FULL_FOR_S = 0.85, 0.82, 300.0
_WARM_UP_S = 2.0
_LONGEST_LOAD_S = 120.0
_MARGIN_OF_LIMIT = 0.005
USABLE_DESCRIPTORS = 0.9


def _bytes_that_matter(value: float, span_s: float) -> float:
    return max(16e6, value * (0.01 if span_s < 300 else 0.02))


@dataclass(frozen=True)
class _Resource:
    noun: str
    cause: Cause
    clause: str
    matters: Matters


_RESOURCES = {
    "rss_bytes": _Resource(
        say("diagnosis.resource_memory"),
        "host_memory_leak",
        say("diagnosis.host_memory_leak"),
        _bytes_that_matter,
    ),
    "gpu_memory_bytes": _Resource(
        say("diagnosis.resource_gpu_memory"),
        "gpu_memory_leak",
        say("diagnosis.gpu_memory_leak"),
        _bytes_that_matter,
    ),
    "open_fds": _Resource(
        say("diagnosis.resource_open_files"),
        "descriptor_leak",
        say("diagnosis.descriptor_leak"),
        lambda value, _: max(10, value * 0.05),
    ),
    # It is negated, so that a fall counts as growth. Every program moves it, so only a large fall matters.
    _AVAILABLE: _Resource(
        say("diagnosis.resource_free_memory"),
        "memory_pressure",
        say("diagnosis.memory_taken"),
        lambda value, _: max(100e6, -value * 0.15),
    ),
}


@dataclass(frozen=True)
class Due:
    resource: str
    clause: str
    evidence: Mapping[str, Any]
    running_out: bool  # of the real thing, not of a configured allowance


class Exhaustion:
    def __init__(self, restart_above_bytes: int | None, anomalies: Anomalies) -> None:
        self._limit_bytes = restart_above_bytes
        self._anomalies = anomalies
        self._growth = {name: Growth(each.matters) for name, each in _RESOURCES.items()}
        self._started_s = 0.0
        self._load_s = 3.0
        self._full = Streak()
        self._leaks: dict[str, Symptom] = {}
        self.due_for_handover: Due | None = None

    @property
    def leak(self) -> Symptom | None:
        """A memory leak that has gone far enough to slow the worker."""
        return next(iter(self._leaks.values()), None)

    def is_growing(self, resource: str) -> bool:
        return resource in self._anomalies

    def load_took(self, load_s: float) -> None:
        self._load_s = min(load_s, _LONGEST_LOAD_S)

    def worker_started(self, t_s: float) -> None:
        self._started_s, self._leaks, self.due_for_handover = t_s, {}, None
        for name, resource in _RESOURCES.items():
            self._growth[name] = Growth(resource.matters)
            self._anomalies.clear(name, t_s, say("diagnosis.new_worker", resource=resource.noun))

    def judge(self, tick: Tick) -> None:
        reading = tick.seen.reading
        if tick.t_s - self._started_s < _WARM_UP_S:
            return
        for name in _RESOURCES:
            value = getattr(reading, name)
            # A second worker that is loading takes memory too.
            if value is not None and not (name == _AVAILABLE and tick.seen.overlap):
                self._growth[name].add(tick.t_s, -value if name == _AVAILABLE else value)
                self._follow(name, value, tick)
        if not tick.seen.overlap:
            self._follow_fullness(tick)

    def _follow(self, name: str, value: int, tick: Tick) -> None:
        resource, growth, anomalies = _RESOURCES[name], self._growth[name], self._anomalies
        rate = growth.rate_per_s
        if self.due_for_handover and self.due_for_handover.resource == name:
            self.due_for_handover = None
        self._leaks.pop(name, None)
        if rate is None:
            anomalies.clear(name, tick.t_s, say("diagnosis.levelled_off", resource=resource.noun))
            return
        if name == _AVAILABLE and name not in anomalies and self._worker_explains(rate):
            return
        room, limit = self._room(name, value, tick.seen.reading)
        unit = "fds" if name == "open_fds" else "bytes"
        evidence = {
            "resource": name,
            name: value,
            f"rate_{unit}_per_hour": round(rate * 3600),
            f"limit_{unit}": limit,
            "time_left_s": None if room is None else round(max(0.0, room) / rate),
        }
        cause = Symptom(resource.cause, resource.clause, evidence)
        if name not in anomalies:
            symptom = Symptom(
                resource.cause, say("diagnosis.forecast", trend=_forecast(name, value, rate, room))
            )
            anomalies.tell(name, "exhaustion", "warning", tick.t_s, symptom, cause)
        if name in ("rss_bytes", "gpu_memory_bytes") and value >= 1.25 * (growth.first or 0):
            self._leaks[name] = cause
        if room is not None and self._is_due(name, value, rate, room, tick):
            clause = _forecast(name, value, rate, room)
            due = Due(name, clause, evidence, running_out=name != "rss_bytes" or limit != self._limit_bytes)
            self.due_for_handover = self.due_for_handover or due

    def _worker_explains(self, rate: float) -> bool:
        return (
            sum(self._growth[name].rate_per_s or 0.0 for name in ("rss_bytes", "gpu_memory_bytes")) > rate / 2
        )

    def _room(self, name: str, value: int, reading: Reading) -> tuple[float | None, int | None]:
        """How much further it can go, and the limit that it then meets."""
        if name == "open_fds":
            return (None, None) if reading.fd_limit is None else (reading.fd_limit - value, reading.fd_limit)
        spare = _spare_bytes(reading)
        if name == _AVAILABLE:
            return spare, None if spare is None else value - spare
        if (
            name == "rss_bytes"
            and self._limit_bytes
            and (spare is None or self._limit_bytes - value <= spare)
        ):
            return self._limit_bytes - value, self._limit_bytes
        return spare, None if spare is None else value + spare

    def _is_due(self, name: str, value: int, rate: float, room: float, tick: Tick) -> bool:
        """Is there just time left to load a worker, allowing for the reading's noise?"""
        growth, reading = self._growth[name], tick.seen.reading
        lead_s = 2 * self._load_s + 2 + 2 * tick.step_s
        margin = rate * lead_s + growth.largest_jump + (value + room) * _MARGIN_OF_LIMIT
        if name == "open_fds":
            return room <= max(margin, (value + room) * (1 - USABLE_DESCRIPTORS))
        if name == _AVAILABLE:
            # On an Orin this is the only sign of a leak in GPU memory, so a fresh worker is worth one try.
            return room <= margin and reading.gpu_percent is not None and reading.gpu_memory_bytes is None
        if name == "rss_bytes" and value + room == self._limit_bytes:
            return room <= margin
        fresh = growth.first or 0
        if value >= 1.5 * fresh:  # go while a second worker still fits, and the handover costs no frames
            return room <= margin + fresh
        return room <= margin < value - fresh  # unless a fresh worker would give next to nothing back

    def _follow_fullness(self, tick: Tick) -> None:
        reading, anomalies = tick.seen.reading, self._anomalies
        total, used = reading.ram_total_bytes, reading.ram_used_bytes
        if total and reading.mem_available_bytes is not None:
            used = total - reading.mem_available_bytes
        if not total or used is None:
            return
        self._full.update(
            used / total > (_NO_LONGER_FULL_SHARE if _FULL in anomalies else _FULL_SHARE), tick.step_s
        )
        if not self._full.count:
            anomalies.clear(_FULL, tick.t_s, say("diagnosis.memory_free"))
        elif _FULL not in anomalies and self._full.reached(_FULL_FOR_S, 2):
            evidence = {"ram_used_bytes": used, "ram_total_bytes": total, "for_s": round(self._full.lasted_s)}
            clause = say("diagnosis.memory_full", share=used / total, for_s=_FULL_FOR_S)
            cause = self.leak or Symptom("memory_pressure", say("diagnosis.memory_pressure"))
            anomalies.tell(
                _FULL, "exhaustion", "warning", tick.t_s, Symptom(cause.cause, clause, evidence), cause
            )


def _spare_bytes(reading: Reading) -> int | None:
    """Free memory, less what the kernel needs to stay well."""
    if reading.mem_available_bytes is None:
        return None
    return reading.mem_available_bytes - max(200_000_000, (reading.ram_total_bytes or 0) // 30)


def _forecast(name: str, value: int, rate: float, room: float | None) -> str:
    trend = _trend(name, value, rate)
    if room is None:
        return trend
    if room <= 0:
        return say("diagnosis.no_time_left", trend=trend)
    return say("diagnosis.time_left", trend=trend, left_s=room / rate)


def _trend(name: str, value: int, rate: float) -> str:
    a_minute, an_hour = round(rate * 60), round(rate * 3600)
    if name == "open_fds":
        if a_minute >= 10:
            pace = say("diagnosis.count_a_minute", count=a_minute)
        else:
            pace = say("diagnosis.count_an_hour", count=an_hour)
        return say("diagnosis.open_files_grow", count=value, pace=pace)
    if a_minute >= 10e6:
        pace = say("diagnosis.bytes_a_minute", size_bytes=a_minute)
    else:
        pace = say("diagnosis.bytes_an_hour", size_bytes=an_hour)
    if name == _AVAILABLE:
        return say("diagnosis.free_memory_falls", size_bytes=value, pace=pace)
    if name == "gpu_memory_bytes":
        return say("diagnosis.gpu_memory_grows", size_bytes=value, pace=pace)
    return say("diagnosis.memory_grows", size_bytes=value, pace=pace)
