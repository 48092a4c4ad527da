"""The account of every frame and every blind spell in this run, and its checkpoints."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable

from edgeguard.events import Report
from edgeguard.reporting.results import Inspection
from edgeguard.storage import records
from edgeguard.storage.records import Span, Statement
from edgeguard.supervisor.frames.flow import Ticket
from edgeguard.supervisor.frames.misses import MissMerger
from edgeguard.supervisor.frames.timeline import Timeline


def unix_offset_s() -> float:
    return time.time() - time.monotonic()


class Ledger:
    def __init__(self, run_id: str, cameras: Iterable[str], report: Callable[[Report], None]) -> None:
        self._run_id = run_id
        self.started_s = time.monotonic()
        self._spans: list[Span] = []  # since the last checkpoint
        self.timelines = {name: Timeline(name, self.started_s, self._spans.append) for name in cameras}
        self._misses = MissMerger(run_id, report)
        self.inspected: Counter[str] = Counter()
        self.missed: Counter[str] = Counter()
        self.by_lighter_model = 0
        self.checkpointed_unix_s: dict[str, float] = {}  # by camera: where its last span ends, to the bit
        # By camera: when a frame was last missed by accident, and why.
        self.last_miss: dict[str, tuple[float, str]] = {}

    def opening_entry(self) -> Statement:
        return records.start_run(self._run_id, self.started_s + unix_offset_s())

    def add_camera(self, name: str, now_s: float) -> None:
        self.timelines.setdefault(name, Timeline(name, now_s, self._spans.append))

    def remove_camera(self, name: str, now_s: float) -> None:
        self.timelines.pop(name).checkpoint(now_s, frames_in_flight=False)

    def record(self, ticket: Ticket) -> None:
        camera, outcome = ticket.camera, ticket.outcome
        assert outcome is not None
        self.timelines[camera].frame(ticket.at_s, outcome)
        if isinstance(outcome, Inspection):
            self.inspected[camera] += 1
            self.by_lighter_model += outcome.lighter
            return
        self.missed[camera] += 1
        self._misses.add(camera, outcome, ticket.seq, ticket.at_s)
        if outcome != "skipped":
            self.last_miss[camera] = (ticket.at_s, outcome)

    def tick(self, now_s: float) -> None:
        self._misses.flush(now_s, unix_offset_s())

    def checkpoint(self, now_s: float, cameras_in_flight: Collection[str] = ()) -> list[Statement]:
        for name, timeline in self.timelines.items():
            timeline.checkpoint(now_s, frames_in_flight=name in cameras_in_flight)
        # Only now do times become wall times. A step of the clock so leaves a gap, and stretches no span.
        offset_s = unix_offset_s()
        for span in self._spans:
            span.from_s += offset_s
            span.to_s += offset_s
        # The offset differs by microseconds each time, so a camera with no new span keeps its old end.
        ends = self.checkpointed_unix_s | {span.camera: span.to_s for span in self._spans}
        self.checkpointed_unix_s = {
            name: ends.get(name, each.reached_s + offset_s) for name, each in self.timelines.items()
        }
        statements = [records.add_span(self._run_id, span) for span in self._spans]
        self._spans.clear()
        return statements

    def closing_entries(self, now_s: float) -> list[Statement]:
        self._misses.flush(now_s, unix_offset_s(), everything=True)
        return [*self.checkpoint(now_s), records.stop_run(self._run_id, now_s + unix_offset_s())]
