"""The link to the broker. paho's own thread does the waiting, so no call here blocks."""

import logging
import sys
import time
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import MQTTErrorCode

from edgeguard.config.reporting import MqttConfig
from edgeguard.reporting.mqtt_login import HUNG_UP, explain, make_client
from edgeguard.reporting.outbox import Outbox

log = logging.getLogger(__name__)

# paho's own cap does not cover QoS 0, so a frozen broker would fill memory.
_MAX_UNSENT_MESSAGES = 2000
_MAX_UNSENT_BYTES = 2 * 2**20
_LETTERS_IN_FLIGHT = 50
_REPLIES_IN_FLIGHT = 30
_MAX_UNREAD = 100
_MAX_HEARD_BYTES = 65_536


class Heard(NamedTuple):
    topic: str  # its last level
    payload: bytes
    retained: bool


class MqttLink:
    """All but the `_on_…` methods are called from one thread. `wake` asks that thread to call `pump`."""

    def __init__(
        self,
        config: MqttConfig,
        device: str,
        outbox: Outbox,
        *,
        will: Callable[[], str],
        wake: Callable[[], object],
    ) -> None:
        self._root, self._url = f"{config.prefix}/{device}", config.url
        self._outbox, self._will, self._wake = outbox, will, wake
        # The random part keeps two devices with one id from knocking each other off.
        self._client = client = make_client(
            config, config.client_id or f"edgeguard-{device}-{uuid.uuid4().hex[:8]}"
        )
        client.reconnect_delay_set(min_delay=1, max_delay=4)
        client.on_pre_connect, client.on_connect = self._on_pre_connect, self._on_connect
        client.on_connect_fail = lambda *_: self._on_trouble(explain(sys.exc_info()[1]))
        client.on_disconnect, client.on_publish = self._on_disconnect, self._on_publish
        client.on_message = self._on_message
        self._sent_mids: deque[int] = deque()
        self._connections = self._connections_seen = self._letters_connection = 0
        self._is_up = self._was_refused = self._is_woken = False
        self._unsent: dict[int, int] = {}  # sizes by message id
        self._unsent_bytes = 0
        self._status: str | None = None
        self._status_is_due = False
        self._status_mid: int | None = None
        self._letter_mids: dict[int, str] = {}
        self._reply_mids: set[int] = set()
        self.heard: deque[Heard] = deque(maxlen=_MAX_UNREAD)
        self.trouble: str | None = None

    def start(self) -> None:
        self._client.loop_start()

    def send(self, topic: str, payload: str) -> int:
        """At QoS 0. Gives how many messages were dropped, because the broker is away or behind."""
        self._settle()
        dropped = 0
        if self._connections_seen != self._connections:  # paho throws these away when it reconnects
            self._connections_seen, dropped = self._connections, len(self._unsent)
            self._unsent, self._unsent_bytes = {}, 0
        if (
            self._is_up
            and len(self._unsent) < _MAX_UNSENT_MESSAGES
            and self._unsent_bytes < _MAX_UNSENT_BYTES
        ):
            sent = self._client.publish(f"{self._root}/{topic}", payload)
            if sent.rc == MQTTErrorCode.MQTT_ERR_SUCCESS:
                self._unsent[sent.mid] = len(payload)
                self._unsent_bytes += len(payload)
                return dropped
        return dropped + 1

    def send_status(self, payload: str | None = None) -> None:
        """Without a payload, the last one again."""
        self._status, self._status_is_due = payload or self._status, True
        self.pump()

    def send_reply(self, payload: str) -> None:
        if self._is_up and len(self._reply_mids) < _REPLIES_IN_FLIGHT:
            self._reply_mids.add(self._client.publish(f"{self._root}/replies", payload, qos=1).mid)

    def pump(self) -> None:
        self._is_woken = False
        self._settle()
        if not self._is_up:
            return
        # After a reconnect paho resends what was in flight, and nothing newer may overtake that.
        if not self._letter_mids:
            self._letters_connection = self._connections
        while self._letters_connection == self._connections and len(self._letter_mids) < _LETTERS_IN_FLIGHT:
            if (letter := self._outbox.next_to_send()) is None:
                break
            sent = self._client.publish(f"{self._root}/{letter.topic}", letter.payload, qos=1)
            self._letter_mids[sent.mid] = letter.id
        # One at a time, so that an older status cannot end up as the retained one.
        if self._status_is_due and self._status is not None and self._status_mid is None:
            self._status_is_due = False
            self._status_mid = self._client.publish(
                f"{self._root}/status", self._status, qos=1, retain=True
            ).mid

    def flush(self, within_s: float) -> None:
        """Blocks. If the last status does not get through, the connection is left to drop, for the will."""
        deadline_s = time.monotonic() + within_s
        while self._is_up and time.monotonic() < deadline_s:
            self.pump()
            if not (self._status_is_due or self._status_mid or len(self._outbox)):
                self.hang_up()
                return
            time.sleep(0.01)

    def hang_up(self, last_status: str | None = None) -> None:
        if last_status is not None and self._is_up:
            self._client.publish(f"{self._root}/status", last_status, retain=True)
        self._client.on_disconnect = self._client.on_connect_fail = None
        self._client.disconnect()

    def _settle(self) -> None:
        while self._sent_mids:
            mid = self._sent_mids.popleft()
            self._unsent_bytes -= self._unsent.pop(mid, 0)
            self._reply_mids.discard(mid)
            if mid == self._status_mid:
                self._status_mid = None
            elif (letter_id := self._letter_mids.pop(mid, None)) is not None:
                self._outbox.acknowledged(letter_id)

    def _wake_once(self) -> None:
        if not self._is_woken:
            self._is_woken = True
            self._wake()

    def _on_pre_connect(self, client: Client, _: Any) -> None:
        self._was_refused = False
        client.will_set(f"{self._root}/status", self._will(), qos=1, retain=True)

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._was_refused = True
            self._on_trouble(explain(reason))
            return
        log.info("Connected to the broker at %s.", self._url)
        # Its own status too: that shows a twin, or the late will of an earlier run.
        client.subscribe([(f"{self._root}/commands", 1), (f"{self._root}/status", 0)])
        self._connections += 1
        self.trouble, self._status_is_due, self._is_up = None, True, True  # or the will would stay retained
        self._wake_once()

    def _on_disconnect(self, *_: Any) -> None:
        was_up, self._is_up = self._is_up, False
        if was_up:
            self._on_trouble("was lost")
        elif not self._was_refused and self.trouble != "was lost":
            self._on_trouble(HUNG_UP)

    def _on_trouble(self, trouble: str) -> None:
        if trouble != self.trouble:
            log.warning("The broker at %s %s. Events are kept until it is back.", self._url, trouble)
        self.trouble = trouble

    def _on_publish(self, _client: Client, _data: Any, mid: int, *_: Any) -> None:
        self._sent_mids.append(mid)
        if mid == self._status_mid or mid in self._letter_mids:
            self._wake_once()

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        payload = bytes(message.payload[:_MAX_HEARD_BYTES])
        self.heard.append(Heard(message.topic.rpartition("/")[2], payload, message.retain))
        self._wake_once()
