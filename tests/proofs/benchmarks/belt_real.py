"""Real parts on a simulated belt, under a camera with no samples and no lock file.

The camera's own check takes its reference from the first parts. The data is not ours. Give the folders of
DeepPCB (github.com/tangsanli5201/DeepPCB) and of Magnetic-tile-defect-datasets (github.com/abin24).
"""

import argparse
import tempfile
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from edgeguard.capture.fitting import is_same_view
from edgeguard.ipc.picture_check_messages import CheckPictures, TakeReference
from edgeguard.picture_check import spoiling
from edgeguard.picture_check.watch import PictureCheck
from proofs.benchmarks.sight_real import half
from support.belt import half_blurred

SIZE, PART, MOST_SHIFT = (640, 480), (400, 340), 30
BELTS = {"dark": 35, "grey": 100, "white": 215}
SPOILED_PARTS, SOUND_BETWEEN = 20, 20


class Belt:
    def __init__(self, level, seed):
        self.chance = np.random.default_rng(seed)
        weave = cv2.GaussianBlur(self.chance.normal(0, 1, (SIZE[1], 4 * SIZE[0])), (0, 0), 1.5)
        self._weave = (level + 4 * weave / weave.std()).clip(0, 255).astype(np.uint8)
        self._noise = self.chance.normal(0, 1.5, (SIZE[1] + 64, SIZE[0])).astype(np.float32)

    def scene(self, part, out_of_view=0.0):
        """`part` is None for the belt alone."""
        start = self.chance.integers(3 * SIZE[0])
        scene = self._weave[:, start : start + SIZE[0]].copy()
        if part is not None:
            x, y = (
                np.subtract(SIZE, PART) // 2 + self.chance.integers(-MOST_SHIFT, MOST_SHIFT + 1, 2)
            ).tolist()
            shown = round(PART[0] * (1 - out_of_view))
            x = SIZE[0] - shown if out_of_view else x
            scene[y : y + PART[1], x : x + shown] = part[:, :shown]
        return scene

    def picture(self, scene):
        """The sensor adds its noise after the lens."""
        noise = self._noise[(row := self.chance.integers(64)) : row + SIZE[1]]
        return cv2.cvtColor((scene + noise).clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)


FAULTS = {
    "blur, 0.6% of the width": lambda belt, part: spoiling.blur(belt.scene(part), 0.006),
    "blur, 0.3% of the width": lambda belt, part: spoiling.blur(belt.scene(part), 0.003),
    "blur of one half, 0.6%": lambda belt, part: half_blurred(belt.scene(part)),
    "motion, 1.6% of the width": lambda belt, part: spoiling.motion_blur(belt.scene(part), 0.016),
    "motion, 0.8% of the width": lambda belt, part: spoiling.motion_blur(belt.scene(part), 0.008),
    "the lamp at 35%": lambda belt, part: spoiling.light(belt.scene(part), 0.35),
    "a sub-stream": lambda belt, part: cv2.resize(belt.scene(part), (400, 300), interpolation=cv2.INTER_AREA),
    "the empty belt": lambda belt, part: belt.scene(None),
    "half a part": lambda belt, part: belt.scene(part, out_of_view=0.5),
    "a tenth out of view": lambda belt, part: belt.scene(part, out_of_view=0.1),
}


class Camera:
    def __init__(self, belt, folder):
        self._belt, self._watch, self._number = belt, PictureCheck(lambda _: None, SIZE, 16), 0
        self._watch.is_triggered = True
        take = TakeReference((0, 0, *SIZE), None)
        self._watch.follow(CheckPictures(None, True, folder / "sight/top", take, True, True, True))

    def refusal(self, scene, *, is_good):
        if not is_same_view(scene.shape[::-1], SIZE, may_enlarge=False):
            return "off_pin"
        picture, self._number = self._belt.picture(scene), self._number + 1
        if (fault := self._watch.check(picture, self._number).fault) is None:
            self._watch.was_part(picture, self._number, is_clear=is_good)
            self._watch.wait_until_learned()
        return fault


def run(good, bad, level, seed, folder):
    """Counts the fates of sound good parts, of sound bad ones, and of bad ones under each fault."""
    belt = Belt(level, seed)
    camera, fates = Camera(belt, folder), {}
    good, bad = (list(map(each.__getitem__, belt.chance.permutation(len(each)))) for each in (good, bad))
    fates["sound, the first 50"] = Counter(
        camera.refusal(belt.scene(each), is_good=True) for each in good[:50]
    )
    fates["sound, later"] = Counter(camera.refusal(belt.scene(each), is_good=True) for each in good[50:])
    fates["sound, with a defect"] = Counter(camera.refusal(belt.scene(each), is_good=False) for each in bad)
    more_good, more_bad = cycle(good[50:]), cycle(bad)
    for name, spoil in FAULTS.items():
        parts = islice(more_bad, SPOILED_PARTS)
        fates[name] = Counter(camera.refusal(spoil(belt, each), is_good=False) for each in parts)
        for each in islice(more_good, SOUND_BETWEEN):
            camera.refusal(belt.scene(each), is_good=True)
    return fates


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("deep_pcb", "magnetic_tile"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--half", choices=["tune", "measure"], default="measure")
    parser.add_argument("--draws", type=int, default=3, help="how many orders of the parts, on each belt")
    args = parser.parse_args()
    cv2.setNumThreads(0)

    def read(paths, most=None):
        chosen = half(paths, args.half, lambda path: path.name)
        chosen = chosen[:: -(-len(chosen) // most)] if most else chosen
        return [cv2.resize(cv2.imread(str(each), 0), PART, interpolation=cv2.INTER_AREA) for each in chosen]

    tiles = list(args.magnetic_tile.glob("MT_*/Imgs/*.jpg"))
    sets = {
        "DeepPCB": [args.deep_pcb.glob(f"PCBData/*/*/*_{kind}.jpg") for kind in ("temp", "test")],
        "Magnetic-tile": [[each for each in tiles if ("MT_Free" in each.parts) == free] for free in (1, 0)],
    }
    for name, (good_paths, bad_paths) in sets.items():
        good, bad = read(good_paths), read(bad_paths, 200)
        for belt, level in BELTS.items():
            fates = {}
            for seed in range(args.draws):
                with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                    for case, found in run(good, bad, level, seed, Path(folder)).items():
                        fates[case] = fates.get(case, Counter()) + found
            for case, found in fates.items():
                reasons = {reason: count for reason, count in found.items() if reason}
                print(
                    f"| {name} | {belt} | {case} | {sum(reasons.values())} of {found.total()} | {reasons} |"
                )


if __name__ == "__main__":
    main()
