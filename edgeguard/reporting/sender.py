"""Puts messages on whichever connection is open: at once or never at QoS 0, and until delivered at QoS 1."""

import time
from collections.abc import Callable

from edgeguard.reporting.deliveries import Deliveries, Delivery
from edgeguard.reporting.mqtt import Connection, MqttLink
from edgeguard.reporting.refusals import Refusals


class Sender:
    def __init__(self, refusals: Refusals, on_connected: Callable[[], None]) -> None:
        self._refusals, self._on_connected = refusals, on_connected
        self._connection: Connection | None = None
        self._retained: dict[str, str] = {}  # The newest payload of each topic.
        self._retained_on_the_way: dict[str, Delivery] = {}
        self._retained_due: set[str] = set()
        self._retained_refused: dict[str, str] = {}
        self.link: MqttLink | None = None
        self.deliveries = Deliveries()
        self.dropped = 0

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    def is_delivered(self, retained_topic: str) -> bool:
        return retained_topic not in self._retained_on_the_way

    def use(self, link: MqttLink | None) -> None:
        """What the earlier link had not delivered goes out on this one."""
        self._let_go(by_us=True)
        self.link = link

    def send(self, topic: str, payload: str) -> None:
        connection = self._connection
        if (
            connection is None
            or self.deliveries.needs_the_connection_alone
            or self._is_too_large(topic, payload)
        ):
            self.dropped += 1
        else:
            self.dropped += not connection.send(topic, payload)

    def retain(self, topic: str, payload: str | None = None) -> None:
        """Without a payload, the last one again. One is in flight at a time, so that the newest is kept."""
        if (payload := payload or self._retained.get(topic)) is None:
            return
        self._retained[topic] = payload
        if (delivery := self._retained_on_the_way.get(topic)) is None:
            delivery = Delivery(
                topic, payload, lambda is_delivered: self._retained_done(topic, is_delivered), True
            )
            self._retained_on_the_way[topic] = delivery
            self.deliveries.add(delivery)
        elif self.deliveries.is_waiting(delivery):
            delivery.payload = payload
            self._retained_due.discard(topic)
        else:
            self._retained_due.add(topic)

    def settle(self) -> None:
        """Takes in what the link's threads have learned: acknowledgements, a loss, a new connection."""
        connection = self.link.connection if self.link else None
        if connection is not self._connection:
            self._let_go(by_us=False)
            if connection is not None and connection.has_answered:
                self._connection = connection
                for topic, payload in self._retained.items():  # Or the will would stay as the status.
                    if self._retained_refused.get(topic) != payload:
                        self.retain(topic)
                self._on_connected()
        self._take_acknowledgements()

    def send_waiting(self) -> None:
        while (connection := self._connection) is not None and not connection.ended.is_set():
            if (delivery := self.deliveries.next_to_send()) is None:
                connection.awaits_acknowledgement = self.deliveries.in_flight > 0
                return
            if self._is_too_large(delivery.topic, delivery.payload):
                delivery.on_done(False)
            else:
                self.deliveries.sent(
                    connection.publish(delivery.topic, delivery.payload, delivery.retain), delivery
                )

    def _take_acknowledgements(self) -> None:
        for message_id in self._connection.take_acknowledged() if self._connection else ():
            self.deliveries.acknowledged(message_id)

    def _let_go(self, *, by_us: bool) -> None:
        self._take_acknowledgements()
        connection, self._connection = self._connection, None
        if connection is None:
            return
        self.dropped += connection.unsent
        if (refused := self.deliveries.connection_ended(by_us=by_us)) is not None:
            self._refusals.set_aside(refused.topic, refused.payload, None, time.monotonic())
            refused.on_done(False)

    def _is_too_large(self, topic: str, payload: str) -> bool:
        """If it is, it is set aside."""
        limit_bytes = self.link.max_payload_bytes(topic) if self.link else None
        if limit_bytes is None or len(payload.encode()) <= limit_bytes:
            return False
        self._refusals.set_aside(topic, payload, limit_bytes, time.monotonic())
        return True

    def _retained_done(self, topic: str, is_delivered: bool) -> None:
        delivery = self._retained_on_the_way.pop(topic)
        if not is_delivered:
            self._retained_refused[topic] = delivery.payload
        if topic in self._retained_due:
            self._retained_due.discard(topic)
            self.retain(topic)
