"""The page in real Chromium."""

import csv
import json
import time
from contextlib import ExitStack
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect, sync_playwright

from edgeguard.dashboard.server import serving
from edgeguard.dashboard.settings import Login, Settings
from edgeguard_sim.fleet import SimulatedDevice, SimulatedFleet
from support.waiting import need

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"))


@pytest.fixture
def server():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def page(browser, broker, server):
    """Fails its test on a script error, a dialog, a breach of the content policy or a request elsewhere."""
    settings = Settings(
        broker.url, listen="127.0.0.1:0", login=Login("operator", "open sesame"), buttons=True
    )
    address, problems = server.enter_context(serving(settings)), []
    login = {"username": "operator", "password": "open sesame"}
    with browser.new_context(http_credentials=login, timezone_id="Asia/Taipei") as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Failed to load" in line.text or problems.append(line.text))
        page.on(
            "request", lambda asked: asked.url.startswith((address, "data:")) or problems.append(asked.url)
        )
        page.goto(address)
        expect(page.locator("#pulse")).to_contain_text("Live")
        yield page
    assert problems == []


@pytest.fixture
def fleet(broker, page):
    with SimulatedFleet(broker.url, 3, metrics_every_s=0.6, troubled_share=0) as fleet:
        expect(page.locator("h1")).to_have_text("None of 3 lines needs attention")
        yield fleet


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    return page.evaluate("document.documentElement.scrollWidth") <= 360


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
    expect(page.locator(".plots")).to_contain_text("forecast: 2.5 GB in 12 min")
    expect(page.locator(".event[open]")).to_contain_text("84 ms")  # still open, below newer events
    latency = page.locator("figure", has_text="Latency")
    expect(latency).to_contain_text("limit 60 ms")
    expect(latency.locator(".mark")).to_have_count(2)
    assert "L" in latency.locator(".plot .main").get_attribute("d")

    page.get_by_text("CSV for a shift").click()
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines()))
    assert "lighter_model" in {row["verdict"] for row in rows}
    began = datetime.fromisoformat(rows[0]["from"]).replace(tzinfo=ZoneInfo("Asia/Taipei"))
    assert time.time() - began.timestamp() == pytest.approx(8 * 3600, abs=600)
    assert fits_a_phone(page)


def test_a_command_round_trips_and_a_snapshot_has_its_boxes(page, fleet, broker):
    commands = broker.listen("edgeguard/+/commands")
    page.get_by_text("sim-02").click()
    page.get_by_role("button", name="Restart worker").click()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Hold model").click()
    page.locator("select[name=model]").select_option("light")
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".outcome .ok")).to_contain_text("carried out hold_model")
    expect(page.locator(".facts")).to_contain_text("light (2 of 2)")
    sent = [(each["action"], each["model"], each["for"]) for each in commands.messages("commands")]
    assert sent == [("hold_model", "light", "30m")]

    page.get_by_role("button", name="Snapshot").click()
    expect(page.locator(".snapshot")).to_contain_text("scratch 0.91")
    picture, box = (page.locator(f".snapshot {part}").bounding_box() for part in ("image", "rect"))
    assert (box["x"] - picture["x"]) / picture["width"] == pytest.approx(530 / 1280, abs=0.015)


def test_markup_and_rubbish_stay_text(page, broker):
    client, device = broker.listen("unused").client, SimulatedDevice(MARKUP)
    words = dict.fromkeys(("message", "model", "product"), MARKUP + "W" * 300)
    lists = {key: [MARKUP] for key in ("anomalies", "notes", "models")}
    for topic, payload in [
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
    expect(page.locator(".head")).to_contain_text("1 of its messages could not be read")
    page.get_by_role("button", name="Hold model").click()
    expect(page.locator("select[name=model]")).to_have_value(MARKUP)
    assert page.locator("main img, main script").count() == 0
    assert fits_a_phone(page)
    page.get_by_text("All lines").click()
    page.get_by_text("rubbish").click()
    expect(page.locator(".head")).to_contain_text("Its last status could not be read.")
    expect(page.locator(".plots")).to_contain_text("No readings")


def test_stale_readings_a_lost_broker_and_a_lost_dashboard_all_show(page, fleet, broker, server):
    expect(page.locator(".stale")).to_have_count(0)
    fleet.set_fault("sim-01", "offline")
    expect(page.locator(".offline .p95")).to_have_css("text-decoration-line", "line-through")
    broker.kill()
    expect(page.get_by_role("alert")).to_contain_text("Not live: the broker")
    expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    broker.start()
    expect(page.get_by_role("alert")).to_be_empty()
    server.close()
    expect(page.get_by_role("alert")).to_contain_text("the dashboard does not answer")
