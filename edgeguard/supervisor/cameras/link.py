"""One camera, as the supervisor sees it: its process, whether it is lost, and whether it is on its pins."""

import asyncio
import signal
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, Literal

from edgeguard.config.camera import CameraConfig
from edgeguard.events import Report
from edgeguard.ipc import camera_messages as messages
from edgeguard.ipc.camera_messages import Captured
from edgeguard.ipc.parent import HEARTBEAT_S
from edgeguard.ipc.ring import Ring
from edgeguard.redaction import redact
from edgeguard.reporting.codes import LostReason
from edgeguard.supervisor.cameras.drift import Drift
from edgeguard.supervisor.cameras.presence import Presence
from edgeguard.supervisor.cameras.restorer import Restorer
from edgeguard.supervisor.child import Child
from edgeguard.supervisor.frames.flow import FrameFlow
from edgeguard.supervisor.frames.timeline import Timeline
from edgeguard.units import format_duration

# Importing OpenCV or a vendor's SDK from a cold SD card is slow.
_LOAD_WITHIN_S = 60.0
# Opening, and then the first frame, may each take this long: a stream has to wait for a key frame.
_OPEN_WITHIN_S = 12.0
_CLOSE_WITHIN_S = 0.5
_LONGEST_RESPAWN_WAIT_S = 5.0
_STABLE_AFTER_S = 30.0
_IDLE_LINE_AFTER_S = 30.0
# Past this a flapping camera's events wait, and then tell how things stand.
_EVENTS_A_MINUTE = 30
_PICTURE_DETAIL = {"black": "its picture is black", "frozen": "it repeats one picture"}

_Phase = Literal["held", "loading", "opening", "open", "streaming", "killed", "over"]


class CameraLink:
    def __init__(
        self,
        name: str,
        config: CameraConfig,
        ring: Ring,
        flow: FrameFlow,
        timeline: Timeline,
        *,
        may_restore: bool,
        report: Callable[[Report], None],
        on_frame: Callable[["CameraLink", Captured], None],
        locked: Mapping[str, Any] | None = None,
    ) -> None:
        self.name, self.config, self.ring = name, config, ring
        self.queue = flow.add_camera(name, ring.slots, lambda slot: self._tell(messages.FreeSlot(slot)))
        self._timeline, self._report, self._on_frame = timeline, report, on_frame
        self.may_restore = may_restore
        self.pinned_size = (config.width, config.height)
        self.triggered = config.triggered
        # Silences the alarms for a black, frozen or stalled camera. Its frames fare as they always do.
        self.line_is_stopped = False
        self.refuses_frames = False
        self.brightness: float | None = None
        self._presence = Presence(name)
        self._drift = Drift(name, config, locked)
        self._restorer = Restorer(name, config, report, self._tell)
        self._announced_s: deque[float] = deque(maxlen=_EVENTS_A_MINUTE)
        self._child: Child | None = None
        self._phase: _Phase = "held"
        self._phase_since_s = self._heard_s = self._spawned_s = self._respawn_at_s = 0.0
        self._last_frame_s: float | None = None
        self._was_black = False
        self._respawns = 0
        self._expect_frames()

    @property
    def is_up(self) -> bool:
        return self._presence.is_up

    @property
    def lost(self) -> LostReason | None:
        return self._presence.lost

    @property
    def lost_detail(self) -> str:
        return self._presence.detail

    @property
    def size(self) -> tuple[int, int] | None:
        return self._drift.size

    @property
    def is_off_pin(self) -> bool:
        return bool(self._drift.differences)

    @property
    def drift_message(self) -> str:
        return self._drift.message

    @property
    def restoring(self) -> bool:
        return self.is_off_pin and self._restorer.is_at_work

    @property
    def has_exited(self) -> bool:
        return self._child is None and self._restorer.has_exited

    def pinnable_settings(self) -> dict[str, Any] | None:
        return self._drift.pinnable() if self._phase in ("open", "streaming") else None

    def set_locked(self, locked: Mapping[str, Any] | None) -> None:
        before = self._drift.pins
        self._drift.set_locked(locked)
        if self._drift.pins != before:
            self._tell(messages.NewPins(self._drift.pins))
            self._restorer.start_afresh()
            self._expect_frames()
            self._settings_changed()

    def pause_restoring(self, until_s: float) -> None:
        """Afterwards the camera gets its full number of tries again."""
        self._restorer.paused_until_s = until_s
        self._restorer.start_afresh()

    def take_over_from(self, old: "CameraLink") -> None:
        """A lost camera stays lost under new settings, so that its return is told."""
        if old.lost is not None:
            self._presence = old._presence

    def prepare(self) -> None:
        """Start the process, but leave the camera closed until there is a worker for its frames."""
        self._spawned_s = time.monotonic()
        try:
            self._child = Child(
                f"camera {self.name}", "edgeguard.capture.process", [self.ring.fd], self._hear, self._exited
            )
            self._child.send(messages.PrepareCamera(self.config.source))
        except OSError as error:
            self._exited(f"could not be started: {error.strerror}")

    def open(self) -> None:
        self._enter("loading")
        config = self.config
        limits = messages.PictureLimits(
            config.black_after_s if config.check_black else None,
            config.black_level,
            config.frozen_after_s if config.check_frozen else None,
        )
        self._tell(
            messages.OpenCamera(
                config.request(self.name),
                self.ring,
                sorted(set(range(self.ring.slots)) - self.queue.held_slots),
                self._drift.pins,
                config.on_drift == "stop",
                config.bit_depth,
                limits,
                self._was_black,
            )
        )

    def stop(self) -> None:
        self._enter("over")
        self._restorer.stop()
        if self._child is not None:
            self._child.signal(signal.SIGTERM)
            # Python handles no signal while a read hangs in native code.
            asyncio.get_running_loop().call_later(_CLOSE_WITHIN_S, self._child.kill)

    def went_blind(self, reason: str) -> None:
        was_streaming = self._last_frame_s is not None and self.lost is None and not self.triggered
        self._timeline.blind((self._last_frame_s or 0.0) if was_streaming else time.monotonic(), reason)

    def tick(self, now_s: float) -> None:
        self._restorer.tick(now_s, is_off_pin=self.is_off_pin)
        if self._phase not in ("held", "over"):
            self._watch_process(now_s)
        self._announce()
        # Controls can be put back between parts. Whether a size is back, only the next frame can say.
        if self.triggered and self._phase in ("open", "streaming") and self._drift.in_format_or_controls:
            self._restore_if_off_pin(now_s)

    def _watch_process(self, now_s: float) -> None:
        if self._child is None:
            if now_s >= self._respawn_at_s:
                self.prepare()
                self.open()
        elif self._phase != "killed" and (trouble := self._overdue(now_s)):
            self._lose(*trouble)
            # A read can hang for ever in a driver or a socket. Only a new process is sure to try again.
            self._enter("killed")
            self._child.kill()
        elif (
            self.triggered and self._phase == "open" and not self.is_up and now_s - self._phase_since_s > 0.2
        ):
            # No frame need ever come, so having stayed open for a moment has to do.
            self._timeline.blind(now_s, "no_parts")
            if not self._was_black:
                self._presence.come_up(now_s)

    def _overdue(self, now_s: float) -> tuple[LostReason, str] | None:
        if self._phase in ("loading", "opening"):
            limit_s = max(self._stall_after_s, _LOAD_WITHIN_S if self._phase == "loading" else _OPEN_WITHIN_S)
            late = now_s - self._phase_since_s > limit_s
            return ("unreachable", "it did not open in time") if late else None
        if self.triggered or not self.config.check_stall:
            silent_s, limit_s = now_s - self._heard_s, max(self._stall_after_s, 5 * HEARTBEAT_S)
        elif self._phase == "open":
            silent_s, limit_s = now_s - self._phase_since_s, max(self._stall_after_s, _OPEN_WITHIN_S)
        else:
            silent_s, limit_s = now_s - (self._last_frame_s or 0.0), self._stall_after_s
        return ("stalled", f"it sent nothing for {format_duration(limit_s)}") if silent_s > limit_s else None

    def _expect_frames(self) -> None:
        fps = self._drift.pins.get("fps")
        self._stall_after_s: float = max(self.config.stall_after_s, 3 / fps if fps else 0)
        silence = (_IDLE_LINE_AFTER_S, "no_parts") if self.triggered else (self._stall_after_s, "stalled")
        self._timeline.longest_silence = silence

    def _hear(self, message: object) -> None:
        self._heard_s = time.monotonic()
        if isinstance(message, Captured):
            self._frame(message)
        elif self._phase in ("killed", "over"):
            return
        elif isinstance(message, messages.CameraOpening):
            self._enter("opening")
        elif isinstance(message, messages.CameraOpened):
            self._enter("open")
            self.triggered = self.config.triggered or message.can_wait
            self._drift.has_rate = not (self.triggered or message.is_recording)
            self._expect_frames()
        elif isinstance(message, messages.CameraTrouble):
            self._lose(message.reason, redact(message.detail))
            self._enter("over" if message.reason == "ended" else "opening")
        elif isinstance(message, messages.SettingsSeen):
            self._drift.saw_settings(message.settings)
            self._settings_changed()
        elif isinstance(message, messages.RateSeen):
            self._drift.saw_rate(message)
        elif isinstance(message, messages.RestoreTried):
            self._restorer.tried(message)

    def _settings_changed(self) -> None:
        """A triggered camera's next frame may be long in coming, so its fate is told beforehand."""
        if self.size in (None, self.pinned_size):
            self.refuses_frames = self.config.on_drift == "stop" and self._drift.in_format_or_controls

    def _frame(self, frame: Captured) -> None:
        self._last_frame_s = frame.captured_s
        if self._phase == "open":
            self._enter("streaming")
        if frame.brightness is not None:
            self.brightness = frame.brightness
        if frame.size is not None:
            self.refuses_frames = frame.missed == "off_pin"
            if frame.size != self.size:
                self._drift.saw_size(frame.size)
        if self._phase == "streaming":
            self._judge_picture(frame)
            self._announce()
            self._restore_if_off_pin(frame.captured_s)
        self._on_frame(self, frame._replace(name=redact(frame.name)) if frame.name else frame)

    def _judge_picture(self, frame: Captured) -> None:
        if frame.missed == "black" or frame.missed == "frozen":
            self._presence.lose(frame.missed, _PICTURE_DETAIL[frame.missed], frame.captured_s)
            self._was_black = frame.missed == "black"
        elif not self.is_up and (frame.missed in (None, "off_pin") or self.lost not in _PICTURE_DETAIL):
            self._presence.come_up(frame.captured_s)
            self._was_black = False

    def _restore_if_off_pin(self, now_s: float) -> None:
        if self.is_off_pin and self.may_restore and self.config.on_drift == "restore":
            self._restorer.off_pin(self._drift.pins, now_s)

    def _announce(self) -> None:
        now_s, times_s = time.monotonic(), self._announced_s
        if self.line_is_stopped:
            self._presence.line_is_stopped(now_s)
        if len(times_s) == _EVENTS_A_MINUTE and now_s - times_s[0] < 60:
            return
        if self._presence.has_news(now_s):
            times_s.append(now_s)
            self._report(self._presence.announce())
        if self._drift.has_news:
            times_s.append(now_s)
            self._report(self._drift.announce(refuses_frames=self.refuses_frames))

    def _lose(self, reason: LostReason, detail: str) -> None:
        self.went_blind(reason)
        self.brightness = None
        self._presence.lose(reason, detail, time.monotonic())
        self._announce()

    def _exited(self, how: str) -> None:
        self._child, now_s = None, time.monotonic()
        self._restorer.capture_exited()
        if self._phase not in ("killed", "over"):
            self._lose("crash", f"its process {how}")
        self._respawns = 0 if now_s - self._spawned_s > _STABLE_AFTER_S else self._respawns
        self._respawn_at_s = now_s + min(0.25 * (2 ** min(self._respawns, 8) - 1), _LONGEST_RESPAWN_WAIT_S)
        self._respawns += self._phase != "killed"

    def _tell(self, message: object) -> None:
        if self._child is not None and self._phase != "held":
            self._child.send(message)

    def _enter(self, phase: _Phase) -> None:
        self._phase, self._phase_since_s = phase, time.monotonic()
