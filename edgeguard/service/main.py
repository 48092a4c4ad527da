"""The supervisor's shell: one event loop, from start to stop, around the decisions in `core/line.py`."""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edgeguard import __version__
from edgeguard.core.effects import Effects
from edgeguard.core.frames.frame import RunIdentity
from edgeguard.core.line import Line, Saved
from edgeguard.core.outputs import Notice
from edgeguard.core.timekeeping import Timekeeper
from edgeguard.core.workers.worker import Worker
from edgeguard.errors import UserError
from edgeguard.messages.commands import Command, Refusal
from edgeguard.pinning.choosing import Choice
from edgeguard.publish import clock
from edgeguard.readings import Reading, with_highest_of_workers
from edgeguard.service import tasks
from edgeguard.service.announcer import Announcer, Outside
from edgeguard.service.child import end_all_children, until
from edgeguard.service.commands.actions import Actions
from edgeguard.service.commands.control_socket import Requests
from edgeguard.service.driver import LocalMemory, now
from edgeguard.service.machine import Machine
from edgeguard.service.plc.counters import SYNC_EVERY_S, CounterFile
from edgeguard.service.reporter import Reporter
from edgeguard.service.revisions.file_watch import FileWatch
from edgeguard.service.revisions.files import RevisionFiles
from edgeguard.service.revisions.releases import Releases
from edgeguard.service.systemd import Systemd
from edgeguard.store import records
from edgeguard.store.references import read_copies
from edgeguard.telemetry.process import with_worker
from edgeguard.telemetry.sampler import Sampler
from edgeguard.text.sentences import say
from edgeguard.threads import in_thread
from edgeguard.types import Report

log = logging.getLogger(__name__)

_TICK_S = 0.25
# A start that has lasted this long has not crashed, even if its model is still loading.
_STARTED_AFTER_S = 5.0


@dataclass
class _Chore:
    every_s: float
    work: Callable[[], object]
    due_s: float


class Service:
    def __init__(self, path: Path, choice: Choice, recent_log: Callable[[], list[str]]) -> None:
        self._path, self._choice, revision = path.resolve(), choice, choice.revision
        self._config = config = revision.config
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        self._failure: BaseException | None = None
        self._is_refresh_due = False
        self._systemd, self._timekeeper = Systemd(), Timekeeper()
        run = RunIdentity(config.device.id, config.device.product, revision.contents.id)
        self._reporter: Reporter = Reporter(
            config,
            run,
            will=lambda: self._announcer.offline("connection_lost").model_dump_json(),
            on_command=self._on_command,
            on_report=self._report,
            on_change=lambda: self._on_notice("status_changed"),
            checkpoint=self._checkpoint,
            recent_log=recent_log,
        )
        reporter, state, counters = self._reporter, self._reporter.store.state, CounterFile(config.state_dir)
        documents = records.read_documents(state.database) if state.database else {}
        saved = Saved(documents, counters.read(), read_copies(config.state_dir))
        self._was_clean = records.last_run_stopped(state.database) if state.database else None
        self._line = line = Line(Effects(now(), LocalMemory()), choice, run, saved)
        self._files = RevisionFiles(path, config.state_dir, choice.history, self._report)
        self._announcer: Announcer = Announcer(
            line, reporter, self._systemd, self._outside, self._line_reading
        )
        self._machine = machine = Machine(
            line,
            reporter,
            self._files,
            counters,
            on_notice=self._on_notice,
            on_report=self._report,
            state_code=lambda: self._announcer.state_code,
        )
        self._driver = machine.driver
        self._file_watch = FileWatch(path, line, machine.driver)
        self._releases = Releases(path, line, choice.history, lambda: self._on_notice("status_changed"))
        self._actions = Actions(line, machine.driver, self._files, self._releases, reporter)
        self._sampler = self._make_sampler()
        now_s = time.monotonic()
        self._metrics = _Chore(0, lambda: reporter.metrics(self._announcer.metrics()), 0)
        self._chores = [
            self._metrics,
            _Chore(1, self._export, now_s),
            _Chore(2, lambda: tasks.begin(self._file_watch.look()), now_s + 1),
            _Chore(SYNC_EVERY_S, machine.sync_counters, now_s),
            _Chore(60, self._checkpoint, now_s + 60),
            _Chore(60, lambda: self._files.save_history() if self._files.is_behind else None, now_s + 60),
            # Ended workers and revisions hold cycles. Python would let megabytes of those pile up first.
            _Chore(60, gc.collect, now_s + 30),
            _Chore(1800, lambda: self._driver.send(line.save), now_s + 1800),
            _Chore(3600, lambda: state.add(*records.prune_by_count()), now_s),
            # This is not done at the start: a clock that boots in the future would take everything for old.
            _Chore(3600, self._prune_by_age, now_s + 3600),
        ]

    async def run(self, duration_s: float | None) -> None:
        self._loop.set_exception_handler(self._on_bug)
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._stopping.set)
        self._loop.add_signal_handler(signal.SIGHUP, lambda: tasks.begin(self._reload("SIGHUP")))
        await self._start()
        if duration_s is not None:
            self._loop.call_later(duration_s, self._stopping.set)
        gc.freeze()
        self._tick()
        await self._stopping.wait()
        await self._stop()
        if self._failure is not None:
            raise self._failure

    @property
    def counts(self) -> tuple[int, int]:
        """The frames that this run has inspected, and those that it has missed."""
        ledger = self._line.accounts.ledger
        return ledger.inspected.total(), ledger.missed.total()

    async def _start(self) -> None:
        line, reporter, run = self._line, self._reporter, self._line.equipment.run
        reporter.start()
        reporter.store.state.add(records.start_run(run.run_id, line.effects.unix_s))
        reporter.configure(self._config, run)
        data = {
            "run_id": run.run_id,
            "config_revision": run.config_revision,
            "last_stop_was_clean": self._was_clean,
        }
        if self._was_clean is False:
            self._report(
                Report("started", "warning", say("status.started_after_crash", version=__version__), data)
            )
        else:
            self._report(Report("started", "info", say("status.started", version=__version__), data))
        for report in self._choice.reports:
            self._report(report)
        self._driver.send(line.start)
        self._machine.images.send_again(reporter.publisher.resend)
        self._sampler.start()
        self._announcer.refresh()
        requests = Requests(self._path, line, self._driver, self._actions, self._announcer, reporter)
        await reporter.control.start(requests.handlers() | {"plc": self._plc_view})

    async def _plc_view(self, _: object) -> dict[str, object]:
        return self._machine.plc_view()

    def _tick(self) -> None:
        if self._stopping.is_set():
            return
        line, reporter, (now_s, unix_offset_s) = self._line, self._reporter, now()
        equipment = line.equipment
        self._loop.call_later(_TICK_S, self._tick)
        self._systemd.alive(now_s)
        if stall := self._timekeeper.stall(now_s):
            self._report(stall)
        if self._timekeeper.skips_tick:
            return
        if step := self._timekeeper.step(unix_offset_s):
            self._report(step)
        readings = [self._reading(each.active) for each in equipment.pipelines]
        self._driver.send(line.tick, readings, clock.week_s())
        model = active.name if (active := equipment.pipelines[0].active) else None
        recorded = replace(line.observations[0], reading=with_highest_of_workers(readings))
        reporter.recorder.observe(
            recorded, model, {each.name: each.picture_check.figures for each in equipment.cameras}
        )
        self._actions.watch_workers()
        self._end_if_no_model_loads()
        self._announcer.tick(now_s)
        for chore in self._chores:
            if now_s >= chore.due_s:
                chore.due_s = max(chore.due_s + chore.every_s, now_s)
                chore.work()
        self._machine.tick(now_s)
        reporter.tick(now_s)
        is_up = equipment.opened_s is not None and not equipment.holds_cameras
        if is_up or now_s - line.accounts.ledger.started_s > _STARTED_AFTER_S:
            self._count_as_started()

    def _on_notice(self, notice: Notice) -> None:
        if notice == "switched":
            self._switched()
        # The status is made once everything that is changing has changed.
        if not self._is_refresh_due:
            self._is_refresh_due = True
            self._loop.call_soon(self._refresh)

    def _refresh(self) -> None:
        self._is_refresh_due = False
        self._end_if_no_model_loads()
        if self._stopping.is_set():
            return
        if self._line.has_started and not self._line.equipment.holds_cameras:
            self._systemd.ready()
        self._announcer.refresh()

    def _end_if_no_model_loads(self) -> None:
        if self._line.has_no_usable_model and not self._stopping.is_set():
            pipelines = self._line.equipment.pipelines
            problems = [problem for each in pipelines for problem in each.load_problems.values()]
            self._end_with(UserError("\n".join(["no model is usable", *dict.fromkeys(problems)])))

    def _switched(self) -> None:
        old, self._config = self._config, self._line.equipment.revision.config
        self._metrics.every_s = self._config.mqtt.metrics_every_s if self._config.mqtt else float("inf")
        self._metrics.due_s = time.monotonic() + self._metrics.every_s
        self._file_watch.forget()
        if self._config.telemetry != old.telemetry:
            in_thread(self._sampler.stop)
            self._sampler = self._make_sampler()
            self._sampler.start()

    def _report(self, report: Report) -> None:
        """The shell's own events. The core's come as outputs."""
        self._reporter.report(report)
        if report.kind == "alarm" and report.data["reason"] == "state_lost":
            self._driver.send(self._line.state_lost)
        self._on_notice("status_changed")

    def _on_command(self, command: Command | Refusal) -> None:
        async def answer() -> None:
            reply = await self._actions.answer(command, "mqtt", say("replies.someone"))
            self._reporter.broker.send_reply(reply.model_dump_json())

        if not self._stopping.is_set():
            tasks.begin(answer())

    async def _reload(self, who: str) -> None:
        try:
            if await self._actions.apply(who) is None:
                log.info("The config has not changed.")
        except UserError as error:
            log.warning("The config was not reloaded: %s.", error)

    def _outside(self) -> Outside:
        plc = self._machine.plc
        return Outside(self._file_watch.edit, plc.last_poll_unix_s if plc else None, self._releases.incoming)

    def _make_sampler(self) -> Sampler:
        return Sampler(self._config.telemetry.source, self._config.telemetry.every_s, self._config.state_dir)

    def _reading(self, worker: Worker | None) -> Reading:
        if worker is None:
            return replace(self._sampler.latest(None), gpu_memory_bytes=None)
        ring_bytes = sum(ring.size_bytes for ring in worker.order.rings)
        return with_worker(self._sampler.latest(worker.pid), worker.pid, ring_bytes)

    def _line_reading(self) -> Reading:
        return with_highest_of_workers(
            [self._reading(each.active) for each in self._line.equipment.pipelines]
        )

    def _export(self) -> None:
        if self._reporter.prometheus.wants_metrics_each_second:
            self._reporter.prometheus.metrics(self._announcer.metrics())

    def _checkpoint(self) -> None:
        self._driver.send(self._line.checkpoint)

    def _prune_by_age(self) -> None:
        self._reporter.store.state.add(*records.prune_by_age(time.time() - self._config.device.keep_for_s))

    def _count_as_started(self) -> bool:
        history = self._choice.history
        was_unfinished, history.unfinished_starts = history.unfinished_starts > 0, 0
        if was_unfinished:
            self._files.save_history()
        return was_unfinished

    def _on_bug(self, _loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """After a bug the books cannot be trusted. The service stops, and systemd starts it again."""
        self._end_with(context.get("exception") or RuntimeError(context["message"]))

    def _end_with(self, failure: BaseException) -> None:
        self._failure = self._failure or failure
        self._stopping.set()

    async def _stop(self) -> None:
        """The frames that have been captured are finished, if that is quick. The rest are accounted for."""
        line, reporter, send = self._line, self._reporter, self._driver.send
        equipment, flow = line.equipment, line.accounts.flow
        self._systemd.stopping()
        send(line.wind_down)
        tasks.cancel_all()
        await until(lambda: all(each.has_exited for each in equipment.cameras.links.values()), within_s=0.7)
        await until(
            lambda: not (flow.in_flight and any(each.active for each in equipment.pipelines)), within_s=1.0
        )
        send(line.abandon_frames)
        await end_all_children(within_s=0.7)
        send(line.abandon_frames)
        await self._stop_recording()
        if self._failure is None and self._count_as_started():
            await self._files.saved()
        self._sampler.stop()
        send(line.close)
        reporter.store.state.add(records.stop_run(equipment.run.run_id, line.effects.unix_s))
        reporter.metrics(self._announcer.metrics())
        reporter.report(Report("stopped", "info", say("status.stopped"), {"run_id": equipment.run.run_id}))
        reporter.status(self._announcer.offline("stopped"))
        await reporter.close()

    async def _stop_recording(self) -> None:
        """A result that is still not on the disk is not published: the next start sends it, or judges it."""
        line, machine = self._line, self._machine
        self._driver.send(line.close_parts)
        if machine.plc is not None:
            await machine.plc.close_and_wait()
        machine.sync_counters()
        if machine.recording is not None:
            machine.recording.writer.is_closing = True
        await self._reporter.stored(within_s=1.0)
        if machine.recording is not None:
            machine.recording.close(is_all_stored=line.is_all_on_disk)
