"""Two lines: one hands over every 10 s and must not grow, and one runs healthy and must write little."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

from drill.census import take_census
from support.broker import Broker
from support.device import Device
from support.waiting import free_port, wait_for

EVERY_S = 10
WARM_UP_S = 300
MOST_GROWTH_BYTES = 2 * 2**20
MOST_BYTES_A_DAY = 50e6


def start_line(folder, name, broker):
    device = Device(folder / name)
    return device.start(
        # So that a frozen copy of the code, if there is one, is also what the service runs.
        env={"PYTHONPATH": os.pathsep.join(sys.path)},
        device={"id": name},
        cameras={"top": device.sim_camera(fps=10)},
        models=[device.faulty("heavy", {"delay_ms": 20}), device.faulty("light", {"delay_ms": 10})],
        mqtt={"url": broker.url},
        prometheus={"listen": f"127.0.0.1:{free_port()}"},
    )


def hand_over(device):
    """Returns once the old worker has gone, so that every sample sees the same state."""
    old_pid = wait_for(lambda: device.status()["worker_pid"], "a worker")
    wait_for(lambda: device.command("restart_worker")["ok"], "the handover to be accepted")
    wait_for(lambda: old_pid not in [child.pid for child in device.children()], "the old worker to go", 120)


def sample(device):
    census = take_census(device.process.pid)
    with urllib.request.urlopen(f"http://{device.config.prometheus.listen}/metrics", timeout=30) as page:
        page.read()
    return asdict(census)


def soak(folder, minutes):
    with ExitStack() as stack, (folder / "samples.jsonl").open("w", buffering=1) as kept:
        broker = stack.enter_context(closing(Broker(folder).start()))
        churning, healthy = (
            stack.enter_context(closing(start_line(folder, name, broker))) for name in ("churning", "healthy")
        )
        samples, began_s = [], time.monotonic()
        while not samples or samples[-1]["t_s"] < minutes * 60:
            time.sleep(max(0, began_s + len(samples) * EVERY_S - time.monotonic()))
            hand_over(churning)
            now = {"t_s": time.monotonic() - began_s, "load": os.getloadavg()[0]}
            samples.append(now | {"churning": sample(churning), "healthy": sample(healthy)})
            print(json.dumps(samples[-1]), file=kept)
        for device in (churning, healthy):
            device.stop()
            device.assert_every_frame_has_one_result_in_order()
        return samples, churning, healthy


def judge(samples, churning, healthy):
    warm = [each for each in samples if each["t_s"] >= WARM_UP_S]

    def ends(key):
        """Medians of a minute: a sample may catch a connection or a thread in passing."""
        return [statistics.median(each["churning"][key] for each in part) for part in (warm[:7], warm[-7:])]

    span_s = warm[-1]["t_s"] - warm[0]["t_s"]
    daily_bytes = (
        (warm[-1]["healthy"]["written_bytes"] - warm[0]["healthy"]["written_bytes"]) * 86_400 / span_s
    )
    handovers = len(churning.events("worker_restarted", reason="command"))
    yield f"{handovers} handovers in {samples[-1]['t_s'] / 60:.1f} min", handovers == len(samples)
    yield f"{len(churning.missed())} of {len(churning.results)} frames missed", not churning.missed()
    for name, key in (("RSS", "rss_bytes"), ("anonymous RSS", "anonymous_bytes")):
        first, last = ends(key)
        growth_bytes = max(each["churning"][key] for each in warm) - first
        yield (
            f"{name} {first / 2**20:.2f} to {last / 2**20:.2f} MiB, at most +{growth_bytes / 2**20:.2f}",
            growth_bytes < MOST_GROWTH_BYTES,
        )
    for key in ("descriptors", "threads", "processes"):
        first, last = ends(key)
        yield f"{key} {first} to {last}", last <= first
    yield (
        f"healthy line: {daily_bytes / 1e6:.1f} MB written a day, from {span_s / 60:.1f} min "
        f"with {len(healthy.events())} events",
        0 < daily_bytes < MOST_BYTES_A_DAY,  # 0 means a tmpfs, where nothing is counted
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=45)
    arguments = parser.parse_args()
    if arguments.minutes * 60 < WARM_UP_S + 120:
        parser.error("a soak needs 7 minutes or more, as the first 5 are warm-up")
    folder = Path(tempfile.mkdtemp(prefix="soak-", dir="/var/tmp"))
    print(f"Samples and logs: {folder}", flush=True)
    samples, *devices = soak(folder, arguments.minutes)
    verdicts = list(judge(samples, *devices))
    for text, is_good in verdicts:
        print("ok  " if is_good else "FAIL", text)
    print(f"Median load {statistics.median(each['load'] for each in samples):.1f} on {os.cpu_count()} cores")
    return int(not all(is_good for _, is_good in verdicts))


if __name__ == "__main__":
    sys.exit(main())
