"""Gathers thumbnails of a camera's sound pictures: from files, from the camera, or through the service."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from edgeguard.capture.image_names import fits, list_images
from edgeguard.config.camera import CameraConfig
from edgeguard.ipc.child import SilentError, Subprocess
from edgeguard.ipc.picture_check_messages import CollectPictures, Thumbnail
from edgeguard.modelspec import Region
from edgeguard.picture_check.measuring import Picture
from edgeguard.picture_check.reference import LIVE_PICTURES, unpack
from edgeguard.picture_check.taking import file_thumbnails, sample_thumbnails

FEWEST_LIVE_PICTURES = 8
_MOST_FILES = 200
_LATEST_FILES = 1000
_USUAL_WATCH_S = 3.0
_SLOW_CAMERA_S = 15.0
_POLL_S = 0.2

# Sends `collect_pictures` for one camera to the running service, with `for_s`.
Collect = Callable[[float], dict[str, Any]]


def region_of(camera: CameraConfig) -> Region:
    return camera.region or (0, 0, camera.width, camera.height)


def from_files(camera: CameraConfig, paths: Sequence[Path]) -> list[Picture]:
    return file_thumbnails(
        paths, (camera.width, camera.height), region_of(camera), camera.bit_depth, _MOST_FILES
    )


def without_a_part(camera: CameraConfig) -> list[Picture]:
    if camera.samples is None:
        return []
    size = (camera.width, camera.height)
    return sample_thumbnails(camera.samples, size, region_of(camera), camera.bit_depth, "empty", _MOST_FILES)


def from_folder(camera: CameraConfig) -> list[Picture]:
    """A watched folder is only read, so its images still get their results."""
    folder = Path(camera.source)
    with suppress(OSError):
        names = list_images(folder, subfolders=camera.subfolders)
        names = [name for name in names if fits(name, camera.files)][-_LATEST_FILES:]
        return from_files(camera, [folder / name for name in names])
    return []


def from_camera(name: str, camera: CameraConfig, watch_s: float | None) -> list[Picture]:
    def arrivals(child: Subprocess) -> Iterator[Thumbnail | None]:
        order = CollectPictures(region_of(camera), watch_s or _USUAL_WATCH_S)
        with suppress(SilentError):
            opening_s = _USUAL_WATCH_S if camera.triggered else _SLOW_CAMERA_S
            yield child.ask((camera.request(name), camera.bit_depth, order), max(opening_s, watch_s or 0))
            while True:
                yield child.listen(watch_s or _USUAL_WATCH_S)

    with closing(Subprocess("edgeguard.picture_check.collecting")) as child:
        return _enough(arrivals(child), camera, watch_s)


def from_service(collect: Collect, camera: CameraConfig, watch_s: float | None) -> list[Picture] | None:
    """None if the service uses another region."""

    def arrivals() -> Iterator[Thumbnail | None]:
        while True:
            time.sleep(_POLL_S)
            yield from (Thumbnail(width, unpack(levels)) for width, levels in collect(0)["thumbnails"])
            yield None

    is_same_region = tuple(collect(watch_s or _USUAL_WATCH_S).get("region", ())) == region_of(camera)
    return _enough(arrivals(), camera, watch_s) if is_same_region else None


def _enough(
    arrivals: Iterator[Thumbnail | None], camera: CameraConfig, watch_s: float | None
) -> list[Picture]:
    """A slow camera gets more time. A triggered one does not, since no part need come."""
    began_s, greys = time.monotonic(), list[Picture]()
    for each in arrivals:
        if each is not None:
            greys.append(np.frombuffer(each.levels, np.uint8).reshape(-1, each.width))
        may_wait = len(greys) < FEWEST_LIVE_PICTURES and not camera.triggered
        limit_s = max(watch_s or 0, _SLOW_CAMERA_S) if may_wait else (watch_s or _USUAL_WATCH_S) + 2
        if len(greys) >= LIVE_PICTURES or time.monotonic() - began_s > limit_s:
            break
    return greys
