"""A shadow, a release, a roll-out and a spare, on real services."""

import json
import zipfile
from contextlib import closing

import pytest

from support.device import Device, edgeguard
from support.fleet import BLIND, STAIN, TOO_STRICT, Publisher, WebServer, configure_line, level_model, spot_of
from support.waiting import wait_for


@pytest.fixture
def publisher(tmp_path):
    return Publisher(tmp_path / "office")


def parts(device):
    return [json.loads(line) for line in device.cli("parts", "--json", "--since", "1h").stdout.splitlines()]


def differences_without_a_picture(device):
    """The line keeps the pictures of some passes, so the first few differences may all have one."""
    differences = json.loads(device.cli("shadow", "--json").stdout)["records"]
    unkept = {each["id"] for each in parts(device) if not each["frames"]["top"]["picture"]}
    return [each for each in differences if each["id"] in unkept]


def test_a_shadow_finds_the_differences_and_decides_nothing_also_after_a_restart(device):
    before = configure_line(device).start().wait_status(proven=True)["config_revision"]
    level_model(device.folder / "first.onnx", TOO_STRICT)
    assert "decides nothing" in device.cli("apply", "--shadow").stdout
    wait_for(lambda: (device.status()["shadow"] or {}).get("compared", 0) >= 20, device._describe("20 parts"))
    wait_for(
        lambda: differences_without_a_picture(device), "a difference whose picture the line did not keep"
    )
    device.stop()

    summary, records = (
        json.loads(device.cli("shadow", "--json").stdout),
        {each["id"]: each for each in parts(device)},
    )
    assert summary["known_rejects"] and not summary["newly_passed"] and not device.missed()
    assert summary["newly_failed"] == len(summary["records"]) > 0
    for each in summary["records"]:
        (frame,) = each["frames"]
        assert spot_of(int(frame["frame_name"])) == STAIN and records[each["id"]]["verdict"] == "pass"
    assert (device.state_dir / summary["records"][0]["frames"][0]["picture"]).exists()
    assert device.events("shadow_ended", ended="restart", compared=summary["compared"])

    assert device.start().wait_results()[0]["config_revision"] == before
    assert device.cli("apply").returncode == 0 and device.status()["config_revision"] == summary["revision"]

    (device.folder / "samples").mkdir()
    device.configure(
        **device.tables | {"cameras": {"top": device.tables["cameras"]["top"] | {"samples": "samples"}}}
    )
    unkept = differences_without_a_picture(device)[0]
    assert (
        "Added the sample"
        in device.cli("review", unkept["id"], "--truth", "bad", "--by", "Q", "--sample").stdout
    )


def test_a_release_is_pinned_outlasts_a_restart_and_is_rolled_back_by_its_name(device, publisher):
    configure_line(device, publisher).start().wait_status(proven=True)
    assert device.cli("pin").returncode == 0
    lock = device.path.with_suffix(".lock").read_text()
    refused = device.cli("rollback", "--from", "release-3")
    assert refused.returncode == 2 and "not release-3" in refused.stderr

    applied = device.cli("apply", "--release", publisher.publish(3))
    assert "Release 3 is in use" in applied.stdout, applied.stderr
    status = device.wait_status(release=3, model="m3", pinning="pinned", unapplied_edit=False)
    assert not device.missed() and device.path.with_suffix(".lock").read_text() == lock
    refused = device.cli("apply", "--release", publisher.publish(4, BLIND))
    assert refused.returncode == 2 and "bad sample" in refused.stderr
    assert "m3" in device.cli("validate").stdout and "release 3" in device.cli("status").stdout

    device.close()
    device.start().wait_status(config_revision=status["config_revision"], inspecting=True)
    assert device.cli("rollback", "--from", "release-3").returncode == 0
    device.wait_status(release=None, newest_release=3, model="first", unapplied_edit=False)
    assert "(release 3)" in device.cli("history").stdout


def test_a_rollout_goes_through_the_shadow_and_leaves_an_offline_device_pending(device, publisher, broker):
    def rollout(*more):
        return edgeguard("rollout", server.url, "--broker", broker.url, "--devices", "away,line1", *more)

    configure_line(device, publisher, broker=broker, fps=30).start().wait_status(proven=True)
    with closing(WebServer(publisher.publish(1, TOO_STRICT))) as server:
        halted = rollout("--shadow", "20")
        assert halted.returncode == 1 and "newly failed" in halted.stderr, halted.stdout
        assert device.status()["release"] is None

        publisher.publish(2)
        done = rollout("--shadow", "20")
        assert done.returncode == 0 and "Pending: away" in done.stdout, done.stdout + done.stderr
        assert device.status()["release"] == 2 and device.events("shadow_ended", ended="applied")

        assert device.command("rollback")["ok"]
        assert "rolled the release back" in rollout().stderr


def test_a_spare_runs_what_the_line_ran_with_its_records_and_without_its_password(
    device, publisher, tmp_path
):
    mqtt = {"url": "mqtt://line:s3cret-word@127.0.0.1:1"}
    configure_line(device, publisher, mqtt=mqtt).start().wait_status(proven=True)
    assert device.cli("apply", "--release", publisher.publish(1)).returncode == 0
    device.wait_results(3)
    device.path.write_text(device.path.read_text().replace("fps", "fsp"))
    given = parts(device)

    assert device.cli("backup", tmp_path / "spare.zip").returncode == 0
    device.stop()
    restored = edgeguard("restore-backup", tmp_path / "spare.zip", tmp_path / "spare")

    assert "camera" in restored.stdout and "type the password again" in restored.stdout
    with zipfile.ZipFile(tmp_path / "spare.zip") as archive:
        assert not any(b"s3cret" in archive.read(name) or "_pictures" in name for name in archive.namelist())
    assert "not empty" in edgeguard("restore-backup", tmp_path / "spare.zip", device.folder).stderr
    with closing(Device(tmp_path / "spare")) as spare:
        spare.home = device.home._replace(state_dir=spare.state_dir)
        assert {each["id"] for each in given} <= {each["id"] for each in parts(spare)}
        spare.start().wait_results(3, result="clear", model="m1")
        assert spare.wait_event("restored") and spare.status()["release"] == 1
        spare.stop()
        run_id = spare.results[0]["run_id"]
        new = {each["id"] for each in parts(spare) if each["run_id"] == run_id}
        assert new and not new & {each["id"] for each in parts(device)}
