"""Coverage as far as counters and status tell, for a device that does not publish its ledger."""

from collections.abc import Iterable

from edgeguard.dashboard.coverage import Period
from edgeguard.dashboard.inbound import Metrics, Status
from edgeguard.sentences.because import SENTENCES as BECAUSE
from edgeguard.storage.coverage import PeriodVerdict

_SEAM_S = 0.05


def blindness(status: Status) -> str | None:
    """Why parts may be passing unseen. No counter shows it, since no frame is captured."""
    if status.state == "starting":
        return "starting"
    if status.state == "not_inspecting":
        return status.reason or "unknown"
    if status.state in ("degraded", "idle"):
        blind = [each for each in status.cameras.values() if each.state == "not_inspecting"]
        return (blind[0].reason or "unknown") if blind else None
    return None


def period_between(
    times_s: tuple[float, float], before: Metrics, after: Metrics, status: Status | None, blind: str | None
) -> Period | None:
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
    verdict: PeriodVerdict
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
    return Period(*times_s, verdict, reason, inspected, lighter, missed)


def extend(periods: list[Period], period: Period) -> None:
    last = periods[-1] if periods else None
    if last is None or last[2:4] != period[2:4] or abs(period.from_s - last.to_s) > _SEAM_S:
        periods.append(period)
        return
    periods[-1] = last._replace(
        to_s=period.to_s,
        inspected=last.inspected + period.inspected,
        lighter=last.lighter + period.lighter,
        missed=last.missed + period.missed,
    )


def periods(periods: Iterable[Period], since_s: float, until_s: float) -> list[Period]:
    """They cover the whole time. Frames count where their period ends, so that shifts add up to the day."""
    merged: list[Period] = []
    reached_s = since_s
    for period in periods:
        from_s, to_s = max(period.from_s, reached_s), min(period.to_s, until_s)
        if to_s <= from_s:
            continue
        if from_s > reached_s + _SEAM_S:
            extend(merged, Period(reached_s, from_s, "unknown", "not_heard"))
        counts = period[4:] if period.to_s <= until_s else (0, 0, 0)
        extend(merged, Period(from_s, to_s, period.verdict, period.reason, *counts))
        reached_s = to_s
    if until_s > reached_s + _SEAM_S:
        extend(merged, Period(reached_s, until_s, "unknown", "not_heard"))
    return merged
