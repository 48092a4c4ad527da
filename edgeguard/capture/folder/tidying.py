"""Moves or deletes the images whose results are on record."""

import errno
import hashlib
import itertools
import os
import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path

from edgeguard.capture.folder.known import KnownImages
from edgeguard.capture.folder.notices import Notices
from edgeguard.ipc.folder_messages import FolderCause, FolderOrder

_RETRY_S = 10.0
_FILES_AT_A_TIME = 16


class Tidier:
    def __init__(self, order: FolderOrder, known: KnownImages, notices: Notices) -> None:
        self._after, self._known, self._notices = order.after, known, notices
        folder = Path(known.folder)
        self._cause: FolderCause = "cannot_move" if order.after == "move" else "cannot_delete"
        self._due: deque[str] = deque()
        self._failed: deque[str] = deque()
        self._listed: set[str] = set()
        self._retry_at_s = 0.0
        self._target = (folder / order.move_to).resolve()
        if order.after == "move" and self._target == folder:
            raise OSError("move_to is the watched folder itself")
        if order.after == "move" and self._target.is_relative_to(folder):
            done = {*known.facts.done_folders, os.fspath(self._target.relative_to(folder))}
            known.learn(known.facts._replace(done_folders=tuple(sorted(done))))

    @property
    def has_work(self) -> bool:
        return bool(self._due)

    def add(self, name: str) -> None:
        if self._after != "keep" and name not in self._listed:
            self._listed.add(name)
            self._due.append(name)

    def work(self, now_s: float) -> None:
        if not self._due and now_s >= self._retry_at_s:
            self._due, self._failed, self._retry_at_s = self._failed, deque(), now_s + _RETRY_S
        for _ in range(min(len(self._due), _FILES_AT_A_TIME)):
            name = self._due.popleft()
            try:
                self._remove(name)
                self._listed.remove(name)
            except OSError as error:
                self._failed.append(name)
                self._notices.warn(self._cause, name, error.strerror or str(error))
        if not self._listed:
            self._notices.end(self._cause)

    def _remove(self, name: str) -> None:
        path, record = self._known.path_of(name), self._known.present.get(name)
        if record is None or record.state != "present" or not self._known.is_recorded(name):
            return
        try:
            stat = os.stat(path)
        except FileNotFoundError:
            return
        if (stat.st_size, stat.st_mtime_ns) != (record.size_bytes, record.modified_ns):
            return  # Another picture has been written over it, and needs a result first.
        if self._after == "move":
            _move(path, os.path.join(self._target, name))
        else:
            os.unlink(path)
        self._known.left(name, "removed")


def _move(path: str, wanted: str) -> None:
    """It replaces no file: a second `a.jpg` becomes `a-2.jpg`."""
    os.makedirs(folder := os.path.dirname(wanted), exist_ok=True)
    stem, suffix = os.path.splitext(wanted)
    numbered = (f"{stem}-{number}{suffix}" for number in _numbers(path))
    target = next(each for each in itertools.chain([wanted], numbered) if not os.path.lexists(each))
    try:
        os.rename(path, target)
    except OSError as error:
        if error.errno != errno.EXDEV or not os.access(os.path.dirname(path), os.W_OK):
            raise
        # On another disk, the copy must be whole and durable before the original goes.
        # Several cameras may move their files to one folder.
        mark = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
        shutil.copy2(path, draft := os.path.join(folder, f".edgeguard-moving-{mark}"))
        with open(draft, "rb") as file:
            os.fsync(file.fileno())
        os.rename(draft, target)
        _sync_folder(folder)
        try:
            os.unlink(path)
        except OSError:
            os.unlink(target)  # Otherwise each new try would add a copy.
            raise


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):  # Some shares cannot.
        os.fsync(descriptor)
    os.close(descriptor)


def _numbers(path: str) -> "itertools.chain[int]":
    """A camera may use one name for every part, so after a few tries the file's time is used."""
    return itertools.chain(range(2, 10), itertools.count(os.stat(path).st_mtime_ns // 1_000_000))
