"""The PLC's registers, and the handshake that they carry. Pure: the caller gives the time."""

import zlib
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from edgeguard.core.station.part import JudgedPart
from edgeguard.core.station.part_ids import ID_REGISTERS, IdOrder, id_registers, read_id
from edgeguard.core.station.plc_log import PlcLog
from edgeguard.types import PartReason

SHOWN_REGISTERS = 40
TRIGGER, TAKEN, PRODUCT, CHALLENGE, RESET, PART_ID, LOT = 100, 101, 102, 103, 104, 110, 130
END = LOT + ID_REGISTERS
_WRITABLE = ((TRIGGER, RESET + 1), (PART_ID, PART_ID + ID_REGISTERS), (LOT, END))
MOST_WAITING = 64
_ID = slice(PART_ID - TRIGGER, PART_ID - TRIGGER + ID_REGISTERS)
_HIGHEST = 65_535
_BEATS_A_SECOND = 50
# As many as there can be open parts.
_REMEMBERED_NUMBERS = 2000

VERDICT_NUMBERS = {"pass": 1, "fail": 2, "not_inspected": 3}
# For a master part, by whether it was judged as expected.
CHALLENGE_NUMBERS = {True: 4, False: 5}
# PLC programs are written against these. Add to them, and never change one.
REASON_NUMBERS: dict[PartReason, int] = {
    "deadline": 1,
    "missing_frame": 2,
    "extra_frame": 3,
    "changeover": 4,
    "not_ready": 5,
    "no_part_id": 6,
    "out_of_step": 7,
    "same_part": 8,
    "no_part": 9,
    "overload": 10,
    "no_worker": 11,
    "hang": 12,
    "kills_worker": 13,
    "skipped": 14,
    "stopping": 15,
    "not_recorded": 16,
    "unknown_challenge": 17,
    "challenge": 18,
    "off_pin": 20,
    "camera_gap": 21,
    "unreadable": 22,
    "black": 23,
    "frozen": 24,
    "blurred": 30,
    "dark": 31,
    "overexposed": 32,
    "low_contrast": 33,
    "blocked": 34,
    "moved": 35,
    "no_reference": 36,
}


class PlcCounters(NamedTuple):
    """What must outlast a restart."""

    trigger_number: int = 0
    result_number: int = 0
    # Of the last trigger's id. A PLC that writes in every cycle goes on writing it, even if the next part
    # has none.
    id_checksum: int = 0


class LineState(NamedTuple):
    is_ready: bool
    state_code: int
    product_number: int
    # Registers 27 to 33: the alarm bits, and this shift's counts.
    quality: Sequence[int] = (0,) * 7


class QualityWishes(NamedTuple):
    """What registers 103, 104 and 130 to 145 say, after a write."""

    challenge: int = 0
    asks_for_reset: bool = False
    has_lot: bool = False
    lot: str | None = None
    # Why the lot could not be read.
    lot_problem: str | None = None


class Trigger(NamedTuple):
    number: int
    part_id: str | None
    # Why the id could not be read.
    id_problem: str | None = None
    # It is the last trigger's too, so it may only have been left in the registers.
    repeated_id: str | None = None


class _Result(NamedTuple):
    head: tuple[int, int, int, int]  # registers 4 to 7
    part_id: tuple[int, ...]
    began_s: float | None


def number_after(number: int, steps: int = 1) -> int:
    """Counts from 1 to 65535 and round again, since 0 means none."""
    return (number + steps - 1) % _HIGHEST + 1


def may_write(address: int, count: int) -> bool:
    """One request may cover the trigger and the id, and so the unused registers between them."""
    end = address + count
    return address >= TRIGGER and end <= END and any(address < to and end > first for first, to in _WRITABLE)


class Handshake:
    def __init__(
        self, counters: PlcCounters, *, acknowledge: bool = True, id_order: IdOrder = "high_first"
    ) -> None:
        self.counters, self.acknowledge, self.id_order = counters, acknowledge, id_order
        # When each trigger number was last used.
        self._used_s: dict[int, float] = {}
        self.log = PlcLog()
        self._results: deque[_Result] = deque(maxlen=MOST_WAITING)
        self._lost = 0
        self._written = [0] * (END - TRIGGER)
        self.quality_wishes = QualityWishes()
        # The connection that last wrote the counter for resets.
        self._resetter: int | None = None

    @property
    def wanted_product(self) -> int:
        return self._written[PRODUCT - TRIGGER]

    def part_began(self) -> None:
        if not self.acknowledge:
            self._results.clear()

    def show(self, part: JudgedPart) -> None:
        self.log.result(part)
        if part.began_s is not None and part.began_s < self._used_s.get(
            part.trigger_number or 0, part.began_s
        ):
            return  # The number is another part's by now.
        if not self.acknowledge:
            self._results.clear()
        self._lost = min(self._lost + (len(self._results) == MOST_WAITING), _HIGHEST)
        number = number_after(self.counters.result_number)
        if number == self._written[TAKEN - TRIGGER]:  # Only a change of that register takes a result.
            number = number_after(number)
        self.counters = self.counters._replace(result_number=number)
        verdict = (
            VERDICT_NUMBERS[part.verdict] if part.as_expected is None else CHALLENGE_NUMBERS[part.as_expected]
        )
        head = (number, verdict, _detail(part), part.trigger_number or 0)
        self._results.append(_Result(head, id_registers(part.part_id, self.id_order), part.began_s))

    def read(self, now_s: float, line: LineState) -> list[int]:
        """Registers 0 to 145, as one picture."""
        result = self._results[0] if self._results else _Result((0, 0, 0, 0), (0,) * ID_REGISTERS, now_s)
        age_ms = _HIGHEST if result.began_s is None else round((now_s - result.began_s) * 1000)
        self.log.waiting(result.head[0] if self.acknowledge else 0, now_s)
        shown = [
            number_after(int(now_s * _BEATS_A_SECOND)),
            int(line.is_ready),
            line.state_code,
            line.product_number,
            *result.head,
            len(self._results),
            self._lost,
            *result.part_id,
            max(0, min(age_ms, _HIGHEST)),
            *line.quality,
        ]
        # The last register repeats the result's number, so that a PLC can tell a block that was torn.
        shown += [*[0] * (SHOWN_REGISTERS - 1 - len(shown)), result.head[0]]
        return [*shown, *[0] * (TRIGGER - SHOWN_REGISTERS), *self._written]

    def write(
        self,
        address: int,
        values: Sequence[int],
        at_s: float = 0.0,
        connection: int = 0,
        late_s: float | None = 0.0,
    ) -> Trigger | None:
        """All of a request is stored before any of it acts, so an id may come with its trigger.

        `connection` is a number that is new each time that a PLC connects.
        The PLC may have set the values up to `late_s` before `at_s`. If nobody knows when, no part starts.
        """
        before = list(self._written)
        self._written[address - TRIGGER : address - TRIGGER + len(values)] = values
        self._read_quality_wishes(range(address, address + len(values)), before[RESET - TRIGGER], connection)
        number, taken = self._written[:2]
        if taken != before[TAKEN - TRIGGER]:
            self._take(taken, at_s)
        if address <= PART_ID < address + len(values) and self._written[_ID][0] == 0:
            self.counters = self.counters._replace(id_checksum=0)
        if address != TRIGGER:
            return None
        self.log.number_written(number, at_s, is_alone=before[1:5] == self._written[1:5])
        # 0 is remembered too: the PLC has restarted, and may count from anywhere.
        last, self.counters = self.counters.trigger_number, self.counters._replace(trigger_number=number)
        if late_s is None:
            self._use_id()  # It may be the id of a part that went by meanwhile.
        if number in (0, last):
            return None
        self._use_number(number, at_s)
        if late_s is None:
            return None
        trigger = Trigger(number, *self._use_id())
        self.log.trigger(number, last, trigger.part_id, at_s, late_s)
        if trigger.id_problem is not None:
            self.log.mistake("bad_part_id", trigger.id_problem, at_s)
        return trigger

    def _take(self, taken: int, at_s: float) -> None:
        if self.acknowledge and self._results and taken:
            if (shown := self._results[0].head[0]) == taken:
                self._results.popleft()
            else:
                self.log.wrongly_taken(taken, shown, at_s)

    def _use_number(self, number: int, at_s: float) -> None:
        self._results = deque((each for each in self._results if each.head[3] != number), MOST_WAITING)
        self._used_s.pop(number, None)
        self._used_s[number] = at_s
        if len(self._used_s) > _REMEMBERED_NUMBERS:
            del self._used_s[next(iter(self._used_s))]

    def _use_id(self) -> tuple[str | None, str | None, str | None]:
        """The fields of a `Trigger`, after its number."""
        written, self._written[_ID] = self._written[_ID], [0] * ID_REGISTERS
        checksum = zlib.crc32(b"".join(each.to_bytes(2, "big") for each in written))
        if not any(written):
            return None, None, None
        part_id, problem = read_id(written, self.id_order)
        if checksum == self.counters.id_checksum:
            return None, None, part_id
        self.counters = self.counters._replace(id_checksum=checksum)
        return part_id, problem, None

    def _read_quality_wishes(self, addresses: range, resets_before: int, connection: int) -> None:
        """A connection's first counter is only where it stands, since the PLC may have restarted."""
        challenge, resets = self._written[CHALLENGE - TRIGGER : RESET - TRIGGER + 1]
        asks_for_reset = resets not in (0, resets_before) and connection == self._resetter
        if RESET in addresses:
            self._resetter = connection
        written_lot = self._written[LOT - TRIGGER :]
        lot, problem = read_id(written_lot, self.id_order) if any(written_lot) else (None, None)
        lot = (lot or "").strip() or None
        self.quality_wishes = QualityWishes(challenge, asks_for_reset, bool(lot or problem), lot, problem)


def _detail(part: JudgedPart) -> int:
    if part.reason not in (None, "challenge"):
        return REASON_NUMBERS[part.reason]
    class_ids = (each.verdict.class_id for each in part.defects)
    return next((each + 1 for each in class_ids if each is not None and each < _HIGHEST), 0)
