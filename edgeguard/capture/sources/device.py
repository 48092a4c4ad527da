"""V4L2 devices and GStreamer pipelines, through OpenCV."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import cv2

from edgeguard.camera import Camera, CameraRequest, Frame

_SETTINGS = {"width": cv2.CAP_PROP_FRAME_WIDTH, "height": cv2.CAP_PROP_FRAME_HEIGHT, "fps": cv2.CAP_PROP_FPS}


class _OpenCvCamera(Camera):
    _capture: cv2.VideoCapture

    def frames(self) -> Iterator[Frame]:
        image = None
        while True:
            arrived, image = self._capture.read(image)
            if arrived:
                yield Frame(image)
            elif not self._only_timed_out():
                raise OSError("it stopped giving frames")

    def _only_timed_out(self) -> bool:
        return False

    def settings(self) -> Mapping[str, Any]:
        """What the driver claims. The pin is checked on the frames, which may disagree."""
        return {name: self._capture.get(key) or None for name, key in _SETTINGS.items()}

    def close(self) -> None:
        self._capture.release()


class V4l2Camera(_OpenCvCamera):
    def __init__(self, request: CameraRequest) -> None:
        self._request = request
        # OpenCV gives no reason for a failure, and the reason is mostly here.
        os.close(os.open(request.source, os.O_RDWR | os.O_NONBLOCK))
        self._fourcc = str(request.options.get("fourcc", "")).upper()
        if len(self._fourcc) not in (0, 4):
            raise ValueError('options.fourcc should be four letters, such as "MJPG"')
        self._capture = cv2.VideoCapture(os.path.realpath(request.source), cv2.CAP_V4L2)
        if not self._capture.isOpened():
            raise OSError("it is busy, or is not a capture device")
        self.restore({"width": request.width, "height": request.height, "fps": request.fps})

    def restore(self, settings: Mapping[str, Any]) -> bool:
        # In this order: the format limits the sizes, and the size limits the rates.
        if self._fourcc:
            self._capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*self._fourcc))
        for name, key in _SETTINGS.items():
            if settings.get(name):
                self._capture.set(key, settings[name])
        return True

    def _only_timed_out(self) -> bool:
        """OpenCV gives up after ten silent seconds. An unplugged device no longer answers for its rate."""
        return self._request.triggered and self._capture.get(cv2.CAP_PROP_FPS) > 0


class GstreamerCamera(_OpenCvCamera):
    def __init__(self, request: CameraRequest) -> None:
        if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise OSError("this OpenCV has no GStreamer; use the system's build in place of the PyPI wheel")
        self._capture = cv2.VideoCapture(request.source.removeprefix("gst:"), cv2.CAP_GSTREAMER)
        if not self._capture.isOpened():
            raise OSError("the pipeline would not start; it must end in an appsink")
