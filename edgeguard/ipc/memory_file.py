"""A file that has no name and lives in memory."""

import ctypes
import os

_MFD_CLOEXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


def open_memory_file(purpose: str) -> int:
    """Some builds of Python, such as conda's, have no `os.memfd_create`."""
    fd: int = _libc.memfd_create(purpose.encode(), _MFD_CLOEXEC)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd
