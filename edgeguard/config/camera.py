"""A `[cameras.NAME]` table."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from edgeguard.camera import CameraRequest
from edgeguard.config.fields import AnyCase, Expanded, Pixels, Seconds, Table, default, resolve_path

_STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "srt", "udp", "tcp")


class CameraConfig(Table):
    source: Expanded = Field(
        repr=False,
        description="An RTSP or HTTP URL, `/dev/video0`, `gst:PIPELINE`, a video file, a folder of images, "
        "`sim:wafer` or `plugin:module:function`.",
    )
    width: Pixels = Field(description="The pinned width. Every frame is checked against it.")
    height: Pixels = Field(description="The pinned height.")
    fps: float | None = Field(
        None, gt=0, le=1000, description="Asked of the camera. A video or a looped folder plays at this rate."
    )
    loop: bool = Field(False, description="Repeat a video or folder.")
    triggered: bool = Field(False, description="Frames come when parts do, so silence is no fault.")
    on_drift: Annotated[Literal["restore", "adapt", "stop"], AnyCase] = Field(
        "restore",
        description="When frames leave the pin. `adapt`: scale them to it. `restore`: also try to put the "
        "camera back. `stop`: inspect nothing.",
    )
    restore_command: list[str] | None = Field(
        None, min_length=1, description="A program and its arguments that put the camera back. No shell."
    )
    restore_timeout_s: Seconds = default(
        "20s", "`restore_command` is killed after this.", alias="restore_timeout"
    )
    stall_after_s: Seconds = default(
        "2s",
        "Silence for this long, or for three frames if that is longer, is a lost camera.",
        alias="stall_after",
    )
    bit_depth: int = Field(16, ge=9, le=16, description="How many bits of a 16-bit frame are in use.")
    options: dict[str, Any] = Field(
        default_factory=dict,
        repr=False,
        description="For a plug-in or the simulator; FFmpeg options for a stream; `fourcc` for V4L2.",
    )

    @field_validator("source")
    @classmethod
    def _known_source(cls, source: str, info: ValidationInfo) -> str:
        """Gives the kind in lower case, and a file's or folder's whole path."""
        match = re.fullmatch(r"\s*(gst|sim|plugin|[a-z][a-z0-9+]*(?=://)):(.*?)\s*", source, re.I | re.S)
        if match is None:
            return str(resolve_path(source, info))
        kind, rest = match[1].lower(), match[2]
        if kind == "sim" and rest.lower() != "wafer":
            raise ValueError('the only simulated camera is "sim:wafer"')
        if kind == "plugin" and not re.fullmatch(r"[\w.]+:\w+", rest):
            raise ValueError('a plug-in is written "plugin:module:function"')
        if kind == "gst" and not rest.strip():
            raise ValueError('"gst:" needs a pipeline')
        if kind not in ("gst", "sim", "plugin", *_STREAM_SCHEMES):
            raise ValueError(f"{kind}:// is not one of {', '.join(_STREAM_SCHEMES)}")
        return "sim:wafer" if kind == "sim" else f"{kind}:{rest}"

    def request(self, name: str) -> CameraRequest:
        return CameraRequest(
            name, self.source, self.width, self.height, self.fps, self.loop, self.triggered, self.options
        )
