"""The worker's own figures, and the memory left for another worker. Cheap enough for the event loop.

Only /proc files that take no lock on the process's memory are read. `cmdline`, `maps` and `smaps` do,
so they block for as long as the process is stuck in a driver.
"""

import os
import re
import time
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from edgeguard.readings import Reading

_STATUS_FIELD = re.compile(rb"^(VmRSS|RssShmem|VmSize|Threads|FDSize):\s+(\d+)", re.M)
_FD_LIMIT = re.compile(rb"Max open files\s+(\d+)")
_MANY_FDS = 2048
_RECOUNT_MANY_FDS_S = 5


def with_worker(reading: Reading, pid: int, ring_bytes: int) -> Reading:
    """`reading` with the worker's figures, which are None if it has vanished or is a zombie."""
    status = {name: int(value) for name, value in _STATUS_FIELD.findall(_read(f"/proc/{pid}/status"))}
    if b"VmRSS" not in status:
        return replace(reading, rss_bytes=None, vms_bytes=None, open_fds=None, fd_limit=None, threads=None)
    fd_limit = _FD_LIMIT.search(_read(f"/proc/{pid}/limits"))
    return replace(
        reading,
        rss_bytes=status[b"VmRSS"] * 1024 - min(status.get(b"RssShmem", 0) * 1024, ring_bytes),
        vms_bytes=status[b"VmSize"] * 1024,
        open_fds=_open_fds(pid, table_size=status.get(b"FDSize", 0)),
        fd_limit=int(fd_limit[1]) if fd_limit else None,
        threads=status[b"Threads"],
    )


def _open_fds(pid: int, table_size: int) -> int | None:
    try:
        # Linux 6.2 and later give the count as the folder's size. JetPack 6 has 5.15.
        if count := os.stat(f"/proc/{pid}/fd").st_size:
            return count
        if table_size > _MANY_FDS:
            return _list_fds_once_a_period(pid, time.monotonic() // _RECOUNT_MANY_FDS_S)
        return _list_fds(pid)
    except OSError:
        return None


def _list_fds(pid: int) -> int:
    with os.scandir(f"/proc/{pid}/fd") as entries:
        return sum(1 for _ in entries)


@lru_cache(maxsize=2)
def _list_fds_once_a_period(pid: int, period: float) -> int:
    return _list_fds(pid)


def available_memory_bytes(root: Path = Path("/")) -> int | None:
    """MemAvailable, or the room left under the tightest cgroup v2 limit on this process if that is less."""
    available = re.search(rb"MemAvailable:\s+(\d+)", _read(root / "proc/meminfo"))
    rooms = [int(available[1]) * 1024] if available else []
    if membership := re.search(rb"^0::/(.*)", _read(root / "proc/self/cgroup"), re.M):
        group = Path(os.fsdecode(membership[1]))
        for level in (group, *group.parents):
            with suppress(ValueError):  # "max", or no memory controller at this level
                rooms.append(_room_bytes(root / "sys/fs/cgroup" / level))
    return min(rooms, default=None)


def _room_bytes(cgroup: Path) -> int:
    limit = int(_read(cgroup / "memory.max"))
    used = int(_read(cgroup / "memory.current"))
    # Not "file", which includes shared memory such as the frame ring.
    cache = re.findall(rb"^(?:in)?active_file (\d+)", _read(cgroup / "memory.stat"), re.M)
    return max(0, limit - used + sum(map(int, cache)))


def _read(path: Path | str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
