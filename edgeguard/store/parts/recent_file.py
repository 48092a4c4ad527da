"""`parts.recent`: each record is put here before its verdict shows, and reaches the database a moment later.

The file has its full size from the start, so a full disk cannot refuse a record. A write goes no further than
the kernel's memory, which is quick and outlasts a crash. After a version line, it is a ring of JSON lines.
Each has its number, and a doubt, or a record with the folders' images that it is about.
"""

import json
import os
import re
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from edgeguard.core.outputs import Images, MarkInDoubt
from edgeguard.core.station.parts import Doubt
from edgeguard.errors import UserError
from edgeguard.ipc.folder_messages import ImageFile, ImageRecord
from edgeguard.messages.parts import Part
from edgeguard.store.writer import MOST_WAITING

FILE_NAME = "parts.recent"
_VERSION = 1
_HEADER = b"edgeguard parts.recent %d\n" % _VERSION
_SIZE_BYTES = 2**20
_LARGEST_RECORD_BYTES = _SIZE_BYTES // 16

# None says that all before it is in the database.
_Entry = tuple[Part, Images] | MarkInDoubt | None


class RecentFile:
    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / FILE_NAME
        self._file: int | None = None
        self._offset, self._number = len(_HEADER), 0
        # The id and the size of each record that the database does not have yet.
        self._waiting: deque[tuple[str, int]] = deque()
        self._waiting_bytes = 0
        # Why the last record was not written.
        self.trouble: str | None = None
        # The database is so far behind that the last record found no room.
        self.is_full = False

    def left_over(self) -> tuple[list[tuple[Part, Images]], list[MarkInDoubt]]:
        """From before this start, oldest first. The databases may have them already.

        The next record then follows the newest of them, so that the oldest is overwritten first.
        None is overwritten until the database has it.
        """
        found: list[tuple[int, re.Match[bytes], _Entry]] = []
        with suppress(OSError):
            data = self._path.read_bytes()
            if (stated := re.match(rb"edgeguard parts.recent (\d+)\n", data)) and int(stated[1]) > _VERSION:
                raise UserError(f"{self._path} has format {int(stated[1])}; this edgeguard reads {_VERSION}")
            for line in re.finditer(rb"(?m)^\{[^\n\0]*", data if data.startswith(_HEADER) else b""):
                with suppress(ValueError, LookupError, TypeError):  # Part of a line has been overwritten.
                    fields = json.loads(line[0])
                    found.append((int(fields["n"]), line, _entry_in(fields)))
        newest: dict[str, tuple[Part, Images]] = {}
        doubts: list[MarkInDoubt] = []
        for number, line, entry in sorted(found, key=lambda each: each[0]):
            self._number, self._offset = number, line.end() + 1
            self._await(entry[0].id if isinstance(entry, tuple) else "", len(line[0]) + 2)
            if entry is None:
                newest, doubts, self._waiting, self._waiting_bytes = {}, [], deque(), 0
            elif isinstance(entry, MarkInDoubt):
                doubts.append(entry)
            else:
                newest[entry[0].id] = entry  # A fail's first record gives way to its last.
        return list(newest.values()), doubts

    def write(self, part: Part, images: Images) -> bool:
        files = [[camera, path, *record[:3], record.digest.hex()] for camera, (path, record) in images]
        return self._append(part.id, f',"images":{json.dumps(files)},"record":{_text_of(part)}')

    def write_doubt(self, order: MarkInDoubt) -> None:
        self._append("", f',"doubt":{json.dumps([order.doubt, order.run_id, order.unix_s])}')

    def all_is_stored(self) -> None:
        """The next start need not look at anything before this."""
        self._append("", "")

    def _append(self, record_id: str, fields: str) -> bool:
        self._number += 1
        line = f'\n{{"n":{self._number}{fields}}}\n'.encode()
        # What is skipped at the ring's end is less than one record.
        self.is_full = self._waiting_bytes + len(line) > _SIZE_BYTES - 2 * _LARGEST_RECORD_BYTES
        if self.is_full or not self.is_open():
            self._await(record_id, 0)  # The writer may drop all before it, and their room must come back.
            return False
        if self._offset + len(line) > _SIZE_BYTES:
            self._offset = len(_HEADER)
        try:
            assert self._file is not None
            if os.pwrite(self._file, line, self._offset) < len(line):
                raise OSError(0, "the record was cut short")
        except OSError as error:
            self._fail(error)
            return False
        self._offset += len(line)
        self._await(record_id, len(line))
        return True

    def _await(self, record_id: str, size_bytes: int) -> None:
        self._waiting.append((record_id, size_bytes))
        self._waiting_bytes += size_bytes
        if len(self._waiting) > 2 * MOST_WAITING:  # The oldest has been dropped, so the next stands for it.
            (_, first_bytes), (name, second_bytes) = self._waiting.popleft(), self._waiting.popleft()
            self._waiting.appendleft((name, first_bytes + second_bytes))

    def stored(self, ids: set[str]) -> None:
        """The database has these now, and so all that came before them."""
        last = max((place for place, (name, _) in enumerate(self._waiting) if name in ids), default=-1)
        for _ in range(last + 1):
            self._waiting_bytes -= self._waiting.popleft()[1]
            self.is_full = False

    def is_open(self) -> bool:
        """Tries again after a failure, and after the file has been deleted."""
        try:
            if self._file is not None and os.fstat(self._file).st_nlink == 0:
                self.close()
            if self._file is None:
                self._file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
                os.posix_fallocate(self._file, 0, _SIZE_BYTES)
                os.pwrite(self._file, _HEADER, 0)
                os.pwrite(self._file, b"\n", _SIZE_BYTES - 1)
                self.trouble = None
        except OSError as error:
            self._fail(error)
        return self._file is not None

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file = None

    def _fail(self, error: OSError) -> None:
        self.trouble = error.strerror
        self.close()


def _text_of(part: Part) -> str:
    """Thousands of findings would fill the ring. After a crash, such a record comes back without them."""
    text = part.model_dump_json()
    if len(text.encode()) > _LARGEST_RECORD_BYTES:
        return part.model_dump_json(exclude={"frames": {"__all__": {"detections"}}})
    return text


def _entry_in(fields: dict[str, Any]) -> _Entry:
    if "doubt" in fields:
        doubt, run_id, unix_s = fields["doubt"]
        return MarkInDoubt(
            TypeAdapter(Doubt).validate_python(doubt), str(run_id), float(unix_s), is_left_over=True
        )
    if "record" not in fields:
        return None
    images = [
        (camera, ImageFile(path, ImageRecord(size, modified_ns, inode, bytes.fromhex(digest))))
        for camera, path, size, modified_ns, inode, digest in fields["images"]
    ]
    return Part.model_validate(fields["record"]), images
