"""The registers and the handshake, whatever carries them."""

import struct
from typing import get_args

import pytest

from edgeguard.core.station.handshake import REASON_NUMBERS, Handshake, LineState, PlcCounters, Trigger
from edgeguard.service.plc.counters import FILE_NAME, CounterFile
from edgeguard.types import PartReason
from support.parts import SCRATCH, judged

LINE = LineState(True, 2, 7)


def shown(handshake, now_s=0.5):
    return handshake.read(now_s, LINE)[:40]


def words(data, order=">"):
    return list(struct.unpack(f"{order}16H", data.ljust(32, b"\0")))


def block(number, part_id=b"", taken=0):
    """Registers 100 to 125, as a scanner writes them in each cycle."""
    return [number, taken, *[0] * 8, *words(part_id)]


def mistakes(handshake, now_s=10):
    return {each["kind"]: each["message"] for each in handshake.log.view(now_s)["mistakes"]}


def test_results_wait_in_order_until_each_is_taken():
    handshake = Handshake(PlcCounters(0, 65_534))
    assert shown(handshake)[1:] == [1, 2, 7, *[0] * 36]
    for part in (judged("SN1", SCRATCH, 41), judged("零件", "deadline"), judged("x" * 33)):
        handshake.show(part)
    assert shown(handshake)[4:] == [65_535, 2, 2, 41, 3, 0, *words(b"SN1"), 500, *[0] * 12, 65_535]
    for taken in (2, 65_535, 65_535):
        handshake.write(101, [taken])
    assert shown(handshake)[4:26] == [1, 3, 1, 0, 2, 0, *words("零件".encode())]
    handshake.write(101, [1])
    assert shown(handshake)[4:26] == [2, 1, 0, 0, 1, 0, *[0] * 16]
    assert shown(handshake)[39] == 2


def test_an_acknowledgement_from_before_neither_takes_a_result_nor_blocks_it():
    handshake = Handshake(PlcCounters())
    handshake.write(101, [1])
    handshake.show(judged())
    handshake.write(101, [1])
    number = shown(handshake)[4]
    assert number
    handshake.write(101, [number])
    assert shown(handshake)[4] == 0


def test_a_full_queue_loses_its_oldest_and_counts_them():
    handshake = Handshake(PlcCounters())
    for _ in range(70):
        handshake.show(judged())
    assert [shown(handshake)[at] for at in (4, 8, 9)] == [7, 64, 6]


def test_without_acknowledgement_a_result_shows_until_the_next_part_begins():
    handshake = Handshake(PlcCounters(), acknowledge=False)
    handshake.show(judged())
    handshake.show(judged(outcome=SCRATCH))
    assert shown(handshake)[4:6] == [2, 2]
    handshake.part_began()
    assert shown(handshake)[4:] == [0] * 36


@pytest.mark.parametrize("acknowledge", [True, False])
@pytest.mark.parametrize("numbers_before", [[1], [1, 2]])
def test_a_plc_that_restarts_and_counts_from_1_never_gets_an_old_pass(acknowledge, numbers_before):
    handshake = Handshake(PlcCounters(), acknowledge=acknowledge)
    for number in numbers_before:
        handshake.write(100, [number], 0.0)
    handshake.show(judged(trigger_number=1))
    assert [handshake.write(100, [number], 3.8) for number in (0, 1, 1)] == [None, Trigger(1, None), None]
    assert shown(handshake)[4] == 0
    handshake.show(judged(trigger_number=1))  # The old part's verdict may also come only now.
    assert shown(handshake)[4] == 0


def test_a_part_whose_code_was_not_read_has_no_id():
    handshake = Handshake(PlcCounters())
    handshake.write(110, words(b"SN1000")[:3])
    assert handshake.write(100, [1]) == Trigger(1, "SN1000")
    assert handshake.read(0, LINE)[110:126] == [0] * 16
    assert handshake.write(100, [2]) == Trigger(2, None)
    handshake.write(110, words(b"SN77")[:2])
    assert handshake.write(100, [3]) == Trigger(3, "SN77")


def test_a_scanner_that_goes_on_writing_an_id_gives_it_to_one_part_until_it_writes_zeros():
    handshake = Handshake(PlcCounters())
    cycles = [(1, b"SN1"), (1, b"SN1"), (2, b"SN1"), (3, b"SN1"), (3, b""), (4, b"SN1"), (5, b"SN2")]
    triggers = filter(None, (handshake.write(100, block(*each)) for each in cycles))
    assert [each.part_id for each in triggers] == ["SN1", None, None, "SN1", "SN2"]


def test_a_trigger_and_its_id_are_used_once_even_across_a_restart(tmp_path):
    handshake = Handshake(PlcCounters())
    assert handshake.write(100, block(5, b"SN9")) == Trigger(5, "SN9")
    handshake.show(judged())
    CounterFile(tmp_path).write(handshake.counters)
    handshake = Handshake(PlcCounters(*CounterFile(tmp_path).read()))
    assert [handshake.write(100, block(number, b"SN9")) for number in (5, 6)] == [
        None,
        Trigger(6, None, repeated_id="SN9"),
    ]
    handshake.show(judged())
    assert shown(handshake)[4] > 1


def test_the_counters_of_version_1_are_read(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(struct.pack(">HHH", 1, 41, 7))
    assert CounterFile(tmp_path).read() == (41, 2007, 0)


@pytest.mark.parametrize("number", [0, 5])
def test_values_of_unknown_age_start_no_part_and_their_id_is_used_up(number):
    handshake = Handshake(PlcCounters())
    assert handshake.write(100, block(number, b"SN9"), late_s=None) is None
    assert [handshake.write(100, block(each, b"SN9")) for each in (number, 6)] == [
        None,
        Trigger(6, None, repeated_id="SN9"),
    ]


@pytest.mark.parametrize(("id_order", "order"), [("high_first", ">"), ("low_first", "<")])
def test_ids_go_both_ways_in_the_order_that_is_set_and_the_other_order_is_named(id_order, order):
    handshake = Handshake(PlcCounters(), id_order=id_order)
    for number, text in enumerate(["SN12345", "SN12346", "零件7", "x" * 32], 1):
        handshake.write(110, words(text.encode(), order))
        assert handshake.write(100, [number]) == Trigger(number, text)
    handshake.show(judged("SN12345"))
    assert shown(handshake)[10:26] == words(b"SN12345", order)

    handshake.write(110, words(b"SN12345", "<" if order == ">" else ">"))
    trigger = handshake.write(100, [5])
    assert (
        trigger.part_id is None
        and "plc.id_order" in trigger.id_problem
        and id_order not in trigger.id_problem
    )
    assert list(mistakes(handshake)) == ["bad_part_id"]


def test_a_siemens_string_with_its_length_bytes_is_no_id():
    trigger = Handshake(PlcCounters()).write(100, block(1, b"\x1e\x07SN12345"))
    assert trigger.part_id is None and "Siemens" in trigger.id_problem


def test_every_reason_has_a_number_of_its_own():
    assert set(REASON_NUMBERS) == set(get_args(PartReason))
    assert len(set(REASON_NUMBERS.values()) - {0}) == len(REASON_NUMBERS)


@pytest.mark.parametrize(
    ("numbers", "kinds"),
    [
        ([65_534, 65_535, 1, 2, 0, 900], []),
        ([7, 7], ["same_number"]),
        ([1, 0, 1], ["repeated_number"]),
        ([1, 2, 1], ["repeated_number"]),
        ([1, 2, 4], ["skipped_number"]),
        ([256, 512], ["swapped_number"]),
    ],
)
def test_mistakes_in_the_trigger_numbers_are_named_for_a_while(numbers, kinds):
    handshake = Handshake(PlcCounters())
    for at_s, number in enumerate(numbers):
        handshake.write(100, [number], at_s)
    assert list(mistakes(handshake)) == kinds
    assert not mistakes(handshake, 100)


@pytest.mark.parametrize(
    ("taken", "kinds"),
    [
        (1, []),
        (0, ["not_acknowledged"]),
        (256, ["swapped_acknowledgement", "not_acknowledged"]),
        (9, ["wrong_acknowledgement", "not_acknowledged"]),
    ],
)
def test_mistakes_in_a_scanners_acknowledgement_are_named(taken, kinds):
    handshake = Handshake(PlcCounters())
    handshake.write(100, block(9))
    handshake.show(judged(trigger_number=9))
    for cycle in range(1, 50):
        shown(handshake, cycle / 10)
        handshake.write(100, block(9, taken=taken), cycle / 10)
    handshake.write(100, block(9, taken=taken), 7)  # A scanner that was held up has made no mistake.
    assert list(mistakes(handshake)) == kinds
