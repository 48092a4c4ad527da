"""The hungriest process that is not edgeguard's, looked for only while the device is busy."""

import os
import time
from collections import Counter
from typing import NamedTuple

from edgeguard.readings import Reading
from edgeguard.telemetry.host import CpuTimes
from edgeguard.telemetry.source import Pace, Sample, Samples

_BUSY_PERCENT = 50.0  # of all cores
_HUNGRY_PERCENT = 10.0  # of one core
_SCAN_SHARE_OF_CORE = 0.001
_LONGEST_SCAN_GAP_S = 10.0
_TICKS_PER_S = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    name: str
    parent: int
    cpu_ticks: int
    started_ticks: int


class Scan(NamedTuple):
    at_s: float  # since boot, the clock of `started_ticks`
    processes: dict[int, Process]


def scan() -> Scan:
    """One raw read a process: psutil.process_iter costs several times as much."""
    at_s = time.clock_gettime(time.CLOCK_BOOTTIME)
    processes = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
            try:
                stat = os.read(descriptor, 1024)
            finally:
                os.close(descriptor)
        except OSError:  # it has just ended
            continue
        name, _, rest = stat.partition(b"(")[2].rpartition(b")")
        fields = rest.split(maxsplit=20)
        cpu_ticks = int(fields[11]) + int(fields[12])
        processes[int(pid)] = Process(
            name.decode(errors="replace"), int(fields[1]), cpu_ticks, int(fields[19])
        )
    return Scan(at_s, processes)


def hungriest(before: Scan, now: Scan, own_pid: int) -> Reading:
    """Processes of one name count together, as a build's compilers or a stress tool's workers should."""
    ticks_by_name: Counter[str] = Counter()
    for pid, process in now.processes.items():
        earlier = before.processes.get(pid)
        if earlier and earlier.started_ticks == process.started_ticks:
            ticks = process.cpu_ticks - earlier.cpu_ticks
        elif process.started_ticks >= before.at_s * _TICKS_PER_S - 1:
            ticks = process.cpu_ticks
        else:
            continue
        if ticks > 0 and not _descends_from(own_pid, pid, now.processes):
            ticks_by_name[process.name] += ticks
    for name, ticks in ticks_by_name.most_common(1):
        percent = 100 * ticks / _TICKS_PER_S / (now.at_s - before.at_s)
        if percent >= _HUNGRY_PERCENT:
            return Reading(neighbour_name=name, neighbour_cpu_percent=round(percent, 1))
    return Reading()


def _descends_from(ancestor: int, pid: int, processes: dict[int, Process]) -> bool:
    for _ in processes:  # bounded, since a reused id could close a loop
        if pid == ancestor or pid not in processes:
            break
        pid = processes[pid].parent
    return pid == ancestor


def samples(pace: Pace) -> Samples:
    cpu_before = CpuTimes.now()
    last_scan, next_scan_s, found = None, 0.0, Reading()
    for _ in pace.ticks():
        cpu = CpuTimes.now()
        busy = (cpu.busy_percent_since(cpu_before) or 0) >= _BUSY_PERCENT
        cpu_before = cpu
        due = time.monotonic() >= next_scan_s
        if due and busy:
            cpu_s = time.thread_time()
            this_scan = scan()
            if last_scan:
                found = hungriest(last_scan, this_scan, os.getpid())
                gap_s = (time.thread_time() - cpu_s) / _SCAN_SHARE_OF_CORE
                next_scan_s = time.monotonic() + min(gap_s, _LONGEST_SCAN_GAP_S)
            last_scan = this_scan
        elif due:
            last_scan, found = None, Reading()
        yield Sample(found if busy else Reading())
