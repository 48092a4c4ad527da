"""The page stays true while things go wrong: real Chromium, a real broker and a real service."""

import base64
import csv
import json
import re
import signal
import sys
import time
from contextlib import ExitStack
from datetime import datetime

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from edgeguard.cli import client
from edgeguard.dashboard import inbound, lookups
from edgeguard.messages.line import iso_utc
from support.browser import Dashboard, opened, press, serious_problems, sign_in
from support.http import LOGIN
from support.samples import write_samples
from support.waiting import wait_for

COMMANDS = ["hold_model", "release_model", "line_stopped", "line_running", "maintenance", "end_maintenance"]
COMMANDS += ["select_product", "snapshot", "picture", "find_part"]


@pytest.fixture
def server(broker, tmp_path):
    with Dashboard(broker, tmp_path) as dashboard:
        yield dashboard


@pytest.fixture
def line(browser, server, broker, device):
    """Starts the service with these tables, and gives its page."""
    with ExitStack() as stack:

        def line(commands=COMMANDS, **tables):
            device.start(mqtt={"url": broker.url, "commands": commands, "metrics_every": "1s"}, **tables)
            page = stack.enter_context(opened(browser, f"{server.address}#device=line1"))
            expect(page.locator(".head .badge")).to_contain_text("Healthy")
            return page

        yield line


def with_clock_ahead(seconds):
    ahead = f"import runpy, time; real = time.time; time.time = lambda: real() + {seconds}"
    return [sys.executable, "-c", f"{ahead}; runpy.run_module('edgeguard', run_name='__main__')"]


def test_a_late_command_expires_and_a_lost_reply_leaves_the_outcome_unknown(
    line, device, broker, monkeypatch
):
    page = line(program=with_clock_ahead(-40))  # By its own clock, a late command would still be new.
    with monkeypatch.context() as shorter:
        shorter.setattr(lookups, "EXPIRES_S", 2)
        shorter.setattr(lookups, "REPLY_WITHIN_S", 3)
        broker.process.send_signal(signal.SIGSTOP)
        press(page, "Keep one model", model="light")
        expect(page.locator(".unsure")).to_contain_text(re.compile("outcome is unknown.*cannot run later"))
        broker.process.send_signal(signal.SIGCONT)
    assert "expired" in device.wait_event("command", ok=False, by="operator")["message"]
    assert not device.status()["held"]

    monkeypatch.setattr(lookups, "REPLY_WITHIN_S", 1)
    monkeypatch.setattr(inbound, "MAX_REPLY_BYTES", 0)  # Every reply is lost.
    press(page, "Keep one model", model="light")
    expect(page.locator(".declared")).to_contain_text("keep the model light")
    expect(page.locator(".unsure")).to_contain_text("the outcome is unknown")


def shown_pictures(page):
    hrefs = page.locator(".cameras image").evaluate_all("all => all.map(each => each.getAttribute('href'))")
    jpegs = [base64.b64decode(each.partition(",")[2]) for each in hrefs]
    return [cv2.imdecode(np.frombuffer(each, np.uint8), cv2.IMREAD_GRAYSCALE) for each in jpegs]


def test_a_blurred_lens_is_shown_beside_its_own_sharp_reference_and_can_be_focused(line, device):
    camera = device.sim_camera(width=640, height=360, fps=10)
    products = {"a": {}, "b": {"cameras": {"top": {"width": 480, "height": 270}}}}
    page = line(cameras={"top": camera}, products=products, device={"product": "a"})
    compare, captions = page.get_by_role("button", name="Compare"), page.locator(".cameras figcaption")
    wait_for(lambda: list(device.state_dir.glob("sight/top/sound-*")), "a sound picture")
    device.steer("top", blur=6)
    expect(page.locator(".head .badge")).to_contain_text("Not inspecting")
    compare.click()
    expect(captions).to_have_text(
        [re.compile(r"latest.*\d:\d\d.*blurred"), re.compile(r"reference.*\d:\d\d.*a$")]
    )
    refused, reference = shown_pictures(page)
    assert refused.shape == reference.shape == (360, 640)
    assert cv2.Laplacian(reference, cv2.CV_64F).var() > 3 * cv2.Laplacian(refused, cv2.CV_64F).var()

    device.steer("top", blur=6, unplugged=True)
    expect(page.locator(".head .why")).to_contain_text("is lost")
    compare.click()
    expect(captions.first).to_contain_text(re.compile(r"at its last picture fault.*\d:\d\d"))

    device.steer("top", blur=6)
    page.get_by_role("button", name="Live picture").click()
    sharpness = page.locator(".sharpness dd").first
    expect(sharpness).to_contain_text("✕")
    assert serious_problems(page) == []
    device.steer("top")
    expect(sharpness).to_have_text(re.compile(r"^(9\d|1\d\d)%"))

    press(page, "Change product", product="b")
    expect(page.locator(".head .product")).to_contain_text("b")
    expect(captions).to_have_count(0)
    assert not device.command("picture", kind="drift")["ok"]
    wait_for(lambda: device.command("picture", kind="reference")["data"].get("taken_ts"), "its own reference")
    compare.click()
    expect(captions.last).to_contain_text("Product b")
    assert [each.shape for each in shown_pictures(page)] == [(270, 480)] * 2


def test_words_of_a_cleaned_lens_and_of_a_failed_change_do_not_stay(line, device):
    products = {"a": {}, "b": {"models": [device.faulty("broken", {"fail": "load"})]}}
    # A fault stands for eight sound frames, unless a reference that is still being learned is replaced.
    camera = device.sim_camera(fps=1, samples=str(write_samples(device.folder / "samples", bad=0)))
    page = line(cameras={"top": camera}, products=products, device={"product": "a"})
    device.wait_event("reference_taken", made_from="samples")
    head = page.locator(".head")
    device.steer("top", blur=6)
    expect(head).to_contain_text("No frame from camera top is being inspected")
    device.steer("top")
    expect(head).to_contain_text("is sound again, and its frames are inspected")
    assert not re.search("No frame|Not inspecting", head.inner_text())

    press(page, "Change product", product="b")
    expect(head).to_contain_text("The device has the command")
    assert "✓" not in page.locator(".head .outcome").inner_text()
    expect(head).to_contain_text("the simulated engine is corrupt")
    expect(page.locator(".head .outcome")).to_be_empty()


def test_a_stop_and_maintenance_each_have_their_own_state_button_and_event(line, device):
    page = line(models=[device.faulty("heavy")])
    badge, ends = page.locator(".head .badge"), page.locator(".declared button")
    press(page, "Start maintenance")
    expect(badge).to_contain_text("Maintenance")
    device.steer("top", unplugged=True)
    expect(badge).to_contain_text("Not inspecting")
    device.steer("top")
    press(page, "The line has stopped")
    expect(ends).to_have_text(["The line runs again", "End maintenance"])
    press(page, "The line runs again")
    expect(ends).to_have_text(["End maintenance"])
    press(page, "The line has stopped")
    expect(ends).to_have_count(2)
    press(page, "End maintenance")
    expect(ends).to_have_text(["The line runs again"])
    device.command("maintenance", **{"for": "300ms"})
    expect(page.locator(".events")).to_contain_text("The time for maintenance is up")

    press(page, "Start maintenance")
    device.steer("heavy", fail="hang")
    expect(badge).to_contain_text("Not inspecting")
    expect(ends).to_have_text(["The line runs again", "End maintenance"])
    device.steer("heavy")
    device.close()
    device.start()
    expect(page.locator(".events")).to_contain_text("This start has ended maintenance")
    expect(page.locator(".events")).to_contain_text("declared stopped before this start")
    expect(badge).to_contain_text("Stopped")
    expect(ends).to_have_text(["The line runs again"])


def scan(page, part_id):
    page.keyboard.type(part_id)
    page.keyboard.press("Enter")


def test_a_search_finds_an_id_however_it_is_typed_and_names_the_lines_that_it_missed(line, device, broker):
    page = line(station={"parts_by": "trigger", "deadline": "5s"})
    for part_id in ["SN-a1", *["SN-many"] * 21]:
        device.command("trigger", part_id=part_id)
        device.wait_results(1)
    wait_for(lambda: device.command("find_part", part_id="SN-many")["data"]["has_more"])
    other = broker.listen("edgeguard/line1/replies")
    status = device.status() | {"device": "closed", "commands": [], "metrics_every_s": 600}
    other.client.publish("edgeguard/closed/status", json.dumps(status))
    page.get_by_text("All lines").click()
    expect(page.locator("a.row")).to_have_count(2)
    results = page.get_by_role("status")
    page.get_by_role("searchbox").click()
    scan(page, "SN-none")
    expect(results).to_contain_text(re.compile("may be on one of the others.*closed.*find_part is not in"))
    scan(page, "SN-many")
    expect(results).to_contain_text("There are more records with this id")
    assert page.locator(".hit").count() == 20

    for number in range(15):  # Another page's thumbnails.
        asked = {"id": str(number), "ts": iso_utc(time.time()), "action": "picture", "record": "none"}
        other.client.publish("edgeguard/line1/commands", json.dumps(asked))
    wait_for(lambda: any("faster than" in each["message"] for each in other.messages("replies")))
    scan(page, "ｓｎ－Ａ１")
    expect(page.locator(".hit")).to_have_text([re.compile("SN-a1")])
    page.locator(".hit").click()
    expect(page.locator(".card")).to_contain_text("SN-a1")
    page.go_back()
    expect(page.locator(".hit")).to_contain_text("SN-a1")

    broker.kill()
    expect(page.locator("#banners")).to_contain_text("broker")
    page.get_by_role("searchbox").press("Enter")
    expect(results).to_contain_text(re.compile("No line could be searched.*closed, line1.*the broker"))


def test_the_last_shift_and_the_plot_outlast_a_new_shift_and_a_restart(line, device, server):
    next_minute_s = (time.time() // 60 + 2) * 60
    shifts = {"late": f"{datetime.fromtimestamp(next_minute_s):%H:%M}"}
    shifts["early"] = f"{datetime.fromtimestamp(next_minute_s - 3600):%H:%M}"
    page = line(cameras={"top": device.sim_camera(fps=5)}, station={"parts_by": "frame", "shifts": shifts})
    dots = page.locator(".trend .dots")
    expect(page.locator(".tiles .passed dd")).to_have_text(re.compile("[1-9]"))
    expect(dots).to_have_attribute("d", re.compile("M"))  # The minute is not over yet.
    device.stop()
    (early,) = map(json.loads, device.cli("yield", "--json").stdout.splitlines())
    server.close()
    device.start(program=with_clock_ahead(next_minute_s - time.time()))
    server.start()
    expect(page.locator(".shift > .heading")).to_contain_text("late")
    expect(page.locator(".earlier tbody td").nth(1)).to_have_text(str(early["passed"]))
    expect(dots).to_have_attribute("d", re.compile("M.*M"))
    page.get_by_text("All lines").click()
    expect(page.locator("a.row")).to_contain_text("Yield of the last shift: ")


def test_time_that_was_not_heard_of_is_unknown_and_a_report_names_a_crash(line, device, broker, tmp_path):
    page = line()
    device.wait_results(20, reason=None)
    device.stop()
    expect(page.locator(".head .why")).to_contain_text("The service was stopped")
    broker.kill()
    device.start().wait_results(20, reason=None)
    page.get_by_text("CSV for a shift").click()
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines()))
    assert "inspected" in {row["verdict"] for row in rows}
    assert (rows[-1]["verdict"], rows[-1]["reason_code"]) == ("unknown", "not_heard")

    client.ask(device.home, "checkpoint")
    device.close()
    device.cli("report", "--output", report := tmp_path / "report.html", check=True)
    paper = page.context.new_page()
    paper.goto(report.as_uri())
    expect(paper.locator("ul").first).to_contain_text("it was not stopped: it crashed, or the power was cut")


def test_a_profile_is_a_table_and_every_refusal_is_in_the_readers_language(browser, server, broker, device):
    device.start(mqtt={"url": broker.url, "commands": ["rollback", "profile"]})
    with opened(browser, server.address, None, locale="en-GB") as page:
        page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new Error(); }})")
        failures = []
        page.route("**/api/words*", lambda ask: ask.abort(failures.pop()) if failures else ask.continue_())
        page.reload()
        expect(page.locator("h1")).to_have_text("Sign in")
        failures.append("timedout")
        page.get_by_role("button", name="中文").click()
        expect(page.locator("h1")).to_have_text("登录")
        sign_in(page, LOGIN.user, "wrong")
        expect(page.locator(".refused")).to_have_text("用户名或密码错误。")
        assert serious_problems(page) == [] and failures == []
        sign_in(page, LOGIN.user, LOGIN.password)
        page.locator("a.row").click()
        page.get_by_role("button", name="恢复到之前的设置").click()
        page.get_by_role("button", name="确认").click()
        expect(page.locator(".outcome .refused")).to_have_text(re.compile("^[^a-z]*命令被拒绝[^a-z]*$"))
        page.get_by_role("button", name="分析耗时和内存").click()
        expect(page.locator(".outcome .ok")).to_contain_text("推理进程的内存")
        assert "{" not in page.locator(".outcome").last.inner_text()
        server.close()
        expect(page.locator("#banners")).to_contain_text("看板没有响应")
