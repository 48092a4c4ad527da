"""Tells a black or frozen picture from a dark or still one. Pure; the caller gives the time."""

import math
import zlib

import numpy as np
from numpy.typing import NDArray

from edgeguard.ipc.camera_messages import PictureFault, PictureLimits

# A capped lens still shows noise. In a recording, a very dark flat colour is more likely meant.
_LIVE_BLACK_LEVEL = 12
_RECORDED_BLACK_LEVEL = 2
# Parts may come minutes apart, so time alone would make two dark ones a fault.
_FEWEST_BLACK_FRAMES = 8
# An encoder goes on sharpening a repeated picture after each key frame, by less than this.
_MOTION_LEVELS = 32

Picture = NDArray[np.uint8]


class PictureCheck:
    def __init__(self, limits: PictureLimits, *, was_black: bool = False) -> None:
        self._limits = limits
        # A camera that is reopened in the dark has not come back.
        self._black_since_s = -math.inf if was_black else None
        self._black_frames = _FEWEST_BLACK_FRAMES * was_black
        self._stillness = _Stillness()
        self.source_is(recording=False, triggered=False)

    def source_is(self, *, recording: bool, triggered: bool) -> None:
        usual_level = _RECORDED_BLACK_LEVEL if recording else _LIVE_BLACK_LEVEL
        self._black_level = usual_level if self._limits.black_level is None else self._limits.black_level
        self._frozen_after_s = None if recording or triggered else self._limits.frozen_after_s

    def fault(self, picture: Picture, now_s: float, *, predicted: bool = False) -> PictureFault | None:
        sample = picture[8::32, 8::32].copy()
        # The sample settles most frames. A dark one is searched whole, for a single bright speck.
        if sample.max() <= self._black_level and picture.max() <= self._black_level:
            return "black" if self._stays_black(now_s) else None
        self._black_since_s, self._black_frames = None, 0
        if self._frozen_after_s is None:
            return None
        if predicted:
            self._stillness.predicted_frame(picture)
        else:
            self._stillness.key_frame(picture, sample.tobytes(), now_s)
        return "frozen" if self._stillness.has_lasted(self._frozen_after_s, now_s) else None

    def _stays_black(self, now_s: float) -> bool:
        self._stillness = _Stillness()
        self._black_frames += 1
        if self._black_since_s is None:
            self._black_since_s = now_s
        after_s = self._limits.black_after_s
        enough_frames = self._black_frames >= _FEWEST_BLACK_FRAMES
        return after_s is not None and enough_frames and now_s - self._black_since_s >= after_s


class _Stillness:
    """An encoder erases sensor noise between key frames, but not in them: live key frames always differ."""

    def __init__(self) -> None:
        self._sample = b""
        self._checksum: int | None = None
        self._since_s = 0.0
        self._repeats = 0
        self._is_compressed = False
        self._key_grid: NDArray[np.int16] | None = None
        self._moved = False

    def has_lasted(self, duration_s: float, now_s: float) -> bool:
        return self._repeats > 0 and not self._moved and now_s - self._since_s >= duration_s

    def key_frame(self, picture: Picture, sample: bytes, now_s: float) -> None:
        # Key frames are rare in a compressed stream. Elsewhere the checksum waits for a suspicion.
        needs_checksum = self._is_compressed or sample == self._sample or not self._sample
        checksum = zlib.crc32(picture.data) if needs_checksum else None
        if checksum is not None and checksum == self._checksum and not self._moved:
            self._repeats += 1
        else:
            self._repeats, self._since_s = 0, now_s
        self._sample, self._checksum, self._moved = sample, checksum, False
        self._key_grid = _grid(picture) if needs_checksum else None
        self._is_compressed = False

    def predicted_frame(self, picture: Picture) -> None:
        """Parts may pass between two key frames that are alike, as when a short clip is served in a loop."""
        self._is_compressed = True
        if not self._moved and self._key_grid is not None:
            change = _grid(picture)
            change -= self._key_grid
            self._moved = bool(np.abs(change, out=change).max() > _MOTION_LEVELS)


def _grid(picture: Picture) -> NDArray[np.int16]:
    """Every eighth row: whole rows are much quicker to read than scattered pixels."""
    return picture[::8].astype(np.int16)
