"""The connection to a broker, for the service, Sparkplug, the dashboard and `doctor`. Only this uses paho."""

import logging
import math
import os
import select
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from edgeguard.publish.mqtt_login import Login, LoginError, explain_error, explain_refusal
from edgeguard.rate_limit import backoff_s
from edgeguard.text.sentences import say

log = logging.getLogger(__name__)

NOT_AUTHORIZED = "Not authorized"
_OLD_PROTOCOL = "Unsupported protocol version"
_ANSWER_WITHIN_S = 5.0
_FIRST_RETRY_S, _LONGEST_RETRY_S = 1.0, 4.0
# paho's own limit does not cover QoS 0, so a frozen broker would fill memory.
_MAX_UNSENT_MESSAGES = 2000
_MAX_UNSENT_BYTES = 2 * 2**20
# A fixed header of up to 5 bytes, the topic's length, the packet's id and up to 6 bytes of properties.
_PACKET_OVERHEAD_BYTES = 15
_SESSION_NEVER_EXPIRES = 2**32 - 1


class Will(NamedTuple):
    """What the broker publishes, at QoS 1, if the connection breaks."""

    topic: str
    payload: Callable[[], str | bytes]  # It is called once for each login that carries the will.
    retain: bool


class Received(NamedTuple):
    topic: str
    payload: bytes
    retained: bool


class Connection:
    """One connection, from login to loss. Nothing that was given to it is ever sent on another.

    paho would resend for ever a message that makes the broker hang up, so each has a client of its own.
    One thread makes it, calls `poll` until it has ended, and closes it. Any thread may send. The sender
    writes to the socket itself, which never blocks. To wake a thread for that costs much more.
    """

    def __init__(self, login: Login, will: Will | None = None) -> None:
        """Waits for the broker's answer. Raises LoginError."""
        client, limits = _log_in_with_will(login, will) if will else _log_in_with_best_protocol(login)
        self._client = client
        self._lock = threading.Lock()  # Held for every call on the client, and so in its callbacks.
        self._nudge = os.eventfd(0, os.EFD_CLOEXEC)  # It ends the wait in `poll`.
        self._unsent: dict[int, int] = {}  # The sizes of QoS 0 messages, by id.
        self._unsent_bytes = 0
        self._unanswered: dict[int, Callable[[str | None], object]] = {}
        self._received: list[Received] = []
        self._subscriptions: list[str] = []
        # MQTT 3.1.1 acknowledges a message that the broker's access list throws away.
        self.reports_denials = client.protocol == MQTTv5
        self.max_packet_bytes: int | None = getattr(limits, "MaximumPacketSize", None)
        self.max_in_flight: int = getattr(limits, "ReceiveMaximum", 65_535)
        self.refused_subscriptions: list[str] | None = None  # None until the broker has answered.
        self.has_ended = False
        self.end_reason: str | None = None
        client.on_subscribe, client.on_publish = self._on_subscribe, self._on_publish
        client.on_message, client.on_disconnect = self._on_message, self._on_disconnect

    @property
    def unsent(self) -> int:
        """How many QoS 0 messages the socket has had no room for."""
        return len(self._unsent)

    def max_payload_bytes(self, topic: str) -> int | None:
        if self.max_packet_bytes is None:
            return None
        return self.max_packet_bytes - len(topic.encode()) - _PACKET_OVERHEAD_BYTES

    def subscribe(self, qos_by_topic: Mapping[str, int]) -> None:
        with self._calling():
            self._subscriptions = list(qos_by_topic)
            self._client.subscribe(list(qos_by_topic.items()))

    def send(self, topic: str, payload: str | bytes, *, retain: bool = False) -> bool:
        """At QoS 0. False if it was dropped, because the broker is too far behind."""
        if self.unsent >= _MAX_UNSENT_MESSAGES or self._unsent_bytes >= _MAX_UNSENT_BYTES:
            return False
        with self._calling():
            sent = self._client.publish(topic, payload, retain=retain)
            if sent.rc != MQTTErrorCode.MQTT_ERR_SUCCESS:
                return False
            if not sent.is_published():
                self._unsent[sent.mid] = len(payload)
                self._unsent_bytes += len(payload)
        return True

    def publish(
        self,
        topic: str,
        payload: str | bytes,
        on_answer: Callable[[str | None], object],
        *,
        retain: bool = False,
        expires_s: int | None = None,
    ) -> None:
        """At QoS 1. The caller limits how many are unanswered.

        `poll` calls `on_answer`, with None if the broker took the message, and else with its reason.
        """
        properties = None
        if expires_s is not None:
            properties = _properties(PacketTypes.PUBLISH, MessageExpiryInterval=expires_s)
        with self._calling():
            self._unanswered[self._client.publish(topic, payload, 1, retain, properties).mid] = on_answer

    def hang_up(self) -> None:
        """After this goodbye, the broker discards the will."""
        with self._calling():
            self._client.disconnect()

    def poll(self, wait_s: float = 1.0) -> list[Received]:
        """Waits for the broker, and then reads, writes what is left over, and keeps the connection alive."""
        with self._lock:
            ready, wait_s = _waiter(self._client, wait_s)
        ready.register(self._nudge, select.POLLIN)
        if self._nudge in dict(ready.poll(wait_s * 1000)):
            os.eventfd_read(self._nudge)
        with self._lock:
            try:
                if not _exchange(self._client):
                    self.has_ended = True
            except Exception as error:  # paho raises errors of many kinds for bytes that are not MQTT.
                log.info("The connection to the broker failed: %r", error)
                self.has_ended = True
            received, self._received = self._received, []
        return received

    def close(self) -> None:
        """Unless `hang_up` came first, the broker publishes the will."""
        with self._lock:
            self.has_ended = True
            os.close(self._nudge)
            self._nudge = -1
            _close_socket(self._client)
            client = self._client  # Its callbacks would keep both alive until the collector comes.
            client.on_subscribe = client.on_publish = client.on_message = client.on_disconnect = None

    @contextmanager
    def _calling(self) -> Iterator[None]:
        with self._lock:
            yield
            if self._nudge >= 0 and (self.has_ended or self._client.want_write()):
                os.eventfd_write(self._nudge, 1)

    def _on_disconnect(self, _client: Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        self.has_ended, self.end_reason = True, self.end_reason or str(reason)

    def _on_subscribe(self, _client: Client, _data: Any, _mid: int, reasons: Any, _properties: Any) -> None:
        answers = zip(self._subscriptions, reasons, strict=False)
        self.refused_subscriptions = [topic for topic, reason in answers if reason.is_failure]

    def _on_publish(self, _client: Client, _data: Any, mid: int, reason: Any, _properties: Any) -> None:
        if mid in self._unsent:
            self._unsent_bytes -= self._unsent.pop(mid)
        elif (on_answer := self._unanswered.pop(mid, None)) is not None:
            on_answer(str(reason) if reason.is_failure else None)

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        self._received.append(Received(message.topic, bytes(message.payload), bool(message.retain)))


def stay_connected(
    login: Login,
    will: Will | None,
    serve: Callable[[Connection], None],
    on_trouble: Callable[[LoginError], None],
    stopping: threading.Event,
) -> None:
    """Gives `serve` one connection after another, until `stopping` is set. It is a thread's whole work."""
    failures = 0
    while not stopping.wait(backoff_s(failures, _FIRST_RETRY_S, _LONGEST_RETRY_S)):
        try:
            with closing(Connection(login, will)) as connection:
                serve(connection)
            failures, trouble = 1, LoginError(say("broker.lost"))
        except LoginError as error:
            failures, trouble = failures + 1, error
        except OSError as error:  # The process has run out of descriptors.
            failures, trouble = failures + 1, LoginError(explain_error(error))
        if not stopping.is_set():
            on_trouble(trouble)


def _log_in_with_will(login: Login, will: Will) -> tuple[Client, Any]:
    """A login without the will comes first. It shows the protocol, and what the broker lacks.

    Some brokers that speak only 3.1.1 never answer an MQTT 5 login that has a will.
    """
    trial, limits = _log_in_with_best_protocol(login)
    trial.disconnect()
    lacks_retain = will.retain and not getattr(limits, "RetainAvailable", True)
    if getattr(limits, "MaximumQoS", 1) < 1:
        raise LoginError(say("broker.no_retain_or_qos_1") if lacks_retain else say("broker.no_qos_1"))
    if lacks_retain:
        raise LoginError(say("broker.no_retain"))
    try:
        return _log_in(login, trial.protocol, will)
    except LoginError as error:
        if error.refusal or error.trouble.code == "broker.hung_up":
            raise LoginError(say("broker.no_will")) from None
        raise


def _log_in_with_best_protocol(login: Login) -> tuple[Client, Any]:
    """MQTT 5, unless the broker speaks only 3.1.1.

    Some of those say so, and others just hang up or stay silent. So does any broker while it starts or
    stalls, and it must not be left on 3.1.1 for that. So MQTT 5 is tried again once 3.1.1 has worked.
    """
    for is_second_try in (False, True):
        try:
            return _log_in(login, MQTTv5)
        except LoginError as error:
            if error.refusal == _OLD_PROTOCOL:
                break
            if error.trouble.code not in ("broker.hung_up", "broker.silent"):
                raise
        if not is_second_try:
            _log_in(login, MQTTv311)[0].disconnect()
    return _log_in(login, MQTTv311)


def _log_in(login: Login, protocol: MQTTProtocolVersion, will: Will | None = None) -> tuple[Client, Any]:
    """Gives the client, and the limits that the broker has stated."""
    session: dict[str, Any] = {}
    if protocol == MQTTv5 and login.keeps_session:
        lasting = _properties(PacketTypes.CONNECT, SessionExpiryInterval=_SESSION_NEVER_EXPIRES)
        session = {"clean_start": False, "properties": lasting}
    is_clean = None if protocol == MQTTv5 else not login.keeps_session
    client = Client(CallbackAPIVersion.VERSION2, login.client_id, is_clean, protocol=protocol)
    client.max_inflight_messages_set(0)  # The caller limits them, and paho's own queue can reorder them.
    if login.username:
        client.username_pw_set(login.username, login.password)
    if login.tls is not None:
        client.tls_set_context(login.tls)
    if will is not None:
        client.will_set(will.topic, will.payload(), 1, will.retain)
    answers: list[tuple[Any, Any]] = []
    client.on_connect = lambda _client, _data, _flags, *answer: answers.append(answer)
    try:
        client.connect(login.host, login.port, math.ceil(login.keepalive_s), **session)
    except (OSError, UnicodeError) as error:  # A host name that is too long is a UnicodeError.
        raise LoginError(explain_error(error)) from None
    try:
        _wait_for(answers, client)
        reason, limits = answers[0]
        if reason.is_failure:
            raise LoginError(explain_refusal(str(reason)), str(reason))
    except LoginError:
        client.disconnect()  # Or a broker that has stalled would publish the will when it goes on.
        _close_socket(client)
        raise
    return client, limits


def _wait_for(answers: list[Any], client: Client) -> None:
    deadline_s = time.monotonic() + _ANSWER_WITHIN_S
    while not answers:
        if time.monotonic() > deadline_s:
            raise LoginError(say("broker.silent"))
        ready, wait_s = _waiter(client, 0.1)
        ready.poll(wait_s * 1000)
        try:
            is_open = _exchange(client)
        except Exception:  # paho raises errors of many kinds for bytes that are not MQTT.
            raise LoginError(say("broker.silent")) from None
        if not is_open and not answers:
            raise LoginError(say("broker.hung_up"))


def _waiter(client: Client, wait_s: float) -> tuple["select.poll", float]:
    """What to wait on, and for how long.

    paho's `loop` would open a pair of sockets and write to it for every message. Only `loop` empties it.
    """
    ready = select.poll()
    if (link := client.socket()) is None:
        return ready, 0
    ready.register(link, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
    return ready, 0 if isinstance(link, ssl.SSLSocket) and link.pending() else wait_s


def _exchange(client: Client) -> bool:
    """False once the connection has ended."""
    steps = (client.loop_read, client.loop_write, client.loop_misc)
    return all(step() == MQTTErrorCode.MQTT_ERR_SUCCESS for step in steps)


def _close_socket(client: Client) -> None:
    if (link := client.socket()) is not None:
        link.close()


def _properties(packet_type: int, **values: int) -> Properties:
    properties = Properties(packet_type)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        setattr(properties, name, value)
    return properties
