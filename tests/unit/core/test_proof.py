"""A part passes only with every proof, on a picture that is its own."""

import json
from dataclasses import replace

import pytest

from edgeguard.core.effects import Effects, Now
from edgeguard.core.station.alarms import StationAlarms
from edgeguard.core.station.pairing import PairingState
from edgeguard.core.station.parts import Doubt
from edgeguard.core.station.proof import Evidence, verdict_of
from edgeguard.core.station.station import PAIRING_DOCUMENTS, _pairings_in
from support.parts import CLEAR, SCRATCH, Bench

PROVEN = Evidence(True, True, True, True, True, True, True)
PITCH_S = 0.3


def wired(**keys):
    return Bench("trigger", cameras=["top"], **{"window_s": (-0.02, 0.06), "deadline_s": 0.25, **keys})


def free(**keys):
    return wired(**{"window_s": (0, 0.1), "is_triggered": False, **keys})


def convey(bench, numbers, offset_s=0.01):
    for number in numbers:
        at_s = number * PITCH_S
        steps = [
            (at_s, lambda at_s=at_s: bench.trigger(at_s)),
            (at_s + offset_s, lambda at_s=at_s: bench.frame("top", at_s + offset_s, CLEAR)),
        ]
        for _, step in sorted(steps, key=lambda each: each[0]):
            step()


def test_only_every_proof_from_every_camera_gives_a_pass():
    assert verdict_of([PROVEN, PROVEN], refusal=None, is_on_record=True) == ("pass", None)
    assert verdict_of([], refusal=None, is_on_record=True)[0] == "not_inspected"
    assert verdict_of([Evidence()], refusal=None, is_on_record=True)[0] == "not_inspected"
    assert verdict_of([PROVEN], refusal=None, is_on_record=None) == ("not_inspected", "not_recorded")


@pytest.mark.parametrize("unknown", Evidence._fields[:-1])
def test_an_unknown_is_a_missing_proof(unknown):
    views = [PROVEN, PROVEN._replace(**{unknown: None})]
    assert verdict_of(views, refusal=None, is_on_record=True)[0] == "not_inspected"


def test_a_fail_needs_no_proof_but_that_the_picture_is_this_parts():
    defect = PROVEN._replace(is_clear=False, is_checked=None, has_moved=None)
    assert verdict_of([defect, Evidence()], refusal=None, is_on_record=False) == ("fail", None)
    assert (
        verdict_of([defect._replace(is_in_step=False)], refusal=None, is_on_record=True)[1] == "out_of_step"
    )


def test_a_part_whose_frames_are_lost_does_not_get_the_next_parts():
    bench = free(deadline_s=1)
    bench.trigger(0)
    convey(bench, [1])
    assert bench.verdicts() == ["missing_frame", "pass"]


def test_one_frame_serves_one_part():
    bench = free()
    for step in range(5):
        bench.trigger(step / 100)
    bench.frame("top", 0.06, CLEAR)
    assert bench.verdicts().count("pass") == 0


def test_frames_that_come_before_the_plcs_write_pass_nothing_and_the_alarm_gives_the_window():
    bench = wired(window_s=(0, 0.29), deadline_s=0.5)
    convey(bench, range(1, 13), offset_s=-0.04)
    assert "pass" not in bench.verdicts() and "out_of_step" in bench.verdicts()
    StationAlarms(effects := Effects(Now(0.0), None)).judged(bench.judged[-1], bench.core.cameras)
    (alarm,) = effects.alarms
    assert (alarm.data["reason"], set(alarm.data["offsets_ms"])) == ("out_of_step", {-40})
    from_ms, to_ms = (float(each.removesuffix("ms")) for each in alarm.data["trigger_window"])
    bench = wired(window_s=(from_ms / 1000, to_ms / 1000))
    convey(bench, range(1, 13), offset_s=-0.04)
    assert bench.verdicts() == ["pass"] * 12


def test_a_pass_waits_for_the_windows_end_and_a_fail_does_not():
    bench = wired()
    bench.trigger(0)
    bench.frame("top", 0.01, CLEAR)
    assert not bench.shown
    bench.frame("top", 0.03, SCRATCH)
    assert [(each.verdict, each.judged_s) for each in bench.shown] == [("fail", 0.03)]


def test_a_free_cameras_pass_does_not_wait():
    bench = free()
    bench.trigger(0)
    bench.frame("top", 0.01, CLEAR)
    assert [(each.verdict, each.judged_s) for each in bench.shown] == [("pass", 0.01)]


def test_a_hand_across_the_sensor_costs_three_parts_at_most():
    bench = wired()
    convey(bench, range(10))
    bench.frame("top", 9.5 * PITCH_S, CLEAR)
    convey(bench, range(10, 20))
    verdicts = bench.verdicts()
    assert verdicts[10] == "out_of_step" and set(verdicts[:10] + verdicts[13:]) == {"pass"}


def test_a_restart_does_not_end_the_doubt_but_a_lone_pair_does():
    bench = wired(pairings={"top": PairingState((), True, True)})
    convey(bench, [*range(10), 20, 30])
    assert bench.verdicts() == ["out_of_step"] * 11 + ["pass"]


@pytest.mark.parametrize("by", ["apply", "restart"])
def test_a_new_window_does_not_end_the_doubt(by):
    """A lost first trigger looks like frames that come a part early, so the alarm's window may be wrong."""
    bench, early_s = wired(), (-PITCH_S - 0.02, -PITCH_S + 0.06)
    bench.frame("top", 0.01, CLEAR)
    convey(bench, range(1, 10))
    bench.trigger(10 * PITCH_S)
    if by == "apply":
        bench.take(bench.core.replan(replace(bench.plan, windows_s={"top": early_s}), 10 * PITCH_S))
    else:
        camera = bench.core.cameras["top"]
        stored = json.dumps({"window_s": camera.window_s, **camera.pairing.state._asdict()})
        pairings = _pairings_in({PAIRING_DOCUMENTS + "top": stored}, {"top": early_s})
        bench = wired(window_s=early_s, pairings=pairings)
    bench.frame("top", 10 * PITCH_S + 0.01, CLEAR)
    convey(bench, range(11, 20))
    verdicts = bench.verdicts()
    assert "pass" not in verdicts and verdicts[-8:] == ["out_of_step"] * 8


def test_a_corrected_window_passes_parts_after_one_has_come_alone():
    bench = wired(window_s=(0, 0.29), deadline_s=0.5)
    convey(bench, range(1, 13), offset_s=-0.04)
    bench.verdicts(5)
    bench.take(bench.core.replan(replace(bench.plan, windows_s={"top": (-0.06, -0.02)}), 5))
    convey(bench, [20, 30, 31, 32], offset_s=-0.04)
    assert bench.verdicts()[12:] == ["out_of_step", "pass", "pass", "pass"]


def test_a_jammed_part_passes_once():
    bench = free()
    for number in range(10):
        bench.verdicts(number * PITCH_S)
        bench.trigger(number * PITCH_S)
        bench.frame("top", number * PITCH_S + 0.01, CLEAR, has_moved=number == 0)
    assert bench.verdicts() == ["pass", *["same_part"] * 9]


def test_a_part_that_comes_into_view_during_its_window_is_judged_on_its_first_sound_frame():
    bench = free()
    for at_s, faults in ((0, ["no_part", None]), (1, ["no_part", "no_part"]), (2, ["no_part", "blurred"])):
        bench.verdicts(at_s)
        bench.trigger(at_s)
        for step, fault in enumerate(faults, 1):
            bench.frame("top", at_s + step * 0.03, CLEAR, fault=fault, delay_s=0)
    assert bench.verdicts() == ["pass", "no_part", "blurred"]


def test_a_picture_that_nobody_has_checked_does_not_pass():
    bench = Bench("name", cameras=["top"])
    bench.frame("top", 0, CLEAR, "SN1", is_checked=False)
    assert bench.verdicts() == ["no_reference"]


def test_while_records_cannot_be_written_nothing_passes_and_a_defect_still_fails():
    bench = Bench("name", cameras=["top"])
    bench.core.can_record = False
    bench.frame("top", 0, CLEAR, "SN1")
    bench.frame("top", 1, SCRATCH, "SN2")
    assert bench.verdicts() == ["not_recorded", "fail"]


def test_the_files_own_name_is_tried_before_its_folders():
    assert Bench("name", pattern=r"^(\d+)").plan.id_in("2026-03-01/1003_top.jpg") == "1003"


def test_a_late_picture_belongs_to_the_first_attempt():
    bench = Bench("name")
    bench.frame("top", 0, CLEAR, "SN1")
    bench.frame("top", 5, CLEAR, "SN1")
    bench.frame("side", 5.01, CLEAR, "SN1")
    bench.frame("side", 5.1, SCRATCH, "SN1")
    assert bench.verdicts() == ["missing_frame", "fail"]


def test_a_later_defect_puts_the_ids_pass_in_doubt():
    bench = Bench("name", cameras=["top"])
    bench.frame("top", 0, CLEAR, "SN1")
    bench.frame("top", 5, SCRATCH, "SN1")
    assert (bench.verdicts(), bench.doubts) == (["pass", "fail"], [Doubt("later_defect", "SN1")])


def test_a_fail_is_shown_and_recorded_while_the_other_camera_is_awaited():
    bench = Bench("name", deadline_s=None)
    bench.frame("top", 0, SCRATCH, "SN1")
    assert [each.verdict for each in bench.shown] == ["fail"] and not bench.judged
    assert bench.verdicts() == ["fail"] and len(bench.shown) == 1


def test_a_fails_record_has_the_other_cameras_own_result():
    bench = Bench("trigger")
    bench.trigger(0)
    bench.frame("side", 0.005, CLEAR)
    bench.frame("top", 0.01, SCRATCH)
    assert [view.outcome for view in bench.judged[0].views.values()] == [SCRATCH, CLEAR]
