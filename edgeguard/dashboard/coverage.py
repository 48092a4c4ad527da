"""What was inspected and what was not, as far as a device's counters and status tell."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple

from edgeguard.dashboard.inbound import Metrics, Status
from edgeguard.sentences.because import SENTENCES as BECAUSE
from edgeguard.storage.coverage import Verdict

_SEAM_S = 0.05
_BECAUSE = BECAUSE | {"not_heard": "the dashboard heard nothing from the device"}


class Span(NamedTuple):
    from_s: float
    to_s: float
    verdict: Verdict
    reason: str | None = None
    inspected: int = 0
    lighter: int = 0
    missed: int = 0

    @property
    def because(self) -> str:
        return _BECAUSE.get(self.reason or "", (self.reason or "").replace("_", " "))


def blindness(status: Status) -> str | None:
    """Why parts may be passing unseen. No counter shows it, since no frame is captured."""
    if status.state == "starting":
        return "starting"
    if status.state == "not_inspecting":
        return status.reason or "unknown"
    if status.state == "degraded":
        blind = [each for each in status.cameras.values() if each.state == "not_inspecting"]
        return (blind[0].reason or "unknown") if blind else None
    return None


def span_between(
    times_s: tuple[float, float], before: Metrics, after: Metrics, status: Status | None, blind: str | None
) -> Span | None:
    """`blind` is any blindness between the two messages. None if their counters cannot be compared."""
    inspected = after.frames_inspected - before.frames_inspected
    missed = after.frames_missed - before.frames_missed
    if before.run_id != after.run_id or inspected < 0 or missed < 0:
        return None
    reason = status.reason if status else None
    if after.frames_by_lighter_model is None or before.frames_by_lighter_model is None:
        lighter = inspected if reason == "lighter_model" else 0
    else:
        lighter = min(inspected, max(0, after.frames_by_lighter_model - before.frames_by_lighter_model))
    verdict: Verdict
    if status and status.state == "idle" and not blind:
        verdict = "idle"
    elif missed or blind:
        verdict = "partly_missed" if inspected else "missed" if missed else "blind"
        reason = blind or (reason if reason in BECAUSE else None)
    elif inspected:
        verdict, reason = "lighter_model" if lighter else "inspected", None
    elif status and status.state in ("healthy", "degraded"):
        verdict, reason = "idle", "no_parts"
    else:
        return None
    return Span(*times_s, verdict, reason, inspected, lighter, missed)


def extend(spans: list[Span], span: Span) -> None:
    last = spans[-1] if spans else None
    if last is None or last[2:4] != span[2:4] or abs(span.from_s - last.to_s) > _SEAM_S:
        spans.append(span)
        return
    spans[-1] = last._replace(
        to_s=span.to_s,
        inspected=last.inspected + span.inspected,
        lighter=last.lighter + span.lighter,
        missed=last.missed + span.missed,
    )


def stretches(spans: Iterable[Span], since_s: float, until_s: float) -> list[Span]:
    """They cover the whole time. Frames count where their span ends, so that shifts add up to the day."""
    merged: list[Span] = []
    reached_s = since_s
    for span in spans:
        from_s, to_s = max(span.from_s, reached_s), min(span.to_s, until_s)
        if to_s <= from_s:
            continue
        if from_s > reached_s + _SEAM_S:
            extend(merged, Span(reached_s, from_s, "unknown", "not_heard"))
        counts = span[4:] if span.to_s <= until_s else (0, 0, 0)
        extend(merged, Span(from_s, to_s, span.verdict, span.reason, *counts))
        reached_s = to_s
    if until_s > reached_s + _SEAM_S:
        extend(merged, Span(reached_s, until_s, "unknown", "not_heard"))
    return merged


def as_csv(device: str, found: Sequence[Span], zone: tzinfo) -> bytes:
    out = io.StringIO()
    writer = csv.writer(out)
    counted = ["frames_inspected", "frames_by_lighter_model", "frames_missed"]
    writer.writerow(["device", "from", "to", "utc_offset", "duration_s", "verdict", "reason", *counted])
    for span in found:
        start, end = (datetime.fromtimestamp(each, zone) for each in span[:2])
        times = [f"{start:%Y-%m-%d %H:%M:%S}", f"{end:%Y-%m-%d %H:%M:%S}", f"UTC{start:%z}"]
        counts = ("", "", "") if span.verdict == "unknown" else span[4:]
        duration_s = f"{span.to_s - span.from_s:.1f}"
        writer.writerow([_text(device), *times, duration_s, span.verdict, _text(span.because), *counts])
    return out.getvalue().encode("utf-8-sig")  # without the BOM, Excel misreads any name that is not ASCII


def _text(cell: str) -> str:
    """A spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
