"""Tells a black, white or frozen picture from a dark, bright or still one. Pure."""

import zlib

import numpy as np
from numpy.typing import NDArray

from edgeguard.ipc.camera_messages import PictureFault, PictureLimits

# A capped lens still shows noise. In a recording, a very dark flat colour is more likely meant.
_BLACK_LEVEL = 12
_FLAT_RECORDED_BLACK_LEVEL = 2
# Compression and a sensor's own correction leave parts of a saturated picture a little under 255.
_WHITE_LEVEL, _CLIPPED_LEVEL = 250, 254
# An encoder goes on sharpening a repeated picture after each key frame, by less than this.
_MOTION_LEVELS = 32

Picture = NDArray[np.uint8]


class PictureCheck:
    def __init__(self, limits: PictureLimits) -> None:
        self._limits = limits
        self._stillness = _Stillness()
        self.source_is(recording=False, triggered=False)

    def source_is(self, *, recording: bool, triggered: bool) -> None:
        """A watched folder is a live camera's, and so no recording."""
        self._is_recording = recording
        self._frozen_after_s = None if recording or triggered else self._limits.frozen_after_s

    def fault(self, picture: Picture, now_s: float, *, predicted: bool = False) -> PictureFault | None:
        sample = picture[8::32, 8::32].copy()
        if blank := self._blankness(picture, sample):
            self._stillness = _Stillness()
            return blank if self._limits.check_black else None
        if self._frozen_after_s is None:
            return None
        if predicted:
            self._stillness.predicted_frame(picture)
        else:
            self._stillness.key_frame(picture, sample.tobytes(), now_s)
        return "frozen" if self._stillness.has_lasted(self._frozen_after_s, now_s) else None

    def _blankness(self, picture: Picture, sample: Picture) -> PictureFault | None:
        """The sample settles most frames. The others are searched whole, since one speck is a picture."""
        if sample.min() >= _WHITE_LEVEL and sample.max() >= _CLIPPED_LEVEL and picture.min() >= _WHITE_LEVEL:
            return "overexposed"
        stated_level = self._limits.black_level
        level = _BLACK_LEVEL if stated_level is None else stated_level
        if sample.max() > level or (brightest := picture.max()) > level:
            return None
        may_be_meant = self._is_recording and stated_level is None and brightest > _FLAT_RECORDED_BLACK_LEVEL
        return None if may_be_meant and (picture == picture[0, 0]).all() else "black"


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
