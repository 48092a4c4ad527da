"""One spoiled byte in a database costs the rows of its page at most, and changes no verdict."""

import json
import random
import shutil
import sqlite3
import threading
from contextlib import closing
from itertools import pairwise
from types import SimpleNamespace

import pytest

from edgeguard.core.frames.timeline import Span
from edgeguard.errors import UserError
from edgeguard.ipc.folder_messages import FolderFacts, FolderNotes, ImageFile, ImageRecord
from edgeguard.store import database as state_file
from edgeguard.store import images as journal_file
from edgeguard.store import records, sqlite_file
from edgeguard.store.images import ImagesWriter, StoredResult
from edgeguard.store.parts import database as parts_file
from edgeguard.store.parts import records as part_records
from edgeguard.store.records import OutboxMessage
from edgeguard.store.sqlite_file import SqliteFile
from edgeguard.store.writer import MOST_WAITING
from proofs.drill.damage import WAYS
from support.parts import CLEAR, SCRATCH, record
from support.store import PartStore, open_store, written
from support.waiting import FULL_SIZE, wait_for

FLIPS = 200 if FULL_SIZE else 25
ROWS = 300


def result(number):
    # Some are longer than a page.
    filler = "x" * (9000 if number % 50 == 0 else 200)
    return json.dumps({"seq": number, "result": ("clear", "detected")[number % 2], "name": filler})


def fill_state(folder):
    statements = [records.start_run("run", 1.5), records.save_document("holds", {"version": 1})]
    for number in range(ROWS):
        event = json.dumps({"id": str(number), "severity": "info", "message": "y" * 300})
        statements += [
            records.add_event(str(number), number, event),
            records.add_to_outbox(OutboxMessage(f"e{number}", "info", "events", event)),
            records.add_to_outbox(OutboxMessage(f"r{number}", "detection", "results/top", result(number))),
            records.add_span("run", Span("top", number, number + 0.5, {"heavy": number})),
        ]
    statements += [records.remove_from_outbox(f"{kind}{number}") for kind in "er" for number in range(40)]
    with closing(state_file.open_for_writing(folder)) as database, database:
        for statement in statements:
            database.execute(*statement)


def fill_parts(folder):
    outcomes = [CLEAR, SCRATCH, "deadline"]
    parts = [record(number, 1.7e9 + 20 * number, None, outcomes[number % 3]) for number in range(ROWS)]
    with closing(parts_file.open_for_writing(folder)) as database, database:
        part_records.add(database, parts)
        part_records.mark_delivered(database, 5)


def fill_images(folder):
    with closing(journal_file.FILE.open(folder)) as database, database:
        journal_file.add_notes(database, "top", [], FolderNotes("/in", {}, FolderFacts(None, ("done",))))
        for number in range(ROWS):
            image = ImageFile(f"/in/{number}.png", ImageRecord(9, number, number, b"d" * 16))
            stored = StoredResult("top", f"run/top/{number}", result(number), False)
            journal_file.add_image(database, "top", image, stored)


def sent_from_state(folder, reports):
    with closing(open_store(folder, reports).state.database) as database:
        return [message.payload for message in records.read_outbox(database)]


def sent_from_parts(folder, reports):
    with closing(PartStore(folder, reports=reports)) as store:
        (last,) = store.add([ROWS])
        sent = list(iter(store.take_message, last.model_dump_json()))
    assert store.writer.failure is None
    return sent


def sent_from_images(folder, reports):
    store, answers = open_store(folder, reports), []
    store.writers.append(writer := ImagesWriter(store.thread, print))
    store.start()
    writer.read(lambda database: journal_file.folder_journal(database, "/in", []), answers.append)
    writer.read(journal_file.unsent_results, answers.append)
    written(writer)
    store.close(30)
    return [each.message for each in answers[1]]


FILES = {
    "edgeguard.db": (state_file.FILE, fill_state, sent_from_state),
    "parts.db": (parts_file.FILE, fill_parts, sent_from_parts),
    "images.db": (journal_file.FILE, fill_images, sent_from_images),
}


def contents(path):
    with closing(sqlite3.connect(path)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name: database.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables}


def rows_by_page(path):
    """As SQLite itself counts them. A page that holds the end of a long row counts that one."""
    query = """SELECT pageno, pgsize, CASE WHEN pagetype = 'overflow' THEN 1
        WHEN pagetype = 'leaf' OR name = 'totals' THEN ncell ELSE 0 END
        FROM dbstat JOIN sqlite_master USING (name) WHERE type = 'table'"""
    with closing(sqlite3.connect(path)) as database:
        pages = database.execute(query).fetchall()
    return pages[0][1], {number: rows for number, _, rows in pages}


def verdicts(messages):
    return {each.get("verdict") or each.get("result") for each in map(json.loads, messages)}


def spoil(tmp_path, whole, name, at, mask):
    shutil.rmtree(folder := tmp_path / "spoiled", ignore_errors=True)
    folder.mkdir()
    (folder / name).write_bytes(whole[:at] + bytes([whole[at] ^ mask]) + whole[at + 1 :])
    return folder


@pytest.mark.timeout(900)
@pytest.mark.parametrize("where", ["anywhere", "in the pages' headers"])
@pytest.mark.parametrize("name", FILES)
def test_a_flipped_byte_costs_its_page_at_most(tmp_path, name, where):
    _, fill, send = FILES[name]
    fill(tmp_path)
    whole, before, chance = (tmp_path / name).read_bytes(), contents(tmp_path / name), random.Random(name)
    (page_bytes, rows_on), expected = rows_by_page(tmp_path / name), send(tmp_path, [])
    rebuilt = most_lost = altered = 0
    for _ in range(FLIPS):
        at = chance.randrange(len(whole))
        at = at if where == "anywhere" else at - at % page_bytes + chance.randrange(24)
        mask = chance.choice([0xFF, 1 << chance.randrange(8)])
        sent = send(folder := spoil(tmp_path, whole, name, at, mask), reports := [])
        after, allowed = contents(folder / name), rows_on.get(at // page_bytes + 1, 0)
        lost = sum(
            len(set(rows) - set(after[table])) for table, rows in before.items() if table != "delivery"
        )
        assert max(lost, len(set(expected) - set(sent))) <= allowed, (at, mask)
        assert verdicts(sent) == verdicts(expected), (at, mask)
        assert [each.data["reason"] for each in reports] in ([], ["state_damaged"]), (at, mask)
        if len(sent) < len(expected):
            assert reports, (at, mask)
        if name == "parts.db":
            stored = {parts_file.unpacked(row[4]) for row in before["parts"]}
            assert set(sent) <= stored and (reports or set(before["parts"]) <= set(after["parts"]))
            assert all(json.loads(parts_file.unpacked(row[4]))["verdict"] == row[3] for row in after["parts"])
        rebuilt, most_lost = rebuilt + len(reports), max(most_lost, lost)
        altered += bool(lost and not reports)
    print(f"\n{name}, {where}: {rebuilt} rebuilt, most rows lost {most_lost}, {altered} altered unseen")


@pytest.mark.parametrize("name", FILES)
def test_a_flipped_byte_in_the_header_or_the_schema_costs_nothing(tmp_path, name):
    _, fill, send = FILES[name]
    fill(tmp_path)
    whole, expected = (tmp_path / name).read_bytes(), send(tmp_path, [])
    in_schema = [whole.index(word) + 2 for word in (b"CREATE TABLE", b"position INTEGER", b"TEXT NOT NULL")]
    # Bytes 62 and 63 would make it a newer release's file, which is left alone.
    in_header = {*range(108)} - {62, 63} if FULL_SIZE else (0, 16, 18, 19, 20, 31, 35, 47, 59, 60, 100)
    for at, mask in [
        *((at, 0xFF) for at in in_header),
        *((at, mask) for at in in_schema for mask in (1, 255)),
    ]:
        assert send(spoil(tmp_path, whole, name, at, mask), []) == expected, (at, mask)


@pytest.mark.parametrize("name", FILES)
def test_a_rebuild_keeps_every_row_of_every_table_and_those_in_the_log(tmp_path, name):
    file, fill, _ = FILES[name]
    with closing(file.open(tmp_path)) as reader:  # While it reads, the rows stay in the log alone.
        reader.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
        before = (tmp_path / name).read_bytes()
        fill(tmp_path)
        shutil.copytree(tmp_path, crashed := tmp_path / "crashed", ignore=shutil.ignore_patterns("crashed"))
    assert (crashed / f"{name}-wal").stat().st_size > 50_000
    assert (crashed / name).read_bytes() == before
    file.rebuild(crashed, ValueError("a test"))
    assert contents(crashed / name) == contents(tmp_path / name)


def test_a_rebuild_takes_nothing_from_the_old_end_of_a_reused_log(tmp_path):
    file, live = state_file.FILE, tmp_path / "live"
    live.mkdir()
    with closing(file.open(live)) as database:
        for number in range(100):
            with database:
                database.execute(*records.add_span("run", Span("top", number, number + 1)))
        assert (live / f"{file.name}-wal").stat().st_size < 100 * 4096
        shutil.copytree(live, crashed := tmp_path / "crashed")
    file.rebuild(crashed, ValueError("a test"))
    assert contents(crashed / file.name) == contents(live / file.name)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_or_overwritten_gives_only_true_rows(tmp_path, name, way):
    _, fill, send = FILES[name]
    fill(tmp_path)
    whole, expected = (tmp_path / name).read_bytes(), send(tmp_path, [])
    (tmp_path / name).write_bytes(WAYS[way](whole, random.Random(0)))
    sent = send(tmp_path, reports := [])
    assert set(sent) < set(expected) and bool(sent) == (way == "truncated")
    assert [each.data["reason"] for each in reports] == ["state_damaged"]


def test_a_large_file_is_rebuilt_when_delivery_meets_the_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_file, "CHECKED_WHOLE_UP_TO_BYTES", 0)
    fill_parts(tmp_path)
    whole, (page_bytes, rows_on) = (tmp_path / "parts.db").read_bytes(), rows_by_page(tmp_path / "parts.db")
    expected, chance = sent_from_parts(tmp_path, []), random.Random(4)
    for _ in range(FLIPS):
        at = chance.randrange(len(whole) // page_bytes) * page_bytes + chance.randrange(
            chance.choice([24, 1024])
        )
        mask = chance.choice([0xFF, 1 << chance.randrange(8)])
        sent = sent_from_parts(spoil(tmp_path, whole, "parts.db", at, mask), reports := [])
        missing = set(expected) - set(sent)
        assert len(missing) <= rows_on.get(at // page_bytes + 1, 0) and (reports or not missing), (at, mask)


def test_damage_that_only_a_reader_meets_is_mended_at_the_next_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_file, "CHECKED_WHOLE_UP_TO_BYTES", 0)
    fill_parts(tmp_path)
    with closing(sqlite3.connect(tmp_path / "parts.db")) as database, database:
        database.execute("UPDATE parts SET message = x'00' WHERE position = 2")
    with pytest.raises(UserError, match="next starts"), parts_file.reading(tmp_path) as database:
        list(part_records.find(database))
    reports = []
    for _ in range(2):
        with closing(parts_file.open_for_writing(tmp_path, reports.append)) as database:
            assert len(list(part_records.find(database))) == ROWS - 1
    assert len(reports) == 1


def test_without_room_for_a_rebuild_the_damaged_file_waits_and_the_service_starts(tmp_path, monkeypatch):
    fill_state(tmp_path)
    with closing(sqlite3.connect(tmp_path / "edgeguard.db")) as database, database:
        database.execute("UPDATE outbox SET message = CAST(x'ff' AS TEXT) WHERE id = 'e99'")
    with monkeypatch.context() as full:
        full.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
        assert open_store(tmp_path, reports := []).state.database is None
    assert len(sent_from_state(tmp_path, reports)) == 2 * (ROWS - 40) - 1
    assert [each.data["reason"] for each in reports] == ["disk_full", "state_damaged"]


def test_the_first_and_the_newest_damaged_copies_are_kept(tmp_path):
    for number in range(1, 13):
        (tmp_path / "parts.db").write_text(f"damage {number}" * 100)
        parts_file.open_for_writing(tmp_path, bool).close()
    kept = {path.name: path.read_text()[:9] for path in tmp_path.glob("*.damaged*")}
    assert kept == {
        "parts.db.damaged": "damage 1d",
        "parts.db.damaged.11": "damage 11",
        "parts.db.damaged.12": "damage 12",
    }


def test_an_older_format_is_migrated_and_its_short_rows_survive_a_rebuild(tmp_path):
    schema = (
        "CREATE TABLE notes (position INTEGER PRIMARY KEY, text TEXT NOT NULL{}); PRAGMA user_version = {}"
    )
    with closing(SqliteFile("a.db", 1, schema.format("", 1), "").open(tmp_path)) as database, database:
        database.execute("INSERT INTO notes VALUES (7, 'old')")
    column = "mark INTEGER NOT NULL DEFAULT 3"
    new = SqliteFile(
        "a.db", 2, schema.format(f", {column}", 2), "", migrations={1: f"ALTER TABLE notes ADD {column}"}
    )
    new.open(tmp_path).close()
    new.rebuild(tmp_path, ValueError("a test"))
    assert contents(tmp_path / "a.db") == {"notes": [(7, "old", 3)]}


def test_what_a_stalled_disk_makes_the_writer_drop_is_counted(tmp_path):
    reports, stalled, going_on = [], threading.Event(), threading.Event()
    store = open_store(tmp_path, reports)
    store.start()
    store.state.when_written(lambda: (stalled.set(), going_on.wait(60)))
    assert stalled.wait(30)
    for from_s, to_s in pairwise(range(MOST_WAITING + 124)):
        store.state.add(records.add_span("run", Span("top", from_s, to_s)))
    assert store.alarms() == reports and [each.data["reason"] for each in reports] == ["history_lost"]
    going_on.set()
    wait_for(lambda: not store.alarms())
    store.close(30)
    assert [each.data.get("entries") for each in reports] == [None, 123]
    assert len(contents(tmp_path / "edgeguard.db")["spans"]) == MOST_WAITING
