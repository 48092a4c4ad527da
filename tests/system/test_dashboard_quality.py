"""Lots, master parts, reviews and a shadow, in real Chromium against a real service."""

import json
import re

from playwright.sync_api import expect

from support.browser import Dashboard, opened, press, serious_problems
from support.fleet import TOO_STRICT, configure_line, level_model
from support.waiting import wait_for

COMMANDS = ["set_lot", "challenge", "reset_alarms", "review", "line_stopped", "line_running", "find_part"]


def test_an_operator_sets_a_lot_proves_the_station_resets_it_and_reviews_a_part(
    browser, broker, device, tmp_path
):
    def records(*filters):
        return [json.loads(each) for each in device.cli("parts", "--json", *filters).stdout.splitlines()]

    def challenge():
        press(page, "Run its challenge")
        expect(masters).to_contain_text("Put it through now")
        device.command("trigger")

    device.start(
        cameras={"top": device.sim_camera(options={"aligned": True}, fps=5, check_same_part=False)},
        models=[device.faulty("heavy")],  # It finds nothing yet.
        station={"parts_by": "trigger", "deadline": "5s"},
        quality={"challenges": {"crack": {"expect": "fail", "due": ["shift"]}}},
        mqtt={"url": broker.url, "commands": COMMANDS},
    )
    with Dashboard(broker, tmp_path) as server, opened(browser, f"{server.address}#device=line1") as page:
        masters, reset = page.locator(".challenges"), page.get_by_role("button", name="Reset the quality")
        expect(page.locator(".head .why")).to_contain_text("A challenge is due")
        page.get_by_role("button", name="Change the lot").click()
        page.keyboard.type("<b>批42\n")
        expect(page.locator(".head .product")).to_have_text("Lot <b>批42")
        device.command("trigger", part_id="SN1")
        expect(page.locator(".tiles .passed dd")).to_have_text("1")

        challenge()
        expect(masters).to_contain_text("It was misjudged")
        expect(page.locator(".doubts.open")).to_contain_text(re.compile("Passed from .*parts: 1.*misjudged"))
        assert reset.count() == 0 and serious_problems(page) == []
        device.steer("heavy", echo_pixel=True)
        challenge()
        expect(masters.locator(".result")).to_contain_text("crack was judged as expected")
        press(page, "Reset the quality")
        # The page ignores a button until the last command has its answer.
        expect(page.get_by_text("Waiting for the device…")).to_have_count(0)
        press(page, "The line runs again")
        expect(page.locator(".head .badge")).to_contain_text("Healthy")
        expect(page.locator(".doubts.open")).to_have_count(0)

        page.get_by_label("Part id").fill("sn1")
        page.keyboard.press("Enter")
        page.locator(".card", has_text="Passed, but in doubt").click()
        page.get_by_role("button", name="Bad").click()
        expect(page.get_by_role("dialog")).to_contain_text("operator found it bad")
        page.keyboard.press("Escape")
        expect(page.locator(".card")).to_contain_text("operator found it bad")
    (part,) = records("--id", "SN1")
    assert (part["lot"], part["verdict"], part["review"]["by"]) == ("<b>批42", "pass", "operator")
    assert [each["data"]["by"] for each in device.events("challenge_done")] == ["operator"] * 2
    assert device.events("alarms_reset", who="operator")


def test_a_shadows_differences_are_shown_side_by_side(browser, broker, device, tmp_path):
    configure_line(device, mqtt={"url": broker.url, "commands": ["shadow", "picture"]}).start()
    device.wait_status(proven=True)
    level_model(device.folder / "first.onnx", TOO_STRICT)
    device.cli("apply", "--shadow", check=True)
    wait_for(lambda: device.status()["shadow"]["newly_failed"] > 1)
    with Dashboard(broker, tmp_path) as server, opened(browser, f"{server.address}#device=line1") as page:
        page.get_by_role("button", name="Show the latest differences").click()
        sides = page.locator(".sides figure")
        expect(sides.locator("b")).to_have_text(["The line passed it", "The shadow rejects it"])
        assert [each.locator("rect").count() for each in sides.all()] == [0, 1]
        press(page, "End the shadow")
        expect(page.locator(".shadow")).to_contain_text("has ended: it was stopped")
    assert device.wait_event("command", action="shadow", by="operator")
