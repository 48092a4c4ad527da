"""The steps that put the service in place, and those that take it away and leave what is the user's."""

import os
import subprocess
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from edgeguard.capture.sources.aravis import RMEM_MAX, SOCKET_BUFFER_BYTES
from edgeguard.config.camera import GIGE_SOURCE
from edgeguard.config.loading import load_config
from edgeguard.config.required import require_safe_keys
from edgeguard.config.schema import SERVICE_STATE_ROOT
from edgeguard.deploy import obstacles, secrets_file
from edgeguard.deploy.account import service_account
from edgeguard.deploy.rights import rights_for
from edgeguard.deploy.root_helpers import helper_steps
from edgeguard.deploy.steps import Step, StepError, call, command, service_is, write_file
from edgeguard.deploy.unit import (
    COMMAND_LINK,
    SECRETS_FILE,
    SYSCTL_FILE,
    UNIT_FILE,
    USER,
    installed_unit,
    sandbox_settings,
    unit_text,
)
from edgeguard.errors import UserError

_CHECK_UNIT = "edgeguard-check.service"
# Without its user, the state folder would belong to whichever account got that number next.
KEPT = (
    f"Kept: the config, the models, {SECRETS_FILE}, the state folder (by default in {SERVICE_STATE_ROOT}) "
    f"and the user {USER}, who owns it."
)


class Installation:
    def __init__(self, config_path: Path) -> None:
        self.config_path = config_path.parent.resolve() / config_path.name
        self._file = load_config(self.config_path, needs_secrets=False)
        require_safe_keys(self._file)
        device = self._file.config.device
        self.state_dir = (device.state_dir or SERVICE_STATE_ROOT / device.id).resolve()
        self._program = Path(sysconfig.get_path("scripts")) / "edgeguard"
        self._account = service_account()
        self._rights = rights_for(self._file)
        self.unit = unit_text(self._program, self.config_path, self.state_dir, self._rights)

    def obstacles(self) -> list[str]:
        return [
            *obstacles.program_obstacles(self._account, self._program),
            *obstacles.config_obstacles(self._account, self._file),
            *obstacles.folder_obstacles(self._account, self._rights),
            *obstacles.state_obstacles(self._account, self.state_dir),
        ]

    def steps(self, *, checks: bool) -> list[Step]:
        """The unit comes after the check, so that a bad config or upgrade leaves a running service alone."""
        identity, unit = [*self._user(), *self._secrets()], [*self._unit()]
        steps = [*identity, self._state_folder(), *self._done_folders(), *self._socket_buffer()]
        if checks:
            steps.append(Step("load every model of every product as the service will", self._check))
        steps += [*unit, *self._link()]
        if not service_is("enabled"):
            steps.append(command("start the service at every boot", "systemctl", "-q", "enable", "edgeguard"))
        if not service_is("active"):
            steps.append(Step("start the service, and wait until it is ready", _restart))
        elif identity or unit:
            steps.append(Step("restart the service, and wait until it is ready", _restart))
        return steps

    def _user(self) -> Iterator[Step]:
        if self._account.uid is None:
            yield Step(f"add the system user and group {USER}", _add_user)
        if groups := ",".join(self._account.groups_to_join):
            yield command(f"add {USER} to the groups {groups}", "usermod", "-a", "-G", groups, USER)

    def _secrets(self) -> Iterator[Step]:
        names, old = secrets_file.names_used(self._file), secrets_file.read(SECRETS_FILE)
        if (new := secrets_file.completed(old, names, os.environ)) != old:
            words = f"write {SECRETS_FILE}, which only root can read" + (
                f": {', '.join(names)}" if names else ""
            )
            yield Step(words, lambda: write_file(SECRETS_FILE, new, 0o600))

    def _state_folder(self) -> Step:
        def prepare() -> None:
            # Anyone may see that the device's folder is here, and so is told that rights are what they lack.
            for folder, mode in ((SERVICE_STATE_ROOT, "755"), (self.state_dir, "750")):
                call("install", "--directory", "--owner", USER, "--group", USER, "--mode", mode, folder)
            call("chown", "--recursive", f"{USER}:{USER}", self.state_dir)

        return Step(f"create the state folder {self.state_dir}, and give it to the user {USER}", prepare)

    def _done_folders(self) -> Iterator[Step]:
        """The sandbox can open only a folder that is there when the service starts."""
        for folder in self._rights.done_elsewhere:
            if not os.path.lexists(folder):
                owner = ["--owner", USER, "--group", USER]
                yield command(f"make {folder} for inspected images", "install", "--directory", *owner, folder)

    def _socket_buffer(self) -> Iterator[Step]:
        """A larger limit that the machine has already is kept."""
        cameras = (each for product in self._file.every_product() for each in product.config.cameras.values())
        if not any(camera.source == GIGE_SOURCE for camera in cameras):
            return
        most = max(now := int(RMEM_MAX.read_text()), SOCKET_BUFFER_BYTES)
        text = f"# Written by `edgeguard install`, for GigE cameras.\nnet.core.rmem_max = {most}\n"
        if not SYSCTL_FILE.is_file() or SYSCTL_FILE.read_text(errors="replace") != text:
            words = f"write {SYSCTL_FILE}, so that GigE cameras get their socket buffer at every boot"
            yield Step(words, lambda: write_file(SYSCTL_FILE, text, 0o644))
        if now < most:
            yield Step(f"set net.core.rmem_max to {most}", lambda: RMEM_MAX.write_text(str(most)))

    def _check(self) -> None:
        secrets_file.lend_to_this_process(SECRETS_FILE)
        try:
            load_config(self.config_path)
        except UserError as error:
            raise UserError(f"{error}\nSet it in {SECRETS_FILE}, and install again.") from None
        run = ["systemd-run", "--quiet", "--pipe", "--wait", "--collect", f"--unit={_CHECK_UNIT}"]
        run += [f"--property={setting}" for setting in sandbox_settings(self.state_dir, self._rights)]
        try:
            call(*run, self._program, "check", self.config_path)
        except StepError:
            raise UserError("the check above failed, so the unit was left as it was") from None
        finally:  # Ctrl-C does not reach it
            subprocess.run(["systemctl", "stop", _CHECK_UNIT], capture_output=True)

    def _unit(self) -> Iterator[Step]:
        yield from helper_steps(UNIT_FILE.parent, self._rights.helpers)
        if installed_unit() != self.unit:
            yield Step(f"write {UNIT_FILE}", lambda: write_file(UNIT_FILE, self.unit, 0o644))

    def _link(self) -> Iterator[Step]:
        is_free = COMMAND_LINK.is_symlink() or not COMMAND_LINK.exists()
        if is_free and COMMAND_LINK.resolve() != self._program.resolve():
            yield command(
                f"link {COMMAND_LINK} to {self._program}", "ln", "-sfn", self._program, COMMAND_LINK
            )


def _add_user() -> None:
    call("groupadd", "--system", "--force", USER)
    # GStreamer and CUDA keep their caches in the home folder.
    home = ["--home-dir", str(SERVICE_STATE_ROOT), "--no-create-home"]
    call("useradd", "--system", "--gid", USER, *home, "--shell", "/usr/sbin/nologin", USER)


def _restart() -> None:
    call("systemctl", "daemon-reload")
    call("systemctl", "restart", "edgeguard")


def removal_steps() -> list[Step]:
    unit = installed_unit()
    if unit is None:
        return []
    steps = [command("stop the service, now and at boot", "systemctl", "-q", "disable", "--now", "edgeguard")]
    if COMMAND_LINK.is_symlink() and str(COMMAND_LINK.readlink()) in unit:
        steps.append(Step(f"remove {COMMAND_LINK}", COMMAND_LINK.unlink))
    if SYSCTL_FILE.exists():
        steps.append(Step(f"remove {SYSCTL_FILE}", SYSCTL_FILE.unlink))
    return [
        *steps,
        *helper_steps(UNIT_FILE.parent, ()),
        Step(f"remove {UNIT_FILE}", UNIT_FILE.unlink),
        command("tell systemd", "systemctl", "daemon-reload"),
    ]
