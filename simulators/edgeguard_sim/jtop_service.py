"""A stand-in for jtop.service that the real jetson-stats client accepts. It reports a simulated AGX Orin.

Run it as `python -m edgeguard_sim.jtop_service SOCKET`; signal the process to make it die or hang.
"""

import argparse
import queue
import threading
import time
from importlib.metadata import version
from multiprocessing.managers import DictProxy, EventProxy, SyncManager  # type: ignore[attr-defined]
from pathlib import Path
from typing import Any

WORKER_PID = 4242


class _Manager(SyncManager):
    pass


class _Requests:
    """The client's control queue: it puts requests, and gets the service's description back."""

    def __init__(self, description: dict[str, Any]) -> None:
        self._description = description
        self._answers: queue.Queue[dict[str, Any]] = queue.Queue(maxsize=16)

    def put(self, request: dict[str, Any]) -> None:
        if "interval" in request:
            self._answers.put({"init": self._description})

    def get(self, block: bool = True) -> dict[str, Any]:
        return self._answers.get(block)

    def empty(self) -> bool:
        return self._answers.empty()


def _stats(gpu_percent: float) -> dict[str, Any]:
    """In the service's units: kB, kHz and mW."""
    rails = {"VDD_GPU_SOC": 5000, "VDD_CPU_CV": 2000, "VIN_SYS_5V0": 4000, "VDDQ_VDD2_1V8AO": 500}
    return {
        "gpu": {"gpu": {"type": "integrated", "status": {"load": gpu_percent}, "freq": {"cur": 1_300_500}}},
        "mem": {
            "RAM": {"tot": 32_000_000, "used": 6_000_000},
            "SWAP": {"tot": 16_000_000, "used": 1024},
            # The real service divides activity by the clock, both in kHz: this load of 12% becomes 0.
            "EMC": {"cur": 3_199_000, "val": 383_880 // 3_199_000, "online": True},
        },
        "temperature": {"cpu": {"temp": 52.5, "online": True}, "cv0": {"temp": -256, "online": False}},
        "power": {
            "rail": {name: {"power": milliwatts} for name, milliwatts in rails.items()},
            "tot": {"power": sum(rails.values())},
        },
        "processes": [[WORKER_PID, "edgeguard", "I", "Graphic", 20, "S", 40.0, 900_000, 512_000, "python3"]],
        "fan": {},
        "nvp": {"status": [True], "thread": False, "model": {"name": "MAXN", "id": 0}},
    }


def serve(socket: Path, interval_s: float, gpu_percent: float, service_version: str) -> None:
    from jtop.core.common import get_key

    requests = _Requests(
        {
            "version": service_version,
            "interval": interval_s,
            "board": {"hardware": {"Module": "Simulated AGX Orin"}},
            "memory": "/swapfile",
            "fan": {},
            "jc": False,
            "nvpmodel": {"models": ["MAXN"], "default": {"name": "MAXN", "id": 0}},
        }
    )
    stats, updated = _stats(gpu_percent), threading.Event()
    _Manager.register("get_queue", lambda: requests)
    _Manager.register("sync_data", lambda: stats, DictProxy)
    _Manager.register("sync_event", lambda: updated, EventProxy)
    if socket.is_socket():  # left by a stand-in that was killed
        socket.unlink()
    server = _Manager(str(socket), get_key().encode()).get_server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    while True:
        updated.set()
        time.sleep(interval_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("socket", type=Path)
    parser.add_argument("--interval", type=float, default=1.0, metavar="SECONDS")
    parser.add_argument("--gpu-percent", type=float, default=61.5)
    parser.add_argument("--version", help="the version to claim; default: the installed client's")
    args = parser.parse_args()
    serve(args.socket, args.interval, args.gpu_percent, args.version or version("jetson-stats"))


if __name__ == "__main__":
    main()
