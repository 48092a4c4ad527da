"""The capture process: owns one camera, checks each frame against the pin, and writes it to the ring."""

import heapq
import operator
import queue
import re
import select
import signal
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeguard.camera import Camera, Frame
from edgeguard.capture.delay import DelayMeter
from edgeguard.capture.firing import Shutter
from edgeguard.capture.fitting import Fitter, depth_problem, is_same_view, size_of
from edgeguard.capture.picture import SignalCheck
from edgeguard.capture.pins import setting_differences, tidy
from edgeguard.capture.rate import RateMeter
from edgeguard.capture.sources import cause_of, is_folder, open_camera, opener_for
from edgeguard.ipc import camera_messages as messages
from edgeguard.ipc.camera_messages import Captured, RestoreTried
from edgeguard.ipc.parent import HEARTBEAT_S, Heartbeat, Parent
from edgeguard.ipc.picture_check_messages import CheckPictures, CollectPictures, PictureCheckOrder
from edgeguard.ipc.slots import Slots
from edgeguard.picture_check.watch import Checked, PictureCheck
from edgeguard.pixels import Picture, RawPicture
from edgeguard.rate_limit import backoff_s
from edgeguard.text.sentences import say

if TYPE_CHECKING:
    from edgeguard.capture.folder.watched import WatchedFolder

_FIRST_RETRY_S = 0.1
_LONGEST_RETRY_S = 1.0
_STABLE_AFTER_S = 5.0
_SETTINGS_EVERY_S = 0.5
_BRIGHTNESS_EVERY_S = 0.5
# A call on a watched folder, or a read of a fired camera, that takes this long will not return.
_STUCK_AFTER_S = 5.0
_PICTURE_WITHIN_S = 3.0
_MAX_NAME_CHARACTERS = 255
# In a codec's name, or in a pipeline, which does not mark the frames between its key frames.
_VIDEO_CODEC = re.compile(r"(?i)[hx]\.?26[45]|hevc|mpeg4|vp[89]|av1(?![0-9])|rtspsrc|decodebin|nvv4l2decoder")


class _Inbox:
    """An order to fire cannot wait for the camera's thread, so then another thread reads the messages."""

    def __init__(self, parent: Parent, shutter: Shutter | None) -> None:
        self._parent, self._poll = parent, select.poll()
        self._poll.register(parent, select.POLLIN)
        # The supervisor sends little besides slots, and the ring bounds those.
        self._others: queue.SimpleQueue[Any] | None = None
        if shutter is not None:
            self._others = queue.SimpleQueue()
            threading.Thread(target=self._sort, args=[shutter, self._others], daemon=True).start()

    @property
    def has_message(self) -> bool:
        return bool(self._poll.poll(0)) if self._others is None else not self._others.empty()

    def receive(self) -> Any:
        return self._parent.receive() if self._others is None else self._others.get()

    def _sort(self, shutter: Shutter, others: "queue.SimpleQueue[Any]") -> None:
        while True:
            message = self._parent.receive()
            (shutter.fire if isinstance(message, messages.Fire) else others.put)(message)


class Capture:
    def __init__(self, parent: Parent, order: messages.OpenCamera) -> None:
        self._parent = parent
        self._order = order
        self._pins = order.pins
        self._pinned_size = (order.ring.width, order.ring.height)
        self._pictures = Slots(order.ring, writable=True)
        # Lowest first, so that a camera which keeps up touches only two or three slots' memory.
        self._free = sorted(order.free_slots)
        self._shutter = Shutter(parent.send, _PICTURE_WITHIN_S)
        self._inbox = _Inbox(parent, self._shutter if order.request.software_trigger else None)
        self._asked: messages.RestorePins | messages.Reconnect | None = None
        self._fitter = Fitter(order.bit_depth)
        self._picture_check = SignalCheck(order.picture_limits)
        self._sight = order.sight
        self._watch = PictureCheck(parent.send, self._pinned_size, order.bit_depth)
        self._watch.follow(order.sight)
        self._slot_times_s: dict[int, float] = {}
        self._camera: Camera | None = None
        self._folder: WatchedFolder | None = None
        self._rate: RateMeter | None = None
        self._delays = DelayMeter()
        self._settings: dict[str, Any] | None = None
        self._settings_reader = ThreadPoolExecutor(1, "settings")
        self._reading: Future[dict[str, Any] | None] | None = None
        self._settings_due_s = self._brightness_due_s = 0.0
        self._cpu_s = time.process_time()
        self._has_named_depth = False

    @property
    def is_stuck(self) -> bool:
        folder = self._folder
        busy_s = self._shutter.overdue_s if folder is None else time.monotonic() - folder.busy_since_s
        return busy_s > _STUCK_AFTER_S

    def run(self) -> None:
        """Returns when the source has ended for good."""
        failures = 0
        while True:
            self._parent.send(messages.CameraOpening())
            began_s = time.monotonic()
            self._read_inbox()
            if isinstance(self._asked, messages.Reconnect):
                self._asked = None
            try:
                with closing(self._open()) as camera:
                    try:
                        if self._stream(camera):
                            self._parent.send(messages.CameraTrouble("ended", say("cameras.no_more_frames")))
                            return
                    finally:
                        self._call_off_other_threads()
            except Exception as error:
                self._parent.send(messages.CameraTrouble("unreachable", cause_of(error)))
                was_stable = time.monotonic() - began_s > _STABLE_AFTER_S
                failures = 1 if was_stable else failures + 1
                time.sleep(backoff_s(failures, _FIRST_RETRY_S, _LONGEST_RETRY_S))

    def _open(self) -> Camera:
        request = self._order.request
        if request.loop or not is_folder(request.source):
            camera = open_camera(request)
            camera.next_buffer = self._next_buffer
            return camera
        if self._folder is None:
            from edgeguard.capture.folder.watched import WatchedFolder  # Other cameras need none of it.

            self._folder = WatchedFolder(request, self._order.folder, self._parent, self._has_room)
        self._folder.ask_journal()
        while not self._folder.has_journal:
            self._on_message(self._inbox.receive())
        return self._folder.open()

    def _has_room(self) -> bool:
        """A folder gives one image at a time, so that a new one never waits behind many old ones."""
        is_settled = self._folder is not None and self._folder.latest_is_settled
        return len(self._free) >= (1 if is_settled else self._order.ring.slots)

    def _next_buffer(self) -> NDArray[np.uint8] | None:
        self._read_inbox()
        return self._pictures.bgr(self._free[0]) if self._free else None

    def _stream(self, camera: Camera) -> bool:
        """True when it has ended; False when it is to be opened again."""
        self._opened(camera)
        for frame in camera.frames():
            now_s = time.monotonic()
            trigger_s = None if frame is None else self._shutter.answered(now_s)
            self._read_inbox()
            self._follow_settings(camera, now_s)
            if frame is not None:
                self._pass_on(camera, frame, now_s, trigger_s)
            self._shutter.check()
            while camera.can_wait and camera is not self._folder and len(self._free) < self._order.ring.slots:
                self._on_message(self._inbox.receive())
            if self._shutter.is_waiting:
                continue
            asked, self._asked = self._asked, None
            if isinstance(asked, messages.Reconnect) or self._delays.is_stuck:
                return False
            if asked is not None:
                self._restore(camera)
        return True

    def _pass_on(self, camera: Camera, frame: Frame, now_s: float, trigger_s: float | None) -> None:
        self._delays.is_strict = (
            self._order.use_timestamps and self._sight.by_trigger and not camera.is_recording
        )
        delay_s = self._delays.delay_s(frame.timestamp_s, now_s - (frame.age_s or 0.0))
        captured = self._take(camera, frame, now_s)._replace(
            lost_before=frame.lost_before, delay_s=delay_s, age_s=frame.age_s, trigger_s=trigger_s
        )
        if self._folder is not None and camera is self._folder:
            captured = self._folder.with_its_file(captured)
        self._parent.send(captured)
        if self._rate is not None and (rate := self._rate.frame(now_s)):
            self._parent.send(rate)

    def _opened(self, camera: Camera) -> None:
        triggered = self._order.request.triggered or camera.can_wait
        self._camera, self._watch.is_triggered = camera, triggered
        self._tell_picture_check(camera)
        self._rate = None if triggered or camera.is_recording else RateMeter()
        self._delays = DelayMeter(
            runs_freely=self._sight.by_trigger and not (triggered or camera.is_recording)
        )
        self._shutter.use(camera)
        self._parent.send(messages.CameraOpened(camera.can_wait, camera.is_recording))
        self._settings_due_s = 0.0  # again with the first frame, when a stream knows more
        if triggered or camera.has_threadsafe_settings:
            self._saw_settings(camera, _read_settings(camera))

    def _call_off_other_threads(self) -> None:
        self._shutter.use(None)
        wait(filter(None, [self._reading]))
        self._reading = None

    def _tell_picture_check(self, camera: Camera) -> None:
        is_folder = camera is self._folder
        codec = str((self._settings or {}).get("codec", ""))
        source = self._order.request.source
        self._picture_check.source_is(
            recording=camera.is_recording and not is_folder,
            # Without a station, a folder's images are no parts, and someone may well copy one twice.
            may_repeat=is_folder and not self._sight.sees_parts,
            is_video=bool(_VIDEO_CODEC.search(source if source.startswith("gst:") else codec)),
            sees_parts=self._sight.sees_parts,
        )

    def _follow_settings(self, camera: Camera, now_s: float) -> None:
        """Reads on this thread would delay the times that link frames to parts."""
        if self._reading is not None and self._reading.done():
            reading, self._reading = self._reading, None
            self._saw_settings(camera, reading.result())
        if self._reading is None and now_s >= self._settings_due_s:
            self._settings_due_s = now_s + _SETTINGS_EVERY_S
            if camera.has_threadsafe_settings:
                self._reading = self._settings_reader.submit(_read_settings, camera)
            else:
                self._saw_settings(camera, _read_settings(camera))

    def _saw_settings(self, camera: Camera, settings: dict[str, Any] | None) -> None:
        if settings is None:
            self._settings_due_s = time.monotonic() + 10
            return
        if settings != self._settings:
            self._settings = settings
            self._tell_picture_check(camera)
            self._parent.send(messages.SettingsSeen(settings))

    def _restore(self, camera: Camera) -> None:
        self._parent.send(messages.CameraOpening())  # a change of mode may take as long as opening does
        self._call_off_other_threads()
        try:
            if camera.restore(self._pins):
                tried = RestoreTried("accepted", say("cameras.restore_accepted"))
            else:
                tried = RestoreTried("impossible", say("cameras.restore_impossible"))
        except Exception as error:  # A refusal is no reason to stop taking frames.
            tried = RestoreTried("failed", say("cameras.restore_refused", cause=cause_of(error)))
        self._opened(camera)
        self._parent.send(tried)

    def _take(self, camera: Camera, frame: Frame, now_s: float) -> Captured:
        size = size_of(frame.image)
        frame_id = None if frame.frame_id is None else operator.index(frame.frame_id)
        name = None if frame.name is None else str(frame.name)[:_MAX_NAME_CHARACTERS]
        if frame.image is None or size is None or self._has_other_depth(frame.image):
            return Captured(now_s, None, "unreadable", None, frame_id, name)
        is_off_pin = self._refuses(camera, size)
        if not self._free:
            return Captured(now_s, None, "off_pin" if is_off_pin else "overload", size, frame_id, name)
        # A refused frame has a slot too, so that its picture can be kept.
        picture = self._fitter.store(frame.image, self._pictures, self._free[0])
        if is_off_pin:
            return Captured(now_s, heapq.heappop(self._free), "off_pin", size, frame_id, name)
        if camera.can_wait:
            self._watch.wait_until_learned()
        plain_fault = self._picture_check.fault(picture, now_s, predicted=frame.predicted)
        checked = Checked() if plain_fault else self._watch.check(picture, now_s)
        fault = plain_fault or checked.fault
        brightness = None
        if now_s >= self._brightness_due_s:
            self._brightness_due_s = now_s + _BRIGHTNESS_EVERY_S
            brightness = _brightness(picture)
        # CPU time, since waiting for a frame cannot be told from decoding it.
        last_cpu_s, self._cpu_s = self._cpu_s, time.process_time()
        decode_ms = (self._cpu_s - last_cpu_s) * 1000
        slot = heapq.heappop(self._free)
        self._slot_times_s[slot] = now_s
        return Captured(now_s, slot, fault, size, frame_id, name, brightness, decode_ms)._replace(
            is_blank=plain_fault in ("black", "overexposed"),
            is_stuck=self._picture_check.is_stuck,
            is_checked=fault is None,
            has_moved=checked.has_moved,
            fingerprint=self._picture_check.fingerprint,
        )

    def _has_other_depth(self, image: Any) -> bool:
        problem = depth_problem(image, self._order.request.bit_depth)
        if problem and not self._has_named_depth:
            self._has_named_depth = True
            print(f"a frame is unreadable: {problem}")
        return problem is not None

    def _refuses(self, camera: Camera, size: tuple[int, int]) -> bool:
        on_drift = self._order.on_drift
        if size != self._pinned_size:
            is_same = is_same_view(size, self._pinned_size, may_enlarge=on_drift == "adapt")
            return on_drift == "stop" or camera.crops or not is_same
        return on_drift == "stop" and bool(setting_differences(self._pins, self._settings or {}))

    def _read_inbox(self) -> None:
        while self._inbox.has_message:
            self._on_message(self._inbox.receive())

    def _on_message(self, message: Any) -> None:
        if isinstance(message, messages.FreeSlot):
            heapq.heappush(self._free, message.slot)
            self._slot_times_s.pop(message.slot, None)
        elif isinstance(message, messages.NewPins):
            self._pins = message.pins
        elif isinstance(message, PictureCheckOrder):
            self._hear_about_pictures(message)
        elif isinstance(message, messages.RestorePins | messages.Reconnect):
            self._asked = message
        elif self._folder is not None:
            self._folder.on_message(message)

    def _hear_about_pictures(self, message: PictureCheckOrder) -> None:
        if isinstance(message, CheckPictures):
            self._sight = message
            self._watch.follow(message)
            if self._camera is not None:
                self._tell_picture_check(self._camera)
        elif isinstance(message, CollectPictures):
            self._watch.collect(message)
        else:
            for slot, at_s in self._slot_times_s.items():
                if at_s == message.captured_s:
                    self._watch.was_part(self._pictures[slot], at_s, is_clear=message.is_clear)


def _brightness(picture: Picture) -> float:
    sample = picture.sample(16) if isinstance(picture, RawPicture) else picture[::16, ::16]
    return float(sample.mean())


def _read_settings(camera: Camera) -> dict[str, Any] | None:
    try:
        return tidy(camera.settings())
    except Exception as error:  # The frames may still be good.
        print(f"its settings cannot be read: {cause_of(error)}")
        return None


def _beat(parent: Parent, capture: Capture) -> None:
    """A triggered camera may be silent for hours, so its process shows in this way that it lives."""
    while True:
        time.sleep(HEARTBEAT_S)
        if not capture.is_stuck:
            parent.send(Heartbeat())


def main() -> None:
    parent = Parent()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the camera is closed properly
    cv2.setNumThreads(1)  # Further threads would take the cores from the model.
    source = parent.receive().source
    with suppress(Exception):  # opening will meet it again, and report it
        opener_for(source)
    capture = Capture(parent, parent.receive())
    threading.Thread(target=_beat, args=[parent, capture], daemon=True).start()
    capture.run()


if __name__ == "__main__":
    main()
