"""Clips whose every frame is known, and a relay that loses and damages RTP packets on their way."""

import random
import socket
import subprocess
import threading
import zlib
from collections import Counter, deque
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache

import av
import numpy as np

from edgeguard.camera import CameraRequest
from edgeguard.capture.sources import open_camera
from edgeguard.capture.sources.decoding import PictureReader
from support.rtsp import ffmpeg
from support.waiting import need, wait_for

WIDTH, HEIGHT, KEY_EVERY = 160, 96, 30
_X264 = ["-c:v", "libx264", "-preset", "veryfast", "-x264-params"]
_X265 = ["-c:v", "libx265", "-preset", "ultrafast", "-x265-params"]
_KEYS = f"keyint={KEY_EVERY}:scenecut=0"
_KEYS_265 = f"{_KEYS}:log-level=none:repeat-headers=1:pools=none:frame-threads=1"
CODECS = {
    "h264": [*_X264, f"{_KEYS}:bframes=0"],
    "h264_slices": [*_X264, f"{_KEYS}:bframes=0:slices=3:cabac=0"],
    "h264_b_frames": [*_X264, f"{_KEYS}:bframes=3:b-adapt=0:open-gop=1"],
    "h264_intra_refresh": [*_X264, f"{_KEYS}:bframes=0:ref=1:intra-refresh=1"],
    "h265": [*_X265, f"{_KEYS_265}:bframes=0:open-gop=0"],
    "h265_b_frames": [*_X265, f"{_KEYS_265}:bframes=3"],
    "mjpeg": [
        "-c:v",
        "mjpeg",
        "-huffman",
        "default",
        "-force_duplicated_matrix",
        "1",
        "-pix_fmt",
        "yuvj420p",
    ],
}
# A packet is lost on the network; or, before the packets are numbered, a frame is left out, cut or changed.
FAULTS = ("packet_lost", "frame_left_out", "frame_cut_short", "bytes_changed")


def make_known_clip(path, codec, frames=150):
    scene = f"testsrc2=size={WIDTH}x{HEIGHT}:rate=30,noise=alls=12:allf=t"
    ffmpeg("-f", "lavfi", "-i", scene, "-frames:v", frames, *CODECS[codec], path)
    return path


def checksum(image):
    return zlib.crc32(np.ascontiguousarray(image))


@cache
def truth_of(clip):
    """Each frame's number, by the checksum of its pixels."""
    with av.open(str(clip)) as container:
        pictures = (PictureReader().read(frame) for frame in container.decode(video=0))
        return {checksum(picture): number for number, picture in enumerate(pictures)}


def tally(frames, truth):
    """`wrong` frames have other pixels than the clip's. `unaccounted` ones were never mentioned."""
    counts, last, between = Counter(), None, 0
    for frame in frames:
        number = None if frame.image is None else truth.get(checksum(frame.image))
        counts["lost"] += frame.lost_before
        counts["unreadable" if frame.image is None else "wrong" if number is None else "whole"] += 1
        between += frame.lost_before + 1
        if number is not None:
            if last is not None:
                missing = (number - last - between + len(truth) // 2) % len(truth) - len(truth) // 2
                counts["unaccounted" if missing > 0 else "invented"] += abs(missing)
            last, between = number, 0
    return +counts


class LossyRelay:
    """Passes RTSP connections on, and ends each after `frames`. Faults begin after `spared` frames.

    With `repeats`, each frame of the clip always meets the same fault, wherever the viewer has joined.
    """

    def __init__(
        self,
        port,
        *,
        frames,
        fault=None,
        share=0.0,
        seed=0,
        spared=3 * KEY_EVERY,
        connections=1,
        repeats=False,
    ):
        self._seed, self._repeats = seed, repeats
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.faults = self._listener.getsockname()[1], 0
        self._frames, self._spared, self._fault, self._share = frames, spared, fault, share
        self._random, self._sequence = random.Random(seed), 0
        self.served, self._connections = 0, connections
        threading.Thread(target=self._serve, args=[port], daemon=True).start()

    def _serve(self, port):
        with self._listener:
            while self.served < self._connections:
                self._relay(self._listener.accept()[0], port)
                self.served += 1

    def _relay(self, viewer, port):
        with viewer, socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
            asking = threading.Thread(target=self._pass_requests, args=[viewer, server], daemon=True)
            asking.start()
            with server.makefile("rb") as incoming:
                self._pass_answers(incoming, viewer)
            viewer.shutdown(socket.SHUT_WR)
            asking.join()

    @staticmethod
    def _pass_requests(viewer, server):
        with suppress(OSError):
            while data := viewer.recv(4096):
                server.sendall(data)

    def _pass_answers(self, incoming, viewer):
        packets, count = [], 0
        while count < self._frames and (first := incoming.read(1)):
            if first != b"$":
                viewer.sendall(first + _rest_of_answer(incoming))
                continue
            channel, packet = incoming.read(1), incoming.read(int.from_bytes(incoming.read(2), "big"))
            if channel != b"\0":
                continue
            packets.append(bytearray(packet))
            if packet[1] & 0x80:  # The marker ends a frame.
                if not count:  # GStreamer holds the numbers against the one that the server announced.
                    self._sequence = int.from_bytes(packets[0][2:4], "big")
                count += 1
                sent = self._spoil(packets, self._fault if count > self._spared else None)
                viewer.sendall(b"".join(b"$\0" + len(each).to_bytes(2, "big") + each for each in sent))
                packets = []

    def _spoil(self, packets, fault):
        if self._repeats:
            self._random.seed(zlib.crc32(packets[-1][12:], self._seed))
        if fault in FAULTS[1:] and self._strikes():
            at = self._random.randrange(len(packets))
            place = self._random.randrange(12 + (len(packets[at]) - 12) // 2, len(packets[at]))
            if fault == "frame_left_out":
                packets = []
            elif fault == "frame_cut_short":
                packets = [*packets[:at], packets[at][:place]]
                packets[-1][1] |= 0x80
            else:
                packets[at][place : place + 8] = self._random.randbytes(len(packets[at][place : place + 8]))
        for packet in packets:
            packet[2:4] = self._sequence.to_bytes(2, "big")
            self._sequence = (self._sequence + 1) % 65536
        return [each for each in packets if not (fault == "packet_lost" and self._strikes())]

    def _strikes(self):
        strikes = self._random.random() < self._share
        self.faults += strikes
        return strikes


def _rest_of_answer(incoming):
    answer, body_bytes = b"", 0
    while (line := incoming.readline()).strip():
        answer += line
        if line.lower().startswith(b"content-length:"):
            body_bytes = int(line.split(b":")[1])
    return answer + line + incoming.read(body_bytes)


def publish_fast(rtsp, clip, name, speed=15):
    """In small packets, so that a frame spans several, as a large picture's does."""
    reading = ["-nostdin", "-v", "fatal", "-readrate", str(speed), "-stream_loop", "-1", "-i", clip]
    writing = ["-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", "-pkt_size", "500", rtsp.url(name)]
    rtsp.publishers[name] = subprocess.Popen([need("ffmpeg"), *reading, *writing])
    wait_for(lambda: _is_published(rtsp, name), "the publisher")


def _is_published(rtsp, name):
    with socket.create_connection(("127.0.0.1", rtsp.port)) as connection:
        connection.sendall(f"DESCRIBE {rtsp.url(name)} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode())
        return b" 200 " in connection.recv(64)


def watch_through_relay(rtsp, name, truth, source="{url}", **relay_settings):
    relay = LossyRelay(rtsp.port, **relay_settings)

    def frames():
        url = f"rtsp://127.0.0.1:{relay.port}/{name}"
        request = CameraRequest("top", source.format(url=url), WIDTH, HEIGHT)
        end = OSError if source.startswith("gst:") else ConnectionError
        with closing(open_camera(request)) as camera, suppress(end):
            # The last few are left out: a stream that is cut off lacks the B-frames between them.
            held = deque()
            for frame in filter(None, camera.frames()):
                held.append(replace(frame, image=None if frame.image is None else frame.image.copy()))
                if len(held) > 4:
                    yield held.popleft()

    counts = tally(frames(), truth)
    counts["faults"] = relay.faults
    return counts
