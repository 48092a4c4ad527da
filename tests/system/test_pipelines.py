"""Cameras with ladders of their own, and what the service knows of each ladder's models."""

import csv
import os
import shutil
import signal
from importlib.resources import files

from edgeguard.core.frames.meters import PLAYBOOK_WINDOW_S, CameraMeter
from support.waiting import wait_for


def test_one_camera_falls_back_while_the_other_keeps_its_model_and_misses_nothing(device):
    side = {
        "source": "plugin:support.cameras:Numbered",
        "width": 64,
        "height": 48,
        "fps": 10,
        "check_black": False,
    }
    print_labels = [f"glyph-{number}" for number in range(256)]
    device.start(
        cameras={"top": device.sim_camera(), "side": side},
        models=[
            device.faulty("heavy", labels=["scratch"]),
            device.faulty("print", {"echo_pixel": True}, labels=print_labels, cameras=["side"]),
            device.faulty("light", labels=["scratch"]),
        ],
        inference={"max_frame_age": "1500ms"},
        playbook={"overload": {"missed_above": 0.3, "for": "1s"}},
    )
    before = device.wait_status(state="healthy")
    assert [each["models"] for each in before["pipelines"]] == [["heavy", "light"], ["print"]]

    device.steer("heavy", delay_ms=200)

    device.wait_event("model_switched", reason="overload", to="light")
    after = device.wait_status(reason="lighter_model")
    assert (after["model"], after["models"], after["rung"]) == ("light", ["heavy", "light"], 1)
    assert {name: each["model"] for name, each in after["cameras"].items()} == {
        "top": "light",
        "side": "print",
    }
    assert after["pipelines"][1]["worker_pid"] == before["pipelines"][1]["worker_pid"]
    assert "a lighter model since" in device.cli("status").stdout
    sides = [each for each in list(device.results) if each["camera"] == "side"]
    assert {each["model"] for each in sides} == {"print"}
    assert all(each["detections"][0]["label"] == f"glyph-{each['camera_frame_id'] % 100}" for each in sides)
    assert device.missed() and {each["camera"] for each in device.missed()} == {"top"}


def test_the_memory_of_a_second_pipeline_shows_in_the_metrics_and_the_recording(device):
    device.start(
        cameras={"top": device.sim_camera(), "side": device.sim_camera("side")},
        models=[device.faulty("heavy"), device.faulty("print", {"resident_mb": 300}, cameras=["side"])],
    )
    wait_for(lambda: ((device.status()["metrics"] or {}).get("rss_bytes") or 0) > 300e6)

    def recorded():
        trace = device.folder / "trace.csv"
        device.cli("report", "--output", device.folder / "report.html", "--trace", trace)
        rows = csv.DictReader(trace.read_text().splitlines()) if trace.exists() else ()
        return max((float(row.get("rss_bytes") or 0) for row in rows), default=0)

    wait_for(lambda: recorded() > 300e6)


def test_a_model_with_other_labels_is_named_at_the_start_and_never_runs(device):
    models = [device.faulty("heavy", labels=["scratch"]), device.faulty("light", labels=["dent"])]
    restart = {"failures_before_switch": 1, "backoff_max": "500ms"}
    device.start(models=models, playbook={"restart": restart})

    assert '"dent" in light' in device.wait_event("alarm", reason="model_barred")["message"]
    status = device.wait_status(inspecting=True)
    assert [each["reason"] for each in status["alarms"]] == ["model_barred"]
    assert not device.command("hold_model", model="light")["ok"]

    os.kill(status["worker_pid"], signal.SIGKILL)
    device.wait_event("alarm", reason="ladder_exhausted")
    device.wait_results(3, model="heavy")
    assert not [each for each in list(device.results) if each["model"] == "light"]


def test_the_kept_copy_runs_when_the_models_folder_has_gone(device):
    (folder := device.folder / "share").mkdir()
    shutil.copy(files("edgeguard_models") / "wafer_light.onnx", folder / "model.onnx")
    device.start(models=[{"name": "only", "path": "share/model.onnx"}])
    pid = device.wait_status(inspecting=True)["worker_pid"]
    wait_for(lambda: list(device.state_dir.glob("models/*.model.onnx")))

    shutil.rmtree(folder)
    device.wait_status(unapplied_edit=True)
    os.kill(pid, signal.SIGKILL)

    wait_for(lambda: "copy in the state folder" in " ".join(device.status()["notes"]))
    device.wait_results(3, model="only")
    assert not device.events("alarm")


DEAD_SHARE = """
import io, os, pathlib, time

def hanging(call):
    def guarded(path, *more, **keywords):
        while "dead_share" in str(path) and os.access(os.environ["SHARE_IS_DEAD"], os.F_OK):
            time.sleep(1)
        return call(path, *more, **keywords)
    return guarded

# On Python 3.10, pathlib keeps the functions that it found when it was imported.
pathlib.Path.stat, pathlib.Path.open = map(hanging, (pathlib.Path.stat, pathlib.Path.open))
os.stat, os.lstat, os.open, io.open = map(hanging, (os.stat, os.lstat, os.open, io.open))
"""


def test_a_share_that_stops_answering_holds_up_neither_the_supervisor_nor_a_new_worker(device):
    (folder := device.folder / "dead_share").mkdir()
    shutil.copy(files("edgeguard_models") / "wafer_light.onnx", folder / "model.onnx")
    (device.folder / "sitecustomize.py").write_text(DEAD_SHARE)
    env = {"PYTHONPATH": str(device.folder), "SHARE_IS_DEAD": str(flag := device.folder / "flag")}
    device.start(env=env, models=[{"name": "only", "path": "dead_share/model.onnx"}])
    pid = device.wait_status(inspecting=True)["worker_pid"]
    wait_for(lambda: list(device.state_dir.glob("models/*.model.onnx")))

    flag.touch()
    wait_for(lambda: "does not answer" in " ".join(device.status()["notes"]))
    os.kill(pid, signal.SIGKILL)

    wait_for(lambda: "copy in the state folder" in " ".join(device.status()["notes"]))
    device.wait_results(3, model="only")
    device.stop()


def test_a_hold_outlasts_a_restart_and_an_alarm_stands_as_long_as_its_cause(device):
    device.steer("light", resident_mb=150)
    device.start(playbook={"memory": {"alert_above": "140MB"}}).wait_status(inspecting=True)
    assert device.command("hold_model", model="light", **{"for": "1h"})["ok"]
    held = device.wait_status(model="light", held=True)
    device.close()

    device.start().wait_results(model="light")

    status = wait_for(lambda: (now := device.status())["alarms"] and now)
    assert status["held"] and status["held_until_ts"][:15] == held["held_until_ts"][:15]
    assert [(each["reason"], each["severity"]) for each in status["alarms"]] == [
        ("memory_above_alert", "critical")
    ]
    assert {each["model"] for each in list(device.results)} <= {"light", None}
    revision = status["config_revision"]
    device.configure(**device.tables | {"playbook": {"memory": {"alert_above": "141MB"}}})
    assert device.cli("apply").returncode == 0
    assert wait_for(lambda: (now := device.status())["config_revision"] != revision and now)["held"]
    device.command("release_model")
    device.wait_status(model="heavy", alarms=[], held_until_ts=None)


def test_the_playbook_sees_a_halved_rate_at_once_however_seldom_metrics_go_out():
    meter = CameraMeter()
    meter.report_every(300)
    for at_s in [*(tenth / 10 for tenth in range(3000)), *(300 + fifth / 5 for fifth in range(25))]:
        meter.frame_came(at_s, None)

    assert meter.rates(305, PLAYBOOK_WINDOW_S)[0] == 5
    assert meter.rates(305)[0] > 9.8
