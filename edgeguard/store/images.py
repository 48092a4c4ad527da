"""`images.db`, the journal of the images in watched folders."""

import json
import os
import pickle
import sqlite3
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from typing import NamedTuple, TypeVar, get_args

from edgeguard.ipc.folder_messages import (
    FolderFacts,
    FolderJournal,
    FolderNotes,
    ImageFile,
    ImageRecord,
    ImageState,
    JournalEnd,
    JournalPage,
    Mount,
)
from edgeguard.store.database import is_result
from edgeguard.store.salvage import Row
from edgeguard.store.sqlite_file import SqliteFile, remove_log
from edgeguard.store.writer import Thread, Writer

FILE_NAME = "images.db"
FORMAT_VERSION = 1
_MAX_RESULT_BYTES = 64 * 2**20
# Each folder's process bounds its own rows. This is for those of folders that are no longer watched.
_MAX_IMAGES = 2_000_000
_PAGE_ROWS = 2000

T = TypeVar("T")

_SCHEMA = f"""
BEGIN;
CREATE TABLE images (
    position INTEGER PRIMARY KEY,  -- the order in which they last changed
    path BLOB NOT NULL,
    camera TEXT NOT NULL,
    size_bytes INTEGER NOT NULL,
    modified_ns TEXT NOT NULL,     -- this and the inode can exceed SQLite's integers
    inode TEXT NOT NULL,
    digest BLOB NOT NULL,          -- the first 16 bytes of the file's SHA-256
    state TEXT NOT NULL,           -- present, gone, removed or earlier
    UNIQUE (path, camera)
);
CREATE TABLE results (
    position INTEGER PRIMARY KEY,  -- the length of all messages until this one, so old ones are easy to drop
    id TEXT NOT NULL,              -- RUN_ID/CAMERA/SEQ
    camera TEXT NOT NULL,
    message TEXT NOT NULL,         -- the JSON that is published
    is_sent INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX unsent_results ON results (id) WHERE NOT is_sent;
CREATE TABLE folders (path BLOB PRIMARY KEY, facts TEXT NOT NULL);
-- Nothing uses this table, but it is part of format 1.
CREATE TABLE earlier_runs (camera TEXT PRIMARY KEY, last_frame_unix_s REAL NOT NULL, frames REAL NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def _facts_from(text: str) -> FolderFacts:
    facts = json.loads(text)
    mount = Mount(*facts["mount"]) if facts["mount"] else None
    return FolderFacts(mount, tuple(facts["done_folders"]), facts["forgotten_until_ns"])


def _image_from(row: Row) -> ImageFile:
    path, size_bytes, modified_ns, inode, digest, state = row
    if state not in get_args(ImageState):
        raise ValueError("an image's state is spoiled")
    return ImageFile(os.fsdecode(path), ImageRecord(size_bytes, int(modified_ns), int(inode), digest, state))


# An image whose row is lost is inspected again. A repeat does less harm than an image with no result.
FILE = SqliteFile(
    FILE_NAME,
    FORMAT_VERSION,
    _SCHEMA,
    "PRAGMA cache_size = -256",
    row_checks={
        "images": lambda row: bool(_image_from((row[1], *row[3:]))),
        "results": lambda row: is_result(row[3]),
        "folders": lambda row: bool(_facts_from(row[1])),
    },
    read_at_start=("folders",),
)


class StoredResult(NamedTuple):
    camera: str
    id: str
    message: str
    is_sent: bool = False


def add_image(
    database: sqlite3.Connection, camera: str, image: ImageFile, result: StoredResult | None
) -> None:
    """With no result, it is from before a crash, and the journal may know better by now."""
    execute = database.execute
    if result is None:
        query = "SELECT 1 FROM images WHERE path = ? AND camera = ? AND CAST(modified_ns AS INTEGER) >= ?"
        if not execute(query, (os.fsencode(image.path), camera, image.record.modified_ns)).fetchone():
            _put_images(database, camera, [image])
        return
    _put_images(database, camera, [image])
    end = (execute("SELECT max(position) FROM results").fetchone()[0] or 0) + len(result.message.encode())
    execute(
        "INSERT INTO results (position, camera, id, message, is_sent) VALUES (?, ?, ?, ?, ?)", (end, *result)
    )
    execute("DELETE FROM results WHERE position < ?", (end - _MAX_RESULT_BYTES,))


def mark_sent(database: sqlite3.Connection, ids: Iterable[str]) -> None:
    database.executemany(
        "UPDATE results SET is_sent = 1 WHERE NOT is_sent AND id = ?", [(each,) for each in ids]
    )


def add_notes(database: sqlite3.Connection, camera: str, others: Collection[str], notes: FolderNotes) -> None:
    records = notes.records.items()
    _put_images(database, camera, [ImageFile(path, record) for path, record in records if record])
    forget = "DELETE FROM images WHERE path = ? AND camera NOT IN (SELECT value FROM json_each(?))"
    for path in (path for path, record in records if record is None):
        database.execute(forget, (os.fsencode(path), json.dumps(list(others))))
    if notes.facts is not None:
        facts = json.dumps(notes.facts._asdict())
        database.execute("REPLACE INTO folders VALUES (?, ?)", (os.fsencode(notes.folder), facts))


def unsent_results(database: sqlite3.Connection) -> list[StoredResult]:
    rows = database.execute(
        "SELECT position, camera, id, message FROM results INDEXED BY unsent_results WHERE NOT is_sent"
    )
    results = [StoredResult(*row[1:]) for row in sorted(rows)]
    if not all(is_result(each.message) for each in results):
        raise ValueError("a result is spoiled")
    return results


def folder_journal(database: sqlite3.Connection, folder: str, others: Collection[str]) -> FolderJournal:
    """The folder's images, but for those of `others`: the other cameras that watch it too.

    So a camera that is renamed inherits the images of its old name.
    """
    start = os.fsencode(folder.rstrip("/"))
    rows = database.execute(
        """SELECT path, size_bytes, modified_ns, inode, digest, state FROM images
        WHERE path > ? AND path < ? AND camera NOT IN (SELECT value FROM json_each(?))
        ORDER BY position""",
        (start + b"/", start + b"0", json.dumps(list(others))),  # "0" is the character after "/".
    )
    pages = []
    while page := rows.fetchmany(_PAGE_ROWS):
        pages.append(JournalPage(pickle.dumps(list(map(_image_from, page)))))
    row = database.execute("SELECT facts FROM folders WHERE path = ?", (os.fsencode(folder),)).fetchone()
    return pages, JournalEnd(FolderFacts() if row is None else _facts_from(row[0]))


def _put_images(database: sqlite3.Connection, camera: str, images: Iterable[ImageFile]) -> None:
    database.executemany(
        "REPLACE INTO images VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        [
            (os.fsencode(path), camera, size, str(modified_ns), str(inode), digest, state)
            for path, (size, modified_ns, inode, digest, state) in images
        ],
    )


class JournalWrite(NamedTuple):
    make: Callable[[sqlite3.Connection], object]
    # It is called on the loop, once the change is on the disk.
    done: Callable[[], object] | None = None


class ImagesWriter(Writer[JournalWrite]):
    spoiled = (ValueError, KeyError, TypeError)

    def __init__(self, thread: Thread, on_trouble: Callable[[str | None], object]) -> None:
        super().__init__(FILE, thread)
        self._on_trouble = on_trouble

    def read(self, query: Callable[[sqlite3.Connection], T], answer: Callable[[T | None], object]) -> None:
        """The answer comes on the loop. It is None if the file cannot be read."""

        def run() -> None:
            found = None
            for _ in range(2):  # The second try is for a file that was rebuilt.
                try:
                    found = query(self.database) if self.database else None
                    break
                except (sqlite3.Error, *self.spoiled) as error:
                    if self.note_if_damage(error):
                        self.commit()
            self.thread.on_loop(lambda: answer(found))

        self.is_in_use = True
        self.when_written(run)

    def write(self, database: sqlite3.Connection, batch: list[JournalWrite]) -> None:
        for change in batch:
            change.make(database)

    def written(self, database: sqlite3.Connection, batch: list[JournalWrite]) -> None:
        def tell() -> None:
            for done in filter(None, (change.done for change in batch)):
                done()
            self._on_trouble(None)

        if batch:
            self.thread.on_loop(tell)

    def failed(self, error: Exception) -> None:
        self.thread.on_loop(lambda: self._on_trouble(getattr(error, "strerror", None) or str(error)))

    def opened(self, database: sqlite3.Connection) -> None:
        self.batch.append(JournalWrite(_prune))

    def deleted(self, database: sqlite3.Connection) -> None:
        """It is written anew, or every image in the folders would be judged again."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        (draft := self.path.with_suffix(".new")).unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as copy:
            database.backup(copy)
        database.close()
        remove_log(self.path)
        draft.rename(self.path)


def _prune(database: sqlite3.Connection) -> None:
    if (extra := database.execute("SELECT count(*) FROM images").fetchone()[0] - _MAX_IMAGES) > 0:
        oldest = "SELECT position FROM images ORDER BY position LIMIT ?"
        database.execute(f"DELETE FROM images WHERE position IN ({oldest})", (extra,))
