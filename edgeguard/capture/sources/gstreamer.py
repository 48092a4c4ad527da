"""A `gst:` pipeline, for CSI cameras and hardware decoders."""

import ctypes
import re
from collections.abc import Iterator, Mapping
from ctypes import POINTER, byref, c_int, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeguard.camera import Camera, CameraRequest, Frame
from edgeguard.capture.sources.libgstreamer import Buffer, GError, MapInfo, gstreamer, take_message

_WAIT_NS = 250_000_000
_NO_TIME = 2**64 - 1
_STATE_NULL, _STATE_PLAYING, _STATE_CHANGE_FAILED = 1, 4, 0
_ERROR_MESSAGE, _MAP_READ, _BUFFER_CORRUPTED = 2, 1, 256
# The formats that are taken as they are, with a sample's type and the channels. The rest are converted.
_FORMATS: dict[str, tuple[Any, int]] = {
    "BGR": (np.uint8, 3),
    "BGRx": (np.uint8, 4),
    "BGRA": (np.uint8, 4),
    "GRAY8": (np.uint8, 1),
    "GRAY16_LE": (np.uint16, 1),
}
_LAST_SINK = re.compile(r"(.*!)\s*appsink\b(.*)", re.S)
_VALUE = r"""\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))"""
_NAME, _CAPS = re.compile(rf"\sname{_VALUE}"), re.compile(rf"\scaps{_VALUE}")
_SINK_NAME = "edgeguard_sink"
_NOT_NEGOTIATED = (
    "the pipeline's elements found no format in common. It must end in raw video in ordinary memory: "
    "decode JPEG or H.264, convert Bayer with bayer2rgb, and leave NVMM memory with nvvidconv"
)


def with_conversion(pipeline: str) -> tuple[str, str]:
    """The pipeline with a converter before its appsink, and that sink's name."""
    if (match := _LAST_SINK.fullmatch(pipeline)) is None:
        raise OSError("the pipeline would not start; it must end in an appsink")
    before, properties = match.groups()
    if caps := _CAPS.search(properties):
        before += f' capsfilter caps="{caps[caps.lastindex or 0]}" !'
        properties = properties.replace(caps[0], "", 1)
    if named := _NAME.search(properties):
        name = named[named.lastindex or 0]
    else:
        name, properties = _SINK_NAME, f" name={_SINK_NAME}{properties}"
    wanted = f"video/x-raw,format={{{','.join(_FORMATS)}}}"
    return f"{before} videoconvert ! {wanted} ! appsink max-buffers=1{properties}", name


class GstreamerCamera(Camera):
    def __init__(self, request: CameraRequest) -> None:
        self._description, self._sink_name = with_conversion(request.source.removeprefix("gst:"))
        self._gst, self._loop = gstreamer(), request.loop
        self.is_recording = "filesrc " in self._description
        self._settings: dict[str, Any] = {}
        self._pipeline: int | None = None
        self._sink: int | None = None
        self._bus: int | None = None
        self._lent: tuple[int, int, MapInfo] | None = None  # What is behind the frame that was last yielded.
        self._start()

    def frames(self) -> Iterator[Frame | None]:
        any_frame = False
        while True:
            self._take_back_sample()
            if sample := self._gst.gst_app_sink_try_pull_sample(self._sink, _WAIT_NS):
                any_frame = True
                pts_ns = Buffer.from_address(self._gst.gst_sample_get_buffer(sample)).pts_ns
                yield Frame(self._picture(sample), timestamp_s=None if pts_ns == _NO_TIME else pts_ns / 1e9)
            elif cause := self._error():
                raise OSError(cause)
            elif not self._gst.gst_app_sink_is_eos(self._sink):
                yield None  # A triggered camera may be silent for hours.
            elif not self.is_recording or not any_frame:
                raise OSError("it stopped giving frames")
            elif self._loop:
                self.close()
                self._start()
                any_frame = False
            else:
                return

    def settings(self) -> Mapping[str, Any]:
        return self._settings

    def close(self) -> None:
        self._take_back_sample()
        if self._pipeline:
            self._gst.gst_element_set_state(self._pipeline, _STATE_NULL)
        for each in filter(None, (self._bus, self._sink, self._pipeline)):
            self._gst.gst_object_unref(each)
        self._pipeline = self._sink = self._bus = None

    def _start(self) -> None:
        if cause := self._try_to_start():
            self.close()
            raise OSError(f"the pipeline would not start: {cause}")

    def _try_to_start(self) -> str | None:
        error = POINTER(GError)()
        self._pipeline = self._gst.gst_parse_launch(self._description.encode(), byref(error))
        if error:
            cause = take_message(error)
            return f"{cause}; {_NOT_NEGOTIATED}" if "videoconvert" in cause and "link" in cause else cause
        self._sink = self._gst.gst_bin_get_by_name(self._pipeline, self._sink_name.encode())
        self._bus = self._gst.gst_element_get_bus(self._pipeline)
        if not self._sink:
            return "it must end in an appsink"
        if self._gst.gst_element_set_state(self._pipeline, _STATE_PLAYING) == _STATE_CHANGE_FAILED:
            return self._error() or "GStreamer gave no reason"
        return None

    def _error(self) -> str | None:
        """Also throws away the other messages, which would pile up."""
        if not (message := self._gst.gst_bus_pop_filtered(self._bus, _ERROR_MESSAGE)):
            return None
        error, details = POINTER(GError)(), c_void_p()
        self._gst.gst_message_parse_error(message, byref(error), byref(details))
        is_unmatched = bool(details) and b"not-negotiated" in ctypes.string_at(details)
        self._gst.g_free(details)
        self._gst.gst_mini_object_unref(message)
        cause = take_message(error)
        return _NOT_NEGOTIATED if is_unmatched else cause

    def _picture(self, sample: int) -> NDArray[Any] | None:
        buffer, mapped = self._gst.gst_sample_get_buffer(sample), MapInfo()
        if not self._gst.gst_buffer_map(buffer, byref(mapped), _MAP_READ):
            self._gst.gst_mini_object_unref(sample)
            return None
        self._lent = sample, buffer, mapped
        if cause := self._error():
            raise OSError(cause)
        dtype, channels = _FORMATS[self._read_caps(sample)]
        width, height = self._settings["width"], self._settings["height"]
        sample_bytes = np.dtype(dtype).itemsize
        row_bytes = width * channels * sample_bytes
        row_bytes += -row_bytes % 4  # GStreamer pads each row.
        if mapped.size < row_bytes * height or Buffer.from_address(buffer).flags & _BUFFER_CORRUPTED:
            return None
        data = np.ctypeslib.as_array(mapped.data, (mapped.size,))
        strides = (row_bytes, channels * sample_bytes, sample_bytes)
        return np.ndarray((height, width, channels), dtype, data, strides=strides)

    def _read_caps(self, sample: int) -> str:
        """For every frame, since a pipeline may change its size while it runs. Gives the format."""
        caps = self._gst.gst_caps_get_structure(self._gst.gst_sample_get_caps(sample), 0)
        width, height, frames, seconds = c_int(), c_int(), c_int(), c_int()
        self._gst.gst_structure_get_int(caps, b"width", byref(width))
        self._gst.gst_structure_get_int(caps, b"height", byref(height))
        self._gst.gst_structure_get_fraction(caps, b"framerate", byref(frames), byref(seconds))
        fps = round(frames.value / seconds.value, 3) if frames.value and seconds.value else None
        self._settings = {"width": width.value, "height": height.value, "fps": fps}
        return str(self._gst.gst_structure_get_string(caps, b"format").decode())

    def _take_back_sample(self) -> None:
        if self._lent is not None:
            (sample, buffer, mapped), self._lent = self._lent, None
            self._gst.gst_buffer_unmap(buffer, byref(mapped))
            self._gst.gst_mini_object_unref(sample)
