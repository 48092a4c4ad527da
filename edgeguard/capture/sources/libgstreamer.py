"""The few calls of GStreamer 1.x that a `gst:` camera needs.

By ctypes, since OpenCV tells neither a frame's format nor silence from the end, and PyGObject has no wheel.
"""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint8, c_uint64, c_void_p
from functools import cache
from typing import Any


class GError(ctypes.Structure):
    _fields_ = (("domain", c_uint), ("code", c_int), ("message", c_char_p))


class Buffer(ctypes.Structure):
    """The beginning of a GstBuffer."""

    _fields_ = (
        ("type", c_size_t),
        ("references", c_int),
        ("lock_state", c_int),
        ("flags", c_uint),
        ("functions", c_void_p * 3),
        ("private_number", c_uint),
        ("private_pointer", c_void_p),
        ("pool", c_void_p),
        ("pts_ns", c_uint64),
    )


class MapInfo(ctypes.Structure):
    _fields_ = (
        ("memory", c_void_p),
        ("flags", c_int),
        ("data", POINTER(c_uint8)),
        ("size", c_size_t),
        ("max_size", c_size_t),
        ("private", c_void_p * 8),
    )


_OBJECT, _ERROR = c_void_p, POINTER(POINTER(GError))
# The result, then the arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "gst_init": (None, c_void_p, c_void_p),
    "gst_parse_launch": (_OBJECT, c_char_p, _ERROR),
    "gst_bin_get_by_name": (_OBJECT, _OBJECT, c_char_p),
    "gst_element_set_state": (c_int, _OBJECT, c_int),
    "gst_element_get_bus": (_OBJECT, _OBJECT),
    "gst_bus_pop_filtered": (_OBJECT, _OBJECT, c_uint),
    "gst_message_parse_error": (None, _OBJECT, _ERROR, POINTER(c_void_p)),
    "gst_app_sink_try_pull_sample": (_OBJECT, _OBJECT, c_uint64),
    "gst_app_sink_is_eos": (c_int, _OBJECT),
    "gst_sample_get_buffer": (_OBJECT, _OBJECT),
    "gst_sample_get_caps": (_OBJECT, _OBJECT),
    "gst_caps_get_structure": (_OBJECT, _OBJECT, c_uint),
    "gst_structure_get_string": (c_char_p, _OBJECT, c_char_p),
    "gst_structure_get_int": (c_int, _OBJECT, c_char_p, POINTER(c_int)),
    "gst_structure_get_fraction": (c_int, _OBJECT, c_char_p, POINTER(c_int), POINTER(c_int)),
    "gst_buffer_map": (c_int, _OBJECT, POINTER(MapInfo), c_int),
    "gst_buffer_unmap": (None, _OBJECT, POINTER(MapInfo)),
    "gst_mini_object_unref": (None, _OBJECT),
    "gst_object_unref": (None, _OBJECT),
    "g_error_free": (None, POINTER(GError)),
    "g_free": (None, c_void_p),
}


@cache
def gstreamer() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libgstapp-1.0.so.0")
    except OSError:
        raise OSError(
            "GStreamer is not installed; on Debian and Ubuntu it is gstreamer1.0-plugins-base"
        ) from None
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    library.gst_init(None, None)
    return library


def take_message(error: "ctypes._Pointer[GError]") -> str:
    """Frees the error."""
    message: str = error.contents.message.decode(errors="replace")
    gstreamer().g_error_free(error)
    return message
