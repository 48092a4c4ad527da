"""A real RTSP server on loopback, fed by ffmpeg."""

import subprocess
from pathlib import Path

import pytest

from support.waiting import free_port, is_listening, need, wait_for

VTEST = Path("/usr/share/doc/opencv-doc/examples/data/vtest.avi")
H264 = ["-c:v", "libx264", "-preset", "ultrafast", "-tune", "zerolatency", "-pix_fmt", "yuv420p", "-g", "10"]


def need_vtest():
    if not VTEST.exists():
        pytest.skip("needs vtest.avi, from Debian's opencv-doc")
    return VTEST


def ffmpeg(*arguments):
    subprocess.run([need("ffmpeg"), "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def make_clip(path, size="320x180", seconds=2, fps=15):
    ffmpeg("-f", "lavfi", "-i", f"testsrc2=size={size}:rate={fps}", "-t", seconds, *H264, path)
    return path


def join_clips(path, *clips):
    """One MPEG-TS stream that changes size on the way, as a reconfigured camera's does."""
    listing = path.with_suffix(".txt")
    listing.write_text("".join(f"file '{clip}'\n" for clip in clips))
    ffmpeg("-f", "concat", "-safe", "0", "-i", listing, "-c", "copy", path)
    return path


class RtspServer:
    def __init__(self, folder):
        self.port = free_port()
        config = folder / f"mediamtx-{self.port}.yml"
        others = "".join(f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt"))
        config.write_text(
            f"logLevel: error\nrtspAddress: 127.0.0.1:{self.port}\nrtspTransports: [tcp]\n{others}"
            # By default, a server that was frozen for ten seconds wakes up and drops its publisher.
            "readTimeout: 10m\nwriteTimeout: 10m\npaths:\n  all_others:\n"
        )
        self.process = subprocess.Popen([need("mediamtx"), config], cwd=folder)
        self.publishers = {}
        wait_for(lambda: is_listening(self.port), "mediamtx")

    def url(self, name="cam"):
        return f"rtsp://127.0.0.1:{self.port}/{name}"

    def publish(self, clip, name="cam", codec=("-c", "copy")):
        self.unpublish(name)
        reading = ["-nostdin", "-v", "fatal", "-re", "-stream_loop", "-1", "-i", clip]
        writing = [*codec, "-f", "rtsp", "-rtsp_transport", "tcp", self.url(name)]
        self.publishers[name] = subprocess.Popen([need("ffmpeg"), *reading, *writing])
        return self.url(name)

    def unpublish(self, name="cam"):
        if publisher := self.publishers.pop(name, None):
            publisher.kill()
            publisher.wait()

    def close(self):
        for name in list(self.publishers):
            self.unpublish(name)
        self.process.kill()
        self.process.wait()
