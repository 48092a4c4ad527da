"""Logs in to the configured broker, and says in plain words why that failed."""

import math
import select
import socket
import ssl
import time
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion

from edgeguard.config.reporting import MqttConfig
from edgeguard.errors import UserError
from edgeguard.sentences import Sentence, say

_ANSWER_WITHIN_S = 5.0
_POLL_MS = 100


class LoginError(Exception):
    def __init__(self, trouble: Sentence) -> None:
        """`trouble` ends a sentence that begins "The broker"."""
        super().__init__(trouble)
        self.trouble = trouble


class _Session(NamedTuple):
    client: Client
    properties: Any


class Login:
    """The service and `doctor` both connect through this. Every method waits for the network."""

    def __init__(self, config: MqttConfig, device: str, will: Callable[[], str]) -> None:
        """`will` gives the status that the broker publishes if the connection breaks.

        Raises UserError for certificates that cannot be read.
        """
        self._config, self._url, self._will = config, urlsplit(config.url), will
        self._tls = tls_context(config) if self._url.scheme == "mqtts" else None
        self._username = config.username or unquote(self._url.username or "")
        # The random part keeps two devices with one id from disconnecting each other.
        self._client_id = config.client_id or f"edgeguard-{device}-{uuid.uuid4().hex[:8]}"
        self.root = f"{config.prefix}/{device}"
        self.host, self.port = self._url.hostname or "", self._url.port or (8883 if self._tls else 1883)

    def connect(self) -> Client:
        """A client that is logged in. Raises LoginError."""
        return self._open(will=(1, True)).client

    def connect_with(self, prepare: Callable[[Client], None]) -> Client:
        """As `connect`, but `prepare` sets the will."""
        return self._open(will=None, prepare=prepare).client

    def find_cause(self, trouble: Sentence) -> Sentence:
        """In MQTT 3.1.1 a broker cannot say that it lacks a feature, so this tries without each in turn."""
        if trouble.code not in ("broker.hung_up", "broker.refused", "broker.login_or_client_id"):
            return trouble
        if not self._accepts(will=None) or self._accepts(will=(1, True)):
            return trouble
        if self._accepts(will=(1, False)):
            return say("broker.no_retain")
        if self._accepts(will=(0, True)):
            return say("broker.no_qos_1")
        return say("broker.no_retain_or_qos_1") if self._accepts(will=(0, False)) else say("broker.no_will")

    def max_packet_bytes(self) -> int | None:
        """Only MQTT 5 can ask for this. None if the broker has no limit, or does not tell it."""
        try:
            session = self._open(will=None, protocol=MQTTProtocolVersion.MQTTv5)
        except LoginError:
            return None
        session.client.disconnect()
        return getattr(session.properties, "MaximumPacketSize", None)

    def _accepts(self, will: tuple[int, bool] | None) -> bool:
        try:
            self._open(will).client.disconnect()  # After a proper goodbye the broker discards the will.
        except LoginError:
            return False
        return True

    def _open(
        self,
        will: tuple[int, bool] | None,
        protocol: MQTTProtocolVersion = MQTTProtocolVersion.MQTTv311,
        prepare: Callable[[Client], None] | None = None,
    ) -> _Session:
        """`will` is its QoS and whether it is retained."""
        client = Client(CallbackAPIVersion.VERSION2, self._client_id, protocol=protocol)
        client.max_inflight_messages_set(0)  # The caller limits them, and paho's own queue can reorder them.
        if self._username:
            password = self._config.password or unquote(self._url.password or "")
            client.username_pw_set(self._username, password or None)
        if self._tls is not None:
            client.tls_set_context(self._tls)
        if will is not None:
            client.will_set(f"{self.root}/status", self._will(), *will)
        if prepare is not None:
            prepare(client)
        answers: list[tuple[Any, Any]] = []
        client.on_connect = lambda _client, _data, _flags, *answer: answers.append(answer)
        try:
            client.connect(self.host, self.port, keepalive=math.ceil(self._config.keepalive_s))
            _wait_for(answers, client)
        except (OSError, UnicodeError) as error:  # A host name that is too long is a UnicodeError.
            raise LoginError(_explain_error(error)) from None
        reason, properties = answers[0]
        if reason.is_failure:
            raise LoginError(_explain_refusal(str(reason)))
        return _Session(client, properties)


def _wait_for(answers: list[Any], client: Client) -> None:
    deadline_s = time.monotonic() + _ANSWER_WITHIN_S
    while not answers:
        try:
            is_open = _exchange(client)
        except Exception:  # paho raises errors of many kinds for bytes that are not MQTT.
            deadline_s, is_open = 0, True
        if not is_open and not answers:
            raise LoginError(say("broker.hung_up"))
        if not answers and time.monotonic() > deadline_s:
            client.disconnect()
            raise LoginError(say("broker.silent"))


def _exchange(client: Client) -> bool:
    """False once the connection has ended.

    paho's `loop` would open a pair of sockets and write to it for every message. Only `loop` empties it.
    """
    if (link := client.socket()) is None:
        return False
    ready = select.poll()
    ready.register(link, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
    ready.poll(_POLL_MS)
    steps = (client.loop_read, client.loop_write, client.loop_misc)
    return all(step() == MQTTErrorCode.MQTT_ERR_SUCCESS for step in steps)


def tls_context(config: MqttConfig) -> ssl.SSLContext:
    what = f"mqtt.ca_file: {config.ca_file}"
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
        if config.cert_file is not None:
            what = f"mqtt.cert_file: {config.cert_file}, or its key,"
            # With no password at all, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(config.cert_file, config.key_file, password="")
    except OSError as error:
        raise UserError(f"{what} cannot be used: {error.strerror or error}") from None
    return context


def _explain_error(error: Exception) -> Sentence:
    if isinstance(error, ssl.SSLCertVerificationError):
        return say("broker.untrusted", error=error.verify_message.rstrip("."))
    if isinstance(error, ssl.SSLError | ConnectionResetError):
        return say("broker.handshake", error=str(error.strerror))
    if isinstance(error, socket.gaierror):
        return say("broker.unknown_name")
    return say("broker.unreachable", error=str(getattr(error, "strerror", None) or error))


def _explain_refusal(reason: str) -> Sentence:
    if reason == "Bad user name or password":
        return say("broker.login", error=reason)
    if reason == "Not authorized":  # Mosquitto gives this one answer for a wrong password and a wrong id.
        return say("broker.login_or_client_id", error=reason)
    if reason == "Client identifier not valid":
        return say("broker.client_id")
    return say("broker.refused", error=reason)
