"""The state database: its format, and how it is opened."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from edgeguard.errors import UserError

FILE_NAME = "edgeguard.db"
FORMAT_VERSION = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE events (
    position INTEGER PRIMARY KEY,  -- the order in which they happened, whatever the clock did
    id TEXT NOT NULL UNIQUE,
    unix_s REAL NOT NULL,
    message TEXT NOT NULL          -- the JSON that is published
);
CREATE TABLE outbox (              -- what the broker has not acknowledged
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    kind TEXT NOT NULL,            -- an event's severity, or "detection"
    topic TEXT NOT NULL,           -- below PREFIX/DEVICE_ID
    message TEXT NOT NULL
);
CREATE UNIQUE INDEX outbox_by_id ON outbox (id);
CREATE TABLE spans (
    position INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    camera TEXT NOT NULL,
    from_unix_s REAL NOT NULL,
    to_unix_s REAL NOT NULL,
    inspected TEXT NOT NULL,       -- JSON: frames by model
    missed TEXT NOT NULL,          -- JSON: frames by reason
    lighter INTEGER NOT NULL,      -- of the inspected frames, how many by a lighter model
    blind TEXT                     -- why there were no frames
);
CREATE TABLE runs (
    position INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL UNIQUE,
    started_unix_s REAL NOT NULL,
    stopped_unix_s REAL            -- null unless it stopped cleanly
);
CREATE TABLE documents (name TEXT PRIMARY KEY, json TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class DamagedError(Exception):
    """The file is not a whole database."""


def is_damage(error: sqlite3.Error) -> bool:
    """sqlite3 raises its base class for a corrupt file, and subclasses for a full disk and the like."""
    return type(error) is sqlite3.DatabaseError


def open_for_writing(state_dir: Path) -> sqlite3.Connection:
    path = state_dir / FILE_NAME
    if not path.exists():
        _create(path)
    database = sqlite3.connect(path, timeout=2, check_same_thread=False)
    try:
        _check_version(database, path)
        if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise DamagedError(verdict)
        _check_what_is_read_at_start(database)
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA cache_size = -256; PRAGMA synchronous = FULL"
        )
        database.execute("SELECT count(*) FROM documents").fetchall()  # The first read creates the log.
    except BaseException as error:
        database.close()
        if isinstance(error, sqlite3.Error) and is_damage(error):
            raise DamagedError(str(error)) from error
        raise
    return database


def _check_what_is_read_at_start(database: sqlite3.Connection) -> None:
    """SQLite's own check does not look inside a row, and one spoiled byte would fail every start."""
    query = """SELECT CAST(id || message AS BLOB), kind IN ('info', 'warning', 'critical', 'detection')
            AND (topic = 'events' OR topic GLOB 'results/*') FROM outbox
        UNION ALL SELECT CAST(json AS BLOB), 1 FROM documents"""
    for text, is_known in database.execute(query):
        if not is_known or not text or text.decode(errors="replace").encode() != text:
            raise DamagedError("a row is spoiled")


def _create(path: Path) -> None:
    """Under another name first, so that a file without tables always means damage."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as database:
        database.executescript(_SCHEMA)
    remove_log(path)
    draft.rename(path)


def remove_log(path: Path) -> None:
    """The write-ahead log of another database would damage the one that is now at `path`."""
    for ending in ("-wal", "-shm"):
        Path(f"{path}{ending}").unlink(missing_ok=True)


def set_aside(state_dir: Path) -> Path:
    """Keeps the damaged file, in place of the one before."""
    aside = state_dir / f"{FILE_NAME}.damaged"
    for ending in ("-wal", ""):
        if (part := state_dir / f"{FILE_NAME}{ending}").exists():
            part.replace(f"{aside}{ending}")
    return aside


@contextmanager
def reading(state_dir: Path) -> Iterator[sqlite3.Connection]:
    """A device that has never run reads as an empty database."""
    path = state_dir / FILE_NAME
    try:
        exists = path.exists()
        # A clean stop removes the log, which SQLite would make anew, and a member of the group may not.
        is_at_rest = not os.access(state_dir, os.W_OK) and not Path(f"{path}-wal").exists()
        uri = f"{path.as_uri()}?mode=ro&immutable={is_at_rest:d}"
        with closing(sqlite3.connect(uri if exists else ":memory:", uri=True)) as database:
            if not exists:
                database.executescript(_SCHEMA)
            _check_version(database, path)
            yield database
    except (sqlite3.Error, PermissionError, DamagedError) as error:
        raise UserError(f"{path} cannot be read: {error}") from None


def _check_version(database: sqlite3.Connection, path: Path) -> None:
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version == 0:
        raise DamagedError("it is empty")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format {version}, from a newer edgeguard; this one reads {FORMAT_VERSION}"
        )
