"""Keeps bad pictures beside the reference, on a thread, so that a slow disk delays no frame."""

import queue
import threading
import time
from collections.abc import Callable
from pathlib import Path

import cv2

from edgeguard.picture_check.files import REFERENCE_NAME, picture_path
from edgeguard.picture_check.measuring import Picture, reference_picture, thumbnail
from edgeguard.picture_check.reference import Reference, unpack
from edgeguard.pixels import RawPicture
from edgeguard.rate_limit import RateLimit

_KEPT_PAIRS = 20
_KEPT_REFERENCES = 100
_LONGEST_SIDE_PIXELS = 1280


class PictureWriter:
    def __init__(self) -> None:
        self._jobs: queue.Queue[Callable[[], None]] = queue.Queue(3)
        self._rate = RateLimit(10, 60)
        threading.Thread(target=self._work, name="keep pictures", daemon=True).start()

    def keep_reference(self, folder: Path, reference: Reference) -> None:
        self._queue(lambda: _write(folder / REFERENCE_NAME, unpack(reference.jpeg)))

    def keep_sound(self, folder: Path, reference: Reference, picture: Picture | RawPicture) -> bool:
        """The reference's own picture is too small to show a blur. The first one that is kept stays."""
        path, copy = picture_path(folder, reference, "sound"), picture.copy()
        return self._queue(lambda: None if path.exists() else _write_large(path, copy))

    def keep_drift(
        self, folder: Path, reference: Reference, picture: Picture | RawPicture, now_s: float
    ) -> Path | None:
        """The file that will show it beside the reference. None if pictures come too fast to keep."""
        if not self._rate.take(now_s):
            return None
        seconds, share = divmod(time.time(), 1)
        path = (
            folder
            / f"drift-{time.strftime('%Y%m%dT%H%M%S', time.gmtime(seconds))}.{int(share * 1e3):03}Z.jpg"
        )
        copy = picture.copy()
        return path if self._queue(lambda: _write_drift(path, reference, copy)) else None

    def _queue(self, job: Callable[[], None]) -> bool:
        if has_room := not self._jobs.full():
            self._jobs.put(job)
        return has_room

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get()()
            except (OSError, cv2.error) as error:
                print(f"a picture was not kept: {error}")


def _write_large(path: Path, picture: Picture) -> None:
    if (scale := _LONGEST_SIDE_PIXELS / max(picture.shape)) < 1:
        picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    _write(path, _jpeg(picture))
    alike = path.parent.glob(f"{path.name.partition('-')[0]}-*.jpg")
    for old in sorted(alike, key=lambda each: each.stat().st_mtime)[:-_KEPT_REFERENCES]:
        old.unlink()


def _write_drift(path: Path, reference: Reference, picture: Picture) -> None:
    grey = thumbnail(picture, reference.region)
    _write_large(picture_path(path.parent, reference, "faulty"), picture)
    for old in sorted(path.parent.glob("drift-*.jpg"))[: 1 - _KEPT_PAIRS]:
        old.unlink()
    sound = reference_picture(reference)
    _write(path, _jpeg(grey if sound is None else cv2.hconcat([sound, grey])))


def _jpeg(picture: Picture) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def _write(path: Path, data: bytes) -> None:
    # Not with `parents`: a state folder that has gone is the supervisor's to notice.
    path.parent.parent.mkdir(exist_ok=True)
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(".draft")
    draft.write_bytes(data)
    draft.replace(path)
