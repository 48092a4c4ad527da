"""Adds, finds and removes part records."""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from edgeguard.messages.parts import Part
from edgeguard.store.parts import search
from edgeguard.store.parts.database import packed, unpacked
from edgeguard.store.salvage import Row
from edgeguard.store.sqlite_file import check_structure
from edgeguard.text.patterns import Pattern

Record = dict[str, Any]
Values = dict[str, Any]
# In totals: the product ("" for none), the kind and the name.
TotalKey = tuple[str, str, str]

# Readers take a page at a time. One that kept its query open would make the write-ahead log grow.
_PAGE = 500
_MOST_REMOVED_AT_ONCE = 5000
_FOR_EVER_MS = 2**62
# Totals outlast their records, by as many minutes as fill about a tenth of the size limit.
_LIMIT_BYTES_PER_MINUTE_OF_TOTALS = 3000
# Likewise for challenges.
_LIMIT_BYTES_PER_CHALLENGE = 5000
_COLUMNS = "position, unix_ms, message, cause, truth, reviewer, label, ts"
_NOTES = "LEFT JOIN doubts USING (position) LEFT JOIN reviews USING (position)"
# Records of format 1 lack these.
_NEWER_FIELDS = ("lot", "challenge", "as_expected", "challenged_by")


def unix_ms_of(ts: str) -> int:
    return round(datetime.fromisoformat(ts).timestamp() * 1000)


def totals_of(record: Record) -> Iterator[TotalKey]:
    """A lot's total is named after a verdict or a review's total, and then the lot."""
    if record["challenge"] is not None:
        return
    product, review = record["product"] or "", record["review"]
    counts = [("verdict", record["verdict"])]
    counts += [("review", f"{record['verdict']}_{review['truth']}")] if review else []
    yield from ((product, kind, name) for kind, name in counts)
    if record["lot"] is not None:
        yield from ((product, "lot", f"{name} {record['lot']}") for _, name in counts)
    if record["reason"] is not None:
        yield product, "reason", record["reason"]
    if record["verdict"] == "fail":
        yield from ((product, "label", label) for label in record["labels"] or [""])


def add(database: sqlite3.Connection, parts: Sequence[Part]) -> list[tuple[int, str]]:
    """Gives each one's position and message."""
    messages, first = [part.model_dump_json() for part in parts], last_position(database) + 1
    rows = [
        (unix_ms_of(part.ts), part.part_id, part.verdict, packed(message))
        for part, message in zip(parts, messages, strict=True)
    ]
    database.executemany("INSERT INTO parts VALUES (NULL, ?, ?, ?, ?)", rows)
    totals = Counter(
        (row[0] // 60_000, *key)
        for row, part in zip(rows, parts, strict=True)
        for key in totals_of(vars(part))
    )
    add_to_totals(database, totals)
    (lot,) = database.execute("SELECT lot FROM lots ORDER BY position DESC").fetchone() or ("",)
    for position, (row, part) in enumerate(zip(rows, parts, strict=True), first):
        if (part.lot or "") != lot:
            lot = part.lot or ""
            database.execute("INSERT OR REPLACE INTO lots VALUES (?, ?, ?)", [position, row[0], lot])
        if part.challenge is not None:
            copy = [position, part.challenge, part.as_expected, row[3]]
            database.execute("INSERT OR REPLACE INTO challenges VALUES (?, ?, ?, ?)", copy)
    return list(enumerate(messages, first))


def add_to_totals(database: sqlite3.Connection, totals: Mapping[tuple[int, str, str, str], int]) -> None:
    """Each key begins with its minute."""
    database.executemany(
        "INSERT INTO totals VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (minute, product, kind, name) DO UPDATE SET parts = parts + excluded.parts",
        [(*key, number) for key, number in totals.items()],
    )


def not_stored(database: sqlite3.Connection, parts: Sequence[Part]) -> list[Part]:
    """Oldest first. One that is older than every record, and than a stored one of these, has made room."""
    if not parts:
        return []
    position, oldest_ms = database.execute("SELECT min(position), unix_ms FROM parts").fetchone()
    since_ms = oldest_ms if (position or 1) > 1 else -_FOR_EVER_MS
    stored = {place for place, part in enumerate(parts) if with_record_id(database, part.id)}
    newest = max(stored, default=-1)
    return [
        part
        for place, part in enumerate(parts)
        if place not in stored and (place > newest or unix_ms_of(part.ts) > since_ms)
    ]


def first_position(database: sqlite3.Connection) -> int:
    return database.execute("SELECT min(position) FROM parts").fetchone()[0] or 0


def last_position(database: sqlite3.Connection) -> int:
    return database.execute("SELECT max(position) FROM parts").fetchone()[0] or 0


def delivered_position(database: sqlite3.Connection) -> int:
    """It is stored twice and the lower counts, so that damage can only cause repeats."""
    stored = database.execute("SELECT min(position) FROM delivery").fetchone()[0] or 0
    return max(0, min(int(stored), last_position(database)))


def mark_delivered(database: sqlite3.Connection, position: int) -> None:
    if database.execute("SELECT position FROM delivery").fetchall() != [(position,)] * 2:
        database.execute("DELETE FROM delivery")
        database.execute("INSERT INTO delivery VALUES (?1), (?1)", [position])


def messages_after(database: sqlite3.Connection, position: int, most: int) -> list[tuple[int, str]]:
    query = "SELECT position, message FROM parts WHERE position > ? ORDER BY position LIMIT ?"
    rows = database.execute(query, [position, most]).fetchall()
    first = max(position + 1, first_position(database))
    # Positions have gaps only after a rebuild. Any other gap is damage that hides sound records.
    if [at for at, _ in rows] != list(range(first, min(first + most, last_position(database) + 1))):
        check_structure(database)
    return [(position, unpacked(stored)) for position, stored in rows]


def make_room(database: sqlite3.Connection, limit_bytes: int) -> range:
    """Removes some of the oldest records if the file is over its limit, and gives their positions."""
    pages, free_pages, page_bytes = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    if free_pages > 1000 and pages * page_bytes > limit_bytes:  # the limit was lowered
        database.execute("PRAGMA incremental_vacuum(4000)").fetchall()
    used_bytes = (pages - free_pages) * page_bytes
    if used_bytes <= limit_bytes:
        return range(0)
    first, last = database.execute("SELECT min(position) FROM parts").fetchone()[0], last_position(database)
    if first is None:
        return range(0)
    share = 1.02 - limit_bytes / used_bytes
    # The newest always stays, so that positions never start again.
    end = min(first + min(int((last - first) * share) + 1, _MOST_REMOVED_AT_ONCE), last)
    oldest = "SELECT min(unix_ms) / 60000 FROM parts"
    (minute,) = database.execute(oldest).fetchone()
    for table in ("parts", "doubts", "reviews"):
        database.execute(f"DELETE FROM {table} WHERE position < ?", [end])
    database.execute(
        "DELETE FROM lots WHERE position < (SELECT max(position) FROM lots WHERE position <= ?)", [end]
    )
    # There may be as many lots as parts, so their totals go with the records.
    database.execute(
        f"DELETE FROM totals WHERE kind = 'lot' AND minute >= ? AND minute < ({oldest})", [minute]
    )
    database.execute(
        "DELETE FROM challenges WHERE position < min(?, "
        "(SELECT position FROM challenges ORDER BY position DESC LIMIT 1 OFFSET ?))",
        [end, limit_bytes // _LIMIT_BYTES_PER_CHALLENGE],
    )
    database.execute(
        "DELETE FROM totals WHERE minute < (SELECT min(unix_ms) FROM parts) / 60000 - ?",
        [limit_bytes // _LIMIT_BYTES_PER_MINUTE_OF_TOTALS],
    )
    return range(first, end)


def find(
    database: sqlite3.Connection,
    *,
    part_id: str | None = None,
    lot: str | None = None,
    verdict: str | None = None,
    since_ms: int | None = None,
    until_ms: int | None = None,
    in_doubt: bool = False,
    reviewed: bool = False,
) -> Iterator[Record]:
    """Oldest first. `part_id` and `lot` are patterns. `until_ms` itself is left out."""
    values = {
        "verdict": verdict,
        "since": -_FOR_EVER_MS if since_ms is None else since_ms,
        "until": _FOR_EVER_MS if until_ms is None else until_ms,
    }
    where = "unix_ms < :until AND (:verdict IS NULL OR verdict = :verdict)"
    where += " AND cause IS NOT NULL" * in_doubt + " AND truth IS NOT NULL" * reviewed
    lot_pattern = None if lot is None else Pattern(lot)
    if part_id is not None:
        rows = _at(database, search.positions_of_ids(database, Pattern(part_id)), where, values)
    elif in_doubt or reviewed or lot_pattern:
        ranges = search.ranges_of_lots(database, lot_pattern) if lot_pattern else [(0, _FOR_EVER_MS)]
        table = "reviews" if reviewed else "doubts" if in_doubt else None
        rows = (row for each in ranges for row in _between(database, table, each, where, values))
    else:
        rows = _by_time(database, where, values)
    found = (_record(row) for row in rows)
    return (each for each in found if not lot_pattern or (each["lot"] and lot_pattern.fits(each["lot"])))


def _by_time(database: sqlite3.Connection, where: str, values: Values) -> Iterator[Row]:
    """Each index is read in its own order, so nothing is sorted, however many parts match."""
    query = f"""SELECT {_COLUMNS} FROM parts INDEXED BY parts_by_time {_NOTES}
        WHERE unix_ms >= :ms AND (unix_ms > :ms OR position > :position) AND {where}
        ORDER BY unix_ms, position LIMIT {_PAGE}"""
    position, ms = 0, values["since"]
    while rows := database.execute(query, {**values, "ms": ms, "position": position}).fetchall():
        position, ms = rows[-1][:2]
        yield from rows


def _between(
    database: sqlite3.Connection, table: str | None, positions: tuple[int, int], where: str, values: Values
) -> Iterator[Row]:
    """With `table`, only the parts that have a row there are read. The last position is left out."""
    first = (
        f"(SELECT position FROM {table}) CROSS JOIN parts NOT INDEXED USING (position)"
        if table
        else "parts NOT INDEXED"
    )
    query = f"""SELECT {_COLUMNS} FROM {first} {_NOTES}
        WHERE position >= :first AND position < :end AND unix_ms >= :since AND {where}
        ORDER BY position LIMIT {_PAGE}"""
    position, end = positions
    while rows := database.execute(query, {**values, "first": position, "end": end}).fetchall():
        position = rows[-1][0] + 1
        yield from rows


def _at(database: sqlite3.Connection, positions: Sequence[int], where: str, values: Values) -> Iterator[Row]:
    for first in range(0, len(positions), _PAGE):
        query = f"""SELECT {_COLUMNS} FROM parts NOT INDEXED {_NOTES}
            WHERE position IN ({",".join(map(str, positions[first : first + _PAGE]))})
            AND unix_ms >= :since AND {where} ORDER BY position"""
        yield from database.execute(query, values).fetchall()


def latest(database: sqlite3.Connection, most: int, *, part_id: str | None = None) -> list[Record]:
    """Newest first. `part_id` is exact."""
    return [record for _, record in newest_first(database, most, part_id)]


def latest_like(database: sqlite3.Connection, most: int, pattern: str) -> list[Record]:
    """Newest first."""
    positions = search.positions_of_ids(database, Pattern(pattern))[-most:]
    return [_record(row) for row in _at(database, positions, "1", {"since": -_FOR_EVER_MS})][::-1]


def newest_first(
    database: sqlite3.Connection, most: int, part_id: str | None = None
) -> Iterator[tuple[int, Record]]:
    """Each with its position."""
    return (
        _newest(database, "1", most) if part_id is None else _newest(database, "part_id = ?", most, part_id)
    )


def latest_rejects(database: sqlite3.Connection, most: int) -> list[Record]:
    where = "verdict != 'pass' AND position NOT IN (SELECT position FROM challenges)"
    return [record for _, record in _newest(database, where, most)]


def _newest(
    database: sqlite3.Connection, where: str, most: int, *values: str
) -> Iterator[tuple[int, Record]]:
    query = f"SELECT {_COLUMNS} FROM parts {_NOTES} WHERE {where} ORDER BY position DESC LIMIT ?"
    for row in database.execute(query, [*values, most]):
        yield row[0], _record(row)


def _record(row: Row) -> Record:
    """The stored message never changes, so that every copy of it is the same."""
    _, _, stored, cause, truth, by, label, ts = row
    record: Record = json.loads(unpacked(stored))
    review = truth and {"truth": truth, "by": by, "label": label, "ts": ts}
    return record | {key: record.get(key) for key in _NEWER_FIELDS} | {"review": review, "in_doubt": cause}


def with_record_id(database: sqlite3.Connection, wanted: str) -> Record | None:
    return found[1] if (found := locate_record(database, wanted)) else None


def locate_record(database: sqlite3.Connection, wanted: str) -> tuple[int, Record] | None:
    """With its position."""
    if (match := re.match(r"([0-9a-f]{1,14})-", wanted)) is None:
        return None
    rows = _by_time(database, "unix_ms <= :since", {"since": int(match[1], 16)})
    return next(((row[0], record) for row in rows if (record := _record(row))["id"] == wanted), None)


def cameras_with_pictures(record: Record) -> list[str]:
    """One that saw a defect comes first."""
    frames = [frame for frame in record["frames"].values() if frame["picture"] is not None]
    return [frame["camera"] for frame in sorted(frames, key=lambda frame: frame["result"] != "detected")]
