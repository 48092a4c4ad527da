"""One camera, as the core sees it: whether it is lost, and whether its settings and pictures hold. Pure."""

from collections.abc import Callable, Mapping
from typing import Any

from edgeguard.config.camera import CameraConfig
from edgeguard.core.cameras.argus import ArgusWatch
from edgeguard.core.cameras.availability import Availability
from edgeguard.core.cameras.drift import Drift
from edgeguard.core.cameras.folder import FolderWatch
from edgeguard.core.cameras.journal import Journal
from edgeguard.core.cameras.picture_check import PictureState
from edgeguard.core.cameras.process import CaptureProcess
from edgeguard.core.cameras.restorer import Restorer
from edgeguard.core.effects import Effects
from edgeguard.core.frames.accounts import Accounts
from edgeguard.core.frames.frame import Frame, Inspection
from edgeguard.ipc import camera_messages as messages
from edgeguard.ipc.camera_messages import Captured
from edgeguard.ipc.picture_check_messages import CheckPictures, PictureCheckNews, ReferenceTaken
from edgeguard.ipc.ring import Ring
from edgeguard.rate_limit import RateLimit
from edgeguard.text.redaction import redact
from edgeguard.text.sentences import Sentence, say
from edgeguard.types import LostReason

_IDLE_LINE_AFTER_S = 30.0
# No frame need ever come from a triggered camera, so it is up once it has stayed open this long.
_TRIGGERED_UP_AFTER_S = 0.2
# Past this a flapping camera's events wait, and then tell how things stand.
_EVENTS_A_MINUTE = 30


class Camera:
    def __init__(
        self,
        name: str,
        config: CameraConfig,
        ring: Ring,
        effects: Effects,
        accounts: Accounts,
        journal: Journal,
        locked: Mapping[str, Any] | None = None,
    ) -> None:
        self.name, self.config, self.ring, self._effects = name, config, ring, effects
        self._process = process = CaptureProcess(name, config, ring, effects, self)
        self.queue = accounts.flow.add_camera(
            name, ring.slots, lambda slot: process.send(messages.FreeSlot(slot))
        )
        self.queue.ring_fd, self._timeline = ring.fd, accounts.ledger.timelines[name]
        self.may_restore = False
        self.pinned_size = (config.width, config.height)
        # Silences the alarms for a blank, frozen or stalled camera. Its frames are treated as always.
        self.line_is_stopped = False
        self.refuses_frames = self.refuses_next_frame = False
        self.brightness: float | None = None
        self._availability = Availability(name, config.black_after_s)
        self._drift = Drift(name, config, locked)
        self._restorer = Restorer(name, config, effects, process.send)
        self._argus = ArgusWatch(name, config, effects)
        self._folder = FolderWatch(name, config, journal, effects)
        self.picture_check = PictureState(name, config, effects.report, process.send)
        self._fingerprint: int | None = None
        self._event_limit = RateLimit(_EVENTS_A_MINUTE, 60)
        self._expect_frames()

    @property
    def triggered(self) -> bool:
        return self._process.triggered

    @property
    def waits_for_parts(self) -> bool:
        """Only parts' frames are inspected, so it is no fault if none is for hours."""
        return self.triggered or self.picture_check.order.by_trigger

    @property
    def is_up(self) -> bool:
        return self._availability.is_up

    @property
    def lost(self) -> LostReason | None:
        return self._availability.lost

    @property
    def lost_detail(self) -> str:
        return self._availability.detail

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
        return self._process.child is None and self._restorer.has_exited

    def pinnable_settings(self) -> dict[str, Any] | None:
        return self._drift.pinnable() if self._process.is_open else None

    def check_pictures(self, order: CheckPictures, on_taken: Callable[[ReferenceTaken], bool]) -> None:
        self.picture_check.follow(order, on_taken)
        self._expect_frames()

    def set_locked(self, locked: Mapping[str, Any] | None) -> None:
        before = self._drift.pins
        self._drift.set_locked(locked)
        if self._drift.pins != before:
            self._process.send(messages.NewPins(self._drift.pins))
            self._restorer.start_afresh()
            self._expect_frames()
            self._settings_changed()

    def pause_restoring(self, until_s: float) -> None:
        """Afterwards the camera gets its full number of tries again."""
        self._restorer.paused_until_s = until_s
        self._restorer.start_afresh()

    def take_over_from(self, old: "Camera") -> None:
        """A lost camera stays lost under new settings, so that its return is told."""
        self.picture_check.take_over_from(old.picture_check)
        if old.lost is not None:
            self._availability = old._availability
            self._availability.start_afresh(self.config.black_after_s)

    def prepare(self) -> None:
        """Start the process, but leave the camera closed until there is a worker for its frames."""
        self._process.spawn()

    def open(self) -> None:
        self._process.open(self._order())

    def fire(self, trigger_s: float) -> None:
        self._process.send(messages.Fire(trigger_s))

    def stop(self) -> None:
        self._restorer.stop()
        self._process.stop()

    def end_alarms(self) -> None:
        for owner in (self, self._argus, self._folder):
            self._effects.alarms.replace(owner)

    def went_blind(self, reason: str) -> None:
        last_frame_s = None if self.lost or self.triggered else self._process.last_frame_s
        self._timeline.blind(self._effects.now_s if last_frame_s is None else last_frame_s, reason)

    def tick(self, now_s: float) -> None:
        process = self._process
        self._restorer.tick(now_s, is_off_pin=self.is_off_pin)
        if process.is_due_to_open:
            self.open()
        elif trouble := process.overdue():
            self._lose(*trouble)
            process.kill()
        elif report := process.replace_if_grown():
            if self.lost is None:
                self.went_blind("reopening")
            self._effects.report(report)
        may_restart = (
            self.config.restart_argus and self.may_restore and now_s >= self._restorer.paused_until_s
        )
        is_lost = self.lost is not None and not self.line_is_stopped
        self._argus.tick(now_s, is_lost=is_lost, may_restart=may_restart)
        is_waiting = self.triggered and process.state == "open"
        if is_waiting and now_s - process.since_s > _TRIGGERED_UP_AFTER_S:
            self._timeline.blind(now_s, "no_parts")
            self._availability.waits_for_parts(now_s)
        self._announce()
        self._show_alarms()
        # Controls can be put back between parts. Whether a size is back, only the next frame can say.
        if self.triggered and process.is_open and self._drift.in_format_or_controls:
            self._restore_if_off_pin(now_s)

    def _order(self) -> messages.OpenCamera:
        config = self.config
        frozen_after_s = config.frozen_after_s if config.check_frozen else None
        return messages.OpenCamera(
            config.request(self.name),
            self.ring,
            sorted(set(range(self.ring.slots)) - self.queue.held_slots),
            self._drift.pins,
            config.on_drift,
            config.bit_depth,
            messages.PictureLimits(config.check_black, config.black_level, frozen_after_s, self._fingerprint),
            self._folder.order(),
            self.picture_check.order,
            config.use_timestamps,
        )

    def _expect_frames(self) -> None:
        fps = self._drift.pins.get("fps")
        stall_after_s = self._process.stall_after_s = max(self.config.stall_after_s, 3 / fps if fps else 0)
        silence = (_IDLE_LINE_AFTER_S, "no_parts") if self.waits_for_parts else (stall_after_s, "stalled")
        self._timeline.longest_silence = silence

    def on_message(self, message: object) -> None:
        """All but frames, which come to `saw_frame`."""
        process, was_ending = self._process, self._process.is_ending
        if isinstance(message, messages.CameraTrouble) and not was_ending:
            self._lose(message.reason, message.detail)
        process.heard(message)
        if process.child is not None:
            self._folder.on_message(message, process.child)
        if was_ending:
            return
        if isinstance(message, messages.CameraOpened):
            self.queue.can_wait = message.can_wait
            self._drift.has_rate = not (self.triggered or message.is_recording)
            self._expect_frames()
        elif isinstance(message, messages.SettingsSeen):
            self._drift.saw_settings(message.settings)
            self._settings_changed()
        elif isinstance(message, messages.RateSeen):
            self._drift.saw_rate(message)
        elif isinstance(message, messages.RestoreTried):
            self._restorer.tried(message)
        elif isinstance(message, PictureCheckNews):
            self.picture_check.on_message(message)

    def _settings_changed(self) -> None:
        """A triggered camera's next frame may be long in coming, so its fate is told beforehand."""
        if self.size in (None, self.pinned_size):
            self.refuses_frames = self.config.on_drift == "stop" and self._drift.in_format_or_controls
            self.refuses_next_frame = self.refuses_frames

    def saw_outcome(self, frame: Frame) -> None:
        if frame.outcome == "between_parts" or frame.captured_s is None:
            return
        if self.waits_for_parts and not self.triggered and frame.is_blank:
            self._availability.saw_frame(frame.fault, frame.at_s, is_blank=True)
        elif frame.fault not in ("black", "frozen") and not frame.is_blank:
            is_clear = isinstance(frame.outcome, Inspection) and frame.outcome.verdict.result == "clear"
            self.picture_check.was_part(frame.at_s, is_clear=is_clear, is_picked=not self.triggered)

    def saw_frame(self, frame: Captured) -> None:
        self._process.heard(frame)
        if frame.brightness is not None:
            self.brightness = frame.brightness
        self._fingerprint = frame.fingerprint or self._fingerprint
        if frame.size is not None:
            # A triggered camera's next picture may be right again, and none would come while Ready is 0.
            is_odd_picture = self.triggered and frame.size != self.pinned_size
            self.refuses_frames = frame.missed == "off_pin"
            self.refuses_next_frame = self.refuses_frames and not is_odd_picture
            if frame.size != self.size:
                self._drift.saw_size(frame.size)
        if self._process.state == "streaming":
            self._argus.saw_frame()
            # Between parts, the belt may well be black. Only a part's picture can show that the lamp is out.
            if frame.is_blank and self.waits_for_parts and not self.triggered:
                self._availability.waits_for_parts(frame.captured_s)
            else:
                self._availability.saw_frame(
                    frame.missed, frame.captured_s, is_blank=frame.is_blank, is_stuck=frame.is_stuck
                )
            self._announce()
            self._restore_if_off_pin(frame.captured_s)

    def numbered(self, frame: Frame) -> None:
        self.picture_check.saw_frame(frame.at_s, frame.seq, line_is_stopped=self.line_is_stopped)
        self._show_alarms()

    def _show_alarms(self) -> None:
        restoring = self._restorer.alarms if self.is_off_pin else ()
        self._effects.alarms.set(self, next(iter(restoring), None), "restoring")
        self._effects.alarms.set(self, next(iter(self.picture_check.alarms), None), "picture")

    def _restore_if_off_pin(self, now_s: float) -> None:
        if self.is_off_pin and self.may_restore and self.config.on_drift == "restore":
            self._restorer.off_pin(self._drift.pins, now_s)

    def _announce(self) -> None:
        now_s = self._effects.now_s
        if self.line_is_stopped:
            self._availability.line_is_stopped(now_s)
        if self._availability.has_news(now_s) and self._event_limit.take(now_s):
            self._effects.report(self._availability.announce())
        if self._drift.has_news and self._event_limit.take(now_s):
            self._effects.report(self._drift.announce(refuses_frames=self.refuses_frames))

    def _lose(self, reason: LostReason, detail: str) -> None:
        self.went_blind(reason)
        self.brightness = None
        # Text that is not from the catalogue is a library's, and may hold a password.
        detail = detail if isinstance(detail, Sentence) else redact(detail).rstrip(".")
        self._availability.lose(reason, detail, self._effects.now_s)
        child = self._process.child
        self._argus.camera_failed(reason, [detail, *(child.last_lines if child else ())], self._effects.now_s)
        self._announce()

    def on_exit(self, how: str) -> None:
        child = self._process.child
        self._restorer.capture_exited()
        self._folder.capture_exited()
        if self._process.exited():
            how = how if child and child.pid else say("cameras.not_started", cause=how)
            self._lose("crash", say("cameras.process_ended", how=how))
