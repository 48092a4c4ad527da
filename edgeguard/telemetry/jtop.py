"""Readings from the jtop service. Only the child imports jetson-stats, which is optional and AGPL-3.0."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from edgeguard.readings import Reading
from edgeguard.telemetry import board, child
from edgeguard.telemetry.source import Pace, Sample, Samples, SourceAbsentError

SOCKET = "run/jtop.sock"
_PID_COLUMN, _GPU_KIB_COLUMN = 0, 8
_UNREAD_CLOCK_KHZ = 1


def samples(root: Path, pace: Pace) -> Samples:
    socket = root / SOCKET
    if not socket.exists():
        raise SourceAbsentError(f"jtop.service is not running ({socket} is missing)")
    if find_spec("jtop") is None:
        raise SourceAbsentError("the jetson-stats package is not installed")
    return child.follow_module(__name__, [str(socket), str(pace.every_s)], pace)


def _scaled(value: Any, factor: float = 1) -> float | None:
    return None if value is None else float(value) * factor


def _bytes(kibibytes: Any) -> int | None:
    return None if kibibytes is None else int(kibibytes) * 1024


def _sample(client: Any) -> Sample:
    gpu: Any = next(iter(client.gpu.values()), {})
    ram, swap, emc = (client.memory.get(part, {}) for part in ("RAM", "SWAP", "EMC"))
    milliwatts = {name: rail["power"] for name, rail in client.power.get("rail", {}).items()}
    # A named total is a measured rail. Any other is jtop's sum, which counts a rail twice on AGX Orin.
    if "name" in (total := client.power.get("tot", {})):
        milliwatts[total["name"]] = total["power"]
    reading = Reading(
        ram_used_bytes=_bytes(ram.get("used")),
        ram_total_bytes=_bytes(ram.get("tot")),
        swap_used_bytes=_bytes(swap.get("used")) if swap.get("tot") else None,
        # jtop gives 0.0 for a load that it cannot read. A true zero comes from sysfs or NVML.
        gpu_percent=_scaled(gpu.get("status", {}).get("load")) or None,
        gpu_clock_hz=_scaled(gpu.get("freq", {}).get("cur"), 1000),
        # jtop's EMC load is a fraction rounded down, so it is 0 whatever the traffic. It is left unknown.
        emc_clock_hz=_scaled(emc["cur"], 1000) if emc.get("cur", 0) > _UNREAD_CLOCK_KHZ else None,
        temp_c=board.hottest_c((name, float(sensor["temp"])) for name, sensor in client.temperature.items()),
        power_w=board.input_power_w(milliwatts),
        power_mode=None if client.nvpmodel is None else str(client.nvpmodel.name),
    )
    # The service runs as root, so it can read the nvmap table that we usually cannot.
    rows = (row for row in client.processes if row[_GPU_KIB_COLUMN])
    return Sample(reading, {int(row[_PID_COLUMN]): int(row[_GPU_KIB_COLUMN]) * 1024 for row in rows})


def _relay(socket: str, every_s: float) -> None:
    import jtop
    import jtop.service

    jtop.service.JTOP_PIPE = socket
    # Left alone, the client imports OpenCV just to learn its version.
    jtop.jtop._load_jetson_libraries = lambda client: None
    with jtop.jtop(interval=every_s) as client:
        while client.ok():
            child.print_sample(_sample(client))
    sys.exit("the service stopped answering")


if __name__ == "__main__":
    try:
        _relay(sys.argv[1], float(sys.argv[2]))
    except Exception as error:  # on one line, since the parent logs only the last
        sys.exit(" ".join(f"{type(error).__name__}: {error}".split()))
