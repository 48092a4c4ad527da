"""The anomalies that are open, and the events that open, update and clear them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from edgeguard.text.sentences import say
from edgeguard.types import AnomalyClass, Cause, Report, Severity

_SECOND_OPINION_S = 3.0


@dataclass(frozen=True)
class Symptom:
    cause: Cause
    clause: str  # for the operator's sentence
    evidence: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class _Open:
    report: Report
    since_s: float
    told: set[Cause]
    rival: tuple[Cause, float] | None = None


class Anomalies:
    """Each has a key, such as `gpu` or `rss_bytes`. An update is a second `anomaly` with the same id."""

    def __init__(self) -> None:
        self._open: dict[str, _Open] = {}
        self._reports: list[Report] = []

    def __contains__(self, key: str) -> bool:
        return key in self._open

    def open_reports(self) -> list[Report]:
        return [each.report for each in self._open.values()]

    def take_reports(self) -> list[Report]:
        reports, self._reports = self._reports, []
        return reports

    def cause(self, key: str) -> Cause | None:
        return self._open[key].report.data["cause"] if key in self._open else None

    def severity(self, key: str) -> Severity | None:
        return self._open[key].report.severity if key in self._open else None

    def age_s(self, key: str, t_s: float) -> float:
        return t_s - self._open[key].since_s

    def tell(
        self, key: str, kind: AnomalyClass, severity: Severity, t_s: float, symptom: Symptom, cause: Symptom
    ) -> None:
        """Opens it, or updates it. Jitter is over by the time it is told, so it never stays open."""
        state = self._open.get(key)
        data = {
            "anomaly_id": f"{key}-{state.since_s if state else t_s:.0f}",
            "class": kind,
            "cause": cause.cause,
            "evidence": {**cause.evidence, **symptom.evidence},
        }
        if cause.cause == "unknown":
            message = say("diagnosis.without_cause", symptom=symptom.clause)
        else:
            message = say("diagnosis.with_cause", symptom=symptom.clause, cause=cause.clause)
        report = Report("anomaly", severity, message, data)
        self._reports.append(report)
        if state is not None:
            state.report = report
            state.told.add(cause.cause)
        elif kind != "jitter":
            self._open[key] = _Open(report, t_s, {cause.cause})

    def is_news(self, key: str, cause: Cause, t_s: float) -> bool:
        """Is this a cause not yet told for this anomaly, which has been the likeliest for a while?"""
        state = self._open[key]
        if state.rival is None or state.rival[0] != cause:
            state.rival = (cause, t_s)
        return cause != "unknown" and cause not in state.told and t_s - state.rival[1] >= _SECOND_OPINION_S

    def clear(self, key: str, t_s: float, message: str) -> None:
        if (state := self._open.pop(key, None)) is not None:
            data = {**state.report.data, "lasted_s": round(t_s - state.since_s, 1)}
            self._reports.append(Report("anomaly_cleared", "info", message, data))
