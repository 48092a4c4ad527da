"""Carries the registers to the PLC, over the transport that the config names."""

import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from edgeguard.config.station import PlcConfig
from edgeguard.core.station.handshake import TRIGGER
from edgeguard.rate_limit import RateLimit
from edgeguard.service.child import until
from edgeguard.text.sentences import say
from edgeguard.types import Report, alarm

if TYPE_CHECKING:
    from edgeguard.service.plc.logix import LogixMirror
    from edgeguard.service.plc.server import ModbusServer

_LISTEN_AGAIN_S = 2.0
_LAST_WRITE_WITHIN_S = 2.0
_RECENT_POLLS = 200
_RATE_OVER_S = 5.0
_REFUSAL_SHOWN_FOR_S = 60.0


class Plc:
    def __init__(
        self,
        *,
        read: Callable[[], Sequence[int]],
        write: Callable[[int, Sequence[int], float, int, float | None], None],
        report: Callable[[Report], None],
    ) -> None:
        """`write` gets an address, its values, and the other arguments of `Handshake.write`."""
        self._read, self._write, self._report = read, write, report
        self._config: PlcConfig | None = None
        self._server: ModbusServer | None = None
        self._mirror: LogixMirror | None = None
        self._listen_at_s, self._alarms = 0.0, RateLimit(12, 3600)
        self._polls_s: deque[float] = deque(maxlen=_RECENT_POLLS)
        self._late_s: deque[float] = deque(maxlen=_RECENT_POLLS)
        # The mirror's connections count down from 0, so that none has a Modbus client's number.
        self._connection = 0
        self._refusal: tuple[str, float] | None = None
        self.failure: Report | None = None
        self.last_poll_unix_s: float | None = None

    def configure(self, config: PlcConfig) -> None:
        if self._config is not None and config.connection != self._config.connection:
            self.close()
        self._config = config
        if self._server is not None:
            self._server.reconfigure(config)
        elif config.logix is None:
            self._listen(config)
        elif self._mirror is None:
            from edgeguard.service.plc.logix import LogixMirror  # Each line pays for one library only.

            self._mirror = LogixMirror(config, self._exchange, self._set_trouble)

    def tick(self, now_s: float) -> None:
        if self._mirror is not None:
            self._mirror.tick()
        elif self._server is None and self._config is not None and now_s >= self._listen_at_s:
            self._listen(self._config)

    def close(self) -> None:
        if transport := self._server or self._mirror:
            transport.close()
        self._config = self._server = self._mirror = self.failure = None
        self._late_s.clear()

    async def close_and_wait(self) -> None:
        """A controller's tag shows Ready until the mirror's last write, which an exit would cut off."""
        mirror = self._mirror
        self.close()
        await until(lambda: mirror is None or not mirror.thread.is_alive(), _LAST_WRITE_WITHIN_S)

    def view(self, log: dict[str, Any]) -> dict[str, Any]:
        """For `edgeguard plc`. `log` is the handshake's own view."""
        assert self._config is not None
        now_s, late_ms = time.monotonic(), [each * 1000 for each in self._late_s]
        polls_s = [each for each in self._polls_s if now_s - each < _RATE_OVER_S]
        mistakes = list(log["mistakes"])
        if self._refusal is not None and (ago_s := now_s - self._refusal[1]) < _REFUSAL_SHOWN_FOR_S:
            mistakes.append({"kind": "refused", "message": self._refusal[0], "ago_s": round(ago_s, 1)})
        return {
            "transport": "logix" if self._config.logix else "modbus",
            "address": self._config.logix or self._config.modbus,
            "trouble": self.failure and self.failure.message,
            "polls_a_second": round((len(polls_s) - 1) / (now_s - polls_s[0]), 1) if polls_s[1:] else 0.0,
            "usual_late_ms": round(statistics.median(late_ms), 1) if late_ms else None,
            "most_late_ms": round(max(late_ms), 1) if late_ms else None,
            "id_order": self._config.id_order,
            **log,
            "mistakes": mistakes,
        }

    def _listen(self, config: PlcConfig) -> None:
        from edgeguard.service.plc.server import ModbusServer

        try:
            self._server, self.failure = ModbusServer(config, self._answer, self._refused), None
        except OSError as error:  # at boot, the network may not have this address yet
            self._listen_at_s = time.monotonic() + _LISTEN_AGAIN_S
            cause = (error.strerror or str(error)).partition(" (")[0]
            self._set_trouble(say("station.plc_unavailable", address=config.modbus or "", cause=cause))

    def _set_trouble(self, sentence: str | None) -> None:
        assert self._config is not None
        if sentence is None:
            self.failure = None
        elif self.failure is None or self.failure.message != sentence:
            self.failure = alarm(
                "plc_unavailable", sentence, address=self._config.logix or self._config.modbus
            )
            if self._alarms.take(time.monotonic()):
                self._report(self.failure)

    def _answer(self, pdu: bytes, client: str, may_write: bool, arrived_s: float, connection: int) -> bytes:
        from edgeguard.service.plc import modbus

        def read() -> Sequence[int]:
            if may_write:  # With `writer` set, a display that only reads is not taken for the PLC.
                self._polled(arrived_s)
            return self._read()

        def write(address: int, values: Sequence[int]) -> None:
            self._write(address, values, arrived_s, connection, 0.0)

        answer = modbus.answer(pdu, read, write if may_write else None)
        if refusal := modbus.why_refused(pdu, answer, client):
            self._refused(refusal)
        return answer

    def _exchange(self, command: Sequence[int], read_s: float, late_s: float | None) -> Sequence[int]:
        self._polled(read_s)
        if late_s is None:
            self._connection -= 1
        else:
            self._late_s.append(late_s)
        self._write(TRIGGER, command, read_s, self._connection, late_s)
        return self._read()

    def _polled(self, at_s: float) -> None:
        self._polls_s.append(at_s)
        self.last_poll_unix_s = time.time()

    def _refused(self, sentence: str) -> None:
        self._refusal = sentence, time.monotonic()
