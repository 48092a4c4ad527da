"""The state folder: who may run in it, and where its socket is."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgeguard.errors import UserError


@contextmanager
def locked(state_dir: Path) -> Iterator[None]:
    """Locks the folder itself: that needs no disk space, and ends however the process does."""
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
        folder = os.open(state_dir, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise UserError(f"device.state_dir: {state_dir} cannot be used: {error.strerror}") from None
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"edgeguard is already running with the state folder {state_dir}") from None
        yield
    finally:
        os.close(folder)


@contextmanager
def control_socket_path(state_dir: Path) -> Iterator[Path]:
    """A socket's path may have 107 bytes at most, so it is reached through a descriptor of the folder."""
    folder = os.open(state_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        yield Path(f"/proc/self/fd/{folder}/control.sock")
    finally:
        os.close(folder)
