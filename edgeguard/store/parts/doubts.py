"""Marks the records of parts that passed before a fault was found."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple, get_args

from edgeguard.core.outputs import MarkInDoubt
from edgeguard.core.station.parts import Doubt
from edgeguard.messages.line import iso_utc
from edgeguard.store.parts import records
from edgeguard.text.sentences import because, say
from edgeguard.types import DoubtCause, Report

# A line that uses its ids again, as for pallets, must not have last week's parts put in doubt.
_SAME_PART_WITHIN_S = 8 * 3600
_LATEST_OF_AN_ID = 5
_MOST_MARKED = 100_000


class Marked(NamedTuple):
    report: Report
    newest_position: int


def mark(database: sqlite3.Connection, order: MarkInDoubt) -> list[Marked]:
    """Empty unless a part had passed. To do it twice changes nothing."""
    doubt = order.doubt
    found = list((_with_id if doubt.camera is None else _since_frame)(database, order))
    new = [(position, record) for position, record in found if record["in_doubt"] is None]
    if not new:
        return []
    database.executemany("INSERT INTO doubts VALUES (?, ?)", [(position, doubt.cause) for position, _ in new])
    return [_marked(database, doubt, len(new), new[-1][0], new[0][0])]


def mark_between(database: sqlite3.Connection, after: int, before: int, cause: DoubtCause) -> list[Marked]:
    """Every pass between two positions. One that is in doubt already keeps its cause, and is counted."""
    passes = "FROM parts WHERE position > :after AND position < :before AND verdict = 'pass'"
    values = {"after": after, "before": before, "cause": cause}
    count, first, last = database.execute(
        f"SELECT count(*), min(position), max(position) {passes}", values
    ).fetchone()
    database.execute(f"INSERT OR IGNORE INTO doubts SELECT position, :cause {passes}", values)
    return [_marked(database, Doubt(cause), count, first, last)] if count else []


def marked_after(database: sqlite3.Connection, position: int) -> list[Marked]:
    """A crash may have come between marking them and telling it."""
    query = """SELECT cause, count(*), min(position), max(position)
        FROM doubts CROSS JOIN parts USING (position) WHERE position > ? GROUP BY cause"""
    rows = database.execute(query, [position]).fetchall()
    return [_marked(database, Doubt(cause), *rest) for cause, *rest in rows if cause in get_args(DoubtCause)]


def _marked(database: sqlite3.Connection, doubt: Doubt, count: int, first: int, last: int) -> Marked:
    from_ts, to_ts = (
        iso_utc(
            (database.execute("SELECT unix_ms FROM parts WHERE position = ?", [each]).fetchone()[0] + 0.5)
            / 1000
        )
        for each in (first, last)
    )
    if doubt.part_id is None:
        message = say("station.in_doubt", count=count, because=because(doubt.cause))
    else:
        message = say("station.id_in_doubt", part_id=doubt.part_id)
    data = {"cause": doubt.cause, "from_ts": from_ts, "to_ts": to_ts, "count": count}
    data |= {"camera": doubt.camera, "part_id": doubt.part_id}
    return Marked(Report("parts_in_doubt", "critical", message, data), last)


def _with_id(database: sqlite3.Connection, order: MarkInDoubt) -> Iterator[tuple[int, records.Record]]:
    for position, record in records.newest_first(database, _LATEST_OF_AN_ID, order.doubt.part_id):
        if _passed_before(record, order) and _age_s(record, order) < _SAME_PART_WITHIN_S:
            yield position, record
            return


def _since_frame(database: sqlite3.Connection, order: MarkInDoubt) -> Iterator[tuple[int, records.Record]]:
    """Passes are stored in the order of their frames. Others need not be."""
    for position, record in records.newest_first(database, _MOST_MARKED):
        if record["run_id"] != order.run_id:
            if order.is_left_over and _age_s(record, order) < 0:
                continue
            return
        if _passed_before(record, order) and (frame := record["frames"].get(order.doubt.camera)):
            if frame["seq"] < order.doubt.from_seq:
                return
            yield position, record


def _passed_before(record: records.Record, order: MarkInDoubt) -> bool:
    """The wall clock may step, so it is asked only where the order of the writes cannot tell."""
    return record["verdict"] == "pass" and not (order.is_left_over and _age_s(record, order) < 0)


def _age_s(record: records.Record, order: MarkInDoubt) -> float:
    return order.unix_s - records.unix_ms_of(record["ts"]) / 1000
