"""Degradation: latency well above its baseline, fewer frames, or frames of another size, for over 10 s."""

from dataclasses import replace
from typing import Any

from edgeguard.config.playbook import BaselineConfig
from edgeguard.core.playbook.anomalies import Anomalies, Symptom
from edgeguard.core.playbook.diagnosis import causes
from edgeguard.core.playbook.diagnosis.causes import SLOW_RATE, Circumstances
from edgeguard.core.playbook.diagnosis.slowness import Latency, Throughput
from edgeguard.core.playbook.streak import Streak
from edgeguard.text.sentences import say
from edgeguard.types import Cause, Severity

KEY = "degradation"
LASTS_S = 10.0
RECOVERED_RATE = 0.88
_LONGEST_CALM_S = 600.0
_OLD_DRIFT_S = 300.0
_DIP = 0.95  # of the level: latency that hovers about it stops the clock, and does not reset it


def calm_needed_s(open_for_s: float) -> float:
    """A trouble that has lasted for hours is not over after ten good seconds."""
    return min(max(LASTS_S, open_for_s / 20), _LONGEST_CALM_S)


class Degradation:
    def __init__(self, config: BaselineConfig, anomalies: Anomalies) -> None:
        self._config = config
        self._anomalies = anomalies
        self._slow, self._very_slow, self._few, self._off_pin, self._calm = (Streak() for _ in range(5))
        self._drift_is_old = False
        self._told_slowness = False
        self.cause: Cause | None = None  # of a slow-down that goes on now; what was told may be older

    @property
    def is_slow(self) -> bool:
        return self._slow.count > 0

    @property
    def is_suspected(self) -> bool:
        return bool(self._slow.count or self._few.count or self._off_pin.count) or KEY in self._anomalies

    def judge(
        self, scene: Circumstances, latency: Latency | None, rate: Throughput | None, *, gpu_is_full: bool
    ) -> None:
        tick, anomalies = scene.tick, self._anomalies
        self._follow(scene, latency, rate)
        slow = self._slow.reached(LASTS_S, 2)
        # Lost throughput alone, with the GPU fully busy, is the `gpu` class.
        slowness = slow or (self._few.reached(LASTS_S) and not gpu_is_full)
        self.cause = self._cause(scene).cause if slowness else None
        if KEY not in anomalies:
            self._told_slowness = False
            if slowness or self._off_pin.reached(LASTS_S):
                self._tell("warning", scene, latency, rate, slowness=slowness)
        elif self._calm.reached(calm_needed_s(anomalies.age_s(KEY, tick.t_s))):
            anomalies.clear(KEY, tick.t_s, say("diagnosis.speed_normal"))
        elif (cause := self.cause) is not None:
            severity = anomalies.severity(KEY) or "warning"
            first_slowness = not self._told_slowness and cause != anomalies.cause(KEY)
            if severity == "warning" and slow and self._very_slow.reached(self._config.for_s, 2):
                self._tell("critical", scene, latency, rate, slowness=True)
            elif anomalies.is_news(KEY, cause, tick.t_s) or first_slowness:
                self._tell(severity, scene, latency, rate, slowness=True)

    def _follow(self, scene: Circumstances, latency: Latency | None, rate: Throughput | None) -> None:
        step_s, factor = scene.tick.step_s, self._config.warn_at
        off_pin = causes.input_size(scene) is not None
        if not (self._slow.count or self._few.count):
            self._drift_is_old = self._off_pin.lasted_s >= _OLD_DRIFT_S
        self._off_pin.update(off_pin, step_s)
        if latency is not None:
            # The scheduler partly protects the worker, so beside a busy process half the rise is enough.
            hogged = latency.median_is_over((1 + factor) / 2) and causes.is_hogged(scene)
            warn_at = (1 + factor) / 2 if hogged else factor
            for streak, level in ((self._slow, warn_at), (self._very_slow, self._config.factor)):
                if latency.is_over(level) and latency.newest_is_over(level):
                    streak.update(True, scene.tick.frames_step_s)
                elif not latency.is_over(level * _DIP):
                    streak.update(False, 0.0)
        if rate is not None or scene.tick.seen.cameras:
            few = bool(rate and rate.is_under(SLOW_RATE)) or causes.slow_camera(scene) is not None
            self._few.update(few, step_s)
        if KEY not in self._anomalies:
            self._calm.update(False, step_s)
        elif latency is not None or rate is not None or not (self._slow.count or self._few.count):
            slowish = latency is not None and (
                latency.is_over(factor) or latency.median_is_over((1 + factor) / 2)
            )
            fewish = bool(rate and rate.is_under(RECOVERED_RATE)) or causes.slow_camera(scene, RECOVERED_RATE)
            self._calm.update(not (slowish or fewish or off_pin or self._slow.count), step_s)

    def _cause(self, scene: Circumstances) -> Symptom:
        return causes.likeliest(replace(scene, drift_is_old=self._drift_is_old))

    def _tell(
        self,
        severity: Severity,
        scene: Circumstances,
        latency: Latency | None,
        rate: Throughput | None,
        *,
        slowness: bool,
    ) -> None:
        self._told_slowness |= slowness
        evidence: dict[str, Any] = {"inspected_fps": scene.tick.seen.inspected_fps}
        clause: str = say("diagnosis.frames_scaled")
        if rate is not None:
            evidence |= {"inspected_fps": round(rate.fps, 1), "expected_fps": round(rate.usual_fps, 1)}
        if self._few.count:
            clause = say("diagnosis.fewer_frames")
        if latency is not None:
            evidence |= latency_evidence(latency) | {"baseline": scene.baseline.latency_ms.source}
            if self._slow.count:
                clause = _slow_clause(latency, self._config.warn_at)
        evidence["for_s"] = round(max(each.lasted_s for each in (self._slow, self._few, self._off_pin)), 1)
        cause = self._cause(scene) if slowness else causes.likeliest(scene)
        symptom = Symptom(cause.cause, clause, evidence)
        self._anomalies.tell(KEY, "degradation", severity, scene.tick.t_s, symptom, cause)


def latency_evidence(latency: Latency) -> dict[str, Any]:
    usual = latency.usual._asdict()
    return {
        "latency_p50_ms": round(latency.p50_ms, 2),
        "latency_p95_ms": latency.p95_ms and round(latency.p95_ms, 2),
        **{
            f"baseline_{name}_ms": round(usual[name], 2)
            for name in ("mean", "deviation", "p50", "p95", "p99")
        },
    }


def _slow_clause(latency: Latency, factor: float) -> str:
    if latency.p95_ms is not None and not latency.median_is_over((1 + factor) / 2):
        return say("diagnosis.slow_p95", **_comparison(latency.p95_ms, latency.usual.p95))
    return say("diagnosis.slow_median", **_comparison(latency.p50_ms, latency.usual.p50))


def _comparison(now_ms: float, usual_ms: float) -> dict[str, float]:
    return {"now_s": now_ms / 1000, "usual_s": usual_ms / 1000, "ratio": now_ms / usual_ms}
