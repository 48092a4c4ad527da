"""The whole service on aarch64, under emulation. This shows behaviour, and nothing about speed."""

import json
import os
import signal
import subprocess
from contextlib import closing

import cv2
import psutil
import pytest

from arm.arm_system import KERNEL, install
from edgeguard_sim.wafer import Wafer
from support.device import Device
from support.rtsp import ffmpeg
from support.waiting import wait_for
from support.wheels import REPOSITORY

pytestmark = pytest.mark.timeout(1800)

FRAMES, WIDTH, HEIGHT = 12, 640, 360
SLOW_S = 300


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    return install(tmp_path_factory.mktemp("wheel"))


def wafer_clip(folder):
    wafer = Wafer(3, WIDTH, HEIGHT, 0.6)
    for index in range(FRAMES):
        cv2.imwrite(str(folder / f"{index:02}.png"), wafer.picture(index))
    # In RGB, because FFmpeg turns YUV into slightly different pixels on each kind of processor.
    ffmpeg("-i", folder / "%02d.png", "-c:v", "libx264rgb", "-crf", 12, folder / "wafers.mp4")
    return folder / "wafers.mp4"


def test_pip_takes_it_for_a_jetson_and_keeps_the_systems_opencv(venv):
    facts = "platform.machine(), platform.release(), numpy.__version__[0], cv2.__file__"
    command = [venv / "bin/python", "-c", f"import cv2, numpy, platform; print({facts})"]
    machine, kernel, numpy_major, opencv = subprocess.check_output(command, text=True).split()
    assert (machine, kernel, numpy_major) == ("aarch64", KERNEL, "1")
    assert "dist-packages" in opencv


def test_results_match_x86_through_a_handover_and_a_kill(venv, broker, tmp_path):
    listener = broker.listen()
    camera = {"source": str(wafer_clip(tmp_path)), "width": WIDTH, "height": HEIGHT, "fps": 0.5, "loop": True}
    with closing(Device(tmp_path / "arm")) as device:
        device.configure(
            cameras={"top": camera},
            models=[{"name": "light", "path": str(REPOSITORY / "models/wafer_light.onnx")}],
            inference={"max_frame_age": "60s", "timeout": "60s"},
            mqtt={"url": broker.url},
        )
        native = device.cli("detect", camera["source"], "--json")
        assert native.returncode == 0, native.stderr
        device.start(program=[venv / "bin/python", venv / "bin/edgeguard"])

        def next_results(count):
            wanted = len(listener.messages("results/top", model="light")) + count
            wait_for(
                lambda: len(listener.messages("results/top", model="light")) >= wanted, "results", SLOW_S
            )

        next_results(FRAMES)
        first_pid = device.status()["worker_pid"]
        assert "qemu-aarch64" in psutil.Process(first_pid).exe()
        device.cli("ctl", "restart_worker")
        device.wait_event("worker_restarted", timeout_s=SLOW_S)
        next_results(2)
        assert not listener.messages("results/top", result="not_inspected")
        second_pid = device.status()["worker_pid"]
        assert second_pid != first_pid
        os.kill(second_pid, signal.SIGKILL)
        device.wait_event("worker_restarted", nth=2, timeout_s=SLOW_S)
        next_results(2)
        device.stop()

    expected = [json.loads(line) for line in native.stdout.splitlines()]
    results = listener.messages("results/top")
    assert [each["seq"] for each in results] == list(range(len(results)))
    assert {each["result"] for each in expected} == {"clear", "detected"}
    pairs = [
        pair
        for result in results
        if result["model"]
        for pair in zip(result["detections"], expected[result["seq"] % FRAMES]["detections"], strict=True)
    ]
    score_gap = max(abs(arm["score"] - x86["score"]) for arm, x86 in pairs)
    box_gap_px = max(abs(a - b) for arm, x86 in pairs for a, b in zip(arm["box"], x86["box"], strict=True))
    print(f"{len(results)} results, {len(pairs)} boxes: scores within {score_gap:.4f}, {box_gap_px:.1f} px")
    assert all(arm["label"] == x86["label"] for arm, x86 in pairs)
    assert score_gap < 0.001
    assert box_gap_px < 0.2
