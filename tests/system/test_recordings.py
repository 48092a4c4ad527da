"""Video files and folders as cameras, and the pixels that come out of them."""

import os
import tracemalloc
from contextlib import closing

import av
import cv2
import numpy as np
import pytest

from edgeguard.capture.fitting import Fitter
from edgeguard.capture.picture import SignalCheck
from edgeguard.capture.probe import probe
from edgeguard.capture.sources.decoding import PictureReader
from edgeguard.capture.sources.folder import FolderCamera
from edgeguard.capture.sources.stream import StreamCamera
from edgeguard.errors import UserError
from edgeguard.ipc.camera_messages import PictureLimits
from edgeguard.ipc.ring import Ring
from edgeguard.ipc.slots import Slots
from support.camera_plugins import camera_table, encoded, request_for
from support.rtsp import H264, ffmpeg, make_clip


def counts(device, camera):
    return device.status()["metrics"]["cameras"][camera]


def test_a_file_ends_or_loops_and_a_recording_is_never_frozen_or_slow(device):
    ffmpeg(
        "-f", "lavfi", "-i", "color=0x080808:s=320x180:r=20:d=0.5", *H264, flat := device.folder / "flat.mp4"
    )
    (device.folder / "one").mkdir()
    (device.folder / "one" / "only.png").write_bytes(encoded(90))
    quick = {"loop": True, "fps": 40, "frozen_after": "200ms", "black_after": "200ms"}
    cameras = {
        "once": camera_table(make_clip(device.folder / "晶圆 一.mp4", seconds=1).name),
        "looped": camera_table(flat, **quick),
        "folder": camera_table("one", **quick),
    }
    device.start(cameras=cameras)
    device.wait_event("camera_lost", camera="once", reason="ended")
    device.wait_results(30, camera="looped", result="clear")
    device.wait_results(5, camera="folder", result="clear", frame_name="only.png")
    assert counts(device, "once")["frames_inspected"] == 15
    assert len(device.events("camera_lost")) == 1 and not device.missed()
    libraries = [" ".join(each.path for each in child.memory_maps()) for child in device.capture_processes()]
    assert {"/av/" in each for each in libraries} == {True, False}, "a folder's process pays for no decoder"


@pytest.mark.parametrize("tag", ["colorspace", "color_primaries", "color_trc"])
def test_a_reserved_colour_tag_costs_no_frame(tag):
    picture = np.random.default_rng(1).integers(0, 255, (48, 64, 3), np.uint8)
    for pixel_format in ("yuv420p", "yuv420p10le"):
        frame = av.VideoFrame.from_ndarray(picture, "bgr24").reformat(format=pixel_format)
        expected = PictureReader().read(frame).copy()
        setattr(frame, tag, 3)
        assert np.array_equal(PictureReader().read(frame), expected)


def test_a_looped_folder_plays_in_natural_order(tmp_path):
    for name in ("10.png", "2.png", ".hidden.png"):
        (tmp_path / name).write_bytes(encoded(50))
    frames = FolderCamera(request_for(tmp_path, loop=True, fps=1000)).frames()
    assert [next(frames).name for _ in range(4)] == ["2.png", "10.png"] * 2


@pytest.mark.parametrize(
    "tags",
    [
        [],
        ["-colorspace", "smpte170m"],
        ["-colorspace", "bt709"],
        ["-colorspace", "bt709", "-color_range", "pc"],
        ["-pix_fmt", "yuvj420p"],
        ["-pix_fmt", "yuv444p"],
    ],
    ids=str,
)
def test_colours_are_pyavs_own_and_a_frame_is_stored_without_a_copy_on_the_way(tmp_path, tags, capfd, caplog):
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        "testsrc2=size=650x360",
        "-frames:v",
        12,
        *H264,
        *tags,
        path := tmp_path / "a.mp4",
    )
    with av.open(path) as container:
        expected = [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]
    fitter, check, peaks = Fitter(16), SignalCheck(PictureLimits(True, None, 5)), []
    slots = Slots(ring := Ring.with_slots(650, 360, 1), writable=True)
    os.close(ring.fd)
    with closing(StreamCamera(request_for(path), paced=False)) as camera:
        for frame, wanted in zip(camera.frames(), expected, strict=True):
            tracemalloc.start()
            check.fault(fitter.store(frame.image, slots, 0), 0, predicted=frame.predicted)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
            # FFmpeg's quick conversion rounds down at each step.
            assert cv2.absdiff(np.asarray(slots[0]), wanted).max() <= 3
    assert max(peaks) < wanted.nbytes / 3
    assert capfd.readouterr().err == "" and not caplog.records


@pytest.mark.parametrize(
    ("pixel_format", "dtype", "stored", "bit_depth"),
    [("gray", "u1", 120, 16), ("gray16le", "<u2", 120 << 8, 16), ("gray16le", "<u2", 120 << 4, 12)],
)
def test_mono_and_deep_video_come_out_as_8_bit_bgr(tmp_path, pixel_format, dtype, stored, bit_depth):
    np.full((180, 320), stored, dtype).tofile(raw := tmp_path / "raw")
    reading = ["-f", "rawvideo", "-pix_fmt", pixel_format, "-s", "320x180", "-i", raw]
    ffmpeg(*reading, "-c:v", "ffv1", path := tmp_path / "mono.mkv")
    with closing(StreamCamera(request_for(path), paced=False)) as camera:
        image = next(camera.frames()).image
        for out in (np.empty((180, 320, 3), np.uint8), np.empty((90, 160, 3), np.uint8)):
            Fitter(bit_depth).fit(image, out)
            assert (out == 120).all()


def test_probing_a_file_or_folder(tmp_path):
    found = probe(request_for(make_clip(tmp_path / "a.mp4"), width=64, height=64), 30)
    assert found == {"width": 320, "height": 180, "fps": 15.0, "codec": "h264", "pixel_format": "yuv420p"}
    with pytest.raises(UserError, match="Pass one part under the camera"):
        probe(request_for(tmp_path, triggered=True), 30)
    (tmp_path / "today").mkdir()
    (tmp_path / "today" / "a.jfif").write_bytes(encoded(90, ".jpg"))
    with pytest.raises(UserError, match="Set subfolders = true"):
        probe(request_for(tmp_path), 30)
    assert probe(request_for(tmp_path, subfolders=True), 30) == {"width": 320, "height": 180}
    with pytest.raises(UserError, match="No such file"):
        probe(request_for(tmp_path / "absent.mp4"), 30)
