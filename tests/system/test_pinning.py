"""The lock file: what goes into it, and what it stops."""

import shutil
from importlib.resources import files

import pytest
import tomlkit

from edgeguard.inference.providers import gpu_library_versions
from edgeguard.modelspec import ModelInfo
from edgeguard.pinning.enforcing import Enforcer
from edgeguard.pinning.lock import Lock, LockedModel


@pytest.fixture
def wafer_ladder(device):
    for name in ("heavy", "light"):
        shutil.copy(files("edgeguard_models") / f"wafer_{name}.onnx", device.folder / f"{name}.onnx")
    return [{"name": name, "path": f"{name}.onnx"} for name in ("heavy", "light")]


def flip_a_byte(path):
    weights = bytearray(path.read_bytes())
    weights[len(weights) // 2] ^= 1
    path.write_bytes(weights)


def edit_lock(device, change):
    path = device.path.with_suffix(".lock")
    lock = tomlkit.parse(path.read_text())
    change(lock)
    path.write_text(tomlkit.dumps(lock))


def test_one_flipped_byte_is_caught_before_that_model_inspects_a_frame(device, wafer_ladder):
    device.configure(models=wafer_ladder)
    assert device.cli("pin").returncode == 0
    flip_a_byte(device.folder / "heavy.onnx")

    checked = device.cli("check")
    assert checked.returncode == 2 and "heavy.onnx has the SHA-256" in checked.stderr

    device.start().wait_results()
    mismatch = device.wait_event("pin_mismatch", what="sha256")
    assert mismatch["severity"] == "critical" and mismatch["data"]["expected"] != mismatch["data"]["actual"]
    metrics = device.wait_status(state="degraded", model="light", pinning="pinned")["metrics"]
    assert metrics["frames_by_lighter_model"] == metrics["frames_inspected"]


def test_a_running_line_is_pinned_and_then_held_to_it(device, wafer_ladder):
    camera = {"source": "plugin:support.camera_plugins:Steered", "width": 320, "height": 180}
    camera["options"] = {"control_file": str(device.folder / "top.json")}
    device.start(cameras={"top": camera}, models=wafer_ladder)
    assert "unpinned" in " ".join(device.wait_status(inspecting=True, pinning="unpinned")["notes"])

    pinned = device.cli("pin")

    assert pinned.returncode == 0, pinned.stderr
    lock = tomlkit.parse(device.path.with_suffix(".lock").read_text())
    assert lock["cameras"]["top"]["controls"]["exposure_us"] == 800
    assert lock["models"]["heavy"]["provider"] == "cpu" and "onnxruntime" in lock["runtime"]
    device.wait_status(pinning="pinned", model="heavy")

    device.steer("top", exposure_us=20)
    assert "exposure_us is 20" in device.wait_event("camera_drift")["message"]
    device.wait_event("camera_restored")

    flip_a_byte(device.folder / "heavy.onnx")
    device.wait_event("pin_mismatch", what="sha256", model="heavy")
    device.wait_event("model_switched", to="light", reason="failed")
    assert not device.missed() and not device.events("config_rolled_back")


def test_a_wrong_answer_refuses_the_rung_and_a_changed_runtime_warns(device, wafer_ladder):
    def as_on_another_machine(lock):
        lock["models"]["heavy"]["test_answer"][0][1] += 5
        lock["models"]["light"]["provider"] = "tensorrt"
        lock["runtime"]["onnxruntime"] = "1.1.1"

    device.configure(models=wafer_ladder).cli("pin")
    edit_lock(device, as_on_another_machine)

    device.start().wait_status(inspecting=True, model="light")

    assert device.wait_event("pin_mismatch", what="test_answer")["severity"] == "critical"
    assert device.wait_event("pin_mismatch", what="provider", actual="cpu")["severity"] == "critical"
    runtime = device.wait_event("pin_mismatch", what="onnxruntime")
    assert runtime["severity"] == "warning" and "from 1.1.1 to" in runtime["message"]


def test_a_camera_that_is_off_its_config_is_not_pinned_and_a_damaged_lock_is_named(device):
    device.configure(
        cameras={"top": device.sim_camera(options={"drift_after_s": 0, "drift_size": [640, 360]})}
    )
    refused = device.cli("pin")
    assert refused.returncode == 2 and "640×360" in refused.stderr
    assert not device.path.with_suffix(".lock").exists()

    device.path.with_suffix(".lock").write_text("<<<<<<< HEAD\n")
    refused = device.cli("check")
    assert refused.returncode == 2 and "line.lock" in refused.stderr


def test_a_difference_is_told_once_and_again_if_it_comes_back():
    enforcer = Enforcer(
        Lock(version=1, runtime={"power_mode": "MAXN"}, models={"a": LockedModel(provider="cuda")})
    )
    modes = ["MAXN", "15W", "15W", "MAXN", "15W"]
    assert [len(enforcer.runtime_seen({"power_mode": mode})) for mode in modes] == [0, 1, 0, 0, 1]
    assert enforcer.messages == ["The power mode has changed from MAXN to 15W since it was pinned."]

    assert [each.severity for each in enforcer.model_loaded("a", ModelInfo(provider="tensorrt"))] == [
        "warning"
    ]
    assert not enforcer.is_on_cpu_instead("a")
    assert enforcer.model_loaded("a", ModelInfo(provider="cpu")) and enforcer.is_on_cpu_instead("a")


def test_gpu_library_versions_come_from_what_is_mapped(tmp_path):
    names = ("libcudart.so.12.6.68", "libnvinfer.so.10.3.0", "libnvinfer_plugin.so.9", "libcudnn.so.9.3.0")
    (maps := tmp_path / "maps").write_text(
        "".join(f"0-1 r-xp 0 b3:01 7  /usr/lib/{name}\n" for name in names)
    )
    assert gpu_library_versions(maps) == {"cuda": "12.6.68", "tensorrt": "10.3.0", "cudnn": "9.3.0"}
