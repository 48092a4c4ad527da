"""Answers from the ledger: between two times, what was not inspected, and what only by a lighter model?"""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from edgeguard.storage.records import Span, read_runs, read_spans

Verdict = Literal["inspected", "lighter_model", "partly_missed", "missed", "idle", "blind", "unknown"]

# Spans meet exactly, but for rounding and the slewing of the clock.
_SEAM_S = 0.05


@dataclass
class Stretch:
    verdict: Verdict
    from_s: float
    to_s: float
    reason: str | None = None
    inspected: Counter[str] = field(default_factory=Counter)
    missed: Counter[str] = field(default_factory=Counter)
    lighter: int = 0


def stretches(
    database: sqlite3.Connection, camera: str, since_s: float, until_s: float, *, is_running: bool
) -> list[Stretch]:
    """They cover the whole time. Frames are counted by whole spans, so up to a minute past either end."""
    down = _down_times(read_runs(database), is_running=is_running)
    merged: list[Stretch] = []
    reached_s = since_s

    def add(stretch: Stretch) -> None:
        last = merged[-1] if merged else None
        if last is None or _kind(last) != _kind(stretch) or stretch.from_s < last.to_s - _SEAM_S:
            merged.append(stretch)
            return
        last.to_s = stretch.to_s
        last.inspected += stretch.inspected
        last.missed += stretch.missed
        last.lighter += stretch.lighter

    for span in read_spans(database, camera, since_s, until_s):
        for gap in _unrecorded(reached_s, span.from_s, down):
            add(gap)
        add(_stretch(span, max(span.from_s, since_s), min(span.to_s, until_s)))
        reached_s = max(reached_s, span.to_s)
    for gap in _unrecorded(reached_s, until_s, down):
        add(gap)
    return merged


def _kind(stretch: Stretch) -> tuple[object, ...]:
    return stretch.verdict, stretch.reason, set(stretch.inspected)


def _stretch(span: Span, from_s: float, to_s: float) -> Stretch:
    if span.blind is not None:
        return Stretch("idle" if span.blind == "no_parts" else "blind", from_s, to_s, span.blind)
    inspected, missed = Counter(span.inspected), Counter(span.missed)
    verdict: Verdict = "lighter_model" if span.lighter else "inspected"
    if missed:
        verdict = "partly_missed" if inspected else "missed"
    reason = missed.most_common(1)[0][0] if missed else None
    return Stretch(verdict, from_s, to_s, reason, inspected, missed, span.lighter)


def _down_times(runs: list[tuple[float, float | None]], *, is_running: bool) -> list[tuple[float, float]]:
    """From each clean stop to the next start. After any other end, nobody knows."""
    next_starts = [started_s for started_s, _ in runs[1:]] + [float("-inf" if is_running else "inf")]
    pairs = zip(runs, next_starts, strict=False)
    return sorted((stopped_s, next_s) for (_, stopped_s), next_s in pairs if stopped_s is not None)


def _unrecorded(from_s: float, to_s: float, down: list[tuple[float, float]]) -> Iterator[Stretch]:
    if to_s - from_s <= _SEAM_S:
        return
    for stopped_s, started_s in down:
        begins_s, ends_s = max(from_s, stopped_s), min(to_s, started_s)
        if begins_s < ends_s:
            if begins_s - from_s > _SEAM_S:
                yield Stretch("unknown", from_s, begins_s, "no_record")
            yield Stretch("blind", begins_s, ends_s, "service_down")
            from_s = ends_s
    if to_s - from_s > _SEAM_S:
        yield Stretch("unknown", from_s, to_s, "no_record")
