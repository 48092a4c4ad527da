"""Notices that the active worker is late, by the latency seen, long before `timeout` would."""

import asyncio
import time
from collections.abc import Callable

from edgeguard.playbook.decisions import Failure
from edgeguard.supervisor.workers.process import Worker

# A worker is late after this many times its slowest recent job, and never sooner than the floor.
_LATE_FACTOR = 4
_LATE_FLOOR_S = 0.3
_STACK_WAIT_S = 0.05


class HangWatch:
    def __init__(
        self,
        on_late: Callable[[], None],
        has_spare: Callable[[], bool],
        on_hung: Callable[[Failure, bool], None],
    ) -> None:
        """`on_hung` is also told whether `timeout` has passed."""
        self._on_late, self._has_spare, self._on_hung = on_late, has_spare, on_hung
        self._loop = asyncio.get_running_loop()
        self._worker: Worker | None = None
        self._timer: asyncio.TimerHandle | None = None
        self.late_after_s = self._timeout_s = _LATE_FLOOR_S
        self.is_late = False

    def follow(self, worker: Worker | None, timeout_s: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._worker, self._timer, self.is_late = worker, None, False
        self.learn(timeout_s)

    def learn(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        if self._worker is not None and not self.is_late:
            self.late_after_s = min(
                max(_LATE_FLOOR_S, _LATE_FACTOR * max(self._worker.job_times_s)), timeout_s
            )

    def keep_watch(self, now_s: float) -> None:
        if self._timer is None and self._worker is not None and self._worker.leases:
            wait_s = max(self.late_after_s - self._worker.silent_s(now_s), _STACK_WAIT_S)
            self._timer = self._loop.call_later(wait_s, self._look)

    def _look(self) -> None:
        self._timer, now_s, worker = None, time.monotonic(), self._worker
        if worker is not None and (silent_s := worker.silent_s(now_s)) >= self.late_after_s:
            if not self.is_late:
                self.is_late = True
                self._on_late()
            if self._has_spare() or silent_s >= self._timeout_s:
                if worker.stack_asked_s is not None:
                    self._on_hung(worker.hang(now_s), silent_s >= self._timeout_s)
                    return
                worker.ask_for_stack(now_s)
        self.keep_watch(now_s)
