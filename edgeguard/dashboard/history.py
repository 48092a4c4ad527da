"""A day of readings and coverage, and recent events, in SQLite."""

import json
import logging
import sqlite3
import threading
import uuid
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgeguard.dashboard.coverage import Span
from edgeguard.dashboard.device import Known, Minute
from edgeguard.dashboard.inbound import Event
from edgeguard.errors import UserError
from edgeguard.storage.database import is_damage

log = logging.getLogger(__name__)

FILE_NAME = "dashboard.db"
FORMAT_VERSION = 1
KEEP_S = 26 * 3600  # a day, and time to fetch yesterday's shift
EVENTS_A_DEVICE = 500
_EVENTS_IN_ALL = 200_000
_MAX_WAITING = 10_000

_SCHEMA = f"""
BEGIN;
CREATE TABLE identity (client_id TEXT NOT NULL);
INSERT INTO identity VALUES ('{{client_id}}');
CREATE TABLE devices (name TEXT PRIMARY KEY, known TEXT NOT NULL);
-- Time comes first in the key, so that a minute of the whole fleet is one append.
CREATE TABLE minutes (
    minute INTEGER, device TEXT, opened_s REAL, worst TEXT NOT NULL, spans TEXT NOT NULL,
    PRIMARY KEY (minute, device, opened_s)
) WITHOUT ROWID;
CREATE TABLE events (
    position INTEGER PRIMARY KEY, device TEXT NOT NULL, id TEXT NOT NULL, json TEXT NOT NULL,
    UNIQUE (device, id)
);
CREATE INDEX events_in_order ON events (device, position);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_READ_MINUTES = """
WITH RECURSIVE wanted(minute) AS (SELECT :first UNION ALL SELECT minute + 1 FROM wanted WHERE minute < :last)
SELECT opened_s, worst, spans FROM wanted CROSS JOIN minutes USING (minute) WHERE device = :device
ORDER BY opened_s
"""
_TRIM_EVENTS = f"""
DELETE FROM events WHERE device = :device AND position <= (
    SELECT position FROM events WHERE device = :device ORDER BY position DESC LIMIT 1 OFFSET {EVENTS_A_DEVICE}
)
"""


class FleetHistory:
    """The `add_…` calls only queue, so that a slow or full disk never holds up the live view."""

    def __init__(self, state_dir: Path) -> None:
        self._database = _open_or_begin_anew(state_dir / FILE_NAME)
        self._lock = threading.Lock()
        self._minutes: deque[Minute] = deque(maxlen=_MAX_WAITING)
        self._events: deque[tuple[str, str, str]] = deque(maxlen=_MAX_WAITING)
        self.client_id: str = self._database.execute("SELECT client_id FROM identity").fetchone()[0]
        self.trouble: str | None = None

    def add_minute(self, minute: Minute) -> None:
        if minute.worst or minute.spans:
            self._minutes.append(minute)

    def add_event(self, device: str, event: Event, unix_s: float) -> None:
        shown = event.model_dump(include={"id", "kind", "severity", "message", "data"}) | {"unix_s": unix_s}
        self._events.append((device, event.id, json.dumps(shown)))

    def save(self, devices: Iterable[tuple[str, str | None]], now_unix_s: float) -> None:
        """`devices` are those that changed, with None for one to forget."""
        with self._lock:
            try:
                with self._database as database:
                    for name, known in devices:
                        database.execute("DELETE FROM devices WHERE name = ?", [name])
                        if known is not None:
                            database.execute("INSERT INTO devices VALUES (?, ?)", [name, known])
                    database.execute("DELETE FROM minutes WHERE minute < ?", [(now_unix_s - KEEP_S) // 60])
            except sqlite3.Error as error:
                self._fail(error)
            self._flush()

    def devices(self) -> dict[str, Known]:
        found = {}
        with self._lock:
            for name, known in self._database.execute("SELECT name, known FROM devices"):
                with suppress(ValueError):
                    found[name] = Known.model_validate_json(known)
        return found

    def minutes(self, device: str, since_s: float, until_s: float) -> list[Minute]:
        wanted = {"device": device, "first": int(since_s // 60), "last": int(until_s // 60)}
        with self._lock:
            self._flush()
            rows = self._database.execute(_READ_MINUTES, wanted).fetchall()
        return [
            Minute(device, opened_s, json.loads(worst), [Span(*span) for span in json.loads(spans)])
            for opened_s, worst, spans in rows
        ]

    def events(self, device: str) -> list[dict[str, Any]]:
        """Newest first."""
        with self._lock:
            self._flush()
            query = "SELECT json FROM events WHERE device = ? ORDER BY position DESC"
            rows = self._database.execute(query, [device]).fetchall()
        return [json.loads(text) for (text,) in rows]

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _flush(self) -> None:
        minutes = [self._minutes.popleft() for _ in range(len(self._minutes))]
        events = [self._events.popleft() for _ in range(len(self._events))]
        if not (minutes or events):
            return
        rows = [(m.opened_s // 60, m.device, m.opened_s, _json(m.worst), _json(m.spans)) for m in minutes]
        try:
            with self._database as database:
                database.executemany("INSERT OR REPLACE INTO minutes VALUES (?, ?, ?, ?, ?)", rows)
                database.executemany("INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?)", events)
                database.executemany(_TRIM_EVENTS, [{"device": name} for name in {e[0] for e in events}])
                oldest = f"(SELECT max(position) FROM events) - {_EVENTS_IN_ALL}"
                database.execute(f"DELETE FROM events WHERE position <= {oldest}")
            self.trouble = None
        except sqlite3.Error as error:
            self._fail(error)

    def _fail(self, error: sqlite3.Error) -> None:
        if self.trouble is None:
            log.warning("FleetHistory is not being saved: %s.", error)
        self.trouble = f"FleetHistory is not being saved: {error}."


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _open_or_begin_anew(path: Path) -> sqlite3.Connection:
    try:
        try:
            return _open(path)
        except sqlite3.Error as error:
            if not is_damage(error):
                raise
            aside = path.replace(f"{path}.damaged")
            log.warning("The history was damaged (%s). It is kept as %s, and begins anew.", error, aside)
            return _open(path)
    except (sqlite3.Error, OSError) as error:
        raise UserError(f"{path} cannot be used: {error}") from None


def _open(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise UserError(f"{path} has format {version}; this edgeguard reads {FORMAT_VERSION}")
        if version == 0:
            database.executescript(_SCHEMA.format(client_id=f"edgeguard-dashboard-{uuid.uuid4().hex[:12]}"))
        if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
    except BaseException:
        database.close()
        raise
    return database
