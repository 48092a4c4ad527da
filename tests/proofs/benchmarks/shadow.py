"""A shadow beside a line at 50% load: what the line misses, and whether `validate` finds the same."""

import argparse
import json
import tempfile
import time
from contextlib import closing
from importlib.resources import files
from pathlib import Path
from statistics import median

import cv2

from edgeguard.cli import client
from edgeguard_sim.wafer import Wafer
from proofs.benchmarks.sides.rig import inspected, results_over, spare_of
from support.device import Device
from support.fleet import configure_line

SIZE, PICTURES, DEADLINE = (1280, 720), 100, "200ms"
# Tiles make a frame take about as long as with a real model. Without them, half load is over 100 parts
# a second, and the camera and the supervisor leave no core free.
HEAVY, LIGHT = (
    {"name": name, "path": str(files("edgeguard_models") / f"wafer_{name}.onnx"), "tile": 640}
    for name in ("heavy", "light")
)


def start(device, pictures, fps):
    camera = {"source": "plugin:support.fleet:open_camera", "width": SIZE[0], "height": SIZE[1], "fps": fps}
    camera["options"] = {"pictures": str(pictures)}
    station = {"parts_by": "frame", "deadline": DEADLINE}
    configure_line(device, cameras={"top": camera}, models=[HEAVY], station=station, revisions=None)
    spare_of(device.start())
    return median(each["latency_ms"] for each in inspected(results_over(device, 2)))


def at_half_load(folder, pictures):
    """A frame takes longer at a higher rate, since the camera and the supervisor share the cores."""
    fps = 20
    for step in range(12):
        latency_ms = start(device := Device(folder / f"line{step}"), pictures, fps)
        if 48 <= (percent := fps * latency_ms / 10) <= 58:
            print(f"{fps} FPS at {latency_ms:.1f} ms a frame: {percent:.0f}% load")
            return device
        device.close()
        fps = round((fps + 520 / latency_ms) / 2)
    raise AssertionError("the machine's speed does not hold still")


def trial(device, model, for_s):
    """It asks through the socket, as the commands do. To start Python for each would be a load of its own."""
    device.configure(**device.tables | {"models": [model]})
    since_ts, seen = device.status()["ts"], len(device.results)
    applied = client.ask(device.home, "apply", None, path=str(device.path.resolve()), shadow=True)
    assert applied["ok"], applied
    time.sleep(for_s)
    summary, results = device.command("shadow", stop=True)["data"], device.results[seen:]
    return (since_ts, device.status()["ts"]), results, summary


def costs_nothing(device, model, period, results, summary):
    parts = device.cli("parts", "--json", "--since", period[0], "--until", period[1]).stdout.splitlines()
    late = sum(json.loads(each)["reason"] == "deadline" for each in parts)
    missed = sum(each["result"] == "not_inspected" for each in results)
    counts = {key: value for key, value in summary.items() if key != "records"}
    print(f"{model['name']}: {missed} of {len(results)} frames and {late} of {len(parts)} deadlines missed")
    print(counts)
    return bool(parts) and not (missed or late) and summary["ended"] == "stopped"


def is_as_validate_finds(device, pictures, model, summary):
    """With the line stopped, since `validate` would yield to it."""
    device.configure(**device.tables | {"models": [model]})
    ours = {(frame["frame_name"], frame["shadow"]) for each in summary["records"] for frame in each["frames"]}
    changed = json.loads(device.cli("validate", "--pictures", pictures, "--json").stdout)["changed"]
    theirs = {(Path(each["file"]).name, each["after"]) for each in changed}
    print(f"{model['name']} differs on {len(ours)}, by validate on {len(theirs)}; {len(ours & theirs)} alike")
    return ours == theirs and bool(ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40)
    for_s = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder:
        (pictures := Path(folder) / "pictures").mkdir()
        wafer = Wafer(0, *SIZE, defect_rate=0.4)
        for number in range(PICTURES):
            cv2.imwrite(str(pictures / f"{number:03d}.png"), wafer.picture(number))
        with closing(at_half_load(Path(folder), pictures)) as device:
            # At their usual threshold, the two models agree on all these pictures.
            models = [each | {"score_threshold": 0.8} for each in (LIGHT, HEAVY)]
            trials = [(model, *trial(device, model, for_s)) for model in models]
            device.stop()
            is_free = [costs_nothing(device, *each) for each in trials]
            is_same = [
                is_as_validate_finds(device, pictures, model, summary) for model, *_, summary in trials
            ]
            return not all([*is_free, *is_same])


if __name__ == "__main__":
    raise SystemExit(main())
