"""V4L2 devices."""

import errno
import os
import select
from collections.abc import Iterator, Mapping
from typing import Any

import cv2
import numpy as np

from edgeguard import pixels
from edgeguard.camera import Camera, CameraRequest, Frame
from edgeguard.capture.fitting import top_byte
from edgeguard.capture.jpeg_damage import decode_whole
from edgeguard.capture.sources import v4l2
from edgeguard.pixels import Bayer, Picture, Yuv, from_packed, plane_in

_WAIT_S = 0.25
# As OpenCV reads any V4L2 device, and so as a model's training pictures were most likely taken.
_CODING = (pixels.BT601, False)
_JPEG, _PLANAR = ("MJPG", "JPEG"), ("YU12", "YV12", "NV12", "NV21")
_BAYER = {"RGGB": pixels.BAYER_RG, "BA81": pixels.BAYER_BG, "GRBG": pixels.BAYER_GR, "GBRG": pixels.BAYER_GB}
_CHANNELS = {"BGR3": 3, "RGB3": 3, "XR24": 4, "AR24": 4, "YUYV": 2, "UYVY": 2}
# Y16 does not say how many of its bits the sensor fills.
_DEEP = {"Y10": 10, "Y12": 12, "Y16": None}
_READABLE = (*_CHANNELS, *_PLANAR, *_JPEG, *_BAYER, "GREY", *_DEEP)


class V4l2Camera(Camera):
    has_threadsafe_settings = True

    def __init__(self, request: CameraRequest) -> None:
        self._fourcc = str(request.options.get("fourcc", "")).upper().strip()
        if self._fourcc and self._fourcc not in _READABLE:
            raise ValueError(f"options.fourcc should be one of {', '.join(_READABLE)}")
        self._stream: v4l2.Stream | None = None
        self._fd = os.open(request.source, os.O_RDWR | os.O_NONBLOCK)
        try:
            self._start({"width": request.width, "height": request.height, "fps": request.fps})
        except Exception:
            self.close()
            raise

    def frames(self) -> Iterator[Frame | None]:
        while self._stream is not None:
            self._stream.give_back()
            select.select([self._fd], [], [], _WAIT_S)
            yield self._next_frame(self._stream)
        raise OSError("it did not restart with its locked settings")

    def settings(self) -> Mapping[str, Any]:
        """What the driver claims. The frames may disagree, so they are what is checked."""
        width, height, fourcc, _ = self._format
        mode = {"width": width, "height": height, "fps": v4l2.read_rate(self._fd), "pixel_format": fourcc}
        return {**mode, "controls": v4l2.read_controls(self._fd)}

    def restore(self, settings: Mapping[str, Any]) -> bool:
        # A restart of the stream costs frames, so a mode that is right is left alone.
        now = self.settings()
        if any(settings.get(key, now[key]) != now[key] for key in ("width", "height", "fps", "pixel_format")):
            self._stop()
            self._start(settings)
        v4l2.write_controls(self._fd, settings.get("controls", {}))
        return True

    def close(self) -> None:
        self._stop()
        os.close(self._fd)

    def _stop(self) -> None:
        if self._stream is not None:
            self._stream.close()
            self._stream = None

    def _start(self, wanted: Mapping[str, Any]) -> None:
        """What is not asked for stays as it is."""
        if not (offered := v4l2.list_formats(self._fd)):
            raise OSError("it is not a capture device, or is a multi-planar one, which needs gst:v4l2src")
        found, found_fps = v4l2.read_format(self._fd), v4l2.read_rate(self._fd)
        choices = (self._fourcc, wanted.get("pixel_format"), found.fourcc, *_READABLE)
        fourcc = next((each for each in choices if each in offered and each in _READABLE), found.fourcc)
        size = (wanted["width"], wanted["height"]) if wanted["width"] else found[:2]
        try:
            # In this order: the format limits the sizes, and the size limits the rates.
            v4l2.write_format(self._fd, size[0], size[1], fourcc)
            self._format = v4l2.read_format(self._fd)
            if self._format.fourcc not in _READABLE:
                raise OSError(
                    f"it sends only {', '.join(offered)}, which cannot be read. A raw CSI sensor needs the "
                    'Jetson\'s image processor: use a "gst:nvarguscamerasrc" pipeline'
                )
            if fps := wanted.get("fps") or (found_fps if size == found[:2] else None):
                v4l2.write_rate(self._fd, fps)
            self._stream = v4l2.Stream(self._fd)
        except OSError as error:
            if error.errno == errno.EBUSY:
                raise OSError("it is busy, because another program has it open") from None
            raise
        self._last_sequence: int | None = None

    def _next_frame(self, stream: v4l2.Stream) -> Frame | None:
        if (filled := stream.take()) is None:
            return None
        last, self._last_sequence = self._last_sequence, filled.sequence
        lost = 0 if last is None else max(0, filled.sequence - last - 1)
        if filled.data is None:
            return Frame(None, lost_before=lost)
        try:
            return Frame(
                picture_in(filled.data, self._format), lost_before=lost, timestamp_s=filled.timestamp_s
            )
        except ValueError:  # It was cut short.
            return Frame(None, lost_before=lost)


def picture_in(data: memoryview, layout: v4l2.Format) -> Picture | None:
    width, height, fourcc, row_bytes = layout
    if fourcc in _JPEG:
        return decode_whole(bytes(data), is_padded=True)
    if fourcc in _DEEP:
        levels, bits = plane_in(data, (height, width), row_bytes, dtype=np.uint16), _DEEP[fourcc]
        return levels if bits is None else top_byte(levels, bits)
    if fourcc in _CHANNELS:
        packed = plane_in(data, (height, width, _CHANNELS[fourcc]), row_bytes)
        if _CHANNELS[fourcc] == 2:
            return from_packed(packed, *_CODING, luma_first=fourcc == "YUYV")
        return cv2.cvtColor(packed, cv2.COLOR_RGB2BGR) if fourcc == "RGB3" else packed
    first = plane_in(data, (height, width), row_bytes)
    if fourcc not in _PLANAR:
        return Bayer([first], _BAYER[fourcc]) if fourcc in _BAYER else first
    half, start = (height // 2, width // 2), row_bytes * height
    if fourcc.startswith("NV"):
        pairs = plane_in(data, (*half, 2), row_bytes, start)
        return Yuv([first, pairs] if fourcc == "NV12" else [first, *cv2.split(pairs)[::-1]], *_CODING)
    chroma = [plane_in(data, half, row_bytes // 2, at) for at in (start, start + row_bytes // 2 * half[0])]
    return Yuv([first, *chroma[:: 1 if fourcc == "YU12" else -1]], *_CODING)
