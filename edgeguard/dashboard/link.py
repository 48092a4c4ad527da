"""The dashboard's connection to the broker: it listens to the fleet, and carries commands and replies."""

import json
import logging
import ssl
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from edgeguard.dashboard import inbound
from edgeguard.dashboard.clock import Now
from edgeguard.dashboard.fleet import Fleet
from edgeguard.dashboard.settings import Settings
from edgeguard.errors import UserError
from edgeguard.messages.line import iso_utc
from edgeguard.publish.mqtt import Connection, Received, stay_connected
from edgeguard.publish.mqtt_login import Login, LoginError
from edgeguard.text.sentences import say

log = logging.getLogger(__name__)

# QoS 1 makes the broker hold events while the dashboard restarts. Nothing else may use up that queue: status
# and counts are retained, and missing pages of a ledger are asked for again. Status comes first, since
# retained counts are taken only from a device that is known.
_QOS = {"status": 0, "counts": 0, "metrics": 0, "ledger": 0, "events": 1, "replies": 0}
_KEEPALIVE_S = 5
_MAX_UNANSWERED = 64
_STOP_WITHIN_S = 2.0
_GATHER_S = 0.08  # To wake for each message of a large fleet would cost more than to read it.


class Link:
    def __init__(self, settings: Settings, client_id: str, fleet: Fleet) -> None:
        self._prefix, self._fleet = settings.prefix, fleet
        self._unanswered: dict[tuple[str, str | None], Future[inbound.Reply]] = {}
        self._connection: Connection | None = None
        self._stopping = threading.Event()
        credentials = settings.broker_login
        login = Login(
            settings.broker_url,
            client_id,
            credentials.user if credentials else None,
            credentials.password if credentials else None,
            _tls(settings) if urlsplit(settings.broker_url).scheme == "mqtts" else None,
            _KEEPALIVE_S,
            keeps_session=settings.state_dir is not None,
        )
        work = (login, None, self._serve, self._on_trouble, self._stopping)
        self._thread = threading.Thread(target=stay_connected, args=work, name="broker", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if (connection := self._connection) is not None:
            connection.hang_up()
        self._thread.join(_STOP_WITHIN_S)

    @contextmanager
    def command(
        self, device: str, fields: Mapping[str, Any], expires_s: int
    ) -> Iterator[Future[inbound.Reply]]:
        if (connection := self._connection) is None or self._fleet.broker_trouble is not None:
            raise UserError(say("dashboard.not_sent_no_broker"))
        if len(self._unanswered) >= _MAX_UNANSWERED:
            raise UserError(say("dashboard.not_sent_busy"))
        key = (device, str(uuid.uuid4()))
        reply = self._unanswered[key] = Future()

        def on_answer(denial: str | None) -> None:
            if denial is not None:
                with suppress(InvalidStateError):  # Nobody waits for it any more.
                    reply.set_exception(UserError(say("dashboard.not_sent_denied", why=denial.lower())))

        try:
            payload = json.dumps({**fields, "id": key[1], "ts": iso_utc(time.time())})
            connection.publish(f"{self._prefix}/{device}/commands", payload, on_answer, expires_s=expires_s)
            yield reply
        finally:
            del self._unanswered[key]

    def ask_for_ledger(self, device: str, request: Mapping[str, Any]) -> None:
        if (connection := self._connection) is not None:
            connection.send(f"{self._prefix}/{device}/ledger_requests", json.dumps(request))

    def _serve(self, connection: Connection) -> None:
        self._connection, is_subscribed = connection, False
        received: list[Received] = []
        connection.subscribe({f"{self._prefix}/+/{topic}": qos for topic, qos in _QOS.items()})
        while not (connection.has_ended or self._stopping.is_set()):
            was_busy, received = bool(received), connection.poll(0 if received else 1)
            if was_busy and not received:
                self._stopping.wait(_GATHER_S)
            for message in received:
                self._on_message(message)
            if not is_subscribed and connection.refused_subscriptions is not None:
                is_subscribed = True
                self._on_subscribed(connection.refused_subscriptions)
        self._connection = None

    def _on_subscribed(self, refused: list[str]) -> None:
        if refused:
            log.warning("The broker does not let the dashboard read: %s.", ", ".join(refused))
            self._set_trouble(say("dashboard.broker_refused_subscription"))
        else:
            log.info("Connected to the broker.")
            self._fleet.set_broker_trouble(None, Now.read())

    def _on_trouble(self, error: LoginError) -> None:
        if error.refusal is not None:
            self._set_trouble(say("dashboard.broker_refused", why=error.refusal.lower()))
        elif error.trouble.code == "broker.untrusted":
            self._set_trouble(say("dashboard.broker_untrusted", why=error.trouble.data["error"]))
        elif error.trouble.code == "broker.lost":
            self._set_trouble(say("dashboard.broker_lost"))
        else:
            self._set_trouble(say("dashboard.broker_unreachable"))

    def _set_trouble(self, trouble: str) -> None:
        if trouble != self._fleet.broker_trouble:
            log.warning("%s", trouble)
        self._fleet.set_broker_trouble(trouble, Now.read())

    def _on_message(self, message: Received) -> None:
        with suppress(ValueError, InvalidStateError):  # A bad topic, a bad reply or a second reply.
            prefix, device, topic = message.topic.rsplit("/", 2)
            if prefix != self._prefix:  # The stored session was made with another --prefix.
                return
            if topic != "replies":
                self._fleet.on_message(device, topic, message.payload, Now.read(), retained=message.retained)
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
