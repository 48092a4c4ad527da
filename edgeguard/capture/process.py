"""The capture process: owns one camera, checks each frame against the pin, and writes it to the ring."""

import heapq
import operator
import select
import signal
import sys
import threading
import time
from contextlib import closing

from edgeguard.camera import Camera, Frame
from edgeguard.capture.fitting import Fitter, is_same_view, size_of
from edgeguard.capture.restoring import Restorer
from edgeguard.capture.sources import opener_for
from edgeguard.wire import (
    HEARTBEAT_S,
    CameraOpened,
    CameraOpening,
    CameraTrouble,
    Captured,
    Heartbeat,
    OpenCamera,
    Parent,
)

_FIRST_RETRY_S = 0.1
_LONGEST_RETRY_S = 1.0
_BRIGHTNESS_EVERY_S = 0.5
_MAX_NAME_CHARACTERS = 255


class Capture:
    def __init__(self, parent: Parent, order: OpenCamera) -> None:
        self._parent = parent
        self._order = order
        self._pinned = (order.ring.width, order.ring.height)
        self._pictures = order.ring.map(writable=True)
        # Lowest first, so that a camera which keeps up touches only two or three slots' memory.
        self._free = sorted(order.free_slots)
        self._inbox = select.poll()
        self._inbox.register(parent, select.POLLIN)
        self._fitter = Fitter(order.bit_depth)
        self._restorer = Restorer(order, parent.send) if order.on_drift == "restore" else None
        self._retry_s = _FIRST_RETRY_S
        self._brightness_due_s = 0.0
        self._cpu_s = time.process_time()

    def run(self) -> None:
        """Returns when the source has ended for good."""
        while True:
            self._parent.send(CameraOpening())
            try:
                with closing(opener_for(self._order.request.source)(self._order.request)) as camera:
                    self._stream(camera)
            except Exception as error:
                detail = getattr(error, "strerror", None) or str(error) or type(error).__name__
                self._parent.send(CameraTrouble("unreachable", detail[:500]))
                time.sleep(self._retry_s)
                self._retry_s = min(2 * self._retry_s, _LONGEST_RETRY_S)
            else:
                self._parent.send(CameraTrouble("ended", "it has no more frames"))
                return

    def _stream(self, camera: Camera) -> None:
        self._parent.send(CameraOpened(camera.can_wait))
        for frame in camera.frames():
            self._retry_s = _FIRST_RETRY_S
            captured = self._take(frame)
            self._parent.send(captured)
            if self._restorer is not None and captured.size not in (None, self._pinned):
                self._restorer.off_pin(camera, captured.captured_s)
            while camera.can_wait and len(self._free) < self._order.ring.slots:
                heapq.heappush(self._free, self._parent.receive().slot)

    def _take(self, frame: Frame) -> Captured:
        now_s, size = time.monotonic(), size_of(frame.image)
        frame_id = None if frame.frame_id is None else operator.index(frame.frame_id)
        name = None if frame.name is None else str(frame.name)[:_MAX_NAME_CHARACTERS]
        if frame.image is None or size is None:
            return Captured(now_s, None, "unreadable", None, frame_id, name)
        if size != self._pinned and (self._order.on_drift == "stop" or not is_same_view(size, self._pinned)):
            return Captured(now_s, None, "off_pin", size, frame_id, name)
        while self._inbox.poll(0):
            heapq.heappush(self._free, self._parent.receive().slot)
        if not self._free:
            return Captured(now_s, None, "overload", size, frame_id, name)
        picture = self._pictures[self._free[0]]
        self._fitter.fit(frame.image, picture)
        brightness = None
        if now_s >= self._brightness_due_s:
            self._brightness_due_s = now_s + _BRIGHTNESS_EVERY_S
            brightness = float(picture[::16, ::16].mean())
        # CPU time, since waiting for a frame cannot be told from decoding it.
        last_cpu_s, self._cpu_s = self._cpu_s, time.process_time()
        decode_ms = (self._cpu_s - last_cpu_s) * 1000
        return Captured(now_s, heapq.heappop(self._free), None, size, frame_id, name, brightness, decode_ms)


def _beat(parent: Parent) -> None:
    """A triggered camera may be silent for hours, so its process shows in this way that it lives."""
    while True:
        time.sleep(HEARTBEAT_S)
        parent.send(Heartbeat())


if __name__ == "__main__":
    _parent = Parent()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the camera is closed properly
    threading.Thread(target=_beat, args=[_parent], daemon=True).start()
    Capture(_parent, _parent.receive()).run()
