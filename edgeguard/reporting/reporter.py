"""Sends each message wherever it should go: the log, the store, the broker, local watchers."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from edgeguard.config.schema import Config
from edgeguard.events import Report
from edgeguard.reporting import clock
from edgeguard.reporting.control import ControlServer
from edgeguard.reporting.messages import Event, iso_utc
from edgeguard.reporting.mqtt import MqttLink
from edgeguard.reporting.results import FrameRecord, Inspection, RunIdentity, result_message
from edgeguard.storage import records
from edgeguard.storage.writer import StoreWriter

log = logging.getLogger(__name__)

_LOG_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "critical": logging.CRITICAL}


class Reporter:
    def __init__(self, config: Config, run: RunIdentity, will: Callable[[], str]) -> None:
        self._run = run
        self._loop = asyncio.get_running_loop()
        self._results_wanted = config.mqtt.results if config.mqtt else "off"
        self.control = ControlServer(config.state_dir)
        self.store = StoreWriter(
            config.state_dir, lambda report: self.from_thread(lambda: self.event(report))
        )
        self.mqtt: MqttLink | None = None
        if config.mqtt is not None:
            self.mqtt = link = MqttLink(
                config.mqtt,
                run.device,
                will=will,
                delivered=lambda event_id: self.store.write(records.mark_delivered(event_id)),
                wake=lambda: self.from_thread(link.pump),
            )
            if self.store.database is not None:
                for event_id, payload in records.read_undelivered(self.store.database):
                    link.send_event(event_id, payload)

    def start(self) -> None:
        self.store.start()
        if self.mqtt is not None:
            self.mqtt.start()

    def event(self, report: Report) -> None:
        log.log(_LOG_LEVELS[report.severity], "%s", report.message)
        unix_s, event_id = time.time(), str(uuid.uuid4())
        event = Event(
            **vars(report),
            device=self._run.device,
            ts=iso_utc(unix_s),
            id=event_id,
            clock_synced=clock.is_synced(),
        )
        payload = event.model_dump_json()
        self.store.write(records.add_event(event_id, unix_s, payload, undelivered=self.mqtt is not None))
        if self.mqtt is not None:
            self.mqtt.send_event(event_id, payload)

    def result(self, frame: FrameRecord) -> None:
        is_clear = isinstance(frame.outcome, Inspection) and not frame.outcome.found.rows
        to_broker = self._results_wanted == "all" or (self._results_wanted == "not_clear" and not is_clear)
        if not (to_broker or self.control.watchers):
            return
        payload = result_message(self._run, frame).model_dump_json()
        if to_broker and self.mqtt is not None:
            self.mqtt.send(f"results/{frame.camera}", payload)
        self.control.broadcast(payload)

    async def close(self) -> None:
        await self.control.close()
        if self.mqtt is not None:
            self.mqtt.close(within_s=1.0)
        self.store.close(within_s=0.8)

    def from_thread(self, call: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(call)
