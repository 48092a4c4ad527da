"""The sink for the JSON messages: to the broker, the database, and whoever runs `edgeguard watch`."""

import json
from datetime import datetime
from typing import TYPE_CHECKING

from edgeguard.config.schema import Config
from edgeguard.core.alarms import Alarms
from edgeguard.core.frames.frame import Frame, Inspection, RunIdentity, result_json
from edgeguard.messages.line import Event, Metrics, Status
from edgeguard.publish.broker import Broker
from edgeguard.publish.control import ControlServer
from edgeguard.publish.sink import Sink
from edgeguard.store import records
from edgeguard.store.records import OutboxMessage
from edgeguard.store.state_writer import StateWriter

if TYPE_CHECKING:
    from edgeguard.messages.parts import Counts


class Publisher(Sink):
    _keeps_detections = False

    def __init__(self, broker: Broker, store: StateWriter, control: ControlServer, alarms: Alarms) -> None:
        self._broker, self._store, self._control = broker, store, control
        self._alarms = alarms

    @property
    def trouble(self) -> str | None:
        return self._broker.trouble

    def configure(self, config: Config, run: RunIdentity) -> None:
        self._broker.configure(config.mqtt)
        self._keeps_detections = config.keeps_detections

    def result(self, frame: Frame) -> None:
        result = frame.outcome.verdict.result if isinstance(frame.outcome, Inspection) else "not_inspected"
        is_kept, is_sent = self._is_kept(result), self._is_sent(result)
        if frame.outcome == "between_parts":  # `not_clear` asks for what needs attention.
            is_sent = self._is_sent("clear")
        if not (is_kept or is_sent or self._control.watchers):
            return
        payload, topic = result_json(frame), f"results/{frame.camera}"
        if is_kept:
            self._broker.keep(OutboxMessage(frame.result_id, "detection", topic, payload))
        elif is_sent:
            self._broker.send(topic, payload)
        self._control.broadcast(payload)

    def resend(self, camera: str, message_id: str, payload: str) -> None:
        """An image's result that was on record at a crash, and may not have been sent."""
        result = json.loads(payload)["result"]
        if self._is_kept(result) or self._is_sent(result):
            self._broker.keep(OutboxMessage(message_id, "detection", f"results/{camera}", payload))

    def event(self, event: Event) -> None:
        payload = event.model_dump_json()
        # The outbox comes first. If the power fails between the two, the event still reaches the broker.
        self._broker.keep(OutboxMessage(event.id, event.severity, "events", payload))
        self._store.add(records.add_event(event.id, datetime.fromisoformat(event.ts).timestamp(), payload))

    def status(self, status: Status) -> None:
        self._broker.send_status(status.model_dump_json())

    def metrics(self, metrics: Metrics) -> None:
        self._broker.send("metrics", metrics.model_dump_json())

    def counts(self, counts: "Counts") -> None:
        self._broker.send_retained("counts", counts.model_dump_json())

    def tick(self, now_s: float) -> None:
        self._broker.pump()
        self._alarms.replace(self, self._broker.alarms)  # Some of them end with time alone.

    def close(self) -> None:
        self._broker.close(within_s=1.0)

    def _is_kept(self, result: str) -> bool:
        return result == "detected" and self._keeps_detections

    def _is_sent(self, result: str) -> bool:
        wanted = self._broker.config.results if self._broker.config else "off"
        return wanted == "all" or (wanted == "not_clear" and result != "clear")
