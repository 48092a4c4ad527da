"""What is black or frozen, and what only looks it."""

from contextlib import closing

import numpy as np
import pytest

from edgeguard.capture.picture import SignalCheck
from edgeguard.capture.process import _VIDEO_CODEC
from edgeguard.capture.sources.stream import StreamCamera
from edgeguard.core.cameras.availability import Availability
from edgeguard.ipc.camera_messages import PictureLimits
from support.camera_plugins import request_for
from support.rtsp import H264, ffmpeg

LIMITS = PictureLimits(check_black=True, black_level=None, frozen_after_s=5)


def faults(pictures, fps=10, recording=False, may_repeat=False, **source):
    check = SignalCheck(LIMITS)
    check.source_is(recording=recording, may_repeat=may_repeat, **source)
    return [check.fault(picture, number / fps) for number, picture in enumerate(pictures)]


def flat(level):
    return np.full((90, 160, 3), level, np.uint8)


def noisy(level, count):
    random = np.random.default_rng(0)
    return [flat(level) + random.integers(0, 4, (90, 160, 3), np.uint8) for _ in range(count)]


def with_speck(picture, x):
    picture[1, x] = 200
    return picture


@pytest.mark.parametrize("source", [{}, {"may_repeat": True}, {"recording": True}], ids=str)
def test_no_blank_picture_is_inspected_even_the_first(source):
    pictures = [flat(0), *noisy(6, 1), flat(90), flat(255), *noisy(251, 1), flat(91)]
    assert faults(pictures, **source) == ["black", "black", None, "overexposed", "overexposed", None]


def test_a_backlit_station_can_turn_both_checks_off():
    check = SignalCheck(LIMITS._replace(check_black=False))
    assert {check.fault(picture, at_s) for at_s, picture in enumerate([flat(0), flat(255)] * 9)} == {None}


@pytest.mark.parametrize("reason", ["black", "overexposed"])
@pytest.mark.parametrize(("every_s", "frames_before_alarm"), [(0.25, 12), (100, 7)])
def test_only_the_alarm_waits(reason, every_s, frames_before_alarm):
    presence, lost = Availability("top", blank_after_s=3), []
    for number in range(20):
        presence.saw_frame(reason, number * every_s, is_blank=True)
        lost.append(presence.lost)
    assert lost == [None] * frames_before_alarm + [reason] * (20 - frames_before_alarm)
    presence.saw_frame(None, 20 * every_s, is_blank=False)
    assert presence.is_up


def test_a_repeated_picture_is_frozen_from_the_first_repeat_and_back_at_once():
    assert faults([flat(90)] * 60 + [flat(91)]) == [None] + ["frozen"] * 59 + [None]


@pytest.mark.parametrize("buffers", [2, 4, 128])
def test_a_station_refuses_a_ring_of_old_pictures_until_a_new_one_comes(buffers):
    *ring, new = noisy(90, buffers + 1)
    assert faults([*ring * 3, new], sees_parts=True) == [None] * buffers + ["frozen"] * 2 * buffers + [None]


def test_an_encoder_takes_the_noise_away_so_a_video_is_frozen_after_five_seconds():
    assert faults([flat(90)] * 60 + [flat(91)], is_video=True) == [None] * 50 + ["frozen"] * 10 + [None]


@pytest.mark.parametrize(
    ("pictures", "source"),
    [
        pytest.param(noisy(90, 100), {}, id="a still scene with noise"),
        pytest.param([with_speck(each, 1) for each in noisy(0, 100)], {}, id="dark field, one bright pixel"),
        pytest.param([with_speck(flat(90), x) for x in range(100)], {}, id="one pixel moves"),
        pytest.param([with_speck(flat(255), x) for x in range(5)], {}, id="a backlight, one darker pixel"),
        pytest.param([flat(90)] * 100, {"may_repeat": True}, id="copies in a folder with no station"),
        pytest.param([flat(5)] * 100, {"recording": True}, id="a dark flat recording"),
    ],
)
def test_legitimate_pictures_are_inspected(pictures, source):
    assert set(faults(pictures, **source)) == {None}


@pytest.mark.parametrize(
    ("filters", "seconds", "loops", "expected"),
    [
        pytest.param("loop=-1:1", 12, 1, "frozen", id="one picture"),
        pytest.param("loop=-1:1,noise=alls=2:allf=t", 12, 1, None, id="a live still scene"),
        pytest.param("null", 1, 12, None, id="motion between key frames that are alike"),
    ],
)
def test_through_x264(tmp_path, filters, seconds, loops, expected):
    source = f"testsrc2=size=320x180:rate=10,{filters}"
    ffmpeg("-f", "lavfi", "-i", source, "-frames:v", 10 * seconds, *H264, path := tmp_path / "a.mp4")
    with closing(StreamCamera(request_for(path), paced=False)) as camera:
        frames = [(frame.image.copy(), frame.predicted) for frame in camera.frames()] * loops
    check = SignalCheck(LIMITS)
    found = [check.fault(image, n / 10, predicted=predicted) for n, (image, predicted) in enumerate(frames)]
    assert len(found) == 120 and found[-1] == expected and set(found) == {None, expected}


def test_a_raw_pipelines_numbers_do_not_make_it_a_video():
    assert not _VIDEO_CODEC.search("gst:nvarguscamerasrc ! video/x-raw, width=3264, height=2464 ! appsink")
    assert all(map(_VIDEO_CODEC.search, ["h264", "gst:udpsrc ! rtph265depay ! avdec_h265", "av1"]))
