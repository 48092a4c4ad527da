"""The dashboard's connection to the broker: it listens to the fleet, and carries commands and replies."""

import json
import logging
import ssl
import sys
import time
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from edgeguard.dashboard import inbound
from edgeguard.dashboard.clock import Now
from edgeguard.dashboard.fleet import Fleet
from edgeguard.dashboard.settings import Settings
from edgeguard.errors import UserError
from edgeguard.reporting.messages import iso_utc
from edgeguard.sentences import say

log = logging.getLogger(__name__)

# QoS 1 makes the broker hold events while the dashboard restarts. Nothing else may use up that queue: status
# and counts are retained, and missing pages of a ledger are asked for again. Status comes first, since
# retained counts are taken only from a device that is known.
_QOS = {"status": 0, "counts": 0, "metrics": 0, "ledger": 0, "events": 1, "replies": 0}
_KEEPALIVE_S = 5
_MAX_UNANSWERED = 16


class Link:
    def __init__(self, settings: Settings, client_id: str, fleet: Fleet) -> None:
        self._prefix, self._fleet = settings.prefix, fleet
        self._unanswered: dict[tuple[str, str | None], Future[inbound.Reply]] = {}
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, client_id=client_id, clean_session=settings.state_dir is None
        )
        url = urlsplit(settings.broker_url)
        if settings.broker_login:
            client.username_pw_set(settings.broker_login.user, settings.broker_login.password)
        if url.scheme == "mqtts":
            client.tls_set_context(_tls(settings))
        client.reconnect_delay_set(min_delay=1, max_delay=4)
        client.max_queued_messages_set(_MAX_UNANSWERED)
        client.on_connect = self._on_connect
        client.on_connect_fail = self._on_connect_fail
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = self._on_disconnect
        client.on_message = self._on_message
        port = url.port or (8883 if url.scheme == "mqtts" else 1883)
        client.connect_async(url.hostname or "", port, keepalive=_KEEPALIVE_S)

    def start(self) -> None:
        self._client.loop_start()

    def stop(self) -> None:
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()

    @contextmanager
    def command(self, device: str, fields: Mapping[str, str]) -> Iterator[Future[inbound.Reply]]:
        if self._fleet.broker_trouble is not None:  # paho would send it later, when nobody expects it.
            raise UserError(say("dashboard.not_sent_no_broker"))
        if len(self._unanswered) >= _MAX_UNANSWERED:
            raise UserError(say("dashboard.not_sent_busy"))
        key = (device, str(uuid.uuid4()))
        self._unanswered[key] = Future()
        try:
            payload = json.dumps({**fields, "id": key[1], "ts": iso_utc(time.time())})
            self._client.publish(f"{self._prefix}/{device}/commands", payload, qos=1)
            yield self._unanswered[key]
        finally:
            del self._unanswered[key]

    def ask_for_ledger(self, device: str, request: Mapping[str, Any]) -> None:
        self._client.publish(f"{self._prefix}/{device}/ledger_requests", json.dumps(request))

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._trouble(say("dashboard.broker_refused", why=str(reason).lower()))
        else:
            client.subscribe([(f"{self._prefix}/+/{topic}", qos) for topic, qos in _QOS.items()])

    def _on_connect_fail(self, *_: Any) -> None:
        error = sys.exc_info()[1]  # paho calls this while it handles the error, but does not pass it
        if isinstance(error, ssl.SSLCertVerificationError):
            self._trouble(say("dashboard.broker_untrusted", why=error.verify_message))
        else:
            self._trouble(say("dashboard.broker_unreachable"))

    def _on_subscribe(self, _client: Client, _data: Any, _mid: int, reasons: Any, _properties: Any) -> None:
        # An access list that was written for the first release may not allow the two newer topics.
        refused = {topic for topic, reason in zip(_QOS, reasons, strict=False) if reason.is_failure}
        if refused:
            log.warning("The broker does not let the dashboard read: %s.", ", ".join(sorted(refused)))
        if refused - {"counts", "ledger"}:
            self._trouble(say("dashboard.broker_refused_subscription"))
        else:
            log.info("Connected to the broker.")
            self._fleet.set_broker_trouble(None, Now.read())

    def _on_disconnect(self, *_: Any) -> None:
        if self._fleet.broker_trouble is None:
            self._trouble(say("dashboard.broker_lost"))

    def _trouble(self, trouble: str) -> None:
        if trouble != self._fleet.broker_trouble:
            log.warning("%s", trouble)
        self._fleet.set_broker_trouble(trouble, Now.read())

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        with suppress(ValueError, InvalidStateError):  # A bad topic, a bad reply or a second reply.
            prefix, device, topic = message.topic.rsplit("/", 2)
            if prefix != self._prefix:  # The stored session was made with another --prefix.
                return
            if topic != "replies":
                self._fleet.hear(device, topic, bytes(message.payload), Now.read(), retained=message.retain)
            elif self._unanswered and len(message.payload) <= inbound.MAX_REPLY_BYTES:
                reply = inbound.Reply.model_validate_json(message.payload)
                if waiting := self._unanswered.get((device, reply.id)):
                    waiting.set_result(reply)


def _tls(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise UserError(f"--ca-file: {settings.ca_file} cannot be used: {error}") from None
    if own := settings.broker_certificate:
        try:
            context.load_cert_chain(own.cert_file, own.key_file, password="")
        except OSError as error:
            raise UserError(f"--broker-cert: {own.cert_file} or its key cannot be used: {error}") from None
    return context
