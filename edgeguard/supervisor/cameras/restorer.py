"""When and how a drifted camera is put back. It outlives capture processes, and so do its counts."""

import signal
import time
from collections.abc import Callable
from typing import Any

from edgeguard.config.camera import CameraConfig
from edgeguard.events import Report, alarm
from edgeguard.ipc.camera_messages import AskOnvif, Reconnect, RestorePins, RestoreTried, RunCommand
from edgeguard.redaction import redact
from edgeguard.supervisor.child import Child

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
        report: Callable[[Report], None],
        tell_capture: Callable[[object], None],
    ) -> None:
        self._name, self._config, self._report, self._tell_capture = name, config, report, tell_capture
        self.paused_until_s = 0.0
        self._tries = 0
        self._gave_up = False
        self._next_try_s = self._off_pin_s = 0.0
        self._trying_until_s: float | None = None
        self._process: Child | None = None
        self._last_result = ""

    @property
    def is_at_work(self) -> bool:
        return self._tries > 0 and not self._gave_up and time.monotonic() >= self.paused_until_s

    @property
    def has_exited(self) -> bool:
        return self._process is None

    def start_afresh(self) -> None:
        self._tries, self._gave_up, self._next_try_s = 0, False, 0.0

    def off_pin(self, pins: dict[str, Any], now_s: float) -> None:
        """Called while the camera is open and seen to be off its pins."""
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
        tries = "1 try" if self._tries == 1 else f"{self._tries} tries"
        text = f"Camera {self._name} is still off its pins after {tries}; in the last, {self._last_result}."
        self._report(alarm("restore_failed", text, camera=self._name, tries=self._tries))

    def tick(self, now_s: float, *, is_off_pin: bool) -> None:
        if is_off_pin and self._tries:  # a camera that a try has sent away for minutes has not held
            self._off_pin_s = now_s
        if self._trying_until_s is not None and now_s > self._trying_until_s:
            self.tried(RestoreTried("failed", "there was no answer within restore_timeout"))
            if self._process is not None:
                self._process.kill()

    def tried(self, result: RestoreTried) -> None:
        if self._trying_until_s is None:
            return
        self._trying_until_s, self._last_result = None, redact(result.detail).rstrip(".")
        wait_s = min(self._config.restore_backoff_s * 2 ** (self._tries - 1), _LONGEST_WAIT_S)
        self._next_try_s = time.monotonic() + wait_s
        self._gave_up = result.outcome == "impossible"  # `camera_drift` has said all there is to say
        if result.outcome == "accepted" and self._config.onvif_url:
            self._tell_capture(Reconnect())  # ONVIF lets a camera keep the old settings for an open stream

    def capture_exited(self) -> None:
        if self._process is None:
            self.tried(RestoreTried("failed", "the camera stopped answering"))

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
            self._tell_capture(RestorePins())

    def _start(self, order: RunCommand | AskOnvif) -> None:
        name = f"restoring {self._name}"
        try:
            self._process = Child(name, "edgeguard.capture.restoring", [], self._hear, self._exited)
            self._process.send(order)
        except OSError as error:
            self._exited(f"could not be started: {error.strerror}")

    def _hear(self, message: object) -> None:
        if isinstance(message, RestoreTried):
            self.tried(message)

    def _exited(self, how: str) -> None:
        self._process = None
        self.tried(RestoreTried("failed", f"its process {how}"))
