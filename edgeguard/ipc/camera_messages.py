"""What the supervisor and a camera's processes say to each other. Times are on the monotonic clock."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from edgeguard.camera import CameraRequest
from edgeguard.ipc.folder_messages import FolderOrder, ImageFile
from edgeguard.ipc.ring import Ring

PictureFault = Literal["black", "overexposed", "frozen"]


class PictureLimits(NamedTuple):
    """A time of None turns that check off."""

    black_after_s: float | None
    black_level: int | None
    frozen_after_s: float | None


class PrepareCamera(NamedTuple):
    """Import this source's libraries, while the model loads."""

    source: str


class OpenCamera(NamedTuple):
    request: CameraRequest
    ring: Ring
    free_slots: list[int]
    pins: dict[str, Any]
    refuse_off_pin: bool
    bit_depth: int
    picture_limits: PictureLimits
    was_black: bool
    folder: FolderOrder | None = None


class FreeSlot(NamedTuple):
    slot: int


class NewPins(NamedTuple):
    pins: dict[str, Any]


class RestorePins(NamedTuple):
    pass


class Reconnect(NamedTuple):
    pass


class CameraOpening(NamedTuple):
    pass


class CameraOpened(NamedTuple):
    can_wait: bool
    is_recording: bool


class Captured(NamedTuple):
    """A frame arrived. It is in `slot`, or else `missed` says why not."""

    captured_s: float
    slot: int | None
    missed: Literal["overload", "off_pin", "unreadable"] | PictureFault | None = None
    size: tuple[int, int] | None = None
    frame_id: int | None = None
    name: str | None = None
    brightness: float | None = None
    decode_ms: float | None = None
    lost_before: int = 0
    # For an image in a watched folder: when it was finished, which may be long before `captured_s`.
    arrived_s: float | None = None
    image_file: ImageFile | None = None


class SettingsSeen(NamedTuple):
    """What the camera says of itself, whenever that changes."""

    settings: dict[str, Any]


class RateSeen(NamedTuple):
    fps: float
    # The most that the camera can have sent, allowing for the time that we spent waiting for a CPU.
    at_most_fps: float


class CameraTrouble(NamedTuple):
    reason: Literal["unreachable", "ended"]
    detail: str


class KeepPicture(NamedTuple):
    path: Path
    folder_limit_bytes: int


class EncodePicture(NamedTuple):
    ring: Ring
    slot: int
    keep: KeepPicture | None
    as_snapshot: bool


class Encoded(NamedTuple):
    jpeg: bytes | None
    is_lost: bool  # it was to be kept, and could not be


class RunCommand(NamedTuple):
    command: list[str]
    timeout_s: float


class AskOnvif(NamedTuple):
    url: str
    profile: str | None
    source: str
    pins: dict[str, Any]
    timeout_s: float


class RestoreTried(NamedTuple):
    """Only the frames that follow say whether it worked."""

    outcome: Literal["accepted", "failed", "impossible"]
    detail: str
