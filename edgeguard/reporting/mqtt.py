"""The link to the broker. paho's own thread does the waiting, so no call here blocks."""

import logging
import math
import time
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from edgeguard.config.reporting import MqttConfig
from edgeguard.errors import UserError

log = logging.getLogger(__name__)

# paho's own cap does not cover QoS 0, so a frozen broker would fill memory.
_MAX_UNSENT_MESSAGES = 2000
_MAX_UNSENT_BYTES = 2 * 2**20
_MAX_WAITING_EVENTS = 10_000
_EVENTS_IN_FLIGHT = 50
_QUEUED = (MQTTErrorCode.MQTT_ERR_SUCCESS, MQTTErrorCode.MQTT_ERR_NO_CONN)


class MqttLink:
    """All but the `_on_…` methods are called from one thread. `wake` asks that thread to call `pump`."""

    def __init__(
        self,
        config: MqttConfig,
        device: str,
        *,
        will: Callable[[], str],
        delivered: Callable[[str], None],
        wake: Callable[[], object],
    ) -> None:
        self._config = config
        self._root = f"{config.prefix}/{device}"
        self._will, self._delivered, self._wake = will, delivered, wake
        self._client = self._make_client(config, device)
        self._sent_mids: deque[int] = deque()
        self._connections = self._connections_seen = 0
        self._trouble: str | None = None
        self._unsent: dict[int, int] = {}  # sizes by message id
        self._unsent_bytes = 0
        self._status: str | None = None
        self._status_is_due = False
        self._status_mid: int | None = None
        self._waiting_events: deque[tuple[str, str]] = deque(maxlen=_MAX_WAITING_EVENTS)
        self._event_mids: dict[int, str] = {}
        self.dropped = 0

    def _make_client(self, config: MqttConfig, device: str) -> Client:
        # The random part keeps two devices with one id from knocking each other off.
        client = Client(CallbackAPIVersion.VERSION2, client_id=f"edgeguard-{device}-{uuid.uuid4().hex[:8]}")
        url = urlsplit(config.url)
        if username := config.username or unquote(url.username or ""):
            client.username_pw_set(username, config.password or unquote(url.password or "") or None)
        if url.scheme == "mqtts":
            try:
                client.tls_set(ca_certs=str(config.ca_file) if config.ca_file else None)
            except OSError as error:
                raise UserError(f"mqtt.ca_file: {config.ca_file} cannot be used: {error}") from None
        client.reconnect_delay_set(min_delay=1, max_delay=4)
        client.max_inflight_messages_set(0)  # bounded here, and paho's own queue can reorder
        client.on_pre_connect = self._on_pre_connect
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: self._on_trouble("cannot be reached")
        client.on_disconnect = self._on_disconnect
        client.on_publish = self._on_publish
        port = url.port or (8883 if url.scheme == "mqtts" else 1883)
        client.connect_async(url.hostname or "", port, keepalive=math.ceil(config.keepalive_s))
        return client

    def start(self) -> None:
        self._client.loop_start()

    def send(self, topic: str, payload: str) -> None:
        """At QoS 0: dropped, and counted, while the broker is away or behind."""
        self._settle()
        room = len(self._unsent) < _MAX_UNSENT_MESSAGES and self._unsent_bytes < _MAX_UNSENT_BYTES
        if room and self._client.is_connected():
            sent = self._client.publish(f"{self._root}/{topic}", payload)
            if sent.rc == MQTTErrorCode.MQTT_ERR_SUCCESS:
                self._unsent[sent.mid] = len(payload)
                self._unsent_bytes += len(payload)
                return
        self.dropped += 1

    def send_status(self, payload: str) -> None:
        self._status, self._status_is_due = payload, True
        self.pump()

    def send_event(self, event_id: str, payload: str) -> None:
        self._waiting_events.append((event_id, payload))
        self.pump()

    def pump(self) -> None:
        self._settle()
        if not self._client.is_connected():
            return
        while self._waiting_events and len(self._event_mids) < _EVENTS_IN_FLIGHT:
            event_id, payload = self._waiting_events[0]
            sent = self._client.publish(f"{self._root}/events", payload, qos=1)
            if sent.rc not in _QUEUED:
                break
            self._waiting_events.popleft()
            self._event_mids[sent.mid] = event_id
        # One at a time: paho resends after a reconnect, and an older status must not end up retained.
        if self._status_is_due and self._status is not None and self._status_mid is None:
            sent = self._client.publish(f"{self._root}/status", self._status, qos=1, retain=True)
            if sent.rc in _QUEUED:
                self._status_mid, self._status_is_due = sent.mid, False

    def close(self, within_s: float) -> None:
        """Blocks. If the last status does not get through, the connection is left to drop, for the will."""
        deadline_s = time.monotonic() + within_s
        while self._client.is_connected() and time.monotonic() < deadline_s:
            self.pump()
            if not (self._status_is_due or self._status_mid or self._event_mids or self._waiting_events):
                self._client.on_disconnect = None
                self._client.disconnect()
                return
            time.sleep(0.01)

    def _settle(self) -> None:
        while self._sent_mids:
            mid = self._sent_mids.popleft()
            self._unsent_bytes -= self._unsent.pop(mid, 0)
            if mid == self._status_mid:
                self._status_mid = None
            elif (event_id := self._event_mids.pop(mid, None)) is not None:
                self._delivered(event_id)
        if self._connections_seen != self._connections:
            self._connections_seen = self._connections
            self.dropped += len(self._unsent)  # paho throws these away when it reconnects
            self._unsent, self._unsent_bytes = {}, 0
            self._status_is_due = True  # or the will would stay retained

    def _on_pre_connect(self, client: Client, _: Any) -> None:
        client.will_set(f"{self._root}/status", self._will(), qos=1, retain=True)

    def _on_connect(self, _client: Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._on_trouble(f"refused the connection: {reason}")
            return
        log.info("Connected to the broker at %s.", self._config.url)
        self._trouble = None
        self._connections += 1
        self._wake()

    def _on_disconnect(self, *_: Any) -> None:
        if self._trouble is None:
            self._on_trouble("was lost")

    def _on_trouble(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("The broker at %s %s. Events are kept until it is back.", self._config.url, trouble)
        self._trouble = trouble

    def _on_publish(self, _client: Client, _data: Any, mid: int, *_: Any) -> None:
        self._sent_mids.append(mid)
        if mid == self._status_mid or mid in self._event_mids:
            self._wake()
