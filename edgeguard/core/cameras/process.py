"""One camera's capture process, as a table of states. It is replaced if it dies, hangs or leaks. Pure."""

import signal
from typing import Literal

from edgeguard.config.camera import CameraConfig
from edgeguard.core.effects import Child, Effects, Owner
from edgeguard.core.life_cycle import LifeCycle
from edgeguard.ipc import camera_messages as messages
from edgeguard.ipc.parent import HEARTBEAT_S
from edgeguard.ipc.ring import Ring
from edgeguard.rate_limit import backoff_s
from edgeguard.text.sentences import say
from edgeguard.types import LostReason, Report, alarm

# Importing OpenCV or a vendor's SDK from a cold SD card is slow.
_LOAD_WITHIN_S = 60.0
# Opening, and then the first frame, may each take this long: a stream has to wait for a key frame.
_OPEN_WITHIN_S = 12.0
_CLOSE_WITHIN_S = 0.5
_FIRST_RESPAWN_WAIT_S = 0.25
_LONGEST_RESPAWN_WAIT_S = 5.0
_STABLE_AFTER_S = 30.0
_MEMORY_EVERY_S = 1.0
# One very large picture may raise a single reading, so it takes several in a row.
_READINGS_TO_ACT = 3
# Decoders fill their pools of frames only after the first reading.
_POOL_FRAMES = 16

# In "held" the process runs, but the camera stays closed until there is a worker for its frames.
State = Literal["held", "loading", "opening", "open", "streaming", "killed", "down", "over"]
Event = Literal["open", "try", "opened", "frame", "end", "kill", "exit", "stop"]

_AT_WORK: dict[Event, State] = {
    "try": "opening",
    "end": "over",
    "kill": "killed",
    "exit": "down",
    "stop": "over",
}
CAMERA = LifeCycle[State, Event](
    transitions={
        "held": {"open": "loading", "stop": "over"},
        "loading": _AT_WORK,
        "opening": {"opened": "open", **_AT_WORK},
        "open": {"frame": "streaming", **_AT_WORK},
        "streaming": _AT_WORK,
        "killed": {"exit": "down", "stop": "over"},
        "down": {"open": "loading", "stop": "over"},
        "over": {},
    },
    deadlines={
        "loading": f"{_LOAD_WITHIN_S:g} s, for the camera's libraries",
        "opening": f"{_OPEN_WITHIN_S:g} s for each try",
        "open": f"{_OPEN_WITHIN_S:g} s for the first frame. A triggered camera need only show life",
        "streaming": "`stall_after`, for the next frame or sign of life",
        "down": f"A new process follows within {_LONGEST_RESPAWN_WAIT_S:g} s",
    },
)


class CaptureProcess:
    def __init__(self, name: str, config: CameraConfig, ring: Ring, effects: Effects, owner: Owner) -> None:
        self._name, self._config, self._ring, self._effects, self._owner = name, config, ring, effects, owner
        self.child: Child | None = None
        self.state: State = "held"
        self.since_s = 0.0
        self.last_frame_s: float | None = None
        self.stall_after_s = config.stall_after_s
        self.triggered = config.triggered
        self._heard_s = self._spawned_s = self._respawn_at_s = self._memory_due_s = 0.0
        self._respawns = self._readings_over = 0
        self._start_bytes: int | None = None

    @property
    def is_open(self) -> bool:
        return self.state in ("open", "streaming")

    @property
    def is_ending(self) -> bool:
        return self.state in ("killed", "over")

    @property
    def is_due_to_open(self) -> bool:
        return self.state == "down" and self._effects.now_s >= self._respawn_at_s

    def spawn(self) -> None:
        self._spawned_s, self._start_bytes, self._readings_over = self._effects.now_s, None, 0
        name, module = f"camera {self._name}", "edgeguard.capture.process"
        self.child = self._effects.start_child(name, module, [self._ring.fd], self._owner)
        self.child.send(messages.PrepareCamera(self._config.source))

    def open(self, order: messages.OpenCamera) -> None:
        if self.child is None:
            self.spawn()
        self._move("open")
        self.send(order)

    def stop(self) -> None:
        self._move("stop")
        self._end_gently()

    def kill(self) -> None:
        """A read can hang for ever in a driver or a socket. Only a new process is sure to try again."""
        assert self.child is not None
        self._move("kill")
        self.child.kill()

    def send(self, message: object) -> None:
        if self.child is not None and self.state != "held":
            self.child.send(message)

    def heard(self, message: object) -> None:
        self._heard_s = self._effects.now_s
        if isinstance(message, messages.Captured):
            self.last_frame_s = message.captured_s
            self._move("frame")
        elif isinstance(message, messages.CameraOpening):
            self._move("try")
        elif isinstance(message, messages.CameraOpened):
            self._move("opened")
            self.triggered = self._config.triggered or message.can_wait
        elif isinstance(message, messages.CameraTrouble):
            self._move("end" if message.reason == "ended" else "try")

    def exited(self) -> bool:
        """True if it ended by itself."""
        self.child, now_s, has_crashed = None, self._effects.now_s, not self.is_ending
        self._move("exit")
        self._respawns = 0 if now_s - self._spawned_s > _STABLE_AFTER_S else self._respawns
        self._respawn_at_s = now_s + backoff_s(self._respawns, _FIRST_RESPAWN_WAIT_S, _LONGEST_RESPAWN_WAIT_S)
        self._respawns += has_crashed
        return has_crashed

    def overdue(self) -> tuple[LostReason, str] | None:
        now_s = self._effects.now_s
        if self.state in ("loading", "opening"):
            limit_s = max(self.stall_after_s, _LOAD_WITHIN_S if self.state == "loading" else _OPEN_WITHIN_S)
            return ("unreachable", say("cameras.did_not_open")) if now_s - self.since_s > limit_s else None
        if not self.is_open:
            return None
        if self.triggered or not self._config.check_stall:
            silent_s, limit_s = now_s - self._heard_s, max(self.stall_after_s, 5 * HEARTBEAT_S)
        elif self.state == "open":
            silent_s, limit_s = now_s - self.since_s, max(self.stall_after_s, _OPEN_WITHIN_S)
        else:
            silent_s, limit_s = now_s - (self.last_frame_s or 0.0), self.stall_after_s
        return ("stalled", say("cameras.sent_nothing", limit_s=limit_s)) if silent_s > limit_s else None

    def replace_if_grown(self) -> Report | None:
        """The first reading, taken once the camera works, is what later ones are compared with."""
        child, ring, now_s = self.child, self._ring, self._effects.now_s
        # A camera that cannot be reached is watched too, since each try at opening it may leak.
        is_steady = self.state == "streaming" or now_s - self._spawned_s > _STABLE_AFTER_S
        is_due = is_steady and now_s >= self._memory_due_s and "kill" in CAMERA.transitions[self.state]
        if not (is_due and child and child.pid):
            return None
        self._memory_due_s = now_s + _MEMORY_EVERY_S
        if (rss_bytes := self._effects.memory.rss_bytes(child.pid, ring.size_bytes)) is None:
            return None
        self._start_bytes = self._start_bytes or rss_bytes
        allowed_bytes = self._config.max_memory_growth_bytes + _POOL_FRAMES * 3 * ring.width * ring.height
        self._readings_over = self._readings_over + 1 if rss_bytes - self._start_bytes > allowed_bytes else 0
        if self._readings_over < _READINGS_TO_ACT:
            return None
        self._move("kill")
        self._end_gently()
        sizes = {"rss_bytes": rss_bytes, "start_bytes": self._start_bytes}
        sentence = say("cameras.process_replaced", camera=self._name, **sizes)
        return alarm("capture_replaced", sentence, "warning", camera=self._name, **sizes)

    def _end_gently(self) -> None:
        if self.child is not None:
            self.child.signal(signal.SIGTERM)
            # Python handles no signal while a read hangs in native code.
            self._effects.call_later(_CLOSE_WITHIN_S, self.child.kill)

    def _move(self, event: Event) -> None:
        """A process may say anything after it was told to end, so what the table lacks is ignored."""
        if (state := CAMERA.transitions[self.state].get(event)) is not None:
            self.state, self.since_s = state, self._effects.now_s
