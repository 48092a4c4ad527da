"""What OpenCV cannot tell of a V4L2 device, by the ioctls of linux/videodev2.h."""

import ctypes
import errno
import fcntl
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from ctypes import c_char, c_int64, c_long, c_uint32, c_void_p
from pathlib import Path
from typing import Any


class _Format(ctypes.Structure):  # v4l2_format, whose union is aligned as a pointer
    _fields_ = (
        ("type", c_uint32),
        ("alignment", c_void_p * 0),
        ("width", c_uint32),
        ("height", c_uint32),
        ("fourcc", c_char * 4),
        ("unused", c_uint32 * 47),
    )


class _Rate(ctypes.Structure):  # v4l2_streamparm
    _fields_ = (
        ("type", c_uint32),
        ("abilities", c_uint32 * 2),
        ("seconds", c_uint32),
        ("frames", c_uint32),
        ("unused", c_uint32 * 46),
    )


class _Query(ctypes.Structure):  # v4l2_query_ext_ctrl
    _fields_ = (
        ("id", c_uint32),
        ("type", c_uint32),
        ("name", c_char * 32),
        ("limits", c_int64 * 4),
        ("flags", c_uint32),
        ("unused", c_uint32 * 39),
    )


class _Value(ctypes.Structure):  # v4l2_ext_control. A 32-bit value is the low half, on ARM as on x86.
    _layout_, _pack_ = "ms", 1
    _fields_ = (("id", c_uint32), ("unused", c_uint32 * 2), ("value", c_int64))


class _Request(ctypes.Structure):  # v4l2_ext_controls
    _fields_ = (
        ("which", c_uint32),
        ("count", c_uint32),
        ("unused", c_uint32 * 3),
        ("controls", ctypes.POINTER(_Value)),
    )


class _Buffer(ctypes.Structure):  # v4l2_buffer
    _fields_ = (
        ("index", c_uint32),
        ("type", c_uint32),
        ("bytes_used", c_uint32),
        ("flags", c_uint32),
        ("field", c_uint32),
        ("timestamp", c_long * 2),
        ("timecode", c_uint32 * 4),
        ("sequence", c_uint32),
        ("memory", c_uint32),
        ("place", c_void_p),
        ("length", c_uint32),
        ("unused", c_uint32 * 2),
    )


def _read_write_ioctl(number: int, argument: type[ctypes.Structure]) -> int:
    return 3 << 30 | ctypes.sizeof(argument) << 16 | ord("V") << 8 | number


_GET_FORMAT, _GET_RATE = _read_write_ioctl(4, _Format), _read_write_ioctl(21, _Rate)
_VIDEO_CAPTURE = 1
_GET, _SET = _read_write_ioctl(71, _Request), _read_write_ioctl(72, _Request)
_QUERY = _read_write_ioctl(103, _Query)
_QUERY_BUFFER = _read_write_ioctl(9, _Buffer)
_MAX_BUFFERS = 32
_WITH_THE_DRIVER = 0x2 | 0x4  # Queued, or filled and not yet taken.
_NEXT = 0x8000_0000
_INTEGER, _BOOLEAN, _MENU, _INTEGER64, _INTEGER_MENU = 1, 2, 3, 5, 9
# Disabled, read-only, inactive (under automatic control), write-only, volatile, an array.
_NOT_A_SETTING = 0x001 | 0x004 | 0x010 | 0x040 | 0x080 | 0x100
_PICTURE_CLASSES = (0x98, 0x9A, 0x9E, 0x9F)  # user, camera, image source, image processing


class DropCounter:
    """A driver numbers every frame, also those that it drops. OpenCV does not pass the numbers on."""

    def __init__(self, fd: int) -> None:
        # Some drivers, such as uvcvideo, show their buffers only to the descriptor that streams.
        self._fds = _descriptors_of_same_device(fd)
        self._last_sequence: int | None = None

    def lost_before_held_buffer(self) -> int:
        """Ask while OpenCV holds a buffer. 0 if the driver does not tell."""
        sequence = next((each for each in map(_held_sequence, self._fds) if each is not None), None)
        last, self._last_sequence = self._last_sequence, sequence
        return 0 if sequence is None or last is None else max(0, sequence - last - 1)


def _descriptors_of_same_device(fd: int) -> list[int]:
    found = []
    for other in (int(link.name) for link in Path("/proc/self/fd").iterdir()):
        with suppress(OSError):  # The listing's own descriptor is closed by now.
            found += [other] if os.path.sameopenfile(fd, other) else []
    return sorted(found, key=lambda each: each == fd)


def _held_sequence(fd: int) -> int | None:
    with suppress(OSError):  # It has no more buffers.
        for index in range(_MAX_BUFFERS):
            fcntl.ioctl(fd, _QUERY_BUFFER, buffer := _Buffer(index, _VIDEO_CAPTURE))
            if not buffer.flags & _WITH_THE_DRIVER:
                return int(buffer.sequence)
    return None


def read_mode(fd: int) -> dict[str, Any]:
    """Its size, format and rate, as far as it tells them."""
    mode: dict[str, Any] = {}
    shape, rate = _Format(_VIDEO_CAPTURE), _Rate(_VIDEO_CAPTURE)
    with suppress(OSError, ZeroDivisionError):
        fcntl.ioctl(fd, _GET_FORMAT, shape)
        mode = {"width": shape.width, "height": shape.height}
        mode["pixel_format"] = shape.fourcc.decode("latin-1").strip()
        fcntl.ioctl(fd, _GET_RATE, rate)
        mode["fps"] = rate.frames / rate.seconds
    return mode


def read_controls(fd: int) -> dict[str, int]:
    values = {}
    for name, control in _settings(fd):
        with suppress(OSError):  # USB cameras list controls that they will not read
            values[name] = _exchange(fd, _GET, control)
    return values


def write_controls(fd: int, wanted: Mapping[str, Any]) -> None:
    # Twice, since exposure can be set only once automatic exposure is off.
    for is_last in (False, True):
        refused = []
        for name, control in _settings(fd):
            try:
                if name in wanted and _exchange(fd, _GET, control) != wanted[name]:
                    _exchange(fd, _SET, control, int(wanted[name]))
            except OSError as error:
                refused.append(f"{name} ({error.strerror})")
        if refused and is_last:
            raise OSError(", ".join(refused))


def _settings(fd: int) -> Iterator[tuple[str, _Query]]:
    """Named as `v4l2-ctl` names them."""
    last_id = 0
    while True:
        control = _Query(id=last_id | _NEXT)
        try:
            fcntl.ioctl(fd, _QUERY, control)
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.ENOTTY):  # no more, or none at all
                return
            raise
        last_id = control.id
        is_number = control.type in (_INTEGER, _BOOLEAN, _MENU, _INTEGER64, _INTEGER_MENU)
        if is_number and control.id >> 16 in _PICTURE_CLASSES and not control.flags & _NOT_A_SETTING:
            yield "_".join(re.findall("[a-z0-9]+", control.name.decode("latin-1").lower())), control


def _exchange(fd: int, ioctl: int, control: _Query, number: int = 0) -> int:
    value = _Value(id=control.id, value=number)
    fcntl.ioctl(fd, ioctl, _Request(count=1, controls=ctypes.pointer(value)))
    return int(value.value if control.type == _INTEGER64 else ctypes.c_int32(value.value).value)
