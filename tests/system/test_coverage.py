"""The stored account stays true when the clock steps, the ledger fills up or its files are taken away."""

import json
import os
import shutil
import socket
import time
import tracemalloc
from contextlib import ExitStack, closing, redirect_stdout

import psutil
import pytest

from edgeguard.cli.main import main
from edgeguard.core.effects import Effects, Now
from edgeguard.core.frames.ledger import Ledger
from edgeguard.core.frames.timeline import Span
from edgeguard.store import records
from edgeguard.store.coverage import stretches
from edgeguard.store.database import open_for_writing, reading
from edgeguard.store.folder import control_socket_path
from support.store import open_store, saved_spans, written
from support.waiting import FULL_SIZE, wait_for


def store(state_dir, statements):
    state_dir.mkdir(exist_ok=True)
    with closing(open_for_writing(state_dir)) as database, database:
        for statement in statements:
            database.execute(*statement)


@pytest.mark.parametrize("step_s", [10, -10, 1e9])
def test_spans_keep_the_clock_that_their_events_have(step_s, tmp_path):
    """Frames come for 50 s, but for two outages. The clock steps at 33 s, during the second."""
    effects = Effects(Now(0.0, 1000.0), None)
    ledger, outages, on_the_wall = Ledger("run", ["top"], effects), (range(20, 26), range(30, 36)), {}
    for second in range(50):
        effects.unix_offset_s += step_s * (second == 33)
        now_s = effects.now_s = second
        ledger.tick(now_s)
        on_the_wall[second] = effects.unix_s
        if any(second in outage for outage in outages):
            ledger.timelines["top"].blind(now_s, "unreachable")
        else:
            ledger.timelines["top"].frame(now_s, "skipped")
    ledger.checkpoint()
    store(tmp_path, [records.add_span("run", span) for span in saved_spans(effects)])

    with reading(tmp_path) as database:
        for second in (1, 18, 21, 24, 27, 31, 34, 38, 48):
            found = stretches(
                database, "top", on_the_wall[second], on_the_wall[second] + 0.5, is_running=True
            )
            verdicts = {each.verdict for each in found}
            expected = "blind" if any(second in outage for outage in outages) else "missed"
            assert verdicts == {expected} or (step_s < 0 and expected in verdicts), second
        assert sum(each.missed.total() for each in stretches(database, "top", 0, 2e9, is_running=True)) == 38


@pytest.fixture
def writer(tmp_path):
    store = open_store(tmp_path, reports := [])
    store.state.reports, store.state.alarms = reports, store.alarms
    store.start()
    yield store.state
    store.close(5)


def test_a_quiet_line_reuses_the_log_within_two_hours(writer, tmp_path):
    """Each commit that makes the log longer wears the flash by half as much again."""
    sizes = []
    for minute in range(240):
        written(writer, records.add_span("run", Span("top", minute * 60, minute * 60 + 60)))
        sizes.append((tmp_path / "edgeguard.db-wal").stat().st_size)
    assert sizes[-1] <= 1.1 * sizes[120]


def test_an_alarm_stands_while_the_cap_keeps_less_than_keep_for(writer, monkeypatch):
    monkeypatch.setitem(records.MAX_ROWS, "spans", 10)
    spans = [
        Span("top", at_s, at_s + 3600) for at_s in range(int(time.time()) - 12 * 3600, int(time.time()), 3600)
    ]
    written(writer, *(records.add_span("run", each) for each in spans[:10]), *records.prune_by_count())
    assert not writer.reports
    written(writer, *(records.add_span("run", each) for each in spans[10:12]), *records.prune_by_count())
    (report,) = writer.reports
    assert (
        report.data["reason"] == "ledger_full"
        and "last 10 h" in report.message
        and writer.alarms() == [report]
    )
    written(writer, *records.prune_by_count())
    assert not writer.alarms()


def test_an_alarm_stands_while_the_state_folder_is_read_only(writer, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        if os.geteuid() == 0:  # Permissions do not bind root.
            patch.setattr(os, "access", lambda path, mode: path.stat().st_mode >> 6 & mode == mode)
        tmp_path.chmod(0o500)
        (report,) = wait_for(lambda: writer.alarms())
        tmp_path.chmod(0o700)
    assert report.data["reason"] == "state_unwritable"
    wait_for(lambda: not writer.alarms())


@pytest.mark.parametrize("name", ["edgeguard.db", "edgeguard.db-wal", "edgeguard.db*"])
def test_events_are_stored_again_after_a_file_of_the_database_is_deleted(writer, tmp_path, name):
    before, after = '{"severity": "info"}', '{"severity": "warning"}'
    written(writer, records.add_event("1", 1, before), records.save_document("hold", 5))
    for path in list(tmp_path.glob(name)):
        path.unlink(missing_ok=True)
    written(writer, records.add_event("2", 2, after))
    is_lost = not name.endswith("-wal")
    with reading(tmp_path) as database:
        assert list(records.read_events(database)) == [before, after][is_lost:]
        assert records.read_document(database, "hold") == 5
    assert [each.data["reason"] for each in writer.reports] == ["state_lost"] * is_lost


def test_the_memory_that_coverage_takes_is_flat(device):
    def minute(number):
        counts = ({"heavy": 1800}, {"overload": 1} if number % 2 else {})
        return records.add_span("run", Span("top", 1.7e9 + 60 * number, 1.7e9 + 60 * number + 60, *counts))

    def peak_bytes(minutes):
        until = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1.7e9 + 60 * minutes))
        tracemalloc.start()
        with (device.folder / "out").open("w") as out, redirect_stdout(out):
            assert (
                main(["coverage", str(device.path), "--json", "--since", "2023-01-01", "--until", until]) == 0
            )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(json.loads((device.folder / "out").read_text())["stretches"]) == minutes + 1
        return peak

    minutes = 525_600 if FULL_SIZE else 4000
    store(device.configure().state_dir, map(minute, range(minutes)))
    peak_bytes(1)  # The first call imports modules.
    assert peak_bytes(minutes) < peak_bytes(10) + 2.5 * 2**20


def test_no_client_and_no_deleted_folder_takes_the_service_away(device):
    def client(stack, request):
        link = stack.enter_context(socket.socket(socket.AF_UNIX))
        link.settimeout(20)
        with control_socket_path(device.state_dir) as path:
            link.connect(str(path))
        link.sendall(request)
        return stack.enter_context(link.makefile())

    device.start(models=[{"name": "forks", "detector": "support.forking:load"}]).wait_results(result="clear")
    with ExitStack() as stack:
        watchers = [client(stack, b'{"request": "watch"}\n') for _ in range(63)]
        assert all('"seq"' in each.readline() for each in watchers)
        for _ in range(40):
            client(stack, b"")
        assert device.status()["inspecting"]
        assert "64 programs are watching already" in device.cli("watch").stderr
        nested = b'{"request": "command", "command": %s}\n' % (b"[" * 950 + b"]" * 950)
        for request in (b"[" * 3000 + b"\n", nested, b"9" * 5000 + b"\n", b'{"request": []}\n', b"\xff\n"):
            assert "cannot read the request" in client(stack, request).readline()

    device.state_dir.rename(device.folder / "deleted")
    shutil.rmtree(device.folder / "deleted", ignore_errors=True)
    second = device.cli("run", "--duration", "1s")
    assert second.returncode == 2 and "already running" in second.stderr
    device.wait_event("alarm", reason="state_lost")
    device.wait_status(inspecting=True)
    assert "Traceback" not in device.log

    # This ends the run, so it comes last: what a plug-in started ends with the supervisor.
    family = device.children()
    assert [each for each in family if each.name() == "sleep"]
    device.close()
    try:
        wait_for(lambda: not [each for each in family if is_alive(each)], "the children's end", 20)
    finally:
        for each in filter(is_alive, family):
            each.kill()


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
