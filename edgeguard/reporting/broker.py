"""All that goes to the broker and comes from it, whichever broker the revision names."""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from edgeguard.config.reporting import MqttConfig
from edgeguard.errors import UserError
from edgeguard.events import Report, alarm
from edgeguard.rate_limit import RateLimit
from edgeguard.reporting import clock
from edgeguard.reporting.commands import Command, Gate, Refusal
from edgeguard.reporting.deliveries import MAX_IN_FLIGHT, Delivery
from edgeguard.reporting.ledger_feed import LedgerFeed
from edgeguard.reporting.ledger_message import LedgerRequest
from edgeguard.reporting.mqtt import MqttLink
from edgeguard.reporting.mqtt_login import Login
from edgeguard.reporting.outbox import Outbox
from edgeguard.reporting.refusals import Refusals
from edgeguard.reporting.results import RunIdentity
from edgeguard.reporting.sender import Sender
from edgeguard.sentences import say
from edgeguard.storage import records
from edgeguard.storage.records import OutboxMessage
from edgeguard.storage.writer import StoreWriter

log = logging.getLogger(__name__)

_CONNECTION_KEYS = {
    *("url", "username", "password", "client_id", "prefix", "keepalive_s"),
    *("ca_file", "cert_file", "key_file"),
}
_MAX_UNDELIVERED = 100  # On each topic.
_MAX_UNDELIVERED_REPLIES = 30
_MAX_TWINS = 8
# A twin's status comes only when it changes, and its last one can be missed during an outage.
_TWIN_FORGOTTEN_AFTER_S = 3600.0


class Broker:
    """Every method is called on the supervisor's loop, and only `close` waits."""

    def __init__(
        self,
        run: RunIdentity,
        store: StoreWriter,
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
        self._outbox = Outbox(2**62, left_over, store.write)
        self._refusals = Refusals(store, report)
        self._ledger = LedgerFeed(run.device, store, self._wake_once)
        self._sender = Sender(
            self._refusals, lambda: self._ledger.ask(LedgerRequest(after=None, since_s=None))
        )
        self._checkpoints = RateLimit(12, 60.0)
        self._undelivered: Counter[str] = Counter()
        self._unusable: str | None = None
        self._twins: dict[str, tuple[float, Report]] = {}  # By run id: when it was last heard, and the alarm.
        self._is_woken = self._is_sending = False
        self.gate = Gate(run.device)
        self.config: MqttConfig | None = None

    @property
    def trouble(self) -> str | None:
        if (link := self._sender.link) is None:
            return self._unusable
        return say("broker.trouble", trouble=trouble) if (trouble := link.trouble) else None

    @property
    def alarms(self) -> Sequence[Report]:
        now_s = time.monotonic()
        twins = [
            report for heard_s, report in self._twins.values() if now_s - heard_s < _TWIN_FORGOTTEN_AFTER_S
        ]
        return list(filter(None, (self._outbox.standing_alarm, self._refusals.standing(now_s), *twins[-1:])))

    @property
    def is_connected(self) -> bool:
        return self._sender.is_connected

    @property
    def dropped(self) -> int:
        return self._sender.dropped

    def configure(self, config: MqttConfig | None) -> None:
        old, self.config = self.config, config
        if config is not None:
            self._outbox.limit_bytes = config.outbox_limit_bytes
        if (link := self._sender.link) is not None:
            if old and config and all(getattr(old, key) == getattr(config, key) for key in _CONNECTION_KEYS):
                return
            same_topics = bool(old and config and (old.url, old.prefix) == (config.url, config.prefix))
            link.hang_up(last_status=None if same_topics else self._will())
        link = self._unusable = None
        if config is not None:
            try:
                link = MqttLink(Login(config, self._run.device, self._will), self._wake_once)
            except UserError as error:
                self._unusable = say("broker.unusable", error=str(error))
                log.error("%s", self._unusable)
        self._sender.use(link)

    def keep(self, message: OutboxMessage) -> None:
        """At QoS 1, and stored until it is delivered."""
        if self.config is not None:
            self._store.write(records.add_to_outbox(message))
            self._outbox.add(message)
            self._send_waiting()

    def deliver(self, topic: str, payload: str, on_done: Callable[[bool], object]) -> bool:
        """At QoS 1 and in order, for a caller that stores its own messages. False: there is no room now.

        `on_done` is called later, with False if the broker will never take it and it has been set aside.
        """
        if self.config is None or self._undelivered[topic] >= _MAX_UNDELIVERED:
            return False

        def done(is_delivered: bool) -> None:
            self._undelivered[topic] -= 1
            on_done(is_delivered)

        self._undelivered[topic] += 1
        self._sender.deliveries.add(Delivery(topic, payload, done))
        self._wake_once()
        return True

    def send(self, topic: str, payload: str) -> None:
        """At QoS 0. It is dropped, and counted, if the broker is away or behind."""
        if self.config is not None:
            self._sender.send(topic, payload)

    def send_retained(self, topic: str, payload: str) -> None:
        """At QoS 1. Only the newest is sure to arrive, and it is sent again at every reconnect."""
        self._sender.retain(topic, payload)
        self._send_waiting()

    def send_status(self, payload: str) -> None:
        self.send_retained("status", payload)

    def send_reply(self, payload: str) -> None:
        if self.is_connected and self._undelivered["replies"] < _MAX_UNDELIVERED_REPLIES:
            self.deliver("replies", payload, lambda _: None)

    def pump(self) -> None:
        self._is_woken = False
        if overflow := self._outbox.overflow(time.monotonic()):
            self._report(overflow)
        self._send_waiting()
        while (link := self._sender.link) is not None and link.received:
            topic, payload, retained = link.received.popleft()
            if topic == "status" and not retained:
                self._hear_status(payload)
            elif topic == "ledger_requests" and not retained:
                self._hear_ledger_request(payload)
            elif topic == "commands" and payload:  # An empty one only clears what was retained.
                self._hear_command(payload, retained)

    def close(self, within_s: float) -> None:
        """If the last status does not get through, the connection is left to break, so the will is sent."""
        deadline_s = time.monotonic() + within_s
        if overflow := self._outbox.overflow(time.monotonic(), is_last_chance=True):
            self._report(overflow)
        self._ledger.is_due = True
        self._send_waiting()
        while self.is_connected and (now_s := time.monotonic()) < deadline_s:
            if not self._sender.deliveries and self._ledger.is_finished(now_s):
                break
            time.sleep(0.01)
            self._send_waiting()
        self._ledger.save_place()
        if self._sender.link is not None and self._sender.is_delivered("status"):
            self._sender.link.hang_up()

    def _wake_once(self) -> None:
        if not self._is_woken:
            self._is_woken = True
            self._wake()

    def _send_waiting(self) -> None:
        if self._is_sending:  # An alarm or a callback from within has more to send. It goes out next.
            self._wake_once()
            return
        self._is_sending, sender = True, self._sender
        try:
            sender.settle()
            if not sender.is_connected:
                return
            while self._undelivered["outbox"] < MAX_IN_FLIGHT and (message := self._outbox.next_to_send()):
                self._undelivered["outbox"] += 1
                sender.deliveries.add(
                    Delivery(message.topic, message.payload, partial(self._kept_done, message))
                )
            if page := self._ledger.next_delivery(time.monotonic()):
                sender.deliveries.add(page)
            sender.send_waiting()
        finally:
            self._is_sending = False

    def _kept_done(self, message: OutboxMessage, _is_delivered: bool) -> None:
        self._undelivered["outbox"] -= 1
        self._outbox.remove(message)

    def _hear_command(self, payload: bytes, retained: bool) -> None:
        allowed = self.config.commands if self.config else ()
        unix_s = time.time() if clock.is_synced() else None
        verdict = self.gate.admit(payload, allowed, retained=retained, now_s=time.monotonic(), unix_s=unix_s)
        if verdict is not None:
            self._on_command(verdict)

    def _hear_ledger_request(self, payload: bytes) -> None:
        with suppress(ValueError):
            request = LedgerRequest.model_validate_json(payload)
            if self._checkpoints.take(time.monotonic()):
                self._checkpoint()
            self._ledger.ask(request)
            self._wake_once()

    def _hear_status(self, payload: bytes) -> None:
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
        self._sender.retain("status")  # This replaces the will, or lets the twin notice us too.
        self._send_waiting()
