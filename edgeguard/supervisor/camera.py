"""One camera, as the supervisor sees it: its process, whether it is lost, and whether it is on its pin."""

import signal
import time
from collections.abc import Callable
from typing import Literal

from edgeguard.config.camera import CameraConfig
from edgeguard.events import Report, alarm
from edgeguard.redaction import redact
from edgeguard.reporting.codes import LostReason
from edgeguard.ring import Ring
from edgeguard.supervisor.child import Child
from edgeguard.supervisor.flow import FrameFlow
from edgeguard.supervisor.timeline import Timeline
from edgeguard.units import format_duration
from edgeguard.wire import (
    HEARTBEAT_S,
    CameraOpened,
    CameraOpening,
    CameraTrouble,
    Captured,
    FreeSlot,
    OpenCamera,
    Restoring,
)

# Opening, and then the first frame, may each take this long: a stream has to wait for a key frame.
_OPEN_WITHIN_S = 12.0
_LONGEST_RESPAWN_WAIT_S = 5.0
_STABLE_AFTER_S = 30.0
_IDLE_LINE_AFTER_S = 30.0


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
    ) -> None:
        self.name, self.config, self.ring = name, config, ring
        self.queue = flow.add_camera(name, ring.slots, self._free_slot)
        self._timeline, self._report, self._on_frame = timeline, report, on_frame
        self._on_drift = "adapt" if config.on_drift == "restore" and not may_restore else config.on_drift
        self.pinned_size = (config.width, config.height)
        self.triggered = config.triggered
        self.is_up = False
        self.lost: LostReason | None = None
        self.lost_detail = ""
        self.size: tuple[int, int] | None = None
        self.refuses_frames = False
        self.restoring = False
        self.brightness: float | None = None
        self._child: Child | None = None
        self._phase: Literal["held", "opening", "open", "streaming", "killed", "over"] = "held"
        self._phase_since_s = self._heard_s = self._spawned_s = self._lost_s = 0.0
        self._last_frame_s: float | None = None
        self._respawns = 0
        self._respawn_at_s = 0.0
        self._stall_after_s = max(config.stall_after_s, 3 / config.fps if config.fps else 0)
        timeline.longest_silence = (self._stall_after_s, "stalled")

    @property
    def is_off_pin(self) -> bool:
        return self.size not in (None, self.pinned_size)

    def prepare(self) -> None:
        """Start the process, but leave the camera closed until there is a worker for its frames."""
        self._spawned_s = time.monotonic()
        try:
            self._child = Child(
                f"camera {self.name}", "edgeguard.capture.process", [self.ring.fd], self._hear, self._exited
            )
        except OSError as error:
            self._exited(f"could not be started: {error.strerror}")

    def open(self) -> None:
        self._enter("opening")
        if self._child is not None:
            config = self.config
            free = sorted(set(range(self.ring.slots)) - self.queue.held_slots)
            restoring = self._on_drift, config.restore_command, config.restore_timeout_s
            self._child.send(
                OpenCamera(config.request(self.name), self.ring, free, *restoring, config.bit_depth)
            )

    def stop(self) -> None:
        self._enter("over")
        if self._child is not None:
            self._child.signal(signal.SIGTERM)

    @property
    def has_exited(self) -> bool:
        return self._child is None

    def went_blind(self, reason: str) -> None:
        was_streaming = self._last_frame_s is not None and self.lost is None and not self.triggered
        self._timeline.blind((self._last_frame_s or 0.0) if was_streaming else time.monotonic(), reason)

    def tick(self, now_s: float) -> None:
        if self._phase in ("held", "over"):
            return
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
            self._come_up(now_s)

    def _overdue(self, now_s: float) -> tuple[LostReason, str] | None:
        if self._phase == "opening":
            late = now_s - self._phase_since_s > _OPEN_WITHIN_S
            return ("unreachable", "it did not open in time") if late else None
        if self.triggered:
            silent_s, limit_s = now_s - self._heard_s, max(self._stall_after_s, 5 * HEARTBEAT_S)
        elif self._phase == "open":
            silent_s, limit_s = now_s - self._phase_since_s, max(self._stall_after_s, _OPEN_WITHIN_S)
        else:
            silent_s, limit_s = now_s - (self._last_frame_s or 0.0), self._stall_after_s
        return ("stalled", f"it sent nothing for {format_duration(limit_s)}") if silent_s > limit_s else None

    def _hear(self, message: object) -> None:
        self._heard_s = time.monotonic()
        if isinstance(message, Captured):
            self._frame(message)
        elif self._phase in ("killed", "over"):
            return
        elif isinstance(message, CameraOpening):
            self._enter("opening")
        elif isinstance(message, CameraOpened):
            self._opened(message)
        elif isinstance(message, CameraTrouble):
            self._lose(message.reason, redact(message.detail))
            self._enter("over" if message.reason == "ended" else "opening")
        elif isinstance(message, Restoring):
            self.restoring = message.state == "trying" and self.is_off_pin
            if message.state == "gave_up":
                text = f"Camera {self.name} could not be put back on its pin: {redact(message.detail)}."
                self._report(alarm("restore_failed", text, camera=self.name))

    def _opened(self, message: CameraOpened) -> None:
        self._enter("open")
        self.triggered = self.config.triggered or message.can_wait
        if self.triggered:
            self._timeline.longest_silence = (_IDLE_LINE_AFTER_S, "no_parts")

    def _frame(self, frame: Captured) -> None:
        self._last_frame_s = frame.captured_s
        if self._phase == "open":
            self._enter("streaming")
        if not self.is_up and self._phase == "streaming":
            self._come_up(frame.captured_s)
        if frame.brightness is not None:
            self.brightness = frame.brightness
        if frame.size is not None:
            self.refuses_frames = frame.missed == "off_pin"
            if frame.size != self.size:
                self._resized(frame.size)
        self._on_frame(self, frame._replace(name=redact(frame.name)) if frame.name else frame)

    def _resized(self, size: tuple[int, int]) -> None:
        was_off_pin, self.size = self.is_off_pin, size
        data = {"camera": self.name, "expected": _size_data(self.pinned_size), "actual": _size_data(size)}
        pin = "{}×{}".format(*self.pinned_size)
        if self.is_off_pin:
            fate = "are not inspected" if self.refuses_frames else "are scaled to fit"
            message = (
                f"Camera {self.name} sends {size[0]}×{size[1]} but is pinned to {pin}; its frames {fate}."
            )
            self._report(
                Report("camera_drift", "critical" if self.refuses_frames else "warning", message, data)
            )
        elif was_off_pin:
            self.restoring = False
            self._report(Report("camera_restored", "info", f"Camera {self.name} is back at {pin}.", data))

    def _come_up(self, now_s: float) -> None:
        self.is_up = True
        reason, self.lost = self.lost, None
        if reason is not None:
            away_s = max(0.0, now_s - self._lost_s)
            message = f"Camera {self.name} is back after {format_duration(away_s)}."
            data = {"camera": self.name, "reason": reason, "lost_for_s": round(away_s, 2)}
            self._report(Report("camera_back", "info", message, data))

    def _lose(self, reason: LostReason, detail: str) -> None:
        self.went_blind(reason)
        is_news = self.lost is None
        self.is_up, self.restoring, self.brightness = False, False, None
        self.lost, self.lost_detail = reason, detail.rstrip(".")
        if is_news:
            self._lost_s = time.monotonic()
            message = f"Camera {self.name} is lost: {self.lost_detail}."
            data = {"camera": self.name, "reason": reason, "detail": detail}
            self._report(Report("camera_lost", "warning" if reason == "ended" else "critical", message, data))

    def _exited(self, how: str) -> None:
        self._child, now_s = None, time.monotonic()
        if self._phase not in ("killed", "over"):
            self._lose("crash", f"its process {how}")
        self._respawns = 0 if now_s - self._spawned_s > _STABLE_AFTER_S else self._respawns
        self._respawn_at_s = now_s + min(0.25 * (2 ** min(self._respawns, 8) - 1), _LONGEST_RESPAWN_WAIT_S)
        self._respawns += self._phase != "killed"

    def _free_slot(self, slot: int) -> None:
        if self._child is not None:
            self._child.send(FreeSlot(slot))

    def _enter(self, phase: Literal["opening", "open", "streaming", "killed", "over"]) -> None:
        self._phase, self._phase_since_s = phase, time.monotonic()


def _size_data(size: tuple[int, int]) -> dict[str, int]:
    return {"width": size[0], "height": size[1]}
