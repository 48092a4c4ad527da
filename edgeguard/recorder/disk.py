"""The recorder's writing, which is done in the store's thread."""

import gzip
import logging
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from edgeguard.errors import UserError
from edgeguard.recorder import files
from edgeguard.recorder.files import Record
from edgeguard.recorder.rows import to_columns
from edgeguard.types import Report, alarm

log = logging.getLogger(__name__)

SEGMENT_BYTES = 256 * 1024
KEPT_SEGMENTS = 128
KEPT_INCIDENTS = 200
_MOST_UNWRITTEN_BLOCKS = 180
_MOST_UNWRITTEN_INCIDENTS = 4


class Disk:
    """What cannot be written waits in memory, compressed, for the next write. The oldest is dropped first."""

    def __init__(self, state_dir: Path, in_thread: Callable[[Callable[[], object]], None]) -> None:
        self._state_dir, self._in_thread = state_dir, in_thread
        # The rest is the thread's own.
        self._blocks: deque[bytes] = deque(maxlen=_MOST_UNWRITTEN_BLOCKS)
        self._incidents: dict[str, bytes] = {}
        self._last_incident: tuple[str, Path] | None = None
        self._recent: bytes | None = None
        self._is_failing = False

    def salvage(self, report: Callable[[Report], None]) -> None:
        self._do(lambda: list(map(report, salvage(self._state_dir))))

    def add_history(self, block: Record) -> None:
        self._do(lambda: self._blocks.append(_encode(block)))

    def save_incident(self, incident: Record) -> None:
        """Saving the latest one again replaces it."""

        def hold() -> None:
            self._incidents[incident["id"]] = _encode(incident)
            if len(self._incidents) > _MOST_UNWRITTEN_INCIDENTS:
                del self._incidents[next(iter(self._incidents))]

        self._do(hold)

    def save_recent(self, block: Record) -> Future[None]:
        """Done once this and all before it has been tried. Under a hung disk that is never."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()  # so that a waiter who gives up cannot cancel it

        def save() -> None:
            self._recent = _encode(block) if block["rows"] else None
            self._write()
            done.set_result(None)

        self._do(save)
        return done

    def _do(self, job: Callable[[], object]) -> None:
        def do_and_write() -> None:
            job()
            self._write()

        self._in_thread(do_and_write)

    def _write(self) -> None:
        failure = None
        for write in (self._write_incidents, self._write_history, self._write_recent):
            try:
                write()
            except OSError as error:
                failure = error
        if failure is not None and not self._is_failing:
            log.warning("The flight recorder cannot write (%s); inspection goes on.", failure)
        self._is_failing = failure is not None

    def _write_incidents(self) -> None:
        for name, data in list(self._incidents.items()):
            if self._last_incident is None or self._last_incident[0] != name:
                self._last_incident = name, files.make_room(self._state_dir / files.INCIDENTS, KEPT_INCIDENTS)
            files.replace(self._last_incident[1], data)
            del self._incidents[name]

    def _write_history(self) -> None:
        folder = self._state_dir / files.HISTORY
        while self._blocks:
            newest = files.numbered(folder)[-1:]
            has_room = newest and newest[0].stat().st_size + len(self._blocks[0]) <= SEGMENT_BYTES
            files.append(newest[0] if has_room else files.make_room(folder, KEPT_SEGMENTS), self._blocks[0])
            self._blocks.popleft()

    def _write_recent(self) -> None:
        if self._recent is not None:
            files.replace(self._state_dir / files.RECENT, self._recent)
            self._recent = None


def _encode(record: Record) -> bytes:
    return files.encode({**record, "rows": to_columns(record["rows"])})


def salvage(state_dir: Path) -> Iterator[Report]:
    """Only those that were written last. A report names any damage in the older ones."""
    newest = [files.numbered(state_dir / folder)[-1:] for folder in (files.HISTORY, files.INCIDENTS)]
    for path in (state_dir / files.RECENT, *newest[0], *newest[1]):
        with suppress(OSError, UserError):
            if _is_whole(path):
                continue
            whole = b"".join(map(files.encode, files.Reader().records(path)))
            aside = path.replace(path.with_name(f"{path.name}.damaged"))
            message = f"A flight recording was damaged, and was set aside as {aside}."
            yield alarm("state_damaged", message, file=str(aside))
            if whole:
                files.replace(path, whole)


def _is_whole(path: Path) -> bool:
    try:
        with gzip.open(path) as file:
            return sum(map(len, iter(lambda: file.read(2**14), b""))) > 0
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False
