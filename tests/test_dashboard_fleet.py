"""The dashboard's picture of the fleet, in simulated time."""

import csv
import io
import json
import sqlite3
from contextlib import closing
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.dashboard import fleet as fleet_module
from edgeguard.dashboard.coverage import as_csv
from edgeguard.dashboard.device import Now
from edgeguard.dashboard.fleet import Fleet
from edgeguard.dashboard.history import EVENTS_A_DEVICE, FILE_NAME, FleetHistory
from edgeguard.errors import UserError
from edgeguard.reporting import messages
from edgeguard_sim.fleet import SimulatedDevice

START_S = 1_772_323_200  # 2026-03-01 00:00 UTC


class Floor:
    def __init__(self, folder):
        self.folder, self.now, self.devices = folder, Now(0, START_S), {}
        self.open()

    def open(self):
        self.history = FleetHistory(self.folder)
        self.fleet = Fleet(self.history, self.now)
        self.fleet.broker_trouble = None

    def close(self):
        self.fleet.tick(self.now, closing=True)
        self.history.close()

    def say(self, name, *said, retained=False, **changes):
        for topic, payload in said:
            self.fleet.hear(name, topic, json.dumps(payload | changes).encode(), self.now, retained=retained)

    def set(self, name, fault=None):
        device = self.devices.setdefault(name, SimulatedDevice(name))
        self.say(name, *device.change(fault, self.now.unix_s), *device.step(self.now.unix_s, 0))
        return device

    def skip(self, seconds):
        self.now = Now(self.now.monotonic_s + seconds, self.now.unix_s + seconds)

    def run(self, seconds, step_s=5, **changes):
        for _ in range(seconds // step_s):
            self.skip(step_s)
            for name, device in self.devices.items():
                self.say(name, *device.step(self.now.unix_s, step_s), **changes)
            self.fleet.tick(self.now)

    def rows(self):
        return {row["name"]: row for row in self.fleet.overview(self.now)["rows"]}

    def coverage(self, name):
        found = self.fleet.coverage(name, self.now, START_S, self.now.unix_s)
        return [(each.verdict, each.reason, round(each.to_s - each.from_s)) for each in found]


@pytest.fixture
def floor(tmp_path):
    with closing(Floor(tmp_path)) as floor:
        yield floor


@pytest.mark.parametrize("fault", ["slow", "leak", "camera_lost", "offline"])
def test_the_simulator_sends_what_a_device_may(fault):
    device = SimulatedDevice("a")
    models = {"status": messages.Status, "metrics": messages.Metrics, "events": messages.Event}
    for topic, payload in [*device.change(fault, 0), *device.step(5, 5), *device.change(None, 6)]:
        assert models[topic].model_validate(payload).device == "a"


def test_the_worst_comes_first_and_says_why_and_what_was_done(floor):
    for name, fault in enumerate([None, "idle", "leak", "slow", "silent", "offline", "camera_lost"]):
        floor.set(str(name), fault)
    floor.run(20)
    floor.set("newest", "camera_lost")
    rows = floor.rows()
    assert list(rows) == ["newest", *"6543210"]
    conditions = ["not_inspecting", "offline", "silent", "degraded", "warning", "idle", "healthy"]
    assert [row["condition"] for row in rows.values()][1:] == conditions
    assert "leak" in rows["2"]["reasons"][0]
    assert rows["3"]["action"]["message"].startswith("Switched from heavy to light")
    assert [name for name, row in rows.items() if row["stale"]] == ["5", "4"]


def test_an_alarm_lifts_a_healthy_line_for_a_while(floor):
    floor.say("a", floor.set("a").event(START_S, "alarm", "critical", "The disk is full.", {}))
    assert floor.rows()["a"]["reasons"] == ["The disk is full."]
    floor.run(1000)
    assert floor.rows()["a"]["condition"] == "healthy"


def test_neither_rare_metrics_nor_a_lost_broker_make_a_device_silent(floor):
    floor.set("a")
    floor.run(120, step_s=60)
    floor.skip(100)
    assert floor.rows()["a"]["condition"] == "healthy"
    floor.fleet.broker_trouble = "was lost"
    floor.skip(500)
    floor.fleet.tick(floor.now)
    assert (floor.rows()["a"]["condition"], floor.rows()["a"]["stale"]) == ("healthy", True)


def test_coverage_tells_each_stretch_and_never_guesses(floor):
    for fault in (None, "slow", "camera_lost", "idle", "offline"):
        floor.set("a", fault)
        floor.run(100)
    floor.say("a", floor.devices["a"].status(0), reason="stopped")
    floor.run(100)
    assert floor.coverage("a") == [
        ("inspected", None, 100),
        ("lighter_model", None, 100),
        ("blind", "unreachable", 105),
        ("idle", None, 95),
        ("unknown", "not_heard", 100),
        ("blind", "service_down", 100),
    ]


def test_coverage_shows_missed_frames_and_a_blink_between_two_messages(floor):
    device = floor.set("a")
    floor.run(10)
    floor.run(10, frames_missed=7)
    floor.say("a", *device.change("camera_lost", 0), *device.change(None, 0))
    floor.run(5, frames_missed=7)
    floor.run(10, frames_missed=7, run_id="another")
    assert floor.coverage("a") == [
        ("inspected", None, 10),
        ("partly_missed", None, 5),
        ("inspected", None, 5),
        ("partly_missed", "unreachable", 5),
        ("unknown", "not_heard", 5),
        ("inspected", None, 5),
    ]


def test_shifts_add_up_and_their_csv_is_local_and_holds_no_formula(floor):
    floor.set("=一号")
    floor.run(600)
    floor.skip(3)  # the next message is not due yet, so this is no gap
    cuts = [START_S, START_S + 123, START_S + 603]
    shifts = [floor.fleet.coverage("=一号", floor.now, *cuts[n : n + 2]) for n in (0, 1)]
    sent = floor.fleet.detail("=一号", floor.now)["metrics"]["frames_inspected"]
    assert sum(each.inspected for shift in shifts for each in shift) == sent > 0
    table = as_csv("=一号", shifts[1], ZoneInfo("Asia/Taipei")).decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(table))
    assert (row["device"], row["from"], row["utc_offset"]) == ("'=一号", "2026-03-01 08:02:03", "UTC+0800")


def test_a_day_outlives_a_restart_and_older_history_goes(floor):
    floor.set("a")
    floor.set("dead", "offline")
    floor.run(27 * 3600, step_s=300)
    floor.set("a", "slow")
    floor.run(10, latency_p95_ms=500)
    floor.run(10)
    floor.close()
    floor.open()
    past = floor.fleet.past("a", floor.now, 86_400)
    assert past["samples"][0][0] <= floor.now.unix_s - 86_400 + 300
    assert past["samples"][-1][past["series"].index("latency_p95_ms")] == 500  # a minute keeps its worst
    assert [mark["kind"] for mark in past["marks"]] == ["model_switched"]
    assert past["coverage"][-1]["verdict"] == "lighter_model"
    assert floor.rows()["dead"]["condition"] == "offline"
    assert floor.history.minutes("a", START_S, START_S + 3000) == []


def test_the_plots_open_out_as_a_new_device_gains_history(floor):
    floor.set("a")
    shown_s = []
    for seconds in (10, 290, 900):
        floor.run(seconds)
        shown_s.append(floor.now.unix_s - floor.fleet.past("a", floor.now, 900)["since_s"])
    assert shown_s == [120, 300, 900]


def test_the_forecast_lasts_as_long_as_the_leak(floor):
    floor.set("a", "leak")
    assert floor.fleet.past("a", floor.now, 900)["growth"] == {
        "rate_bytes_per_hour": 7.2e9,
        "limit_bytes": 2.5e9,
    }
    floor.set("a")
    floor.say("a", floor.devices["a"].status(0), anomalies=["Something else."])
    assert floor.fleet.past("a", floor.now, 900)["growth"] is None


def test_events_are_kept_once_and_within_bounds(floor):
    device = floor.set("a")
    for number in range(EVENTS_A_DEVICE + 20):
        event = device.event(START_S, "alarm", "info", f"{number} {'x' * 2000}", {"big": "y" * 9000})
        floor.say("a", event, event)
    events = floor.history.events("a")
    assert [int(each["message"].split()[0]) for each in events] == list(range(EVENTS_A_DEVICE + 19, 19, -1))
    assert len(json.dumps(events[0])) < 1000


def test_devices_are_bounded_and_a_cleared_status_makes_room(floor, monkeypatch):
    monkeypatch.setattr(fleet_module, "MAX_DEVICES", 2)
    for name in "abc":
        floor.set(name)
    assert list(floor.rows()) == ["a", "b"]
    assert "More than 2 devices" in floor.fleet.troubles()[0]
    floor.fleet.hear("a", "status", b"", floor.now)
    floor.set("c")
    assert list(floor.rows()) == ["b", "c"]


@pytest.mark.parametrize(
    "payload",
    [b"\xff\xfe", b"[]", b"[" * 50_000, b'{"state": "fine"}', b'{"state": "healthy"}' + b" " * 70_000],
    ids=["bytes", "list", "deep", "state", "large"],
)
def test_an_unreadable_status_does_not_leave_a_line_looking_healthy(floor, payload):
    floor.set("a")
    floor.fleet.hear("a", "status", payload, floor.now)
    assert floor.rows()["a"]["condition"] == "unreadable"
    floor.set("a")
    assert floor.rows()["a"]["condition"] == "healthy"


ODD = st.sampled_from(["\ud800", "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59Z", 10**400, 1e-320, -1])
VALUES = st.recursive(
    ODD | st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def test_whatever_one_field_holds_the_answers_stay_strict_json(floor):
    device = floor.set("a")
    said = [*device.change("leak", START_S), *device.step(START_S, 5)]

    @settings(derandomize=True, max_examples=300, deadline=None)
    @given(st.sampled_from([(each, key) for each in said for key in each[1]]), VALUES)
    def check(target, value):
        floor.skip(5)
        floor.say("a", target[0], **{target[1]: value})
        floor.fleet.tick(floor.now)
        answers = [floor.rows(), floor.fleet.detail("a", floor.now), floor.fleet.past("a", floor.now, 900)]
        assert json.dumps(answers, allow_nan=False, ensure_ascii=False).encode()

    check()
    assert floor.fleet.detail("a", floor.now)["unreadable_messages"] > 0


def test_a_full_disk_is_told_and_the_live_view_goes_on(floor):
    device = floor.set("a")
    floor.history._database.execute("PRAGMA max_page_count = 1")
    floor.say("a", *(device.event(0, "started", "info", "x" * 400, {}) for _ in range(100)))
    floor.set("a", "camera_lost")
    floor.run(5)
    assert "full" in floor.fleet.troubles()[0]
    assert floor.rows()["a"]["condition"] == "not_inspecting"


def test_a_damaged_history_is_set_aside_and_a_newer_one_is_left_alone(tmp_path):
    path = tmp_path / FILE_NAME
    path.write_bytes(b"not a database" * 100)
    FleetHistory(tmp_path).close()
    assert (tmp_path / f"{FILE_NAME}.damaged").read_bytes().startswith(b"not a")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="format 99"):
        FleetHistory(tmp_path)
