"""`gst:` pipelines, against Debian's OpenCV, which like JetPack's has GStreamer."""

import sys
from contextlib import closing
from pathlib import Path

import pytest

from support.camera_link import Bench
from support.camera_plugins import camera_table
from support.rtsp import ffmpeg

DEBIAN_PACKAGES = Path("/usr/lib/python3/dist-packages")
TO_BGR = "videoconvert ! video/x-raw,format=BGR ! appsink"


@pytest.fixture
def debians_opencv(tmp_path, monkeypatch):
    """The capture process imports it, and the numpy that it was built for, in place of the wheels."""
    module = next(DEBIAN_PACKAGES.glob(f"cv2.{sys.implementation.cache_tag}-*.so"), None)
    if module is None:
        pytest.skip("needs Debian's python3-opencv, built for this version of Python")
    (folder := tmp_path / "debian").mkdir()
    for path in (module, DEBIAN_PACKAGES / "numpy"):
        (folder / path.name).symlink_to(path)
    monkeypatch.setenv("PYTHONPATH", str(folder))


def test_a_live_pipeline_gives_frames_at_their_true_size(debians_opencv):
    source = f"gst:videotestsrc is-live=true ! video/x-raw,width=640,height=360,framerate=15/1 ! {TO_BGR}"
    with closing(Bench(camera_table(source, fps=15))) as bench:
        assert bench.event("camera_drift").data["actual"]["width"] == 640
        bench.next_frames(10)
        assert bench.link.brightness > 50 and bench.link.pinnable_settings()["height"] == 360
        assert bench.kinds == ["camera_drift"]


def test_a_pipeline_that_plays_a_file_ends(debians_opencv, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=320x180:r=20:d=0.5", "-c:v", "mjpeg", path := tmp_path / "a.avi")
    with closing(
        Bench(camera_table(f"gst:filesrc location={path} ! avidemux ! jpegdec ! {TO_BGR}"))
    ) as bench:
        assert bench.event("camera_lost").data["reason"] == "ended"
        assert len(bench.frames) == 10


def test_a_pipeline_that_cannot_start_says_so(debians_opencv):
    with closing(Bench(camera_table("gst:nosuchsrc ! appsink"))) as bench:
        assert "would not start" in bench.event("camera_lost").message


def test_the_wheel_says_that_it_has_no_gstreamer():
    with closing(Bench(camera_table("gst:videotestsrc ! appsink"))) as bench:
        assert "no GStreamer" in bench.event("camera_lost").message
