"""The recorder's files: records one after another, each a gzip member that holds one line of JSON.

So `zcat` reads them, each record has a checksum, and damage costs only the records that it touches.
"""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgeguard.errors import UserError

FORMAT_VERSION = 1
SUFFIX = ".json.gz"
HISTORY, INCIDENTS, PROFILES = "recorder/history", "recorder/incidents", "recorder/profiles"
RECENT = f"recorder/recent{SUFFIX}"

_GZIP = 16 + zlib.MAX_WBITS
_GZIP_START = b"\x1f\x8b\x08"
_LARGEST_BYTES = 8 * 2**20

Record = dict[str, Any]


def encode(record: Mapping[str, Any]) -> bytes:
    """A piece at a time: all at once, an incident would add a megabyte to the supervisor."""
    packer, data = zlib.compressobj(wbits=_GZIP, memLevel=4), bytearray()
    for piece in json.JSONEncoder(separators=(",", ":")).iterencode({"format": FORMAT_VERSION, **record}):
        data += packer.compress(piece.encode())
    return bytes(data + packer.compress(b"\n") + packer.flush())


def append(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def replace(path: Path, data: bytes) -> None:
    """Leaves the old file or the new one, whenever the power goes."""
    draft = path.with_name("draft")
    try:
        draft.unlink(missing_ok=True)
        append(draft, data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def numbered(folder: Path) -> list[Path]:
    """Oldest first. They go by number, since a device's clock may start in 1970."""
    return sorted(folder.glob(f"{'[0-9]' * 8}{SUFFIX}"))


def make_room(folder: Path, keep: int) -> Path:
    """Names the next file, and removes the oldest ones so that there will be `keep` at most."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = numbered(folder)
    for old in paths[: 1 - keep]:
        for part in folder.glob(f"{old.name[:8]}.*"):
            with suppress(OSError):
                part.unlink()
    return folder / f"{int(paths[-1].name[:8]) + 1 if paths else 1:08d}{SUFFIX}"


def flame_graph_of(profile: Path) -> Path:
    return profile.with_name(f"{profile.name[:8]}.svg")


class Reader:
    """Reads what is whole, and remembers the files in which something was not."""

    def __init__(self) -> None:
        self.damaged: set[Path] = set()

    def records(self, path: Path) -> Iterator[Record]:
        data, at = self._content(path), 0
        while 0 <= at < len(data):
            unpacker = zlib.decompressobj(_GZIP)
            try:
                record = json.loads(unpacker.decompress(memoryview(data)[at:], _LARGEST_BYTES))
            except (zlib.error, ValueError):
                record = None
            if not (unpacker.eof and isinstance(record, dict) and isinstance(record.get("format"), int)):
                self.damaged.add(path)
                at = data.find(_GZIP_START, at + 1)
                continue
            if record["format"] > FORMAT_VERSION:
                raise UserError(
                    f"{path} has format {record['format']}, from a newer edgeguard; "
                    f"this one reads {FORMAT_VERSION}"
                )
            at = len(data) - len(unpacker.unused_data)
            yield record

    def _content(self, path: Path) -> bytes:
        try:
            with path.open("rb") as file:
                return file.read(_LARGEST_BYTES)
        except FileNotFoundError:  # not written yet, or just pruned
            return b""
        except PermissionError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}") from None
        except OSError:
            self.damaged.add(path)
            return b""
