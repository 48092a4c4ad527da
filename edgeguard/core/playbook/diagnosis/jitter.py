"""Jitter: a burst of slow frames that passes by itself. Told afterwards, rarely, and never acted on."""

from edgeguard.core.playbook.anomalies import Anomalies, Symptom
from edgeguard.core.playbook.diagnosis import causes
from edgeguard.core.playbook.diagnosis.causes import Circumstances
from edgeguard.core.playbook.diagnosis.slowness import Latency
from edgeguard.text.sentences import say

_FACTOR = 2.0
_SMALLEST_RISE_MS = 1.0
_QUIET_S = 4.0
_TOLD_EVERY_S = 600.0


class Jitter:
    def __init__(self, anomalies: Anomalies) -> None:
        self._anomalies = anomalies
        self._told_s = float("-inf")
        self._bursts = 0
        self._last_spike_s: float | None = None
        self._worst_ms = 0.0
        self._cause = causes.UNKNOWN

    def forget_burst(self) -> None:
        self._last_spike_s, self._worst_ms = None, 0.0

    def judge(self, scene: Circumstances, latency: Latency, *, degradation_suspected: bool) -> None:
        t_s, usual_ms, newest = scene.tick.t_s, latency.usual.p99, latency.newest_ms
        p99_ms = newest[-1 - len(newest) // 101]
        if p99_ms >= max(usual_ms * _FACTOR, usual_ms + _SMALLEST_RISE_MS):
            self._last_spike_s = t_s
            if p99_ms > self._worst_ms:
                self._worst_ms, self._cause = p99_ms, causes.likeliest(scene)
            return
        if self._last_spike_s is None or t_s - self._last_spike_s < _QUIET_S or degradation_suspected:
            return
        self._bursts += 1
        if t_s - self._told_s >= _TOLD_EVERY_S:
            evidence = {
                "latency_p99_ms": round(self._worst_ms, 2),
                "baseline_p99_ms": round(usual_ms, 2),
                "bursts": self._bursts,  # since the last such event
            }
            clause = say("diagnosis.jitter", worst_s=self._worst_ms / 1000, usual_s=usual_ms / 1000)
            symptom = Symptom("unknown", clause, evidence)
            self._anomalies.tell("jitter", "jitter", "info", t_s, symptom, self._cause)
            self._told_s, self._bursts = t_s, 0
        self.forget_burst()
