"""RTSP, HTTP and video files, through PyAV. It reports each frame's true size, which OpenCV hides."""

from collections.abc import Iterator, Mapping
from typing import Any

import av
import av.filter
from numpy.typing import NDArray

from edgeguard.camera import Camera, CameraRequest, Frame
from edgeguard.capture.sources.pacing import DEFAULT_FPS, Pacer

_NETWORK_TIMEOUT_S = 5.0
# Probing would hold back the first second of frames and then hand them over in one stale burst.
_RTSP_OPTIONS = {"rtsp_transport": "tcp", "probesize": "32", "analyzeduration": "0", "fpsprobesize": "0"}
# These may be recordings, or have no header, so some probing has to stay.
_NETWORK_OPTIONS = {"fpsprobesize": "0", "analyzeduration": "500000"}
_MONO_FORMATS = ("gray", "gray16le", "gray16be")


class _BgrConverter:
    """A filter graph takes its output from a pool, where `to_ndarray(format=...)` allocates each time."""

    def __init__(self) -> None:
        self._made_for: tuple[object, ...] = ()
        self._graph = av.filter.Graph()

    def convert(self, frame: av.VideoFrame) -> NDArray[Any]:
        if frame.format.name in _MONO_FORMATS:
            return frame.to_ndarray()
        kind = (frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range)
        if kind != self._made_for:
            self._made_for, self._graph = kind, _bgr_graph(frame)
        self._graph.vpush(frame)
        return self._graph.vpull().to_ndarray()


def _bgr_graph(frame: av.VideoFrame) -> av.filter.Graph:
    graph = av.filter.Graph()
    source = (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000"
        f":colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
    )
    graph.link_nodes(
        graph.add("buffer", source),
        graph.add("scale", "flags=bilinear:threads=1"),
        graph.add("format", "bgr24"),
        graph.add("buffersink"),
    ).configure()
    return graph


class StreamCamera(Camera):
    def __init__(self, request: CameraRequest, *, paced: bool = True) -> None:
        self._request = request
        # A recording, on disk or behind HTTP, would otherwise arrive as fast as it can be decoded.
        self.is_recording = request.source.startswith("/")
        self._open()
        if not self.is_recording and self._has_an_end():
            self.is_recording = True
            self._container.close()
            self._open()  # with the full probing that finds its rate
        rate = self._container.streams.video[0].guessed_rate
        self._fps = float(rate) if rate else None
        fps = request.fps or self._fps or DEFAULT_FPS
        self._pacer = Pacer(fps) if paced and self.is_recording else None
        self._converter = _BgrConverter()
        self._pixel_format: str | None = None

    def _open(self) -> None:
        request = self._request
        options = _NETWORK_OPTIONS if not self.is_recording else {}
        if request.source.startswith("rtsp"):
            options = _RTSP_OPTIONS
        self._container = av.open(
            request.source,
            options={**options, **{key: str(value) for key, value in request.options.items()}},
            timeout=(_NETWORK_TIMEOUT_S, None),  # silence after that is the supervisor's to judge
        )
        if not self._container.streams.video:
            self._container.close()
            raise ValueError("it holds no video")

    def _has_an_end(self) -> bool:
        container = self._container
        is_download = self._request.source.startswith("http") and container.format.name == "mpegts"
        return bool(container.duration) or (is_download and (container.size or 0) > 0)

    def frames(self) -> Iterator[Frame]:
        while True:
            any_decoded = False
            try:
                for frame in self._decode():
                    any_decoded = True
                    if self._pacer is not None:
                        self._pacer.wait()
                    yield frame
            except OSError as error:
                if any_decoded or not (self.is_recording and self._request.source.startswith("http")):
                    raise
                raise OSError(
                    f"{error.strerror}; this file may need a server that takes range requests"
                ) from None
            if not self.is_recording:
                raise ConnectionError("the stream was closed")
            if not any_decoded:
                raise ValueError("it holds no frame that can be decoded")
            if not self._request.loop:
                return
            self._container.close()
            self._open()

    def _decode(self) -> Iterator[Frame]:
        stream = self._container.streams.video[0]
        started = False  # before the first key frame, damage is ordinary
        for packet in self._container.demux(stream):
            try:
                decoded = stream.decode(packet)
            except av.InvalidDataError:
                if started:
                    yield Frame(None)
                continue
            for frame in decoded:
                if not frame.is_corrupt:
                    started, self._pixel_format = True, frame.format.name
                    yield Frame(self._converter.convert(frame), predicted=not frame.key_frame)
                elif started:  # the decoder has painted over what was lost, defects included
                    yield Frame(None)

    def settings(self) -> Mapping[str, Any]:
        codec = self._container.streams.video[0].codec_context
        return {
            "width": codec.width,
            "height": codec.height,
            "fps": self._fps if self.is_recording else None,  # of a live stream it is FFmpeg's guess
            "codec": codec.name,
            "pixel_format": self._pixel_format,
        }

    def close(self) -> None:
        self._container.close()
