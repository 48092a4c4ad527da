"""A revision holds its labels and its plug-ins' code too, and a model must catch one of its bad samples."""

import os
import signal

import pytest

from edgeguard.cli.main import main
from edgeguard.errors import ModelError
from edgeguard.inference.verifying import verified_spec
from edgeguard.modelfile import module_file
from edgeguard.modelspec import ModelPin
from edgeguard.pinning.revision import read_revision
from support.broker import strict_json
from support.device import TESTS
from support.onnx_models import yolov8_model
from support.samples import spot_model, write_samples
from support.waiting import wait_for

# It gives the same answer on the lock file's test picture, which is 640 wide, whatever it finds in frames.
PLUG_IN = """
from pathlib import Path

def load(path, options):
    assert Path(__file__).with_name("beside.txt").exists()
    return lambda frame: [(1, 1, 9, 9, 0.9, 0)] * {} if frame.shape[1] != 640 else []
"""


@pytest.fixture
def env(device, monkeypatch):
    (device.folder / "own").mkdir()
    (device.folder / "own/beside.txt").touch()
    (device.folder / "own/finder.py").write_text(PLUG_IN.format("True"))
    monkeypatch.setenv("PYTHONPATH", path := f"{TESTS}:{device.folder}")
    monkeypatch.syspath_prepend(device.folder)
    return {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}


def with_labels_file(device):
    yolov8_model(device.folder / "model.onnx", [(10, 20, 30, 40, 0.9, 0)], size=(64, 64))
    (device.folder / "labels.txt").write_text("scratch\ndust\n")
    camera = device.sim_camera(rules={"dust": {"allow": 5}})
    models = [{"name": "m", "path": "model.onnx", "labels": "labels.txt"}]
    device.configure(cameras={"top": camera}, models=models)
    return lambda: (device.folder / "labels.txt").write_text("dust\nscratch\n")


def with_plug_in(device):
    device.configure(models=[{"name": "m", "detector": "own.finder:load"}])
    return lambda: (device.folder / "own/finder.py").write_text(PLUG_IN.format("False"))


def wait_for_copies(device):
    wanted = read_revision(device.path).contents.model_sha256.values()
    wait_for(lambda: all(any(device.state_dir.glob(f"models/{each}.*")) for each in wanted), "the copies")


@pytest.mark.parametrize(("prepare", "what"), [(with_labels_file, "labels"), (with_plug_in, "module")])
def test_a_pinned_line_keeps_its_verdicts_through_a_crash_and_a_restart(device, env, prepare, what):
    spoil = prepare(device)
    assert device.cli("pin", env=env).returncode == 0
    device.start(env=env).wait_results(result="detected")
    revision, pid = map(device.wait_status(inspecting=True).get, ("config_revision", "worker_pid"))
    wait_for_copies(device)

    spoil()
    checked = device.cli("check", env=env)
    assert checked.returncode == 2 and "is pinned" in checked.stderr
    assert device.cli("apply", env=env).returncode == 2
    device.wait_event("pin_mismatch", what=f"{what}_sha256")
    for _ in range(2):  # The first to take over may be a standby that had loaded before.
        os.kill(pid, signal.SIGKILL)
        pid = wait_for(lambda pid=pid: {device.status()["worker_pid"]} - {pid, None}, "a new worker").pop()
        device.wait_results(3, result="detected")
    device.stop()
    results = list(device.results)

    device.start(env=env).wait_results(3, result="detected")
    assert device.status()["config_revision"] == revision
    assert not [each for each in results + device.results if each["result"] == "clear"]


@pytest.mark.parametrize(("prepare", "what"), [(with_labels_file, "labels"), (with_plug_in, "module")])
def test_a_change_is_a_revision_that_can_be_applied_and_rolled_back(device, env, prepare, what):
    change = prepare(device)
    device.start(env=env).wait_results(result="detected")
    wait_for_copies(device)
    change()
    applied = device.cli("apply", env=env)
    assert applied.returncode == 0 and f"+{what} of m: sha256" in applied.stdout, applied.stderr
    device.wait_results(result="clear")
    assert device.cli("rollback", env=env).returncode == 0
    device.wait_results(3, result="detected")


def test_with_no_copy_a_changed_file_is_refused(device):
    change = with_labels_file(device)
    spec = read_revision(device.path).model_spec(0)
    change()
    with pytest.raises(ModelError, match=r"labels\.txt has changed") as refused:
        verified_spec(spec, ModelPin())
    assert refused.value.key == "labels"


def test_validate_does_not_answer_for_changed_code_from_its_cache(device, env, capsys):
    write_samples(device.folder / "known", good=1, bad=2)
    models = [{"name": "m", "detector": "own.finder:load"}]
    device.configure(cameras={"top": device.sim_camera(samples="known")}, models=models)

    def escapes():
        assert main(["validate", str(device.path), "--json"]) == 0
        return strict_json(capsys.readouterr().out)["escapes"]

    assert escapes() == 0
    (device.folder / "own/finder.py").write_text(PLUG_IN.format("False"))
    assert escapes() == 2


def test_a_module_is_found_without_running_any_of_its_code(device, env):
    (device.folder / "own/__init__.py").write_text("raise SystemExit")
    assert module_file("own.finder:load") == device.folder / "own/finder.py"
    for target in ("own.absent:load", "own.finder.deeper:load", "absent:load", ":load", "sys:exit", "a b.:c"):
        assert module_file(target) is None


def test_a_model_that_catches_none_of_its_bad_samples_is_not_run(device):
    write_samples(device.folder / "known", good=8, bad=3)
    device.configure(cameras={"top": device.sim_camera(samples="known")}, models=[spot_model("m", below=0)])
    for command in ("check", "pin", "run"):
        done = device.cli(command, timeout=100)
        assert done.returncode == 2 and "passes every bad sample of camera top (3 of 3)" in done.stderr
    assert "Escapes: 3 of 3" in device.cli("validate").stdout

    device.start(models=[spot_model("m", below=0)]).wait_results()
    device.configure(cameras={"top": device.sim_camera(samples="known")}, models=[spot_model("m", below=0)])
    refused = device.cli("apply")
    assert refused.returncode == 2 and "passes every bad sample" in refused.stderr
    device.configure(cameras={"top": device.sim_camera(samples="known")}, models=[spot_model("m", below=2)])
    assert device.cli("apply").returncode == 0
