"""The page in real Chromium."""

import csv
import json
import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from edgeguard.dashboard import liveness
from edgeguard.dashboard.server import serving_read_only
from edgeguard.messages.line import iso_utc
from edgeguard.text.sentences import say
from edgeguard_sim import fleet_records
from edgeguard_sim.fleet import SimulatedFleet
from edgeguard_sim.fleet_device import SimulatedDevice
from support.browser import Dashboard, fits_a_phone, opened, press, record_texts, serious_problems

MARKUP = "<img src=x onerror=alert(1)>"
LATIN_WORDS = """() => {
    const copy = document.body.cloneNode(true);
    copy.querySelectorAll("[translate=no], noscript").forEach((each) => each.remove());
    const texts = [...copy.querySelectorAll("*")].flatMap((each) => [
        ...[...each.childNodes].map((child) => child.nodeValue),
        ...["aria-label", "placeholder"].map((name) => each.getAttribute(name)),
    ]);
    return texts.join(" ").match(/[A-Za-z]{2,}/g) ?? [];
}"""


@pytest.fixture
def server(broker, tmp_path):
    with Dashboard(broker, tmp_path) as dashboard:
        yield dashboard


@pytest.fixture
def page(browser, server):
    with opened(browser, server.address) as page:
        expect(page.locator("#pulse")).to_contain_text("Live")
        yield page


@pytest.fixture
def fleet(broker, page):
    with SimulatedFleet(broker.url, 3, metrics_every_s=0.6, troubled_share=0) as fleet:
        expect(page.locator("h1")).to_have_text("None of 3 lines needs attention")
        yield fleet


@pytest.fixture
def publish(broker):
    client = broker.listen("unused").client

    def publish(*messages, **changes):
        for topic, payload in messages:
            full_topic = f"edgeguard/{payload['device']}/{topic}"
            client.publish(full_topic, json.dumps(payload | changes), 1, topic == "status").wait_for_publish()

    return publish


def row(page, name):
    return page.locator(f"a.row[data-key='{name}']")


def test_a_fault_rises_to_the_top_and_its_device_shows_the_evidence(page, fleet):
    fleet.set_fault("sim-03", "slow")
    top = page.locator("a.row").first
    expect(top).to_contain_text("Degraded")
    expect(top).to_contain_text("Switched from heavy to light")
    expect(page).to_have_title("1 of 3 lines needs attention · edgeguard")
    top.click()
    expect(page.locator(".coverage figcaption")).to_contain_text("lighter model")
    page.locator(".event summary").first.click()
    fleet.set_fault("sim-03", "leak")
    expect(page.locator(".plots")).to_contain_text("forecast: 2.5 GB in 11 min")
    expect(page.locator(".event[open]")).to_contain_text("84 ms")  # still open, below newer events
    latency = page.get_by_role("figure", name="Latency")
    expect(latency).to_contain_text("limit 60 ms")
    expect(latency.locator(".mark")).to_have_count(2)
    assert "L" in latency.locator(".plot .main").get_attribute("d")

    latency.hover()
    expect(latency.locator(".readout")).to_contain_text(re.compile(r"P95 [\d.]+ ms"))

    page.get_by_text("CSV for a shift").click()
    with page.expect_download() as download, page.expect_request("**/coverage.csv*") as asked:
        page.get_by_text("Download CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines()))
    assert "lighter_model" in {row["verdict"] for row in rows}
    began = datetime.fromisoformat(rows[0]["from"]).replace(tzinfo=ZoneInfo("Asia/Taipei"))
    assert time.time() - began.timestamp() == pytest.approx(8 * 3600, abs=600)
    # An end that the reader did not choose is the moment of the download, however old the page is.
    assert "until_s" not in asked.value.url and int(rows[-1]["frames_inspected"]) > 0
    assert fits_a_phone(page)


def test_only_the_buttons_that_apply_are_offered_and_a_hold_shows_how_it_ends(
    page, fleet, broker, monkeypatch
):
    commands, buttons = broker.listen("edgeguard/+/commands"), page.locator(".commands button[data-key]")
    usual = ["Change product", "Show the camera's picture", "The line has stopped", "Start maintenance"]
    page.get_by_text("sim-02").click()
    expect(buttons).to_have_text([*usual, "Keep one model", "Restart the model"])
    page.get_by_role("button", name="Restart the model").click()
    page.get_by_role("button", name="Cancel").click()
    press(page, "Keep one model", model="light", for_="240m")
    expect(page.locator(".declared")).to_contain_text(
        re.compile(r"model light\. It ends at .*, in (4 h|3 h 59)")
    )
    expect(page.locator(".facts").last).to_contain_text("light (2 of 2)")
    expect(buttons).to_have_text(["Let edgeguard choose the model", *usual, "Restart the model"])
    sent = [each for each in commands.messages("commands") if each["action"] != "picture"]
    assert [(each["action"], each["model"], each["for"]) for each in sent] == [
        ("hold_model", "light", "240m")
    ]

    press(page, "Start maintenance")
    expect(page.locator(".declared")).to_contain_text("The line is in maintenance. It ends at")
    expect(page.get_by_role("button", name="Start maintenance")).to_have_count(0)
    press(page, "End maintenance")
    expect(page.locator(".declared")).to_have_count(0)
    press(page, "Change product", product="wafer-200")
    expect(page.locator(".head .product")).to_contain_text("wafer-200")

    at_the_edge = {"label": "a long scratch", "score": 0.91, "box": [1200, 0, 1280, 90]}
    picture = fleet_records.picture(1, None, 0) | {"detections": [at_the_edge]}
    monkeypatch.setattr("edgeguard_sim.fleet_device.picture", lambda *_: picture)
    page.get_by_role("button", name="Show the camera's picture").click()
    expect(page.locator(".outcome .snapshot")).to_contain_text("a long scratch 0.91")
    image, box, label = (
        page.locator(f".outcome .picture {each}").bounding_box() for each in ("image", "rect", "text")
    )
    assert (box["x"] - image["x"]) / image["width"] == pytest.approx(1200 / 1280, abs=0.015)
    assert label["x"] + label["width"] <= image["x"] + image["width"] and label["y"] >= image["y"]
    fleet.set_fault("sim-02", "offline")
    expect(buttons).to_have_count(0)


def test_a_line_shows_its_yield_its_rejects_and_its_picture_quality_and_finds_a_part(page, fleet, broker):
    commands, device = broker.listen("edgeguard/+/commands"), fleet.devices["sim-01"]
    fleet.set_fault("sim-01", "idle")
    device.records.make(time.time(), 2000, None)
    counts = device.records.counts(time.time())
    oldest = counts["rejects"][-1]
    expect(row(page, "sim-01").locator(".failed b")).to_have_text(f"{counts['failed']:,}")
    label = max(counts["labels"], key=counts["labels"].get)
    expect(row(page, "sim-01")).to_contain_text(f"defect: {label} ({counts['labels'][label]:,}). Last reject")
    row(page, "sim-01").click()
    expect(page.locator(".tiles .yield dd")).to_have_text(f"{counts['passed'] / counts['parts']:.1%}")
    expect(page.locator(".bars.failed > *").nth(1)).to_have_text(f"{max(counts['labels'].values()):,}")
    expect(page.locator(".card .picture")).to_have_count(8)
    page.get_by_label("Part id").fill(oldest["part_id"])
    page.get_by_role("button", name="Find").click()
    expect(page.locator(".card")).to_have_count(1)
    page.locator(".card").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"{oldest['labels'][0]} 0.91")
    assert len(commands.messages("commands", record=oldest["id"])) == 1  # The dashboard kept the picture.
    page.keyboard.press("Escape")
    page.get_by_label("Part id").fill("no such part")
    page.keyboard.press("Enter")
    expect(page.locator(".parts")).to_contain_text("The device has no record of this part.")
    fleet.set_fault("sim-01", "blurred")
    expect(page.locator(".camera .outside")).to_contain_text("Sharpness")
    page.get_by_role("button", name="Compare with the reference").click()
    expect(page.locator(".cameras .picture")).to_have_count(2)


def test_a_part_is_found_on_whichever_line_made_it(page, fleet):
    fleet.set_fault("sim-02", "idle")
    fleet.set_fault("sim-03", "offline")
    fleet.devices["sim-02"].records.make(time.time(), 2000, None)
    part_id = fleet.devices["sim-02"].records.counts(time.time())["rejects"][0]["part_id"]
    expect(row(page, "sim-03")).to_contain_text("Offline")
    page.get_by_role("searchbox").fill("no such part")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text(
        "one of the others.These lines were not searchedsim-03"
    )
    page.get_by_role("searchbox").fill(part_id)
    page.get_by_role("button", name="Look for the part").click()
    page.locator(".hit", has_text="sim-02").click()
    expect(page.locator(".parts h2")).to_have_text(f"Part {part_id}")
    expect(page.locator(".card .picture")).to_have_count(1)


def test_no_restart_makes_a_dead_line_healthy_or_hides_an_alarm(page, publish, broker, server, monkeypatch):
    monkeypatch.setattr(liveness, "_SILENT_AFTER_AT_LEAST_S", 0.5)
    dead, slow, alarmed = (SimulatedDevice(name) for name in ("dead", "slow", "alarmed"))
    dead.metrics_every_s, slow.metrics_every_s, alarmed.metrics_every_s = 0.2, 60, 60
    alarm = alarmed.change("alarm", time.time() - 9000)[-1]
    alarm[1].update(state="idle", reason="line_stopped", message="The line was declared stopped.")
    statuses = [dead.status(0), slow.status(0), alarm]
    publish(*statuses)
    expect(row(page, "dead")).to_contain_text("Silent")
    expect(row(page, "slow")).to_contain_text("Healthy")  # It has sent no metrics yet.
    expect(row(page, "alarmed")).to_contain_text(re.compile("Alarmfor 2 h 30 min.*over the alarm level"))

    said = record_texts(page, "a.row[data-key='dead']")
    server.close()
    expect(page.locator("#banners")).to_contain_text("The dashboard does not answer")
    server.start()
    expect(page.locator("#banners")).to_be_empty()
    expect(row(page, "slow")).to_contain_text("Not heard yet")
    expect(row(page, "alarmed")).to_contain_text("over the alarm level")
    with serving_read_only(broker.url) as address, opened(page.context.browser, address, None) as new:
        expect(row(new, "alarmed")).to_contain_text("Alarm")
        expect(row(new, "dead")).to_contain_text("Silent")
    publish(*slow.step(time.time(), 60), *alarmed.change(None, time.time()))
    expect(page.locator("a.row.healthy .name")).to_have_text(["alarmed", "slow"])

    broker.kill()
    expect(page.locator("#banners")).to_contain_text("Not live. The")
    expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    broker.start()
    expect(page.locator("#banners")).to_be_empty()
    expect(page.locator("a.row.healthy")).to_have_count(0)
    assert "Silent" in said() and "Healthy" not in said()


def test_a_delayed_event_shows_when_it_happened_and_a_switch_keeps_its_reason(page, publish):
    device, behind_s = SimulatedDevice("a"), 86_400 * 365
    device_now_s = time.time() - behind_s
    switch, status = device.change("slow", device_now_s - 9000)
    outcome = device.event(device_now_s - 8990, "action_outcome", "info", "It helped.", {})
    restored = device.event(device_now_s - 8995, "camera_restored", "info", "The camera is right.", {})
    trial = device.event(device_now_s - 8000, "action_failed", "info", "A trial failed.", {})
    publish(status, *device.step(device_now_s, 5), switch, restored, outcome, trial, clock_synced=False)
    row(page, "a").click()
    expect(page.locator(".event").first).to_contain_text("A trial failed.")
    expect(page.locator(".why")).to_contain_text(f"2 h 30 min ago: {switch[1]['message']} It helped.")
    then = datetime.fromtimestamp(device_now_s + behind_s - 9000, ZoneInfo("Asia/Taipei"))
    minutes = "|".join(f":{(then.minute + later) % 60:02}" for later in (0, 1))
    expect(page.locator(".event time").last).to_contain_text(re.compile(rf"(^|, )\d\d({minutes})"))


def test_the_list_stays_under_the_pointer_and_the_keyboard_and_is_found_again(page, publish, server):
    devices = {name: SimulatedDevice(name) for name in (f"line-{number:02}" for number in range(16))}
    publish(*(device.status(0) for device in devices.values()), metrics_every_s=600)
    names = page.locator(".name")
    row(page, "line-05").focus()
    for name, fault in (("line-02", "alarm"), ("line-05", "camera_lost"), ("line-09", "offline")):
        publish(*devices[name].change(fault, time.time()), metrics_every_s=600)
        expect(names.first).to_have_text(name)  # The newest trouble comes first.
    expect(row(page, "line-05")).to_be_focused()

    row(page, "line-04").hover()
    aimed_at, cause = row(page, "line-04").bounding_box(), "A long story. " * 20 + "The cause is at its end."
    publish(*devices["line-01"].change("camera_lost", time.time()), message=cause, metrics_every_s=600)
    expect(row(page, "line-01")).to_contain_text("Not inspecting")
    assert row(page, "line-04").bounding_box() == aimed_at
    page.locator("h1").hover()
    expect(names.first).to_have_text("line-01")
    assert fits_a_phone(page)
    assert row(page, "line-01").evaluate(
        "row => [row, ...row.querySelectorAll('p')].every(each => each.scrollHeight <= each.clientHeight + 1)"
    )

    page.get_by_role("button", name="12 healthy").click()
    page.get_by_role("searchbox").fill("line-1")
    expect(names).to_have_text([f"line-{number}" for number in range(10, 16)])
    page.set_viewport_size({"width": 360, "height": 400})
    row(page, "line-15").scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    for go_back in (page.go_back, page.get_by_text("All lines").click):
        row(page, "line-15").click()
        expect(page.locator("h1")).to_have_text("line-15")
        go_back()
        expect(row(page, "line-15")).to_be_focused()
        expect(page.get_by_role("searchbox")).to_have_value("line-1")
        assert (names.count(), page.evaluate("scrollY")) == (6, scrolled) and scrolled > 0

    page.goto(f"{server.address}#device=retired")
    expect(page.locator("h1")).to_have_text("No line is called retired")
    expect(page.locator("#banners")).to_be_empty()


def test_the_page_and_a_devices_sentences_follow_the_readers_language(browser, server, publish):
    device, sentence = SimulatedDevice("a"), say("dashboard.last_said", message=say("dashboard.silent"))
    switch, (topic, status) = device.change("slow", time.time())
    coded = {"message": sentence, "sentence": sentence.as_data(), "metrics_every_s": 600}
    held = {"held": True, "held_until_ts": iso_utc(time.time() + 9000)}
    device.records.reject(time.time(), "deadline")
    with opened(browser, server.address, locale="zh-CN") as page:
        expect(page.locator("#pulse")).to_contain_text("实时 ")
        publish((topic, status | coded | held), *device.step(time.time(), 5), *device.count(time.time(), 1))
        publish(switch)
        expect(row(page, "a")).to_contain_text("它最后报告：已收不到它的读数。")
        expect(row(page, "a")).to_contain_text("scratch")  # The counts come after the status.
        words = set(page.evaluate(LATIN_WORDS))
        row(page, "a").click()
        expect(page.locator(".plots")).to_contain_text("延迟")
        expect(page.locator("footer")).to_contain_text("语言模型")
        words |= set(page.evaluate(LATIN_WORDS))
        users_names = {"top", "heavy", "light", "scratch"}
        assert words - {"edgeguard", "CSV", "GPU", "GB", "MB", "ms"} == users_names
        page.get_by_role("button", name="English").click()
        expect(page.locator(".why")).to_contain_text("It last said: Its readings have stopped coming.")


def test_markup_and_rubbish_stay_text(page, broker):
    client, device = broker.listen("unused").client, SimulatedDevice(MARKUP)
    words = dict.fromkeys(("message", "model", "product"), MARKUP + "W" * 300)
    lists = {key: [MARKUP, "b"] for key in ("anomalies", "notes", "models")} | {"pipelines": []}
    reject = {"id": MARKUP, "ts": iso_utc(0), "part_id": MARKUP, "verdict": "fail", "labels": [MARKUP]}
    for topic, payload in [
        ("counts", device.count(0, 0)[0][1] | {"shift": MARKUP, "labels": {MARKUP: 1}, "rejects": [reject]}),
        ("status", device.status(0)[1] | words | lists | {"commands": [MARKUP, "constructor", "hold_model"]}),
        *device.step(0, 5),
        device.event(time.time(), "model_switched", "warning", MARKUP, {MARKUP: {"__proto__": [MARKUP]}}),
        ("metrics", {"frames_inspected": MARKUP}),
    ]:
        client.publish(f"edgeguard/{MARKUP}/{topic}", json.dumps(payload))
    for topic in ("status", "metrics", "events", "replies"):
        client.publish(f"edgeguard/rubbish/{topic}", b"\xff<script>alert(2)</script>")
    expect(page.locator(".name")).to_have_text(["rubbish", MARKUP])
    assert fits_a_phone(page)
    assert page.locator("main img, main script").count() == 0
    page.locator("a.row").last.click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator(".event")).to_contain_text(MARKUP)
    expect(page.locator(".card")).to_contain_text(MARKUP)
    expect(page.locator(".notes")).to_contain_text("could not be read: 1")
    page.get_by_role("button", name="Keep one model").click()
    expect(page.locator("select[name=model]")).to_have_value(MARKUP)
    assert page.locator("main img, main script").count() == 0
    assert fits_a_phone(page)
    page.get_by_text("All lines").click()
    page.get_by_text("rubbish").click()
    expect(page.locator(".head")).to_contain_text("Its last status could not be read.")
    expect(page.locator(".plots")).to_contain_text("No readings")


def test_no_sentence_outlives_what_it_was_about(page, publish, server, monkeypatch):
    alarmed = [SimulatedDevice(f"alarmed-{number}") for number in range(105)]
    publish(*SimulatedDevice("blind").change("camera_lost", time.time() - 60)[-1:], metrics_every_s=600)
    publish(*(each.change("alarm", time.time())[-1] for each in alarmed), metrics_every_s=600)
    expect(page.locator(".rows + p")).to_contain_text(re.compile(r"Not shown: .6 alarm"))
    expect(page.locator("a.row").first).to_contain_text("blind")

    server.close()
    expect(page.locator("h1")).to_have_text("The state of the lines is not known")
    expect(row(page, "blind")).to_contain_text("Its last known state: Not inspecting.")
    assert "attention" not in page.title()

    # A dashboard that has just started cannot know since when a line is silent.
    monkeypatch.setattr(liveness, "_SILENT_AFTER_AT_LEAST_S", 0.5)
    publish(SimulatedDevice("dead").status(time.time() - 80), metrics_every_s=0.2)
    server.start()
    expect(row(page, "dead")).to_contain_text("Silentfor at least")


def test_a_line_that_stops_is_named_at_the_top_while_the_rows_are_held(page, publish):
    devices = [SimulatedDevice(f"line-{number:02}") for number in range(40)]
    publish(*(device.status(0) for device in devices), metrics_every_s=600)
    expect(page.locator("a.row")).to_have_count(40)
    row(page, "line-02").hover()
    aimed_at = row(page, "line-02").bounding_box()
    publish(*devices[-1].change("camera_lost", time.time()), metrics_every_s=600)
    expect(page.locator(".news")).to_contain_text("Not inspecting line-39")
    expect(page.locator(".news")).to_be_in_viewport(ratio=1)
    expect(row(page, "line-39")).not_to_be_in_viewport()
    assert row(page, "line-02").bounding_box() == aimed_at


def test_on_a_phone_a_small_defect_and_every_reason_can_be_seen(page, fleet, publish, monkeypatch):
    speck = {"label": "speck", "score": 0.9, "box": [600, 300, 606, 306]}
    picture = fleet_records.picture(1, None, time.time()) | {"detections": [speck]}
    monkeypatch.setattr("edgeguard_sim.fleet_device.picture", lambda *_: picture)
    page.set_viewport_size({"width": 390, "height": 800})
    device = fleet.devices["sim-01"]
    publish(*(device.event(time.time(), "alarm", "info", f"Event {number}.", {}) for number in range(120)))
    fleet.set_fault("sim-01", "blurred")
    assert serious_problems(page) == []
    row(page, "sim-01").click()
    page.get_by_role("button", name="Show the camera's picture").click()
    close_up = page.locator(".close-ups svg")
    shown_pixels = close_up.bounding_box()["width"] / float(close_up.get_attribute("viewBox").split()[2])
    assert 6 * shown_pixels > 12 and close_up.locator("rect").count() == 0
    page.get_by_label("Show the boxes").uncheck()
    expect(page.locator(".outcome rect")).to_be_hidden()

    page.get_by_text("When it did not inspect fully").click()
    expect(page.locator(".lapses li", has_text="blurred")).to_be_visible()
    for shown in (8, 108):
        expect(page.locator(".events")).to_contain_text(f"the latest {shown} of 121 events")
        page.get_by_role("button", name="Show older events").click()
    expect(page.locator(".event").last).to_contain_text("Event 0.")

    page.get_by_role("button", name="Restart the model").click()
    assert serious_problems(page) == [] and fits_a_phone(page)
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Confirm")).to_have_count(0)
    expect(page.get_by_role("button", name="Restart the model")).to_be_focused()


def test_a_roll_outs_progress_is_read_from_the_lines_and_a_rollback_comes_first(page, publish):
    def says(name, **fields):
        publish(SimulatedDevice(name).status(0), metrics_every_s=600, **fields)

    says("plain")
    expect(row(page, "plain")).to_be_visible()
    expect(page.get_by_role("link", name="Releases")).to_be_hidden()
    old = {"release": 6, "newest_release": 6, "proven": True}
    says("waits", **old)
    says("gone", **old, state="offline", reason="stopped")
    says("loads", **old, incoming_release={"serial": 7, "step": "downloading", "percent": 40})
    says("beside", **old, shadow={"revision": "abc", "release": 7, "since_ts": iso_utc(0)})
    says("tried", release=7, newest_release=7)
    says("has-it", release=7, newest_release=7, proven=True)
    says("undid", **old | {"newest_release": 7})
    page.get_by_role("link", name="Releases").click()
    newest, older, rest = (page.locator(".releases section").nth(each) for each in range(3))
    steps = "Rolled back.*undid runs release 6.*loads 40%.*shadow.*beside.*On probation.*tried.*has-it"
    expect(newest).to_contain_text(re.compile(f"Release 7.*on 1 of 8 lines.*{steps}"))
    expect(older).to_contain_text(re.compile("Release 6.*passed.*waits.*Last known.*gone"))
    expect(rest).to_have_text("Without a releaseplain")
    assert serious_problems(page) == [] and fits_a_phone(page)
    page.get_by_role("link", name="undid").click()
    expect(page.locator(".facts").last).to_contain_text(re.compile("Release 7.*Rolled back.*in use6"))
