"""Mirrors the registers into two arrays in an Allen-Bradley controller, from a thread of its own."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any, TypeVar

from pylogix import PLC

from edgeguard.config.station import PlcConfig
from edgeguard.core.station.handshake import END, SHOWN_REGISTERS, TRIGGER
from edgeguard.text.sentences import say

T = TypeVar("T")

# The command array, when it was read, and how long before that it may have changed (None if that is
# unknown); gives the registers.
Exchange = Callable[[Sequence[int], float, float | None], Sequence[int]]

_COMMAND_REGISTERS = END - TRIGGER
_ANSWER_WITHIN_S = 1.0
_CONNECT_AGAIN_S = 0.5
_READ_BACK_EVERY_S = 1.0
# Several of another edgeguard's heartbeats.
_OTHER_WRITER_WITHIN_S = 0.1
_LEAST_REST_S = 0.001
_NO_SUCH_TAG = ("Path segment error", "Path destination unknown")


class ControllerError(Exception):
    """Its argument is the sentence that names the cause."""


class Controller:
    """One connection. Each call waits for the answer."""

    def __init__(self, config: PlcConfig) -> None:
        self._config, (host, port) = config, config.address
        self._plc = PLC(host, config.slot, _ANSWER_WITHIN_S, port=port)
        self._plc.conn.msg_socket.close()  # It is for a kind of message that is not used here.
        self.sizes = {config.result_tag: SHOWN_REGISTERS, config.command_tag: _COMMAND_REGISTERS}
        self._asked_s: float | None = None

    def connect(self) -> None:
        is_connected, cause = self._call(self._plc.conn.connect)
        if not is_connected:
            raise self._unreachable(getattr(cause, "strerror", None) or str(cause))

    def check(self, tag: str) -> None:
        size, first = self.sizes[tag], self._call(self._plc.Read, tag)
        if first.Status in _NO_SUCH_TAG:
            raise ControllerError(say("plc.no_tag", tag=tag, size=size))
        self._require(first, tag)
        if (kind := self._plc.CIPTypes[self._plc.KnownTags[tag][0]][1]) != "INT":
            raise ControllerError(say("plc.wrong_type", tag=tag, type=kind, size=size))
        self.read(tag)

    def require_no_other_writer(self) -> None:
        """Another station's pass would open this station's gate."""
        beat = self.read(self._config.result_tag)[0]
        time.sleep(_OTHER_WRITER_WITHIN_S)
        self.require_beat(beat)

    def require_beat(self, beat: int) -> None:
        """A controller that restarts may clear its tags."""
        if self.read(tag := self._config.result_tag)[0] not in (0, beat):
            raise ControllerError(say("plc.other_writer", tag=tag))

    def read(self, tag: str) -> list[int]:
        size = self.sizes[tag]
        answer = self._call(self._plc.Read, tag, size)
        # The controller's own code for "beyond the end" is 255.
        is_short = answer.Status == "Success" and not (
            isinstance(answer.Value, list) and answer.Value[size - 1 :]
        )
        if is_short or answer.Status.endswith(" 255"):
            raise ControllerError(say("plc.short_array", tag=tag, size=size))
        self._require(answer, tag)
        return [each & 0xFFFF for each in answer.Value[:size]]

    def show(self, registers: Sequence[int]) -> None:
        """In one request, so that the values belong together."""
        tag, signed = self._config.result_tag, [(each ^ 0x8000) - 0x8000 for each in registers]
        self._require(self._call(self._plc.Write, tag, signed), tag)

    def end_if_stuck(self) -> None:
        """From another thread. pylogix reads for ever if the connection ends in the middle of an answer."""
        if (asked_s := self._asked_s) is not None and time.monotonic() - asked_s > 2 * _ANSWER_WITHIN_S:
            self._plc.conn.Socket.close()

    def close(self) -> None:
        with suppress(ControllerError):
            self._call(self._plc.Close)

    def _call(self, request: Callable[..., Any], *arguments: object) -> Any:
        self._asked_s = time.monotonic()
        try:
            return request(*arguments)
        except Exception as error:  # pylogix trusts the answer, and fails in many ways on a bad one.
            raise self._unreachable(type(error).__name__) from error
        finally:
            self._asked_s = None

    def _require(self, answer: Any, tag: str) -> None:
        if not self._plc.conn.SocketConnected:
            raise self._unreachable(answer.Status)
        if answer.Status != "Success":
            raise ControllerError(say("plc.tag_refused", tag=tag, cause=answer.Status))

    def _unreachable(self, cause: str) -> ControllerError:
        return ControllerError(say("plc.unreachable", address=self._config.logix or "", cause=cause))


class LogixMirror:
    """Every block that it writes is fresh from the loop, so the heartbeat proves that the loop runs."""

    def __init__(self, config: PlcConfig, exchange: Exchange, on_state: Callable[[str | None], None]) -> None:
        """`on_state` gets the trouble, or None once the mirror works. Both are called on the loop."""
        self._config, self._exchange, self._on_state = config, exchange, on_state
        self._loop, self._closed = asyncio.get_running_loop(), threading.Event()
        self._controller: Controller | None = None
        self.thread = threading.Thread(target=self._run, name="logix", daemon=True)
        self.thread.start()

    def tick(self) -> None:
        if (controller := self._controller) is not None:
            controller.end_if_stuck()

    def close(self) -> None:
        self._closed.set()
        self._loop.call_later(3 * _ANSWER_WITHIN_S, self.tick)

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                with closing(Controller(self._config)) as self._controller:
                    self._mirror(self._controller)
            except ControllerError as error:
                self._on_loop(self._on_state, error.args[0])
                self._closed.wait(_CONNECT_AGAIN_S)

    def _mirror(self, controller: Controller) -> None:
        controller.connect()
        for tag in controller.sizes:
            controller.check(tag)
        controller.require_no_other_writer()
        before_s: float | None = None
        beat, read_back_s = 0, time.monotonic() + _READ_BACK_EVERY_S
        while True:
            asked_s = time.monotonic()
            command = controller.read(self._config.command_tag)
            read_s = time.monotonic()
            # The last reading did not hold what is new in this one, but may have been made at once.
            late_s = None if before_s is None else read_s - before_s
            if (registers := self._on_loop(self._exchange, command, read_s, late_s)) is None:
                controller.show([beat, *[0] * (SHOWN_REGISTERS - 1)])  # The tag would go on showing Ready.
                return
            controller.show(registers[:SHOWN_REGISTERS])
            beat = registers[0]
            if read_s >= read_back_s:
                controller.require_beat(beat)
                read_back_s = read_s + _READ_BACK_EVERY_S
                self._on_loop(self._on_state, None)
            before_s = asked_s
            self._closed.wait(max(_LEAST_REST_S, asked_s + self._config.cycle_s - time.monotonic()))

    def _on_loop(self, work: Callable[..., T], *arguments: object) -> T | None:
        """None once the mirror is closed."""
        done: queue.SimpleQueue[T] = queue.SimpleQueue()

        def call() -> None:
            if not self._closed.is_set():
                done.put(work(*arguments))

        with suppress(RuntimeError):  # The loop has ended.
            self._loop.call_soon_threadsafe(call)
            while not self._closed.is_set():
                with suppress(queue.Empty):
                    return done.get(timeout=0.05)
        return None
