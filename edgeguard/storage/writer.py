"""Writes to the database from a thread, so that a slow, full or damaged disk never holds up inspection."""

import shutil
import sqlite3
import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from edgeguard.errors import UserError
from edgeguard.events import Report, alarm
from edgeguard.storage.database import DamagedError, is_damage, open_for_writing, reading, set_aside
from edgeguard.storage.records import Statement

_MAX_WAITING = 10_000
_RETRY_S = 2.0


class StoreWriter:
    """What cannot be written waits in memory, oldest dropped first. `report` is called from any thread."""

    def __init__(self, state_dir: Path, report: Callable[[Report], None]) -> None:
        self._state_dir = state_dir
        self._report = report
        self._waiting: deque[Statement | Callable[[], object]] = deque(maxlen=_MAX_WAITING)
        self._work = threading.Event()
        self._stopping = threading.Event()
        self.trouble: str | None = None
        self._thread = threading.Thread(target=self._run, name="store", daemon=True)
        # For reading what earlier runs left, until `start`.
        self.database: sqlite3.Connection | None = None
        self._until_start = ExitStack()
        if not self._commit([]):
            with suppress(UserError):  # a full disk can still be read
                self.database = self._until_start.enter_context(reading(state_dir))
                self._until_start.callback(setattr, self, "database", None)

    def start(self) -> None:
        self._until_start.close()
        self._thread.start()

    def write(self, *statements: Statement) -> None:
        self._waiting.extend(statements)
        self._work.set()

    def when_written(self, callback: Callable[[], object]) -> None:
        self._waiting.append(callback)
        self._work.set()

    def close(self, within_s: float) -> None:
        self._stopping.set()
        self._work.set()
        self._thread.join(within_s)

    def _run(self) -> None:
        batch: list[Statement | Callable[[], object]] = []
        while True:
            self._work.wait()
            self._work.clear()
            is_last = self._stopping.is_set()
            while self._waiting and len(batch) < _MAX_WAITING:
                batch.append(self._waiting.popleft())
            with suppress(UserError):  # a newer format: refused at start, and only waited out later
                if self._commit([each for each in batch if isinstance(each, tuple)]):
                    for callback in filter(callable, batch):
                        callback()
                    batch = []
            if batch or self._waiting:
                self._stopping.wait(_RETRY_S if batch else 0)
                self._work.set()
            if is_last:
                break
        if self.database is not None:
            with suppress(sqlite3.Error):  # a file in WAL mode cannot be read without the right to write
                self.database.execute("PRAGMA journal_mode = DELETE")
            self.database.close()

    def _commit(self, statements: list[Statement]) -> bool:
        try:
            if self.database is None:
                self.database = self._open()
            with self.database:
                for sql, values in statements:
                    self.database.execute(sql, values)
        except (sqlite3.Error, OSError) as error:
            if self.database is not None and isinstance(error, sqlite3.Error) and is_damage(error):
                self.database.close()
                self.database = None
            elif self.trouble is None:
                report = _cannot_write(self._state_dir, error)
                self.trouble = report.message
                self._report(report)
            return False
        self.trouble = None
        return True

    def _open(self) -> sqlite3.Connection:
        try:
            return open_for_writing(self._state_dir)
        except DamagedError as error:
            aside = set_aside(self._state_dir)
            message = f"The stored events and ledger were damaged ({error}), and were set aside as {aside}."
            self._report(alarm("state_damaged", message, file=str(aside)))
            return open_for_writing(self._state_dir)


def _cannot_write(state_dir: Path, error: Exception) -> Report:
    is_full = "full" in str(error)
    with suppress(OSError):
        is_full = is_full or shutil.disk_usage(state_dir).free < 2**20
    cause = "the disk is full" if is_full else str(error)
    message = f"Events and the ledger cannot be stored in {state_dir} ({cause}); inspection goes on."
    return alarm("disk_full" if is_full else "state_unwritable", message, folder=str(state_dir))
