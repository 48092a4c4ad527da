"""A day of readings and of the devices' ledgers, and recent events, in SQLite."""

import json
import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edgeguard.core.frames.timeline import Span
from edgeguard.dashboard.device import Known
from edgeguard.dashboard.inbound import Event
from edgeguard.dashboard.ledger import KEEP_S, Place, StoredSpan
from edgeguard.dashboard.readings import Minute
from edgeguard.errors import UserError
from edgeguard.store.sqlite_file import is_damage, set_aside
from edgeguard.text.sentences import say

log = logging.getLogger(__name__)

FILE_NAME = "dashboard.db"
FORMAT_VERSION = 2
EVENTS_A_DEVICE = 500
_EVENTS_IN_ALL = 200_000
_MAX_WAITING = 10_000

_VERSION_1 = """
CREATE TABLE identity (client_id TEXT NOT NULL);
INSERT INTO identity VALUES ('edgeguard-dashboard-' || lower(hex(randomblob(6))));
CREATE TABLE devices (name TEXT PRIMARY KEY, known TEXT NOT NULL);
-- Time comes first in the key, so that a minute of the whole fleet is one append. Nothing reads `spans`.
CREATE TABLE minutes (
    minute INTEGER, device TEXT, opened_s REAL, worst TEXT NOT NULL, spans TEXT NOT NULL,
    PRIMARY KEY (minute, device, opened_s)
) WITHOUT ROWID;
CREATE TABLE events (
    position INTEGER PRIMARY KEY, device TEXT NOT NULL, id TEXT NOT NULL, json TEXT NOT NULL,
    UNIQUE (device, id)
);
CREATE INDEX events_in_order ON events (device, position);
"""
_VERSION_2 = """
CREATE TABLE ledgers (device TEXT PRIMARY KEY, place TEXT NOT NULL);
CREATE TABLE spans (
    minute INTEGER, device TEXT, ledger_id TEXT, position INTEGER, span TEXT NOT NULL,
    PRIMARY KEY (minute, device, ledger_id, position)
) WITHOUT ROWID;
"""
# The script at index N takes a database from version N to the next.
_MIGRATIONS = (_VERSION_1, _VERSION_2)
_EACH_MINUTE = """
WITH RECURSIVE wanted(minute) AS (SELECT :first UNION ALL SELECT minute + 1 FROM wanted WHERE minute < :last)
"""
_READ_SPANS = f"""{_EACH_MINUTE}
SELECT ledger_id, position, span FROM wanted CROSS JOIN spans USING (minute) WHERE device = :device
"""
_READ_MINUTES = f"""{_EACH_MINUTE}
SELECT opened_s, worst FROM wanted CROSS JOIN minutes USING (minute) WHERE device = :device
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
        self._pages: deque[tuple[str, str, list[StoredSpan]]] = deque(maxlen=_MAX_WAITING)
        self.client_id: str = self._database.execute("SELECT client_id FROM identity").fetchone()[0]
        self.trouble: str | None = None

    def add_minute(self, minute: Minute) -> None:
        if minute.worst:
            self._minutes.append(minute)

    def add_event(self, device: str, event: Event, unix_s: float, *, time_is_unsure: bool) -> None:
        stored = event.model_dump() | {"unix_s": unix_s, "time_is_unsure": time_is_unsure}
        self._events.append((device, event.id, _json(stored)))

    def add_ledger(self, device: str, place: Place, spans: list[StoredSpan]) -> None:
        self._pages.append((device, place.model_dump_json(), spans))

    def save(self, devices: Iterable[tuple[str, str | None]], now_unix_s: float) -> None:
        """`devices` are those that changed, with None for one to forget."""
        with self._lock:
            try:
                with self._database as database:
                    for name, known in devices:
                        database.execute("DELETE FROM devices WHERE name = ?", [name])
                        if known is not None:
                            database.execute("INSERT INTO devices VALUES (?, ?)", [name, known])
                        else:
                            database.execute("DELETE FROM ledgers WHERE device = ?", [name])
                    for table in ("minutes", "spans"):
                        database.execute(
                            f"DELETE FROM {table} WHERE minute < ?", [(now_unix_s - KEEP_S) // 60]
                        )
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

    def ledger_places(self) -> dict[str, Place]:
        with self._lock:
            rows = self._database.execute("SELECT device, place FROM ledgers").fetchall()
        return {device: Place.model_validate_json(place) for device, place in rows}

    def spans(self, device: str, since_s: float, until_s: float) -> list[Span]:
        """Those that end between the two times, to the minute, in the order of their starts."""
        wanted = {"device": device, "first": int(since_s // 60), "last": int(until_s // 60)}
        with self._lock:
            self._flush()
            rows = self._database.execute(_READ_SPANS, wanted).fetchall()
        # A span that came twice is under two minutes if the correction of its device's clock changed between.
        once = {(position, ledger_id): Span(**json.loads(span)) for ledger_id, position, span in rows}
        return [once[key] for key in sorted(once, key=lambda key: (once[key].from_s, key))]

    def minutes(self, device: str, since_s: float, until_s: float) -> list[Minute]:
        wanted = {"device": device, "first": int(since_s // 60), "last": int(until_s // 60)}
        with self._lock:
            self._flush()
            rows = self._database.execute(_READ_MINUTES, wanted).fetchall()
        return [Minute(device, opened_s, json.loads(worst)) for opened_s, worst in rows]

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
        pages = [self._pages.popleft() for _ in range(len(self._pages))]
        if not (minutes or events or pages):
            return
        rows = [(m.opened_s // 60, m.device, m.opened_s, _json(m.worst)) for m in minutes]
        spans = [
            (span.to_s // 60, device, ledger_id, position, _json(asdict(span)))
            for device, _, stored in pages
            for ledger_id, position, span in stored
        ]
        try:
            with self._database as database:
                database.executemany("INSERT OR REPLACE INTO minutes VALUES (?, ?, ?, ?, '[]')", rows)
                database.executemany("INSERT OR IGNORE INTO spans VALUES (?, ?, ?, ?, ?)", spans)
                database.executemany("INSERT OR REPLACE INTO ledgers VALUES (?, ?)", [p[:2] for p in pages])
                database.executemany("INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?)", events)
                database.executemany(_TRIM_EVENTS, [{"device": name} for name in {e[0] for e in events}])
                oldest = f"(SELECT max(position) FROM events) - {_EVENTS_IN_ALL}"
                database.execute(f"DELETE FROM events WHERE position <= {oldest}")
            self.trouble = None
        except sqlite3.Error as error:
            # The devices will not send them again.
            self._pages.extendleft(reversed(pages))
            self._events.extendleft(reversed(events))
            self._minutes.extendleft(reversed(minutes))
            self._fail(error)

    def _fail(self, error: sqlite3.Error) -> None:
        trouble = say("dashboard.history_unsaved", why=str(error))
        if self.trouble is None:
            log.warning("%s", trouble)
        self.trouble = trouble


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _open_or_begin_anew(path: Path) -> sqlite3.Connection:
    try:
        try:
            return _open(path)
        except sqlite3.Error as error:
            if not is_damage(error):
                raise
            aside = set_aside(path)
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
        for reached, script in enumerate(_MIGRATIONS[version:], version + 1):
            database.executescript(f"BEGIN; {script} PRAGMA user_version = {reached}; COMMIT;")
        if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
    except BaseException:
        database.close()
        raise
    return database
