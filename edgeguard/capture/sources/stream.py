"""RTSP, HTTP and video files, through PyAV. It reports each frame's true size, which OpenCV hides."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from edgeguard.camera import Camera, CameraRequest, Frame
from edgeguard.capture.sources.decoding import Decoder, PictureReader
from edgeguard.capture.sources.ffmpeg_log import ffmpeg_log
from edgeguard.capture.sources.orientation import UPRIGHT, Orientation, orientation_of, turn_upright
from edgeguard.capture.sources.pacing import DEFAULT_FPS, Pacer
from edgeguard.capture.sources.wholeness import MAX_FRAMES_WITHOUT_KEY, NO_KEY_FRAME
from edgeguard.pixels import Picture

_WAIT_S = 0.25
_NETWORK_TIMEOUT_S = 5.0
_SNAPSHOT_FPS = 5.0
# Titles come in any encoding, and are not used. PyAV 19 takes them all, and no longer has this argument.
_ANY_TITLE: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
# Probing would hold back the first second of frames and then hand them over in one stale burst.
_NO_PROBING = {"probesize": "32", "analyzeduration": "0", "fpsprobesize": "0"}
# Sound is left out, so that every lost packet is one of the picture's.
_RTSP_OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video", **_NO_PROBING}
# FFmpeg checks the packets' numbers only if it has a queue for them, and over TCP it has none by default.
# A camera or a relay that cannot keep up drops packets before they reach TCP.
_SHORTEST_QUEUE = {"reorder_queue_size": "2"}
# These may be recordings, or have no header, so some probing has to stay.
_NETWORK_OPTIONS = {"fpsprobesize": "0", "analyzeduration": "500000"}


class StreamCamera(Camera):
    def __init__(self, request: CameraRequest, *, paced: bool = True) -> None:
        if not isinstance(request.options.get("double_check", False), bool):
            raise ValueError("options.double_check should be true or false")
        self._request = request
        self._is_http = request.source.startswith("http")
        # A recording, on disk or behind HTTP, would otherwise arrive as fast as it can be decoded.
        self.is_recording = request.source.startswith("/")
        self._container = self._open()
        self._is_snapshot = self._is_http and self._is_one_picture() and not request.loop
        if not self.is_recording and not self._is_snapshot and self._has_an_end():
            self.is_recording = True
            self._reopen()  # The full probing finds its rate.
        if problem := self._trigger_problem():
            self.close()
            raise ValueError(problem)
        self._is_fired = threading.Event()
        rate = self._container.streams.video[0].guessed_rate
        self._fps = float(rate) if rate else None
        fps = request.fps or self._fps or DEFAULT_FPS
        self._pacer = Pacer(fps) if paced and self.is_recording else None
        self._reader = PictureReader()
        self._orientation: Orientation | None = None
        self._size: tuple[int, int] | None = None
        self._pixel_format: str | None = None

    def frames(self) -> Iterator[Frame | None]:
        if self._is_snapshot:
            yield from self._snapshots()
        while True:
            yield from self._play()
            if not self.is_recording:
                raise ConnectionError("the stream was closed")
            if not self._request.loop:
                return
            self._reopen()

    def trigger(self) -> None:
        self._is_fired.set()

    def settings(self) -> Mapping[str, Any]:
        codec = self._container.streams.video[0].codec_context
        width, height = self._size or (codec.width, codec.height)
        return {
            "width": width,
            "height": height,
            "fps": self._fps if self.is_recording else None,  # A live stream's rate is only FFmpeg's guess.
            "codec": codec.name,
            "pixel_format": self._pixel_format,
        }

    def close(self) -> None:
        self._container.close()

    def _trigger_problem(self) -> str | None:
        if self._request.software_trigger and not self._is_snapshot:
            return "software_trigger needs a snapshot URL, which gives one picture, but this is a stream"
        if self._request.triggered and not self.is_recording and self._holds_a_frame():
            return "each frame of this stream comes only when the next begins, so `triggered` cannot be used"
        return None

    def _holds_a_frame(self) -> bool:
        """FFmpeg's parsers end a frame where the next one begins."""
        is_video = not self._container.streams.video[0].codec_context.codec.intra_only
        return not self._is_snapshot and (is_video or self._container.format.name == "mjpeg")

    def _snapshots(self) -> Iterator[Frame | None]:
        """The picture that came with opening belongs to no trigger, so it is used only without one."""
        pacer = Pacer(self._request.fps or _SNAPSHOT_FPS)
        if not self._request.software_trigger:
            pacer.wait()
            yield from self._snapshot()
        while True:
            if self._request.software_trigger:
                while not self._is_fired.wait(_WAIT_S):
                    yield None
                self._is_fired.clear()
            else:
                pacer.wait()
            self._reopen()
            yield from self._snapshot()

    def _snapshot(self) -> Iterator[Frame]:
        frame = None
        try:
            for frame in self._decode(is_joining=False):
                yield frame
        except OSError:  # FFmpeg calls it an error when an answer with no stated length ends.
            if frame is None:
                raise

    def _play(self) -> Iterator[Frame]:
        any_whole = False
        try:
            for frame in self._decode(is_joining=not self.is_recording):
                any_whole |= frame.image is not None
                yield frame
        except OSError as error:
            if any_whole or not (self.is_recording and self._is_http):
                raise
            raise OSError(
                f"{error.strerror}; this file may need a server that takes range requests"
            ) from None
        if self.is_recording and not any_whole:
            raise ValueError("it holds no frame that can be decoded")

    def _decode(self, *, is_joining: bool) -> Iterator[Frame]:
        decoder = Decoder(self._container, is_joining=is_joining, double_check=self._double_checks())
        # Over HTTP, FFmpeg makes the timestamps up from a guessed rate.
        has_clock = self._request.source.startswith("rtsp")
        is_held = has_clock and self._holds_a_frame()
        for picture, lost_before, timestamp_s in decoder.frames():
            if self._pacer is not None:
                self._pacer.wait()
            if picture is not None:
                yield Frame(
                    self._image(picture),
                    predicted=not picture.key_frame,
                    lost_before=lost_before,
                    timestamp_s=timestamp_s if has_clock else None,
                    age_s=decoder.held_s if is_held else None,
                )
            elif self.is_recording or decoder.frames_since_key < MAX_FRAMES_WITHOUT_KEY:
                yield Frame(None, lost_before=lost_before)
            else:
                raise ConnectionError(NO_KEY_FRAME)

    def _double_checks(self) -> bool:
        return bool(self._request.options.get("double_check", True))

    def _image(self, picture: av.VideoFrame) -> Picture:
        # Only the first picture is asked, since damage later on can look like a rotation tag.
        self._orientation = self._orientation or orientation_of(picture) or UPRIGHT
        image = self._reader.read(picture)
        if self._orientation != UPRIGHT:
            image = turn_upright(np.asarray(image), self._orientation)
        self._size, self._pixel_format = (image.shape[1], image.shape[0]), picture.format.name
        return image

    def _reopen(self) -> None:
        self._container.close()
        self._container = self._open()

    def _open(self) -> InputContainer:
        log = ffmpeg_log()
        log.take()
        try:
            container = self._open_as(None)
        except av.FFmpegError as error:
            if self._is_http and isinstance(error, av.InvalidDataError) and (bare := self._open_bare_jpegs()):
                return bare
            from edgeguard.capture.sources.refusals import true_cause  # It loads the TLS library.

            if cause := true_cause(self._request.source, error, log.take()):
                raise OSError(cause) from None
            raise
        if not container.streams.video or container.streams.video[0].codec_context is None:
            container.close()
            raise ValueError("it holds no video")
        return container

    def _open_bare_jpegs(self) -> InputContainer | None:
        """Some cameras send MJPEG with missing or wrong boundaries. The pictures can be found without."""
        container = self._open_as("mjpeg")
        if container.streams.video[0].codec_context.width:
            return container
        container.close()
        return None

    def _open_as(self, format_name: str | None) -> InputContainer:
        container: InputContainer = av.open(
            self._request.source,
            "r",
            format=format_name,
            options=self._options(),
            timeout=(_NETWORK_TIMEOUT_S, None),  # The supervisor judges any silence after opening.
            **_ANY_TITLE,
        )
        return container

    def _options(self) -> dict[str, str]:
        asked = {
            key: str(int(value) if isinstance(value, bool) else value)
            for key, value in self._request.options.items()
            if key != "double_check"
        }
        if not self._request.source.startswith("rtsp"):
            return asked if self.is_recording else _NETWORK_OPTIONS | asked
        has_queue = "udp" in asked.get("rtsp_transport", "") and asked.get("max_delay") != "0"
        return _RTSP_OPTIONS | ({} if has_queue else _SHORTEST_QUEUE) | asked

    def _is_one_picture(self) -> bool:
        name = self._container.format.name
        return name in ("image2", "image2pipe") or name.endswith("_pipe")

    def _has_an_end(self) -> bool:
        container = self._container
        is_download = self._is_http and container.format.name == "mpegts"
        return bool(container.duration) or (is_download and (container.size or 0) > 0)
