"""A frame that is held up on its way is never taken for a later part's."""

import ctypes.util
import itertools
import random
from contextlib import closing

import pytest

from edgeguard.capture.delay import DelayMeter
from edgeguard.capture.sources import open_camera
from edgeguard_sim.plc import Timing
from support.camera_plugins import request_for
from support.cell import Cell
from support.parts import CLEAR, SCRATCH, Bench
from support.rtsp import make_clip
from support.waiting import wait_for

GAP_S = 0.05


def delays_s(pairs):
    meter = DelayMeter()
    return [meter.delay_s(timestamp_s, received_s) for timestamp_s, received_s in pairs]


@pytest.mark.parametrize("held", [1, 8, 30])
def test_each_frame_of_a_burst_is_dated_back(held):
    chance = random.Random(held)
    taken_s = [1 + n * GAP_S for n in range(200)]
    usual_s = [each + 7000 + chance.uniform(0, 0.002) for each in taken_s]
    received_s = [max(each, usual_s[100 + held]) if n >= 100 else each for n, each in enumerate(usual_s)]
    found_s = delays_s(zip(taken_s, received_s, strict=True))
    assert found_s[:2] == [None, None]
    for usual, received, found in list(zip(usual_s, received_s, found_s, strict=True))[2:]:
        assert received - found == pytest.approx(usual, abs=0.003)


@pytest.mark.parametrize("rate", [0.5, 0.99, 1.01, 2])
def test_a_clock_at_a_wrong_rate_dates_no_frame_back(rate):
    assert not any(delays_s((1 + n * GAP_S * rate, n * GAP_S) for n in range(200)))


def test_drift_over_a_long_pause_is_no_delay():
    times_s = [n * GAP_S + (3600 if n >= 100 else 0) for n in range(200)]
    assert max(delays_s((1 + each * (1 - 100e-6), each) for each in times_s)[2:]) < 0.001


@pytest.mark.parametrize("timestamp_s", [None, 0.0, 5.0, float("nan")])
def test_a_clock_that_does_not_run_tells_nothing(timestamp_s):
    assert set(delays_s((timestamp_s, n * GAP_S) for n in range(10))) == {None}


def test_a_clock_that_is_reset_is_learned_again():
    assert not any(delays_s((1 + n % 100 * GAP_S, n * GAP_S) for n in range(200)))


def test_a_frame_that_is_a_whole_part_late_joins_its_own_part():
    bench = Bench("trigger", cameras=["top"])
    bench.core.trigger(0, 0)
    bench.core.trigger(0.05, 0.05)
    bench.frame("top", 0.055, CLEAR, delay_s=0.05)
    bench.frame("top", 0.09, SCRATCH, delay_s=0.035)
    assert bench.verdicts() == ["pass", "fail"]


def test_a_free_running_cameras_picture_from_before_the_part_is_not_taken():
    bench = Bench("trigger", cameras=["top"], is_triggered=False)
    bench.core.trigger(1, 1)
    bench.frame("top", 1.01, CLEAR, delay_s=0.3)
    bench.frame("top", 1.02, SCRATCH, delay_s=0)
    assert bench.verdicts() == ["fail"]


def test_without_triggers_a_late_frame_is_paired_with_its_own_partner():
    bench = Bench("frame", within_s=0.02)
    bench.frame("top", 0, CLEAR)
    bench.frame("top", 0.05, CLEAR)
    bench.frame("side", 0.051, SCRATCH, delay_s=0.05)
    bench.frame("side", 0.052, CLEAR)
    assert bench.verdicts() == ["fail", "pass"]


def test_a_frozen_capture_process_gives_no_part_the_frame_of_another(device):
    # Slow and wide, so that a busy machine is not late.
    station = {"parts_by": "trigger", "deadline": "8s", "keep_pictures": {}}
    with closing(Cell(device, ["top"], window=("-200ms", "200ms"), station=station)) as cell:
        device.start()
        plc = cell.connect(Timing(parts_a_second=2, trigger_within_s=0.2, gate_after_s=0), defective=0.5)
        plc.convey(6)
        (capture,) = device.capture_processes()
        capture.suspend()
        try:
            held = {part.part_id for part in plc.convey(3) if part.was_triggered}
        finally:
            capture.resume()
        wait_for(lambda: held <= {each["part_id"] for each in cell.records()})
    frames = {each["part_id"]: each["frames"]["top"]["frame_name"] for each in cell.records()}
    assert held and all(frames[part_id] == part_id for part_id in held), frames


def steps_s(source):
    with closing(open_camera(request_for(source))) as camera:
        frames = itertools.islice(filter(None, camera.frames()), 3, 8)
        return [after.timestamp_s - before.timestamp_s for before, after in itertools.pairwise(frames)]


def test_an_rtsp_camera_gives_its_timestamps(rtsp, tmp_path):
    url = rtsp.publish(make_clip(tmp_path / "clip.mp4", seconds=60, fps=20))

    def opened():
        try:
            return steps_s(url)
        except OSError:  # The publisher has not connected yet.
            return None

    assert wait_for(opened) == pytest.approx([GAP_S] * 4, abs=0.001)


@pytest.mark.skipif(not ctypes.util.find_library("gstapp-1.0"), reason="needs gstreamer1.0-plugins-good")
def test_a_gstreamer_pipeline_gives_its_timestamps():
    source = "gst:videotestsrc is-live=true ! video/x-raw,framerate=20/1 ! appsink"
    assert steps_s(source) == pytest.approx([GAP_S] * 4, abs=0.001)
