"""What the dashboard keeps of the past, in simulated time."""

import csv
import io
import json
import sqlite3
from contextlib import closing
from zoneinfo import ZoneInfo

import pytest

from edgeguard.dashboard import past
from edgeguard.dashboard.coverage import as_csv
from edgeguard.dashboard.history import EVENTS_A_DEVICE, FILE_NAME, FleetHistory
from edgeguard.errors import UserError
from edgeguard.recorder.series import Series
from support.device import TESTS
from support.floor import START_S, Floor


def test_the_ledger_is_asked_for_until_it_is_whole_and_outlives_a_restart(floor):
    device = floor.set("a")
    floor.run(60)
    lost_page = device.checkpoint(floor.now.unix_s)
    floor.set("a", "camera_lost")
    floor.run(35)
    floor.set("a", "slow")
    floor.run(25)
    floor.say("a", *device.checkpoint(floor.now.unix_s))
    rest = [("blind", "unreachable", 35), ("lighter_model", None, 25)]
    assert floor.coverage("a") == [("unknown", "not_heard", 60), *rest]
    name, request = floor.fleet.next_ledger_request(floor.now)
    assert (name, request["after"], floor.fleet.next_ledger_request(floor.now)) == ("a", 0, None)
    floor.say("a", *device.checkpoint(floor.now.unix_s, after=0), *lost_page)
    floor.restart()
    floor.skip(100)
    assert floor.coverage("a") == [("inspected", None, 60), *rest, ("unknown", "not_heard", 100)]
    assert sum(each["inspected"] for each in floor.past("a")["coverage"][0]["periods"]) == 85 * 30


def test_the_yield_by_minute_outlasts_a_restart_and_leaves_out_minutes_with_no_part(floor):
    device = floor.set("a")
    for parts, cause in [(10, "blurred"), (0, None), (4, "blurred")]:
        floor.skip(60)
        device.records.make(floor.now.unix_s, parts, cause)
    floor.restart()
    floor.say("a", *device.count(floor.now.unix_s, 0), retained=True)
    assert floor.detail("a")["shift"]["by_minute"] == [[START_S + 60, 0], [START_S + 180, 0]]


def test_until_the_ledger_has_come_coverage_is_unknown(floor):
    floor.set("a")
    floor.run(100)
    assert floor.coverage("a") == [("unknown", "not_heard", 100)]


def test_shifts_add_up_and_their_csv_is_local_and_holds_no_formula(floor):
    device, sent = floor.set("=一号"), 0
    for seconds in (125, 475):
        floor.run(seconds)
        floor.say("=一号", *(pages := device.checkpoint(floor.now.unix_s)))
        sent += sum(sum(span["inspected"].values()) for _, page in pages for span in page["spans"])
    floor.skip(3)  # the next message is not due yet, so this is no gap
    cuts = [START_S, START_S + 125, START_S + 603]
    shifts = [past.coverage(floor.fleet, "=一号", floor.now, *cuts[n : n + 2])["top"] for n in (0, 1)]
    assert sum(each.inspected for shift in shifts for each in shift) == sent > 0
    table = as_csv("=一号", {"top": shifts[1]}, ZoneInfo("Asia/Taipei")).decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(table))
    assert (row["device"], row["from"], row["utc_offset"]) == ("'=一号", "2026-03-01 08:02:05", "UTC+0800")


def test_a_day_outlives_a_restart_and_older_history_goes(floor):
    floor.set("a")
    floor.set("dead", "offline")
    floor.run(27 * 3600, step_s=300)
    floor.set("a", "slow")
    floor.run(10, latency_p95_ms=500)
    floor.run(10)
    floor.say("a", *floor.devices["a"].checkpoint(floor.now.unix_s))
    floor.restart()
    past = floor.past("a", 86_400)
    assert past["samples"][0][0] <= floor.now.unix_s - 86_400 + 300
    assert past["samples"][-1][past["series"].index("latency_p95_ms")] == 500  # a minute keeps its worst
    assert [mark["kind"] for mark in past["marks"]] == ["model_switched"]
    assert past["coverage"][0]["periods"][-1]["verdict"] == "lighter_model"
    assert floor.rows()["dead"]["condition"] == "offline"
    assert floor.history.minutes("a", START_S, START_S + 3000) == []


def test_the_plots_open_out_as_a_new_device_gains_history(floor):
    floor.set("a")
    shown_s = []
    for seconds in (10, 290, 900):
        floor.run(seconds)
        shown_s.append(floor.now.unix_s - floor.past("a")["since_s"])
    assert shown_s == [120, 300, 900]


def test_events_are_kept_once_and_within_bounds(floor):
    device = floor.set("a")
    for number in range(EVENTS_A_DEVICE + 20):
        event = device.event(START_S, "alarm", "info", f"{number} {'x' * 2000}", {"big": "y" * 9000})
        floor.say("a", event, event)
    events = floor.history.events("a")
    assert [int(each["message"].split()[0]) for each in events] == list(range(EVENTS_A_DEVICE + 19, 19, -1))
    assert len(json.dumps(events[0])) < 1000


def test_a_full_disk_is_told_and_the_live_view_goes_on(floor):
    device = floor.set("a")
    floor.history._database.execute("PRAGMA max_page_count = 1")
    floor.say("a", *(device.event(0, "started", "info", "x" * 400, {}) for _ in range(100)))
    floor.set("a", "camera_lost")
    floor.run(5)
    assert "full" in floor.fleet.troubles()[0]
    assert floor.rows()["a"]["condition"] == "not_inspecting"
    floor.history._database.execute("PRAGMA max_page_count = 100000")
    floor.run(5)
    assert sum(each["message"] == "x" * 400 for each in floor.history.events("a")) == 100


def test_the_history_of_the_first_release_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.executescript((TESTS / "data/dashboard_v1.sql").read_text())
        (client_id,) = database.execute("SELECT client_id FROM identity").fetchone()
    with closing(Floor(tmp_path)) as floor:
        floor.close()
        floor.skip(125)
        floor.open()
        assert (floor.history.client_id, floor.condition("dead")) == (client_id, "offline")
        row, shown = floor.rows()["a"], floor.past("a")
        assert row["reasons"] == ["Inspecting with the lighter model light."]
        assert row["action"]["message"].startswith("Switched from heavy to light")
        assert [each["kind"] for each in shown["events"]] == ["alarm", "model_switched"]
        assert len(shown["samples"]) == 3
        floor.say("a", *floor.set("a").checkpoint(START_S + 130))
        floor.restart()
        assert (floor.history.trouble, len(floor.history.spans("a", START_S, START_S + 200))) == (None, 1)


def test_a_damaged_history_is_set_aside_and_a_newer_one_is_left_alone(tmp_path):
    path = tmp_path / FILE_NAME
    path.write_bytes(b"not a database" * 100)
    FleetHistory(tmp_path).close()
    assert (tmp_path / f"{FILE_NAME}.damaged").read_bytes().startswith(b"not a")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="format 99"):
        FleetHistory(tmp_path)


def test_a_reports_plot_ends_at_a_stop_that_is_narrower_than_its_points():
    rows = [
        {"unix_s": at_s, "span_s": 10, "inspected_fps": 5} for at_s in range(10, 3600, 10) if at_s != 1800
    ]
    assert len(Series(rows, 0, 86_400).lines("inspected_fps")) == 2
