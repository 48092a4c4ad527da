"""Whether a camera can be read, gives its pinned mode, and can be put back."""

import os
import shutil
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any, get_args

from edgeguard.capture.pins import (
    RATE_TOLERANCE,
    Difference,
    setting_differences,
    tidy,
)
from edgeguard.capture.probe import EmptyFolderError, NoFrameError, probe
from edgeguard.capture.sources.aravis import RMEM_MAX, SOCKET_BUFFER_BYTES
from edgeguard.config.camera import GIGE_SOURCE, CameraConfig, is_device_source
from edgeguard.errors import UserError
from edgeguard.setup.finding import Finding, fail, ok, warning
from edgeguard.types import LostReason, PictureReason

PROBE_WITHIN_S = 15.0


def describe(settings: Mapping[str, Any]) -> str:
    rate = f" at {settings['fps']:g} FPS" if settings.get("fps") else ""
    formats = "".join(f", {settings[key]}" for key in ("codec", "pixel_format") if key in settings)
    return f"{settings['width']}×{settings['height']}{rate}{formats}"


def check_idle_camera(name: str, camera: CameraConfig, locked: Mapping[str, Any]) -> Iterator[Finding]:
    if "${" in camera.source:
        yield warning(
            f"Camera {name} was not tried, because its secret is not set.", "Set the variable, and run again."
        )
        return
    try:
        settings = probe(camera.request(name), PROBE_WITHIN_S)
    except EmptyFolderError as error:
        found = fail if camera.loop else warning
        yield found(f"The folder of camera {name} holds no images, so their size is unknown.", error.fix)
        return
    except UserError as error:
        if camera.triggered and isinstance(error, NoFrameError):
            yield warning(
                f"Camera {name} has no frame yet, so its size is unknown.", "Pass a part, and run again."
            )
        else:
            yield fail(f"C{str(error)[1:].rstrip('.')}.", _how_to_reach(camera.source))
        return
    yield _judge_mode(name, camera, locked, settings)
    yield from _check_h265(name, camera, settings)
    if camera.after != "keep" and not os.access(camera.source, os.W_OK):
        message = f"Camera {name} cannot {camera.after} its images, because its folder is read-only."
        yield warning(message, 'Let the service\'s user write there, or set after = "keep".')


def check_running_camera(
    name: str,
    camera: CameraConfig,
    locked: Mapping[str, Any],
    state: Mapping[str, Any],
    settings: Mapping[str, Any] | None,
) -> Iterator[Finding]:
    """From what the service says, since a second reader can take a camera from it."""
    if state["state"] == "not_inspecting" and state["reason"] != "off_pin":
        message = f"The service is not inspecting with camera {name}: {state['reason']}."
        fix = "`edgeguard events` has the detail."
        if state["reason"] in ("black", "frozen", *get_args(PictureReason)):
            fix += " Check the lamp, the lens and the picture."
        elif state["reason"] in get_args(LostReason):
            fix += f" {_how_to_reach(camera.source)}"
        yield fail(message, fix)
    elif settings:
        yield _judge_mode(name, camera, locked, settings)
        yield from _check_h265(name, camera, settings)
    else:
        yield warning(f"The service has not seen enough of camera {name} yet.", "Run again in a moment.")


def check_socket_buffer(name: str, camera: CameraConfig) -> Iterator[Finding]:
    if camera.source == GIGE_SOURCE and (most := int(RMEM_MAX.read_text())) < SOCKET_BUFFER_BYTES:
        yield warning(
            f"Camera {name} may lose frames, because net.core.rmem_max is only {most}.",
            f"Run `sudo edgeguard install`, which sets it to {SOCKET_BUFFER_BYTES} at every boot.",
        )


def check_restoring(name: str, camera: CameraConfig) -> Iterator[Finding]:
    if camera.on_drift != "restore":
        return
    if camera.restore_command:
        if shutil.which(program := camera.restore_command[0]) is None:
            message = (
                f"The settings of camera {name} cannot be restored: {program} is missing or not executable."
            )
            yield fail(message, "Correct restore_command.")
    elif camera.onvif_url:
        if find_spec("onvif") is None:
            yield fail(
                f"The settings of camera {name} cannot be restored: ONVIF's library is missing.",
                "Install the extra `onvif`.",
            )
    elif camera.source.startswith("rtsp"):
        fix = "Set onvif_url or restore_command."
        yield warning(f"If the settings of camera {name} change, edgeguard cannot restore them.", fix)


def _check_h265(name: str, camera: CameraConfig, settings: Mapping[str, Any]) -> Iterator[Finding]:
    if settings.get("codec") == "hevc" and camera.options.get("double_check") is False:
        yield warning(
            f"Camera {name} sends H.265 with double_check = false. If it cuts a frame short, that can pass.",
            "Use H.264, or remove that option.",
        )


def _judge_mode(
    name: str, camera: CameraConfig, locked: Mapping[str, Any], settings: Mapping[str, Any]
) -> Finding:
    pins = tidy(locked) | tidy({"width": camera.width, "height": camera.height, "fps": camera.fps})
    pins["controls"] = pins.get("controls", {}) | camera.stated_controls
    sizes = ["{width}×{height}".format_map(each) for each in (pins, settings)]
    found = [Difference("size", *sizes)] if sizes[0] != sizes[1] else []
    if "fps" in pins and "fps" in settings and abs(settings["fps"] / pins["fps"] - 1) > RATE_TOLERANCE:
        found.append(Difference("rate", f"{pins['fps']:g}", f"{settings['fps']:g}"))
    found += setting_differences(pins, settings)
    if not found:
        return ok(f"Camera {name} gives {describe(settings)}, as {'pinned' if locked else 'configured'}.")
    fix = "Set the camera back. If the change was meant, edit the config and run `edgeguard pin`."
    if is_device_source(camera.source):
        fix += (
            f" `v4l2-ctl -d {camera.source} --list-formats-ext` lists its modes; "
            'large ones often need options = { fourcc = "MJPG" }.'
        )
    return fail(
        f"Camera {name} has the wrong settings: {'; '.join(f'its {each}' for each in found[:6])}.", fix
    )


def _how_to_reach(source: str) -> str:
    if is_device_source(source):
        if not os.path.lexists(source):
            return "Check its cable. `v4l2-ctl --list-devices` shows what is connected."
        if not os.access(source, os.R_OK | os.W_OK):
            return "Add this user to the group video, and log in again."
        return (
            f"`fuser -v {source}` shows what holds it. A USB camera's second device is often not for video."
        )
    if source.startswith("/"):
        return "Check the path, and that this user may read it."
    if source.startswith("gst:"):
        return "Try the pipeline with gst-launch-1.0, with fakesink in place of appsink."
    if source.startswith(("plugin:", "sim:")):
        return "Check the plug-in's installation and its options."
    return "Check the address, the path and the login, and that the camera allows one more client."
