"""Makes a reference from sound pictures, and finds out which faults it could show. Pure."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, cycle, islice
from typing import Literal

import cv2
import numpy as np

from edgeguard.modelspec import Region
from edgeguard.picture_check import spoiling
from edgeguard.picture_check.background import learn_background
from edgeguard.picture_check.checking import ReferenceCheck
from edgeguard.picture_check.measuring import Measures, Picture, hidden_cells, measure, reference_picture
from edgeguard.picture_check.presence import PartFinder, learn_presence
from edgeguard.picture_check.reference import FIGURES, Cause, Presence, Reference, Scene, Spread, pack
from edgeguard.picture_check.windows import WINDOW_FRAMES

_MOST_LOOKS = 3
# Pictures form two looks where none lies in a gap this wide, as the logarithm of their texture.
_LOOK_GAP = 0.9
# A smaller group may be an accident, such as a hand in front of the lens.
_FEWEST_IN_A_LOOK = 5
_HIDDEN_MARGIN = 0.1
_BLACK_LEVEL = 13
_MOST_MISSED = 0.1
_SELF_TEST_FRAMES = 20
_SLIGHT_BLUR = 0.003
# On real parts, a figure that is estimated from one picture is seldom out by more than this factor.
_ESTIMATE_ERROR = 1.2
_SELF_TEST_FAULTS: dict[Cause, Callable[[Picture], Picture]] = {
    "blurred": lambda grey: spoiling.blur(grey, 0.006),
    "dark": lambda grey: spoiling.light(grey, 0.25),
    "overexposed": lambda grey: spoiling.light(grey, 3),
    "low_contrast": lambda grey: spoiling.haze(grey, 0.5),
    "blocked": lambda grey: spoiling.cover(grey, 0.5),
}


def learn(
    greys: Sequence[Picture],
    size: tuple[int, int],
    region: Region,
    made_from: Literal["samples", "live"],
    *,
    empty: Sequence[Picture] = (),
    are_parts: bool = True,
    for_parts: bool = False,
) -> Reference | None:
    """From thumbnails. Black ones and odd live ones are left out. None means that no others were left.

    `empty` ones show no part. Unless they all `are_parts`, some of `greys` may show the belt or half a part.
    A reference `for_parts` leaves those out, since they would make its limits wide.
    """
    shown = [(grey, seen) for grey in greys if (seen := measure(grey)).figures["highlights"] > _BLACK_LEVEL]
    if not shown:
        return None
    presence = learn_presence([grey for grey, _ in shown], empty)
    if are_parts:
        presence = of_all(presence, [grey for grey, _ in shown])
    if presence is not None and for_parts:
        finder = PartFinder(presence)
        shown = [each for each in shown if finder.look(each[0]).shows_part]
    groups = _groups([math.log(seen.figures["texture"]) for _, seen in shown])
    fewest = min(_FEWEST_IN_A_LOOK, max(map(len, groups)))
    rare = [group for group in groups if len(group) < fewest]
    # Samples are known to be good, so rare ones stay. They come last, as the first look is that of parts.
    groups = [group for group in groups if group not in rare] + (rare if made_from == "samples" else [])
    main = [shown[place][0] for place in groups[0]]
    typical = sorted(main, key=lambda grey: float(grey.mean()))[len(main) // 2]
    reference = Reference(
        made_from,
        size,
        region,
        tuple(_look([shown[place][1] for place in group]) for group in groups),
        _jpeg(typical),
        learn_background([shown[place][0] for place in sorted(chain(*groups))]),
        presence=presence,
    )
    return _with_self_test(reference, main)


def learn_so_far(
    greys: Sequence[Picture], size: tuple[int, int], region: Region, empty: Sequence[Picture] = ()
) -> Reference:
    """What the first few live pictures show. They are too few to show that a background is steady."""
    look, presence = _look([measure(grey) for grey in greys]), learn_presence(greys, empty)
    return Reference("live", size, region, (look,), _jpeg(greys[0]), presence=of_all(presence, greys))


def completed(reference: Reference) -> Reference:
    """Version 2 of the lock file lacks presence, and the sharpness of each direction and half.

    Its one picture stands in. Those figures vary as the whole picture's sharpness does, and JPEG changes
    them alike, so each gets that range, scaled by the ratio that the picture shows.
    """
    if not reference.is_version_2 or (grey := reference_picture(reference)) is None:
        return reference
    (main, *others), seen = reference.looks, measure(grey).figures
    known, estimates = main.figures["sharpness"], {}
    for figure in FIGURES:
        low, typical, high = (
            each * seen[figure] / seen["sharpness"] for each in (known.low, known.typical, known.high)
        )
        estimates[figure] = Spread(low / _ESTIMATE_ERROR, typical, high * _ESTIMATE_ERROR, known.deviation)
    main = replace(main, figures=estimates | main.figures)
    return replace(reference, looks=(main, *others), presence=learn_presence([grey]))


def of_all(presence: Presence | None, greys: Sequence[Picture]) -> Presence | None:
    """These pictures are known to show parts. A check that misses several has mistaken something for one."""
    finder = presence and PartFinder(presence)
    missed = sum(not finder.look(grey).shows_part for grey in greys) if finder else 0
    return presence if missed <= len(greys) * _MOST_MISSED else None


def _jpeg(grey: Picture) -> str:
    return pack(cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 50])[1].tobytes())


def _groups(textures: list[float]) -> list[list[int]]:
    """The places of each look's pictures, the look with the most texture first."""
    order = np.argsort(textures)[::-1]
    gaps = -np.diff(np.asarray(textures)[order])
    cuts = sorted(place + 1 for place in np.argsort(gaps)[::-1][: _MOST_LOOKS - 1] if gaps[place] > _LOOK_GAP)
    return [sorted(group.tolist()) for group in np.split(order, cuts)]


def _look(seen: Sequence[Measures]) -> Scene:
    detail = np.minimum(np.mean([each.cell_detail for each in seen], axis=0) * 8, 255).astype(np.uint8)
    cell_levels = np.array([each.cell_levels for each in seen])
    levels = (float(cell_levels.min()), float(cell_levels.max()))
    hidden = np.array([hidden_cells(each, detail / 8, levels) for each in seen])
    shares = hidden.mean(axis=1)
    return Scene(
        len(seen),
        {figure: _spread([each.figures[figure] for each in seen]) for figure in FIGURES},
        float(np.median([each.shadows for each in seen])),
        round(float(np.median([each.clipped for each in seen])), 3),
        levels,
        pack(detail.tobytes()),
        pack(np.rint(hidden.mean(axis=0) * 100).astype(np.uint8).tobytes()),
        round(min(1.0, float(shares.max() + _HIDDEN_MARGIN + 2 * shares.std())), 3),
    )


def _spread(values: Sequence[float]) -> Spread:
    figures = min(values), np.median(values), max(values), np.log(values).std()
    return Spread(*(float(f"{each:.4g}") for each in figures))


def _with_self_test(reference: Reference, greys: Sequence[Picture]) -> Reference:
    """Spoil the reference's own pictures, and see whether the checks notice."""
    unchecked: list[Cause] = []
    window_only: list[Cause] = []
    spread_out = greys[:: max(1, len(greys) // _SELF_TEST_FRAMES)]
    for cause, spoil in _SELF_TEST_FAULTS.items():
        judge = ReferenceCheck(reference)
        pictures = islice(cycle(spread_out), _SELF_TEST_FRAMES)
        faults = [judge.judge(spoil(grey), number) for number, grey in enumerate(pictures)]
        if judge.standing is None or judge.standing.found_by == "trend":
            unchecked.append(cause)
        elif sum(each is not None and each.found_by == "frame" for each in faults) < 0.9 * _SELF_TEST_FRAMES:
            window_only.append(cause)
    # A window is a matter of chance, so it is promised only if half that blur is found in time too.
    judge, slight = ReferenceCheck(reference), islice(cycle(spread_out), WINDOW_FRAMES)
    is_found = [judge.judge(spoiling.blur(grey, _SLIGHT_BLUR), n) for n, grey in enumerate(slight)][-1]
    strong_only: tuple[Cause, ...] = () if is_found or "blurred" in unchecked else ("blurred",)
    window_only = [cause for cause in window_only if cause not in strong_only]
    return replace(
        reference, unchecked=tuple(unchecked), window_only=tuple(window_only), strong_only=strong_only
    )
