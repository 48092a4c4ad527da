"""Reads an image file as the one picture that was stored in it, or says why it cannot be trusted."""

import io
import os
import re
import struct
import threading
import warnings
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, TiffImagePlugin

from edgeguard.capture import jpeg_damage

MAX_IMAGE_BYTES = 512 * 2**20
_MAX_PIXELS = 16_384**2
# A small file can unpack to gigabytes. Only a camera that is set up as large may give more than this.
_USUAL_MOST_PIXELS = 50_000_000
_MOST_BYTES_A_PIXEL = 8
_MAX_PAGES = 16
_MAX_COMPLAINT_BYTES = 4096
_EXIF_ORIENTATION = 274
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_NEW_SUBFILE_TYPE = 254
_LZW, _JPEG, _DEFLATE = 5, 7, (8, 32_946)
_NETPBM_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\n]*\n){1,999}(\d{1,9})" * 3 + rb"\s")
_NEXT_JPEG = re.compile(rb"\xff\xd9\0*(?=\xff\xd8\xff)")
# Pillow refuses twice its limit. Its default is below the largest picture that a config allows.
Image.MAX_IMAGE_PIXELS = _MAX_PIXELS // 2
_stderr_lock = threading.Lock()

Picture = NDArray[Any]


class UnreadableImageError(ValueError):
    """Its text says why, as in "it is cut short"."""


def read_image(path: Path, camera_size: tuple[int, int] = (0, 0)) -> Picture:
    """Upright, BGR or mono, 8 or 16 bits, without alpha. Raises `UnreadableImageError`, or `OSError`."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_IMAGE_BYTES:
            raise UnreadableImageError(f"it is larger than {MAX_IMAGE_BYTES // 2**20} MiB")
        return decode_image(file.read(MAX_IMAGE_BYTES), camera_size)


def decode_image(data: bytes, camera_size: tuple[int, int] = (0, 0)) -> Picture:
    most_pixels = min(_MAX_PIXELS, max(_USUAL_MOST_PIXELS, 2 * camera_size[0] * camera_size[1]))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of odd metadata, which is not used.
            picture = _decode_any(data, most_pixels)
    except UnreadableImageError:
        raise
    except Image.DecompressionBombError:
        raise UnreadableImageError("it has too many pixels") from None
    except MemoryError:
        raise UnreadableImageError("there is not enough memory for it") from None
    except Exception:  # Decoders raise errors of many kinds, and no file may hold up the rest of its folder.
        raise UnreadableImageError("it is not a whole image") from None
    if picture.dtype not in (np.uint8, np.uint16):
        raise UnreadableImageError(f"its pixels are {picture.dtype}, and not 8 or 16 bits without a sign")
    return picture


def _decode_any(data: bytes, most_pixels: int) -> Picture:
    if data.startswith(_TIFF_SIGNATURES):
        return _decode_tiff(data, most_pixels)
    if header := _NETPBM_HEADER.match(data):
        _check_pixels(most_pixels, int(header[2]), int(header[3]))
        return _decode_netpbm(data, header)
    if data.startswith(b"BM"):  # Pillow refuses some orders of the colours that OpenCV reads.
        has_old_header = data[14:18] == b"\x0c\0\0\0"
        _check_pixels(
            most_pixels, *map(abs, struct.unpack_from("<HH" if has_old_header else "<ii", data, 18))
        )
        return _decode(data)[0]
    with Image.open(io.BytesIO(data)) as described:  # This reads only the header.
        _check_pixels(most_pixels, *described.size)
        is_jpeg = data.startswith(b"\xff\xd8")
        if _has_second_jpeg(data, *described.size) if is_jpeg else getattr(described, "is_animated", False):
            raise UnreadableImageError("it holds more than one picture")
        if is_jpeg:
            return _decode_jpeg(data, described.getexif().get(_EXIF_ORIENTATION))
    return _decode(data)[0]


def _has_second_jpeg(data: bytes, width: int, height: int) -> bool:
    """As in MPO, or where files were joined. Smaller pictures are previews."""
    for found in islice(_NEXT_JPEG.finditer(data), _MAX_PAGES):
        with suppress(OSError), Image.open(io.BytesIO(data[found.end() :])) as further:
            if further.width * further.height >= width * height:
                return True
    return False


def _decode_jpeg(data: bytes, orientation: object) -> Picture:
    if (picture := jpeg_damage.decode_whole(data)) is None:
        raise UnreadableImageError("it is damaged or cut short")
    if orientation in (5, 6, 7, 8):
        picture = picture.swapaxes(0, 1)
    rows, columns = (-1 if orientation in each else 1 for each in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return np.ascontiguousarray(picture[::rows, ::columns])


def _decode(data: bytes) -> tuple[Picture, str]:
    """The picture, and what OpenCV printed, since it tells of a TIFF's damage in no other way."""
    with _stderr_lock:
        caught, original = os.memfd_create("decoder output"), os.dup(2)
        os.dup2(caught, 2)
        try:
            picture = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
            complaints = os.pread(caught, _MAX_COMPLAINT_BYTES, 0).decode(errors="replace")
        finally:
            os.dup2(original, 2)
            os.close(original)
            os.close(caught)
    if picture is None:
        raise UnreadableImageError("it is not a whole image")
    return picture, complaints


def _decode_tiff(data: bytes, most_pixels: int) -> Picture:
    first, *others = _tiff_pages(data)
    if not all(page.get(_NEW_SUBFILE_TYPE, 0) & 1 for page in others):  # That bit marks a preview.
        raise UnreadableImageError("it holds more than one picture")
    _check_pixels(
        most_pixels, first.get(TiffImagePlugin.IMAGEWIDTH, 0), first.get(TiffImagePlugin.IMAGELENGTH, 0)
    )
    _check_pixels(
        most_pixels, first.get(TiffImagePlugin.TILEWIDTH, 0), first.get(TiffImagePlugin.TILELENGTH, 0)
    )
    if _has_damaged_strip(data, first, _MOST_BYTES_A_PIXEL * most_pixels):
        raise UnreadableImageError("it is damaged or cut short")
    is_deep = max(first.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) > 8
    channels = first.get(TiffImagePlugin.SAMPLESPERPIXEL, 1)
    if channels in (2, 4) and not is_deep:
        # OpenCV would multiply the colours by the alpha, which many cameras leave at zero.
        with Image.open(io.BytesIO(data)) as image:
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))[:, :, ::-1].copy()
    if is_deep and channels > 1 and first.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2:
        raise UnreadableImageError("it keeps its 16-bit colours in separate planes, which cannot be read")
    picture, complaints = _decode(data)
    if "TIFF_Error" in complaints or "Corrupt JPEG" in complaints:
        raise UnreadableImageError("it is damaged or cut short")
    # OpenCV turns "zero is white" round for 8 bits only.
    return ~picture if is_deep and first.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0 else picture


def _has_damaged_strip(data: bytes, page: TiffImagePlugin.ImageFileDirectory_v2, most_bytes: int) -> bool:
    """libtiff stops before a strip's checksum, and OpenCV 4 hides what libtiff does notice."""
    starts = page.get(TiffImagePlugin.STRIPOFFSETS) or page.get(TiffImagePlugin.TILEOFFSETS, ())
    lengths = page.get(TiffImagePlugin.STRIPBYTECOUNTS) or page.get(TiffImagePlugin.TILEBYTECOUNTS, ())
    if (packing := page.get(TiffImagePlugin.COMPRESSION)) not in (_LZW, _JPEG, *_DEFLATE):
        return False
    if sum(lengths) > most_bytes:
        return True
    strips = (data[start : start + length] for start, length in zip(starts, lengths, strict=True))
    if packing == _LZW:  # It never repeats one code for long.
        return any(bytes(64) in strip.rstrip(b"\0") for strip in strips)
    if packing == _JPEG:
        tables = page.get(TiffImagePlugin.JPEGTABLES, b"\xff\xd8\xff\xd9")[:-2]
        return any(jpeg_damage.is_damaged(tables + strip[2:], "") for strip in strips)
    left_bytes = most_bytes
    for strip in strips:
        stream = zlib.decompressobj()
        left_bytes -= len(stream.decompress(strip, left_bytes))
        if not stream.eof or left_bytes <= 0:
            return True
    return False


def _tiff_pages(data: bytes) -> Iterator[TiffImagePlugin.ImageFileDirectory_v2]:
    """Not through `Image.open`, which refuses some pixel formats that OpenCV reads."""
    header, file = data[: 16 if b"+" in data[2:4] else 8], io.BytesIO(data)
    offset = TiffImagePlugin.ImageFileDirectory_v2(header).next
    for _ in range(_MAX_PAGES):
        page = TiffImagePlugin.ImageFileDirectory_v2(header)
        file.seek(offset)
        page.load(file)
        yield page
        if not (offset := page.next):
            return
    raise UnreadableImageError("it holds more than one picture")


def _decode_netpbm(data: bytes, header: re.Match[bytes]) -> Picture:
    kind, width, height, white = map(int, header.groups())
    is_binary = kind in (5, 6)
    end = header.end() + width * height * (3 if kind == 6 else 1) * (2 if white > 255 else 1)
    if is_binary and _NETPBM_HEADER.match(data, end):
        raise UnreadableImageError("it holds more than one picture")
    picture, _ = _decode(data)
    # OpenCV applies the header's level for white only to 8-bit files that are written as text.
    if white in (255, 65_535) or (white < 255 and not is_binary):
        return picture
    levels = np.arange(65_536)
    scaled = levels * 256 // (white + 1) if white > 255 else np.rint(levels * 255 / white)
    return np.take(np.minimum(scaled, 255).astype(np.uint8), picture)


def _check_pixels(most_pixels: int, width: int, height: int) -> None:
    if width * height > most_pixels:
        raise UnreadableImageError(f"it has too many pixels: {width}×{height}")
