"""Sparkplug's own connection. One thread does all the waiting and numbering, so messages stay in order."""

import logging
import threading
import time
from collections import deque
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from edgeguard.config.reporting import MqttConfig
from edgeguard.errors import UserError
from edgeguard.publish.mqtt import Connection, Will, stay_connected
from edgeguard.publish.mqtt_login import LoginError, device_login
from edgeguard.publish.sparkplug import payload
from edgeguard.publish.sparkplug.session import SEQ_COUNT, Message, Session
from edgeguard.publish.sparkplug.values import NodeValues
from edgeguard.rate_limit import RateLimit
from edgeguard.store.atomic import write_atomically
from edgeguard.text.redaction import redact
from edgeguard.text.sentences import say

log = logging.getLogger(__name__)

_MOST_WAITING = 1000
_POLL_S = 0.1
_RETRY_FAULT_S = 4.0
_GOODBYE_S = 0.7
_LARGEST_COMMAND_BYTES = 65_536
_CLOCK_STEP_S = 1.0


class Target(NamedTuple):
    mqtt: MqttConfig  # with Sparkplug's own client id
    group: str
    node: str
    bd_seq_path: Path


class SparkplugLink:
    def __init__(self, target: Target, first: NodeValues, after: "SparkplugLink | None") -> None:
        """It connects once the link `after` has sent its death."""
        self._target, self._after = target, after
        self._waiting: deque[NodeValues] = deque(maxlen=_MOST_WAITING)
        self._current = first
        self._session = Session(target.group, target.node, 0)  # Each login begins a new one.
        self._stopping = threading.Event()
        self.trouble: str | None = None
        self.fault: str | None = None  # a trouble that waiting will not end
        self._thread = threading.Thread(target=self._run, name="sparkplug", daemon=True)
        self._thread.start()

    def offer(self, snapshot: NodeValues) -> None:
        self._waiting.append(snapshot)

    def stop(self, wait_s: float = 0.0) -> None:
        self._stopping.set()
        self._thread.join(wait_s)

    def _run(self) -> None:
        if self._after is not None:
            self._after.stop(wait_s=2 * _GOODBYE_S)
            self._after = None
        target = self._target
        bd_seq = BdSeq(target.bd_seq_path)

        def begin_session() -> bytes:
            self._session = Session(target.group, target.node, bd_seq.next)
            bd_seq.advance()
            return payload.encode(self._session.death(unix_ms()), unix_ms())

        will = Will(self._session.topic("NDEATH"), begin_session, retain=False)
        while not self._stopping.is_set():
            try:
                login = device_login(target.mqtt, target.node)
                stay_connected(login, will, self._serve, self._on_trouble, self._stopping)
            except Exception as error:
                if self.fault is None and not isinstance(error, UserError):
                    log.exception("Sparkplug failed.")
                self.fault = self.fault or say("sparkplug.unusable", detail=redact(str(error)).rstrip("."))
                self._stopping.wait(_RETRY_FAULT_S)

    def _serve(self, connection: Connection) -> None:
        connection.subscribe({self._session.topic("NCMD"): 1})
        while connection.refused_subscriptions is None:
            if connection.has_ended or self._stopping.is_set():
                return
            connection.poll(_POLL_S)
        for topic in connection.refused_subscriptions:
            log.warning("The broker refuses %s, so no rebirth can be asked for.", topic)
        self.trouble = self.fault = None
        while self._waiting:  # What changed while there was no connection is skipped.
            self._current = self._waiting.popleft()
        self._report_changes(connection)
        self._say_goodbye(connection)

    def _report_changes(self, connection: Connection) -> None:
        """Until the connection ends or the link is stopped."""
        births_limit, owes_births, born_offset_s = RateLimit(3, 1.0), True, 0.0
        while not connection.has_ended:
            is_last = self._stopping.is_set()
            # A host ignores values that are dated before those that it has, unless a birth comes first.
            offset_s = time.time() - time.monotonic()
            owes_births |= abs(offset_s - born_offset_s) > _CLOCK_STEP_S
            if owes_births and not connection.unsent and births_limit.take(time.monotonic()):
                owes_births, born_offset_s = False, offset_s
                _send(connection, self._session.births(self._current, unix_ms()))
            # No data may go out before the births. While the broker is behind, the oldest are dropped.
            while self._waiting and not owes_births and not connection.unsent:
                self._current = self._waiting.popleft()
                _send(connection, self._session.changes(self._current, unix_ms()))
            if is_last:
                return
            for _, command, retained in connection.poll(_POLL_S):
                if not retained and len(command) <= _LARGEST_COMMAND_BYTES:
                    owes_births |= payload.asks_for_rebirth(command)

    def _say_goodbye(self, connection: Connection) -> None:
        """Hanging up cancels the registered death, so it comes only after the broker has a death."""
        death, answers = self._session.death(unix_ms()), list[str | None]()
        connection.publish(death.topic, payload.encode(death, unix_ms()), answers.append)
        deadline_s = time.monotonic() + _GOODBYE_S
        while not (answers or connection.has_ended) and time.monotonic() < deadline_s:
            connection.poll(_POLL_S)
        if answers:
            connection.hang_up()

    def _on_trouble(self, error: LoginError) -> None:
        is_lost = error.trouble.code == "broker.lost"
        trouble = say("sparkplug.lost") if is_lost else say("sparkplug.not_connected", detail=error.trouble)
        if trouble != self.trouble:
            log.warning("%s", trouble)
        self.trouble, self.fault = trouble, None


def _send(connection: Connection, messages: list[Message]) -> None:
    for message in messages:
        connection.send(message.topic, payload.encode(message, unix_ms()))


def unix_ms() -> int:
    return round(time.time() * 1000)


class _Stored(BaseModel):
    version: Literal[1]
    next_bd_seq: int


class BdSeq:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._has_warned = False
        try:
            self.next = _Stored.model_validate_json(path.read_bytes()).next_bd_seq % SEQ_COUNT
        except (OSError, ValueError):
            self.next = 0

    def advance(self) -> None:
        self.next = (self.next + 1) % SEQ_COUNT
        try:
            write_atomically(self._path, _Stored(version=1, next_bd_seq=self.next).model_dump_json())
        except OSError as error:
            if not self._has_warned:
                log.warning("Sparkplug's bdSeq cannot be stored in %s: %s.", self._path, error.strerror)
            self._has_warned = True
