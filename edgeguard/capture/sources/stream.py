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
_MONO_FORMATS = ("gray", "gray16le")


class _BgrConverter:
    """A filter graph takes its output from a pool, where `to_ndarray(format=...)` allocates each time."""

    def __init__(self) -> None:
        self._made_for: tuple[object, ...] = ()
        self._graph = av.filter.Graph()

    def convert(self, frame: av.VideoFrame) -> NDArray[Any]:
        if frame.format.name in _MONO_FORMATS:
            return frame.to_ndarray()
        if (kind := (frame.width, frame.height, frame.format.name)) != self._made_for:
            self._made_for, self._graph = kind, _bgr_graph(frame)
        self._graph.vpush(frame)
        return self._graph.vpull().to_ndarray()


def _bgr_graph(frame: av.VideoFrame) -> av.filter.Graph:
    graph = av.filter.Graph()
    source = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000"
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
        self._is_file = request.source.startswith("/")
        self._open()
        rate = self._container.streams.video[0].guessed_rate
        self._fps = float(rate) if rate else None
        # A recording, on disk or behind HTTP, would otherwise arrive as fast as it can be decoded.
        self.is_recording = self._is_file or bool(self._container.duration)
        fps = request.fps or self._fps or DEFAULT_FPS
        self._pacer = Pacer(fps) if paced and self.is_recording else None
        self._converter = _BgrConverter()

    def _open(self) -> None:
        request = self._request
        options = _RTSP_OPTIONS if request.source.startswith("rtsp") else {}
        self._container = av.open(
            request.source,
            options={**options, **{key: str(value) for key, value in request.options.items()}},
            timeout=(_NETWORK_TIMEOUT_S, None),  # silence after that is the supervisor's to judge
        )
        if not self._container.streams.video:
            self._container.close()
            raise ValueError("it holds no video")

    def frames(self) -> Iterator[Frame]:
        while True:
            count = 0
            for image in self._decode():
                count += 1
                if self._pacer is not None:
                    self._pacer.wait()
                yield Frame(image)
            if not self.is_recording:
                raise ConnectionError("the stream was closed")
            if count == 0:
                raise ValueError("it holds no frame that can be decoded")
            if not self._request.loop:
                return
            self._container.close()
            self._open()

    def _decode(self) -> Iterator[NDArray[Any] | None]:
        stream = self._container.streams.video[0]
        started = False
        for packet in self._container.demux(stream):
            try:
                decoded = stream.decode(packet)
            except av.InvalidDataError:
                if started:  # before the first key frame this is ordinary
                    yield None
                continue
            for frame in decoded:
                started = True
                yield self._converter.convert(frame)

    def settings(self) -> Mapping[str, Any]:
        codec = self._container.streams.video[0].codec_context
        return {"width": codec.width, "height": codec.height, "fps": self._fps, "codec": codec.name}

    def close(self) -> None:
        self._container.close()
