"""Two fixed commands that systemd runs as root when the service connects to a socket.

The service itself never has root, and nothing that it sends is read.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from edgeguard.deploy.steps import Step, call, write_file
from edgeguard.ipc.root_sockets import ARGUS_SOCKET, TEGRASTATS_SOCKET

_SOCKET_UNIT = """# Written by `edgeguard install`, which will write it again.
[Unit]
Description=edgeguard: {purpose}
PartOf=edgeguard.service

[Socket]
ListenStream={socket}
SocketGroup=edgeguard
SocketMode=0660
Accept=yes
MaxConnections=4
RemoveOnStop=yes
"""

_SERVICE_UNIT = """# Written by `edgeguard install`, which will write it again.
[Unit]
Description=edgeguard: {purpose}
CollectMode=inactive-or-failed

[Service]
{settings}
CapabilityBoundingSet=
NoNewPrivileges=yes
PrivateNetwork=yes
ProtectHome=yes
ProtectSystem=strict
"""


class RootHelper(NamedTuple):
    socket: Path
    purpose: str
    settings: tuple[str, ...]

    @property
    def socket_unit(self) -> str:
        return f"{self.socket.stem}.socket"

    @property
    def units(self) -> dict[str, str]:
        """The text of each file, by its name."""
        service = _SERVICE_UNIT.format(purpose=self.purpose, settings="\n".join(self.settings))
        return {
            self.socket_unit: _SOCKET_UNIT.format(purpose=self.purpose, socket=self.socket),
            f"{self.socket.stem}@.service": service,
        }


ARGUS = RootHelper(
    ARGUS_SOCKET, "restart a stuck nvargus-daemon", ("ExecStart=systemctl restart nvargus-daemon.service",)
)
TEGRASTATS = RootHelper(
    TEGRASTATS_SOCKET,
    "read memory bandwidth as root",
    (
        # Without stdbuf, a C program's lines would reach a socket only every few kilobytes.
        "ExecStart=-stdbuf --output=L tegrastats --interval 500",
        "StandardOutput=socket",
        "StandardError=journal",
        # It ends when the service hangs up.
        "IgnoreSIGPIPE=no",
    ),
)


def helper_steps(folder: Path, wanted: Sequence[RootHelper]) -> Iterator[Step]:
    """Writes the wanted helpers' units into systemd's folder, and takes the others away."""
    for helper in (ARGUS, TEGRASTATS):
        files = {folder / name: text for name, text in helper.units.items()}
        if helper in wanted:
            for path, text in files.items():
                if not path.is_file() or path.read_text(errors="replace") != text:
                    yield Step(f"write {path}, to {helper.purpose}", partial(write_file, path, text, 0o644))
        elif any(path.exists() for path in files):
            yield Step(f"stop and remove {helper.socket_unit}", partial(_remove, helper, list(files)))


def _remove(helper: RootHelper, files: Sequence[Path]) -> None:
    # A pattern matches only what is loaded, so it is no error if nothing runs.
    call("systemctl", "stop", f"{helper.socket.stem}*")
    for path in files:
        path.unlink(missing_ok=True)
