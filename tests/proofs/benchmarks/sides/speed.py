"""What a frame costs, and how many get through."""

import subprocess
import sys
import time
from contextlib import closing
from itertools import islice
from statistics import median
from typing import NamedTuple

import psutil

from proofs.benchmarks.sides.rig import (
    FPS,
    Row,
    cpu_s,
    environment,
    inspected,
    medians,
    results_over,
    spare_of,
    tree_of,
    ultralytics,
    unix_s,
)
from support.broker import Broker

_TIMED_FRAMES = 90
_SATURATED_S = 5
_TOTAL_FPS = 60
_COUNTED_S = 4


class Timed(NamedTuple):
    latency_ms: float
    boxes: float
    age_ms: float = 0


def overhead(rig):
    def edgeguard():
        with rig.edgeguard(rig.near_empty_model) as device:
            spare_of(device)
            results = device.wait_results(_TIMED_FRAMES, model="model")
        return medians(
            [Timed(each["latency_ms"], len(each["detections"]), each["age_ms"]) for each in results]
        )

    def predict():
        with ultralytics("time", rig.near_empty_model["path"], rig.pictures_file, FPS) as process:
            lines = list(islice(process.stdout, 15, 15 + _TIMED_FRAMES))
        return medians([Timed(*map(float, line.split())) for line in lines])

    ours, theirs = map(medians, rig.in_turns(3, edgeguard, predict))
    assert ours.boxes == theirs.boxes > 0
    ratio = ours.latency_ms / theirs.latency_ms
    return Row(
        "Time a frame outside the network",
        "≤ 0.3×",
        f"{ratio:.2f}×: {ours.latency_ms:.2f} ms ({ours.age_ms:.2f} ms from capture to result)",
        f"Ultralytics `predict` {theirs.latency_ms:.2f} ms",
        ratio <= 0.3,
    )


def saturated(rig):
    model = rig.export("yolov8n-dynamic")

    def edgeguard():
        with rig.edgeguard({"path": model, "input_size": [side, side]}, {"top": camera}) as device:
            spare_of(device)
            results = results_over(device, _SATURATED_S)
        done = inspected(results)
        assert len(done) < len(results), "this machine keeps up with the stream, so it is not saturated"
        return (len(done) - 1) / (unix_s(done[-1]) - unix_s(done[0]))

    def bare_loop(side, spinning):
        command = [
            sys.executable,
            "-m",
            "proofs.benchmarks.sides.bare_loop",
            model,
            str(side),
            camera["source"],
            str(_SATURATED_S),
            spinning,
        ]
        return float(subprocess.check_output(command, env=environment()))

    def spinning():
        return bare_loop(side, "1")

    def sleeping():
        return bare_loop(side, "0")

    with rig.rtsp_camera() as camera:
        # A fast machine keeps up with the stream at the usual size, and then the camera sets the rate.
        side = next(each for each in (640, 800, 960, 1280, 1920) if bare_loop(each, "1") < 0.8 * FPS)
        ours, *loops = map(median, rig.in_turns(3, edgeguard, spinning, sleeping))
    theirs = max(loops)  # which is faster depends on how many cores are free
    return Row(
        "Saturated FPS with yolov8n, fully supervised",
        "≥ 0.97×",
        f"{ours / theirs:.2f}×: {ours:.1f} FPS at {side}×{side}",
        f"a bare loop beside a decoder {theirs:.1f} FPS",
        ours / theirs >= 0.97,
    )


def whole_tree(rig):
    model = rig.near_empty_model

    def edgeguard():
        with rig.edgeguard(model, {"top": camera}, mqtt={"url": broker.url}) as device:
            before_s = cpu_s(tree := tree_of(device))
            results = results_over(device, _COUNTED_S)
            return (cpu_s(tree) - before_s) * 1000 / len(inspected(results))

    def station():
        top = camera | {"trigger_window": ["0ms", "100ms"]}
        tables = {"mqtt": {"url": broker.url}, "station": {"parts_by": "trigger", "deadline": "500ms"}}
        with rig.edgeguard(model, {"top": top}, first={"count": 15}, **tables) as device:
            before_s, seen = cpu_s(tree := tree_of(device)), len(device.results)
            for _ in range(_COUNTED_S):
                assert device.command("trigger")["ok"]
                time.sleep(1)
            spent_s, results = cpu_s(tree) - before_s, device.results[seen:]
        assert len(inspected(results)) == _COUNTED_S, {each["reason"] for each in results}
        return spent_s * 1000 / len(results)

    def peer(module, *arguments):
        command = [sys.executable, "-m", f"proofs.benchmarks.sides.{module}", camera["source"], *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as process:
            cpu_ms = _cpu_ms_a_line(process)
            process.kill()
            return cpu_ms

    def decoding():
        return peer("decode_only")

    def plain_loop():
        return peer("plain_stream", model["path"])

    def same_work():
        return peer("same_work", model["path"], "1", str(broker.port))

    def same_work_for_parts():
        return peer("same_work", model["path"], str(FPS), str(broker.port))

    with rig.rtsp_camera(1920, 1080) as camera, closing(Broker(rig.new_folder()).start()) as broker:
        plain, ours, decoder, parts = map(median, rig.in_turns(3, plain_loop, edgeguard, decoding, station))
        bare, bare_parts = map(median, rig.in_turns(2, same_work, same_work_for_parts))

    def row(measure, most, ours_ms, peer, peer_ms, bare_ms):
        theirs = f"{peer} {peer_ms:.1f} ms; the same work in a bare loop {bare_ms / peer_ms:.2f}×"
        figure = f"{ours_ms / peer_ms:.2f}×: {ours_ms:.1f} ms"
        return Row(measure, f"≤ {most}×", figure, theirs, ours_ms / peer_ms <= most)

    return [
        row(
            "The whole tree's CPU time a frame, from 1080p H.264", 2.2, ours, "decoding alone", decoder, bare
        ),
        row("The same, beside a plain loop", 1.15, ours, "decode, prepare, infer and NMS", plain, bare),
        row(
            "The same stream, as a station with a part a second",
            1.4,
            parts,
            "decoding alone",
            decoder,
            bare_parts,
        ),
    ]


def _cpu_ms_a_line(process):
    """For a peer that prints a line for each frame."""
    assert len(list(islice(process.stdout, FPS))) == FPS
    before_s = cpu_s([peer := psutil.Process(process.pid)])
    frames = len(list(islice(process.stdout, FPS * _COUNTED_S)))
    return (cpu_s([peer]) - before_s) * 1000 / frames


def ten_cameras(rig):
    def cpu_ms_a_frame(count):
        cameras = {f"cam{index}": rig.sensor(_TOTAL_FPS / count, index / count) for index in range(count)}
        with rig.edgeguard(rig.near_empty_model, cameras) as device:
            for name in cameras:
                device.wait_results(camera=name, model="model")
            before_s = cpu_s(tree := tree_of(device))
            results = results_over(device, _COUNTED_S)
            return (cpu_s(tree) - before_s) * 1000 / len(inspected(results))

    def ten():
        return cpu_ms_a_frame(10)

    def one():
        return cpu_ms_a_frame(1)

    ours, theirs = map(median, rig.in_turns(3, ten, one))
    return Row(
        "CPU time a frame with 10 cameras",
        "≤ 1.2×",
        f"{ours / theirs:.2f}×: {ours:.2f} ms",
        f"1 camera {theirs:.2f} ms",
        ours / theirs <= 1.2,
    )
