"""The keys for which no default is safe. A config that lacks one can be read, but it is not run."""

import ipaddress
import os
import re
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import combinations
from pathlib import PurePath

from edgeguard.config.camera import CameraConfig, is_device_source, is_path_source
from edgeguard.config.layers import KeyPath
from edgeguard.config.loading import ConfigFile
from edgeguard.config.schema import Config
from edgeguard.config.station import PlcConfig, StationConfig
from edgeguard.errors import UserError

_NETWORK_SOURCE = re.compile(
    r"(?is)\w+://|gst:.*\b(rtspsrc|udpsrc|srtsrc|souphttpsrc|tcpclientsrc|rtmp2?src|\w+://)"
)
_VIDEO_STREAM = re.compile(r"(rtsps?|rtmp|srt|udp|tcp)://")
_MEASURE = "`edgeguard doctor` measures it"

_Problems = Iterator[tuple[KeyPath, str]]


def require_safe_keys(file: ConfigFile) -> None:
    problems = [each.problem(*found) for each in file.every_product() for found in _problems(each.config)]
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))


def is_watched_folder(camera: CameraConfig) -> bool:
    """A share may not be mounted yet, so whatever is no file and no device counts."""
    source = camera.source
    if camera.loop or not is_path_source(source) or is_device_source(os.path.realpath(source)):
        return False
    return not os.path.isfile(source)  # noqa: PTH113 - Path's may raise


def _problems(config: Config) -> _Problems:
    if config.plc is not None:
        yield from _of_plc(config.plc)
    for name, camera in config.cameras.items():
        yield from _of_trigger(name, camera, config)
    if (station := config.station) is None:
        return
    cameras = {name: config.cameras[name] for name in station.cameras or config.cameras}
    for name, camera in cameras.items():
        if station.parts_by == "trigger" and not camera.software_trigger:
            yield from _of_window(name, camera, station)
        for place in config.ladder_of(name).models:
            # With a trigger, a camera that runs freely has only its parts' frames inspected.
            is_one_a_part = station.parts_by != "trigger" or camera.triggered or is_watched_folder(camera)
            if is_one_a_part and config.models[place].every_nth_frame > 1:
                cause = f"each frame of camera {name} is a part, so none may be skipped; remove this key"
                yield ("models", place, "every_nth_frame"), cause
    yield from _of_shared_folders(cameras)


def _of_trigger(name: str, camera: CameraConfig, config: Config) -> _Problems:
    has_triggers = config.station is not None and config.station.parts_by == "trigger"
    if camera.software_trigger and not (has_triggers and config.sees_parts(name)):
        cause = 'nothing would fire this camera; it must belong to a [station] with parts_by = "trigger"'
        yield ("cameras", name, "software_trigger"), cause
    if camera.triggered and _VIDEO_STREAM.match(camera.source):
        cause = (
            "a video stream's frame comes only when the next begins, so each part would get the last one's"
        )
        fix = "remove this key, or use the camera's snapshot URL with software_trigger = true"
        yield ("cameras", name, "triggered"), f"{cause}; {fix}"


def _of_shared_folders(cameras: dict[str, CameraConfig]) -> _Problems:
    folders = {name: camera for name, camera in cameras.items() if is_watched_folder(camera)}
    for (name, camera), (other_name, other) in combinations(folders.items(), 2):
        if not (_sees(camera, other) or _sees(other, camera)):
            continue
        for own, own_camera, beside in ((name, camera, other_name), (other_name, other, name)):
            if own_camera.files is None or (camera.files or "").casefold() == (other.files or "").casefold():
                cause = f"camera {beside} watches the same folder, so each needs its own names"
                yield ("cameras", own, "files"), f'{cause}; add files = "*_{own}.*"'


def _sees(camera: CameraConfig, other: CameraConfig) -> bool:
    own, others = (PurePath(os.path.realpath(each.source)) for each in (camera, other))
    return own == others or (camera.subfolders and others.is_relative_to(own))


def _of_window(name: str, camera: CameraConfig, station: StationConfig) -> _Problems:
    key, is_wired = ("cameras", name, "trigger_window"), camera.triggered or is_watched_folder(camera)
    deadline_s, window_s = station.deadline_s, camera.trigger_window_s
    if window_s is not None:
        if is_wired and deadline_s is not None and window_s[1] >= deadline_s:
            yield key, "should end before station.deadline, since a pass waits for the window's end"
        return
    end_ms = min(80.0, (deadline_s or 1) * 400)
    line = f'add a line such as trigger_window = ["-20ms", "{end_ms:.0f}ms"]'
    if is_wired:
        yield key, f"is required for a triggered camera or a folder ({_MEASURE}); {line}"
    elif _NETWORK_SOURCE.match(camera.source):
        line = 'add a line such as trigger_window = ["200ms", "300ms"], which begins after its delay'
        yield key, f"is required for a network stream, whose delay cannot be known; {line}"
    elif camera.fps is None:
        yield key, f"is required for a camera without fps; add its rate, such as fps = 30, or {line}"


def _of_plc(plc: PlcConfig) -> _Problems:
    def is_several(networks: list[str]) -> bool:
        return sum(each.num_addresses for each in {ipaddress.ip_network(n, False) for n in networks}) > 1

    if plc.logix and find_spec("pylogix") is None:
        yield ("plc", "logix"), "needs the package pylogix; install edgeguard with its extra `logix`"
    if plc.writer is None and is_several(plc.allow_from):
        example = plc.allow_from[0] if not is_several(plc.allow_from[:1]) else "192.0.2.10"
        cause = "is required where allow_from is more than one address"
        yield ("plc", "writer"), f'{cause}; add the PLC\'s address, such as writer = "{example}"'
