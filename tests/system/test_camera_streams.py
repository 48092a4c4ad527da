"""RTSP and HTTP cameras, end to end, with mediamtx and ffmpeg."""

import functools
import http.server
import itertools
import signal
import sys
import threading
import time
from contextlib import closing
from datetime import timedelta

import cv2
import numpy as np
import pytest

from edgeguard.capture.probe import probe
from edgeguard.capture.restoring import ask_onvif
from edgeguard.errors import UserError
from edgeguard.ipc.camera_messages import AskOnvif
from edgeguard_sim.onvif import Encoder, OnvifCamera
from support.camera_plugins import camera_table, echoing, pixel_of, request_for
from support.rtsp import H264, ffmpeg, join_clips, make_clip
from support.waiting import free_port, wait_for

PASSWORD = "Zq7!w@fer"
ENCODED_PASSWORD = "Zq7%21w%40fer"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("clips") / "moving.mp4")


@pytest.fixture(scope="module")
def clip_720p(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("clips") / "720p.ts", "1280x720", seconds=2, fps=10)


@pytest.fixture(scope="module")
def drifting_clip(clip_720p):
    larger = make_clip(clip_720p.with_name("1080p.ts"), "1920x1080", seconds=2, fps=10)
    return join_clips(clip_720p.with_name("drift.ts"), clip_720p, *[larger] * 30)


@pytest.fixture
def serve():
    servers = []

    def start(handler):
        servers.append(server := http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def assert_no_secret_anywhere(device):
    said = str([device.status(), device.results, device.events()]).encode()
    device.stop()
    stored = [path.read_bytes() for path in device.state_dir.rglob("*") if path.is_file()]
    for text in [said, device.log.encode(), *stored]:
        assert b"Zq7" not in text


def start_at_720p(device, rtsp, drifting_clip, **keys):
    device.start(cameras={"top": camera_table(rtsp.url(), 1280, 720, **keys)}, env={"PW": PASSWORD})
    device.wait_status(reason="unreachable")
    rtsp.publish(drifting_clip)
    drift = device.wait_event("camera_drift")
    assert (drift["data"]["expected"]["height"], drift["data"]["actual"]["height"]) == (720, 1080)


def test_a_camera_that_goes_to_1080p_is_put_back_through_onvif(device, rtsp, clip_720p, drifting_clip):
    def on_change(profile, encoder):
        if (profile, encoder.height) == ("main", 720):
            rtsp.publish(clip_720p)

    profiles = {"sub": (rtsp.url("sub"), Encoder(640, 360, 5)), "main": (rtsp.url(), Encoder(1920, 1080, 10))}
    camera = OnvifCamera(profiles, on_change, user="admin", password=PASSWORD, clock_error=timedelta(days=-9))
    with closing(camera):
        start_at_720p(device, rtsp, drifting_clip, onvif_url=f"http://admin:${{PW}}@127.0.0.1:{camera.port}")
        assert device.wait_event("camera_restored")["data"]["actual"]["height"] == 720
    device.wait_status(state="healthy")
    assert camera.encoders == {"sub": Encoder(640, 360, 5), "main": Encoder(1280, 720, 10)}
    assert not camera.faults
    assert_no_secret_anywhere(device)


def test_a_camera_that_goes_to_1080p_is_put_back_by_command(device, rtsp, clip_720p, drifting_clip):
    asked = device.folder / "asked; not by a shell"
    start_at_720p(device, rtsp, drifting_clip, restore_command=["touch", str(asked)])
    wait_for(asked.exists)
    device.wait_status(state="degraded", reason="off_pin")
    device.wait_results(3, result="clear")
    rtsp.publish(clip_720p)  # the camera's answer to the command
    device.wait_event("camera_restored")
    device.wait_status(state="healthy")


@pytest.mark.parametrize(
    ("password", "profile", "path", "cause"),
    [
        ("wrong", "main", "a", "not authorized"),
        (ENCODED_PASSWORD, None, "elsewhere", "onvif_profile"),
        (ENCODED_PASSWORD, "mian", "a", "one of: main, sub"),
    ],
)
def test_onvif_changes_nothing_that_it_is_unsure_of(password, profile, path, cause):
    changed, encoder = [], Encoder(1920, 1080, 30)
    profiles = {"main": ("rtsp://127.0.0.1/a", encoder), "sub": ("rtsp://127.0.0.1/b", encoder)}
    with closing(
        OnvifCamera(profiles, lambda *new: changed.append(new), user="u", password=PASSWORD)
    ) as camera:
        source = f"rtsp://u:{password}@127.0.0.1/{path}"
        pins = {"width": 1280, "height": 720}
        tried = ask_onvif(AskOnvif(f"http://127.0.0.1:{camera.port}", profile, source, pins, 20))
    assert tried.outcome == "failed" and cause in tried.detail
    assert not changed


def test_the_simulated_onvif_camera_refuses_what_the_schema_does():
    request = (
        '<Envelope xmlns="http://www.w3.org/2003/05/soap-envelope"><Body>'
        '<SetVideoEncoderConfiguration xmlns="http://www.onvif.org/ver10/media/wsdl">'
        "<ForcePersistence>true</ForcePersistence></SetVideoEncoderConfiguration></Body></Envelope>"
    )
    with closing(OnvifCamera({}, print, user="u", password="p")) as camera:
        status, answer = camera.answer(request.encode())
    assert status == 400 and "Expected is" in answer


def test_rtsp_starts_fresh_and_drifts_at_the_first_frame_of_another_size(device, rtsp, tmp_path):
    def ramp(name, size, start):
        """Each frame is four levels brighter than the last."""
        source = f"color=s={size}:r=15:d=1,format=yuv420p,geq=lum={start}+4*N:cb=128:cr=128"
        ffmpeg("-f", "lavfi", "-i", source, *H264, "-qp", "1", "-g", "5", tmp_path / name)
        return tmp_path / name

    clips = ramp("a.ts", "320x180", 40), ramp("b.ts", "320x180", 100), ramp("c.ts", "640x360", 160)
    url = rtsp.publish(join_clips(tmp_path / "ramp.ts", *clips))
    device.start(cameras={"top": camera_table(url, on_drift="stop")}, models=echoing(device))
    device.wait_results(result="detected")
    device.wait_results(reason="off_pin")
    device.wait_results(result="detected")
    device.wait_results(reason="off_pin")
    results = list(device.results)
    for before, after in itertools.pairwise(results):
        if before["detections"] and after["detections"]:
            assert 3 <= pixel_of(after) - pixel_of(before) <= 6
        elif before["detections"]:
            assert pixel_of(before) == pytest.approx((156 - 16) * 255 / 219, abs=2)
    assert {result["reason"] for result in results} == {None, "off_pin"}
    assert device.wait_event("camera_drift")["severity"] == "critical"
    device.assert_every_frame_has_one_result_in_order()


def test_one_cameras_trouble_leaves_the_other_and_the_worker_alone(device, rtsp, clip):
    device.start(cameras={"top": device.sim_camera(), "side": camera_table(rtsp.publish(clip))})
    worker_pid = device.wait_status(state="healthy")["worker_pid"]
    early = len(device.events("camera_lost"))  # the publisher may not have been ready

    rtsp.unpublish()
    assert device.wait_event("camera_lost", early + 1)["data"]["reason"] == "unreachable"
    assert device.wait_status(state="degraded")["cameras"]["side"]["state"] == "not_inspecting"
    rtsp.publish(clip)
    device.wait_status(state="healthy")

    rtsp.process.send_signal(signal.SIGSTOP)
    assert device.wait_event("camera_lost", early + 2)["data"]["reason"] == "stalled"
    device.wait_results(5, camera="top", result="clear")
    rtsp.process.send_signal(signal.SIGCONT)
    device.wait_event("camera_back", early + 2)

    assert device.wait_status(state="healthy")["worker_pid"] == worker_pid
    assert not device.events("camera_lost", camera="top") and not device.missed()
    device.assert_every_frame_has_one_result_in_order()


def test_a_black_or_repeated_picture_is_not_inspected_but_a_still_scene_is(device, rtsp, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=size=320x180", "-frames:v", 1, still := tmp_path / "still.png")
    filters = {
        "repeated": "null",
        "black": "lutrgb=r=0:g=0:b=0",
        "still": "format=yuv420p,noise=alls=2:allf=t",
    }
    cameras = {
        name: camera_table(rtsp.publish(still, name, ["-vf", vf, *H264]), black_after="1s", frozen_after="1s")
        for name, vf in filters.items()
    }
    device.start(cameras=cameras)
    for name, reason in (("black", "black"), ("repeated", "frozen")):
        device.wait_event("camera_lost", camera=name, reason=reason)
        device.wait_results(camera=name, result="not_inspected", reason=reason)
        assert device.status()["cameras"][name]["reason"] == reason
    device.wait_results(40, camera="still", result="clear")
    assert not [result for result in device.missed() if result["camera"] == "still"]


def test_no_password_is_shown_or_stored(device, rtsp):
    sources = {
        "absent": rtsp.url("absent").replace("//", "//admin:${PW}@"),
        "refused": f"http://admin:{ENCODED_PASSWORD}@127.0.0.1:{free_port()}/video?password=Zq7other",
    }
    leak = [sys.executable, "-c", "import sys; print(sys.argv[1])", "http://admin:${PW}@127.0.0.1/reset"]
    cameras = {name: camera_table(source) for name, source in sources.items()}
    cameras["top"] = device.sim_camera(options={"drift_after_s": 0}, restore_command=leak)
    device.start(cameras=cameras, env={"PW": PASSWORD})
    device.wait_event("camera_lost", camera="absent")
    device.wait_event("camera_lost", camera="refused")
    wait_for(lambda: "admin:***@127.0.0.1/reset" in device.log, lambda: device.log)
    said = str([device.status(), device.events()])
    assert "Zq7" not in said + device.log
    device.stop()
    # A stored revision is the file as it was typed, so only what the environment gave is looked for.
    for path in filter(lambda path: path.is_file() and path.suffix != ".toml", device.state_dir.rglob("*")):
        assert b"Zq7" not in path.read_bytes(), path


class Mjpeg(http.server.BaseHTTPRequestHandler):
    """Changes its chroma subsampling after 30 frames. A picture's first pixel is 50 plus twice its number."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        for number in range(100):
            sampling = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, 0x221111 if number < 30 else 0x111111]
            jpeg = cv2.imencode(".jpg", np.full((180, 320, 3), 50 + 2 * number, np.uint8), sampling)[
                1
            ].tobytes()
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            try:
                self.wfile.write(head.encode() + jpeg + b"\r\n")
            except OSError:
                return
            time.sleep(0.05)


def test_http_gives_mjpeg_through_a_change_of_format_and_plays_a_file(device, serve, clip):
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=clip.parent)
    url = serve(files)
    ffmpeg("-i", clip, "-c", "copy", clip.with_name("moving.ts"))
    sources = {"live": serve(Mjpeg), "file": f"{url}/moving.ts", "index_last": f"{url}/{clip.name}"}
    cameras = {name: camera_table(source) for name, source in sources.items()}
    device.start(cameras=cameras, models=echoing(device))
    device.wait_event("camera_lost", camera="file", reason="ended")
    # FFmpeg 9 can play it. Earlier ones cannot, and the message must say why.
    can_play = "range requests" not in device.wait_event("camera_lost", camera="index_last")["message"]
    wait_for(lambda: sum(result["camera"] == "live" for result in device.results) > 45)
    live = [result for result in list(device.results) if result["camera"] == "live"][:45]
    assert [pixel_of(result) for result in live] == [50 + 2 * result["seq"] for result in live]
    counts = device.status()["metrics"]["cameras"]
    assert counts["file"]["frames_inspected"] == 30
    assert counts["index_last"]["frames_inspected"] == (30 if can_play else 0)


def test_probing_a_stream_gives_its_size_rate_and_codec(rtsp, clip):
    with pytest.raises(UserError, match=r"camera top cannot be read: .*404"):
        probe(request_for(rtsp.url().replace("//", f"//admin:{ENCODED_PASSWORD}@")), 20)
    request = request_for(rtsp.publish(clip), width=64, height=64)

    def probed():
        try:
            return probe(request, 20)
        except UserError:  # the publisher is not ready yet
            return None

    found = wait_for(probed)
    assert found.pop("fps", 15) == pytest.approx(15, rel=0.3)
    assert found == {"width": 320, "height": 180, "codec": "h264", "pixel_format": "yuv420p"}
