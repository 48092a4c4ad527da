from itertools import accumulate

from edgeguard.core.timekeeping import Timekeeper


def ticks(*gaps_s):
    """For the tick after each gap: the stall that it reports, and whether it is skipped."""
    keeper, seen = Timekeeper(), []
    for now_s in accumulate(gaps_s, initial=100.0):
        report = keeper.stall(now_s)
        seen.append((report and report.data["stalled_s"], keeper.skips_tick))
    return seen[1:]


def test_only_the_tick_after_a_stall_is_skipped():
    assert ticks(0.25, 1.75, 3, 0.25) == [(None, False), (None, False), (3, True), (None, False)]


def test_a_stall_straight_after_another_is_reported_and_skipped_too():
    assert ticks(3, 2.5, 0.25) == [(3, True), (2.5, True), (None, False)]


def test_a_supervisor_that_is_always_late_still_does_its_work():
    assert ticks(*[3] * 8) == [(3, True), (3, True), (3, True), (3, False)] * 2
