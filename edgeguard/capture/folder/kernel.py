"""What Linux can tell of a folder: its file events, its mount, and whether a file is still being written."""

import ctypes
import fcntl
import os
import re
import signal
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from edgeguard.ipc.folder_messages import Mount

# From <sys/inotify.h>.
MODIFIED, CLOSED, MOVED_OUT, MOVED_IN, CREATED, DELETED = 0x2, 0x8, 0x40, 0x80, 0x100, 0x200
OVERFLOWED, WATCH_ENDED, IS_FOLDER = 0x4000, 0x8000, 0x4000_0000
_WANTED = MODIFIED | CLOSED | MOVED_OUT | MOVED_IN | CREATED | DELETED
_EVENT = struct.Struct("iIII")
_READ_BYTES = 65_536
_MOST_READS = 64
# On these, every writer goes through this kernel. Any other kind is taken for a share.
_LOCAL_KINDS = frozenset(
    ("btrfs", "exfat", "ext2", "ext3", "ext4", "f2fs", "ntfs3", "overlay", "tmpfs", "vfat", "xfs", "zfs")
)
_libc = ctypes.CDLL(None, use_errno=True)


class FileEvent(NamedTuple):
    mask: int
    name: str


class FileEvents:
    """inotify. The kernel limits its use, so `watch` may fail, and the caller must then scan."""

    def __init__(self) -> None:
        self.fd: int = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._prefixes: dict[int, str] = {}

    def watch(self, folder: str, prefix: str) -> bool:
        """The names in this folder's events will begin with `prefix`."""
        number: int = _libc.inotify_add_watch(self.fd, os.fsencode(folder), _WANTED)
        if number >= 0:
            self._prefixes[number] = prefix
        return number >= 0

    def read(self) -> Iterator[FileEvent]:
        for _ in range(_MOST_READS if self.fd >= 0 else 0):
            try:
                data, at = os.read(self.fd, _READ_BYTES), 0
            except BlockingIOError:
                return
            while at < len(data):
                number, mask, _, length = _EVENT.unpack_from(data, at)
                at += _EVENT.size + length
                if mask & WATCH_ENDED:
                    self._prefixes.pop(number, None)
                else:
                    name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
                    yield FileEvent(mask, self._prefixes.get(number, "") + name)

    def close(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)


def has_writer(fd: int) -> bool | None:
    """Whether any process has this local file open for writing. Only the file's owner, or root, may ask."""
    # A writer that comes during the lease raises a signal here. This one is ignored; SIGIO would be fatal.
    fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
    try:
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    with suppress(OSError):
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def mount_of(folder: Path) -> Mount:
    """`folder` has no links in its path."""
    found = Mount("", "", "")
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        fields = [_unescaped(field) for field in line.split(b" ")]
        root, point = fields[3:5]
        kind, device = fields[fields.index("-") + 1 :][:2]
        if folder.is_relative_to(point) and len(point) >= len(found.point):
            found = Mount(point, kind, f"{device}:{PurePosixPath(root, folder.relative_to(point))}")
    return found


def is_local(mount: Mount) -> bool:
    return mount.kind in _LOCAL_KINDS


def was_unmounted(before: Mount | None, now: Mount) -> bool:
    """The folder that is there now is the one that a mount used to cover."""
    if before is None or (before.kind, before.origin) == (now.kind, now.origin):
        return False
    return len(now.point) < len(before.point)


def _unescaped(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field))
