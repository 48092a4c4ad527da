"""The supervisor: one event loop, from start to stop."""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from edgeguard import __version__
from edgeguard.config.loading import ConfigFile
from edgeguard.errors import UserError
from edgeguard.events import Report
from edgeguard.readings import Reading
from edgeguard.reporting.messages import Metrics
from edgeguard.reporting.reporter import Reporter
from edgeguard.reporting.results import RunIdentity
from edgeguard.reporting.systemd import Systemd
from edgeguard.storage import records
from edgeguard.supervisor import snapshots
from edgeguard.supervisor.baselines import make_playbook, save_baselines
from edgeguard.supervisor.health import Verdict
from edgeguard.supervisor.ledger import unix_offset_s
from edgeguard.supervisor.line import Line
from edgeguard.telemetry.sampler import Sampler

log = logging.getLogger(__name__)

_TICK_S = 0.25
_CHECKPOINT_EVERY_S = 60.0
_SAVE_BASELINES_EVERY_S = 1800.0
_PRUNE_EVERY_S = 3600.0
_CHECKPOINT_WITHIN_S = 2.0


@dataclass
class _Chore:
    every_s: float
    work: Callable[[], None]
    due_s: float


class Service:
    def __init__(self, file: ConfigFile) -> None:
        self._file, config = file, file.config
        self._loop = asyncio.get_running_loop()
        self._run = RunIdentity.of(file)
        self._systemd = Systemd()
        self._reporter = Reporter(config, self._run, will=lambda: self._offline(snapshots.VANISHED))
        self._playbook = make_playbook(config, self._reporter.store, self._report)
        self._line = Line(
            config,
            self._run.run_id,
            self._playbook,
            report=self._report,
            on_result=self._reporter.result,
            on_change=self._changed,
        )
        self._sampler = Sampler(config.telemetry.source, config.telemetry.every_s, config.state_dir)
        self._status: dict[str, Any] = {}
        self._stopping = asyncio.Event()
        self._failure: BaseException | None = None

    async def run(self, duration_s: float | None) -> None:
        self._loop.set_exception_handler(self._on_bug)
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._stopping.set)
        self._loop.add_signal_handler(signal.SIGHUP, log.info, "Restart the service to use an edited config.")
        await self._reporter.control.start(
            {"status": self._answer_status, "checkpoint": self._answer_checkpoint}
        )
        self._reporter.start()
        self._reporter.store.write(self._line.ledger.opening_entry())
        started = {"run_id": self._run.run_id, "config_revision": self._run.config_revision}
        self._report(Report("started", "info", f"edgeguard {__version__} started.", started))
        self._line.start()
        self._sampler.start()
        if duration_s is not None:
            self._loop.call_later(duration_s, self._stopping.set)
        gc.freeze()
        self._tick(self._chores())
        await self._stopping.wait()
        await self._stop()
        if self._failure is not None:
            raise self._failure

    def _chores(self) -> list[_Chore]:
        config, store, now_s = self._file.config, self._reporter.store, time.monotonic()
        chores: list[tuple[float, Callable[[], None]]] = [
            (_CHECKPOINT_EVERY_S, self._checkpoint),
            (_SAVE_BASELINES_EVERY_S, lambda: store.write(save_baselines(self._playbook))),
        ]
        if config.mqtt is not None:
            chores.append((config.mqtt.metrics_every_s, self._publish_metrics))
        prune = _Chore(
            _PRUNE_EVERY_S, lambda: store.write(*records.prune(time.time() - config.device.keep_for_s)), now_s
        )
        return [prune, *(_Chore(every_s, work, now_s + every_s) for every_s, work in chores)]

    def _tick(self, chores: list[_Chore]) -> None:
        if self._stopping.is_set():
            return
        now_s = time.monotonic()
        self._loop.call_later(_TICK_S, self._tick, chores)
        self._line.tick(now_s)
        self._line.pool.carry_out(self._playbook.observe(self._line.observation(now_s, self._reading())))
        self._refresh_status()
        for chore in chores:
            if now_s >= chore.due_s:
                chore.due_s = max(chore.due_s + chore.every_s, now_s)
                chore.work()
        if self._reporter.mqtt is not None:
            self._reporter.mqtt.pump()
        self._systemd.alive(now_s)

    def _reading(self) -> Reading:
        active = self._line.pool.active
        return self._line.with_worker(self._sampler.latest(active.child.pid if active else None))

    def _report(self, report: Report) -> None:
        self._reporter.event(report)
        self._changed()

    def _changed(self) -> None:
        self._loop.call_soon(self._refresh_status)  # once what is changing has all changed

    def _refresh_status(self) -> None:
        if self._stopping.is_set():
            return
        if self._line.opened_s is not None:
            self._systemd.ready()
        elif self._playbook.is_exhausted:
            faults = self._line.pool.load_faults.items()
            problems = [self._file.model_problem(rung, key, cause) for rung, (key, cause) in faults]
            self._end_with(UserError("\n".join(["no model is usable", *problems])))
            return
        fields = snapshots.live_status_fields(self._line, time.monotonic())
        fields["anomalies"] = [anomaly.message for anomaly in self._playbook.open_anomalies]
        if fields != self._status:
            self._status = fields
            self._systemd.status(f"{fields['state']}: {fields['message']}")
            if self._reporter.mqtt is not None:
                self._reporter.mqtt.send_status(snapshots.status_message(self._run, fields).model_dump_json())

    def _offline(self, verdict: Verdict) -> str:
        fields = snapshots.offline_status_fields(verdict, list(self._file.config.cameras))
        return snapshots.status_message(self._run, fields).model_dump_json()

    def _metrics(self) -> Metrics:
        dropped = self._reporter.mqtt.dropped if self._reporter.mqtt else 0
        return snapshots.metrics_message(self._run, self._line, self._reading(), dropped)

    def _publish_metrics(self) -> None:
        if self._reporter.mqtt is not None:
            self._reporter.mqtt.send("metrics", self._metrics().model_dump_json())

    def _checkpoint(self) -> None:
        in_flight = [name for name, queue in self._line.flow.queues.items() if queue.unreported]
        self._reporter.store.write(*self._line.ledger.checkpoint(time.monotonic(), in_flight))

    async def _answer_status(self) -> dict[str, Any]:
        self._refresh_status()
        status = snapshots.status_message(self._run, self._status)
        return {**status.model_dump(), "metrics": self._metrics().model_dump()}

    async def _answer_checkpoint(self) -> dict[str, Any]:
        """Gives the time up to which each camera's ledger is stored."""
        self._checkpoint()
        reached = {
            name: each.reached_s + unix_offset_s() for name, each in self._line.ledger.timelines.items()
        }
        written = asyncio.Event()
        self._reporter.store.when_written(lambda: self._reporter.from_thread(written.set))
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(written.wait(), _CHECKPOINT_WITHIN_S)
        return reached

    def _on_bug(self, _loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """After a bug the books cannot be trusted. Stop, and let systemd start afresh."""
        self._end_with(context.get("exception") or RuntimeError(context["message"]))

    def _end_with(self, failure: BaseException) -> None:
        self._failure = self._failure or failure
        self._stopping.set()

    async def _stop(self) -> None:
        self._systemd.stopping()
        await self._line.stop()
        self._sampler.stop()
        self._reporter.store.write(
            *self._line.ledger.closing_entries(time.monotonic()), save_baselines(self._playbook)
        )
        self._publish_metrics()
        self._report(Report("stopped", "info", "edgeguard stopped.", {"run_id": self._run.run_id}))
        if self._reporter.mqtt is not None:
            self._reporter.mqtt.send_status(self._offline(snapshots.STOPPED))
        await self._reporter.close()
