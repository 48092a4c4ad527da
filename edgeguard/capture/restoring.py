"""Puts a drifted camera back. Only the frames that follow say whether it worked."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable

from edgeguard.camera import Camera
from edgeguard.lifetime import die_with_parent
from edgeguard.wire import OpenCamera, Restoring

MAX_TRIES = 4
_FIRST_WAIT_S = 2.0
# A camera that drifts again sooner than this is being changed by something else: the tries go on counting.
_HELD_AFTER_S = 60.0


class Restorer:
    def __init__(self, order: OpenCamera, tell: Callable[[Restoring], None]) -> None:
        self._order = order
        self._tell = tell
        self._tries = 0
        self._next_try_s = 0.0
        self._off_pin_s = 0.0
        self._command: threading.Thread | None = None
        self._last_result = ""

    def off_pin(self, camera: Camera, now_s: float) -> None:
        """Called with each frame that is off the pin."""
        if now_s - self._off_pin_s > _HELD_AFTER_S:
            self._tries = 0
        self._off_pin_s = now_s
        if (
            self._tries > MAX_TRIES
            or now_s < self._next_try_s
            or (self._command and self._command.is_alive())
        ):
            return
        self._next_try_s = now_s + _FIRST_WAIT_S * 2**self._tries
        self._tries += 1
        if self._tries > MAX_TRIES:
            self._tell(
                Restoring("gave_up", f"{MAX_TRIES} tries did not hold; in the last, {self._last_result}")
            )
        elif self._order.restore_command is not None:
            self._tell(Restoring("trying", "restore_command"))
            # Beside the frame loop, so that inspection goes on meanwhile.
            self._command = threading.Thread(
                target=self._run, args=[self._order.restore_command], daemon=True
            )
            self._command.start()
        else:
            self._ask(camera)

    def _ask(self, camera: Camera) -> None:
        request = self._order.request
        try:
            can_restore = camera.restore(
                {"width": request.width, "height": request.height, "fps": request.fps}
            )
            self._last_result = "the camera took the settings"
        except Exception as error:  # a refusal is no reason to stop taking frames
            can_restore, self._last_result = True, f"the camera refused: {error}"
        if can_restore:
            self._tell(Restoring("trying", "camera"))
        else:
            self._tries = MAX_TRIES + 1

    def _run(self, command: list[str]) -> None:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=die_with_parent
            )
        except OSError as error:
            self._last_result = f"{command[0]} could not be run: {error.strerror}"
            return
        try:
            self._last_result = f"{command[0]} exited with {process.wait(self._order.restore_timeout_s)}"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self._last_result = f"{command[0]} ran past restore_timeout"
