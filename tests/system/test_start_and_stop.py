"""Starting, stopping, and living beside systemd and a broker that comes and goes."""

import signal
import socket
import time
from contextlib import closing, suppress
from importlib.resources import files
from pathlib import Path

import psutil
import pytest

from edgeguard_sim import tegrastats
from edgeguard_sim.wafer import Wafer
from support.broker import Broker, strict_json
from support.waiting import wait_for


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_the_wafer_model_finds_the_simulated_defects_and_mqtt_carries_every_result(device, broker, tmp_path):
    heard = broker.listen()
    tegrastats.install(tmp_path)
    tegrastats.tell(tmp_path, "normal", gpu_percent=63)
    device.start(
        env={"PATH": f"{tmp_path}:/usr/bin:/bin"},
        device={"product": "晶圆-300"},
        cameras={"顶": device.sim_camera(width=1280, height=720, fps=10, options={"seed": 5})},
        models=[{"name": "heavy", "path": str(files("edgeguard_models") / "wafer_heavy.onnx")}],
        mqtt={"url": broker.url, "prefix": "fab/一", "metrics_every": "500ms"},
    )
    heard.wait("results/顶", seq=29)

    results, wafer = heard.messages("results/顶")[:30], Wafer(5, 1280, 720)
    right = sum(bool(each["detections"]) == bool(wafer.defects(each["camera_frame_id"])) for each in results)
    assert right >= 28
    assert {each["result"] for each in results} == {"clear", "detected"}
    assert {(each["product"], each["model"]) for each in results} == {("晶圆-300", "heavy")}
    assert heard.heard[0][0].startswith("fab/一/line1/")
    metrics = wait_for(
        lambda: [m for m in heard.messages("metrics") if m["gpu_percent"] and m["inspected_fps"]]
    )[-1]
    assert 0 < metrics["latency_p50_ms"] <= metrics["latency_p90_ms"] <= metrics["latency_p99_ms"]
    assert 0 < metrics["rss_bytes"] < metrics["vms_bytes"]
    assert metrics["gpu_percent"] == 63
    assert metrics["gpu_memory_bytes"] is None
    maps = Path(f"/proc/{device.process.pid}/maps").read_text()
    assert not [library for library in ("numpy", "onnxruntime", "cv2", "libavcodec") if library in maps]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_even_with_a_hung_worker(device, broker, stop):
    device.start(mqtt={"url": broker.url}).wait_status(state="healthy")
    children = device.children()
    device.steer("heavy", fail="hang")
    device.wait_status(reason="hang")

    device.process.send_signal(stop)

    assert device.process.wait(5) == 0
    status = broker.listen().wait("status")
    assert (status["state"], status["state_code"], status["reason"]) == ("offline", 0, "stopped")
    assert not any(child.is_running() for child in children)
    assert device.events()[-1]["kind"] == "stopped"
    assert device.cli("status").returncode == 1


def test_after_sigkill_the_will_arrives_and_nothing_is_left(device, broker):
    heard, shared_before = broker.listen(), set(Path("/dev/shm").iterdir())
    device.start(mqtt={"url": broker.url}, inference={"standby": True})
    heard.wait("status", state="healthy")
    wait_for(lambda: device.status()["standby_pid"])
    children = device.children()
    assert len(children) == 3
    rings = [
        path
        for child in children
        for path in Path(f"/proc/{child.pid}/fd").iterdir()
        if "ring" in str(path.readlink())
    ]
    assert rings
    assert all(str(path.readlink()).startswith("/memfd:") for path in rings)
    children[0].suspend()

    device.process.kill()

    assert heard.wait("status", state="offline")["reason"] == "connection_lost"
    wait_for(lambda: all(map(has_ended, children)), "the children to end")
    assert not [path for path in set(Path("/dev/shm").iterdir()) - shared_before if "edgeguard" in path.name]
    device.start().wait_status(state="healthy")


def test_duration_ends_the_run(device):
    assert device.configure().cli("run", "--duration", "1s").returncode == 0
    assert [event["kind"] for event in device.events()] == ["started", "stopped"]


def test_a_second_run_on_the_same_state_folder_is_refused(device):
    device.start().wait_status(state="healthy")

    second = device.cli("run")

    assert second.returncode == 2
    assert "already running" in second.stderr
    assert device.status()["state"] == "healthy"


def test_with_no_usable_model_it_exits_2_and_names_each(device):
    device.configure(models=[{"name": "a", "path": "gone.onnx"}, device.faulty("b", {"fail": "load"})])

    ran = device.cli("run")

    assert ran.returncode == 2
    assert "models[0].path" in ran.stderr
    assert "models[1].detector" in ran.stderr
    assert "Traceback" not in ran.stderr


def test_systemd_hears_ready_status_pings_and_stopping(device, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        address = f"edgeguard-test-{time.monotonic_ns()}"
        systemd.bind(f"\0{address}")
        systemd.settimeout(20)
        heard = []

        def hear(text):
            while text not in heard[-1:]:
                heard.append(systemd.recv(4096).decode())

        device.start(
            env={"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "600000"}, models=[device.faulty("模型")]
        )
        hear("STATUS=healthy: Inspecting with 模型.")
        hear("WATCHDOG=1")
        assert (
            heard.index("EXTEND_TIMEOUT_USEC=30000000") < heard.index("READY=1") < heard.index("WATCHDOG=1")
        )
        device.process.terminate()
        hear("STOPPING=1")


def test_the_watchdog_is_pinged_as_soon_as_a_stall_is_over(device):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(20)
        address = "@" + systemd.getsockname()[1:].decode()
        device.start(env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "6000000"})
        while systemd.recv(4096) != b"WATCHDOG=1":
            pass
        device.process.send_signal(signal.SIGSTOP)
        time.sleep(2.5)  # The stall itself.
        device.process.send_signal(signal.SIGCONT)
        wait_for(lambda: "stood still" in device.log, "the stall's report")
        # A second stall may begin at any moment, so the ping must not wait for the next tick.
        heard = []
        systemd.setblocking(False)
        with suppress(BlockingIOError):
            while True:
                heard.append(systemd.recv(4096))
        assert b"WATCHDOG=1" in heard


def test_two_stalls_in_a_row_are_both_reported_and_no_camera_is_blamed(device):
    device.start().wait_status(state="healthy")
    for stalls in (1, 2):
        device.process.send_signal(signal.SIGSTOP)
        time.sleep(2.5)  # The stall itself.
        device.process.send_signal(signal.SIGCONT)
        wait_for(lambda stalls=stalls: device.log.count("stood still") >= stalls, "the stall's report")
    device.wait_event("alarm", 2, reason="supervisor_stalled")
    assert not device.events("camera_lost")


def test_events_wait_for_a_broker_that_is_absent_at_start_even_across_a_restart(device, tmp_path):
    with closing(Broker(tmp_path)) as broker:
        device.start(mqtt={"url": broker.url}).wait_status(state="healthy")
        device.stop()
        device.start().wait_status(state="healthy")
        supervisor = psutil.Process(device.process.pid)
        supervisor.suspend()  # so that the listener is there first
        heard = broker.start().listen()
        supervisor.resume()

        heard.wait("status", state="healthy")
        wait_for(lambda: len(heard.messages("events")) >= 3)

        assert heard.messages("events")[:3] == device.events()[:3]
        assert [event["kind"] for event in device.events()[:3]] == ["started", "stopped", "started"]


def test_inspection_outlives_the_broker_and_status_is_published_again(device, broker):
    device.start(mqtt={"url": broker.url})
    broker.listen().wait("status", state="healthy")

    broker.kill()
    device.wait_results(20, result="clear")
    heard = broker.start().listen()

    heard.wait("status", state="healthy")
    heard.wait("results/top")
    assert device.status()["metrics"]["messages_dropped"] > 0
    assert not device.missed()


def test_only_results_that_are_not_clear_can_be_published(device, broker):
    heard = broker.listen()
    device.start(
        cameras={"top": device.sim_camera(options={"skip_every": 5})},
        mqtt={"url": broker.url, "results": "not_clear"},
    )

    heard.wait("results/top", seq=14)

    assert [(each["seq"], each["reason"]) for each in heard.messages("results/top")[:3]] == [
        (4, "camera_gap"),
        (9, "camera_gap"),
        (14, "camera_gap"),
    ]


def test_status_watch_and_events_speak_to_people_and_to_programs(device):
    device.start().wait_status(state="healthy")

    assert "line1: healthy. Inspecting with heavy." in device.cli("status").stdout
    status = strict_json(device.cli("status", "--json").stdout)
    assert (status["state_code"], status["cameras"]) == (
        2,
        {"top": {"state": "healthy", "reason": None, "model": "heavy"}},
    )
    assert status["metrics"]["frames_inspected"] > 0
    assert "edgeguard 0." in device.cli("events").stdout
    assert (
        strict_json(device.cli("events", "--json").stdout.splitlines()[0])["data"]["run_id"]
        == status["run_id"]
    )
    with device.popen("watch", "--json") as as_json, device.popen("watch") as as_text:
        assert strict_json(as_json.stdout.readline())["result"] == "clear"
        assert ": clear (heavy, " in as_text.stdout.readline()
        device.stop()
        assert (as_json.wait(10), as_text.wait(10)) == (0, 0)
