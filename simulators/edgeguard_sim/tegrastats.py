"""A stand-in for tegrastats that prints simulated Orin Nano lines.

`install(folder)` puts it in a folder for PATH, and `tell(folder, ...)` steers it, even while it runs.
"""

import argparse
import json
import random
import shlex
import sys
import time
from pathlib import Path
from typing import Literal

Behaviour = Literal["normal", "die", "hang", "rubbish"]

_CONTROL_FILE = "tegrastats-control.json"


def install(folder: Path) -> Path:
    """Write an executable named tegrastats into `folder`, and return its path."""
    folder.mkdir(parents=True, exist_ok=True)
    program = folder / "tegrastats"
    control = folder.absolute() / _CONTROL_FILE
    command = [sys.executable, "-m", "edgeguard_sim.tegrastats", "--control", str(control)]
    program.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    program.chmod(0o755)
    return program


def tell(
    folder: Path,
    behaviour: Behaviour = "normal",
    *,
    gpu_percent: int | None = None,
    emc_percent: int | None = None,
    temp_c: float | None = None,
) -> None:
    """Steer the stand-in installed in `folder`. A figure left out wanders as on a healthy board."""
    orders = {
        "behaviour": behaviour,
        "gpu_percent": gpu_percent,
        "emc_percent": emc_percent,
        "temp_c": temp_c,
    }
    draft = folder / f"{_CONTROL_FILE}.new"
    draft.write_text(json.dumps({name: value for name, value in orders.items() if value is not None}))
    draft.replace(folder / _CONTROL_FILE)


def line(
    noise: random.Random,
    gpu_percent: int | None = None,
    emc_percent: int | None = None,
    temp_c: float | None = None,
) -> str:
    gpu = noise.randint(30, 40) if gpu_percent is None else gpu_percent
    emc = noise.randint(10, 14) if emc_percent is None else emc_percent
    hottest = round(noise.uniform(51, 52), 3) if temp_c is None else temp_c
    cores = ",".join(f"{noise.randint(5, 30)}%@1728" for _ in range(6))
    compute_mw = round(1500 + 80 * gpu)
    rails = {"VDD_IN": compute_mw + 5200, "VDD_CPU_GPU_CV": compute_mw, "VDD_SOC": 2400}
    return (
        f"{time.strftime('%m-%d-%Y %H:%M:%S')} RAM {noise.randint(3010, 3020)}/7607MB (lfb 5x4MB) "
        f"SWAP 0/3804MB (cached 0MB) CPU [{cores}] EMC_FREQ {emc}%@3199 GR3D_FREQ {gpu}%@[1012] "
        f"NVDEC off NVJPG off VIC off OFA off APE 200 cpu@{hottest - 1:g}C gpu@{hottest:g}C tj@{hottest:g}C "
        + " ".join(f"{rail} {milliwatts}mW/{milliwatts}mW" for rail, milliwatts in rails.items())
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="tegrastats", description=__doc__)
    parser.add_argument("--interval", type=int, default=1000, metavar="MS")
    parser.add_argument("--control", type=Path, metavar="FILE", help="JSON as tell() writes it")
    args = parser.parse_args()
    noise = random.Random(0)
    while True:
        time.sleep(args.interval / 1000)
        orders = json.loads(args.control.read_text()) if args.control and args.control.exists() else {}
        behaviour = orders.pop("behaviour", "normal")
        if behaviour == "die":
            return 1
        while behaviour == "hang":  # for good: only a new process reads the next order
            time.sleep(3600)
        if behaviour == "rubbish":
            sys.stdout.buffer.write(noise.randbytes(300) + b"\n")
            sys.stdout.flush()
        else:
            print(line(noise, **orders))  # not flushed, so a pipe buffers it as it may the real one's


if __name__ == "__main__":
    sys.exit(main())
