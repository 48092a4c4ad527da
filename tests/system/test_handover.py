"""Healing that costs no frames."""

import os
import signal
import time
from importlib.resources import files

import psutil
import pytest

from support.waiting import FULL_SIZE, wait_for

STANDBY = {"standby": True}


def numbered_camera(**keys):
    return {
        "top": {
            "source": "plugin:support.cameras:Numbered",
            "width": 64,
            "height": 48,
            "fps": 30,
            "check_black": False,
            **keys,
        }
    }


def assert_each_result_is_its_own_frames(device):
    device.assert_every_frame_has_one_result_in_order()
    for result in list(device.results):
        if result["result"] != "not_inspected":
            assert [found["class_id"] for found in result["detections"]] == [result["camera_frame_id"] % 100]


def with_standby(device):
    return wait_for(lambda: (status := device.status())["standby_pid"] and status["inspecting"] and status)


def test_handovers_lose_repeat_and_reorder_nothing(device):
    leaking = {"echo_pixel": True, "leak_mb_per_frame": 1, "delay_ms": 10, "load_ms": 300}
    memory = {"restart_above": "90MB", "recurs_within": "1ms"}
    device.start(
        cameras=numbered_camera(), models=[device.faulty("heavy", leaking)], playbook={"memory": memory}
    )

    device.wait_event("worker_restarted", nth=3, reason="memory", stopped_first=False)
    device.stop()

    assert not device.missed()
    assert_each_result_is_its_own_frames(device)


def test_the_old_worker_stays_if_the_new_one_fails(device):
    device.start(playbook={"memory": {"restart_above": "100MB"}}, models=[device.faulty("heavy")])
    pid = device.wait_status(inspecting=True)["worker_pid"]
    device.steer("heavy", fail="load", leak_mb_per_frame=2)

    assert "corrupt" in device.wait_event("action_failed")["message"]

    device.wait_results(5, result="clear")
    assert device.status()["worker_pid"] == pid
    assert not device.missed()


def test_without_room_for_two_the_old_worker_stops_first_and_the_event_says_so(device):
    device.start(inference={"handover_margin": "900TB"}, playbook={"memory": {"restart_above": "100MB"}})
    old = psutil.Process(device.wait_status(inspecting=True)["worker_pid"])
    device.steer("heavy", leak_mb_per_frame=2)

    def old_has_gone():
        workers = [child for child in device.children() if child not in device.capture_processes()]
        assert len(workers) == 1 or not old.is_running()
        return not old.is_running()

    wait_for(old_has_gone)
    restart = device.wait_event("worker_restarted", reason="memory", stopped_first=True)

    assert "stopped first" in restart["message"]
    assert restart["data"]["needed_bytes"] > restart["data"]["available_bytes"]
    device.wait_results(5, result="clear")
    device.assert_every_frame_has_one_result_in_order()


def test_the_standby_takes_over_the_frames_in_flight(device):
    models = [device.faulty("heavy", {"echo_pixel": True, "delay_ms": 25})]
    device.start(cameras=numbered_camera(), models=models, inference=STANDBY)

    for nth in (1, 2):
        before = with_standby(device)
        os.kill(before["worker_pid"], signal.SIGKILL)
        device.wait_event("worker_restarted", nth, reason="crash", standby=True)
        assert device.status()["worker_pid"] == before["standby_pid"]

    device.wait_results(10)
    assert not device.missed()
    assert_each_result_is_its_own_frames(device)


def test_the_standby_does_not_wait_for_the_timeout_and_a_woken_worker_repeats_nothing(device):
    models = [device.faulty("heavy", {"echo_pixel": True})]
    device.start(cameras=numbered_camera(), models=models, inference=STANDBY | {"timeout": "10m"})
    hung = psutil.Process(with_standby(device)["worker_pid"])
    hung.suspend()

    device.wait_event("worker_restarted", reason="hang", standby=True)
    device.wait_results(10)
    hung.resume()
    wait_for(lambda: not hung.is_running(), "the old worker to be ended")
    device.wait_results(10)

    assert not device.missed()
    assert_each_result_is_its_own_frames(device)


def test_without_a_standby_a_new_worker_loads_as_soon_as_the_old_one_is_late(device):
    models = [device.faulty("heavy", {"echo_pixel": True})]
    device.start(cameras=numbered_camera(), models=models).wait_results(10, result="detected")
    psutil.Process(device.status()["worker_pid"]).suspend()

    restart = device.wait_event("worker_restarted", reason="hang", standby=False)
    device.wait_results(10, result="detected")

    assert restart["data"]["evidence"]["silent_s"] < device.config.inference.timeout_s
    assert_each_result_is_its_own_frames(device)


def test_a_stall_of_the_supervisor_is_not_learned_as_the_workers_latency(device):
    stall_s = 3
    always_busy = [device.faulty("heavy", {"delay_ms": 50})]
    device.start(cameras=numbered_camera(), models=always_busy, inference=STANDBY | {"timeout": "10m"})
    worker, supervisor = (
        psutil.Process(with_standby(device)["worker_pid"]),
        psutil.Process(device.process.pid),
    )
    supervisor.suspend()
    time.sleep(stall_s)  # the fault itself
    supervisor.resume()
    device.wait_results(30, result="clear")  # past a tick, at which the deadline is learned

    worker.suspend()

    assert device.wait_event("worker_restarted", reason="hang")["data"]["evidence"]["silent_s"] < stall_s


def test_a_frame_that_kills_every_worker_is_given_up(device):
    models = [device.faulty("heavy", {"echo_pixel": True, "fail": "crash", "fail_on_pixel": 255})]
    cameras = numbered_camera(options={"white_frame": 45})
    device.start(cameras=cameras, models=models, inference=STANDBY | {"max_frame_age": "20s"})

    device.wait_event("frames_missed", reason="kills_worker", count=1, first_seq=45)
    device.wait_results(10, result="detected")

    assert [result["camera_frame_id"] for result in device.missed()] == [45]
    assert len(device.events("worker_restarted")) == 2
    assert_each_result_is_its_own_frames(device)


def test_the_better_model_returns_only_once_a_trial_shows_that_it_will_hold(device):
    device.steer("heavy", delay_ms=150)
    latency = {"p95_above": "100ms", "for": "2s", "recover_after": "1s"}
    device.start(cameras={"top": device.sim_camera(fps=5)}, playbook={"latency": latency})

    first, second = (device.wait_event("action_failed", nth)["data"] for nth in (1, 2))
    assert second["retry_in_s"] > first["retry_in_s"]
    assert len(device.events("model_switched")) == 1
    device.steer("heavy")

    back = device.wait_event("model_switched", reason="recovered", to="heavy")
    assert back["data"]["trial_p95_ms"] < 100
    device.wait_status(state="healthy", model="heavy")
    assert not device.missed()


@pytest.mark.timeout(900)
def test_recoveries_leak_nothing(device):
    device.start(
        playbook={
            "restart": {
                "stable_after": "1ms",
                "backoff_first": "1ms",
                "backoff_max": "1ms",
                "failures_before_switch": 1000,
            }
        }
    )
    supervisor = psutil.Process(device.process.pid)

    def kill_workers(times):
        pid = None
        for _ in range(times):
            pid = wait_for(
                lambda last=pid: (now := device.status()["worker_pid"]) not in (None, last) and now
            )
            os.kill(pid, signal.SIGKILL)
        wait_for(lambda: device.status()["worker_pid"] not in (None, pid))
        device.wait_results(5, result="clear")

    def held():
        return supervisor.num_fds(), supervisor.num_threads(), len(device.children())

    kill_workers(3)
    before, rss_before = held(), supervisor.memory_info().rss
    kill_workers(200 if FULL_SIZE else 12)

    wait_for(
        lambda: all(now <= then for now, then in zip(held(), before, strict=True)),
        lambda: f"{before}: {held()}",
    )
    assert supervisor.memory_info().rss - rss_before < 2 * 2**20


def test_the_spare_process_becomes_the_next_worker_and_its_own_death_is_not_held_against_the_model(device):
    def spare():
        workers = [each for each in device.children() if "edgeguard.inference.worker" in each.cmdline()]
        return [each for each in workers if each.pid != device.status()["worker_pid"]]

    model = {"name": "onnx", "path": str(files("edgeguard_models") / "wafer_light.onnx")}
    pid = device.start(models=[model, device.faulty("light")]).wait_status(inspecting=True)["worker_pid"]
    (first,) = wait_for(spare)
    os.kill(pid, signal.SIGKILL)
    device.wait_status(inspecting=True, worker_pid=first.pid)

    (second,) = wait_for(spare)
    supervisor = psutil.Process(device.process.pid)
    supervisor.suspend()  # It then hears of the worker's end while the spare's is still unread.
    for process in (first, second):
        process.kill()
    supervisor.resume()

    device.wait_event("worker_restarted", nth=2)
    device.wait_results(3, model="onnx")
    assert not device.events("model_switched")
