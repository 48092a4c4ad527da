"""Converts a decoded frame to BGR, straight into the memory where it is wanted.

It calls PyAV's own copy of libswscale, because PyAV can only convert into memory that it allocates itself.
"""

import ctypes
from ctypes import c_char_p, c_int, c_void_p
from functools import cache
from typing import Any

import av
import av.video.reformatter
import numpy as np
from numpy.typing import NDArray

_MONO_FORMATS = ("gray", "gray16le", "gray16be")
_BILINEAR = 2
_FULL_RANGE = 2
_UNCHANGED = 1 << 16
# libswscale writes whole blocks of pixels, and so past the end of a row of any other width.
_BLOCK_PIXELS = 16
_Pointers, _Strides = c_void_p * 4, c_int * 4
# The result, then the arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "av_get_pix_fmt": (c_int, c_char_p),
    "sws_getContext": (c_void_p, *[c_int] * 7, *[c_void_p] * 3),
    "sws_getCoefficients": (c_void_p, c_int),
    "sws_setColorspaceDetails": (c_int, c_void_p, c_void_p, c_int, c_void_p, *[c_int] * 4),
    "sws_scale": (c_int, c_void_p, _Pointers, _Strides, c_int, c_int, _Pointers, _Strides),
    "sws_freeContext": (None, c_void_p),
}


@cache
def _ffmpeg() -> ctypes.CDLL:
    """A module's handle also finds the functions of the libraries that it is linked to."""
    library = ctypes.CDLL(av.video.reformatter.__file__)
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


class BgrConverter:
    def __init__(self) -> None:
        self._made_for: tuple[object, ...] = ()
        self._context: int | None = None
        self._own: NDArray[np.uint8] | None = None

    def convert(self, frame: av.VideoFrame, offered: NDArray[Any] | None = None) -> NDArray[Any]:
        """The result is `offered` if that fits, and otherwise lasts until the next call."""
        if frame.format.name in _MONO_FORMATS:
            return frame.to_ndarray()
        kind = (frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range)
        if kind != self._made_for:
            self.close()
            self._context, self._made_for = _context_for(frame), kind
        fits = offered is not None and offered.shape == (frame.height, frame.width, 3)
        out = offered if offered is not None and fits and _is_safe_target(offered) else self._buffer(frame)
        planes = frame.planes
        rows = _ffmpeg().sws_scale(
            self._context,
            _Pointers(*[plane.buffer_ptr for plane in planes]),
            _Strides(*[plane.line_size for plane in planes]),
            0,
            frame.height,
            _Pointers(out.ctypes.data),
            _Strides(out.strides[0]),
        )
        if rows != frame.height:
            raise ValueError(f"a picture in the format {frame.format.name} could not be converted")
        return out

    def close(self) -> None:
        _ffmpeg().sws_freeContext(self._context)
        self._made_for, self._context, self._own = (), None, None

    def _buffer(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        if self._own is None:
            padded_width = frame.width + -frame.width % _BLOCK_PIXELS
            self._own = np.empty((frame.height + 1, padded_width, 3), np.uint8)[:-1, : frame.width]
        return self._own


def _is_safe_target(array: NDArray[Any]) -> bool:
    return array.dtype == np.uint8 and array.flags.c_contiguous and array.shape[1] % _BLOCK_PIXELS == 0


def _context_for(frame: av.VideoFrame) -> int:
    ffmpeg, size, name = _ffmpeg(), (frame.width, frame.height), frame.format.name
    source, target = ffmpeg.av_get_pix_fmt(name.encode()), ffmpeg.av_get_pix_fmt(b"bgr24")
    context: int | None = ffmpeg.sws_getContext(*size, source, *size, target, _BILINEAR, None, None, None)
    if context is None:
        raise ValueError(f"its pixel format, {name}, cannot be converted to BGR")
    matrix = ffmpeg.sws_getCoefficients(int(frame.colorspace))
    is_full_range = frame.color_range == _FULL_RANGE or name.startswith(("yuvj", "gray", "ya"))
    ffmpeg.sws_setColorspaceDetails(context, matrix, is_full_range, matrix, 1, 0, _UNCHANGED, _UNCHANGED)
    return context
