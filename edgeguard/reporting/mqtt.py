"""The link to the broker. A thread does the waiting, so no call here blocks."""

import logging
import os
import select
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import MQTTErrorCode

from edgeguard.backoff import backoff_s
from edgeguard.rate_limit import RateLimit
from edgeguard.reporting.mqtt_login import Login, LoginError
from edgeguard.sentences import Sentence, say

log = logging.getLogger(__name__)

# paho's own limit does not cover QoS 0, so a frozen broker would fill memory.
_MAX_UNSENT_MESSAGES = 2000
_MAX_UNSENT_BYTES = 2 * 2**20
_MAX_UNREAD = 100
_MAX_RECEIVED_BYTES = 65_536
_FIRST_RETRY_S, _LONGEST_RETRY_S = 1.0, 4.0
_PROBE_EVERY_S = 60.0
_KEEP_ALIVE_EVERY_MS = 1000
# A fixed header of up to 5 bytes, the topic's length and the packet's id.
_PACKET_OVERHEAD_BYTES = 9
# The device's own status shows another device with its id, or the late will of an earlier run.
_SUBSCRIPTIONS = (("commands", 1), ("status", 0), ("ledger_requests", 1))


class Received(NamedTuple):
    topic: str  # Its last level.
    payload: bytes
    retained: bool


class Connection:
    """One connection, from login to loss. Nothing that was given to it is ever sent on another.

    paho would resend for ever a message that makes the broker hang up, so each has a client of its own.
    The caller writes to the socket itself, which never blocks. To wake a thread for that costs much more.
    """

    def __init__(
        self, client: Client, root: str, received: deque[Received], wake: Callable[[], None]
    ) -> None:
        self._client, self._root, self._received, self._wake = client, root, received, wake
        self._lock = threading.Lock()  # Held for every call on the client.
        self._nudge = -1  # While it runs: a descriptor that ends the thread's wait.
        self._finished: deque[int] = deque()  # Message ids, from either thread.
        self._unsent: dict[int, int] = {}  # The sizes of QoS 0 messages, by id.
        self._unsent_bytes = 0
        self._acknowledged: list[int] = []
        self.awaits_acknowledgement = False
        self.has_answered = False  # The broker has answered since the login, so the connection works.
        self.ended = threading.Event()
        client.on_subscribe, client.on_publish = self._on_subscribe, self._on_publish
        client.on_message, client.on_disconnect = self._on_message, self._on_disconnect

    @property
    def unsent(self) -> int:
        self._settle()
        return len(self._unsent)

    def run(self, on_ready: Callable[[], None]) -> None:
        """Blocks until the connection has ended."""
        client = self._client
        try:
            self._nudge = os.eventfd(0, os.EFD_CLOEXEC)
            with self._calling():
                client.subscribe([(f"{self._root}/{topic}", qos) for topic, qos in _SUBSCRIPTIONS])
            on_ready()
            while not self.ended.is_set():
                self._exchange()
        except Exception as error:  # paho raises errors of many kinds for bytes that are not MQTT.
            log.info("The connection to the broker failed: %r", error)
        with self._lock:
            self.ended.set()
            if self._nudge >= 0:
                os.close(self._nudge)
            self._nudge = -1
            # paho closes a socket that is still open only when the client is freed, which these put off.
            client.on_subscribe = client.on_publish = client.on_message = client.on_disconnect = None

    def send(self, topic: str, payload: str, *, retain: bool = False) -> bool:
        """At QoS 0. False if it was dropped, because the broker is too far behind."""
        if self.unsent >= _MAX_UNSENT_MESSAGES or self._unsent_bytes >= _MAX_UNSENT_BYTES:
            return False
        with self._calling():
            sent = self._client.publish(f"{self._root}/{topic}", payload, retain=retain)
        if sent.rc != MQTTErrorCode.MQTT_ERR_SUCCESS:
            return False
        self._unsent[sent.mid] = len(payload)
        self._unsent_bytes += len(payload)
        return True

    def publish(self, topic: str, payload: str, retain: bool) -> int:
        """At QoS 1. Gives the id that will be among `take_acknowledged`."""
        self.awaits_acknowledgement = True
        with self._calling():
            return self._client.publish(f"{self._root}/{topic}", payload, qos=1, retain=retain).mid

    def take_acknowledged(self) -> list[int]:
        self._settle()
        acknowledged, self._acknowledged = self._acknowledged, []
        return acknowledged

    def hang_up(self) -> None:
        with self._calling():
            self._client.disconnect()

    @contextmanager
    def _calling(self) -> Iterator[None]:
        with self._lock:
            yield
            if self._nudge >= 0 and (self.ended.is_set() or self._client.want_write()):
                os.eventfd_write(self._nudge, 1)

    def _exchange(self) -> None:
        """Waits for the broker, and then reads, writes what is left over, and keeps the connection alive."""
        client, ready = self._client, select.poll()
        with self._lock:
            if (link := client.socket()) is None:
                self.ended.set()
                return
            ready.register(link, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
            ready.register(self._nudge, select.POLLIN)
            is_buffered = isinstance(link, ssl.SSLSocket) and link.pending()
        if self._nudge in dict(ready.poll(0 if is_buffered else _KEEP_ALIVE_EVERY_MS)):
            os.eventfd_read(self._nudge)
        with self._lock:
            client.loop_read()
            client.loop_write()
            client.loop_misc()

    def _settle(self) -> None:
        while self._finished:
            if (mid := self._finished.popleft()) in self._unsent:
                self._unsent_bytes -= self._unsent.pop(mid)
            else:
                self._acknowledged.append(mid)

    def _on_disconnect(self, *_: Any) -> None:
        self.ended.set()

    def _on_subscribe(self, *_: Any) -> None:
        self.has_answered = True
        self._wake()

    def _on_publish(self, _client: Client, _data: Any, mid: int, *_: Any) -> None:
        self._finished.append(mid)
        if self.awaits_acknowledgement:
            self._wake()

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        payload = bytes(message.payload[:_MAX_RECEIVED_BYTES])
        self._received.append(Received(message.topic.rpartition("/")[2], payload, message.retain))
        self._wake()


class MqttLink:
    """Keeps a connection open. `wake` is called from other threads whenever there is something to do."""

    def __init__(self, login: Login, wake: Callable[[], None]) -> None:
        self._login, self._wake = login, wake
        self._address = f"{login.host}:{login.port}"
        self._closing = threading.Event()
        # Each probe is a few more logins, which a broker should not have to answer every second.
        self._cause_probes, self._size_probes = RateLimit(1, _PROBE_EVERY_S), RateLimit(1, _PROBE_EVERY_S)
        self._refusal: tuple[str, Sentence] | None = None  # The last one's code, and the cause behind it.
        self._max_packet_bytes: int | None = None
        self.connection: Connection | None = None
        self.received: deque[Received] = deque(maxlen=_MAX_UNREAD)
        self.trouble: Sentence | None = None
        threading.Thread(target=self._run, name="broker", daemon=True).start()

    def max_payload_bytes(self, topic: str) -> int | None:
        """Known only once the broker has hung up on us, and only if it tells."""
        if (packet_bytes := self._max_packet_bytes) is None:
            return None
        return packet_bytes - len(f"{self._login.root}/{topic}".encode()) - _PACKET_OVERHEAD_BYTES

    def hang_up(self, last_status: str | None = None) -> None:
        self._closing.set()
        if (connection := self.connection) is not None:
            if last_status is not None:
                connection.send("status", last_status, retain=True)
            connection.hang_up()

    def _run(self) -> None:
        failures, was_lost = 0, False
        while not self._closing.wait(backoff_s(failures, _FIRST_RETRY_S, _LONGEST_RETRY_S)):
            failures += 1
            try:
                if was_lost and (self._max_packet_bytes or self._size_probes.take(time.monotonic())):
                    self._max_packet_bytes = self._login.max_packet_bytes()
                client = self._login.connect()
            except LoginError as error:
                self._tell(self._cause_of(error.trouble))
                continue
            self._serve(Connection(client, self._login.root, self.received, self._wake))
            failures, was_lost = 1, True

    def _serve(self, connection: Connection) -> None:
        def on_ready() -> None:
            self.connection, self.trouble, self._refusal = connection, None, None
            if self._closing.is_set():
                connection.hang_up()
            else:
                log.info("Connected to the broker at %s.", self._address)

        connection.run(on_ready)
        self.connection = None
        self._tell(say("broker.lost"))
        self._wake()

    def _cause_of(self, trouble: Sentence) -> Sentence:
        is_new = self._refusal is None or self._refusal[0] != trouble.code
        if self._cause_probes.take(time.monotonic()) or is_new:
            self._refusal = (trouble.code, self._login.find_cause(trouble))
        return self._refusal[1] if self._refusal else trouble

    def _tell(self, trouble: Sentence) -> None:
        if trouble != self.trouble and not self._closing.is_set():
            log.warning("The broker at %s %s. Events are kept until it is back.", self._address, trouble)
        self.trouble = trouble
