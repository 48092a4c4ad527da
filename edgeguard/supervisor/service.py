"""The supervisor: one event loop, from start to stop."""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgeguard import __version__
from edgeguard.errors import UserError
from edgeguard.events import Report
from edgeguard.pinning.choosing import Choice
from edgeguard.pinning.lock import device_runtime
from edgeguard.readings import Reading
from edgeguard.reporting.commands import Command, Refusal
from edgeguard.reporting.results import RunIdentity
from edgeguard.reporting.systemd import Systemd
from edgeguard.storage import records
from edgeguard.storage.writer import StoreWriter
from edgeguard.supervisor import tasks
from edgeguard.supervisor.baselines import first_playbook, save_baselines
from edgeguard.supervisor.commands.actions import Actions
from edgeguard.supervisor.commands.control_socket import Requests
from edgeguard.supervisor.frames.ledger import unix_offset_s
from edgeguard.supervisor.line import Line
from edgeguard.supervisor.reporter import Reporter
from edgeguard.supervisor.revisions.controller import Revisions
from edgeguard.supervisor.status.announcer import STOPPED, VANISHED, Announcer
from edgeguard.supervisor.timekeeping import Timekeeper
from edgeguard.telemetry.sampler import Sampler
from edgeguard.threads import in_thread

log = logging.getLogger(__name__)

_TICK_S = 0.25


@dataclass
class _Chore:
    every_s: float
    work: Callable[[], object]
    due_s: float


def _started(run: RunIdentity, store: StoreWriter) -> Report:
    was_clean = records.last_run_stopped(store.database) if store.database else None
    data = {"run_id": run.run_id, "config_revision": run.config_revision, "last_stop_was_clean": was_clean}
    if was_clean is False:
        message = f"edgeguard {__version__} started after a crash or a power cut: the last run has no end."
        return Report("started", "warning", message, data)
    return Report("started", "info", f"edgeguard {__version__} started.", data)


class Service:
    def __init__(self, path: Path, choice: Choice, recent_log: Callable[[], list[str]]) -> None:
        revision, self._choice = choice.revision, choice
        self._config = config = revision.config
        self._loop = asyncio.get_running_loop()
        self._stopping = asyncio.Event()
        self._failure: BaseException | None = None
        self._systemd, self._timekeeper = Systemd(), Timekeeper()
        run = RunIdentity(config.device.id, config.device.product, revision.contents.id)
        self._reporter = reporter = Reporter(
            config, run, will=self._will, on_command=self._hear_command, recent_log=recent_log
        )
        playbook = first_playbook(revision, reporter.store, choice.reports.append)
        self._line = line = Line(
            revision, run, playbook, report=self._report, on_result=reporter.result, on_change=self._changed
        )
        self._revisions = Revisions(path, line, choice.history, self._report, self._switched)
        self._actions = Actions(line, self._revisions, reporter.store, self._report)
        self._announcer = Announcer(line, self._revisions, reporter, self._systemd, self._reading)
        self._sampler = self._make_sampler()
        self._metrics = _Chore(0, self._announcer.publish_metrics, 0)
        now_s = time.monotonic()
        self._chores = [
            self._metrics,
            _Chore(1, self._announcer.export, now_s),
            _Chore(2, lambda: tasks.begin(self._revisions.files.look()), now_s + 1),
            _Chore(60, self._checkpoint, now_s + 60),
            _Chore(60, self._revisions.save_again, now_s + 60),
            _Chore(1800, lambda: reporter.store.write(save_baselines(line.playbook)), now_s + 1800),
            _Chore(3600, lambda: reporter.store.write(*records.prune_by_count()), now_s),
            # Not at start: a clock that boots in the future would take the whole record for old.
            _Chore(3600, self._prune_by_age, now_s + 3600),
        ]

    async def run(self, duration_s: float | None) -> None:
        line, reporter = self._line, self._reporter
        self._loop.set_exception_handler(self._on_bug)
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._stopping.set)
        self._loop.add_signal_handler(signal.SIGHUP, lambda: tasks.begin(self._reload()))
        line.start()
        started = _started(line.run, reporter.store)
        reporter.start()
        self._configure_reporting()
        reporter.store.write(line.ledger.opening_entry())
        for report in (started, *self._choice.reports):
            self._report(report)
        self._revisions.start(self._choice.earlier)
        self._sampler.start()
        await reporter.control.start(
            Requests(
                line, self._revisions, self._actions, self._announcer, reporter, self._checkpoint
            ).handlers()
        )
        if duration_s is not None:
            self._loop.call_later(duration_s, self._stopping.set)
        gc.freeze()
        self._tick()
        await self._stopping.wait()
        await self._stop()
        if self._failure is not None:
            raise self._failure

    def _tick(self) -> None:
        if self._stopping.is_set():
            return
        line, now_s = self._line, time.monotonic()
        self._loop.call_later(_TICK_S, self._tick)
        if stall := self._timekeeper.stall(now_s):
            self._report(stall)
            return  # what the children said meanwhile is unread, so their silence says nothing
        if step := self._timekeeper.step(unix_offset_s()):
            self._report(step)
        line.tick(now_s)
        seen = line.observation(now_s, self._reading())
        self._revisions.observe(seen)
        line.pool.carry_out(line.playbook.observe(seen))
        line.pool.carry_out(line.pool.enforcer.runtime_seen(device_runtime(seen.reading)))
        self._reporter.recorder.observe(seen, line.pool.active.name if line.pool.active else None)
        self._actions.watch_worker()
        self._refresh_status()
        for chore in self._chores:
            if now_s >= chore.due_s:
                chore.due_s = max(chore.due_s + chore.every_s, now_s)
                chore.work()
        self._reporter.broker.pump()
        self._systemd.alive(now_s)

    def _make_sampler(self) -> Sampler:
        return Sampler(self._config.telemetry.source, self._config.telemetry.every_s, self._config.state_dir)

    def _configure_reporting(self) -> None:
        self._reporter.configure(self._config, self._line.run)
        self._metrics.every_s = self._config.mqtt.metrics_every_s if self._config.mqtt else float("inf")
        self._metrics.due_s = time.monotonic() + self._metrics.every_s

    def _switched(self) -> None:
        old, self._config = self._config, self._line.revision.config
        self._configure_reporting()
        if self._config.telemetry != old.telemetry:
            in_thread(self._sampler.stop)
            self._sampler = self._make_sampler()
            self._sampler.start()
        self._changed()

    async def _reload(self) -> None:
        try:
            if await self._revisions.apply("SIGHUP") is None:
                log.info("The config has not changed.")
        except UserError as error:
            log.warning("The config was not reloaded: %s.", error)

    def _hear_command(self, command: Command | Refusal) -> None:
        async def answer() -> None:
            reply = await self._actions.answer(command, "mqtt", "someone over MQTT")
            self._reporter.broker.send_reply(reply.model_dump_json())

        if not self._stopping.is_set():
            tasks.begin(answer())

    def _will(self) -> str:
        return self._announcer.offline(VANISHED)

    def _reading(self) -> Reading:
        active = self._line.pool.active
        return self._line.with_worker(self._sampler.latest(active.child.pid if active else None))

    def _report(self, report: Report) -> None:
        self._reporter.event(report)
        self._revisions.hear(report)
        self._changed()

    def _changed(self) -> None:
        self._loop.call_soon(self._refresh_status)  # once what is changing has all changed

    def _refresh_status(self) -> None:
        line = self._line
        if self._stopping.is_set():
            return
        if line.opened_s is not None:
            self._systemd.ready()
        elif line.playbook.is_exhausted and not self._revisions.undo_for_want_of_a_model():
            faults = line.pool.load_faults.items()
            problems = [line.revision.file.model_problem(rung, key, cause) for rung, (key, cause) in faults]
            self._end_with(UserError("\n".join(["no model is usable", *problems])))
            return
        self._announcer.refresh()

    def _checkpoint(self) -> None:
        in_flight = [name for name, queue in self._line.flow.queues.items() if queue.unreported]
        self._reporter.store.write(*self._line.ledger.checkpoint(time.monotonic(), in_flight))

    def _prune_by_age(self) -> None:
        self._reporter.store.write(*records.prune_by_age(time.time() - self._config.device.keep_for_s))

    def _on_bug(self, _loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """After a bug the books cannot be trusted. Stop, and let systemd start afresh."""
        self._end_with(context.get("exception") or RuntimeError(context["message"]))

    def _end_with(self, failure: BaseException) -> None:
        self._failure = self._failure or failure
        self._stopping.set()

    async def _stop(self) -> None:
        line, reporter = self._line, self._reporter
        self._systemd.stopping()
        tasks.cancel_all()
        await line.stop()
        self._sampler.stop()
        reporter.store.write(*line.ledger.closing_entries(time.monotonic()), save_baselines(line.playbook))
        self._announcer.publish_metrics()
        reporter.event(Report("stopped", "info", "edgeguard stopped.", {"run_id": line.run.run_id}))
        reporter.broker.send_status(self._announcer.offline(STOPPED))
        await reporter.close()
