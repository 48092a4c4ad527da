"""Runs the station in the supervisor: frames and triggers go in, and each verdict goes to all who need it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Protocol

from edgeguard.config.schema import Config
from edgeguard.errors import UserError
from edgeguard.events import Report, alarm
from edgeguard.rate_limit import RateLimit
from edgeguard.reporting.broker import Broker
from edgeguard.reporting.codes import PartReason
from edgeguard.reporting.commands import Command
from edgeguard.reporting.results import FrameRecord, RunIdentity
from edgeguard.reporting.sink import Sink
from edgeguard.sentences import because, say
from edgeguard.station.core import StationCore
from edgeguard.station.describing import part_message
from edgeguard.station.handshake import LineState, Trigger
from edgeguard.station.messages import Counts, Part
from edgeguard.station.part import JudgedPart
from edgeguard.station.plan import plan_of
from edgeguard.supervisor.pictures import Pictures
from edgeguard.supervisor.station import lookup
from edgeguard.supervisor.station.keeper import Keeper, Settings

if TYPE_CHECKING:
    from edgeguard.supervisor.station.plc import Plc

_WRITTEN_WITHIN_S = 2.0


class LineView(Protocol):
    """What the station needs of the rest of the supervisor."""

    @property
    def is_changing_product(self) -> bool: ...

    @property
    def state_code(self) -> int: ...

    def is_ready(self, cameras: Collection[str]) -> bool:
        """Whether a part that these cameras see would be inspected now."""

    def is_triggered(self, camera: str) -> bool:
        """Whether the camera gives one frame for each part, as a folder does too."""

    def wish_product(self, number: int) -> None:
        """The PLC has changed register 102. 0 means no wish."""


class Station(Sink):
    """Call `configure` before anything else."""

    _config: Config
    _core: StationCore
    _keeper: Keeper

    def __init__(
        self,
        *,
        line: LineView,
        broker: Broker,
        pictures: Pictures,
        report: Callable[[Report], None],
        publish_part: Callable[[Part], None],
        publish_counts: Callable[[Counts], None],
    ) -> None:
        self._line, self._broker, self._pictures, self._report = line, broker, pictures, report
        self._publish_part, self._publish_counts = publish_part, publish_counts
        self._loop = asyncio.get_running_loop()
        self._plc: Plc | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._numbers = count(1)
        self._overlap_alarms, self._late_alarms = RateLimit(1, 3600), RateLimit(1, 3600)
        self._from_keeper: deque[Callable[[], object]] = deque()
        self._is_started = self._is_closed = False

    @property
    def alarms(self) -> Sequence[Report]:
        return [each for each in (self._keeper.failure, self._plc and self._plc.failure) if each]

    @property
    def has_open_parts(self) -> bool:
        return self._core.has_open_parts

    @property
    def last_poll_unix_s(self) -> float | None:
        return None if self._plc is None else self._plc.last_poll_unix_s

    def configure(self, config: Config, run: RunIdentity) -> None:
        assert config.station is not None
        self._config, settings = config, Settings(config.station, run, config.mqtt is not None)
        if self._is_started:
            self._core.replan(plan_of(config, run), time.monotonic())
            self._keeper.settings = settings
            self._keeper.wake()
        else:
            self._is_started = True
            self._core = StationCore(plan_of(config, run), on_verdict=self._judged, on_begin=self._began)
            self._keeper = Keeper(
                config.state_dir,
                settings,
                report=lambda report: self._hand_over(partial(self._report, report)),
                on_counts=lambda counts: self._hand_over(partial(self._counted, counts)),
                on_outgoing=lambda: self._hand_over(self._deliver),
            )
        self._configure_plc(config)

    def frame_admitted(self, frame: FrameRecord) -> bool:
        """False if it is part of nothing that the product in use may still judge."""
        is_changing = self._line.is_changing_product
        is_in_a_part = self._core.admit(
            frame,
            time.monotonic(),
            is_triggered=self._line.is_triggered(frame.camera),
            is_changing_product=is_changing,
        )
        self._set_timer()
        return is_in_a_part or not is_changing

    def result(self, frame: FrameRecord) -> None:
        if not self._core.settle(frame, time.monotonic()):
            self._pictures.is_in_no_part(frame)

    def tick(self, now_s: float) -> None:
        if not (self._keeper.is_alive or self._is_closed):
            raise RuntimeError("the thread that keeps the part records has ended")
        self._deliver()
        if self._plc is not None:
            self._plc.tick(now_s)

    def close(self) -> None:
        self._is_closed = True
        self._core.stop(time.monotonic())
        if self._timer is not None:
            self._timer.cancel()
        if self._plc is not None:
            self._plc.close(0.2)
        self._keeper.close(0.8)
        self._hear_keeper()

    async def trigger(self, command: Command) -> lookup.Done:
        if self._core.plan.parts_by != "trigger":
            raise UserError(say("station.takes_no_triggers"))
        refusal = self._trigger(time.monotonic(), None, command.part_id)
        if refusal is None:
            return say("station.triggered"), {"part_id": command.part_id}
        return say("station.triggered_not_ready", because=because(refusal)), {"part_id": command.part_id}

    async def find_part(self, command: Command) -> lookup.Done:
        await self.written()
        return await lookup.find_part(self._config.state_dir, command.part_id or "")

    async def picture(self, command: Command) -> lookup.Done:
        await self.written()
        return await lookup.picture(self._config.state_dir, self._pictures, command)

    async def written(self) -> None:
        """Waits, for a short time, until every part that has a verdict is in the database."""
        await asyncio.wait([asyncio.wrap_future(self._keeper.written())], timeout=_WRITTEN_WITHIN_S)

    def _configure_plc(self, config: Config) -> None:
        if config.plc is not None:
            from edgeguard.supervisor.station.plc import Plc  # pymodbus takes 3 MB

            self._plc = self._plc or Plc(
                config.state_dir,
                line_state=self._line_state,
                on_trigger=self._plc_triggered,
                on_wish=self._line.wish_product,
                report=self._report,
            )
            self._plc.configure(config.plc)
        elif self._plc is not None:
            self._plc.close(0)
            self._plc = None
            self._line.wish_product(0)

    def _refusal(self) -> PartReason | None:
        """Why a part that began now would not be inspected."""
        if self._line.is_changing_product:
            return "changeover"
        return None if self._line.is_ready(self._core.plan.windows_s) else "not_ready"

    def _line_state(self) -> LineState:
        refusal, product = self._refusal(), self._config.products.get(self._core.plan.run.product or "")
        number = 0 if product is None or refusal == "changeover" else product.number or 0
        return LineState(refusal is None, self._line.state_code, number)

    def _plc_triggered(self, trigger: Trigger, at_s: float) -> None:
        if self._core.plan.parts_by == "trigger":
            self._trigger(at_s, *trigger)

    def _trigger(self, at_s: float, number: int | None, part_id: str | None) -> PartReason | None:
        refusal = self._refusal()
        self._core.trigger(at_s, time.monotonic(), number=number, part_id=part_id, refusal=refusal)
        self._set_timer()
        return refusal

    def _set_timer(self) -> None:
        """One timer serves all parts. It is left to run when its part closes, which is cheaper."""
        due_s = self._core.next_due_s
        if due_s is None or (self._timer is not None and self._timer.when() <= due_s):
            return
        if self._timer is not None:
            self._timer.cancel()
        self._timer = self._loop.call_at(due_s, self._expire)

    def _expire(self) -> None:
        self._timer = None
        self._core.expire(time.monotonic())
        self._set_timer()

    def _began(self) -> None:
        if self._plc is not None:
            self._plc.handshake.part_began()

    def _judged(self, part: JudgedPart) -> None:
        if self._plc is not None:
            self._plc.show(part)
        pictures = {
            camera: self._pictures.keep_for_part(view.frame, "pass" if part.verdict == "pass" else "fail")
            for camera, view in part.views.items()
            if view.frame is not None
        }
        message = part_message(part, next(self._numbers), time.time(), pictures)
        self._keeper.add(message)
        self._publish_part(message)
        if part.disputed and self._overlap_alarms.take(part.judged_s):
            camera = part.disputed[0]
            sentence = say("station.windows_overlap", camera=camera)
            self._report(alarm("trigger_windows_overlap", sentence, "warning", camera=camera))
        if part.late and self._late_alarms.take(part.judged_s):
            sentence = say("station.frame_late", camera=part.late[0])
            self._report(alarm("frame_late", sentence, "warning", camera=part.late[0]))

    def _hand_over(self, work: Callable[[], object]) -> None:
        """From the keeper's thread to the loop."""
        self._from_keeper.append(work)
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._hear_keeper)

    def _hear_keeper(self) -> None:
        while self._from_keeper:
            self._from_keeper.popleft()()

    def _counted(self, counts: Counts) -> None:
        self._broker.send_retained("counts", counts.model_dump_json())
        self._publish_counts(counts)

    def _deliver(self) -> None:
        outgoing = self._keeper.outgoing
        had_backlog = bool(outgoing)
        while outgoing:
            on_done, payload = outgoing[0]
            if not self._broker.deliver("parts", payload, partial(self._delivered, on_done)):
                return
            outgoing.popleft()
        if had_backlog:
            self._keeper.wake()

    def _delivered(self, on_done: Callable[[], None], _was_taken: bool) -> None:
        on_done()
        if self._keeper.outgoing:
            self._loop.call_soon(self._deliver)
