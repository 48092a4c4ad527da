"""A frame that is delayed on its way is never taken for a later part's."""

import math
import random
from collections import Counter

import pytest

from edgeguard.capture.delay import DelayMeter
from support.parts import CLEAR, SCRATCH, Bench

GAP_S = 0.05


def delays_s(pairs):
    meter = DelayMeter()
    return [meter.delay_s(timestamp_s, received_s) for timestamp_s, received_s in pairs]


@pytest.mark.parametrize("held", [1, 8, 90])
def test_each_frame_of_a_burst_shows_its_delay(held):
    chance = random.Random(held)
    taken_s = [1 + n * GAP_S for n in range(200)]
    usual_s = [each + 7000 + chance.uniform(0, 0.002) for each in taken_s]
    received_s = [max(each, usual_s[100 + held]) if n >= 100 else each for n, each in enumerate(usual_s)]
    found_s = delays_s(zip(taken_s, received_s, strict=True))
    assert found_s[0] is None
    for usual, received, found in list(zip(usual_s, received_s, found_s, strict=True))[1:]:
        assert received - found == pytest.approx(usual, abs=0.003)


@pytest.mark.parametrize("rate", [0.9, 0.99, 1.01, 2])
def test_a_clock_at_a_wrong_rate_shows_no_delay_on_a_steady_line(rate):
    assert not any(delays_s((1 + n * GAP_S * rate, n * GAP_S) for n in range(200)))


def test_drift_over_a_long_pause_is_no_delay_and_hides_no_later_one():
    times_s = [n * GAP_S + (3600 if n >= 100 else 0) for n in range(200)]
    found_s = delays_s((each * (1 - 100e-6), each + 0.048 * (n == 102)) for n, each in enumerate(times_s))
    assert [n for n, each in enumerate(found_s) if each] == [102]


@pytest.mark.parametrize("timestamp_s", [None, 0.0, 5.0, float("nan")])
def test_a_clock_that_does_not_run_tells_nothing(timestamp_s):
    assert set(delays_s((timestamp_s, n * GAP_S) for n in range(10))) == {None}


@pytest.mark.parametrize(("step_s", "rejected"), [(-0.04, 3), (-5, 0), (0.04, 0)])
def test_a_step_of_the_cameras_clock_costs_three_parts_at_most_and_shifts_none(step_s, rejected):
    bench, meter = Bench("trigger", cameras=["top"]), DelayMeter()
    for n in range(40):
        at_s = n * GAP_S
        bench.trigger(at_s, at_s, part_id=f"SN{n}")
        bench.frame("top", at_s, CLEAR, f"SN{n}", delay_s=meter.delay_s(at_s + step_s * (n >= 20), at_s))
    assert Counter(bench.verdicts()) == Counter({"pass": 40 - rejected, "missing_frame": rejected})
    assert all(part.views["top"].frame.name == part.part_id for part in bench.judged)


@pytest.mark.parametrize("outcome", [CLEAR, SCRATCH])
@pytest.mark.parametrize("triggers_s", [(0, 0.05), (0.05,)])
def test_a_frame_that_is_a_whole_part_late_does_not_judge_the_next(triggers_s, outcome):
    bench = Bench("trigger", cameras=["top"])
    for at_s in triggers_s:
        bench.trigger(at_s, at_s)
    bench.frame("top", 0.055, outcome, delay_s=0.05)
    assert bench.verdicts() == ["missing_frame"] * len(triggers_s)
    assert bench.judged[-1].late == ("top",)


def test_a_delay_inside_the_window_costs_nothing():
    bench = Bench("trigger", cameras=["top"])
    bench.trigger(0, 0)
    bench.frame("top", 0.025, CLEAR, delay_s=0.02)
    assert bench.verdicts() == ["pass"]


def test_a_trigger_that_is_delayed_with_its_frame_does_not_take_the_next_frame():
    bench = Bench("trigger", cameras=["top"])
    bench.trigger(0.052, 0.052)
    late = bench.frame("top", 0.053, delay_s=0.052)
    bench.frame("top", 0.054, CLEAR, delay_s=0)
    bench.settle(late, SCRATCH, 0.07)
    assert bench.verdicts() == ["missing_frame"]


def test_a_free_running_cameras_picture_from_before_the_part_is_passed_over():
    bench = Bench("trigger", cameras=["top"], is_triggered=False)
    bench.trigger(1, 1)
    bench.frame("top", 1.01, CLEAR, delay_s=0.3)
    bench.frame("top", 1.02, SCRATCH, delay_s=0)
    assert bench.verdicts() == ["fail"]
    assert bench.judged[0].late == ()


@pytest.mark.parametrize(
    ("bench", "verdict"),
    [
        (lambda: Bench("frame", within_s=0.02, deadline_s=None), "missing_frame"),
        (lambda: Bench("frame", cameras=["side"]), "missing_frame"),
        (lambda: Bench("frame", cameras=["side"], deadline_s=None), "pass"),
        (lambda: Bench("name"), "pass"),
    ],
)
def test_without_triggers_a_delay_matters_where_time_finds_the_part(bench, verdict):
    bench = bench()
    bench.frame("top", 0.05, CLEAR, "SN1")
    bench.frame("side", 0.051, CLEAR, "SN1", delay_s=0.05)
    assert bench.verdicts() == [verdict]


def test_a_frame_that_is_older_than_the_last_is_late_and_a_clock_that_was_set_costs_only_that_frame():
    meter = DelayMeter(is_strict=True)
    delays_s = [meter.delay_s(taken_s, at_s) for taken_s, at_s in ((50, 0), (51, 1), (47, 2), (48, 3))]
    assert delays_s == [None, 0, math.inf, 0]
