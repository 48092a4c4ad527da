"""The frames of an image, a folder or a video, once each and as fast as they are asked for."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import av

from edgeguard.camera import CameraRequest, Frame
from edgeguard.capture.sources.folder import IMAGE_SUFFIXES, list_images, natural_order, read_image
from edgeguard.capture.sources.stream import StreamCamera
from edgeguard.errors import UserError
from edgeguard.redaction import redact


def recorded_frames(path: Path) -> Iterator[Frame]:
    try:
        path.stat()
        if path.is_dir():
            if not (names := sorted(list_images(path), key=natural_order)):
                raise ValueError("it holds no images")
            yield from (Frame(read_image(path / name), name=redact(name)) for name in names)
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            if (image := read_image(path)) is None:
                raise ValueError("it is not a whole image")
            yield Frame(image, name=redact(path.name))
        else:
            request = CameraRequest(path.name, os.fspath(path.absolute()), width=0, height=0)
            with closing(StreamCamera(request, paced=False)) as video:
                yield from video.frames()
    except (OSError, ValueError, av.FFmpegError) as error:
        raise UserError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
