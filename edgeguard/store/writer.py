"""How the store's thread keeps each database: in batches, through damage, deletion and a disk that fails."""

import math
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from edgeguard.errors import UserError
from edgeguard.store.sqlite_file import SqliteFile, close_for_readers, is_damage, remove_log
from edgeguard.types import Report

MOST_WAITING = 10_000
_RETRY_S = 2.0
_CHECK_FILES_EVERY_S = 1.0

Entry = TypeVar("Entry")


class Thread(NamedTuple):
    """A writer's ties to the store's thread and to the supervisor's loop."""

    state_dir: Path
    wake: Callable[[], None]
    on_loop: Callable[[Callable[[], object]], None]
    # From any thread.
    report: Callable[[Report], None]
    # Raises an alarm, unless one on this subject stands already. None ends it.
    stand: Callable[[str, Report | None], None]


class Writer(Generic[Entry]):
    """What cannot be written waits in memory, oldest dropped first, and counted.

    The loop calls `add` and `when_written`. All else runs in the store's thread.
    """

    # Commits are at least this far apart, unless someone waits for one.
    group_s = 0.0
    # Besides SQLite's own errors, these mean that a row is spoiled.
    spoiled: tuple[type[Exception], ...] = ()

    def __init__(self, file: SqliteFile, thread: Thread) -> None:
        self.file, self.thread, self.path = file, thread, thread.state_dir / file.name
        self._log_path = Path(f"{self.path}-wal")
        self.database: sqlite3.Connection | None = None
        # A file is made only when it is first needed.
        self.is_in_use = False
        self.batch: list[Entry] = []
        self._waiting: deque[Entry] = deque(maxlen=MOST_WAITING)
        self._callbacks: deque[Callable[[], object]] = deque(maxlen=MOST_WAITING)
        self._overflowed = self._trimmed = 0  # The loop counts the first, and the thread the second.
        self._damage: Exception | None = None
        self._inodes: tuple[int | None, ...] = ()
        self._write_at_s = self._check_at_s = 0.0

    @property
    def dropped(self) -> int:
        return self._overflowed + self._trimmed

    @property
    def is_empty(self) -> bool:
        return not (self._waiting or self.batch)

    @property
    def due_s(self) -> float:
        if not self.is_in_use:
            return math.inf
        return self._check_at_s if self.is_empty else self._write_at_s

    def add(self, *entries: Entry) -> None:
        was_idle = not self._waiting
        self._overflowed += max(0, len(self._waiting) + len(entries) - MOST_WAITING)
        self._waiting += entries
        self.is_in_use = True
        if was_idle:
            self.thread.wake()

    def when_written(self, callback: Callable[[], object]) -> None:
        """It is called in the thread, once all that was added has been written, or has failed to be."""
        self._callbacks.append(callback)
        self.thread.wake()

    def step(self, *, is_last: bool = False) -> None:
        # The callbacks are counted first, so that each sees all the writes that came before it.
        callbacks = [self._callbacks.popleft() for _ in range(len(self._callbacks))]
        if self.is_in_use and (callbacks or is_last or time.monotonic() >= self.due_s):
            self.batch += [self._waiting.popleft() for _ in range(len(self._waiting))]
            self._trimmed += max(0, len(self.batch) - MOST_WAITING)
            del self.batch[:-MOST_WAITING]
            self.commit()
        for callback in callbacks:
            callback()
        if is_last and self.database is not None:
            close_for_readers(self.database)

    def commit(self) -> bool:
        """The second try is for a file that was rebuilt, or a disk on which room was made."""
        now_s, had_work = time.monotonic(), bool(self.batch)
        self._check_at_s = now_s + _CHECK_FILES_EVERY_S
        failures: tuple[type[Exception], ...] = (sqlite3.Error, OSError, UserError, *self.spoiled)
        for is_last_try in (False, True):
            try:
                self._write()
            except failures as error:
                if (self.note_if_damage(error) or self.make_room(error)) and not is_last_try:
                    continue
                self._write_at_s = self._check_at_s = now_s + _RETRY_S
                self.failed(error)
                return False
            self._write_at_s = now_s + self.group_s * had_work
            break
        return True

    def note_if_damage(self, error: Exception) -> bool:
        """The file is then rebuilt before the next write."""
        if not (is_damage(error) or isinstance(error, self.spoiled)):
            return False
        self._shut()
        self._damage = error
        return True

    # What each file adds.

    def write(self, database: sqlite3.Connection, batch: list[Entry]) -> None:
        """Within a transaction, which may yet fail."""
        raise NotImplementedError

    def written(self, database: sqlite3.Connection, batch: list[Entry]) -> None:
        """It is on the disk."""

    def failed(self, error: Exception) -> None:
        raise NotImplementedError

    def opened(self, database: sqlite3.Connection) -> None:
        pass

    def deleted(self, database: sqlite3.Connection) -> None:
        """Someone has deleted the file. It can still be read here, this once."""

    def make_room(self, error: Exception) -> bool:
        return False

    def _write(self) -> None:
        self._let_go_of_deleted_files()
        if self.database is None:
            self._open()
        assert self.database is not None
        with self.database:
            self.write(self.database, self.batch)
        batch, self.batch = self.batch, []
        self.written(self.database, batch)

    def _open(self) -> None:
        folder = self.thread.state_dir
        folder.mkdir(parents=True, exist_ok=True)
        if self._damage is not None and self.path.exists():
            self.thread.report(self.file.rebuild(folder, self._damage))
        self._damage = None
        self.database = self.file.open(folder, self.thread.report)
        self._inodes = self._inodes_now()
        self.opened(self.database)

    def _shut(self) -> None:
        if self.database is not None:
            self.database.close()
        self.database = None

    def _inodes_now(self) -> tuple[int | None, ...]:
        return _inode(self.path), _inode(self._log_path)

    def _let_go_of_deleted_files(self) -> None:
        """SQLite would go on writing to them without an error, where nobody can read it."""
        if self.database is None or (inodes := self._inodes_now()) == self._inodes:
            return
        if is_lost := inodes[0] != self._inodes[0]:
            with suppress(sqlite3.Error):
                self.deleted(self.database)
        self._shut()  # If only the log was deleted, this moves its contents into the database.
        if is_lost and inodes[1] == self._inodes[1]:
            remove_log(self.path)


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None
