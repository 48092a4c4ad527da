"""Sparkplug's own connection. One thread does all the waiting and numbering, so messages stay in order."""

import logging
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import MQTTErrorCode

from edgeguard.backoff import backoff_s
from edgeguard.config.reporting import MqttConfig
from edgeguard.errors import UserError
from edgeguard.rate_limit import RateLimit
from edgeguard.redaction import redact
from edgeguard.reporting.mqtt_login import Login, LoginError
from edgeguard.reporting.sparkplug import payload
from edgeguard.reporting.sparkplug.bd_seq import BdSeq
from edgeguard.reporting.sparkplug.session import Message, Session
from edgeguard.reporting.sparkplug.values import Snapshot
from edgeguard.sentences import say

log = logging.getLogger(__name__)

_MOST_WAITING = 1000
_POLL_S = 0.1
_FIRST_RETRY_S, _LONGEST_RETRY_S = 1.0, 4.0
_GOODBYE_S = 0.7
_LARGEST_COMMAND_BYTES = 65_536


class Target(NamedTuple):
    mqtt: MqttConfig  # with Sparkplug's own client id
    group: str
    node: str
    bd_seq_path: Path


class Link:
    def __init__(self, target: Target, first: Snapshot, after: "Link | None") -> None:
        """It connects once the link `after` has sent its death."""
        self._target, self._after = target, after
        self._waiting: deque[Snapshot] = deque(maxlen=_MOST_WAITING)
        self._current = first
        self._stopping = threading.Event()
        self._failures = 0
        self.trouble: str | None = None
        self.fault: str | None = None  # a trouble that waiting will not end
        self._thread = threading.Thread(target=self._run, name="sparkplug", daemon=True)
        self._thread.start()

    def offer(self, snapshot: Snapshot) -> None:
        self._waiting.append(snapshot)

    def stop(self, wait_s: float = 0.0) -> None:
        self._stopping.set()
        self._thread.join(wait_s)

    def _run(self) -> None:
        if self._after is not None:
            self._after.stop(wait_s=2 * _GOODBYE_S)
            self._after = None
        bd_seq = BdSeq(self._target.bd_seq_path)
        while not self._stopping.wait(backoff_s(self._failures, _FIRST_RETRY_S, _LONGEST_RETRY_S)):
            try:
                self._serve(_Connection(self._target, bd_seq))
            except LoginError as error:
                self._note(say("sparkplug.not_connected", detail=error.trouble))
            except Exception as error:
                if self.fault is None and not isinstance(error, UserError):
                    log.exception("Sparkplug failed.")
                self.fault = self.fault or say("sparkplug.unusable", detail=redact(str(error)).rstrip("."))
            self._failures += 1

    def _serve(self, connection: "_Connection") -> None:
        try:
            while connection.poll():
                is_stopping = self._stopping.is_set()
                if connection.is_subscribed:
                    self._failures, self.trouble, self.fault = 0, None, None
                    self._send_waiting(connection)
                if is_stopping:
                    return
            self._note(say("sparkplug.lost"))
        finally:
            connection.close()

    def _send_waiting(self, connection: "_Connection") -> None:
        if connection.owes_births:
            # No data may go out before the births. What changed while there was no connection is skipped.
            if connection.is_behind or not connection.births_limit.take(time.monotonic()):
                return
            while self._waiting and not connection.was_born:
                self._current = self._waiting.popleft()
            connection.owes_births, connection.was_born = False, True
            connection.publish(connection.session.births(self._current))
        # While the broker is behind, snapshots wait in the bounded queue, since paho's own has no bound.
        while self._waiting and not connection.is_behind:
            self._current = self._waiting.popleft()
            connection.publish(connection.session.changes(self._current))

    def _note(self, trouble: str) -> None:
        if trouble != self.trouble:
            log.warning("%s", trouble)
        self.trouble, self.fault = trouble, None


class _Connection:
    """One MQTT session, with a client of its own: a client that reconnected would repeat its old death."""

    def __init__(self, target: Target, bd_seq: BdSeq) -> None:
        self.session = Session(target.group, target.node, bd_seq.next)
        self.births_limit = RateLimit(3, 1.0)
        self.is_subscribed = self.was_born = False
        self.owes_births = True
        death = self.session.death(unix_ms())

        def prepare(client: Client) -> None:
            client.will_set(death.topic, payload.encode(death, unix_ms()), qos=1, retain=False)
            # The number moves on with each CONNECT packet, and not with tries that never reach the broker.
            client.on_socket_open = lambda *_: bd_seq.advance()
            client.on_subscribe, client.on_message = self._on_subscribe, self._on_message

        self._client = Login(target.mqtt, target.node, will=str).connect_with(prepare)
        self._client.subscribe(self.session.topic("NCMD"), qos=1)

    @property
    def is_behind(self) -> bool:
        return self._client.want_write()

    def poll(self) -> bool:
        """False once the connection has ended."""
        return self._client.loop(_POLL_S) == MQTTErrorCode.MQTT_ERR_SUCCESS

    def publish(self, messages: list[Message]) -> None:
        for message in messages:
            self._client.publish(message.topic, payload.encode(message, unix_ms()))

    def close(self) -> None:
        """A clean disconnect cancels the registered death, so it comes only after the broker has a death."""
        client = self._client
        if client.is_connected():
            death = self.session.death(unix_ms())
            sent = client.publish(death.topic, payload.encode(death, unix_ms()), qos=1)
            deadline_s = time.monotonic() + _GOODBYE_S
            with suppress(RuntimeError):  # Paho raises this for a message that it could not send.
                while not sent.is_published() and time.monotonic() < deadline_s and self.poll():
                    pass
                if sent.is_published():
                    client.disconnect()
        client.on_subscribe = client.on_message = None  # Or its last sockets would wait for the collector.
        if (socket := client.socket()) is not None:
            socket.close()

    def _on_subscribe(self, _client: Any, _data: Any, _mid: int, reasons: Any, _properties: Any) -> None:
        if reasons[0].is_failure:
            log.warning("The broker refuses %s, so no rebirth can be asked for.", self.session.topic("NCMD"))
        self.is_subscribed = True

    def _on_message(self, _client: Any, _data: Any, message: MQTTMessage) -> None:
        if not message.retain and len(message.payload) <= _LARGEST_COMMAND_BYTES:
            self.owes_births |= payload.asks_for_rebirth(bytes(message.payload))


def unix_ms() -> int:
    return round(time.time() * 1000)
