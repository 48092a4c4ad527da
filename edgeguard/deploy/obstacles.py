"""What would keep the service from starting, found before anything is changed."""

import os
import stat
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import edgeguard
from edgeguard.capture.image_names import list_images
from edgeguard.config.loading import ConfigFile
from edgeguard.config.schema import SERVICE_STATE_ROOT
from edgeguard.deploy.account import Account
from edgeguard.deploy.rights import Rights
from edgeguard.deploy.unit import USER
from edgeguard.modelfile import side_files
from edgeguard.pinning.lock import lock_path
from edgeguard.store import database

_EMPTIED_AT_BOOT = ("/tmp", "/run", "/dev/shm")
# A folder from a trial by hand is taken over. Any other may be a home or a whole disk, which must not be.
_LEFT_BY_A_CHECK = {"engines", "lost+found", "samples", "sight"}
LEFT_BY_A_RUN = _LEFT_BY_A_CHECK | {
    "control", "edgeguard", "images", "models", "part_pictures", "parts", "pictures", "plc", "recorder",
    "references", "refused", "releases", "revisions", "shadow_pictures", "sparkplug",
}  # fmt: skip


def machine_obstacles() -> Iterator[str]:
    if os.geteuid() != 0:
        yield "this needs root: run it with sudo, or add --dry-run to see what it would do"
    if not Path("/run/systemd/system").is_dir():
        yield "systemd is not running this machine; in a container, make `edgeguard run CONFIG` its command"


def program_obstacles(account: Account, program: Path) -> Iterator[str]:
    advice = "install edgeguard in /opt/edgeguard, with the system's Python and a umask of 022"
    if not program.is_file():
        yield f"there is no {program} for the service to run; {advice}"
        return
    parts = (str(program), sys.executable, edgeguard.__file__, sysconfig.get_path("purelib"), os.__file__)
    for part in map(Path, parts):
        if why := _why_unreadable(account, part) or _why_fleeting(part):
            yield f"{why}; {advice}"
            return


def config_obstacles(account: Account, file: ConfigFile) -> Iterator[str]:
    config = file.config
    products = [each.config for each in file.every_product()]
    cameras = [camera for product in products for camera in product.cameras.values()]
    needed = [layer.path for layer in file.layers]
    for samples in dict.fromkeys(filter(None, (camera.samples for camera in cameras))):
        needed += [samples, *_first_unreadable_picture(account, samples)]
    for model in (model for product in products for model in product.models):
        needed += [path for path in (model.path, model.labels) if isinstance(path, Path)]
        if model.path is not None and model.detector is None and os.access(model.path, os.R_OK):
            needed += side_files(model.path) if model.path.is_file() else []
    if config.mqtt is not None:
        needed += filter(None, (config.mqtt.ca_file, config.mqtt.cert_file, config.mqtt.key_file))
    # These may come later.
    optional = [Path(camera.source) for camera in cameras if camera.source.startswith("/")]
    for path in dict.fromkeys([*needed, *optional, lock_path(file.path)]):
        if path in needed and not os.path.exists(path):  # noqa: PTH110 - Path's may raise EACCES
            yield f"{path} does not exist"
        elif why := _why_unreadable(account, path):
            yield f"{why}; keep it under /etc/edgeguard, readable by all or by the group {USER}"
        elif path in needed and (why := _why_fleeting(path)):
            yield f"{why}; keep it under /etc/edgeguard"


def _first_unreadable_picture(account: Account, folder: Path) -> list[Path]:
    with suppress(OSError):
        for name in list_images(folder, subfolders=True):
            if account.obstacle(folder / name):
                return [folder / name]
    return []


def folder_obstacles(account: Account, rights: Rights) -> Iterator[str]:
    """Images can be moved or deleted only where the service may write."""
    for folder in (*rights.tidied, *rights.done):
        try:
            found = folder.stat()
        except FileNotFoundError:
            if folder in rights.tidied:
                yield f"{folder} does not exist; make or mount it, so that the service can be let in"
            continue
        except OSError as error:
            yield f"{folder} cannot be used: {error.strerror}"
            continue
        advice = f"after `groupadd -rf {USER}`, run `chgrp -R {USER}` and `chmod -R g+rwX,g+s,-t` on it"
        # In a sticky folder, only a file's owner and the folder's may remove it.
        is_sticky = found.st_mode & stat.S_ISVTX and found.st_uid != account.uid and folder in rights.tidied
        if is_sticky or account.obstacle(folder, os.W_OK) == folder:
            mode = stat.filemode(found.st_mode)
            yield f"the user {USER} could not move or delete images in {folder}, as it is {mode}; {advice}"


def state_obstacles(account: Account, state_dir: Path) -> Iterator[str]:
    advice = f"name another, or leave the key out to use {SERVICE_STATE_ROOT}"
    try:
        if why := _why_unreadable(account, state_dir, os.F_OK) or _why_fleeting(state_dir):
            yield f"device.state_dir: {why}; {advice}"
        elif state_dir.exists() and not state_dir.is_dir():
            yield f"device.state_dir: {state_dir} is not a folder; {advice}"
        elif _holds_others_files(account, state_dir):
            yield f"device.state_dir: {state_dir} holds files that are not edgeguard's; {advice}"
    except OSError as error:
        yield f"device.state_dir: {state_dir} cannot be used: {error.strerror}"


def _holds_others_files(account: Account, state_dir: Path) -> bool:
    if state_dir.is_relative_to(SERVICE_STATE_ROOT) or not state_dir.exists():
        return False
    stems = {entry.name.lstrip(".").partition(".")[0] for entry in state_dir.iterdir()}
    ours = LEFT_BY_A_RUN if (state_dir / database.FILE_NAME).exists() else _LEFT_BY_A_CHECK
    return not stems <= ours and state_dir.stat().st_uid != account.uid


def _why_unreadable(account: Account, path: Path, wanted: int = os.R_OK) -> str | None:
    if (obstacle := account.obstacle(path, wanted)) is None:
        return None
    mode = stat.filemode(obstacle.stat().st_mode)
    return f"the user {USER} could not read {path}, as {'it' if obstacle == path else obstacle} is {mode}"


def _why_fleeting(path: Path) -> str | None:
    folder = next(filter(path.is_relative_to, _EMPTIED_AT_BOOT), None)
    return folder and f"{path} is in {folder}, which is emptied at boot"
