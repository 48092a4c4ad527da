"""The state database: its format, and how it is opened."""

import sqlite3
from pathlib import Path

from edgeguard.storage.sqlite_file import SqliteFile, is_damage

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
_FILE = SqliteFile(FILE_NAME, FORMAT_VERSION, _SCHEMA)
reading, set_aside = _FILE.reading, _FILE.set_aside


class DamagedError(Exception):
    """The file is not a whole database."""


def open_for_writing(state_dir: Path) -> sqlite3.Connection:
    path = state_dir / FILE_NAME
    if not path.exists():
        _FILE.create(path)
    database = sqlite3.connect(path, timeout=2, check_same_thread=False)
    try:
        _FILE.check_version(database, path)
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
