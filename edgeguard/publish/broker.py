"""All that the service sends to the broker and gets from it, whichever broker the revision names."""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from edgeguard.config.reporting import MqttConfig
from edgeguard.core.frames.frame import RunIdentity
from edgeguard.errors import UserError
from edgeguard.messages.commands import Command, Gate, Refusal
from edgeguard.messages.ledger import LedgerRequest
from edgeguard.publish import clock
from edgeguard.publish.deliveries import MAX_IN_FLIGHT, Deliveries, Delivery
from edgeguard.publish.ledger_feed import LedgerFeed
from edgeguard.publish.mqtt import NOT_AUTHORIZED, Connection, Received, Will, stay_connected
from edgeguard.publish.mqtt_login import Login, LoginError, device_login
from edgeguard.publish.outbox import Outbox
from edgeguard.publish.refusals import Refusals
from edgeguard.rate_limit import RateLimit
from edgeguard.store import records
from edgeguard.store.records import OutboxMessage
from edgeguard.store.state_writer import StateWriter
from edgeguard.text.sentences import Sentence, say
from edgeguard.types import Report, alarm

log = logging.getLogger(__name__)

_CONNECTION_KEYS = {
    *("url", "username", "password", "client_id", "prefix", "keepalive_s"),
    *("ca_file", "cert_file", "key_file"),
}
# The device's own status shows another device with its id, or the late will of an earlier run.
_SUBSCRIPTIONS = {"commands": 1, "status": 0, "ledger_requests": 1}
_MAX_UNREAD = 100
_MAX_RECEIVED_BYTES = 65_536
_MAX_UNDELIVERED = 100  # On each topic.
_MAX_UNDELIVERED_REPLIES = 30
_RETRY_DENIED_S = 3.0
# Some brokers hang up when they deny a message, and each try then costs the other topics their connection.
_RETRY_DENIED_AFTER_HANG_UP_S = 300.0
# A broker answers no QoS 0 message. So one now and then goes at QoS 1, to learn whether its topic is denied.
_CHECK_TOPIC_EVERY_S = 60.0
# That one must not wait for a subscriber that is away, and reach it as if it were new.
_CHECK_EXPIRES_S = 5
_MAX_TWINS = 8
# A twin's status comes only when it changes, and its last one can be missed during an outage.
_TWIN_FORGOTTEN_AFTER_S = 3600.0


class Broker:
    """Every method is called on the supervisor's loop, and only `close` waits."""

    def __init__(
        self,
        run: RunIdentity,
        store: StateWriter,
        *,
        will: Callable[[], str],
        wake: Callable[[], object],
        report: Callable[[Report], None],
        on_command: Callable[[Command | Refusal], None],
        checkpoint: Callable[[], object] = lambda: None,
    ) -> None:
        """`wake`, from any thread, asks for a call of `pump`. `checkpoint` stores the ledger up to now."""
        self._run, self._store, self._will, self._wake = run, store, will, wake
        self._report, self._on_command, self._checkpoint = report, on_command, checkpoint
        left_over = records.read_outbox(store.database) if store.database else ()
        self._outbox = Outbox(2**62, left_over, store.add)
        self._deliveries = Deliveries()
        self._refusals = Refusals(store, report)
        self._ledger = LedgerFeed(run.device, store, self._wake_once)
        self._thread: _BrokerThread | None = None
        self._connection: Connection | None = None
        self._root = ""
        self._answers: deque[Callable[[], None]] = deque()  # One for each message in flight, at most.
        self._retained: dict[str, str] = {}  # The newest payload of each topic.
        self._retained_refused: dict[str, str] = {}
        self._check_at_s: dict[str, float] = {}  # By topic.
        self._is_checking = False
        self._checkpoints = RateLimit(12, 60.0)
        self._unusable: str | None = None
        self._twins: dict[str, tuple[float, Report]] = {}  # By run id: when it was last heard, and the alarm.
        self._is_woken = self._is_sending = False
        self.gate = Gate(run.device)
        self.config: MqttConfig | None = None
        self.dropped = 0

    @property
    def trouble(self) -> str | None:
        if self._thread is None:
            return self._unusable
        return say("broker.trouble", trouble=trouble) if (trouble := self._thread.trouble) else None

    @property
    def alarms(self) -> Sequence[Report]:
        now_s = time.monotonic()
        twins = [
            report for heard_s, report in self._twins.values() if now_s - heard_s < _TWIN_FORGOTTEN_AFTER_S
        ]
        return list(filter(None, (self._outbox.standing_alarm, *self._refusals.standing(now_s), *twins[-1:])))

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    def configure(self, config: MqttConfig | None) -> None:
        """What the earlier broker had not taken goes to the new one."""
        old, self.config = self.config, config
        if config is not None:
            self._outbox.limit_bytes = config.outbox_limit_bytes
        if self._thread is not None:
            if old and config and all(getattr(old, key) == getattr(config, key) for key in _CONNECTION_KEYS):
                return
            same_topics = bool(old and config and (old.url, old.prefix) == (config.url, config.prefix))
            self._thread.hang_up(last_status=None if same_topics else self._will())
        self._thread = self._unusable = None
        self._leave_connection(by_us=True)
        self._deliveries.hold_denied_topics(until_s=0)
        self._refusals.forget_denials()
        if config is not None:
            self._root = f"{config.prefix}/{self._run.device}"
            try:
                login = device_login(config, self._run.device)
            except UserError as error:
                self._unusable = say("broker.unusable", error=str(error))
                log.error("%s", self._unusable)
            else:
                self._thread = _BrokerThread(login, self._root, self._will, self._wake_once)

    def keep(self, message: OutboxMessage) -> None:
        """At QoS 1, and stored until it is delivered."""
        if self.config is not None:
            self._store.add(records.add_to_outbox(message))
            self._outbox.add(message)
            self._send_waiting()

    def deliver(self, topic: str, payload: str, on_done: Callable[[bool], object]) -> bool:
        """At QoS 1 and in order, for a caller that stores its own messages. False: there is no room now.

        `on_done` is called later, with False if the broker will never take it and it has been set aside.
        """
        if self.config is None or self._deliveries.undelivered[topic] >= _MAX_UNDELIVERED:
            return False
        self._deliveries.add(Delivery(topic, payload, on_done))
        self._wake_once()
        return True

    def send(self, topic: str, payload: str) -> None:
        """At QoS 0. It is dropped, and counted, if the broker is away or behind, or denies the topic."""
        if self.config is None:
            return
        connection, now_s = self._connection, time.monotonic()
        if (
            connection is None
            or self._deliveries.needs_the_connection_alone
            or self._set_aside_if_too_large(connection, topic, payload)
        ):
            self.dropped += 1
        elif now_s >= self._check_at_s.get(topic, now_s) and self._can_check(connection):
            self._is_checking, self._check_at_s[topic] = True, now_s + _CHECK_TOPIC_EVERY_S
            on_answer = self._on_the_loop(partial(self._on_check_answer, topic))
            connection.publish(f"{self._root}/{topic}", payload, on_answer, expires_s=_CHECK_EXPIRES_S)
        elif self._refusals.is_denied(topic) or not connection.send(f"{self._root}/{topic}", payload):
            self.dropped += 1

    def send_retained(self, topic: str, payload: str) -> None:
        """At QoS 1. Only the newest is sure to arrive, and it is sent again at every reconnect."""
        self._retained[topic] = payload
        self._retain(topic)
        self._send_waiting()

    def send_status(self, payload: str) -> None:
        self.send_retained("status", payload)

    def send_reply(self, payload: str) -> None:
        if self.is_connected and self._deliveries.undelivered["replies"] < _MAX_UNDELIVERED_REPLIES:
            self.deliver("replies", payload, lambda _: None)

    def pump(self) -> None:
        self._is_woken = False
        if overflow := self._outbox.overflow(time.monotonic()):
            self._report(overflow)
        self._send_waiting()
        while (thread := self._thread) is not None and thread.received:
            topic, payload, retained = thread.received.popleft()
            if topic == "status" and not retained:
                self._on_status(payload)
            elif topic == "ledger_requests" and not retained:
                self._on_ledger_request(payload)
            elif topic == "commands" and payload:  # An empty one only clears what was retained.
                self._admit_command(payload, retained)

    def close(self, within_s: float) -> None:
        """If the last status does not get through, the connection is left to break, so the will is sent."""
        deadline_s = time.monotonic() + within_s
        if overflow := self._outbox.overflow(time.monotonic(), is_last_chance=True):
            self._report(overflow)
        self._ledger.is_due = True
        self._send_waiting()
        while self.is_connected and (now_s := time.monotonic()) < deadline_s:
            if not self._deliveries and self._ledger.is_finished(now_s):
                break
            time.sleep(0.01)
            self._send_waiting()
        self._ledger.save_place()
        if self._thread is not None and not self._deliveries.undelivered["status"]:
            self._thread.hang_up()

    def _wake_once(self) -> None:
        if not self._is_woken:
            self._is_woken = True
            self._wake()

    def _send_waiting(self) -> None:
        if self._is_sending:  # An alarm or a callback from within has more to send. It goes out next.
            self._wake_once()
            return
        self._is_sending = True
        try:
            self._follow_connection()
            if (connection := self._connection) is not None:
                self._queue_stored_messages()
                self._publish(connection)
        finally:
            self._is_sending = False

    def _follow_connection(self) -> None:
        """Takes in what the thread has learned: answers, a loss, a new connection."""
        connection = self._thread.connection if self._thread else None
        if connection is not self._connection:
            self._leave_connection(by_us=False)
            if connection is not None:
                self._connection = connection
                for topic, payload in self._retained.items():  # Or the will would stay as the status.
                    if self._retained_refused.get(topic) != payload:
                        self._retain(topic)
                self._ledger.ask(LedgerRequest(after=None, since_s=None))
        self._take_answers()

    def _leave_connection(self, *, by_us: bool) -> None:
        connection, self._connection = self._connection, None
        self._take_answers()
        if connection is None:
            return
        now_s = time.monotonic()
        self.dropped += connection.unsent
        self._is_checking = False
        blamed = self._deliveries.connection_ended(by_us=by_us)
        if connection.end_reason == NOT_AUTHORIZED:
            if blamed is not None:
                self._on_answer(blamed, NOT_AUTHORIZED)
            self._deliveries.hold_denied_topics(now_s + _RETRY_DENIED_AFTER_HANG_UP_S)
            self._check_at_s = dict.fromkeys(self._check_at_s, now_s + _RETRY_DENIED_AFTER_HANG_UP_S)
            return
        self._check_at_s = {}
        if blamed is not None and (refused := self._deliveries.finish(blamed, is_delivered=False)):
            self._refusals.set_aside(refused.topic, refused.payload, None, now_s)

    def _queue_stored_messages(self) -> None:
        undelivered = self._deliveries.undelivered
        while message := self._outbox.next_to_send(lambda topic: undelivered[topic] < MAX_IN_FLIGHT):
            self._deliveries.add(Delivery(message.topic, message.payload, partial(self._kept_done, message)))
        if page := self._ledger.next_delivery(time.monotonic()):
            self._deliveries.add(page)

    def _publish(self, connection: Connection) -> None:
        now_s, room = time.monotonic(), connection.max_in_flight - self._is_checking
        while not connection.has_ended and (taken := self._deliveries.next_to_send(now_s, room)):
            number, delivery = taken
            if self._set_aside_if_too_large(connection, delivery.topic, delivery.payload):
                self._deliveries.finish(number, is_delivered=False)
            else:
                topic = f"{self._root}/{delivery.topic}"
                on_answer = self._on_the_loop(partial(self._on_answer, number))
                connection.publish(topic, delivery.payload, on_answer, retain=delivery.retain)

    def _on_the_loop(self, on_answer: Callable[[str | None], None]) -> Callable[[str | None], None]:
        def from_thread(denial: str | None) -> None:
            self._answers.append(partial(on_answer, denial))
            self._wake_once()

        return from_thread

    def _take_answers(self) -> None:
        while self._answers:
            self._answers.popleft()()

    def _on_answer(self, number: int, denial: str | None) -> None:
        now_s = time.monotonic()
        if denial is None:
            if delivery := self._deliveries.finish(number):
                self._refusals.allowed(delivery.topic)
        elif delivery := self._deliveries.deny(number, now_s + _RETRY_DENIED_S):
            self._refusals.denied(self._root, delivery.topic, denial, now_s)

    def _can_check(self, connection: Connection) -> bool:
        has_room = not self._is_checking and self._deliveries.in_flight < connection.max_in_flight
        return connection.reports_denials and has_room

    def _on_check_answer(self, topic: str, denial: str | None) -> None:
        self._is_checking, now_s = False, time.monotonic()
        if denial is None:
            self._refusals.allowed(topic)
        else:
            self.dropped += 1
            self._check_at_s[topic] = now_s + _RETRY_DENIED_S
            self._refusals.denied(self._root, topic, denial, now_s)

    def _set_aside_if_too_large(self, connection: Connection, topic: str, payload: str) -> bool:
        limit_bytes = connection.max_payload_bytes(f"{self._root}/{topic}")
        if limit_bytes is None or len(payload.encode()) <= limit_bytes:
            return False
        self._refusals.set_aside(topic, payload, limit_bytes, time.monotonic())
        return True

    def _retain(self, topic: str) -> None:
        if (payload := self._retained.get(topic)) is None:
            return

        def on_done(is_delivered: bool) -> None:
            if not is_delivered:
                self._retained_refused[topic] = payload

        self._deliveries.add(Delivery(topic, payload, on_done, retain=True))

    def _kept_done(self, message: OutboxMessage, _is_delivered: bool) -> None:
        self._outbox.remove(message)

    def _admit_command(self, payload: bytes, retained: bool) -> None:
        allowed = self.config.commands if self.config else ()
        unix_s = time.time() if clock.is_synced() else None
        verdict = self.gate.admit(payload, allowed, retained=retained, now_s=time.monotonic(), unix_s=unix_s)
        if verdict is not None:
            self._on_command(verdict)

    def _on_ledger_request(self, payload: bytes) -> None:
        with suppress(ValueError):
            request = LedgerRequest.model_validate_json(payload)
            if self._checkpoints.take(time.monotonic()):
                self._checkpoint()
            self._ledger.ask(request)
            self._wake_once()

    def _on_status(self, payload: bytes) -> None:
        try:
            status = json.loads(payload)
            is_offline, run_id = status["state"] == "offline", str(status.get("run_id"))[:100]
        except (ValueError, LookupError, TypeError, RecursionError):
            return
        if is_offline:  # It is the late will of an earlier run or connection, or the twin has gone.
            self._twins.pop(run_id, None)
        elif run_id == self._run.run_id or "run_id" not in status:
            return
        elif run_id in self._twins:
            self._twins[run_id] = (time.monotonic(), self._twins[run_id][1])
            return
        else:
            message = say("broker.duplicate_device_id", device=self._run.device)
            report = alarm("duplicate_device_id", message, "warning", other_run_id=run_id)
            self._twins = dict([*self._twins.items(), (run_id, (time.monotonic(), report))][-_MAX_TWINS:])
            self._report(report)
        self._retain("status")  # This replaces the will, or lets the twin notice us too.
        self._send_waiting()


class _BrokerThread:
    """Does all the waiting for one broker. It calls `wake` whenever the loop has something to do."""

    def __init__(self, login: Login, root: str, will: Callable[[], str], wake: Callable[[], None]) -> None:
        self._address, self._root, self._wake = f"{login.host}:{login.port}", root, wake
        self._stopping = threading.Event()
        self.connection: Connection | None = None
        self.received: deque[Received] = deque(maxlen=_MAX_UNREAD)  # Each with its topic's last level.
        self.trouble: Sentence | None = None
        work = (login, Will(f"{root}/status", will, True), self._serve, self._on_trouble, self._stopping)
        threading.Thread(target=stay_connected, args=work, name="broker", daemon=True).start()

    def hang_up(self, last_status: str | None = None) -> None:
        self._stopping.set()
        if (connection := self.connection) is not None:
            if last_status is not None:
                connection.send(f"{self._root}/status", last_status, retain=True)
            connection.hang_up()

    def _serve(self, connection: Connection) -> None:
        connection.subscribe({f"{self._root}/{topic}": qos for topic, qos in _SUBSCRIPTIONS.items()})
        while not connection.has_ended:
            received = connection.poll()
            # If a broker hangs up on the subscription, no message may be in flight and take the blame.
            if self.connection is None and connection.refused_subscriptions is not None:
                self._on_connected(connection)
            for topic, payload, retained in received:
                self.received.append(Received(topic.split("/")[-1], payload[:_MAX_RECEIVED_BYTES], retained))
                self._wake()
        self.connection = None
        self._wake()

    def _on_connected(self, connection: Connection) -> None:
        self.connection, self.trouble = connection, None
        if self._stopping.is_set():
            connection.hang_up()
        else:
            log.info("Connected to the broker at %s.", self._address)
            self._wake()

    def _on_trouble(self, error: LoginError) -> None:
        if (trouble := error.trouble) != self.trouble:
            log.warning("The broker at %s %s. Events are kept until it is back.", self._address, trouble)
        self.trouble = trouble
