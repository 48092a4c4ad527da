"""What a restart, a crash and a hang cost the line."""

import os
import signal
import time
from contextlib import closing
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from proofs.benchmarks.sides.plain_peers import Break, Monit, StopThenStart
from proofs.benchmarks.sides.rig import FPS, Row, inspected, medians, pause, spare_of, unix_s
from support.waiting import wait_for

_HANDOVERS_A_RUN = 10
_LOAD, _LOAD_WITHIN = 0.7, 0.07
_TRIES_FOR_THE_LOAD = 10


class Handovers(NamedTuple):
    frames: int
    frames_missed: int
    load: float
    longest_gap_ms: float
    longest_s: float
    usual_s: float


def handovers(rig):
    """The rate makes up for what the steps of the input size leave, so that the load is 70%."""
    model = rig.model_at(_LOAD)
    latencies_ms = [rig.latency_ms(model)]

    def edgeguard():
        for _ in range(_TRIES_FOR_THE_LOAD):
            fps = round(_LOAD * 1000 / median(latencies_ms[-3:]), 1)
            with rig.edgeguard(model, {"top": rig.sensor(fps)}) as device:
                spare_of(device)
                timed = device.wait_results(FPS, model="model")
                latencies_ms.append(median(each["latency_ms"] for each in timed))
                # A shared machine's speed drifts. This is settled before any handover, never by its outcome.
                if abs((load := latencies_ms[-1] * fps / 1000) - _LOAD) > _LOAD_WITHIN:
                    continue
                seen = len(device.results)
                took_s = _hand_over(device, _HANDOVERS_A_RUN, results_between=5)
                results = device.results[seen:]
            gap_ms, missed = _break_in(results)
            return Handovers(len(results), missed, round(load, 2), gap_ms, max(took_s), median(took_s))
        raise AssertionError("the machine's speed does not hold still")

    idle_s = _idle_load_s(rig, model)
    [ours] = rig.in_turns(5, edgeguard)
    restarted, monit = (medians(runs).frames_missed for runs in rig.in_turns(1, *_peers(rig, "restart")))
    missed, longest_s = sum(run.frames_missed for run in ours), max(run.longest_s for run in ours)
    loads, size = sorted(run.load for run in ours), "{}×{}".format(*model["input_size"])
    return Row(
        f"Frames missed in {len(ours) * _HANDOVERS_A_RUN} handovers of yolov8n at {_LOAD:.0%} load",
        "0, and each within 5× its idle load",
        f"{missed} of {sum(run.frames for run in ours)}, at {loads[0]:.0%} to {loads[-1]:.0%} load ({size}); "
        f"they took {medians(ours).usual_s / idle_s:.1f}× the idle {idle_s:.2f} s, "
        f"and {longest_s / idle_s:.1f}× at most",
        f"at each restart, at half load: stop-then-start {restarted:.0f}, Monit {monit:.0f}",
        missed == 0 and longest_s <= 5 * idle_s,
    )


def _hand_over(device, count, results_between):
    took_s, pids = [], {device.status()["worker_pid"]}
    for nth in range(1, count + 1):
        reply = device.command("restart_worker")
        assert reply["ok"], reply
        # Reading the events in a loop would be a load of its own.
        while (pid := device.status()["worker_pid"]) in pids:
            time.sleep(0.1)
        pids.add(pid)
        took_s.append(device.wait_event("worker_restarted", nth)["data"]["handover_s"])
        time.sleep(results_between / FPS)
    return took_s


def _idle_load_s(rig, model):
    """A handover with a frame a second. As in the runs, there is no time between them for a new spare."""
    with rig.edgeguard(model, {"top": rig.sensor(1)}, first={"model": "model"}) as device:
        return median(_hand_over(device, 5, results_between=5))


def kill_with_standby(rig):
    [ours] = rig.in_turns(5, _fault(rig, signal.SIGKILL, standby=True))
    restarted, monit = rig.in_turns(1, *_peers(rig, "kill"))
    return Row(
        "Longest gap in results after SIGKILL of the worker, with standby",
        "≤ 150 ms, 0 missed",
        _describe(ours),
        "; ".join(
            f"{name} {medians(runs).gap_ms:.0f} ms, {medians(runs).frames_missed:.0f} missed"
            for name, runs in (("stop-then-start", restarted), ("Monit", monit))
        ),
        medians(ours).gap_ms <= 150 and not any(run.frames_missed for run in ours),
    )


def hang_with_standby(rig):
    [ours] = rig.in_turns(3, _fault(rig, signal.SIGSTOP, standby=True))
    return Row(
        "The gap after a hang (SIGSTOP), with standby",
        "≤ 1 s",
        _describe(ours),
        "",
        medians(ours).gap_ms <= 1000,
    )


def hang_without_standby(rig):
    [ours] = rig.in_turns(3, _fault(rig, signal.SIGSTOP, standby=False, spares_mib=[]))
    load_ms = 1000 * _idle_load_s(rig, rig.half_load_model)
    return Row(
        "The gap after a hang, without standby",
        "≤ 1 s and the model's load",
        _describe(ours),
        f"an idle load {load_ms:.0f} ms",
        max(run.gap_ms for run in ours) <= 1000 + load_ms,
    )


def kill_without_standby(rig):
    def cold_start():
        with closing(StopThenStart(rig)) as script:
            return script.start()

    spares_mib = []
    ours, theirs = rig.in_turns(
        5, _fault(rig, signal.SIGKILL, standby=False, spares_mib=spares_mib), cold_start
    )
    ratio = medians(ours).gap_ms / median(theirs)
    return Row(
        "The gap after SIGKILL, without standby",
        "≤ 0.7×, for at most 50 MiB",
        f"{ratio:.2f}×: {_describe(ours)}; the spare's own memory is {median(spares_mib):.0f} MiB",
        f"the plain script's cold start {median(theirs):.0f} ms",
        ratio <= 0.7 and median(spares_mib) <= 50,
    )


def _fault(rig, number, *, standby, spares_mib=None):
    """A new service each time, since a repeated crash is answered with back-off."""

    def edgeguard():
        with rig.edgeguard(rig.half_load_model, inference={"standby": standby}) as device:
            wait_for(lambda: not standby or device.status()["standby_pid"], "the standby")
            if not standby:
                spares_mib.append(spare_of(device).memory_full_info().uss / 2**20)
            pid = device.status()["worker_pid"]
            pause()
            seen = len(device.results) - 2
            os.kill(pid, number)
            device.wait_event("worker_restarted")
            device.wait_results(FPS, model="model")
            return _break_in(device.results[seen:])

    return edgeguard


def _peers(rig, action):
    def run(kind):
        with closing(kind(rig)) as peer:
            peer.start()
            return getattr(peer, action)()

    def stop_then_start():
        return run(StopThenStart)

    def monit():
        return run(Monit)

    return stop_then_start, monit


def _break_in(results):
    """Misses are counted from the camera's own ids, as the peers' are, and not from edgeguard's books."""
    done = inspected(results)
    gap_s = max(unix_s(after) - unix_s(before) for before, after in pairwise(done))
    exposed = results[-1]["camera_frame_id"] - results[0]["camera_frame_id"] + 1
    return Break(round(gap_s * 1000, 1), exposed - len({each["camera_frame_id"] for each in done}))


def _describe(runs):
    worst_ms, missed = max(run.gap_ms for run in runs), sum(run.frames_missed for run in runs)
    return f"{medians(runs).gap_ms:.0f} ms (worst {worst_ms:.0f}), {missed} missed in {len(runs)} runs"
