"""Carries out each of the core's outputs, through the part of the shell whose job it is."""

import asyncio
import os
import socket
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from edgeguard.core import outputs
from edgeguard.core.cameras import references
from edgeguard.core.line import Line
from edgeguard.errors import UserError
from edgeguard.ipc.root_sockets import ARGUS_SOCKET
from edgeguard.service import tasks
from edgeguard.service.driver import Driver
from edgeguard.service.images import Images
from edgeguard.service.plc.counters import CounterFile
from edgeguard.service.reporter import Reporter
from edgeguard.service.revisions.files import RevisionFiles
from edgeguard.store import records
from edgeguard.store.references import write_copy
from edgeguard.types import Report

if TYPE_CHECKING:
    from edgeguard.service.plc.link import Plc
    from edgeguard.service.recording import Recording


class Machine:
    def __init__(
        self,
        line: Line,
        reporter: Reporter,
        files: RevisionFiles,
        counters: CounterFile,
        *,
        on_notice: Callable[[outputs.Notice], None],
        on_report: Callable[[Report], None],
        state_code: Callable[[], int],
    ) -> None:
        self._line, self._reporter, self._files, self._counters = line, reporter, files, counters
        self._on_notice, self._on_report, self._state_code = on_notice, on_report, state_code
        self.driver = driver = Driver(line, self._carry_out)
        self.images = Images(
            reporter.store, driver.sender(line.image_synced), driver.sender(line.journal_changed)
        )
        self.recording: Recording | None = None
        self.plc: Plc | None = None
        self._work: dict[int, asyncio.Future[None]] = {}

    def tick(self, now_s: float) -> None:
        if self.recording is not None:
            self.recording.tick()
        if self.plc is not None:
            self.plc.tick(now_s)
        self._reporter.alarms.set(self, self.plc.failure if self.plc else None)

    def sync_counters(self) -> None:
        if not self._counters.is_synced:
            self._reporter.store.state.when_written(self._counters.sync)

    def _carry_out(self, output: outputs.Output) -> None:
        state = self._reporter.store.state
        match output:
            case outputs.PublishResult(frame):
                self._reporter.result(frame)
            case outputs.WriteRecord() | outputs.StoreRecord() | outputs.MarkInDoubt():
                assert self.recording is not None
                self.recording.carry_out(output)
            case outputs.SavePlcCounters(counters):
                self._counters.write(counters)
            case outputs.StoreImage() | outputs.StoreFolderNotes() | outputs.MarkPublished():
                self.images.carry_out(output)
            case Report():
                self._reporter.report(output)
            case outputs.SaveDocument(name, document):
                self._save(name, document)
            case outputs.SaveSpans(spans):
                state.add(*(records.add_span(self._line.equipment.run.run_id, span) for span in spans))
            case outputs.BeginWork() | outputs.CancelWork():
                self._see_to(output)
            case str():
                self._notice(output)

    def _save(self, name: str, document: object) -> None:
        state = self._reporter.store.state
        state.add(records.save_document(name, document))
        if name.startswith(references.DOCUMENTS):
            state.when_written(partial(write_copy, state.thread.state_dir, name, document))

    def _notice(self, notice: outputs.Notice) -> None:
        if notice == "save_history":
            self._files.save_history()
            return
        if notice == "switched":
            self._follow_revision()
        self._on_notice(notice)

    def _see_to(self, output: outputs.BeginWork | outputs.CancelWork) -> None:
        number, done = output.number, partial(self.driver.sender(self._line.work_done), output.number)

        async def do(work: outputs.RevisionWork) -> None:
            try:
                done(await self._files.do(work))
            except UserError as error:
                done(error)

        if isinstance(output, outputs.CancelWork):
            if task := self._work.get(number):
                task.cancel()
        elif isinstance(output.work, outputs.ReadFolderJournal):
            self.images.read_folder(output.work, done)
        elif isinstance(output.work, outputs.RestartArgus):
            done(ask_to_restart_argus())
        else:
            self._work[number] = task = tasks.begin(do(output.work))
            task.add_done_callback(lambda _: self._work.pop(number))

    def _follow_revision(self) -> None:
        """Only a line with parts, or with a PLC, pays for what they need."""
        line, config = self._line, self._line.equipment.revision.config
        self._reporter.configure(config, line.equipment.run)
        if self.recording is not None:
            self.recording.configure()
        elif config.station is not None:
            from edgeguard.service.recording import Recording

            self.recording = Recording(line, self.driver, self._reporter)
        if config.plc is not None:
            from edgeguard.service.plc.link import Plc

            write = self.driver.sender(line.plc_wrote)
            self.plc = self.plc or Plc(read=self._registers, write=write, report=self._on_report)
            self.plc.configure(config.plc)
        elif self.plc is not None:
            self.plc.close()
            self.plc = None

    def plc_view(self) -> dict[str, object]:
        """For `edgeguard plc`. It is empty if there is no PLC."""
        if self.plc is None or self._line.station is None:
            return {}
        registers, log = self._registers(), self._line.station.handshake.log
        view = self.plc.view(log.view(self._line.effects.now_s))
        return view | {"registers": registers, "product": self._line.equipment.run.product}

    def _registers(self) -> list[int]:
        self.driver.send(self._line.look)
        assert self._line.station is not None
        return self._line.station.registers(self._state_code())


def ask_to_restart_argus() -> str | None:
    """Gives the reason if nobody hears. It never waits."""
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as link:
            link.connect(os.fspath(ARGUS_SOCKET))
    except OSError as error:
        return error.strerror or str(error)
    return None
