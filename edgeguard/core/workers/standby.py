"""Keeps a warm twin of the active worker, where the config asks for one and memory allows it. Pure."""

from collections.abc import Callable

from edgeguard.config.schema import Config
from edgeguard.core.playbook.decisions import Failure
from edgeguard.core.workers.pool import WorkerPool
from edgeguard.core.workers.worker import Worker
from edgeguard.rate_limit import backoff_s
from edgeguard.text.sentences import say
from edgeguard.types import Report, alarm

_LOOK_FOR_MEMORY_EVERY_S = 5.0


class Standby:
    def __init__(self, pool: WorkerPool) -> None:
        self._pool, self._alarms = pool, pool.effects.alarms
        self.worker: Worker | None = None
        self._alarm: Report | None = None
        self._failures = 0
        self._not_before_s = 0.0

    @property
    def is_warm(self) -> bool:
        return self.worker is not None and self.worker.state == "warm"

    def show_alarm(self, *, is_wanted: bool) -> None:
        """A standby that is warm for a moment hides the alarm, but does not end it."""
        self._alarms.set(self, self._alarm if is_wanted and not self.is_warm else None)

    def keep_warm(self, config: Config, request_twin: Callable[[], Worker], now_s: float) -> None:
        if not config.inference.standby:
            self.dismiss()
            self._failures, self._alarm = 0, None
        elif self.worker is not None:
            if self.is_warm and now_s - self.worker.since_s > config.playbook.restart.stable_after_s:
                self._failures, self._alarm = 0, None
        elif now_s >= self._not_before_s:
            self._start(config, request_twin(), now_s)

    def release(self) -> Worker | None:
        """Hands the standby over, warm or not."""
        worker, self.worker = self.worker, None
        if worker is not None and worker.state == "warm":
            self._failures, self._alarm = 0, None
        return worker

    def dismiss(self) -> None:
        if (worker := self.release()) is not None:
            worker.dismiss()

    def lost(self, config: Config, failure: Failure, now_s: float) -> None:
        restart = config.playbook.restart
        self.worker, self._failures = None, self._failures + 1
        self._not_before_s = now_s + backoff_s(self._failures, restart.backoff_first_s, restart.backoff_max_s)
        if self._alarm is None:
            message = say("workers.no_standby", why=failure.why)
            self._alarm = alarm("no_standby", message, "warning", evidence=dict(failure.evidence))
            self._pool.effects.report(self._alarm)

    def _start(self, config: Config, worker: Worker, now_s: float) -> None:
        if (lacking := self._pool.lacking_for(worker)) is None:
            self.worker = worker
            worker.start()
            return
        is_passing = self._pool.is_worth_waiting(worker)
        worker.dismiss()
        if not is_passing:
            self.lost(config, Failure("no_room", say("workers.no_room"), lacking), now_s)
            self._not_before_s = now_s + _LOOK_FOR_MEMORY_EVERY_S
