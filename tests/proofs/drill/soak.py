"""Two lines: a busy station that must not grow, and a healthy line that must write little."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import threading
import time
import urllib.request
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

from edgeguard_sim.plc import Timing
from proofs.drill.census import take_census
from support.broker import Broker
from support.cell import Cell, conveyor_model
from support.device import Device
from support.rtsp import RtspServer, make_clip
from support.waiting import free_port, wait_for

EVERY_S = 10
WARM_UP_S = 300
MOST_GROWTH_BYTES = 2 * 2**20
MOST_BYTES_A_DAY = 50e6
# A changeover and a lost stream cost frames by design. A handover must not.
EXPECTED_MISSES = {"changeover", "camera_gap", "unreadable"}
# So that a frozen copy of the code, if there is one, is also what the service runs.
ENVIRONMENT = {"PYTHONPATH": os.pathsep.join(sys.path)}


def reporting(broker):
    return {"mqtt": {"url": broker.url}, "prometheus": {"listen": f"127.0.0.1:{free_port()}"}}


def start_healthy_line(folder, broker):
    device = Device(folder / "healthy")
    cameras = {"top": device.sim_camera(fps=10)}
    return device.start(env=ENVIRONMENT, device={"id": "healthy"}, cameras=cameras, **reporting(broker))


class BusyStation:
    """Two triggered cameras under a PLC, two products, and an RTSP camera that is no part of the station."""

    def __init__(self, folder, broker, stack):
        self.device = device = stack.enter_context(closing(Device(folder / "busy")))
        self._rtsp = stack.enter_context(closing(RtspServer(folder)))
        self._clip = make_clip(folder / "clip.mp4", "160x96", seconds=10, fps=5)
        products = {
            name: {"number": number, "models": [conveyor_model(name, product=number)]}
            for number, name in enumerate("ab", 1)
        }
        cell = Cell(
            device,
            window=("-100ms", "300ms"),
            device_keys={"id": "busy", "product": "a"},
            station={"parts_by": "trigger", "deadline": "1s", "cameras": ["top", "side"]},
            products=products,
            **reporting(broker),
        )
        device.tables["cameras"]["yard"] = {
            "source": self._rtsp.publish(self._clip),
            "width": 160,
            "height": 96,
        }
        device.configure(**device.tables).start(env=ENVIRONMENT)
        timing = Timing(parts_a_second=2, scan_s=0.02, trigger_within_s=0.09, gate_after_s=1.5)
        self.plc = stack.enter_context(closing(cell)).connect(timing)
        self.plc.product = 1
        threading.Thread(target=self.plc.convey, args=[10**9], daemon=True).start()

    def hand_over(self):
        """Returns once the old worker has gone, so that every sample sees the same state."""
        device = self.device
        old_pid = wait_for(lambda: device.status()["worker_pid"], "a worker")
        wait_for(lambda: device.command("restart_worker")["ok"], "the handover to be accepted")
        wait_for(lambda: old_pid not in [each.pid for each in device.children()], "the old worker to go", 120)

    def change_over(self):
        plc = self.plc
        plc.product = 3 - plc.product
        wait_for(lambda: (plc.registers or [0] * 4)[1:4:2] == [1, plc.product], "the changeover", 120)

    def reconnect(self):
        self._rtsp.publish(self._clip)
        self.device.wait_results(10, camera="yard", result="clear")


def sample(device):
    census = take_census(device.process.pid)
    with urllib.request.urlopen(f"http://{device.config.prometheus.listen}/metrics", timeout=30) as page:
        page.read()
    return asdict(census)


def soak(folder, minutes):
    with ExitStack() as stack, (folder / "samples.jsonl").open("w", buffering=1) as kept:
        broker = stack.enter_context(closing(Broker(folder).start()))
        station = BusyStation(folder, broker, stack)
        healthy = stack.enter_context(closing(start_healthy_line(folder, broker)))
        steps = [station.hand_over, station.reconnect, station.hand_over, station.change_over]
        samples, began_s = [], time.monotonic()
        while not samples or samples[-1]["t_s"] < minutes * 60:
            time.sleep(max(0, began_s + len(samples) * EVERY_S - time.monotonic()))
            (step := steps[len(samples) % len(steps)])()
            now = {"t_s": time.monotonic() - began_s, "load": os.getloadavg()[0], "step": step.__name__}
            samples.append(now | {"busy": sample(station.device), "healthy": sample(healthy)})
            print(json.dumps(samples[-1]), file=kept)
        for device in (station.device, healthy):
            device.stop()
            device.assert_every_frame_has_one_result_in_order()
        return samples, station, healthy


def ends(values):
    """Medians of a minute, since a sample may catch a connection or a thread in passing."""
    return statistics.median(values[:7]), statistics.median(values[-7:])


def judge_memory(warm, line):
    by_process = defaultdict(list)
    for each in warm:
        for process, size_bytes in each[line]["anonymous_bytes"].items():
            by_process[process].append(size_bytes)
    for process, sizes in by_process.items():
        if len(sizes) > len(warm) / 2:  # The busy station's workers last only seconds.
            (first, last), halfway = ends(sizes), ends(sizes[len(sizes) // 2 :])[0]
            yield (
                f"{line}, {process}: anonymous memory {first / 2**20:.2f} to {last / 2**20:.2f} MiB, "
                f"and {halfway / 2**20:.2f} halfway",
                last - first < MOST_GROWTH_BYTES,
            )


def judge(samples, station, healthy):
    warm = [each for each in samples if each["t_s"] >= WARM_UP_S]
    steps, busy = Counter(each["step"] for each in samples), station.device
    handovers = len(busy.events("worker_restarted", reason="command"))
    yield f"{dict(steps)} in {samples[-1]['t_s'] / 60:.1f} min", handovers == steps["hand_over"]
    missed = Counter(each["reason"] for each in busy.missed())
    yield f"of {len(busy.results)} frames, missed: {dict(missed)}", set(missed) <= EXPECTED_MISSES
    escapes = sum(each.is_defective and each.passed_gate for each in station.plc.parts)
    yield f"{escapes} defective parts passed, of {len(station.plc.parts)} simulated parts", not escapes
    for line in ("busy", "healthy"):
        yield from judge_memory(warm, line)
    for key in ("descriptors", "threads", "processes"):
        first, last = ends([each["busy"][key] for each in warm])
        yield f"{key} {first} to {last}", last <= first
    span_s = warm[-1]["t_s"] - warm[0]["t_s"]
    written_bytes = warm[-1]["healthy"]["written_bytes"] - warm[0]["healthy"]["written_bytes"]
    daily_bytes = written_bytes * 86_400 / span_s
    yield (
        f"healthy line: {daily_bytes / 1e6:.1f} MB written a day, with {len(healthy.events())} events",
        0 < daily_bytes < MOST_BYTES_A_DAY,  # Nothing is counted on a tmpfs.
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=120)
    arguments = parser.parse_args()
    if arguments.minutes * 60 < WARM_UP_S + 120:
        parser.error("a soak needs 7 minutes or more, as the first 5 are warm-up")
    folder = Path(tempfile.mkdtemp(prefix="soak-", dir="/var/tmp"))
    print(f"Samples and logs: {folder}", flush=True)
    samples, *lines = soak(folder, arguments.minutes)
    verdicts = list(judge(samples, *lines))
    for text, is_good in verdicts:
        print("ok  " if is_good else "FAIL", text)
    print(f"Median load {statistics.median(each['load'] for each in samples):.1f} on {os.cpu_count()} cores")
    return int(not all(is_good for _, is_good in verdicts))


if __name__ == "__main__":
    sys.exit(main())
