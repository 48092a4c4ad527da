"""Reads the settings of a camera that is not running, in a child process so that it cannot hang."""

import math
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from edgeguard.camera import CameraRequest
from edgeguard.capture.image_names import list_images
from edgeguard.capture.pins import pinnable, tidy
from edgeguard.capture.rate import RateMeter
from edgeguard.capture.sources import cause_of, is_folder, open_camera
from edgeguard.errors import UserError
from edgeguard.ipc.camera_messages import CameraTrouble
from edgeguard.ipc.child import CrashedError, SilentError, Subprocess
from edgeguard.ipc.parent import Parent
from edgeguard.text.redaction import redact, remember_secrets, secrets_in
from edgeguard.text.units import format_duration

_FRAMES_TO_SETTLE, _COST_OVER_S = 5, 2.0
_ADD_AN_IMAGE = "Pass one part under the camera, or copy one of its images there"


class _Found(NamedTuple):
    settings: dict[str, Any]


class _EmptyFolder(NamedTuple):
    has_images_in_subfolders: bool


class NoFrameError(UserError):
    """The camera has not failed, but it has given no frame."""


class EmptyFolderError(NoFrameError):
    def __init__(self, camera: str, *, has_images_in_subfolders: bool) -> None:
        first_step = "Set subfolders = true" if has_images_in_subfolders else _ADD_AN_IMAGE
        self.fix = f"{first_step}, and try again."
        super().__init__(f"the folder of camera {camera} holds no images. {self.fix.rstrip('.')}")


def probe(request: CameraRequest, timeout_s: float) -> dict[str, Any]:
    """What `edgeguard pin` should record. A rate that cannot be measured in time is left out."""
    return _ask(request, timeout_s, for_cost=False)


def measure_cost(request: CameraRequest, timeout_s: float) -> dict[str, Any]:
    """The rate, and the CPU time that it takes to read a frame and copy it."""
    return _ask(request, timeout_s, for_cost=True)


def _ask(request: CameraRequest, timeout_s: float, *, for_cost: bool) -> dict[str, Any]:
    remember_secrets(secrets_in(request.source))
    with closing(Subprocess(__name__)) as child:
        child.send((request, for_cost))
        return _listen(child, request.name, timeout_s)


def _listen(child: Subprocess, name: str, timeout_s: float) -> dict[str, Any]:
    deadline_s = time.monotonic() + timeout_s
    best, cause = None, None
    try:
        while True:
            message = child.listen(deadline_s - time.monotonic())
            if isinstance(message, _Found):
                best = message.settings
            elif isinstance(message, _EmptyFolder):
                raise EmptyFolderError(name, has_images_in_subfolders=message.has_images_in_subfolders)
            elif isinstance(message, CameraTrouble):
                cause = message.detail
                break
    except SilentError as error:
        cause = str(error) if isinstance(error, CrashedError) else None
    if best is None and cause is None:
        raise NoFrameError(f"camera {name} cannot be read: it sent no frame in {format_duration(timeout_s)}")
    if best is None:
        raise UserError(redact(f"camera {name} cannot be read: {cause}"))
    return best


def _findings(request: CameraRequest) -> Iterator[dict[str, Any]]:
    """Each is better than the last."""
    from edgeguard.capture.fitting import size_of  # numpy, which the parent does without

    with closing(open_camera(request)) as camera:
        asked_fps, size, meter = request.fps, None, RateMeter()
        if request.triggered:  # no part need come, so its own word has to do
            claimed = {key: value for key, value in tidy(camera.settings()).items() if key != "fps"}
            if "width" in claimed and "height" in claimed:
                yield claimed
                return
        if request.software_trigger:
            camera.trigger()
        for frame in camera.frames():
            if frame is None or (seen := size_of(frame.image)) is None:
                continue
            if seen != size:
                _require_known_depth(frame.image, request)
                size, settings = seen, tidy(camera.settings())
                yield pinnable(settings, size, None, asked_fps)
            if request.triggered or camera.can_wait or camera.is_recording:
                return
            if rate := meter.frame(time.monotonic()):
                if rate.at_most_fps < math.inf:
                    yield pinnable(settings, seen, rate.fps, asked_fps)
                return


def _cost(request: CameraRequest) -> Iterator[dict[str, Any]]:
    with closing(open_camera(request)) as camera:
        images = (frame.image for frame in camera.frames() if frame and frame.image is not None)
        began_s, cpu_s, frames = time.monotonic(), 0.0, -_FRAMES_TO_SETTLE
        for image in images:
            for plane in getattr(image, "planes", [image]):
                plane.copy()
            if (frames := frames + 1) <= 0:
                began_s, cpu_s = time.monotonic(), time.process_time()
            elif (took_s := time.monotonic() - began_s) >= _COST_OVER_S:
                cpu_ms = (time.process_time() - cpu_s) * 1000
                yield {"fps": round(frames / took_s, 1), "cpu_ms_a_frame": round(cpu_ms / frames, 2)}
                return


def _look_in_folder(folder: Path, request: CameraRequest) -> _Found | _EmptyFolder | CameraTrouble:
    from edgeguard.capture.fitting import size_of
    from edgeguard.capture.sources.folder import picture_or_none

    if not (names := list_images(folder, subfolders=request.subfolders)):
        return _EmptyFolder(bool(list_images(folder, subfolders=True)))
    # The last image of a watched folder is the likeliest to show how the camera is set now.
    for name in names if request.loop else reversed(names):
        if size := size_of(image := picture_or_none(folder / name, (request.width, request.height))):
            _require_known_depth(image, request)
            return _Found(pinnable({}, size, None, request.fps))
    return CameraTrouble("ended", "none of its images can be read")


def _require_known_depth(image: Any, request: CameraRequest) -> None:
    from edgeguard.capture.fitting import depth_problem

    if problem := depth_problem(image, request.bit_depth):
        raise UserError(problem)


def serve() -> None:
    parent = Parent()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        request, for_cost = parent.receive()
        if is_folder(request.source):
            parent.send(_look_in_folder(Path(request.source), request))
            return
        for settings in (_cost if for_cost else _findings)(request):
            parent.send(_Found(settings))
        parent.send(CameraTrouble("ended", "it has no frame that can be read"))
    except Exception as error:
        parent.send(CameraTrouble("unreachable", cause_of(error)))


if __name__ == "__main__":
    from edgeguard.capture import probe as imported  # Its messages must not be of classes in `__main__`.

    imported.serve()
