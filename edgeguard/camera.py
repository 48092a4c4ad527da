"""The camera interface, for plug-ins and the built-in sources alike. Public.

`source = "plugin:module:open"` calls `open(request)` in the camera's own process. It returns a `Camera`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["Camera", "CameraRequest", "Frame"]


@dataclass(frozen=True)
class CameraRequest:
    """One camera's table in the config."""

    name: str
    source: str
    width: int
    height: int
    fps: float | None = None
    loop: bool = False
    triggered: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Frame:
    """A picture at the size the camera really sent.

    `image` is BGR, BGRA or mono, `uint8` or `uint16`. It is copied before the next frame is asked for,
    so its buffer may be reused. None stands for a frame that arrived but cannot be read.
    `frame_id` is the camera's own counter, if it has one: ids that it skips are reported as missed.
    `name`, such as a file's name or a part's serial number, is echoed in the result as `frame_name`.
    """

    image: "NDArray[Any] | None"
    frame_id: int | None = None
    name: str | None = None


class Camera(ABC):
    """An open camera. After any exception edgeguard closes it and opens a new one."""

    # True where frames keep, as files do: the next is asked for only when the last has its result.
    can_wait: bool = False

    @abstractmethod
    def frames(self) -> Iterator[Frame]:
        """Yield frames as they arrive. Returning means that the source has ended for good."""

    def settings(self) -> Mapping[str, Any]:
        """What the camera says of itself, such as `fps` or `exposure_us`, as JSON values."""
        return {}

    def restore(self, settings: Mapping[str, Any]) -> bool:
        """Put `width`, `height` and `fps` back, between two frames. False: this camera cannot."""
        return False

    def close(self) -> None:  # noqa: B027 - optional for cameras that hold nothing
        """Release the device."""
