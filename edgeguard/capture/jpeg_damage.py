"""Decodes a JPEG only if it is whole. Decoders make up what is missing, often silently. Pure."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import simplejpeg
from numpy.typing import NDArray

_START_OF_SCAN, _HUFFMAN_TABLES, _PROGRESSIVE_FRAME, _END_OF_IMAGE = 0xDA, 0xC4, 0xC2, 0xD9
# Restart markers, and a 0xFF that is followed by zero, belong to the picture's data.
_MARKER = re.compile(rb"\xff([^\xff\0\xd0-\xd7])")
_MAX_SEGMENTS = 10_000
_MAX_PADDINGS = 3
_ZERO_RUN = bytes(64)
_UNUSED_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_DAMAGE = re.compile(r"Corrupt JPEG data|Premature end|Inconsistent progression")


class _Segment(NamedTuple):
    kind: int
    content: bytes
    # What lies between this segment and the next. After the header of a scan, that is the picture's data.
    after: slice


def decode_whole(data: bytes, *, is_padded: bool = False) -> NDArray[Any] | None:
    """BGR or mono, or None if it is damaged. Raises `ValueError` if it cannot be decoded at all.

    `is_padded` allows spare bytes of any kind at the end, which many USB cameras put in every frame.
    Before a restart marker, such bytes are what a lost packet leaves.
    """
    picture, complaint = _decode(data)
    for _ in range(_MAX_PADDINGS):
        if (tidied := _without_padding(data, complaint)) is None:
            break
        picture, complaint = _decode(data := tidied)
    unused = _UNUSED_BYTES.search(complaint)
    if is_damaged(data, "" if is_padded and unused and unused[2] == "d9" else complaint):
        return None
    return _decode(data, strict=False)[0] if picture is None else picture


def _decode(data: bytes, *, strict: bool = True) -> tuple[NDArray[Any] | None, str]:
    """The picture, or else libjpeg's first complaint."""
    try:
        if simplejpeg.decode_jpeg_header(data, strict=strict)[2] == "Gray":
            return simplejpeg.decode_jpeg(data, "GRAY", strict=strict)[:, :, 0], ""
        return simplejpeg.decode_jpeg(data, "BGR", strict=strict), ""
    except ValueError as error:
        if not strict:
            raise
        return None, str(error)


def _without_padding(data: bytes, complaints: str) -> bytes | None:
    """The file less the harmless spare bytes that libjpeg complained of, or None if there are none.

    libjpeg stops at its first complaint, so the file must be decoded again to hear the next.
    """
    if (unused := _UNUSED_BYTES.search(complaints)) is None:
        return None
    count, marker, segments = int(unused[1]), int(unused[2], 16), list(_segments(data))
    for segment in segments:
        if segment.kind == _START_OF_SCAN:
            break
        if data[segment.after].strip(b"\xff"):
            return data[: segment.after.start] + data[segment.after.stop :]
    # Some cameras pad the picture's data with zeros. In a progressive file they may stand for lost scans.
    if marker != _END_OF_IMAGE or any(each.kind == _PROGRESSIVE_FRAME for each in segments):
        return None
    end = segments[-1].after.start - 2
    return data[: end - count] + data[end:] if data.endswith(bytes(count), 0, end) else None


def is_damaged(data: bytes, complaints: str) -> bool:
    """`complaints` is what libjpeg said while it decoded `data`."""
    segments = list(_segments(data))
    if _DAMAGE.search(complaints) or not segments or segments[-1].kind != _END_OF_IMAGE:
        return True
    return any(
        _ZERO_RUN in data[each.after] and not _may_hold_zeros(each, segments)
        for each in segments
        if each.kind == _START_OF_SCAN
    )


def _segments(data: bytes) -> Iterator[_Segment]:
    found = _MARKER.search(data, 2)
    for _ in range(_MAX_SEGMENTS):
        if found is None:
            return
        kind, start = found[1][0], found.end()
        if kind == _END_OF_IMAGE:
            yield _Segment(kind, b"", slice(start, start))
            return
        end = start + int.from_bytes(data[start : start + 2], "big")
        found = _MARKER.search(data, end)
        yield _Segment(kind, data[start + 2 : end], slice(end, found.start() if found else len(data)))


def _may_hold_zeros(scan: _Segment, segments: list[_Segment]) -> bool:
    """A long run of zeros is a hole in the file, unless it is how this file stores a plain area."""
    if any(each.kind == _PROGRESSIVE_FRAME for each in segments):
        return scan.content[-3:-2] == b"\0"  # Only the scans of the blocks' mean levels can.
    for tables in (each.content for each in segments if each.kind == _HUFFMAN_TABLES):
        at = 0
        while len(tables) > at + 17:
            # A table is its class, 16 counts and its symbols. Zero bits stand for the first symbol,
            # and in a table of class 1 the symbol 0 means that a block has no more detail.
            if tables[at] >> 4 == 1 and tables[at + 17] != 0:
                return False
            at += 17 + sum(tables[at + 1 : at + 17])
    # A file with no tables uses the standard ones, in which zeros are never plain.
    return any(each.kind == _HUFFMAN_TABLES for each in segments)
