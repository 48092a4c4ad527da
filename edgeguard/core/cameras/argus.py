"""Names a stuck nvargus-daemon, which no reopening cures, and has it restarted if that is allowed. Pure."""

import math
import re
from collections.abc import Iterable

from edgeguard.config.camera import CameraConfig
from edgeguard.core.effects import Effects
from edgeguard.core.outputs import RestartArgus
from edgeguard.rate_limit import backoff_s
from edgeguard.text.sentences import Sentence, say
from edgeguard.types import LostReason, alarm

# Long enough for the camera to have been reopened at least once.
_WEDGED_AFTER_S = 15.0
_FIRST_WAIT_S, _LONGEST_WAIT_S = 60.0, 3600.0
# A daemon that serves a few frames and sticks again must not bring back the short waits.
_FORGET_AFTER_S = 2 * _LONGEST_WAIT_S
# nvarguscamerasrc prints these, and tells the pipeline little or nothing.
_SIGNS = re.compile(
    r"Failed to create (CaptureSession|CameraProvider)|Connecting to nvargus-daemon failed"
    r"|\(Argus\) Error (Timeout|EndOfFile|InvalidState)"
)


class ArgusWatch:
    def __init__(self, name: str, config: CameraConfig, effects: Effects) -> None:
        self._name, self._effects = name, effects
        self._is_csi = config.source.startswith("gst:") and "nvarguscamerasrc" in config.source
        self._has_worked = False
        self._sign: str | None = None
        self._failing_since_s: float | None = None
        self._restarts, self._restarted_s = 0, -math.inf

    def saw_frame(self) -> None:
        self._has_worked, self._failing_since_s, self._sign = True, None, None
        self._effects.alarms.set(self, None)

    def camera_failed(self, reason: LostReason, last_lines: Iterable[str], now_s: float) -> None:
        if not self._is_csi or reason not in ("unreachable", "stalled", "crash"):
            return
        if self._failing_since_s is None:
            self._failing_since_s = now_s
        self._sign = next((found[0] for found in map(_SIGNS.search, last_lines) if found), self._sign)

    def tick(self, now_s: float, *, is_lost: bool, may_restart: bool) -> None:
        alarms = self._effects.alarms
        if self._failing_since_s is None or now_s - self._failing_since_s < _WEDGED_AFTER_S:
            return
        if not is_lost:  # A triggered camera may be open again, with no frame yet to show it.
            self._failing_since_s = None
            alarms.set(self, None)
            return
        # A camera that has never worked, with no word from Argus, more likely has a wrong pipeline or cable.
        if not (self._has_worked or self._sign):
            return
        if now_s - self._restarted_s > _FORGET_AFTER_S:
            self._restarts = 0
        wait_s = backoff_s(self._restarts, _FIRST_WAIT_S, _LONGEST_WAIT_S)
        if may_restart and now_s - self._restarted_s >= wait_s:
            self._restarts, self._restarted_s = self._restarts + 1, now_s
            self._effects.begin(RestartArgus(), self._asked)
        elif alarms.get(self) is None:
            self._raise(say("cameras.argus_wedged", camera=self._name))

    def _asked(self, refusal: str | None) -> None:
        if refusal is None:
            self._raise(say("cameras.argus_restarted", camera=self._name), restarted=True)
        else:
            self._raise(say("cameras.argus_not_restarted", camera=self._name, cause=refusal))

    def _raise(self, sentence: Sentence, *, restarted: bool = False) -> None:
        report = alarm("argus_wedged", sentence, camera=self._name, sign=self._sign, restarted=restarted)
        self._effects.alarms.raise_(self, report)
