"""One reading from all the sources, each kept at arm's length so that asking never blocks."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import fields
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

from edgeguard.readings import Reading
from edgeguard.telemetry import host, jtop, neighbours, nvml, root_tegrastats, sysfs, tegrastats
from edgeguard.telemetry.source import Pace, Samples, SourceAbsentError, SourceThread

SourceName = Literal["auto", "jtop", "tegrastats", "nvml", "psutil"]

_STOP_WITHIN_S = 0.35
_FIELDS = tuple(field.name for field in fields(Reading))
# Any other field comes from the first source that knows it.
_COMBINE: dict[str, Callable[[list[Any]], Any]] = {
    "temp_c": max,
    "thermal_throttling": any,
    "power_throttling": any,
    # sysfs before jtop: they spell modes differently, and losing jtop must not look like a change of mode.
    "power_mode": itemgetter(-1),
}


class Sampler:
    """Device readings, gathered in the background from `start()` to `stop()`.

    `root` is where the device's /sys, /etc, /var, /dev and /run are found.
    """

    def __init__(
        self,
        source: SourceName = "auto",
        every_s: float = 1.0,
        disk_path: Path | None = None,
        *,
        root: Path = Path("/"),
    ) -> None:
        self._pace = Pace(every_s)
        self._sources = {
            name: SourceThread(name, samples, self._pace, optional=name != source)
            for name, samples in self._choose(source, disk_path, root.absolute()).items()
        }

    def _choose(
        self, source: SourceName, disk_path: Path | None, root: Path
    ) -> dict[str, Callable[[Pace], Samples]]:
        """The sources to run, the most trusted first."""
        chosen: dict[str, Callable[[Pace], Samples]] = {}
        if source != "psutil":
            chosen["root_tegrastats"] = partial(root_tegrastats.samples, root)
        if source in ("auto", "jtop"):
            chosen["jtop"] = partial(jtop.samples, root)
        if source in ("auto", "tegrastats"):
            chosen["tegrastats"] = self._tegrastats_unless_jtop_answers
        if source != "psutil":
            chosen["sysfs"] = partial(sysfs.samples, root)
        if source == "nvml":
            chosen["nvml"] = partial(nvml.samples, root)
        elif source == "auto":
            chosen["nvml"] = partial(_nvml_where_useful, root)
        chosen["psutil"] = host.samples
        chosen["neighbours"] = neighbours.samples
        if disk_path is not None:
            chosen["disk"] = partial(host.disk_samples, disk_path)
        return chosen

    def _tegrastats_unless_jtop_answers(self, pace: Pace) -> Samples:
        if self._jtop_answers():
            return
        with closing(tegrastats.samples(pace)) as samples:
            for sample in samples:
                if self._jtop_answers():
                    return
                yield sample

    def _jtop_answers(self) -> bool:
        return "jtop" in self._sources and self._sources["jtop"].fresh() is not None

    def start(self) -> None:
        for each in self._sources.values():
            each.thread.start()

    def stop(self) -> None:
        """Return within half a second. A thread stuck in the kernel is left behind, as a daemon."""
        self._pace.stopping.set()
        deadline = time.monotonic() + _STOP_WITHIN_S
        for each in self._sources.values():
            if each.thread.is_alive():
                each.thread.join(max(0.0, deadline - time.monotonic()))

    def latest(self, worker_pid: int | None = None) -> Reading:
        """The newest value of each field, or None where it is stale. Does no I/O and takes no lock."""
        samples = [sample for each in self._sources.values() if (sample := each.fresh())]
        merged = {}
        for name in _FIELDS:
            if known := [value for sample in samples if (value := getattr(sample.reading, name)) is not None]:
                merged[name] = _COMBINE[name](known) if name in _COMBINE else known[0]
        for sample in samples:  # the last wins, so NVML does where it runs
            if worker_pid is not None and worker_pid in sample.gpu_bytes_by_pid:
                merged["gpu_memory_bytes"] = sample.gpu_bytes_by_pid[worker_pid]
        return Reading(**merged)

    def answering(self) -> list[str]:
        """The sources that have a fresh sample."""
        return [name for name, each in self._sources.items() if each.fresh()]

    def problems(self) -> dict[str, str]:
        """Why each failing source failed."""
        return {name: problem for name, each in self._sources.items() if (problem := each.problem)}

    def wait_for_sources(self, timeout_s: float) -> None:
        """Block until every source has answered or failed once. Not for the event loop."""
        deadline = time.monotonic() + timeout_s
        for each in self._sources.values():
            each.heard_from.wait(max(0.0, deadline - time.monotonic()))


def _nvml_where_useful(root: Path, pace: Pace) -> Samples:
    # Asked again at each retry, since the driver can load after the service starts.
    if not nvml.is_useful(root):
        raise SourceAbsentError("no GPU that NVML can read")
    return nvml.samples(root, pace)
