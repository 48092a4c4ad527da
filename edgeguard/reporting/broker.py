"""All that goes to the broker and comes from it, whichever broker the revision names."""

import json
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from edgeguard.config.reporting import MqttConfig
from edgeguard.errors import UserError
from edgeguard.events import Report
from edgeguard.reporting import clock
from edgeguard.reporting.commands import Command, Gate, Refusal
from edgeguard.reporting.mqtt import MqttLink
from edgeguard.reporting.outbox import Outbox
from edgeguard.reporting.results import RunIdentity
from edgeguard.storage import records
from edgeguard.storage.records import OutboxMessage
from edgeguard.storage.writer import StoreWriter

log = logging.getLogger(__name__)

_CONNECTION_KEYS = {
    "url",
    "username",
    "password",
    "ca_file",
    "cert_file",
    "key_file",
    "client_id",
    "prefix",
    "keepalive_s",
}
_TWIN_MESSAGE = (
    "Another device reports as {device} on this broker. Two devices probably have the same device.id, "
    "as after copying a disk or a config."
)


class Broker:
    def __init__(
        self,
        run: RunIdentity,
        store: StoreWriter,
        *,
        will: Callable[[], str],
        wake: Callable[[], object],
        report: Callable[[Report], None],
        on_command: Callable[[Command | Refusal], None],
    ) -> None:
        """`wake`, from any thread, asks for a call of `pump`."""
        self._run, self._store, self._will, self._wake = run, store, will, wake
        self._report, self._on_command = report, on_command
        left_over = records.read_letters(store.database) if store.database else ()
        self._outbox = Outbox(2**62, left_over, store.write)
        self.gate = Gate(run.device)
        self.config: MqttConfig | None = None
        self._link: MqttLink | None = None
        self._unusable: str | None = None
        self._status: str | None = None
        self._twins: deque[object] = deque(maxlen=8)
        self.dropped = 0

    @property
    def trouble(self) -> str | None:
        if self._link is None:
            return self._unusable
        return self._link.trouble and f"The broker {self._link.trouble}."

    def configure(self, config: MqttConfig | None) -> None:
        old, self.config = self.config, config
        if config is not None:
            self._outbox.limit_bytes = config.outbox_limit_bytes
        if self._link is not None:
            if old and config and all(getattr(old, key) == getattr(config, key) for key in _CONNECTION_KEYS):
                return
            same_topics = bool(old and config and (old.url, old.prefix) == (config.url, config.prefix))
            self._link.hang_up(last_status=None if same_topics else self._will())
            self._outbox.take_back()
        self._link = self._unusable = None
        if config is not None:
            try:
                self._link = MqttLink(
                    config, self._run.device, self._outbox, will=self._will, wake=self._wake
                )
                self._link.start()
                self._link.send_status(self._status)
            except (UserError, OSError) as error:
                self._link = None
                self._unusable = f"Nothing is sent to the broker, since {error}."
                log.error("%s", self._unusable)

    def keep(self, letter: OutboxMessage) -> None:
        if self.config is not None:
            self._store.write(records.add_letter(letter))
            self._outbox.add(letter)
            if self._link is not None:
                self._link.pump()

    def send(self, topic: str, payload: str) -> None:
        self.dropped += self._link.send(topic, payload) if self._link else self.config is not None

    def send_status(self, payload: str) -> None:
        self._status = payload
        if self._link is not None:
            self._link.send_status(payload)

    def send_reply(self, payload: str) -> None:
        if self._link is not None:
            self._link.send_reply(payload)

    def pump(self) -> None:
        if shed := self._outbox.shedding(time.monotonic()):
            self._report(shed)
        if (link := self._link) is None or self.config is None:
            return
        link.pump()
        while link.heard:
            topic, payload, retained = link.heard.popleft()
            if topic == "status" and not retained:
                self._hear_status(link, payload)
            elif topic == "commands" and payload:  # an empty one only clears what was retained
                unix_s = time.time() if clock.is_synced() else None
                verdict = self.gate.admit(
                    payload, self.config.commands, retained=retained, now_s=time.monotonic(), unix_s=unix_s
                )
                if verdict is not None:
                    self._on_command(verdict)

    def close(self, within_s: float) -> None:
        if shed := self._outbox.shedding(time.monotonic(), is_last_chance=True):
            self._report(shed)
        if self._link is not None:
            self._link.flush(within_s)

    def _hear_status(self, link: MqttLink, payload: bytes) -> None:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            status = json.loads(payload)
            if status["state"] == "offline":  # the late will of an earlier run, or of an earlier connection
                link.send_status()
            elif (other := str(status["run_id"])[:100]) != self._run.run_id and other not in self._twins:
                self._twins.append(other)
                data = {"reason": "duplicate_device_id", "other_run_id": other}
                self._report(Report("alarm", "warning", _TWIN_MESSAGE.format(device=self._run.device), data))
                link.send_status()  # so that the other one notices too
