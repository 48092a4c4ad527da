"""The process that turns frames in a ring into JPEGs: snapshots, and a folder of bounded size."""

import os
import shutil
from collections import deque
from functools import cache
from pathlib import Path

import cv2

from edgeguard.ipc.camera_messages import Encoded, EncodePicture, KeepPicture
from edgeguard.ipc.parent import Parent
from edgeguard.ipc.ring import Ring

_SNAPSHOT_SIDE_PIXELS = 1280
_SNAPSHOT_QUALITY = 80
_KEPT_QUALITY = 92
_MAX_FILES = 100_000
# Events and the ledger need the disk more.
_DISK_TO_SPARE_BYTES = 20_000_000


class Album:
    """The oldest pictures make room."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        found = sorted(
            (path.stat().st_mtime, path.stat().st_size, str(path)) for path in folder.glob("*.jpg")
        )
        self._files = deque((path, size_bytes) for _, size_bytes, path in found)
        self._size_bytes = sum(size_bytes for _, size_bytes in self._files)

    def add(self, keep: KeepPicture, jpeg: bytes) -> None:
        if len(jpeg) > keep.folder_limit_bytes:
            raise OSError("it is larger than keep_pictures")
        while self._size_bytes + len(jpeg) > keep.folder_limit_bytes or len(self._files) >= _MAX_FILES:
            path, size_bytes = self._files.popleft()
            self._size_bytes -= size_bytes
            Path(path).unlink(missing_ok=True)
        keep.path.parent.mkdir(exist_ok=True)
        if shutil.disk_usage(keep.path.parent).free < len(jpeg) + _DISK_TO_SPARE_BYTES:
            raise OSError("the disk is nearly full")
        draft = keep.path.with_name(".draft")
        draft.write_bytes(jpeg)
        draft.replace(keep.path)
        self._files.append((str(keep.path), len(jpeg)))
        self._size_bytes += len(jpeg)


_album_in = cache(Album)
_mapped = cache(Ring.map)


def _encode(order: EncodePicture) -> Encoded:
    picture, snapshot, is_lost = _mapped(order.ring, writable=False)[order.slot], None, False
    if order.keep is not None:
        try:
            jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _KEPT_QUALITY])[1].tobytes()
            _album_in(order.keep.path.parent).add(order.keep, jpeg)
        except OSError as error:
            print(f"{order.keep.path} was not kept: {error.strerror or error}")
            is_lost = True
    if order.as_snapshot:
        if (scale := _SNAPSHOT_SIDE_PIXELS / max(picture.shape)) < 1:
            picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        snapshot = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _SNAPSHOT_QUALITY])[1].tobytes()
    return Encoded(snapshot, is_lost)


def main() -> None:
    parent = Parent()
    os.nice(5)
    while True:
        parent.send(_encode(parent.receive()))


if __name__ == "__main__":
    main()
