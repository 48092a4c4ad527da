"""The picture checks, on simulated pictures and in simulated time."""

import math
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from edgeguard.config.camera import CameraConfig
from edgeguard.core.cameras.picture_check import PictureState
from edgeguard.ipc.picture_check_messages import CheckPictures
from edgeguard.messages.event_data import PictureDrift
from edgeguard.picture_check import spoiling
from edgeguard.picture_check.checking import ReferenceCheck
from edgeguard.picture_check.files import pictures_folder
from edgeguard.picture_check.learning import learn
from edgeguard.picture_check.limits import limits_of
from edgeguard.picture_check.measuring import thumbnail
from edgeguard.picture_check.watch import PictureCheck
from edgeguard.samples.messages import Tolerance
from edgeguard.samples.tolerance import ToleranceSearch
from edgeguard.setup.referencing import model_limits, unprotected
from edgeguard_sim.wafer import Optics, Wafer
from support.waiting import wait_for

SIZE = (640, 360)
WHOLE = (0, 0, *SIZE)


@cache
def wafer(seed=0, aligned=False):
    return Wafer(seed, *SIZE, aligned=aligned)


def reference_of(pictures, region=WHOLE):
    return learn([thumbnail(picture, region) for picture in pictures], SIZE, region, "live")


@cache
def wafer_reference(aligned=False):
    return reference_of(wafer(aligned=aligned).picture(index) for index in range(30))


def causes(judge, pictures, region=WHOLE, first_s=0):
    faults = [judge.judge(thumbnail(each, region), at_s) for at_s, each in enumerate(pictures, first_s)]
    return [fault and fault.cause for fault in faults]


def wafers(count, optics=None, seed=0, aligned=False):
    return (wafer(seed, aligned).picture(index, optics or Optics()) for index in range(100, 100 + count))


@pytest.mark.parametrize("is_down", [False, True])
@pytest.mark.parametrize("share_of_width", [0.008, 0.016, 0.05])
def test_a_part_that_is_blurred_by_its_motion_is_refused(share_of_width, is_down):
    blurred = (spoiling.motion_blur(each, share_of_width, is_down=is_down) for each in wafers(5))
    assert causes(ReferenceCheck(wafer_reference()), blurred) == ["blurred"] * 5


def boards(count, seed):
    """Black tracks on white, with much of each board blank, and no two alike."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        board = np.full((SIZE[1], SIZE[0], 3), 255, np.uint8)
        left, top = rng.integers(-100, 500), rng.integers(-100, 260)
        for _ in range(rng.integers(4, 40)):
            ends = rng.integers(0, (rng.integers(250, 600), 300), (2, 2)) + np.array([left, top])
            cv2.line(board, *map(tuple, ends.tolist()), (0, 0, 0), 5)
        cv2.line(board, (int(rng.integers(640)), 0), (int(rng.integers(640)), 360), (0, 0, 0), 5)
        yield board


def belt(index):
    return np.random.default_rng(index).integers(56, 64, (SIZE[1], SIZE[0], 3), np.uint8)


@pytest.mark.parametrize(
    ("optics", "cause"),
    [
        (Optics(blur_px=1.5), "blurred"),
        (Optics(blur_px=6), "blurred"),
        (Optics(light=0.1), "dark"),
        (Optics(light=0.55), "dark"),
        (Optics(light=1.6), "overexposed"),
        (Optics(light=3), "overexposed"),
        (Optics(haze=0.35), "low_contrast"),
        (Optics(haze=0.8), "low_contrast"),
        (Optics(cover=0.25), "blocked"),
        (Optics(cover=0.79), "blocked"),
    ],
)
def test_a_fault_is_named_from_its_first_frame_and_ends_with_its_last(optics, cause):
    judge = ReferenceCheck(wafer_reference())
    assert causes(judge, wafers(12, optics)) == [cause] * 12
    assert judge.standing == (cause, "frame", 0)
    assert causes(judge, wafers(8), first_s=12) == [None] * 8
    assert judge.standing is None


@pytest.mark.parametrize("level", [0, 110, 255])
def test_a_cover_of_any_shade_is_a_cover(level):
    covered = (spoiling.cover(picture, 0.3, level) for picture in wafers(2))
    assert causes(ReferenceCheck(wafer_reference()), covered) == ["blocked"] * 2


def test_other_parts_defects_a_stopped_line_and_daylight_are_no_fault():
    judge = ReferenceCheck(wafer_reference())
    daylight = (wafer().picture(n, Optics(light=1 + 0.1 * math.sin(n / 15))) for n in range(100))
    for pictures in (daylight, wafers(30, seed=1), [wafer().picture(7).copy()] * 40):
        assert not any(causes(judge, pictures))
        assert judge.standing is None


def test_an_empty_belt_in_the_reference_is_sound_and_does_not_blunt_the_checks():
    pictures = (belt(index) if index % 3 else wafer().picture(index) for index in range(45))
    judge = ReferenceCheck(reference := reference_of(pictures))
    assert [look.pictures for look in reference.looks] == [15, 30] and not reference.unchecked
    assert not any(causes(judge, [*map(belt, range(100, 140)), *(each.copy() for each in wafers(5))]))
    assert causes(judge, wafers(3, Optics(blur_px=3))) == ["blurred"] * 3
    causes(judge, map(belt, range(10)))
    assert judge.standing.cause == "blurred"
    assert causes(judge, wafers(1, Optics(haze=0.7))) == ["low_contrast"]


def test_one_odd_live_picture_does_not_become_normal():
    judge = ReferenceCheck(reference := reference_of([belt(0), *wafers(29)]))
    assert reference.pictures == 29 and all(causes(judge, map(belt, range(1, 6))))


def test_one_odd_sample_is_allowed_but_does_not_stand_for_the_parts():
    greys = [thumbnail(each, WHOLE) for each in (*wafers(1), *map(belt, range(20)))]
    assert [look.pictures for look in learn(greys, SIZE, WHOLE, "samples").looks] == [20, 1]


def test_only_the_region_is_checked():
    region = (320, 0, 640, 360)
    judge = ReferenceCheck(reference_of(wafers(20), region))
    assert causes(judge, wafers(2, Optics(cover=0.5)), region) == [None] * 2
    assert causes(judge, wafers(2, Optics(cover=0.75)), region) == ["blocked"] * 2


def test_a_moved_camera_is_found_only_against_a_steady_background():
    assert wafer_reference().background is None
    judge = ReferenceCheck(wafer_reference(aligned=True))
    assert not any(causes(judge, wafers(20, Optics(shift_px=(2, 1)), aligned=True)))
    assert causes(judge, wafers(3, Optics(shift_px=(32, -16)), aligned=True)) == ["moved"] * 3
    assert judge.figures()["shift_x"]["value"] == pytest.approx(32 / 640, abs=0.013)


def test_among_varied_parts_a_cover_is_found_over_a_window_but_a_stopped_line_is_not_one():
    reference = reference_of(boards(50, seed=1))
    assert reference.unchecked == ("overexposed",), "white cannot get whiter"
    judge = ReferenceCheck(reference)
    assert not any(causes(judge, boards(60, seed=2)))
    assert not any(causes(judge, [spoiling.cover(next(boards(1, seed=3)), 0.5, 255)] * 40))
    causes(judge, boards(10, seed=4))
    found = causes(judge, (spoiling.cover(each, 0.5, 255) for each in boards(20, seed=5)), first_s=100)
    assert found[0] is None and found[-1] == "blocked"
    assert judge.standing.found_by == "window" and judge.standing.since_s <= 100


def test_a_slow_slide_is_warned_of_once_before_any_frame_is_refused():
    judge, stages = ReferenceCheck(wafer_reference()), [None]
    for index in range(300):
        fault = judge.judge(thumbnail(wafer().picture(index, Optics(haze=index / 1000)), WHOLE), index)
        assert fault is None or len(stages) > 1
        if (stage := judge.standing and judge.standing[:2]) != stages[-1]:
            stages.append(stage)
    assert stages == [None, ("low_contrast", "trend"), ("low_contrast", "frame")]


def test_limits_lie_inside_what_the_model_stands_but_never_among_sound_pictures():
    def needing(level):
        search = ToleranceSearch(lambda picture: picture.mean() > level, None)
        return [search.add(picture) for picture in wafers(2)][-1]

    mean, reference = wafer().picture(100).mean(), wafer_reference()
    tolerances = {"sturdy": Tolerance({}, {}), "fair": needing(0.66 * mean)}
    tight = replace(reference, model_limits=model_limits(tolerances))
    assert causes(ReferenceCheck(reference), wafers(1, Optics(light=0.66))) == [None]
    assert causes(ReferenceCheck(tight), wafers(1, Optics(light=0.66))) == ["dark"]
    assert not list(unprotected(tight, tolerances))

    tolerances["delicate"] = needing(0.95 * mean)
    tightest = replace(reference, model_limits=model_limits(tolerances))
    assert all(each.edge < each.window for each in limits_of(tightest.looks[0], tightest.model_limits))
    assert not any(causes(ReferenceCheck(tightest), wafers(20, Optics(light=0.85))))
    [note] = unprotected(tightest, tolerances)
    assert note.startswith("delicate misses known defects after only slight loss of light")


def test_events_name_the_first_frame_in_doubt_keep_pictures_and_do_not_flood(tmp_path):
    config = CameraConfig.model_construct(width=SIZE[0], height=SIZE[1], on_bad_picture="warn")
    reports, seqs = [], iter(range(10_000))
    watch = PictureCheck(lambda news: sight.on_message(news), SIZE, 8)
    sight = PictureState("../top", config, reports.append, watch.follow)
    sight.follow(CheckPictures(wafer_reference(), False, pictures_folder(tmp_path, "../top")), bool)

    def play(count, optics=None, **keys):
        for picture, seq in zip(wafers(count, optics), seqs, strict=False):
            assert watch.check(picture, seq / 100).fault is None, "warn refuses nothing"
            sight.saw_frame(seq / 100, seq, **keys)

    play(20)
    play(4, Optics(light=0.3), line_is_stopped=True)
    assert not reports
    play(1, Optics(light=0.3))
    [drift] = reports
    evidence = PictureDrift.model_validate(drift.data).evidence
    assert (drift.data["cause"], evidence["from_seq"], sight.alarms, sight.refusal) == (
        "dark",
        20,
        [drift],
        None,
    )
    assert "still inspected" in drift.message and evidence["figures"]["brightness"]["value"] < 45
    wait_for(lambda: len(list(tmp_path.glob("sight/*/*.jpg"))) == 4, "the kept pictures")
    pair = cv2.imread(evidence["picture"])
    assert pair[:, :256].mean() > 2 * pair[:, 256:].mean()

    # A new capture process knows of no fault yet, which does not mean that it is over.
    watch.follow(sight.order)
    play(4, Optics(light=0.3))
    assert reports == [drift]
    for _ in range(10):
        play(20)
        play(3, Optics(light=0.3))
    assert len(reports) == 12 and reports[1].kind == "picture_restored"


@pytest.mark.parametrize("half", [np.s_[:, :320], np.s_[:, 320:], np.s_[:180], np.s_[180:]], ids=str)
def test_blur_in_one_half_of_the_picture_is_refused(half):
    pictures = [each.copy() for each in wafers(5)]
    for each in pictures:
        each[half] = spoiling.blur(each, 0.003)[half]
    assert causes(ReferenceCheck(wafer_reference()), pictures) == ["blurred"] * 5
