"""The dashboard's picture of the fleet, in simulated time."""

import csv
import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.dashboard import fleet as fleet_module
from edgeguard.dashboard import past
from edgeguard.dashboard.coverage import as_csv
from edgeguard.dashboard.history import EVENTS_A_DEVICE, FILE_NAME, FleetHistory
from edgeguard.errors import UserError
from edgeguard.reporting import messages
from edgeguard.reporting.ledger_message import LedgerPage
from edgeguard.station.messages import Counts
from edgeguard_sim.fleet_device import SimulatedDevice
from support.floor import START_S, Floor


@pytest.fixture
def floor(tmp_path):
    with closing(Floor(tmp_path)) as floor:
        yield floor


@pytest.mark.parametrize("fault", ["slow", "leak", "camera_lost", "offline", "alarm", "blurred"])
def test_the_simulator_sends_what_a_device_may(fault):
    device = SimulatedDevice("a")
    models = {"status": messages.Status, "metrics": messages.Metrics, "events": messages.Event}
    models |= {"counts": Counts, "ledger": LedgerPage}
    said = [*device.change(fault, 0), *device.step(5, 5), *device.count(5, 5), *device.checkpoint(5)]
    for topic, payload in [*said, *device.change(None, 6)]:
        assert models[topic].model_validate(payload).device == "a"


def test_the_worst_and_newest_come_first_and_say_why_and_what_was_done(floor):
    for name, fault in enumerate([None, "idle", "leak", "slow", "silent", "offline", "camera_lost", "alarm"]):
        floor.set(str(name), fault)
        floor.run(5)
    rows = floor.rows()
    assert list(rows) == list("76543210")
    conditions = ["alarm", "not_inspecting", "offline", "silent", "degraded", "warning", "idle", "healthy"]
    assert [row["condition"] for row in rows.values()] == conditions
    assert "leak" in rows["2"]["reasons"][0]
    assert rows["3"]["action"]["message"].startswith("Switched from heavy to light")
    assert [name for name, row in rows.items() if row["stale"]] == ["5", "4"]
    assert list(floor.rows(only="idle")) == list(floor.rows(search="WAFER", only="idle")) == ["1"]


def test_an_alarm_of_the_first_release_shows_for_a_while(floor):
    floor.is_first_release = True
    floor.say("a", floor.set("a", "idle").event(START_S, "alarm", "critical", "The disk is full.", {}))
    assert (floor.condition("a"), floor.rows()["a"]["reasons"][0]) == ("alarm", "The disk is full.")
    floor.run(1000)
    assert floor.condition("a") == "idle"


def test_a_listed_alarm_shows_for_as_long_as_it_stands(floor):
    floor.set("a", "alarm")
    floor.run(2000)
    assert (floor.condition("a"), floor.rows()["a"]["since_s"]) == ("alarm", START_S)
    floor.set("a", "alarm")
    floor.set("a")
    assert floor.condition("a") == "healthy"


@pytest.mark.parametrize("is_first_release", [False, True])
def test_rare_metrics_do_not_make_a_new_line_silent(floor, is_first_release):
    floor.is_first_release, device = is_first_release, SimulatedDevice("a")
    floor.say("a", device.status(START_S), **{} if is_first_release else {"metrics_every_s": 60})
    for _ in range(3):
        floor.skip(60)
        assert floor.condition("a") == "healthy"
        floor.say("a", *device.step(floor.now.unix_s, 60))
    floor.skip(181)
    assert floor.condition("a") == "silent"


@pytest.mark.parametrize("is_first_release", [False, True])
def test_no_restart_makes_a_dead_line_healthy(floor, is_first_release):
    def hear_retained():
        for name, status in retained.items():
            floor.say(name, status, retained=True)

    floor.is_first_release = is_first_release
    retained = {name: floor.set(name).status(START_S) for name in ("dead", "dying")}
    floor.devices["dead"].fault = "silent"
    floor.run(20)
    floor.devices.clear()
    for outage, down_s in ((lambda: floor.connect("Lost."), 500), (floor.restart, 5)):
        outage()
        floor.skip(down_s)
        assert (floor.condition("dead"), floor.condition("dying")) == ("silent", "unheard")
        floor.connect()
        hear_retained()
        floor.say("dead", retained["dead"])  # A stuck device's connection repeats its last status.
        assert (floor.condition("dead"), floor.condition("dying")) == ("silent", "unheard")
        floor.restart()
    floor.skip(16)
    assert (floor.condition("dying"), floor.rows()["dead"]["since_s"]) == ("silent", START_S)
    floor.set("dead")
    assert floor.condition("dead") == "healthy"


@pytest.mark.parametrize("is_first_release", [False, True])
def test_the_wills_of_a_stopping_broker_blame_no_device(floor, is_first_release):
    floor.is_first_release, will = is_first_release, SimulatedDevice("x").change("offline", 0)[-1]
    floor.set("gone", "offline")
    status = floor.set("back", "camera_lost").status(START_S)
    floor.set("dies")
    floor.run(60)
    floor.say("back", will)
    floor.say("dies", will)
    floor.connect("Lost.")
    floor.skip(100)
    floor.connect()
    for name in floor.devices:
        floor.say(name, will, retained=True)
    assert [floor.condition(name) for name in ("gone", "back", "dies")] == [
        "offline",
        "not_inspecting",
        "unheard",
    ]
    floor.skip(4)
    floor.say("back", status)
    floor.skip(12)
    assert (floor.condition("back"), floor.rows()["back"]["since_s"]) == ("not_inspecting", START_S)
    assert floor.condition("dies") == "offline"


def test_a_delayed_event_keeps_its_own_time_whatever_the_devices_clock_says(floor):
    def hear_event(message, device_unix_s, **fields):
        event = device.event(device_unix_s, "camera_lost", "critical", message, {})
        floor.say("a", event, clock_synced=False, **fields)

    def ages_s():
        events = floor.past("a")["events"]
        return [None if each.get("time_is_unsure") else floor.now.unix_s - each["unix_s"] for each in events]

    device = SimulatedDevice("a")
    floor.say("a", device.status(1000), clock_synced=False)  # It believes that it is 1970.
    hear_event("With no uptime, as from the first release.", 700)
    assert ages_s() == [None]
    floor.say("a", *device.step(1000, 5))
    assert ages_s() == [300]
    floor.say("a", device.status(START_S))  # Its clock is set, and only then does the outbox empty.
    hear_event("With an uptime.", 800, run_id="r", uptime_s=800)
    floor.say("a", *device.step(START_S, 5), run_id="r", uptime_s=1000)
    assert ages_s() == [200, None]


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


def test_the_yield_by_minute_comes_from_the_counts_of_one_shift(floor):
    ((_, counts),) = floor.set("a").count(START_S, 0)
    for parts, passed, shift in [
        (0, 0, "01"),
        (100, 90, "01"),
        (200, 190, "01"),
        (10, 5, "02"),
        (10, 5, "02"),
    ]:
        floor.skip(60)
        floor.say(
            "a", ("counts", counts), parts=parts, passed=passed, shift_from_ts=f"2026-03-{shift}T00:00Z"
        )
    shift = floor.detail("a")["shift"]
    assert (shift["yield"], [share for _, share in shift["by_minute"]]) == (0.5, [0.9, 1.0, None])


def test_without_a_ledger_coverage_is_estimated_and_never_guessed(floor):
    floor.is_first_release = True
    for fault in (None, "slow", "camera_lost", "idle", "offline"):
        floor.set("a", fault)
        floor.run(100)
    floor.say("a", floor.devices["a"].status(0), reason="stopped")
    floor.run(100)
    assert floor.coverage("a") == [
        ("inspected", None, 100),
        ("lighter_model", None, 100),
        ("blind", "unreachable", 105),
        ("idle", "line_stopped", 95),
        ("unknown", "not_heard", 100),
        ("blind", "service_down", 100),
    ]


def test_an_estimate_shows_a_camera_lost_in_maintenance_and_frames_missed_in_a_stall(floor):
    cameras = {"top": {"state": "not_inspecting", "reason": "unreachable"}}
    floor.say("a", floor.set("a", "maintenance").status(0), cameras=cameras)
    floor.run(35)
    floor.set("a")
    floor.run(35, step_s=35, frames_missed=176)
    assert [each[::2] for each in floor.coverage("a")] == [("blind", 35), ("partly_missed", 35)]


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
    shifts = [past.coverage(floor.fleet, "=一号", floor.now, *cuts[n : n + 2])[None] for n in (0, 1)]
    sent = floor.fleet.detail("=一号", floor.now)["metrics"]["frames_inspected"]
    assert sum(each.inspected for shift in shifts for each in shift) == sent > 0
    table = as_csv("=一号", {None: shifts[1]}, ZoneInfo("Asia/Taipei")).decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(table))
    assert (row["device"], row["from"], row["utc_offset"]) == ("'=一号", "2026-03-01 08:02:03", "UTC+0800")


def test_a_day_outlives_a_restart_and_older_history_goes(floor):
    floor.set("a")
    floor.set("dead", "offline")
    floor.run(27 * 3600, step_s=300)
    floor.set("a", "slow")
    floor.run(10, latency_p95_ms=500)
    floor.run(10)
    floor.restart()
    past = floor.past("a", 86_400)
    assert past["samples"][0][0] <= floor.now.unix_s - 86_400 + 300
    assert past["samples"][-1][past["series"].index("latency_p95_ms")] == 500  # a minute keeps its worst
    assert [mark["kind"] for mark in past["marks"]] == ["model_switched"]
    assert past["coverage"][0]["periods"][-1]["verdict"] == "lighter_model"
    assert floor.rows()["dead"]["condition"] == "offline"
    assert floor.history.minutes("a", START_S, START_S + 3000) == []


def test_an_outcome_is_shown_under_the_action_of_its_own_pipeline(floor):
    device = floor.set("a")
    for kind, message, camera in (
        ("model_switched", "Top switched.", "top"),
        ("worker_restarted", "Side restarted.", "side"),
        ("action_outcome", "It helped.", "top"),
        ("action_outcome", "It did not help.", "side"),
    ):
        floor.skip(1)
        floor.say("a", device.event(floor.now.unix_s, kind, "info", message, {"cameras": [camera]}))
    action = floor.rows()["a"]["action"]
    assert (action["message"], action["outcome"]) == ("Side restarted.", "It did not help.")


def test_the_plots_open_out_as_a_new_device_gains_history(floor):
    floor.set("a")
    shown_s = []
    for seconds in (10, 290, 900):
        floor.run(seconds)
        shown_s.append(floor.now.unix_s - floor.past("a")["since_s"])
    assert shown_s == [120, 300, 900]


def test_the_forecast_lasts_as_long_as_the_leak(floor):
    floor.set("a", "leak")
    assert floor.past("a")["growth"] == {
        "rate_bytes_per_hour": 7.2e9,
        "limit_bytes": 2.5e9,
    }
    floor.set("a")
    floor.say("a", floor.devices["a"].status(0), anomalies=["Something else."])
    assert floor.past("a")["growth"] is None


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
    assert "more than 2 devices" in floor.fleet.troubles()[0]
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
    said += [*device.count(START_S, 50), *device.checkpoint(START_S + 5)]
    said[1][1].update(sentence=None, sentences={})

    @settings(derandomize=True, max_examples=300, deadline=None)
    @given(st.sampled_from([(each, key) for each in said for key in each[1]]), VALUES)
    def check(target, value):
        floor.skip(5)
        floor.say("a", target[0], **{target[1]: value})
        floor.fleet.tick(floor.now)
        answers = [floor.rows("zh-CN"), floor.detail("a"), floor.past("a")]
        assert json.dumps(answers, allow_nan=False, ensure_ascii=False).encode()

    check()
    assert floor.detail("a")["unreadable_messages"] > 0


def test_a_full_disk_is_told_and_the_live_view_goes_on(floor):
    device = floor.set("a")
    floor.history._database.execute("PRAGMA max_page_count = 1")
    floor.say("a", *(device.event(0, "started", "info", "x" * 400, {}) for _ in range(100)))
    floor.set("a", "camera_lost")
    floor.run(5)
    assert "full" in floor.fleet.troubles()[0]
    assert floor.rows()["a"]["condition"] == "not_inspecting"


def test_the_history_of_the_first_release_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.executescript((Path(__file__).parent / "data/dashboard_v1.sql").read_text())
        (client_id,) = database.execute("SELECT client_id FROM identity").fetchone()
    with closing(Floor(tmp_path)) as floor:
        floor.close()
        floor.skip(125)
        floor.open()
        assert (floor.history.client_id, floor.condition("dead")) == (client_id, "offline")
        row, shown = floor.rows()["a"], floor.past("a")
        assert row["reasons"] == ["Inspecting with the lighter model light.", "The disk is full."]
        assert row["action"]["message"].startswith("Switched from heavy to light")
        assert floor.coverage("a")[:2] == [("inspected", None, 60), ("lighter_model", None, 60)]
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
