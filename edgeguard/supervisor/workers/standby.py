"""Keeps a warm spare of the active worker, where the config asks for one and memory allows it."""

from collections.abc import Callable

from edgeguard.config.schema import Config
from edgeguard.events import Report
from edgeguard.ipc.worker_messages import LoadModel
from edgeguard.playbook.decisions import Failure
from edgeguard.supervisor.workers.memory_budget import MemoryBudget
from edgeguard.supervisor.workers.process import Worker

_LOOK_FOR_ROOM_EVERY_S = 5.0


class Standby:
    def __init__(self, config: Config, room: MemoryBudget, report: Callable[[Report], None]) -> None:
        self.config, self._room, self._report = config, room, report
        self.worker: Worker | None = None
        self._failures = 0
        self._not_before_s = 0.0

    @property
    def is_warm(self) -> bool:
        return self.worker is not None and self.worker.ready is not None

    @property
    def is_loading(self) -> bool:
        return self.worker is not None and self.worker.ready is None

    def keep_warm(self, active: Worker, spawn_twin: Callable[[Worker], Worker], now_s: float) -> None:
        if self.worker is not None:
            if self.worker.silent_s(now_s) > self.config.inference.load_timeout_s:
                failure = self.worker.hang(now_s)
                self.dismiss()
                self.lost(failure, now_s)
            elif self.is_warm and (silent_s := self.worker.ping(now_s)) > self.config.inference.timeout_s:
                evidence = {"pid": self.worker.child.pid, "silent_s": round(silent_s, 3)}
                self.dismiss()
                self.lost(Failure("hang", "it stopped answering", evidence), now_s)
            elif self.is_warm and now_s - self.worker.spawned_s > self.config.playbook.restart.stable_after_s:
                self._failures = 0
        elif self.config.inference.standby and now_s >= self._not_before_s:
            try:
                if lacking := self._room.lacking_for(active.name):
                    self.lost(Failure("load", "free memory cannot hold one", lacking), now_s)
                    self._not_before_s = now_s + _LOOK_FOR_ROOM_EVERY_S
                else:
                    self.worker = spawn_twin(active)
            except OSError as error:
                self.lost(Failure("load", f"no process could be started: {error.strerror}"), now_s)

    def release(self) -> Worker | None:
        """The spare, if it is warm."""
        spare = self.worker if self.is_warm else None
        if spare is not None:
            self.worker, self._failures = None, 0
        return spare

    def release_for(self, order: LoadModel) -> Worker | None:
        """The spare, warm or still loading, if it is the very worker that is asked for."""
        if self.worker is None or self.worker.order.spec != order.spec or order.trial_limit_ms is not None:
            return None
        spare, self.worker = self.worker, None
        return spare

    def dismiss(self, into: list[Worker] | None = None) -> bool:
        spare, self.worker = self.worker, None
        if spare is not None:
            spare.child.kill()
            if into is not None:
                into.append(spare)
        return spare is not None

    def dismiss_unless_like(self, order: LoadModel) -> None:
        if self.worker is not None and self.worker.order.spec != order.spec:
            self.dismiss()

    def lost(self, failure: Failure, now_s: float) -> None:
        self.worker = None
        self._failures += 1
        restart = self.config.playbook.restart
        self._not_before_s = now_s + min(
            restart.backoff_first_s * 2 ** min(self._failures - 1, 30), restart.backoff_max_s
        )
        if self._failures == 1:
            message = f"There is no standby worker for now, because {failure.why}."
            data = {"reason": "no_standby", "evidence": dict(failure.evidence)}
            self._report(Report("alarm", "warning", message, data))
