"""Simulated parts on a belt: their pictures, a camera that runs freely over them, and a model."""

import time
from itertools import count

import cv2
import numpy as np

from edgeguard.camera import Camera, Frame
from edgeguard.picture_check import spoiling

SIZE = (320, 240)
_PART = 150
# Of each second: when a part has come to rest under the camera, and when it leaves.
IN_VIEW_S = (0.0, 0.6)


def _grain(chance, shape, level, deviation):
    grain = cv2.GaussianBlur(chance.standard_normal(shape, np.float32), (0, 0), 1.0)
    return level + deviation * grain / grain.std()


def picture(seed, *, has_part=True, defect_px=0, out_of_view=0.0):
    """No two are alike. A defect is a white square."""
    chance = np.random.default_rng(seed)
    scene = _grain(chance, SIZE[::-1], 50, 3)
    if has_part:
        part = _grain(chance, (_PART, _PART), 150, 18).clip(0, 225)
        part[20 : 20 + defect_px, 20 : 20 + defect_px] = 255
        x, y = (np.subtract(SIZE, _PART) // 2 + chance.integers(-12, 13, 2)).tolist()
        shown = round(_PART * (1 - out_of_view))
        x = SIZE[0] - shown if out_of_view else x
        scene[y : y + _PART, x : x + shown] = part[:, _PART - shown :]
    return cv2.cvtColor(scene.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)


def blurred(image):
    return cv2.GaussianBlur(image, (0, 0), 3)


def half_blurred(scene):
    middle = scene.shape[1] // 2
    return np.hstack([spoiling.blur(scene, 0.006)[:, :middle], scene[:, middle:]])


def dimmed(image):
    return (image * 0.35).astype(np.uint8)


def model(**options):
    return {"name": "spots", "detector": "support.belt:load", "labels": ["spot"], "options": options}


def load(_path, options):
    """It finds only what is white, so blur, a dim lamp and a small picture all hide a small defect."""

    def detect(image):
        time.sleep(options.get("delay_ms", 0) / 1000)
        rows, columns = np.nonzero(image[:, :, 0] > 250)
        return [(columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, 0.9, 0)] if rows.size else []

    return detect


def is_defective(second):
    return second % 5 == 0


class Indexing(Camera):
    """A new part comes at each whole second of the monotonic clock."""

    def __init__(self, request):
        self._period_s = 1 / request.fps
        self._noise = np.random.default_rng(0).integers(0, 3, (SIZE[1] + 97, SIZE[0], 3), np.uint8)

    def frames(self):
        due_s, scenes = time.monotonic(), {}
        for number in count():
            time.sleep(max(0, due_s - time.monotonic()))
            now_s = time.monotonic()
            due_s = max(due_s + self._period_s, now_s)
            key = second, has_part = int(now_s), now_s % 1 < IN_VIEW_S[1]
            if key not in scenes:
                scenes = {key: picture(second, has_part=has_part, defect_px=4 * is_defective(second))}
            yield Frame(cv2.add(scenes[key], self._noise[number % 97 :][: SIZE[1]]), timestamp_s=now_s)

    def settings(self):
        return {"width": SIZE[0], "height": SIZE[1]}

    def close(self):
        pass
