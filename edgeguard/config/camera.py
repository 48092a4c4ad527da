"""A `[cameras.NAME]` table."""

import os
import re
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationInfo, field_validator

from edgeguard.camera import CameraRequest
from edgeguard.config.fields import (
    AnyCase,
    Bytes,
    Expanded,
    FilePath,
    Password,
    Pixels,
    Seconds,
    default,
    is_unexpanded,
    resolve_path,
)
from edgeguard.config.station import TriggerWindow
from edgeguard.config.view import ViewConfig

GIGE_SOURCE = "plugin:edgeguard.capture.sources.gige:GigeCamera"
# The capture process does not use these keys, so a change to them needs no reopening.
JUDGED_LATER = {"rules", "ignore", "samples", "trigger_window", "check_same_part", "check_presence"}
_STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "srt", "udp", "tcp")
_SECRET_OPTION = re.compile(r"(?i)password|passphrase|passwd|secret|token|api_?key|headers|cookies")


def is_path_source(source: str) -> bool:
    """As it is written: a device, a file or a folder, and not a URL, a pipeline or a plug-in."""
    return not re.match(r"(?i)\s*(gst:|sim:|plugin:|[\w+]+://|\$\{)", source)


def is_device_source(source: str) -> bool:
    """A udev rule may give a camera any name in /dev."""
    return source.startswith("/dev/") and not f"{source}/".startswith("/dev/shm/")


def _trigger_features(triggered: bool, software_trigger: bool) -> dict[str, Any]:
    mode = {"TriggerMode": "On"} if triggered else {}
    return mode | {"TriggerSource": "Software"} if software_trigger else mode


def _check_features(features: object, keys: dict[str, Any]) -> None:
    if not isinstance(features, dict) or not all(isinstance(v, str | int | float) for v in features.values()):
        raise ValueError(
            'features should be a table, such as { TriggerSource = "Line1", ExposureTime = 800 }'
        )
    if own := sorted(features.keys() & {"Width", "Height", "PixelFormat"}):
        raise ValueError(f"features may not hold {own[0]}; set width, height or options.pixel_format")
    for name, value in _trigger_features(
        keys.get("triggered", False), keys.get("software_trigger", False)
    ).items():
        if features.get(name, value) != value:
            raise ValueError(f'features.{name} has to be "{value}" with this trigger; remove it')


class CameraConfig(ViewConfig):
    source: Expanded = Field(
        repr=False,
        description="An RTSP or HTTP URL, `/dev/video0`, `gst:PIPELINE`, a video file, a folder of images, "
        "`sim:wafer` or `plugin:module:function`.",
    )
    width: Pixels = Field(description="The width that every frame must have.")
    height: Pixels = Field(description="The height that every frame must have.")
    fps: float | None = Field(
        None,
        gt=0,
        le=1000,
        description=(
            "The frame rate that the camera must have. A video or a looped folder plays at this rate."
        ),
    )
    loop: bool = Field(False, description="Repeat a video or folder.")
    software_trigger: bool = Field(
        False,
        description="edgeguard fires the camera at each of the station's triggers, so no `trigger_window` is "
        "needed. For GigE, a snapshot URL, or a plug-in with `trigger()`.",
    )
    triggered: bool = Field(
        False,
        validate_default=True,
        description="The camera sends a frame only when a part comes, so a pause is not a fault. It is not "
        "for RTSP and other video streams, whose frames come only when the next one begins.",
    )
    subfolders: bool = Field(False, description="Also take the images in a folder's subfolders.")
    files: str | None = Field(
        None,
        min_length=1,
        max_length=200,
        description='In a watched folder, take only the files with such names, as in `"*_top.*"`. Required '
        "where two of a station's cameras share a folder.",
    )
    after: Annotated[Literal["keep", "delete", "move"], AnyCase] = Field(
        "keep", description="What happens to an image in a watched folder once its result is on record."
    )
    move_to: str = Field(
        "done", description='Where `after = "move"` puts it. A relative path starts at the watched folder.'
    )
    settle_s: Seconds = default(
        "2s",
        ("On a network share, an image counts as finished when it has not changed for this long."),
        alias="settle",
    )
    on_drift: Annotated[Literal["restore", "adapt", "stop"], AnyCase] = Field(
        "restore",
        description=(
            "What to do when the camera's settings change. `restore`: try to restore them, and meanwhile "
            "inspect frames that are at least the locked size. `adapt`: only scale the frames, even smaller "
            "ones, which hide fine defects. `stop`: inspect nothing."
        ),
    )
    restore_command: list[Expanded] | None = Field(
        None,
        min_length=1,
        repr=False,
        description="A program that restores the camera's settings, with its arguments. No shell is used.",
    )
    onvif_url: Expanded | None = Field(
        None,
        repr=False,
        description=(
            "Restore an IP camera's settings through ONVIF at "
            "`http://USER:${PASSWORD}@HOST:PORT`. Without a login, the one in `source` is used."
        ),
    )
    onvif_profile: str | None = Field(
        None, description="The ONVIF profile's name or token. By default, the one that serves `source`."
    )
    restore_timeout_s: Seconds = default(
        "20s", "The time limit for one try at restoring the settings.", alias="restore_timeout"
    )
    restore_tries: int = Field(
        4, ge=1, le=20, description="After this many tries, the alarm `restore_failed` is raised."
    )
    restore_backoff_s: Seconds = default(
        "3s", "The wait after the first try. It doubles after each further try.", alias="restore_backoff"
    )
    restart_argus: bool = Field(
        False,
        description="For a CSI camera: restart `nvargus-daemon` when it is stuck. That interrupts every CSI "
        "camera. Run `edgeguard install` after setting it.",
    )
    check_stall: bool = Field(True, description="Treat a camera that sends nothing as lost.")
    stall_after_s: Seconds = default(
        "2s",
        (
            "The camera counts as lost if it sends nothing for this long, or for three frames' "
            "time if that is longer."
        ),
        alias="stall_after",
    )
    check_black: bool = Field(
        True,
        description="Never inspect a picture that is all black or all white. Turn it off at a station "
        "where such a picture is normal, as with a backlight.",
    )
    black_after_s: Seconds = default(
        "3s",
        (
            "The camera counts as lost if its picture is black or white for this long, and for at "
            "least eight frames."
        ),
        alias="black_after",
    )
    black_level: int | None = Field(
        None,
        ge=0,
        le=254,
        description="Black means that no pixel is above this. By default 12, or 2 for one flat colour "
        "in a video or a looped folder.",
    )
    check_frozen: bool = Field(
        True,
        description="Never inspect a picture that repeats the one before, or at a station one of the last "
        "128. If it lasts, the camera is lost.",
    )
    frozen_after_s: Seconds = default(
        "5s",
        ("The camera counts as lost if it repeats a picture for this long, and for at least two key frames."),
        alias="frozen_after",
    )
    samples: FilePath | None = Field(
        None,
        description=(
            "A folder of samples. `good/` (or `OK/`, `pass/`, `良品/`, `合格/`) holds pictures of "
            "good parts. `empty/` shows no part. Every other subfolder holds bad parts."
        ),
    )
    on_bad_picture: Annotated[Literal["reject", "warn", "off"], AnyCase] = Field(
        "reject",
        description=(
            "What to do when a picture is unlike its reference. `reject`: the frame is not inspected. "
            "`warn`: it is inspected, and an event is sent. `off`: there is no reference, so a "
            "part's presence is not checked either."
        ),
    )
    check_presence: bool = Field(
        True,
        description="With `[station]`, a part's picture must show a part, wholly in view. Turn it off "
        "for a web.",
    )
    check_same_part: bool = Field(
        True,
        description="With a trigger, a camera that runs freely must have seen motion since the last part "
        "that passed.",
    )
    trigger_window_s: TriggerWindow | None = Field(
        None,
        alias="trigger_window",
        description="When this camera's frame of a part comes, counted from the trigger, such as "
        '`["-10ms", "80ms"]`. Default: from 0 to one and a half frame periods. Required for a triggered '
        "camera, a folder, a network stream, and a camera without `fps`, unless `software_trigger` is set.",
    )
    use_timestamps: bool = Field(
        True,
        description="With `[station]`, a frame does not count for a part if the camera's timestamps show "
        "that it was taken too early. Turn it off if the camera's clock is wrong.",
    )
    bit_depth: int = Field(
        16,
        ge=9,
        le=16,
        description="How many bits of a 16-bit frame are in use, where its format does not say. Until it is "
        "set, a frame that leaves its top two bits empty is `unreadable`.",
    )
    max_memory_growth_bytes: Bytes = default(
        "300MiB",
        "The camera's process is replaced when it has grown by this much, plus the size of 16 frames.",
        alias="max_memory_growth",
    )
    options: dict[str, Any] = Field(
        default_factory=dict,
        repr=False,
        description=(
            "Options for a plug-in or the simulator, FFmpeg options for a stream, `fourcc` for V4L2, or "
            "`address`, `pixel_format` and `features` for GigE."
        ),
    )

    @field_validator("source")
    @classmethod
    def _known_source(cls, source: str, info: ValidationInfo) -> str:
        """Gives the kind in lower case, and a file's or folder's whole path."""
        match = re.fullmatch(r"(gst|sim|plugin|[a-z][a-z0-9+]*(?=://)):(.*)", source.strip(), re.I | re.S)
        if match is None:
            if is_unexpanded(source, info):
                return source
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

    @field_validator("software_trigger")
    @classmethod
    def _can_be_fired(cls, is_fired: bool, info: ValidationInfo) -> bool:
        source = info.data.get("source", "plugin:")
        if is_fired and (info.data.get("loop") or not source.startswith(("plugin:", "http", "${"))):
            raise ValueError(
                "works only for GigE, a snapshot URL, or a plug-in with trigger(), without `loop`"
            )
        return is_fired

    @field_validator("triggered")
    @classmethod
    def _also_if_fired(cls, triggered: bool, info: ValidationInfo) -> bool:
        return triggered or bool(info.data.get("software_trigger"))

    @field_validator("after")
    @classmethod
    def _only_when_watched(cls, after: str, info: ValidationInfo) -> str:
        source = info.data.get("source", "/")
        if after != "keep" and (info.data.get("loop") or not (is_path_source(source) or "${" in source)):
            raise ValueError("works only for a folder that is watched, without `loop`")
        return after

    @field_validator("move_to")
    @classmethod
    def _another_folder(cls, move_to: str, info: ValidationInfo) -> str:
        if not move_to.strip() or "\0" in move_to or "${" in move_to:
            raise ValueError('should be a folder, written out, such as "done"')
        move_to = os.path.expanduser(move_to)  # noqa: PTH111 - Path's raises on an unknown user
        source = PurePath(os.path.normpath(info.data.get("source", "/source")))
        if info.data.get("after") == "move" and source == PurePath(os.path.normpath(source / move_to)):
            raise ValueError("is the watched folder itself")
        return move_to

    @field_validator("restore_command")
    @classmethod
    def _program_beside_config(cls, command: list[str] | None, info: ValidationInfo) -> list[str] | None:
        if command is None:
            return None
        if not command[0].strip() or any("\0" in word for word in command):
            raise ValueError('should be a program and its arguments, such as ["reset-camera", "top"]')
        return [str(resolve_path(command[0], info)), *command[1:]] if "/" in command[0] else command

    @field_validator("onvif_url")
    @classmethod
    def _one_way_to_restore(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url is None:
            return None
        is_address = re.fullmatch(r"(?i)\s*http://[^\s/]+(/(onvif/device_service)?)?\s*", url)
        if not is_address and not is_unexpanded(url, info):
            raise ValueError('should be like "http://camera.example:80"')
        if info.data.get("restore_command"):
            raise ValueError("give this or restore_command, not both")
        return url.strip()

    @field_validator("options")
    @classmethod
    def _secret_options(cls, options: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        secrets = {
            key: TypeAdapter(Password).validate_python(value, context=info.context)
            for key, value in options.items()
            if isinstance(value, str) and _SECRET_OPTION.search(key)
        }
        if info.data.get("source") == GIGE_SOURCE:
            _check_features(options.get("features", {}), info.data)
        return options | secrets

    @property
    def stated_controls(self) -> dict[str, Any]:
        """What the config itself locks, whatever the lock file has."""
        if self.source != GIGE_SOURCE:
            return {}
        return {
            **_trigger_features(self.triggered, self.software_trigger),
            **self.options.get("features", {}),
        }

    def request(self, name: str) -> CameraRequest:
        mode = (self.width, self.height, self.fps, self.loop, self.triggered)
        stated_depth = self.bit_depth if "bit_depth" in self.model_fields_set else None
        return CameraRequest(
            name, self.source, *mode, self.options, self.subfolders, stated_depth, self.software_trigger
        )
