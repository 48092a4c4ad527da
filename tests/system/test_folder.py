"""A watched folder gives each finished image once, whatever its writer and the service do."""

import json
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager

import psutil
import pytest

from edgeguard.capture.folder import known as known_module
from edgeguard.capture.folder.finishing import Arrival, arrival_time_s, quiet_needed_s
from edgeguard.capture.folder.known import KnownImages
from edgeguard.capture.folder.notices import Notices
from edgeguard.capture.folder.scanner import FolderScanner
from edgeguard.ipc.folder_messages import FolderFacts, ImageRecord, JournalEnd
from edgeguard.store import records
from edgeguard.store.database import open_for_writing
from support.folder_bench import FolderBench, image, on_record
from support.waiting import need


@pytest.fixture
def inbox(tmp_path):
    (folder := tmp_path / "收件 箱").mkdir()
    return folder


@pytest.fixture
def watch(inbox, tmp_path):
    return lambda folder=inbox, **keys: FolderBench(folder, tmp_path / "state", **keys)


@contextmanager
def mounted(command, point):
    if subprocess.run([*command, point], capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", point], check=True)


def test_the_kernels_events_do_for_another_users_files(watch, inbox, monkeypatch, tmp_path):
    """The service may not ask whether such a file is open. Here the asking is switched off in its process."""
    (tmp_path / "sitecustomize.py").write_text(
        "from edgeguard.capture.folder import kernel\nkernel.has_writer = lambda fd: None"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with watch() as bench, (inbox / "a.bmp").open("wb", 0) as whole, (inbox / "b.bmp").open("wb", 0) as empty:
        whole.write(image(50, ".bmp"))
        (inbox / "broken.png").write_bytes(b"not a picture")
        bench.wait_for("broken.png")
        for file in (whole, empty):
            file.seek(0)
            file.write(image(90, ".bmp"))
            file.close()
        bench.wait_for("b.bmp")
    assert bench.published == [("broken.png", "unreadable"), ("a.bmp", 90), ("b.bmp", 90)]


def test_a_file_is_inspected_when_its_writer_has_finished(watch, inbox):
    bmp, jpeg = image(90, ".bmp"), image(100, ".jpg")
    opened_before = (inbox / "early.bmp").open("wb", buffering=0)
    opened_before.write(image(50, ".bmp"))
    with (
        watch(settle="500ms") as bench,
        opened_before,
        (inbox / "paused.jpg").open("wb", buffering=0) as upload,
    ):
        upload.write(jpeg[:300])
        (inbox / "filled later.bmp").write_bytes(bmp[:5000].ljust(len(bmp), b"\0"))
        (inbox / "filled later.bmp").write_bytes(bmp)
        (inbox / "tmp_b.png").write_bytes(image(110))
        (inbox / "tmp_b.png").rename(inbox / "b.png")
        (inbox / "broken.png").write_bytes(b"not a picture")
        (inbox / "a folder.png").mkdir()
        os.mkfifo(inbox / "pipe.png")
        bench.wait_for("broken.png")  # By now the open files have been still for three times `settle`.
        upload.write(jpeg[300:])
        upload.close()
        opened_before.seek(0)
        opened_before.write(bmp)
        opened_before.close()
        bench.until(lambda: len(bench.published) >= 5)
    assert bench.published == [
        ("filled later.bmp", 90),
        ("b.png", 110),
        ("broken.png", "unreadable"),
        ("paused.jpg", 100),
        ("early.bmp", 90),
    ]
    assert not bench.events


def test_only_new_content_gets_a_new_result(watch, inbox, tmp_path):
    odd_name = os.fsdecode(b"\xfc.png")
    for name in ("10.png", "2.png", odd_name):
        (inbox / name).write_bytes(image(60))
    with watch() as bench:
        bench.until(lambda: len(bench.published) == 3)
        (inbox / "2.png").rename(inbox / "renamed.png")
        (inbox / "10.png").rename(tmp_path / "away.png")
        (tmp_path / "away.png").rename(inbox / "10.png")
        os.link(inbox / "renamed.png", inbox / "linked.png")
        bench.wait_for("linked.png")
        (inbox / "renamed.png").touch()
        (inbox / "10.png").write_bytes(image(70))
        bench.until(lambda: len(bench.published) == 5)
        (inbox / odd_name).unlink()  # A name that is used again is no change to a file.
        (inbox / odd_name).write_bytes(image(60))
        bench.until(lambda: len(bench.published) == 6)
    assert bench.names == ["2.png", "10.png", r"\xfc.png", "linked.png", "10.png", r"\xfc.png"]
    assert [each.data["file"] for each in bench.events] == ["10.png"] and bench.alarms("image_changed")

    # The camera gets another name, and watches the folder above.
    (inbox / "10.png").rename(inbox / "renamed while stopped.png")
    (inbox / "z.png").write_bytes(image(80))
    with watch(tmp_path, name="side", subfolders=True) as bench:
        bench.wait_for("收件 箱/z.png")
    assert bench.published == [("收件 箱/z.png", 80)] and not bench.resent


def test_an_image_in_flight_survives_a_crash_and_a_stop(watch, inbox):
    with watch(after="delete") as bench:
        bench.is_holding = True
        (inbox / "a.png").write_bytes(image(60))
        bench.until(lambda: bench.held)
        bench.child.kill()
        bench.until(lambda: bench.link.lost)
        (inbox / "b.png").write_bytes(image(70))
        bench.until(lambda: len(bench.held) == 2)
        assert [each.name for each in bench.held] == ["a.png", "b.png"] and (inbox / "a.png").exists()
        bench.in_loop(lambda: bench.flow.finish(bench.held[0], "skipped"))
        bench.until(lambda: not (inbox / "a.png").exists())
    assert bench.names == ["a.png"]
    with watch(after="delete") as bench:
        bench.until(lambda: not list(inbox.iterdir()))
    assert bench.names == ["b.png"]


def test_moved_images_replace_nothing_and_are_never_watched(watch, inbox, tmp_path):
    (inbox / "done").write_text("a file is in the way")
    with watch(after="move", subfolders=True) as bench:
        (inbox / "day").mkdir()
        (inbox / "day" / "a.png").write_bytes(image(60))
        bench.until(lambda: bench.alarms("image_not_moved"))
        assert bench.alarms("image_not_moved")[0] in bench.standing_alarms
    (inbox / "done").unlink()
    with watch(after="move", subfolders=True) as bench:
        bench.until(lambda: not (inbox / "day" / "a.png").exists())
        (inbox / "day" / "a.png").write_bytes(image(70))
        bench.until((inbox / "done" / "day" / "a-2.png").exists)
    assert bench.published == [("day/a.png", 70)] and not bench.events
    assert (inbox / "done" / "day" / "a.png").read_bytes() == image(60)

    with closing(sqlite3.connect(tmp_path / "state" / "images.db")) as journal, journal:
        journal.execute("UPDATE results SET is_sent = 0")  # So a crash just after each commit leaves it.
    (inbox / "z.png").write_bytes(image(80))
    with watch(subfolders=True) as bench:
        bench.wait_for("z.png")
    assert bench.names == ["z.png"]
    assert [json.loads(payload) for _, _, payload in bench.resent] == on_record(tmp_path / "state")[:2]


def test_a_file_that_is_passed_over_is_named(watch, inbox):
    with watch() as bench:
        (inbox / "2026-03-01").mkdir()
        for name in ("2026-03-01/a.jpg", "b.heic", "c.xml", ".hidden.png", "d.jfif"):
            (inbox / name).write_bytes(image(90, ".jpg"))
        bench.until(lambda: len(bench.standing_alarms) == 2)
        assert [each.data["file"] for each in bench.alarms("image_ignored")] == ["2026-03-01/a.jpg", "b.heic"]
        shutil.rmtree(inbox / "2026-03-01")
        (inbox / "b.heic").unlink()
        bench.until(lambda: not bench.standing_alarms)
    assert bench.names == ["d.jfif"]


def test_on_a_share_a_file_must_settle_and_an_unmounted_share_is_a_lost_camera(watch, inbox, tmp_path):
    (server := tmp_path / "server").mkdir()
    mount, bmp = [need("bindfs"), "-o", "attr_timeout=0,entry_timeout=0", server], image(90, ".bmp")
    with mounted(mount, inbox), watch(settle="1s") as bench:
        (server / "a.bmp").write_bytes(bmp[:5000].ljust(len(bmp), b"\0"))
        (server / "b.png").write_bytes(image(60))
        bench.wait_for("b.png")
        (server / "a.bmp").write_bytes(bmp)
        bench.wait_for("a.bmp")
    assert bench.published == [("b.png", 60), ("a.bmp", 90)]
    with watch() as bench:
        assert "not mounted" in bench.link.lost_detail
        with mounted(mount, inbox):
            (server / "c.png").write_bytes(image(70))
            bench.wait_for("c.png")
        bench.until(lambda: bench.link.lost)
    assert bench.names == ["c.png"]


def test_a_share_that_stops_answering_is_a_lost_camera(watch, inbox, tmp_path):
    (server := tmp_path / "server").mkdir()
    with mounted([need("bindfs"), server], inbox), watch() as bench:
        mine = (
            each for each in psutil.process_iter(["cmdline"]) if str(server) in (each.info["cmdline"] or ())
        )
        (file_system := next(mine)).suspend()
        try:
            bench.until(lambda: bench.link.lost == "stalled")
        finally:
            file_system.resume()
        (server / "a.png").write_bytes(image(60))
        bench.wait_for("a.png")


@pytest.mark.parametrize("spoiled", ["its header", "all of it"])
def test_images_that_wait_while_the_journal_is_damaged_are_inspected(watch, inbox, tmp_path, spoiled):
    (inbox / "a.png").write_bytes(image(60))
    with watch() as bench:
        bench.wait_for("a.png")
    (inbox / "b.png").write_bytes(image(70))
    span = records.Span("top", 0, time.time() + 60, inspected={"heavy": 9})
    with closing(open_for_writing(tmp_path / "state")) as ledger, ledger:
        ledger.execute(*records.add_span("an earlier run", span))
    stored = (path := tmp_path / "state" / "images.db").read_bytes()
    path.write_bytes(b"x" + stored[1:] if spoiled == "its header" else bytes(len(stored)))
    with watch() as bench:
        bench.wait_for("b.png")
    assert bench.names == (["b.png"] if spoiled == "its header" else ["a.png", "b.png"])
    assert len(bench.alarms("state_damaged")) == 1


def test_a_journal_that_is_damaged_locked_or_deleted_does_not_stop_inspection(watch, inbox, tmp_path):
    (state := tmp_path / "state").mkdir()
    (state / "images.db").write_bytes(b"not a database" * 99)
    with watch(after="delete") as bench:
        assert bench.until(lambda: bench.alarms("state_damaged")) and (state / "images.db.damaged").exists()
        with closing(sqlite3.connect(state / "images.db", timeout=20)) as other:
            other.execute("BEGIN IMMEDIATE")
            (inbox / "a.png").write_bytes(image(60))
            bench.wait_for("a.png")
            assert bench.standing_alarms == bench.alarms("state_unwritable") != []
            assert (inbox / "a.png").exists()
        bench.until(lambda: not (inbox / "a.png").exists() and not bench.standing_alarms)
        for path in state.glob("images.db*"):
            path.unlink()
        (inbox / "b.png").write_bytes(image(70))
        bench.wait_for("b.png")
    assert [each["frame_name"] for each in on_record(state)] == ["a.png", "b.png"]


def test_a_full_journal_forgets_its_oldest_but_never_passes_a_file_that_waits(monkeypatch):
    monkeypatch.setattr(known_module, "MAX_IMAGES", 99)
    known = KnownImages("/in", (), JournalEnd(FolderFacts()))
    for number in range(100):
        known.recorded(known.inspect(f"{number}.png", ImageRecord(9, 1000 + number, number, b"digest")))
    assert known.is_full
    known.forget_oldest(before_ns=1005)
    notes = known.take_notes()
    assert notes.facts.forgotten_until_ns == 1004 and not known.is_full
    assert notes.records == {f"/in/{number}.png": None for number in range(5)}


@pytest.mark.parametrize(
    ("name", "sign", "looks", "expected_s"),
    [
        ("a.jpg", "closed", "whole", 0),
        ("temperature.jpg", "closed", "whole", 0),
        ("day/tmp_a.jpg", "closed", "whole", 2),
        ("a.part.jpg", "closed", "whole", 2),
        ("a.bmp", "closed", "preallocated", 2),
        ("a.jpg", "closed", "unreadable", 6),
        ("a.jpg", "found", "whole", 2),
        ("a.bmp", "found", "preallocated", 6),
        ("a.bmp", "written", "whole", 60),
    ],
)
def test_the_wait_for_a_file_whose_writer_cannot_be_seen(name, sign, looks, expected_s):
    assert quiet_needed_s(Arrival(name, sign, 0, 0), None, looks, settle_s=2) == expected_s


def test_a_wrong_clock_cannot_move_an_arrival_outside_what_was_seen():
    arrival = Arrival("a.jpg", "closed", changed_after_s=10, changed_before_s=12)
    assert [arrival_time_s(arrival, at_s, is_local=True) for at_s in (-99, 11, 99)] == [10, 11, 12]
    assert arrival_time_s(arrival, 11, is_local=False) == 10


def test_an_image_that_is_overwritten_or_deleted_while_it_waits_is_named(inbox):
    said = []
    known = KnownImages(str(inbox), [], JournalEnd(FolderFacts()))
    keys = {"subfolders": False, "files": None, "is_local": True, "settle_s": 0}
    with closing(FolderScanner(known, Notices(said.append), print, **keys)) as scanner:
        scanner.scan_a_little(0)
        for name in ("a.png", "b.png", "c.png"):
            (inbox / name).write_bytes(image(50))
        scanner.on_events()
        (inbox / "a.png").write_bytes(image(60))
        (inbox / "b.png").unlink()
        (inbox / "c.png").rename(inbox / "d.png")
        scanner.on_events()
    assert [(each.cause, each.name) for each in said] == [("lost", "a.png"), ("lost", "b.png")]
