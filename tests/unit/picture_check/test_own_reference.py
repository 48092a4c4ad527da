"""A camera with no lock file takes its own reference, and then knows a whole part from the belt."""

from dataclasses import replace
from functools import partial

import cv2
import pytest

from edgeguard.ipc.picture_check_messages import CheckPictures, ReferenceTaken, TakeReference
from edgeguard.picture_check import spoiling
from edgeguard.picture_check.measuring import thumbnail
from edgeguard.picture_check.motion import MotionCheck
from edgeguard.picture_check.watch import PictureCheck
from support.belt import SIZE, blurred, dimmed, half_blurred, picture

WHOLE = (0, 0, *SIZE)


def watching(folder, reference=None, take=None, check_presence=True):
    watch = PictureCheck((news := []).append, SIZE, 8)
    watch.is_triggered = True
    watch.follow(CheckPictures(reference, True, folder / "sight/top", take, True, True, check_presence))
    return watch, news


def learn(watch, seeds):
    for seed in seeds:
        assert watch.check(picture(seed), seed).fault is None
        watch.was_part(picture(seed), seed, is_clear=True)
        watch.wait_until_learned()


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    watch, news = watching(tmp_path_factory.mktemp("state"), take=TakeReference(WHOLE, None))
    learn(watch, range(55))
    (taken,) = [each for each in news if isinstance(each, ReferenceTaken) and each.is_complete]
    return taken.reference


@pytest.mark.parametrize(
    ("image", "fault"),
    [
        (picture(100), None),
        (picture(101, defect_px=60), None),
        (picture(102, has_part=False), "no_part"),
        (picture(103, out_of_view=0.5), "no_part"),
        (picture(104, out_of_view=0.1), "no_part"),
        (blurred(picture(105)), "blurred"),
        (dimmed(picture(106)), "dark"),
    ],
    ids=["sound", "large defect", "belt", "half a part", "a tenth out of view", "blur", "dim lamp"],
)
def test_what_a_picture_lacks_is_named(tmp_path, reference, image, fault):
    assert watching(tmp_path, reference)[0].check(image, 0).fault == fault


def as_version_2(reference):
    looks = [replace(each, figures=dict(list(each.figures.items())[:5])) for each in reference.looks]
    return replace(reference, looks=tuple(looks), presence=None)


@pytest.mark.parametrize(
    "spoil",
    [half_blurred, *(partial(spoiling.motion_blur, share_of_width=0.016, is_down=down) for down in (0, 1))],
    ids=["one half", "motion across", "motion down"],
)
def test_a_reference_from_version_2_of_the_lock_file_shows_partial_blur_too(tmp_path, reference, spoil):
    for seed in range(100, 110):
        watch, _ = watching(tmp_path, as_version_2(reference))
        assert watch.check(spoil(picture(seed)), seed).fault == "blurred"


def test_a_reference_from_version_2_of_the_lock_file_knows_a_part_from_the_belt_too(tmp_path, reference):
    watch, _ = watching(tmp_path, as_version_2(reference))
    assert {watch.check(picture(seed), seed).fault for seed in range(100, 120)} == {None}
    for image in (picture(120, has_part=False), picture(121, out_of_view=0.5)):
        assert watch.check(image, 120).fault == "no_part"


def test_an_empty_trigger_spoils_one_part_and_raises_nothing(tmp_path, reference):
    watch, news = watching(tmp_path, reference)
    faults = [watch.check(picture(seed, has_part=seed % 3 == 0), seed).fault for seed in range(201, 261)]
    assert faults == [None, "no_part", "no_part"] * 20
    assert not any(each.standing for each in news)


def test_while_it_learns_a_picture_is_held_against_those_so_far(tmp_path):
    watch, _ = watching(tmp_path, take=TakeReference(WHOLE, None))
    learn(watch, range(5))
    assert watch.check(blurred(picture(5)), 5).fault and watch.check(picture(6, has_part=False), 6).fault


def test_good_samples_come_before_live_pictures(tmp_path):
    (good := tmp_path / "samples/good").mkdir(parents=True)
    for seed in range(20):
        cv2.imwrite(str(good / f"{seed}.png"), picture(seed))
    watch, news = watching(tmp_path, take=TakeReference(WHOLE, good.parent))
    assert news[0].reference.made_from == "samples"
    assert watch.check(blurred(picture(50)), 0).fault == "blurred"


def test_without_a_reference_and_with_none_to_take_every_picture_is_refused(tmp_path):
    assert watching(tmp_path)[0].check(picture(1), 0).fault == "no_reference"


def test_noise_and_a_flickering_lamp_are_no_motion_but_the_next_part_is():
    check, part = MotionCheck(), picture(1)
    scenes = [part, cv2.add(part, picture(2, has_part=False) % 4), dimmed(part), picture(3, has_part=False)]
    assert [check.has_moved(thumbnail(each, WHOLE)) for each in scenes] == [False, False, False, True]
