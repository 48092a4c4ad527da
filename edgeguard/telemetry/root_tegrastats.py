"""The memory controller's load, from a tegrastats that systemd runs as root. Nobody else may read it."""

import socket
from pathlib import Path

from edgeguard.ipc.root_sockets import TEGRASTATS_SOCKET
from edgeguard.readings import Reading
from edgeguard.telemetry import child, tegrastats
from edgeguard.telemetry.source import Pace, Sample, Samples, SourceAbsentError, SourceError


def samples(root: Path, pace: Pace) -> Samples:
    path = root / TEGRASTATS_SOCKET.relative_to("/")
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as link:
        try:
            link.connect(str(path))
        except (FileNotFoundError, ConnectionRefusedError):
            raise SourceAbsentError(f"nothing listens at {path}") from None
        except OSError as error:
            raise SourceError(f"{path} cannot be opened: {error}") from None
        yield from child.read_samples(link.fileno(), _memory_controller, pace)


def _memory_controller(line: str) -> Sample | None:
    if (reading := tegrastats.parse_line(line)) is None:
        return None
    return Sample(Reading(emc_percent=reading.emc_percent, emc_clock_hz=reading.emc_clock_hz))
