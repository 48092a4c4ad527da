"""Simulated plants around the real station, its handshake and its measure of delay. Each knows the truth.

The pictures are not drawn. The model says what each one shows, as a picture check without error would.
"""

import argparse
import heapq
import math
import random
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count

from edgeguard.capture.delay import DelayMeter
from edgeguard.core.frames.flow import FrameFlow, Stamp
from edgeguard.core.frames.frame import Inspection, RunIdentity
from edgeguard.core.rules import Verdict
from edgeguard.core.station.handshake import Handshake, LineState, PlcCounters
from edgeguard.core.station.part_ids import id_registers, read_id
from edgeguard.core.station.parts import Judged, Parts, ReleaseFrame
from edgeguard.core.station.plan import plan_of
from edgeguard.core.station.proof import PROOFS
from edgeguard.core.station.triggers import WiredCamera
from edgeguard.ipc.camera_messages import Captured
from edgeguard.modelspec import Found
from proofs.simulation.plant_day import draw_day, exposures, faults_of
from proofs.simulation.plant_layout import KINDS, draw_layout

_RUN = RunIdentity("plant", None, "revision", "run")
_ANSWERS = [Inspection("model", None, Found([]), Verdict(result), 1.0) for result in ("clear", "detected")]
_LINE = LineState(True, 2, 0)
_REOPEN_S = 0.5

# Each is taken out by a key that waives it, or by leaving its proof out.
SAFEGUARDS = {
    "frames and triggers in step": {"proofs": [each for each in PROOFS if each.reason != "out_of_step"]},
    "a part is in view": {"camera_keys": {"check_presence": False}},
    "the picture is no repeat": {"camera_keys": {"check_frozen": False}},
    "something has moved": {"camera_keys": {"check_same_part": False}},
    "the camera's timestamps": {"camera_keys": {"use_timestamps": False}},
}


class Plant:
    def __init__(self, seed, parts, *, proofs=PROOFS, camera_keys=None, faults=None, whole_pitches=False):
        self._chance = chance = random.Random(seed)
        self.layout = layout = draw_layout(chance, KINDS[seed % len(KINDS)])
        self.day = draw_day(
            chance,
            layout,
            parts,
            faults_of(layout) if faults is None else faults,
            whole_pitches=whole_pitches,
        )
        self._config, self._proofs = layout.config(camera_keys or {}), proofs
        self._steps, self._order, self.now_s = [], count(), 0.0
        # What went wrong, in words.
        self.wrong = []
        self.reasons = {}
        self._pairings, self._marks, self._core = {}, PlcCounters(), None
        self._number, self._in_flight, self._is_polling, self._plc_from_s = 0, {}, False, 0.0
        self._poll_phase_s = chance.uniform(0, layout.poll_s)
        self._unsent = None
        self._start()

    def run(self):
        for camera in self.layout.cameras:
            self._next_frame(camera, exposures(self._chance, self.layout, self.day, camera))
        for pulse in self.day.pulses:
            if pulse.to_plc:
                late = self.day.during("late PLC", pulse.at_s)
                self._at(
                    pulse.at_s + self._chance.uniform(0, self.layout.scan_s) + (late.size_s if late else 0),
                    self._sense,
                    pulse,
                )
        for episode in self.day.episodes:
            if episode.fault.endswith("restarts"):
                self._at(episode.from_s, self._restart, episode)
        self._at(self.day.parts[-1].at_s + 20, lambda: None)
        while self._steps:
            while self._core and (due_s := self._core.next_due_s) is not None and due_s <= self._steps[0][0]:
                self.now_s = max(self.now_s, due_s)
                self._take(self._core.expire(self.now_s))
            self.now_s, _, work, arguments = heapq.heappop(self._steps)
            work(*arguments)
        return self

    def _at(self, at_s, work, *arguments):
        heapq.heappush(self._steps, (max(at_s, self.now_s), next(self._order), work, arguments))

    # edgeguard

    def _start(self):
        self._core = Parts(plan_of(self._config, _RUN), self._pairings, self._proofs)
        self._handshake, self._shown = Handshake(self._marks), {}
        self._flow = FrameFlow()
        self._queues = {each.name: self._flow.add_camera(each.name, 0, None) for each in self.layout.cameras}
        self._busy_until_s, self._shows, self._open_s = 0.0, {}, {}
        self._meters, self._scenes, self._first_counts = {}, {}, {}

    def _restart(self, episode):
        if episode.fault == "camera restarts":
            self._reopen(episode.camera, episode.to_s)
        elif episode.fault == "PLC restarts":
            self._number, self._in_flight, self._unsent = 0, {}, None
            self._plc_from_s = episode.to_s
            self._at(episode.to_s, lambda: self._core and self._handshake.write(100, [0, 0], self.now_s))
        else:  # It is killed. What it stores four times a second is there.
            cameras = self._core.cameras.items()
            self._pairings = {
                name: each.pairing.state for name, each in cameras if isinstance(each, WiredCamera)
            }
            self._core, self._marks, self._in_flight = None, self._handshake.counters, {}
            self._at(episode.to_s, self._start)
            # The PLC may connect before the cameras are open, or after.
            self._plc_from_s = episode.to_s + self._chance.uniform(0, 2)
            for camera in self.layout.cameras:
                self._at(episode.to_s, self._reopen, camera.name, episode.to_s + self._chance.uniform(0, 2))

    def _reopen(self, name, at_s):
        self._open_s[name] = at_s
        for table in (self._meters, self._scenes, self._first_counts):
            table.pop(name, None)

    def _next_frame(self, camera, frames):
        if (exposure := next(frames, None)) is not None:
            self._at(exposure.arrives_s, self._frame, camera, frames, exposure)

    def _frame(self, camera, frames, exposure):
        self._next_frame(camera, frames)
        name, keys = camera.name, self._config.cameras[camera.name]
        # What the camera took before it was opened never arrives.
        if self._core is None or exposure.taken_s < self._open_s.get(name, 0):
            return
        meter = self._meters.setdefault(
            name, DelayMeter(is_strict=keys.use_timestamps, runs_freely=not camera.is_wired)
        )
        delay_s = meter.delay_s(exposure.taken_s + 1000 if camera.has_timestamps else None, self.now_s)
        fault = "frozen" if exposure.is_repeat and keys.check_frozen else None
        fault = fault or ("no_part" if exposure.part is None and keys.check_presence else None)
        has_moved = self._scenes.get(name, exposure.scene) != exposure.scene
        self._scenes[name] = exposure.scene
        frame_id = exposure.count - self._first_counts.setdefault(name, exposure.count)
        serial = self._named(exposure) if self.layout.parts_by == "name" else None
        captured = Captured(self.now_s, None, fault, None, frame_id if camera.has_counter else None, serial)
        captured = captured._replace(delay_s=delay_s, is_checked=fault is None, has_moved=has_moved)
        frame = self._flow.admit(self._queues[name], captured, Stamp(_RUN, keys))
        self._shows[name, frame.seq] = exposure.part
        self._take(self._core.admit(frame, self.now_s, is_triggered=camera.is_wired))
        if meter.is_stuck:
            episode = self.day.during("delay", exposure.taken_s, name)
            # Opening it again empties the queue that held its frames up.
            self._reopen(name, max(self.now_s + _REOPEN_S, episode.to_s if episode else 0))

    def _named(self, exposure):
        return f"{self.day.pulses[exposure.count].part.serial}.png"

    def _take(self, news):
        for each in news:
            if isinstance(each, ReleaseFrame):
                self._release(*each)
            elif isinstance(each, Judged) and each.is_first:
                self._show(each.part)
            elif each == "began":
                self._handshake.part_began()
        self._flow.finished.clear()
        if frame := self._flow.take_result():
            self._take(self._core.finish(frame, self.now_s))

    def _release(self, frame, refusal):
        part = self._shows[frame.camera, frame.seq]
        if reason := refusal or frame.fault:
            self._flow.finish(frame, reason)
            return
        self._busy_until_s = max(self._busy_until_s, self.now_s) + self.layout.model_s
        answer = _ANSWERS[part is not None and part.bad_side == frame.camera]
        self._at(self._busy_until_s, self._answer, self._core, frame, answer)

    def _answer(self, core, frame, answer):
        if core is self._core:
            self._flow.finish(frame, answer)
            self._take([])

    def _show(self, part):
        self._handshake.show(part)
        frames = [view.frame for view in part.views.values() if view.frame]
        shows = [self._shows.get((each.camera, each.seq)) for each in frames]
        self._shown[self._handshake.counters.result_number] = (shows, part.reason)
        self._poll_soon()

    # The PLC, which follows the manual

    def _sense(self, pulse):
        if self.now_s < self._plc_from_s:
            return
        if self.layout.parts_by == "name":
            self._in_flight[pulse.part.serial] = pulse
            return
        # Of two pulses within one poll, only the later number is written.
        self._number = self._number % 65_535 + 1
        self._unsent = (self._number, pulse)
        self._poll_soon()

    def _poll_soon(self):
        if not self._is_polling:
            poll_s, self._is_polling = self.layout.poll_s, True
            self._at(
                self._poll_phase_s
                + (math.floor((self.now_s - self._poll_phase_s) / poll_s + 1e-6) + 1) * poll_s,
                self._poll,
            )

    def _poll(self):
        self._is_polling, (unsent, self._unsent) = False, (self._unsent, None)
        if self._core is None or self.now_s < self._plc_from_s:
            return
        if unsent is not None:
            self._trigger(*unsent)
        registers = self._handshake.read(self.now_s, _LINE)
        if registers[4]:
            key = registers[7] or read_id(registers[10:26], "high_first").part_id
            if pulse := self._in_flight.pop(key, None):
                self._gate(pulse, registers[5], *self._shown[registers[4]])
            self._handshake.write(101, [registers[4]], self.now_s)
            self._poll_soon()

    def _trigger(self, number, pulse):
        self._in_flight[number] = pulse
        self._handshake.write(110, id_registers(pulse.part and pulse.part.serial, "high_first"), self.now_s)
        if trigger := self._handshake.write(100, [number], self.now_s):
            is_ready = all(self.now_s > open_s + 0.2 for open_s in self._open_s.values())
            wired = {each.name: each.is_wired for each in self.layout.cameras}
            refusal = None if is_ready else "not_ready"
            keys = {"number": number, "part_id": trigger.part_id, "refusal": refusal}
            self._take(self._core.trigger(self.now_s, self.now_s, wired, **keys))

    def _gate(self, pulse, verdict, shows, reason):
        part = pulse.part
        self.reasons[part] = reason
        if verdict != 1 or self.now_s > pulse.at_s + 2 * self.layout.deadline_s + 0.3:
            return
        # A hand's trigger stands for no part. Whatever stood in view then is all that it can let through.
        if part is None:
            if None in shows:
                self.wrong.append(
                    f"a trigger with no part passed at {pulse.at_s:.3f} s, on no part's picture"
                )
            return
        part.has_passed = True
        if len(shows) != len(self.layout.cameras) or any(each is not part for each in shows) or part.bad_side:
            names = [each and each.serial for each in shows]
            self.wrong.append(f"{part.serial} passed at {pulse.at_s:.3f} s on pictures of {names}")


def run_plant(seed, parts, **changes):
    """Gives the plant's kind, its counts, and what went wrong."""
    plant = Plant(seed, parts, **changes).run()
    calm = [each for each in plant.day.parts if not (each.is_near_a_fault or each.bad_side)]
    counts = Counter(parts=len(plant.day.parts), calm=len(calm), passed=sum(each.has_passed for each in calm))
    counts.update(f"lost as {plant.reasons.get(each)}" for each in calm if not each.has_passed)
    return plant.layout.kind, counts, [f"seed {seed}: {each}" for each in plant.wrong]


def main():
    parser = argparse.ArgumentParser(prog="proofs.simulation.plant", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed; each is one plant")
    parser.add_argument("--plants", type=int, default=2000)
    parser.add_argument("--parts", type=int, default=500, help="in each plant")
    parser.add_argument("--without", choices=SAFEGUARDS, help="take this safeguard out")
    args = parser.parse_args()
    totals, wrong = {kind: Counter() for kind in KINDS}, []
    work = partial(run_plant, parts=args.parts, **SAFEGUARDS.get(args.without, {}))
    with ProcessPoolExecutor() as pool:
        for kind, counts, found in pool.map(work, range(args.first, args.first + args.plants), chunksize=10):
            totals[kind] += counts
            wrong += found
    shares = {kind: counts["passed"] / counts["calm"] for kind, counts in totals.items() if counts["calm"]}
    for kind, share in shares.items():
        print(f"{kind}: {share:.3%} of good parts passed away from faults; {dict(totals[kind])}")
    print(*wrong[:20], f"{len(wrong)} simulated parts passed on a picture that was not their own.", sep="\n")
    return int(bool(wrong) or min(shares.values()) < 0.999)


if __name__ == "__main__":
    sys.exit(main())
