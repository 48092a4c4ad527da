"""How frames become parts, and parts get their verdicts, in simulated time."""

import gc
import heapq
import random
from dataclasses import replace
from itertools import count

import pytest

from edgeguard.core.frames.frame import Frame
from edgeguard.core.station.part import OpenPart
from edgeguard.core.station.parts import MOST_OPEN_PARTS
from edgeguard.ipc.folder_messages import ImageFile
from support.parts import CLEAR, RUN, SCRATCH, Bench
from support.waiting import FULL_SIZE

GAP_S, DEADLINE_S = 0.05, 0.2


def simulate(parts_by, seed):
    """Runs 60 parts through a faulty line. Gives the bench, and what each part's verdict must be."""
    chance, order = random.Random(seed), count()
    bench = Bench(parts_by, within_s=0.02, pattern=r"^(SN\d+)")
    steps, expected, spoiled_at = [], {}, -9

    def at(time_s, work):
        heapq.heappush(steps, (time_s, next(order), work))

    def shoot(camera, time_s, name, outcome, answer_s):
        def admit():
            frame = bench.frame(camera, time_s, name=name)
            at(answer_s, lambda: bench.settle(frame, outcome, answer_s))

        at(time_s, admit)

    for serial in range(1, 61):
        began_s, name, seen = serial * GAP_S, f"SN{serial}", []
        if parts_by == "trigger":
            heard_s = began_s + chance.choice([0, 0.004, 0.019])
            at(heard_s, lambda b=began_s, h=heard_s, n=name: bench.trigger(b, h, part_id=n))
        for camera in ("top", "side"):
            # The first parts are sound, so that it is known what being in step is like.
            frames = chance.choices([1, 0, 2], [10, serial > 9, serial > 9])[0]
            seen += [] if frames == 1 else ["spoiled"]
            for _ in range(frames):
                outcome = chance.choices([CLEAR, SCRATCH, "overload"], [10, 1, 1])[0]
                is_late = chance.random() < 0.08
                answer_s = began_s + (chance.uniform(0.23, 2) if is_late else chance.uniform(0.02, 0.19))
                shoot(camera, began_s + chance.uniform(-0.005, 0.01), f"{name}-{camera}", outcome, answer_s)
                seen.append("late" if is_late else outcome)
        if parts_by == "trigger" or seen != ["spoiled", "spoiled"]:
            is_good = all(each is CLEAR for each in seen)
            expected[name] = {"fail" if SCRATCH in seen else "pass" if is_good else "not_inspected"}
        # A lost or a second frame puts the pairing in doubt, until two pairs have been as usual again.
        spoiled_at = serial if parts_by == "trigger" and "spoiled" in seen else spoiled_at
        if serial <= spoiled_at + 3:
            expected[name].add("not_inspected")
    at(1000, lambda: None)
    play(bench, steps)
    return bench, expected


def play(bench, steps):
    while steps:
        while (due_s := bench.core.next_due_s) is not None and due_s <= steps[0][0]:
            bench.verdicts(due_s)
        heapq.heappop(steps)[2]()


@pytest.mark.parametrize("parts_by", ["name", "trigger", "frame"])
def test_every_part_gets_its_own_verdict_once_and_by_its_deadline(parts_by):
    for seed in range(2000 if FULL_SIZE else 40):
        bench, expected = simulate(parts_by, seed)
        got = []
        for part in bench.judged:
            shown = {view.frame.name.partition("-")[0] for view in part.views.values() if view.frame}
            (name,) = shown | {part.part_id} - {None}
            assert part.judged_s <= part.began_s + DEADLINE_S + 1e-9, seed
            assert (part.reason is not None) == (part.verdict == "not_inspected"), seed
            got.append((name, part.verdict))
        assert sorted(name for name, _ in got) == sorted(expected), seed
        assert [(name, verdict) for name, verdict in got if verdict not in expected[name]] == [], seed


def test_a_late_answer_changes_nothing_even_if_the_timer_is_late():
    bench = Bench("frame", cameras=["top"])
    bench.settle(bench.frame("top", 0), CLEAR, 0.201)
    assert bench.verdicts() == ["deadline"]


def test_by_name_an_id_that_comes_again_is_a_new_attempt_and_no_id_is_not_inspected():
    bench = Bench("name", cameras=["top"], pattern=r"^(SN\d+)")
    for at_s, name, outcome in ((0, "SN1_a.png", SCRATCH), (1, "SN1_b.png", CLEAR), (2, "x.png", CLEAR)):
        bench.frame("top", at_s, outcome, name)
    assert bench.verdicts() == ["fail", "pass", "no_part_id"]
    assert [part.part_id for part in bench.judged] == ["SN1", "SN1", None]
    assert Bench("name").plan.id_in("lot.7/SN1.v2.png") == "lot.7/SN1.v2"


def test_without_a_deadline_a_part_waits_for_results_and_ten_seconds_for_a_frame():
    bench = Bench("name", deadline_s=None)
    bench.frame("top", 0, CLEAR, "lonely")
    bench.frame("top", 0, CLEAR, "slow")
    slow = bench.frame("side", 9, name="slow")
    assert bench.verdicts(9.9) == []
    assert bench.verdicts(500) == ["missing_frame"]
    bench.settle(slow, CLEAR, 600)
    assert bench.verdicts() == ["missing_frame", "pass"]


@pytest.mark.parametrize("parts_by", ["name", "frame"])
def test_images_that_waited_in_their_folders_still_make_whole_parts(parts_by):
    bench = Bench(parts_by, deadline_s=None, within_s=0.02)
    made = [("top", 0, "SN1"), ("side", 0.01, "SN1"), ("top", 1, "SN2"), ("side", 30, "SN2")]
    for turn, (camera, made_s, name) in enumerate(made):
        bench.frame(camera, 100 + turn, CLEAR, name, made_s=made_s)
    assert bench.verdicts() == ["pass", "missing_frame", "missing_frame"]


def test_a_pattern_finds_the_id_of_an_image_in_a_subfolder():
    assert Bench("name", pattern=r"^(SN\d+)").plan.id_in("2026-03-01/SN7_top.jpg") == "SN7"
    assert Bench("name", pattern=r"^(.+)/").plan.id_in("SN7/top.jpg") == "SN7"


def test_a_triggered_frame_that_fits_two_parts_judges_neither():
    bench = Bench("trigger", cameras=["top"], window_s=(0, 0.2))
    bench.trigger(0, 0)
    bench.trigger(0.05, 0.05)
    bench.frame("top", 0.06, SCRATCH)
    assert bench.verdicts() == ["extra_frame", "extra_frame"]
    assert [part.disputed for part in bench.judged] == [("top",), ("top",)]


def test_the_frame_of_a_refused_part_never_passes_the_next():
    bench = Bench("trigger", cameras=["top"], window_s=(0, 0.2))
    bench.trigger(0, 0, refusal="not_ready")
    bench.trigger(0.05, 0.05)
    bench.frame("top", 0.06, CLEAR)
    assert bench.verdicts() == ["not_ready", "extra_frame"]


def test_a_free_running_camera_gives_its_first_frame_in_the_window():
    bench = Bench("trigger", cameras=["top"], window_s=(0.02, 0.1), is_triggered=False)
    bench.trigger(0, 0)
    frames = [bench.frame("top", at_s) for at_s in (0.01, 0.04, 0.07)]
    for frame, outcome in zip(frames, (SCRATCH, CLEAR, SCRATCH), strict=True):
        bench.settle(frame, outcome, 0.08)
    assert bench.verdicts() == ["pass"]


def test_frames_between_parts_never_reach_the_model():
    bench = Bench("trigger", cameras=["top"], window_s=(0.015, 0.1), is_triggered=False)
    bench.trigger(0, 0)
    for step in range(1, 15):
        bench.frame("top", 0.01 * step, CLEAR)
    assert bench.verdicts() == ["pass"]
    assert [bench.released["top", seq] for seq in range(1, 15)] == [
        "between_parts",
        None,
        *["between_parts"] * 12,
    ]


def test_an_extra_frame_after_the_verdict_shifts_nothing():
    bench = Bench("frame", within_s=0.04)
    for camera, at_s in (("top", 0), ("side", 0.01), ("top", 0.03), ("side", 0.05), ("top", 0.051)):
        bench.frame(camera, at_s, CLEAR)
    assert bench.verdicts() == ["pass", "extra_frame", "pass"]


def test_a_lone_cameras_lost_frame_is_a_part():
    bench = Bench("frame", cameras=["top"])
    bench.settle(Frame("top", 0, None, run=RUN), "camera_gap", 1)
    assert bench.verdicts() == ["camera_gap"]
    assert bench.judged[0].began_s is None


def test_no_part_is_judged_by_another_product_than_it_began_with():
    bench, other = Bench("name", deadline_s=None), replace(RUN, product="b")
    bench.frame("top", 0, CLEAR, "across")
    bench.frame("top", 1, SCRATCH, "during", is_changing_product=True)
    bench.take(bench.core.replan(replace(bench.plan, run=other), 2))
    for camera, name in (("side", "across"), ("side", "during"), ("top", "after"), ("side", "after")):
        bench.frame(camera, 3, SCRATCH, name, run=other)
    assert bench.verdicts() == ["changeover", "changeover", "fail"]
    assert [part.run.product for part in bench.judged] == ["a", "a", "b"]


def test_a_stop_gives_every_open_part_a_verdict():
    bench = Bench("name")
    bench.frame("top", 0, CLEAR, "good so far")
    bench.frame("top", 0, SCRATCH, "bad")
    bench.take(bench.core.stop(0.1))
    assert bench.verdicts() == ["stopping", "fail"]


def test_memory_is_bounded():
    bench = Bench("name", deadline_s=None)
    for number in range(MOST_OPEN_PARTS + 5):
        bench.frame("top", 0, CLEAR, f"SN{number}")
    assert bench.verdicts(1) == ["missing_frame"] * 5

    # Parts come faster than frames, so each shares a frame with the next.
    bench = Bench("trigger", window_s=(0, 0.1))
    for step in range(2000):
        bench.trigger(step * 0.01, step * 0.01)
        bench.frame(("top", "side")[step % 2], step * 0.01 + 0.001, CLEAR)
    assert len(bench.verdicts()) == 2000 and "pass" not in bench.verdicts()
    gc.collect()
    assert sum(isinstance(each, OpenPart) for each in gc.get_objects()) < 300


def test_a_named_part_takes_no_other_frame_after_an_edit_to_triggers():
    bench = Bench("name", window_s=(0, 0.2))
    bench.frame("top", 1.0, CLEAR, name="SN1.png")
    bench.take(bench.core.replan(replace(bench.plan, parts_by="trigger"), 1.01))
    bench.frame("side", 1.02, CLEAR, name="SN2.png")
    assert bench.verdicts() == ["missing_frame"]


def test_one_file_cannot_be_two_cameras_views():
    bench = Bench("name", pattern=r"^(SN\d+)")
    for number, paths in enumerate([("/in/a", "/in/b"), ("/in/c", "/in/c")]):
        frames = [bench.frame(camera, number, name=f"SN{number}") for camera in ("top", "side")]
        for frame, path in zip(frames, paths, strict=True):
            frame.image = ImageFile(path, None)
        for frame in frames:
            bench.settle(frame, CLEAR, number + 0.01)
    assert bench.verdicts() == ["pass", "extra_frame"]
