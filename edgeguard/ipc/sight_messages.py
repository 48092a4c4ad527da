"""What the supervisor and a capture process say to each other about the picture's quality."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from edgeguard.capture.quality.reference import Cause, Reference
from edgeguard.modelspec import Region


class CheckPictures(NamedTuple):
    reference: Reference | None  # None checks nothing.
    rejects: bool
    folder: Path  # for the pictures that are kept


class CollectPictures(NamedTuple):
    """Send thumbnails for a new reference, spread over this time."""

    region: Region
    for_s: float


class Trouble(NamedTuple):
    cause: Cause
    found_by: Literal["frame", "window", "trend"]  # A trend is an early warning.
    since_s: float


class PictureSeen(NamedTuple):
    """Sent just before the frame that it is about: when `standing` changes, and once a second."""

    standing: Trouble | None
    figures: dict[str, dict[str, Any]]
    frames_checked: int
    kept: Path | None = None


class Thumbnail(NamedTuple):
    width: int
    levels: bytes


SightOrder = CheckPictures | CollectPictures
SightNews = PictureSeen | Thumbnail
