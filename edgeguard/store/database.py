"""The state database: its format, and what a sound row is."""

import json
import re

from edgeguard.store.salvage import Row
from edgeguard.store.sqlite_file import SqliteFile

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


def is_result(message: str) -> bool:
    """One spoiled byte cannot turn one of these words into another."""
    return json.loads(message)["result"] in ("clear", "detected", "not_inspected")


def _is_event(message: str) -> bool:
    return json.loads(message)["severity"] in ("info", "warning", "critical")


def _is_sound_in_outbox(row: Row) -> bool:
    _, _, kind, topic, message = row
    if kind == "detection":
        return bool(re.fullmatch(r"results/[^+#\0]+", topic)) and is_result(message)
    return kind in ("info", "warning", "critical") and topic == "events" and _is_event(message)


def _is_sound_span(row: Row) -> bool:
    counts = [json.loads(text) for text in row[5:7]]
    return all(isinstance(each, dict) and all(isinstance(n, int) for n in each.values()) for each in counts)


FILE = SqliteFile(
    FILE_NAME,
    FORMAT_VERSION,
    _SCHEMA,
    # A short log is soon reused. While it grows, each commit also writes the file system's own records.
    "PRAGMA cache_size = -256; PRAGMA wal_autocheckpoint = 64",
    # Each document's reader checks it, and says what is lost with it.
    row_checks={
        "events": lambda row: _is_event(row[3]),
        "outbox": _is_sound_in_outbox,
        "spans": _is_sound_span,
    },
    read_at_start=("outbox", "documents", "runs"),
)
reading, open_for_writing = FILE.reading, FILE.open
