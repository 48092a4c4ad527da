"""Editing the config of a running line."""

import json
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from importlib.resources import files

import pytest

from support.revisions import edit, running
from support.waiting import FULL_SIZE, need, wait_for

QUICK = {"probation": "1s", "blind_for": "1s"}


def history(device):
    return [json.loads(line) for line in device.cli("history", "--json").stdout.splitlines()]


def test_a_new_model_takes_over_without_a_missed_frame_or_a_reopened_camera(device):
    before = running(device, revisions=QUICK)
    (capture,) = device.capture_processes()
    edit(device, models=[device.faulty("better", {"load_ms": 300})], device={"product": "wafer-200"})
    assert "apply" in " ".join(device.wait_status(unapplied_edit=True)["notes"])

    applied = device.cli("apply", env={"SUDO_USER": "night-shift"})

    assert applied.returncode == 0 and '+name = "better"' in applied.stdout
    after = device.wait_status(model="better", on_probation=False, unapplied_edit=False)
    device.wait_results(model="better")
    assert {(each["model"], each["config_revision"], each["product"]) for each in list(device.results)} == {
        ("heavy", before["config_revision"], None),
        ("better", after["config_revision"], "wafer-200"),
    }
    assert not device.missed() and device.capture_processes() == [capture]
    device.assert_every_frame_has_one_result_in_order()
    assert '-name = "heavy"' in device.wait_event("config_applied")["data"]["diff"]
    assert [(each["who"], each["what"]) for each in history(device)][-1] == ("night-shift", "applied")
    assert "Nothing has changed" in device.cli("apply").stdout


def test_only_the_camera_that_changed_is_reopened_and_a_rule_needs_no_new_worker(device):
    cameras = {"top": device.sim_camera(), "side": device.sim_camera("side"), "old": device.sim_camera("old")}
    worker = running(device, cameras=cameras)["worker_pid"]
    edit(device, playbook={"latency": {"p95_above": "2s"}})
    device.process.send_signal(signal.SIGHUP)
    device.wait_event("config_applied", who="SIGHUP")
    assert device.status()["worker_pid"] == worker and device.status()["metrics"]["latency_limit_ms"] == 2000
    captures = set(device.capture_processes())

    larger = device.sim_camera("side", width=480, height=270, on_bad_picture="off")
    edit(device, cameras={"top": cameras["top"], "side": larger, "new": device.sim_camera("new")})
    assert device.cli("apply").returncode == 0

    for camera in ("side", "new", "top"):
        device.wait_results(3, camera=camera, result="clear")
    status = device.wait_status(state="healthy")
    assert set(status["cameras"]) == {"top", "side", "new"}
    assert len(captures & set(device.capture_processes())) == 1
    assert device.command("snapshot", camera="side")["data"]["width"] == 480
    assert not device.missed() and not device.events("camera_lost")
    device.assert_every_frame_has_one_result_in_order()
    metrics = status["metrics"]
    assert metrics["frames_captured"] == metrics["frames_inspected"] + metrics["frames_in_flight"]


def test_an_edit_of_every_nth_frame_acts_at_once(device):
    device.start(models=[device.faulty("only", every_nth_frame=2)]).wait_results(reason="skipped")
    edit(device, models=[device.faulty("only")])
    assert device.cli("apply").returncode == 0
    results = device.wait_results(4, config_revision=device.status()["config_revision"])
    assert {each["result"] for each in results} == {"clear"}


def test_a_bad_edit_is_rejected_and_after_a_restart_the_last_good_revision_runs(device):
    before = running(device)
    good = device.path.read_text()
    edit(device, models=[device.faulty("heavy"), device.faulty("light", {"fail": "load"})])
    refused = device.cli("apply")
    assert refused.returncode == 2 and "models[1]" in refused.stderr and "corrupt" in refused.stderr
    edit(device, models=[device.faulty("heavy")], device={"id": "another"})
    assert "restarted" in device.cli("apply").stderr

    device.path.write_text(good.replace("width", "widht"))
    refused = device.cli("apply")
    assert refused.returncode == 2 and 'did you mean "width"' in refused.stderr
    assert device.status()["worker_pid"] == before["worker_pid"] and not device.missed()

    device.stop()
    status = device.start().wait_status(state="healthy", unapplied_edit=True)
    assert status["config_revision"] == before["config_revision"]
    assert "widht" in " ".join(status["notes"]) and "widht" in device.cli("status").stdout
    assert device.wait_event("config_rejected", nth=4)["severity"] == "critical"


def test_a_revision_that_blinds_the_line_undoes_itself_and_stays_undone(device):
    before = running(device)
    edit(device, cameras={"top": {"source": "missing.mp4", "width": 320, "height": 180}})
    assert device.cli("apply").returncode == 0

    undone = device.wait_event("config_rolled_back", reason="not_inspecting")
    assert undone["severity"] == "critical" and "Camera top" in undone["message"]
    device.wait_status(state="healthy", config_revision=before["config_revision"], unapplied_edit=True)
    device.wait_event("camera_back", camera="top")

    device.stop()
    device.start().wait_status(state="healthy", config_revision=before["config_revision"])
    assert device.wait_event("config_rejected", reason="rolled_back_before")


def test_a_revision_that_breaks_the_latency_limit_is_undone_ahead_of_the_playbook(device):
    before = running(device, playbook={"latency": {"p95_above": "150ms", "for": "3s"}})
    edit(device, models=[device.faulty("heavy", {"delay_ms": 200}), device.faulty("light")])
    assert device.cli("apply").returncode == 0

    assert "P95" in device.wait_event("config_rolled_back", reason="latency")["message"]
    device.wait_status(config_revision=before["config_revision"], model="heavy")


def test_it_never_goes_back_to_another_product_by_itself_but_an_engineer_may(device):
    before = running(device, device={"product": "a"})
    assert "no earlier revision" in device.cli("rollback").stderr
    edit(device, device={"product": "b"}, cameras={"top": device.sim_camera(fps=10)})
    device.cli("apply")
    device.wait_results(product="b")
    assert device.command("line_stopped")["ok"]
    device.steer("top", unplugged=True)
    device.wait_status(state="idle", inspecting=False, on_probation=True)
    assert device.command("line_running")["ok"]

    assert "another product" in device.wait_event("alarm", reason="rollback_impossible")["message"]
    assert device.status()["product"] == "b"

    device.steer("top")
    assert device.cli("rollback").returncode == 0
    device.wait_status(state="healthy", product="a", config_revision=before["config_revision"])
    assert history(device)[-1]["what"] == "rolled_back"


def test_a_model_that_was_overwritten_in_place_is_refused_at_the_start(device):
    model = device.folder / "model.onnx"
    shutil.copy(files("edgeguard_models") / "wafer_light.onnx", model)
    before = running(device, models=[{"name": "only", "path": "model.onnx"}])
    wait_for(lambda: list(device.state_dir.glob("models/*.model.onnx")))
    device.stop()
    model.write_bytes(model.read_bytes()[:5000])

    device.start().wait_status(inspecting=True, config_revision=before["config_revision"])

    assert "weights of only" in device.wait_event("config_rejected", who="start")["data"]["diff"]
    assert len(model.read_bytes()) == 5000


def test_a_password_is_in_no_revision_diff_or_lock_and_a_rollback_still_has_it(device, tmp_path):
    secret = "s3cr%21et-word"
    running(device, mqtt={"url": f"mqtt://line:{secret}@127.0.0.1:1"})
    edit(device, mqtt={"url": "mqtt://line:other-word@127.0.0.1:2"})
    said = [device.cli(command) for command in ("apply", "pin", "rollback", "history", "status", "events")]
    device.stop()

    assert [each.returncode for each in said] == [0] * 6 and "127.0.0.1:2" in said[0].stdout
    stored = [
        path.read_bytes() for path in device.folder.rglob("*") if path.is_file() and path != device.path
    ]
    everything = b"".join(stored) + "".join(each.stdout + each.stderr for each in said).encode()
    assert b"et-word" not in everything and b"other-word" not in everything


@pytest.mark.timeout(3000)
def test_a_kill_at_any_moment_of_an_apply_leaves_one_whole_revision(device):
    def ladder(number):
        return {"models": [device.faulty(f"model-{number}")], "device": {"product": f"product-{number}"}}

    running(device, **ladder(0))
    edit(device, **ladder(1))
    began_s = time.monotonic()
    device.process.send_signal(signal.SIGHUP)
    device.wait_event("config_applied")
    takes_s, chance = time.monotonic() - began_s, random.Random(5)

    for number in range(2, 2 + (200 if FULL_SIZE else 4)):
        edit(device, **ladder(number))
        device.process.send_signal(signal.SIGHUP)
        time.sleep(chance.uniform(0, 1.3 * takes_s))  # the random moment, not a wait
        device.close()

        (result,) = device.start().wait_results(result="clear")
        assert (result["model"], result["product"]) in [
            (f"model-{each}", f"product-{each}") for each in (number - 1, number)
        ]
    print(len(device.events("config_applied", who="SIGHUP")) - 1, "kills came after the switch")
    assert not device.events("alarm")


def test_an_edit_that_was_made_while_it_was_stopped_judges_the_first_frame(device):
    running(device)
    device.stop()
    edit(device, models=[device.faulty("better", {"load_ms": 500})])
    device.start().wait_status(inspecting=True, model="better", on_probation=True)
    assert device.events("config_applied", who="start", reason="start")
    assert "heavy" not in device.cli("coverage", "--since", device.events("started")[-1]["ts"]).stdout


def test_rollback_goes_to_the_revision_before_also_if_no_part_came_during_it(device):
    first = running(device)["config_revision"]
    assert device.command("line_stopped")["ok"]
    device.steer("top", unplugged=True)
    device.wait_status(inspecting=False)
    names = []
    for limit in ("2s", "3s", "4s", "5s"):
        edit(device, playbook={"latency": {"p95_above": limit}})
        assert device.cli("apply").returncode == 0
        names.append(device.status()["config_revision"])

    assert device.command("rollback")["data"]["revision"] == names[2]
    assert not device.command("rollback", to=names[3])["ok"]
    assert device.command("rollback", to=first, **{"from": names[2]})["data"]["revision"] == first


def test_with_a_cut_history_nothing_is_inspected_until_a_product_is_chosen(device):
    running(device, products={"a": {}, "b": {}})
    assert device.command("select_product", product="b")["ok"]
    device.stop()
    stored = device.state_dir / "revisions.json"
    stored.write_bytes(stored.read_bytes()[:200])

    device.start().wait_results(3, reason="changeover")
    assert not device.status()["inspecting"] and not device.status()["metrics"]["frames_inspected"]
    assert "product_unavailable" in [each["reason"] for each in device.status()["alarms"]]

    assert device.command("select_product", product="a")["ok"]
    device.wait_results(result="clear", product="a")
    assert not json.loads(stored.read_text())["is_product_lost"]


def test_no_edit_rollback_or_lost_lock_file_switches_the_picture_check_off(device):
    running(device)
    assert device.cli("pin").returncode == 0
    edit(device, cameras={"top": device.sim_camera(width=480, height=270)})
    refused = device.cli("apply")
    assert refused.returncode == 2 and "reference" in refused.stderr
    edit(device, cameras={"top": device.sim_camera()})

    assert device.command("rollback")["ok"] and device.status()["pinning"] == "unpinned"
    device.steer("top", blur=6)
    device.wait_results(3, reason="blurred")
    device.steer("top")

    assert device.cli("apply").returncode == 0
    device.wait_results(result="clear", config_revision=device.status()["config_revision"])
    device.stop()
    device.path.with_suffix(".lock").unlink()
    device.start().wait_results(3, reason="no_reference")
    assert not device.status()["metrics"]["frames_inspected"]


def test_after_a_changeover_on_a_full_disk_a_start_waits_for_a_product(device):
    device.state_dir.mkdir()
    if subprocess.run([need("mount"), "-t", "tmpfs", "-o", "size=8m", "test", device.state_dir]).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    try:
        running(device, products={"a": {}, "b": {}})
        with suppress(OSError), (device.state_dir / "filler").open("wb", buffering=0) as filler:
            while filler.write(bytes(4096)):
                pass
        assert device.command("select_product", product="b")["ok"]
        device.close()

        device.start().wait_results(3, reason="changeover")
        assert not device.status()["metrics"]["frames_inspected"]
        assert device.command("select_product", product="b")["ok"]
        device.wait_results(result="clear", product="b")
    finally:
        device.close()
        subprocess.run(["umount", "--lazy", device.state_dir], check=True)
