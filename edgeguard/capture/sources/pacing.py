"""Plays recorded frames at a camera's rate."""

import time

DEFAULT_FPS = 30.0
_LONGEST_CATCH_UP_S = 0.25


class Pacer:
    def __init__(self, fps: float) -> None:
        self._period_s = 1 / fps
        self._due_s: float | None = None

    def wait(self) -> None:
        now_s = time.monotonic()
        if self._due_s is None or now_s - self._due_s > _LONGEST_CATCH_UP_S:
            self._due_s = now_s
        time.sleep(max(0.0, self._due_s - now_s))
        self._due_s += self._period_s
