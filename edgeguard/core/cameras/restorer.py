"""When and how a drifted camera is put back. It outlives capture processes, and so do its counts. Pure."""

import signal
from collections.abc import Callable, Sequence
from typing import Any

from edgeguard.config.camera import CameraConfig
from edgeguard.core.effects import Child, Effects
from edgeguard.ipc.camera_messages import AskOnvif, Reconnect, RestorePins, RestoreTried, RunCommand
from edgeguard.rate_limit import backoff_s
from edgeguard.text.redaction import redact
from edgeguard.text.sentences import Sentence, say
from edgeguard.types import Report, alarm

# A camera that drifts again sooner than this is being changed by something else: the tries go on counting.
_HELD_AFTER_S = 60.0
# The restoring process keeps `restore_timeout` itself. This is for its start, and in case it cannot.
_GRACE_S = 15.0
_LONGEST_WAIT_S = 600.0


class Restorer:
    def __init__(
        self,
        name: str,
        config: CameraConfig,
        effects: Effects,
        send_to_capture: Callable[[object], None],
    ) -> None:
        self._name, self._config, self._effects = name, config, effects
        self._send_to_capture = send_to_capture
        self.paused_until_s = 0.0
        self._tries = 0
        self._gave_up = False
        self._next_try_s = self._off_pin_s = 0.0
        self._trying_until_s: float | None = None
        self._process: Child | None = None
        self._last_result = ""
        self.alarms: Sequence[Report] = ()

    @property
    def is_at_work(self) -> bool:
        return self._tries > 0 and not self._gave_up and self._effects.now_s >= self.paused_until_s

    @property
    def has_exited(self) -> bool:
        return self._process is None

    def start_afresh(self) -> None:
        self._tries, self._gave_up, self._next_try_s, self.alarms = 0, False, 0.0, ()

    def off_pin(self, pins: dict[str, Any], now_s: float) -> None:
        """Called while the camera is open and is seen to have the wrong settings."""
        if now_s - self._off_pin_s > _HELD_AFTER_S:
            self.start_afresh()
        self._off_pin_s = now_s
        is_busy = self._trying_until_s is not None or self._process is not None
        if is_busy or self._gave_up or now_s < max(self._next_try_s, self.paused_until_s):
            return
        if self._tries < self._config.restore_tries:
            self._try(pins, now_s)
            return
        self._gave_up = True
        name, tries, result = self._name, self._tries, self._last_result
        if tries == 1:
            sentence = say("cameras.not_restored_after_one_try", camera=name, result=result)
        else:
            sentence = say("cameras.not_restored", camera=name, tries=tries, result=result)
        self.alarms = (alarm("restore_failed", sentence, camera=name, tries=tries),)
        self._effects.report(self.alarms[0])

    def tick(self, now_s: float, *, is_off_pin: bool) -> None:
        # A try may restart the camera for minutes. That time does not count as settings that held.
        if is_off_pin and self._tries:
            self._off_pin_s = now_s
        if self._trying_until_s is not None and now_s > self._trying_until_s:
            self.tried(RestoreTried("failed", say("cameras.restore_timed_out")))
            if self._process is not None:
                self._process.kill()

    def tried(self, result: RestoreTried) -> None:
        if self._trying_until_s is None:
            return
        self._trying_until_s, detail = None, result.detail
        self._last_result = detail if isinstance(detail, Sentence) else redact(detail).rstrip(".")
        wait_s = backoff_s(self._tries, self._config.restore_backoff_s, _LONGEST_WAIT_S)
        self._next_try_s = self._effects.now_s + wait_s
        self._gave_up = result.outcome == "impossible"  # `camera_drift` has said all there is to say
        if result.outcome == "accepted" and self._config.onvif_url:
            self._send_to_capture(Reconnect())  # ONVIF lets a camera keep the old settings for an open stream

    def capture_exited(self) -> None:
        if self._process is None:
            self.tried(RestoreTried("failed", say("cameras.stopped_answering")))

    def stop(self) -> None:
        self._trying_until_s = None
        if self._process is not None:
            self._process.signal(signal.SIGTERM)

    def _try(self, pins: dict[str, Any], now_s: float) -> None:
        config, timeout_s = self._config, self._config.restore_timeout_s
        self._tries += 1
        self._trying_until_s = now_s + timeout_s + _GRACE_S
        if config.restore_command is not None:
            self._start(RunCommand(config.restore_command, timeout_s))
        elif config.onvif_url is not None:
            self._start(AskOnvif(config.onvif_url, config.onvif_profile, config.source, pins, timeout_s))
        else:
            self._send_to_capture(RestorePins())

    def _start(self, order: RunCommand | AskOnvif) -> None:
        module = "edgeguard.capture.restoring"
        self._process = self._effects.start_child(f"restoring {self._name}", module, [], self)
        self._process.send(order)

    def on_message(self, message: object) -> None:
        if isinstance(message, RestoreTried):
            self.tried(message)

    def on_exit(self, how: str) -> None:
        child, self._process = self._process, None
        how = how if child and child.pid else say("cameras.not_started", cause=how)
        self.tried(RestoreTried("failed", say("cameras.process_ended", how=how)))
