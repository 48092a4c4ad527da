"""Kills the service while parts flow, from a PLC or from folders. Then it looks for their records."""

import argparse
import logging
import random
import signal
import struct
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from pathlib import Path

import cv2
import numpy as np
from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from edgeguard_sim.conveyor import name_of
from edgeguard_sim.plc import Timing
from proofs.drill.manager import Manager
from support.cell import VERDICTS, Cell
from support.device import Device
from support.waiting import wait_for

_PARTS_A_SECOND = 25
_PATIENCE_S = 120


class TriggeredLine:
    def __init__(self, device, seed):
        self.cell = Cell(device, window=("-15ms", "20ms"), station={"parts_by": "trigger", "deadline": "1s"})
        self._seed, self._plc = seed, None

    def wait_ready(self):
        # This PLC triggers every part, even late, so that a busy machine leaves none out.
        timing = Timing(_PARTS_A_SECOND, trigger_within_s=1.0, gate_after_s=1.2)
        self._plc = self._plc or self.cell.connect(timing, seed=self._seed)
        wait_for(lambda: self._plc.is_ready, "ready", _PATIENCE_S)

    def convey(self, count):
        self._plc.convey(count)

    @property
    def verdicts_read(self):
        return [(part.part_id, part.verdict) for part in self._plc.parts if part.verdict]

    def finish(self):
        """Gives the ids of the images that have been moved."""
        self.cell.close()
        return []


class FolderLine:
    """Two smart cameras write a file of each part. The PLC takes each verdict, and knows it by its id."""

    def __init__(self, device, seed):
        self._folders = [device.folder / name for name in ("top", "side")]
        table = {"width": 160, "height": 96, "after": "move"}
        cameras = {each.name: {"source": str(each), **table} for each in self._folders}
        for folder in self._folders:
            folder.mkdir()
        self.cell = Cell(device, station={"parts_by": "name", "deadline": "5s"})
        device.configure(**device.tables | {"cameras": cameras})
        self._chance, self._serial, self.verdicts_read = random.Random(seed), 0, []
        self._belt = np.random.default_rng(0).integers(60, 200, (96, 160, 3), np.uint8)
        self._is_ready, self._is_over = False, False
        self._reader = threading.Thread(target=self._read_verdicts, daemon=True)
        self._reader.start()

    def wait_ready(self):
        self._is_ready = False
        wait_for(lambda: self._is_ready, "ready", _PATIENCE_S)

    def convey(self, count):
        for _ in range(count):
            self._serial += 1
            for folder in self._folders:
                image = np.roll(self._belt, self._chance.randrange(160), axis=1)
                image[-1, :4, 0] = list(struct.pack(">I", self._serial))  # No two files are equal.
                if self._chance.random() < 0.05:
                    image[8:24, 8:24] = 1
                cv2.imwrite(str(folder / f"{name_of(self._serial)}.bmp"), image)
            time.sleep(1 / _PARTS_A_SECOND)

    def finish(self):
        is_empty = lambda: not any(any(each.glob("*.bmp")) for each in self._folders)  # noqa: E731
        wait_for(is_empty, "every image to be moved", _PATIENCE_S)
        self._is_over = True
        self._reader.join()
        moved = [path.stem for each in self._folders for path in each.glob("*/**/*.bmp")]
        assert len(moved) == 2 * self._serial
        return moved

    def _read_verdicts(self):
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # A lost connection is routine here.
        client = ModbusTcpClient("127.0.0.1", port=self.cell.port, timeout=1, retries=0)
        while not self._is_over:
            with suppress(ModbusException, OSError):
                registers = client.read_holding_registers(0, count=27).registers
                self._is_ready = bool(registers[1])
                if registers[4]:
                    part_id = struct.pack(">16H", *registers[10:26]).rstrip(b"\0").decode()
                    self.verdicts_read.append((part_id, registers[5]))
                    client.write_register(101, registers[4])
                    continue
            time.sleep(0.01)
        client.close()


LINES = {"plc": TriggeredLine, "folders": FolderLine}


def run(folder, kind, parts, kills, seed):
    """Gives the figures. Those that begin with "without" must be 0."""
    chance, share = random.Random(seed), parts // kills
    with closing(Device(folder)) as device:
        line = LINES[kind](device, seed)
        (device.folder / "log").touch()
        with closing(Manager(device, {})) as manager:
            for _ in range(kills):
                line.wait_ready()
                (conveyor := threading.Thread(target=line.convey, args=[share])).start()
                # Late in the run of parts, since the line sends none to a station that is down.
                conveyor.join((share - chance.uniform(0, 10)) / _PARTS_A_SECOND)
                with manager.down(signal.SIGKILL):
                    conveyor.join()
            line.wait_ready()
            moved = line.finish()
            device.command("find_part", part_id="none")  # It waits for the last records to be written.
            recorded = defaultdict(list)
            for record in line.cell.records():
                recorded[record["part_id"]].append(VERDICTS[record["verdict"]])
            killed = manager.exit_codes.count(-signal.SIGKILL)  # Clearing up kills it once more.
    read = line.verdicts_read
    return {
        "parts": share * kills,
        "kills": killed,
        "verdicts read, by number": dict(Counter(verdict for _, verdict in read)),
        "images moved": len(moved),
        "parts with more than one record": sum(len(each) > 1 for each in recorded.values()),
        "without their record: verdicts read": sum(each not in recorded[name] for name, each in read),
        "without a part: images moved": sum(not recorded[name] for name in moved),
    }


def main():
    parser = argparse.ArgumentParser(prog="proofs.drill.kills", description=__doc__)
    parser.add_argument("kind", choices=LINES)
    parser.add_argument("--parts", type=int, default=20_000, help="default: 20000")
    parser.add_argument("--kills", type=int, default=100, help="default: 100")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="kills-"))
    print(f"Records and logs: {folder}", flush=True)
    figures = run(folder, arguments.kind, arguments.parts, arguments.kills, arguments.seed)
    print(*(f"{name}: {value}" for name, value in figures.items()), sep="\n")
    return int(any(value for name, value in figures.items() if name.startswith("without")))


if __name__ == "__main__":
    sys.exit(main())
