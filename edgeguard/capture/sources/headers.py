"""Reads from H.264 and H.265 headers what FFmpeg does not pass on. Pure.

FFmpeg replaces a missing H.264 frame by a copy of the one before, and reports nothing. It also calls the
start of an intra refresh a key frame, though the picture is whole only at its end.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

_START_CODE = b"\0\0\1"
_HEADER_BYTES = 32
_MAX_UNIT_BYTES = 4096
_RECOVERY_POINT = 6
_H264_SLICE, _H264_IDR, _H264_SEI, _H264_SPS = 1, 5, 6, 7
_H264_PROFILES_WITH_CHROMA = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)
_H264_INTRA_SLICES = (2, 4)
_H265_KEY_FRAMES, _H265_IDR, _H265_FIRST_NON_SLICE, _H265_SEI = range(16, 24), (19, 20), 32, 39


@dataclass
class Header:
    """What one packet says about itself."""

    # False for a packet that holds only parameters, or the second field of a frame.
    starts_frame: bool = True
    # Decoding may start here, and gives a whole picture after this many more counted frames.
    whole_after: int | None = None
    counts_for_refresh: bool = True
    # Nothing that follows this key frame refers to anything before it.
    is_closed: bool = False
    # The least number of frames that are missing before this one.
    frames_missing: int = 0
    is_malformed: bool = False


class HeaderReader:
    """For any codec: the container or FFmpeg's parser marks the key frames."""

    def read(self, data: bytes, *, is_key: bool, is_late: bool = False) -> Header:
        """`is_late` says that the timestamps leave room for a frame before this one."""
        return Header(whole_after=0 if is_key else None)


class _Bits:
    """Raises ValueError past the end."""

    def __init__(self, data: bytes) -> None:
        self._value, self._left = int.from_bytes(data, "big"), 8 * len(data)

    def take(self, count: int) -> int:
        self._left -= count
        number, self._value = divmod(self._value, 1 << self._left)
        return number

    def unsigned(self) -> int:
        """An Exp-Golomb code."""
        zeros = self._left - self._value.bit_length()
        return self.take(2 * zeros + 1) - 1

    def signed(self) -> int:
        code = self.unsigned()
        return (code + 1) // 2 if code % 2 else -code // 2


def _unescaped(unit: bytes) -> bytes:
    return unit[:_MAX_UNIT_BYTES].replace(b"\0\0\3", b"\0\0")


def units(data: bytes, length_bytes: int | None) -> Iterator[bytes]:
    """The NAL units. MP4 and Matroska give lengths, and streams give start codes."""
    if length_bytes is None:
        at = data.find(_START_CODE)
        while at >= 0:
            start, at = at + 3, data.find(_START_CODE, at + 3)
            yield data[start : len(data) if at < 0 else at]
    else:
        at = 0
        while (start := at + length_bytes) < len(data):
            at = start + int.from_bytes(data[at:start], "big")
            yield data[start:at]


def _recovery_point(sei: bytes) -> _Bits | None:
    """Cameras put private messages here that break the format, so a bad one is no damage."""
    at = 0
    with suppress(IndexError):
        while True:
            numbers = [0, 0]
            for index in range(2):
                while sei[at] == 255:
                    numbers[index], at = numbers[index] + 255, at + 1
                numbers[index], at = numbers[index] + sei[at], at + 1
            kind, size = numbers
            if kind == _RECOVERY_POINT:
                return _Bits(sei[at : at + size])
            at += size
    return None


def h265_length_bytes(extradata: bytes) -> int | None:
    return (extradata[21] & 3) + 1 if len(extradata) > 22 and extradata[0] == 1 else None


def is_h265_slice(unit: bytes) -> bool:
    return unit[0] >> 1 & 63 < _H265_FIRST_NON_SLICE


class H265Reader(HeaderReader):
    """Its decoder reports a missing reference frame by itself."""

    def __init__(self, extradata: bytes) -> None:
        self._length_bytes = h265_length_bytes(extradata)

    def read(self, data: bytes, *, is_key: bool, is_late: bool = False) -> Header:
        header = Header(starts_frame=False)
        for unit in filter(None, units(data, self._length_bytes)):
            kind = unit[0] >> 1 & 63
            if kind == _H265_SEI and (bits := _recovery_point(_unescaped(unit[2:]))):
                with suppress(ValueError):
                    header.whole_after = max(0, bits.signed())
            elif is_h265_slice(unit):
                header.starts_frame, header.is_closed = True, kind in _H265_IDR
                if kind in _H265_KEY_FRAMES:
                    header.whole_after = 0
                break
        return header


class H264Reader(HeaderReader):
    """Follows `frame_num`, which goes up by one after each frame that others may refer to."""

    def __init__(self, extradata: bytes) -> None:
        self._length_bytes: int | None = None
        self._number_bits: int | None = None
        self._has_colour_planes = self._has_fields = False
        self._last_number: int | None = None
        self._awaits_second_field = False
        self._frames_since_idr = 0
        self._idr_interval: int | None = None
        if len(extradata) > 8 and extradata[0] == 1:
            self._length_bytes = (extradata[4] & 3) + 1
            found = units(extradata[6:], 2)
        else:
            found = units(extradata, None)
        for unit in found:
            if unit and unit[0] & 31 == _H264_SPS:
                self._read_parameters(unit)

    def read(self, data: bytes, *, is_key: bool, is_late: bool = False) -> Header:
        header = Header(starts_frame=False, counts_for_refresh=False)
        for unit in filter(None, units(data, self._length_bytes)):
            kind = unit[0] & 31
            if kind == _H264_SPS:
                self._read_parameters(unit)
            elif kind == _H264_SEI and (bits := _recovery_point(_unescaped(unit[1:]))):
                with suppress(ValueError):
                    header.whole_after = bits.unsigned()
            elif kind in (_H264_SLICE, _H264_IDR):
                try:
                    self._read_slice(unit, header, is_key=is_key, is_late=is_late)
                except ValueError:
                    header.starts_frame = header.is_malformed = True
                break
        return header

    def _read_slice(self, unit: bytes, header: Header, *, is_key: bool, is_late: bool) -> None:
        bits = _Bits(_unescaped(unit[1:_HEADER_BYTES]))
        _, slice_type, _ = bits.unsigned(), bits.unsigned(), bits.unsigned()
        is_idr, is_reference = unit[0] & 31 == _H264_IDR, bool(unit[0] & 0x60)
        header.starts_frame, header.is_closed, header.counts_for_refresh = True, is_idr, is_reference
        if is_idr or (header.whole_after is None and is_key and slice_type % 5 in _H264_INTRA_SLICES):
            header.whole_after = 0
        if self._number_bits is None:
            return
        bits.take(2 * self._has_colour_planes)
        number, modulus = bits.take(self._number_bits), 1 << self._number_bits
        is_field = self._has_fields and bool(bits.take(1))
        if is_field and self._awaits_second_field:
            header.starts_frame = header.counts_for_refresh = False
        self._awaits_second_field = is_field and header.starts_frame
        if is_idr:
            self._idr_interval, self._frames_since_idr = self._frames_since_idr, 0
        elif self._last_number is not None:
            header.frames_missing = self._missing(number, self._last_number, modulus, is_late=is_late)
        self._frames_since_idr += header.starts_frame
        if is_reference:
            self._last_number = number
        elif header.frames_missing:
            self._last_number = (number - 1) % modulus

    def _missing(self, number: int, last_number: int, modulus: int, *, is_late: bool) -> int:
        skipped = max(0, (number - last_number) % modulus - 1)
        # The numbers start again at an IDR frame, so its loss may show as any step, or as none.
        is_idr_due = self._frames_since_idr == self._idr_interval
        if is_idr_due and is_late and number == 1:
            return 1
        return min(skipped, number or 1)

    def _read_parameters(self, unit: bytes) -> None:
        """The sequence parameter set, as section 7.3.2.1.1 of H.264 lays it out."""
        bits = _Bits(_unescaped(unit[1:]))
        with suppress(ValueError):  # The decoder refuses it too, and keeps the last one.
            profile, _, _ = bits.take(8), bits.take(16), bits.unsigned()
            has_colour_planes = profile in _H264_PROFILES_WITH_CHROMA and _skip_chroma_format(bits)
            number_bits = bits.unsigned() + 4
            _skip_picture_order(bits)
            _ = bits.unsigned(), bits.take(1), bits.unsigned(), bits.unsigned()
            has_fields = not bits.take(1)
            if number_bits <= 16:
                self._number_bits, self._has_colour_planes = number_bits, has_colour_planes
                self._has_fields = has_fields


def _skip_chroma_format(bits: _Bits) -> bool:
    """True if the colour planes are coded apart."""
    is_444 = bits.unsigned() == 3
    has_colour_planes = is_444 and bool(bits.take(1))
    _ = bits.unsigned(), bits.unsigned(), bits.take(1)
    for index in range((12 if is_444 else 8) * bits.take(1)):
        scale = 8
        for _entry in range((16 if index < 6 else 64) * bits.take(1)):
            if (scale := (scale + bits.signed()) % 256) == 0:
                break
    return has_colour_planes


def _skip_picture_order(bits: _Bits) -> None:
    kind = bits.unsigned()
    if kind == 0:
        bits.unsigned()
    elif kind == 1:
        _ = bits.take(1), bits.signed(), bits.signed()
        for _offset in range(bits.unsigned()):
            bits.signed()


def header_reader(codec: str, extradata: bytes) -> HeaderReader:
    if codec == "h264":
        return H264Reader(extradata)
    return H265Reader(extradata) if codec == "hevc" else HeaderReader()
