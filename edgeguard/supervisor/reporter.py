"""Sends each message wherever it should go: the log, the store, the broker, watchers, Prometheus."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from edgeguard.config.schema import Config
from edgeguard.errors import UserError
from edgeguard.events import Report
from edgeguard.recorder.recorder import FlightRecorder
from edgeguard.reporting import clock
from edgeguard.reporting.broker import Broker
from edgeguard.reporting.commands import Command, Refusal
from edgeguard.reporting.control import ControlServer
from edgeguard.reporting.messages import Event, iso_utc
from edgeguard.reporting.results import FrameRecord, Inspection, RunIdentity, result_message
from edgeguard.sentences import as_data
from edgeguard.storage import records
from edgeguard.storage.records import OutboxMessage
from edgeguard.storage.writer import StoreWriter

if TYPE_CHECKING:
    from edgeguard.reporting.prometheus import Exporter

log = logging.getLogger(__name__)

_LOG_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "critical": logging.CRITICAL}


class Reporter:
    def __init__(
        self,
        config: Config,
        run: RunIdentity,
        *,
        will: Callable[[], str],
        on_command: Callable[[Command | Refusal], None],
        recent_log: Callable[[], list[str]],
    ) -> None:
        self._run = run
        self._loop = asyncio.get_running_loop()
        self.control = ControlServer(config.state_dir)
        self.store = StoreWriter(config.state_dir, self._event_from_thread)
        self.recorder = FlightRecorder(config.state_dir, run.run_id, recent_log)
        self.broker: Broker = Broker(
            run, self.store, will=will, wake=lambda: self._from_thread(self.broker.pump),
            report=self.event, on_command=on_command,
        )  # fmt: skip
        self.exporter: Exporter | None = None
        self._exported_at: str | None = None

    def start(self) -> None:
        self.store.start()
        self.recorder.start()
        self.recorder.salvage(self._event_from_thread)

    def configure(self, config: Config, run: RunIdentity) -> None:
        self._run = run
        self.broker.configure(config.mqtt)
        listen = config.prometheus.listen if config.prometheus else None
        if listen == self._exported_at:
            return
        if self.exporter is not None:
            self.exporter.stop()
        self.exporter = self._exported_at = None
        if listen is not None:
            from edgeguard.reporting.prometheus import Exporter  # only those who use it pay for it

            exporter = Exporter(listen, run.device, list(config.cameras))
            try:
                exporter.start()
                self.exporter, self._exported_at = exporter, listen
            except UserError as error:
                message = f"Prometheus metrics are not served: {str(error).rstrip('.')}."
                self.event(Report("alarm", "warning", message, {"reason": "prometheus_unavailable"}))

    def event(self, report: Report) -> None:
        unix_s, event_id = time.time(), str(uuid.uuid4())
        named = {"event": {"id": event_id, "kind": report.kind}}
        log.log(_LOG_LEVELS[report.severity], "%s", report.message, extra=named)
        event = Event(
            **vars(report),
            device=self._run.device,
            ts=iso_utc(unix_s),
            id=event_id,
            sentence=as_data(report.message),
            clock_synced=clock.is_synced(),
        )
        payload = event.model_dump_json()
        # The letter first: if the power fails between the two, the event still reaches the broker.
        self.broker.keep(OutboxMessage(event_id, report.severity, "events", payload))
        self.store.write(records.add_event(event_id, unix_s, payload))
        self.recorder.event(event)
        if self.exporter is not None:
            self.exporter.event(report)

    def result(self, frame: FrameRecord) -> None:
        if self.exporter is not None:
            self.exporter.result(frame)
        mqtt, inspection = (
            self.broker.config,
            frame.outcome if isinstance(frame.outcome, Inspection) else None,
        )
        has_detections = inspection is not None and inspection.verdict.result == "detected"
        is_clear = inspection is not None and not has_detections
        is_kept = mqtt is not None and mqtt.keep_detections and has_detections
        is_sent = mqtt is not None and (
            mqtt.results == "all" or (mqtt.results == "not_clear" and not is_clear)
        )
        if not (is_kept or is_sent or self.control.watchers):
            return
        payload, topic = result_message(self._run, frame).model_dump_json(), f"results/{frame.camera}"
        if is_kept:
            self.broker.keep(
                OutboxMessage(f"{self._run.run_id}/{frame.camera}/{frame.seq}", "detection", topic, payload)
            )
        elif is_sent:
            self.broker.send(topic, payload)
        self.control.broadcast(payload)

    async def stored(self, within_s: float) -> None:
        """Waits until all that has been reported is in the database."""
        written = asyncio.Event()
        self.store.when_written(lambda: self._from_thread(written.set))
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(written.wait(), within_s)

    async def close(self) -> None:
        await self.control.close()
        self.broker.close(within_s=1.0)
        self.recorder.close(within_s=0.3)
        self.store.close(within_s=0.8)

    def _event_from_thread(self, report: Report) -> None:
        self._from_thread(lambda: self.event(report))

    def _from_thread(self, call: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(call)
