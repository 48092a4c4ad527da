"""Tells a black, white or frozen picture from a dark, bright or still one. Pure."""

import zlib
from collections import deque

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeguard.ipc.camera_messages import PictureFault, PictureLimits
from edgeguard.pixels import Picture, RawPicture

# A capped lens still shows noise. In a recording, a very dark flat colour is more likely meant.
_BLACK_LEVEL = 12
_FLAT_RECORDED_BLACK_LEVEL = 2
# Compression and a sensor's own correction leave parts of a saturated picture a little under 255.
_WHITE_LEVEL, _CLIPPED_LEVEL = 250, 254
# An encoder goes on sharpening a repeated picture after each key frame, by less than this.
_MOTION_LEVELS = 32
# A prime, so that the columns do not line up with the picture's.
_SUM_COLUMNS = 1021
# More than any driver has buffers, which it may hand out again and again without filling them.
_REMEMBERED_PICTURES = 128

Levels = NDArray[np.uint8]


class SignalCheck:
    def __init__(self, limits: PictureLimits) -> None:
        self._limits = limits
        self._stillness = _Stillness()
        self.fingerprint = limits.fingerprint
        self._earlier: deque[int | None] = deque(maxlen=_REMEMBERED_PICTURES)
        # The picture has been frozen for so long that the camera counts as lost.
        self.is_stuck = False
        self.source_is(recording=False, may_repeat=False)

    def source_is(
        self, *, recording: bool, may_repeat: bool, is_video: bool = False, sees_parts: bool = False
    ) -> None:
        """A watched folder is a live camera's, and so no recording. `is_video` means H.264 or the like."""
        self._is_recording, self._is_video, self._sees_parts = recording, is_video, sees_parts
        self._frozen_after_s = None if recording or may_repeat else self._limits.frozen_after_s

    def fault(self, whole: Picture, now_s: float, *, predicted: bool = False) -> PictureFault | None:
        if isinstance(whole, RawPicture):
            picture, sample = whole.levels, whole.sample(32)
        else:
            picture, sample = whole, whole[8::32, 8::32].copy()
        self.is_stuck = False
        if blank := self._blankness(whole, sample):
            self._stillness = _Stillness()
            return blank if self._limits.check_black else None
        if self._frozen_after_s is None:
            return None
        self._is_video |= predicted
        if predicted:
            self._stillness.predicted_frame(picture)
        else:
            before, self.fingerprint = self.fingerprint, _fingerprint(picture, sample)
            repeats = self.fingerprint == before or self.fingerprint in self._earlier
            # No part may pass on an earlier part's picture, however many have come between.
            if self._sees_parts and not self._is_video and self.fingerprint != before:
                self._earlier.append(before)
            self._stillness.key_frame(picture, now_s, repeats=repeats, is_video=self._is_video)
        self.is_stuck = self._stillness.has_lasted(self._frozen_after_s, now_s)
        # A sensor's noise makes each picture differ. Only an encoder can take that away.
        return "frozen" if self.is_stuck or (self._stillness.repeats and not self._is_video) else None

    def _blankness(self, whole: Picture, sample: Levels) -> PictureFault | None:
        """The sample settles most frames. The others are searched whole, since one speck is a picture."""
        stated_level = self._limits.black_level
        level = _BLACK_LEVEL if stated_level is None else stated_level
        highest = sample.max(initial=0)
        may_be_white = highest >= _CLIPPED_LEVEL and sample.min() >= _WHITE_LEVEL
        if highest > level and not may_be_white:
            return None
        picture = np.asarray(whole)
        if may_be_white and picture.min() >= _WHITE_LEVEL:
            return "overexposed"
        if (brightest := picture.max()) > level:
            return None
        may_be_meant = self._is_recording and stated_level is None and brightest > _FLAT_RECORDED_BLACK_LEVEL
        return None if may_be_meant and (picture == picture[0, 0]).all() else "black"


def _fingerprint(picture: Levels, sample: Levels) -> int:
    """Every byte counts. Sums are several times quicker than a checksum of the whole picture."""
    data, row_bytes = picture.reshape(-1), 8 * _SUM_COLUMNS
    whole = len(data) - len(data) % row_bytes
    sums = data[:whole].view(np.uint64).reshape(-1, _SUM_COLUMNS).sum(axis=0)
    return zlib.crc32(sums.tobytes() + data[whole:].tobytes() + sample.tobytes())


class _Stillness:
    """An encoder erases sensor noise between key frames, but not in them: live key frames always differ."""

    def __init__(self) -> None:
        self.repeats = 0
        self._since_s: float | None = None
        self._key_grid: Levels | None = None
        self._moved = False

    def has_lasted(self, duration_s: float, now_s: float) -> bool:
        return self.repeats > 0 and not self._moved and now_s - (self._since_s or 0.0) >= duration_s

    def key_frame(self, picture: Levels, now_s: float, *, repeats: bool, is_video: bool) -> None:
        self.repeats = self.repeats + 1 if repeats and not self._moved else 0
        # The first key frame comes before anything shows that the source is a video.
        needs_grid = is_video or self._since_s is None
        if not self.repeats or self._since_s is None:
            self._since_s = now_s
        self._key_grid, self._moved = _grid(picture) if needs_grid else None, False

    def predicted_frame(self, picture: Levels) -> None:
        """Parts may pass between two key frames that are alike, as when a short clip is served in a loop."""
        if not self._moved and self._key_grid is not None:
            rows = picture[::8]  # A source may change its format, which is a change too.
            is_alike = rows.shape == self._key_grid.shape
            self._moved = not is_alike or cv2.norm(rows, self._key_grid, cv2.NORM_INF) > _MOTION_LEVELS


def _grid(picture: Levels) -> Levels:
    """Every eighth row: whole rows are much quicker to read than scattered pixels."""
    return picture[::8].copy()
