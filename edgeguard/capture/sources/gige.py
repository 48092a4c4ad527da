"""A camera plug-in for GigE Vision, on Aravis: `plugin:edgeguard.capture.sources.gige:GigeCamera`."""

import ctypes
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from edgeguard import pixels
from edgeguard.camera import Camera, CameraRequest, Frame
from edgeguard.capture.fitting import top_byte
from edgeguard.capture.pins import is_same_value
from edgeguard.capture.sources.aravis import SOCKET_BUFFER_BYTES, call
from edgeguard.errors import UserError

_BUFFERS = 8
_WAIT_US = 250_000
_SUCCESS = 0
# Each feature's kind and the switch that makes it automatic, in the order in which they have to be set.
# The "Abs" and "Raw" names are those of older cameras.
_CONTROLS = {
    "ExposureAuto": ("string", None),
    "GainAuto": ("string", None),
    "BalanceWhiteAuto": ("string", None),
    "ExposureTime": ("float", "ExposureAuto"),
    "ExposureTimeAbs": ("float", "ExposureAuto"),
    "Gain": ("float", "GainAuto"),
    "GainRaw": ("integer", "GainAuto"),
    "Gamma": ("float", None),
    "TriggerSelector": ("string", None),
    "TriggerSource": ("string", None),
    "TriggerActivation": ("string", None),
    "TriggerDelay": ("float", None),
    "TriggerDelayAbs": ("float", None),
    "TriggerMode": ("string", None),
    # The selected line may drive a strobe.
    "LineSelector": ("string", None),
    "LineMode": ("string", None),
    "LineSource": ("string", None),
    "LineInverter": ("boolean", None),
    "StrobeEnabled": ("boolean", None),
    "ReverseX": ("boolean", None),
    "ReverseY": ("boolean", None),
    "BinningHorizontal": ("integer", None),
    "BinningVertical": ("integer", None),
    "OffsetX": ("integer", None),
    "OffsetY": ("integer", None),
}
# A sample's type, and the channels.
_FORMATS: dict[str, tuple[Any, int]] = {
    **dict.fromkeys(("Mono8", "BayerRG8", "BayerBG8", "BayerGR8", "BayerGB8"), (np.uint8, 1)),
    **{f"Mono{bits}": (np.uint16, 1) for bits in (10, 12, 14, 16)},
    **dict.fromkeys(("BGR8", "BGR8Packed", "RGB8", "RGB8Packed"), (np.uint8, 3)),
}
# Mono16 is left out, since many cameras fill only its low bits.
_STATED_BITS = {f"Mono{bits}": bits for bits in (10, 12, 14)}
_BAYER = {"RG": pixels.BAYER_RG, "BG": pixels.BAYER_BG, "GR": pixels.BAYER_GR, "GB": pixels.BAYER_GB}


class GigeCamera(Camera):
    crops = has_threadsafe_settings = True

    def __init__(self, request: CameraRequest) -> None:
        options, self._request = dict(request.options), request
        address, self._asked_format = options.pop("address", None), options.pop("pixel_format", None)
        self._features: dict[str, Any] = dict(options.pop("features", {}))
        if not isinstance(address, str) or options:
            raise UserError(
                "set options.address to its IP address or device id; "
                "the only other options are pixel_format and features"
            )
        # What the camera made of each of those values, since it rounds them to its own steps.
        self._rounded: dict[str, Any] = {}
        self._stream: int | None = None
        self._lent: int | None = None  # The buffer behind the frame that was last yielded.
        self._asking = threading.Lock()  # Aravis's features are not thread-safe.
        self._silence: OSError | None = None
        self._camera = call("arv_camera_new", address)
        try:
            self._gige_device = self._ask("get_device") if self._ask("is_gv_device") else None
            self._require_control("another program controls it")
            self._controls = {
                name: each for name, each in _CONTROLS.items() if self._ask("is_feature_available", name)
            }
            self._controls |= {name: (self._kind_of(name), None) for name in self._features}
            self._start({"width": request.width, "height": request.height, "fps": request.fps})
        except Exception:
            self.close()
            raise

    def frames(self) -> Iterator[Frame | None]:
        while self._stream is not None:
            self._take_back_buffer()
            self._lent = call("arv_stream_timeout_pop_buffer", self._stream, _WAIT_US)
            if self._lent is not None:
                yield self._frame(self._lent)
                continue
            if self._silence is not None:
                raise self._silence
            # After its heartbeat time-out a camera sends nothing more, but it still answers reads.
            self._require_control("it dropped the connection, because it heard no heartbeat in time")
            yield None
        raise OSError("it did not restart with its locked settings")

    def trigger(self) -> None:
        self._ask("software_trigger")

    def settings(self) -> Mapping[str, Any]:
        try:
            width = self._ask("get_integer", "Width")
        except OSError as error:  # It has gone.
            self._silence = error
            raise
        self._silence = None
        controls: dict[str, Any] = {}
        for name, (_, switch) in self._controls.items():
            if switch is None or controls.get(switch, "Off") == "Off":
                with suppress(OSError):  # A listed feature may not be readable in this mode.
                    value = self._read(name)
                    controls[name] = self._features[name] if value == self._rounded.get(name) else value
        return {
            "width": width,
            "height": self._ask("get_integer", "Height"),
            "fps": None if self._request.triggered else self._ask("get_frame_rate"),
            "pixel_format": self._ask("get_string", "PixelFormat"),
            "controls": controls,
        }

    def restore(self, settings: Mapping[str, Any]) -> bool:
        """With the stream stopped, since a camera locks its geometry while it sends."""
        self._stop()
        try:
            wanted = settings.get("controls", {})
            for name in filter(wanted.__contains__, self._controls):
                self._write(name, wanted[name])
        finally:
            self._start(settings)
        return True

    def close(self) -> None:
        with suppress(OSError):
            self._stop()
        call("g_object_unref", self._camera)

    def _require_control(self, or_else: str) -> None:
        if self._gige_device is not None and not call("arv_gv_device_is_controller", self._gige_device):
            raise OSError(or_else)

    def _kind_of(self, name: str) -> str:
        value = self._features[name]
        kinds = {bool: ["boolean"], str: ["string"], int: ["float", "integer"], float: ["float"]}
        for kind in kinds.get(type(value), []):
            with suppress(OSError):
                self._ask(f"get_{kind}", name)
                return kind
        raise UserError(f"options.features: it has no feature {name} that takes {value!r}")

    def _read(self, name: str) -> Any:
        value = self._ask(f"get_{(kind := self._controls[name][0])}", name)
        return bool(value) if kind == "boolean" else value

    def _write(self, name: str, value: Any) -> None:
        try:
            if not is_same_value(value, self._read(name)):
                self._ask(f"set_{self._controls[name][0]}", name, value)
        except OSError as error:
            raise OSError(f"{name} cannot be set to {value!r}: {error}") from None

    def _start(self, mode: Mapping[str, Any]) -> None:
        if pixel_format := self._asked_format or mode.get("pixel_format"):
            self._ask("set_string", "PixelFormat", pixel_format)
        for name, value in self._features.items():
            with suppress(OSError):  # Binning has to come before the size, and an offset after it.
                self._write(name, value)
        with suppress(OSError):  # If it refuses a size or rate, the frames will show that.
            if mode["width"]:
                self._ask("set_integer", "Width", mode["width"])
                self._ask("set_integer", "Height", mode["height"])
            if mode.get("fps") and not self._request.triggered:  # Setting a rate turns the trigger off.
                self._ask("set_frame_rate", float(mode["fps"]))
        if self._request.triggered:
            self._set_trigger()
        for name, value in self._features.items():
            self._write(name, value)
            self._rounded[name] = self._read(name)
        self._format = self._ask("get_string", "PixelFormat")
        if self._format not in _FORMATS:
            raise UserError(
                f"it sends {self._format}; set options.pixel_format to one of {', '.join(_FORMATS)}"
            )
        self._ask("set_string", "AcquisitionMode", "Continuous")
        self._stream, payload_bytes = self._ask("create_stream", None, None), self._ask("get_payload")
        if self._gige_device is not None:  # A USB3 Vision camera has no socket.
            call("g_object_set", self._stream, "socket-buffer-size", SOCKET_BUFFER_BYTES, None)
        # By buffer: the id of the frame that it held last.
        self._ids = {call("arv_buffer_new_allocate", payload_bytes): 0 for _ in range(_BUFFERS)}
        self._last_id: int | None = None
        for buffer in self._ids:
            call("arv_stream_push_buffer", self._stream, buffer)
        self._ask("start_acquisition")

    def _set_trigger(self) -> None:
        """The line and the edge stay as the camera has them, unless the config names others."""
        with suppress(OSError):  # Some cameras have only another selector, which Aravis then finds.
            self._ask("set_string", "TriggerSelector", "FrameStart")
        source = "Software"
        if not self._request.software_trigger:
            source = self._features.get("TriggerSource") or self._ask("get_string", "TriggerSource")
            if source == "Software":
                raise UserError(
                    "its trigger source is Software, so nothing would fire it. Set software_trigger = true, "
                    'or name its wire, as in options.features = { TriggerSource = "Line1" }'
                )
        edge = None
        with suppress(OSError):
            edge = self._ask("get_string", "TriggerActivation")
        self._ask("set_trigger", source)  # This chooses the rising edge.
        if edge is not None and source != "Software":
            self._write("TriggerActivation", edge)

    def _stop(self) -> None:
        if self._stream is not None:
            self._take_back_buffer()
            try:
                self._ask("stop_acquisition")
            finally:
                call("g_object_unref", self._stream)
                self._stream = None

    def _take_back_buffer(self) -> None:
        if self._lent is not None:
            call("arv_stream_push_buffer", self._stream, self._lent)
            self._lent = None

    def _frame(self, buffer: int) -> Frame:
        old_id, self._ids[buffer] = self._ids[buffer], (frame_id := call("arv_buffer_get_frame_id", buffer))
        if call("arv_buffer_get_status", buffer) == _SUCCESS:
            self._last_id, timestamp_s = frame_id, call("arv_buffer_get_timestamp", buffer) / 1e9
            return Frame(self._picture(buffer), frame_id, timestamp_s=timestamp_s)
        # If its first packet was lost, the buffer still has an older frame's id and timestamp.
        if frame_id == old_id:
            frame_id = None if self._last_id is None else self._last_id + 1
        self._last_id = frame_id
        return Frame(None, frame_id)

    def _picture(self, buffer: int) -> pixels.Picture | None:
        dtype, channels = _FORMATS[self._format]
        height, width = (call(f"arv_buffer_get_image_{side}", buffer) for side in ("height", "width"))
        size = ctypes.c_size_t()
        data = call("arv_buffer_get_data", buffer, ctypes.byref(size))
        if size.value < height * width * channels * np.dtype(dtype).itemsize:
            return None
        picture = np.ndarray((height, width, channels), dtype, np.ctypeslib.as_array(data, (size.value,)))
        if self._format.startswith("Bayer"):
            return pixels.Bayer([picture[:, :, 0]], _BAYER[self._format[5:7]])
        if self._format.startswith("RGB"):
            return cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
        return top_byte(picture, _STATED_BITS[self._format]) if self._format in _STATED_BITS else picture

    def _ask(self, what: str, *arguments: Any) -> Any:
        with self._asking:
            return call(f"arv_camera_{what}", self._camera, *arguments)
