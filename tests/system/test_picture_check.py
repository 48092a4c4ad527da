"""A running service that goes blind, and one that is offered a worse model."""

import os
import shutil
import signal
from importlib.resources import files
from pathlib import Path

from edgeguard.cli.main import main
from edgeguard.samples.escape_rates import lighter_model_cost
from support.broker import strict_json
from support.device import TESTS
from support.samples import spot_model, write_samples
from support.waiting import wait_for


def test_pinned_while_running_it_refuses_bad_pictures_from_the_first_and_says_why(device):
    camera = device.sim_camera(options={"aligned": True})
    device.start(cameras={"top": camera}, models=[device.faulty("only")])
    device.wait_status(state="healthy")
    done = device.cli("pin", "--watch", "1s")
    assert done.returncode == 0 and "live pictures" in done.stderr, done.stderr
    device.wait_results(5, result="clear")

    for cause, controls in [("blurred", {"blur": 2}), ("moved", {"shift": [20, 0]})]:
        device.steer("top", **controls)
        evidence = device.wait_event("picture_drift", cause=cause)["data"]["evidence"]
        status = device.wait_status(state="not_inspecting", reason=cause)
        assert "picture_drift" in str(status["alarms"])
        device.wait_results(3, reason=cause)
        refused = [each["seq"] for each in list(device.results) if each["reason"] == cause]
        assert refused == list(range(evidence["from_seq"], refused[-1] + 1))
        wait_for(Path(evidence["picture"]).exists, "the kept picture")
        device.steer("top")
        device.wait_event("picture_restored", cause=cause)
        device.wait_status(state="healthy")
    assert not device.events("config_rolled_back"), "a dirty lens is not the new revision's fault"
    device.assert_every_frame_has_one_result_in_order()


def test_a_worse_model_is_always_refused_and_a_fallback_states_its_price(device, monkeypatch, capsys):
    def configure(below, **tables):
        camera = device.sim_camera(samples="known", fps=10)
        models = [spot_model("heavy", below), spot_model("light", 10)]
        tables |= {"revisions": {"probation": "1s"}, "playbook": {"max_escape_share": 0.5}}
        device.configure(cameras={"top": camera}, models=models, **tables)

    def cli(command, *flags):
        code = main([command, str(device.path), *flags])
        return code, "".join(capsys.readouterr())

    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    write_samples(device.folder / "known")
    configure(18)
    device.start()
    device.wait_results(1, model="heavy")
    settled = len(device.results)

    configure(14)
    for command in ("apply", "pin"):
        code, said = cli(command)
        assert code == 2 and "bad/4.png" in said, said
    assert not device.path.with_suffix(".lock").exists()
    assert "bad/4.png" in device.wait_event("config_rejected", reason="worse_on_samples")["message"]
    code, said = cli("validate", "--json", "--pictures", str(device.folder / "known"))
    [change] = strict_json(said.splitlines()[0])["changed"]
    assert (Path(change["file"]).name, change["before"], change["after"]) == ("4.png", "detected", "clear")

    configure(30)
    assert cli("apply")[0] == 0
    better = device.wait_event("probation_passed")["data"]["revision"]
    assert all(each["result"] != "not_inspected" for each in device.results[settled:])
    device.assert_every_frame_has_one_result_in_order()

    price = "light passed 3 of 6 known-bad samples; heavy passed 0"
    wait_for(lambda: lighter_model_cost(device.path, "light") == f"{price}.", "the price")
    assert device.command("hold_model", model="light")["ok"]
    assert price in device.wait_event("model_switched", to="light")["message"]
    device.wait_results(2, model="light")
    assert price in cli("status")[1]
    assert device.command("release_model")["ok"]
    device.stop()
    assert price in cli("coverage")[1] and price in cli("doctor")[1]

    configure(14)
    device.start()
    device.wait_event("config_rejected", 2, reason="worse_on_samples")
    assert device.wait_results(1, model="heavy")[0]["config_revision"] == better
    assert cli("pin", "--accept-worse")[0] == 0
    assert cli("apply")[0] == 0
    assert device.status()["config_revision"] != better
    assert "accepted: heavy does worse" in cli("history")[1]


def test_weights_that_are_overwritten_do_not_get_past_the_samples_through_a_crash(device):
    shipped, model = files("edgeguard_models"), device.folder / "model.onnx"
    shutil.copy(shipped / "wafer_light.onnx", model)
    write_samples(device.folder / "known", good=1, bad=1)
    cameras = {"top": device.sim_camera(samples="known", fps=5)}
    device.start(cameras=cameras, models=[{"name": "only", "path": "model.onnx"}])
    pid = device.wait_status(inspecting=True)["worker_pid"]
    wait_for(lambda: list(device.state_dir.glob("models/*.model.onnx")))

    shutil.copy(shipped / "wafer_heavy.onnx", model)
    device.wait_status(unapplied_edit=True)
    os.kill(pid, signal.SIGKILL)

    wait_for(lambda: "copy in the state folder" in " ".join(device.status()["notes"]))


def test_a_poor_model_is_no_fallback_even_before_it_has_been_measured(device):
    write_samples(device.folder / "known", good=1)
    device.steer("heavy", fail="load")
    device.start(
        cameras={"top": device.sim_camera(samples="known", fps=5)},
        models=[device.faulty("heavy"), spot_model("poor", 10), spot_model("fair", 30)],
    )
    assert device.wait_event("alarm", reason="model_barred")["data"]["model"] == "poor"
    device.wait_results(3, model="fair")
    assert [each["data"]["to"] for each in device.events("model_switched")] == ["fair"]


def test_a_lighter_model_is_barred_when_memory_is_too_short_to_measure_it(device):
    write_samples(device.folder / "known", good=1)
    device.start(
        cameras={"top": device.sim_camera(samples="known", fps=5)},
        models=[spot_model("heavy", 30), spot_model("fair", 30)],
        inference={"handover_margin": "900TB"},
    )
    alarm = device.wait_event("alarm", reason="model_barred")
    assert alarm["data"]["model"] == "fair" and "could not be compared" in alarm["message"]
    device.wait_results(3, model="heavy")
