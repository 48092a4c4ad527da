"""Finds H.265 frames that were cut short, which FFmpeg finishes from nothing without a complaint.

A second decoder gets the same stream with junk after each slice. A whole slice ends before the junk, so
both decoders give the same picture. A slice that was cut short runs into it, and the pictures differ.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext
from av.video.plane import VideoPlane
from numpy.typing import NDArray

from edgeguard.capture.sources.headers import h265_length_bytes, is_h265_slice, units

# It holds no zero, so it cannot form a start code.
_JUNK = bytes(range(255, 127, -5))
_MAX_PICTURES = 16


class DoubleCheck:
    def __init__(self, extradata: bytes, options: Mapping[str, str]) -> None:
        self._decoder: VideoCodecContext = av.CodecContext.create("hevc", "r")
        self._decoder.extradata, self._decoder.options = extradata or None, dict(options)
        self._length_bytes = h265_length_bytes(extradata)
        self._pictures: dict[int | None, av.VideoFrame] = {}

    def decode(self, data: bytes, pts: int) -> None:
        """Give it each packet that the first decoder gets. An empty one ends the stream."""
        packet: Any = None
        if data:
            packet = av.Packet(b"".join(map(self._framed, filter(None, units(data, self._length_bytes)))))
            packet.pts = pts
        with suppress(av.FFmpegError):  # The picture is then missing, which `agrees` notices.
            self._pictures |= {picture.pts: picture for picture in self._decoder.decode(packet)}
        for old in list(self._pictures)[:-_MAX_PICTURES]:
            del self._pictures[old]

    def agrees(self, picture: av.VideoFrame) -> bool:
        other = self._pictures.pop(picture.pts, None)
        if other is None or other.format.name != picture.format.name:
            return False
        sample_bytes = 1 if picture.format.components[0].bits <= 8 else 2
        return all(
            np.array_equal(_samples(ours, sample_bytes), _samples(theirs, sample_bytes))
            for ours, theirs in zip(picture.planes, other.planes, strict=True)
        )

    def _framed(self, unit: bytes) -> bytes:
        if is_h265_slice(unit):
            unit = unit.rstrip(b"\0") + _JUNK
        if self._length_bytes is None:
            return b"\0\0\1" + unit
        return (len(unit) % (1 << 8 * self._length_bytes)).to_bytes(self._length_bytes, "big") + unit


def _samples(plane: VideoPlane, sample_bytes: int) -> NDArray[np.uint8]:
    """Without the padding of its rows, which holds anything."""
    shape = plane.height, plane.width * sample_bytes
    return np.ndarray(shape, np.uint8, memoryview(plane), strides=(plane.line_size, 1))
