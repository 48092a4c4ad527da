"""The station's core in simulated time, and part records made to order."""

from collections import Counter

import regex

from edgeguard.core.frames.frame import Frame, Inspection, RunIdentity
from edgeguard.core.rules import Verdict
from edgeguard.core.station.describing import part_message
from edgeguard.core.station.part import JudgedPart, View
from edgeguard.core.station.parts import Doubt, Judged, Parts, ReleaseFrame
from edgeguard.core.station.plan import StationPlan
from edgeguard.modelspec import Found

RUN = RunIdentity("line1", "a", "0123456789ab")
CLEAR = Inspection("heavy", ("dent", "scratch"), Found([]), Verdict("clear"), 12.5)
SCRATCH = Inspection(
    "heavy",
    ("dent", "scratch"),
    Found([(8, 8, 24, 24, 0.9, 1)]),
    Verdict("detected", labels=("scratch",), class_id=1),
    12.5,
)


class Bench:
    def __init__(self, parts_by, cameras=("top", "side"), window_s=(-0.01, 0.03), deadline_s=0.2, **more):
        pattern = regex.compile(more["pattern"]) if "pattern" in more else None
        self.plan = StationPlan(
            RUN, parts_by, dict.fromkeys(cameras, window_s), deadline_s, more.get("within_s"), pattern
        )
        self.judged, self.shown, self.doubts, self.released = [], [], [], {}
        self.is_triggered, self._seqs = more.get("is_triggered", True), Counter()
        self.core = Parts(self.plan, more.get("pairings", {}))
        self._answers, self._now_s = {}, 0.0

    def trigger(self, at_s, now_s=None, **more):
        self._now_s = at_s if now_s is None else now_s
        wired = dict.fromkeys(self.plan.windows_s, self.is_triggered)
        self.take(self.core.trigger(at_s, self._now_s, wired, **more))

    def frame(self, camera, at_s, outcome=None, name=None, run=RUN, made_s=None, delay_s=None, **more):
        """With an outcome, it is settled as soon as it is released. An image may have been made earlier."""
        self._seqs[camera] += 1
        self._now_s, fault = at_s, more.pop("fault", None)
        frame = Frame(camera, self._seqs[camera], at_s if made_s is None else made_s, name=name, run=run)
        frame.frame_id, frame.delay_s, frame.fault = more.pop("frame_id", None), delay_s, fault
        frame.is_checked, frame.has_moved = more.pop("is_checked", fault is None), more.pop("has_moved", True)
        self._answers[camera, frame.seq] = outcome
        self.take(self.core.admit(frame, at_s, is_triggered=self.is_triggered, **more))
        return frame

    def settle(self, frame, outcome, at_s):
        if frame.outcome is None:
            frame.outcome, self._now_s = outcome, at_s
            self.take(self.core.finish(frame, at_s))

    def verdicts(self, at_s=1000):
        while (due_s := self.core.next_due_s) is not None and due_s <= at_s:
            self._now_s = due_s
            self.take(self.core.expire(due_s))
        self.take(self.core.expire(at_s))
        return [part.reason or part.verdict for part in self.judged]

    def take(self, news):
        for each in news:
            if isinstance(each, Judged):
                self.shown += [each.part] * each.is_first
                self.judged += [each.part] * each.is_last
            elif isinstance(each, Doubt):
                self.doubts.append(each)
        for frame, refusal in (each for each in news if isinstance(each, ReleaseFrame)):
            self.released[frame.camera, frame.seq] = refusal
            answer = self._answers.pop((frame.camera, frame.seq), None)
            if outcome := refusal or frame.fault or answer:
                self.settle(frame, outcome, self._now_s)


def judged(part_id="SN1", outcome=CLEAR, trigger_number=None, run=RUN, seq=0):
    is_inspected = isinstance(outcome, Inspection)
    verdict = (
        {"clear": "pass", "detected": "fail"}[outcome.verdict.result] if is_inspected else "not_inspected"
    )
    views = {
        "top": View(Frame("top", seq, 0.0, name=f"{part_id}.png"), outcome),
        "side": View(Frame("side", seq, 0.0, name=f"{part_id}.png"), CLEAR),
    }
    return JudgedPart(
        run, part_id, trigger_number, 0.0, 0.02, verdict, None if is_inspected else outcome, views
    )


def record(number, unix_s, part_id=None, outcome=CLEAR, run=RUN):
    return part_message(judged(part_id or f"SN{number}", outcome, run=run, seq=number), number, unix_s, {})
