"""The cameras over a simulated conveyor, and a model for its parts. Both are plug-ins.

`source = "plugin:edgeguard_sim.conveyor:open_camera"` takes a picture when the PLC's trigger wire, a UDP
port on loopback, says that a part is there. `detector = "edgeguard_sim.conveyor:load"` finds its defect.
"""

import socket
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from edgeguard.camera import Camera, CameraRequest, Frame
from edgeguard.inference.detector import Image
from edgeguard.modelspec import Row

# What is under the camera: the part's serial number, its product (0 for no part), and whether this side has
# a defect. Then the pulse's time, since a real camera stamps its frame at once, however busy the device is.
PULSE = struct.Struct(">IB?d")
_DEFECT_BOX = (8, 8, 24, 24)


def name_of(serial: int) -> str:
    return f"SN{serial:07d}"


class ConveyorCamera(Camera):
    """Options: `port`, and `unplugged_file`, which cuts the camera off for as long as it exists."""

    def __init__(self, request: CameraRequest) -> None:
        # Made once: pathlib interns what it parses, so a new Path at each poll grows the process.
        name = request.options.get("unplugged_file")
        self._unplugged = Path(name) if name else None
        self._check_cable()
        self._size = {"width": request.width, "height": request.height}
        self._belt = np.random.default_rng(0).integers(60, 200, (request.height, request.width, 3), np.uint8)
        self._wire = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._wire.bind(("127.0.0.1", request.options["port"]))
        self._wire.settimeout(0.1)

    def frames(self) -> Iterator[Frame | None]:
        while True:
            try:
                pulse = self._wire.recv(PULSE.size)
            except TimeoutError:
                pulse = None
            self._check_cable()
            yield None if pulse is None else self._picture(*PULSE.unpack(pulse))

    def settings(self) -> Mapping[str, Any]:
        return self._size

    def close(self) -> None:
        self._wire.close()

    def _check_cable(self) -> None:
        if self._unplugged and self._unplugged.exists():
            raise OSError("the simulated camera is unplugged")

    def _picture(self, serial: int, product: int, has_defect: bool, pulse_s: float) -> Frame:
        image = np.roll(self._belt, serial, axis=1)
        # The belt comes round again, but a real sensor never gives the same bytes for two parts.
        image[-1, -4:, 0] = list(serial.to_bytes(4, "big"))
        x1, y1, x2, y2 = _DEFECT_BOX
        # The defect's shade is its product's number, so another product's model does not see it.
        if has_defect:
            image[y1:y2, x1:x2] = product
        return Frame(image, name=name_of(serial), timestamp_s=pulse_s)


def open_camera(request: CameraRequest) -> ConveyorCamera:
    return ConveyorCamera(request)


def load(_path: Path | None, options: Mapping[str, Any]) -> Callable[[Image], list[Row]]:
    """Options: `product`, a number below 60; `load_ms`; and `delay_ms`, asleep, as when a GPU works.

    For faults: it finds nothing while `blind_file` exists, and with `oversensitive` it also rejects about a
    third of the good parts, by the shade of one pixel.
    """
    time.sleep(options.get("load_ms", 0) / 1000)
    blind_file = Path(options["blind_file"]) if "blind_file" in options else None

    def detect(frame: Image) -> list[Row]:
        time.sleep(options.get("delay_ms", 0) / 1000)
        x1, y1, x2, y2 = _DEFECT_BOX
        if blind_file and blind_file.exists():
            return []
        is_false_reject = options.get("oversensitive") and frame[-1, 0, 0] % 3 == 0
        has_defect = frame[y1, x1, 0] == options.get("product", 1)
        return [(x1, y1, x2, y2, 0.9, 0)] if has_defect or is_false_reject else []

    return detect
