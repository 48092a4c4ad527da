"""Takes each part's record to the disk and the broker, and tells the core how far it has come."""

import asyncio
from collections.abc import Callable
from functools import partial

from edgeguard.core.line import Line
from edgeguard.core.outputs import MarkInDoubt, StoreRecord, WriteRecord
from edgeguard.service.driver import Driver
from edgeguard.service.reporter import Reporter
from edgeguard.store.parts.recent_file import RecentFile
from edgeguard.store.parts.writer import KnownToQuality, PartWriter, Progress, Settings


class Recording:
    def __init__(self, line: Line, driver: Driver, reporter: Reporter) -> None:
        self._line, self._driver, self._reporter = line, driver, reporter
        self._can_record = True
        store = reporter.store
        self._recent = RecentFile(store.thread.state_dir)
        assert line.station is not None
        known = KnownToQuality(
            line.station.quality.state.doubts_told, line.station.quality.rejects.was_stored
        )
        self.writer = PartWriter(store.thread, self._settings(), self._on_progress, known)
        store.writers.append(self.writer)
        records, doubts = self._recent.left_over()
        driver.send(line.records_found, records)
        asyncio.get_running_loop().call_soon(self.writer.add, *doubts)  # They must follow the records.
        self._recent.is_open()

    def configure(self) -> None:
        has_station = self._line.equipment.revision.config.station is not None
        self.writer.settings = (
            self._settings() if has_station else self.writer.settings._replace(has_counts=False)
        )
        self.writer.when_written(lambda: None)

    def carry_out(self, output: WriteRecord | StoreRecord | MarkInDoubt) -> None:
        if isinstance(output, WriteRecord):
            self._driver.send(self._line.record_written, self._recent.write(output.part, output.images))
            self._follow_the_disk()
            return
        if isinstance(output, MarkInDoubt):
            self._recent.write_doubt(output)
        self.writer.add(output)
        if isinstance(output, StoreRecord) and not output.is_left_over:
            self._reporter.part(output.part)
            if output.part.challenge is not None:  # It may put passes in doubt, so it waits for no batch.
                self.writer.when_written(lambda: None)

    def tick(self) -> None:
        if self._recent.trouble is not None:
            self._recent.is_open()
        self._follow_the_disk()
        self._deliver()

    def close(self, *, is_all_stored: bool) -> None:
        if is_all_stored and self.writer.is_empty:
            self._recent.all_is_stored()
        self._recent.close()

    def _settings(self) -> Settings:
        equipment = self._line.equipment
        config = equipment.revision.config
        assert config.station is not None
        return Settings(config.station, equipment.run, config.mqtt is not None)

    def _on_progress(self, progress: Progress) -> None:
        if progress.synced:
            self._recent.stored(set(progress.synced))
            self._driver.send(self._line.records_synced, progress.synced)
        if progress.lacking:
            self._driver.send(self._line.records_recalled, progress.lacking)
        if progress.quality is not None:
            self._driver.send(self._line.records_read, progress.quality)
        if progress.counts is not None:
            self._reporter.counts(progress.counts)
        self._follow_the_disk()
        self._deliver()

    def _follow_the_disk(self) -> None:
        can_record = not (self.writer.failure or self._recent.trouble or self._recent.is_full)
        if can_record != self._can_record:
            self._can_record = can_record
            self._driver.send(self._line.recording_changed, can_record)

    def _deliver(self) -> None:
        outgoing, delivered = self.writer.outgoing, 0
        while outgoing:
            on_done, payload = outgoing[0]
            if not self._reporter.broker.deliver("parts", payload, partial(self._delivered, on_done)):
                return
            outgoing.popleft()
            delivered += 1
        if delivered and self.writer.is_behind:
            self.writer.when_written(lambda: None)

    def _delivered(self, on_done: Callable[[], None], _was_taken: bool) -> None:
        on_done()
        if self.writer.outgoing:
            asyncio.get_running_loop().call_soon(self._deliver)
