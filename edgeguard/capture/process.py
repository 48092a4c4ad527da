"""The capture process: owns one camera, checks each frame against the pin, and writes it to the ring."""

import heapq
import operator
import select
import signal
import sys
import threading
import time
from contextlib import closing, suppress
from typing import Any

from edgeguard.camera import Camera, Frame
from edgeguard.capture.fitting import Fitter, is_same_view, size_of
from edgeguard.capture.picture import PictureCheck
from edgeguard.capture.pins import setting_differences, tidy
from edgeguard.capture.rate import RateMeter
from edgeguard.capture.sources import cause_of, open_camera, opener_for
from edgeguard.ipc import camera_messages as messages
from edgeguard.ipc.camera_messages import Captured, RestoreTried
from edgeguard.ipc.parent import HEARTBEAT_S, Heartbeat, Parent

_FIRST_RETRY_S = 0.1
_LONGEST_RETRY_S = 1.0
_STABLE_AFTER_S = 5.0
_SETTINGS_EVERY_S = 0.5
_BRIGHTNESS_EVERY_S = 0.5
_MAX_NAME_CHARACTERS = 255


class Capture:
    def __init__(self, parent: Parent, order: messages.OpenCamera) -> None:
        self._parent = parent
        self._order = order
        self._pins = order.pins
        self._pinned_size = (order.ring.width, order.ring.height)
        self._pictures = order.ring.map(writable=True)
        # Lowest first, so that a camera which keeps up touches only two or three slots' memory.
        self._free = sorted(order.free_slots)
        self._inbox = select.poll()
        self._inbox.register(parent, select.POLLIN)
        self._asked: messages.RestorePins | messages.Reconnect | None = None
        self._fitter = Fitter(order.bit_depth)
        self._picture_check = PictureCheck(order.picture_limits, was_black=order.was_black)
        self._rate: RateMeter | None = None
        self._settings: dict[str, Any] | None = None
        self._settings_due_s = self._brightness_due_s = 0.0
        self._cpu_s = time.process_time()

    def run(self) -> None:
        """Returns when the source has ended for good."""
        retry_s = _FIRST_RETRY_S
        while True:
            self._parent.send(messages.CameraOpening())
            began_s = time.monotonic()
            self._read_inbox()
            if isinstance(self._asked, messages.Reconnect):
                self._asked = None
            try:
                with closing(open_camera(self._order.request)) as camera:
                    if self._stream(camera):
                        self._parent.send(messages.CameraTrouble("ended", "it has no more frames"))
                        return
            except Exception as error:
                self._parent.send(messages.CameraTrouble("unreachable", cause_of(error)))
                was_stable = time.monotonic() - began_s > _STABLE_AFTER_S
                retry_s = _FIRST_RETRY_S if was_stable else min(2 * retry_s, _LONGEST_RETRY_S)
                time.sleep(retry_s)

    def _stream(self, camera: Camera) -> bool:
        """True when it has ended; False when it is to be opened again."""
        self._opened(camera)
        for frame in camera.frames():
            now_s = time.monotonic()
            self._read_inbox()
            if now_s >= self._settings_due_s:
                self._settings_due_s = now_s + _SETTINGS_EVERY_S
                self._read_settings(camera)
            if frame is not None:
                self._parent.send(self._take(camera, frame, now_s)._replace(lost_before=frame.lost_before))
                if self._rate is not None and (rate := self._rate.frame(now_s)):
                    self._parent.send(rate)
            while camera.can_wait and len(self._free) < self._order.ring.slots:
                self._hear(self._parent.receive())
            asked, self._asked = self._asked, None
            if isinstance(asked, messages.Reconnect):
                return False
            if asked is not None:
                self._restore(camera)
        return True

    def _opened(self, camera: Camera) -> None:
        triggered = self._order.request.triggered or camera.can_wait
        self._picture_check.source_is(recording=camera.is_recording, triggered=triggered)
        self._rate = None if triggered or camera.is_recording else RateMeter()
        self._parent.send(messages.CameraOpened(camera.can_wait, camera.is_recording))
        self._settings_due_s = 0.0  # again with the first frame, when a stream knows more
        if triggered:
            self._read_settings(camera)

    def _read_settings(self, camera: Camera) -> None:
        try:
            settings = tidy(camera.settings())
        except Exception as error:  # no reason to stop taking frames
            print(f"its settings cannot be read: {cause_of(error)}")
            self._settings_due_s = time.monotonic() + 10
            return
        if settings != self._settings:
            self._settings = settings
            self._parent.send(messages.SettingsSeen(settings))

    def _restore(self, camera: Camera) -> None:
        self._parent.send(messages.CameraOpening())  # a change of mode may take as long as opening does
        try:
            if camera.restore(self._pins):
                tried = RestoreTried("accepted", "the camera took the settings")
            else:
                tried = RestoreTried("impossible", "this camera cannot be set")
        except Exception as error:  # nor is a refusal
            tried = RestoreTried("failed", f"the camera refused: {cause_of(error)}")
        self._opened(camera)
        self._parent.send(tried)

    def _take(self, camera: Camera, frame: Frame, now_s: float) -> Captured:
        size = size_of(frame.image)
        frame_id = None if frame.frame_id is None else operator.index(frame.frame_id)
        name = None if frame.name is None else str(frame.name)[:_MAX_NAME_CHARACTERS]
        if frame.image is None or size is None:
            return Captured(now_s, None, "unreadable", None, frame_id, name)
        if self._refuses(camera, size):
            return Captured(now_s, None, "off_pin", size, frame_id, name)
        if not self._free:
            return Captured(now_s, None, "overload", size, frame_id, name)
        picture = self._pictures[self._free[0]]
        self._fitter.fit(frame.image, picture)
        fault = self._picture_check.fault(picture, now_s, predicted=frame.predicted)
        brightness = None
        if now_s >= self._brightness_due_s:
            self._brightness_due_s = now_s + _BRIGHTNESS_EVERY_S
            brightness = float(picture[::16, ::16].mean())
        # CPU time, since waiting for a frame cannot be told from decoding it.
        last_cpu_s, self._cpu_s = self._cpu_s, time.process_time()
        decode_ms = (self._cpu_s - last_cpu_s) * 1000
        slot = None if fault else heapq.heappop(self._free)
        return Captured(now_s, slot, fault, size, frame_id, name, brightness, decode_ms)

    def _refuses(self, camera: Camera, size: tuple[int, int]) -> bool:
        if size != self._pinned_size:
            return self._order.refuse_off_pin or camera.crops or not is_same_view(size, self._pinned_size)
        return self._order.refuse_off_pin and bool(setting_differences(self._pins, self._settings or {}))

    def _read_inbox(self) -> None:
        while self._inbox.poll(0):
            self._hear(self._parent.receive())

    def _hear(self, message: Any) -> None:
        if isinstance(message, messages.FreeSlot):
            heapq.heappush(self._free, message.slot)
        elif isinstance(message, messages.NewPins):
            self._pins = message.pins
        else:
            self._asked = message


def _beat(parent: Parent) -> None:
    """A triggered camera may be silent for hours, so its process shows in this way that it lives."""
    while True:
        time.sleep(HEARTBEAT_S)
        parent.send(Heartbeat())


def main() -> None:
    parent = Parent()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the camera is closed properly
    threading.Thread(target=_beat, args=[parent], daemon=True).start()
    source = parent.receive().source
    with suppress(Exception):  # opening will meet it again, and report it
        opener_for(source)
    Capture(parent, parent.receive()).run()


if __name__ == "__main__":
    main()
