"""The station's core in simulated time, and part records made to order."""

import re

from edgeguard.modelspec import Found
from edgeguard.reporting.results import FrameRecord, Inspection, RunIdentity
from edgeguard.station.core import StationCore
from edgeguard.station.describing import part_message
from edgeguard.station.part import JudgedPart, View
from edgeguard.station.plan import StationPlan
from edgeguard.station.rules import Verdict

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
        pattern = re.compile(more["pattern"]) if "pattern" in more else None
        self.plan = StationPlan(
            RUN, parts_by, dict.fromkeys(cameras, window_s), deadline_s, more.get("within_s"), pattern
        )
        self.judged, self.is_triggered, self._seq = [], more.get("is_triggered", True), 0
        self.core = StationCore(self.plan, on_verdict=self.judged.append)

    def frame(self, camera, at_s, outcome=None, name=None, run=RUN, made_s=None, delay_s=None, **more):
        """With an outcome, it is settled at once. An image in a folder may have been made earlier."""
        self._seq += 1
        frame = FrameRecord(camera, self._seq, at_s if made_s is None else made_s, name=name, run=run)
        frame.delay_s = delay_s
        self.core.admit(frame, at_s, is_triggered=self.is_triggered, **more)
        if outcome is not None:
            self.settle(frame, outcome, at_s)
        return frame

    def settle(self, frame, outcome, at_s):
        frame.outcome = outcome
        self.core.settle(frame, at_s)

    def verdicts(self, at_s=1000):
        self.core.expire(at_s)
        return [part.reason or part.verdict for part in self.judged]


def judged(part_id="SN1", outcome=CLEAR, trigger_number=None, run=RUN, seq=0):
    is_inspected = isinstance(outcome, Inspection)
    verdict = (
        {"clear": "pass", "detected": "fail"}[outcome.verdict.result] if is_inspected else "not_inspected"
    )
    views = {
        "top": View(FrameRecord("top", seq, 0.0, name=f"{part_id}.png"), outcome),
        "side": View(FrameRecord("side", seq, 0.0, name=f"{part_id}.png"), CLEAR),
    }
    return JudgedPart(
        run, part_id, trigger_number, 0.0, 0.02, verdict, None if is_inspected else outcome, views
    )


def record(number, unix_s, part_id=None, outcome=CLEAR, run=RUN):
    return part_message(judged(part_id or f"SN{number}", outcome, run=run, seq=number), number, unix_s, {})
