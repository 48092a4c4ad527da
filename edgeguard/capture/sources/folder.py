"""A folder of images: watched for new ones, or played in a loop."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeguard.camera import Camera, CameraRequest, Frame
from edgeguard.capture.sources.pacing import DEFAULT_FPS, Pacer

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_MAX_IMAGES = 200_000
_MAX_IMAGE_BYTES = 512 * 2**20
_SCAN_EVERY_S = 0.05
# A file that cannot be decoded may be one that its writer has paused on.
_UNFINISHED_FOR_S = 2.0

_Version = tuple[int, int, int]  # inode, size, time of change

# By folder. It outlives the camera, so that a share which drops out for a moment is not inspected twice.
_done: dict[Path, dict[str, _Version]] = {}


def read_image(path: Path) -> NDArray[Any] | None:
    with suppress(OSError, cv2.error):
        if path.stat().st_size <= _MAX_IMAGE_BYTES and not _is_cut_jpeg(data := path.read_bytes()):
            return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    return None


def _is_cut_jpeg(data: bytes) -> bool:
    """OpenCV 4 decodes half a JPEG without complaint, and makes up the rest."""
    if not data.startswith(b"\xff\xd8"):
        return False
    at = 2
    # Past the headers, since a thumbnail in them has an end marker of its own.
    while data[at : at + 1] == b"\xff" and data[at + 1 : at + 2] not in (b"\xda", b"\xff"):
        at += 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return data.rfind(b"\xff\xd9", at) < 0


def list_images(folder: Path) -> dict[str, _Version]:
    images = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".") and entry.is_file():
                with suppress(FileNotFoundError):
                    stat = entry.stat()
                    images[name] = (stat.st_ino, stat.st_size, stat.st_mtime_ns)
            if len(images) > _MAX_IMAGES:
                raise OSError(f"it holds more than {_MAX_IMAGES} images; move old ones away")
    return images


def natural_order(name: str) -> list[str]:
    """So that 2.png comes before 10.png."""
    return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


class FolderCamera(Camera):
    is_recording = True

    def __init__(self, request: CameraRequest) -> None:
        self._folder = Path(request.source)
        self.can_wait = not request.loop
        fps = request.fps or (DEFAULT_FPS if request.loop else None)
        self._pacer = Pacer(fps) if fps else None

    def frames(self) -> Iterator[Frame]:
        for frame in self._watched() if self.can_wait else self._looped():
            if self._pacer is not None:
                self._pacer.wait()
            yield frame

    def _looped(self) -> Iterator[Frame]:
        while names := sorted(list_images(self._folder), key=natural_order):
            for name in names:
                yield Frame(read_image(self._folder / name), name=name)
        raise OSError("it holds no images")

    def _watched(self) -> Iterator[Frame]:
        changed_s: dict[tuple[str, _Version], float] = {}
        while True:
            scanned_s = time.monotonic()
            images = list_images(self._folder)
            rest_s = max(_SCAN_EVERY_S, 10 * (time.monotonic() - scanned_s))  # a full folder is scanned less
            known = _done.get(self._folder, {})
            done = _done[self._folder] = {name: known[name] for name in known.keys() & images.keys()}
            new = [image for image in images.items() if done.get(image[0]) != image[1]]
            changed_s = {image: changed_s.get(image, scanned_s) for image in new}
            for name, version in sorted(new, key=lambda image: natural_order(image[0])):
                unchanged_s = scanned_s - changed_s[name, version]
                if unchanged_s == 0:  # it may still be growing
                    continue
                picture = read_image(self._folder / name)
                if picture is not None or unchanged_s > _UNFINISHED_FOR_S:
                    done[name] = version
                    yield Frame(picture, name=name)
            time.sleep(rest_s)
