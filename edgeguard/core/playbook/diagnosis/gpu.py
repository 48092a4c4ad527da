"""GPU trouble: load near 100% with low throughput, or load that swings as it never did."""

from collections import deque
from collections.abc import Iterable

from edgeguard.core.playbook.anomalies import Anomalies, Symptom
from edgeguard.core.playbook.diagnosis import causes
from edgeguard.core.playbook.diagnosis.causes import SLOW_RATE, Circumstances
from edgeguard.core.playbook.diagnosis.degradation import LASTS_S, RECOVERED_RATE, calm_needed_s
from edgeguard.core.playbook.diagnosis.slowness import Throughput
from edgeguard.core.playbook.streak import Streak
from edgeguard.text.sentences import say

KEY = "gpu"
_FULL_PERCENT = 92.0
_NO_LONGER_FULL_PERCENT = 85.0
_SAMPLES = 40
_SWING_PERCENT = 45.0
_WILD_SWINGS = 5
# Samples of a lightly loaded Jetson jump between 0 and 99 by nature, so swings are compared with the usual.
_WILD_OVER_USUAL = 3.0


def _swings(loads: Iterable[float]) -> int:
    """How often the load turned round and went a long way."""
    swings, direction, low, high = 0, 0, 100.0, 0.0
    for load in loads:
        low, high = min(low, load), max(high, load)
        if direction <= 0 and load - low >= _SWING_PERCENT:
            swings, direction, high = swings + 1, 1, load
        elif direction >= 0 and high - load >= _SWING_PERCENT:
            swings, direction, low = swings + 1, -1, load
    return swings


class Gpu:
    def __init__(self, anomalies: Anomalies) -> None:
        self._anomalies = anomalies
        self._loads: deque[float] = deque(maxlen=_SAMPLES)
        self._full, self._calm = Streak(), Streak()
        self._swings = 0

    @property
    def is_full(self) -> bool:
        return self._full.count > 0

    def judge(self, scene: Circumstances, rate: Throughput | None, *, slow: bool) -> None:
        """`slow` stands in for low throughput in a trace that has no rates."""
        tick, anomalies = scene.tick, self._anomalies
        if (load := tick.signals.get("gpu_percent")) is None or tick.is_idle:
            return
        self._loads.append(load)
        self._swings = _swings(self._loads) if max(self._loads) - min(self._loads) >= _SWING_PERCENT else 0
        tick.signals["gpu_swings"] = self._swings * _SAMPLES / len(self._loads)  # to be learned with the rest
        is_open = KEY in anomalies
        low = rate.is_under(RECOVERED_RATE if is_open else SLOW_RATE) if rate else slow
        full = low and scene.rose(
            "gpu_percent", to=_NO_LONGER_FULL_PERCENT if is_open else _FULL_PERCENT, by=-5
        )
        self._full.update(full, tick.step_s)
        usual = scene.baseline.settled("gpu_swings")
        needed = _WILD_SWINGS - 2 if is_open else _WILD_SWINGS
        wild = usual is not None and self._swings >= max(needed, _WILD_OVER_USUAL * usual + 2)
        self._calm.update(not (full or wild), tick.step_s)
        if is_open and self._calm.reached(calm_needed_s(anomalies.age_s(KEY, tick.t_s))):
            anomalies.clear(KEY, tick.t_s, say("diagnosis.gpu_normal"))
        elif wild or self._full.reached(LASTS_S):
            cause = causes.likeliest(scene)
            if not is_open or anomalies.is_news(KEY, cause.cause, tick.t_s):
                anomalies.tell(KEY, "gpu", "warning", tick.t_s, self._symptom(scene, rate), cause)

    def _symptom(self, scene: Circumstances, rate: Throughput | None) -> Symptom:
        versions = scene.tick.versions
        evidence = {
            **scene.figures("gpu_percent"),
            "swings": self._swings,
            "inspected_fps": rate and round(rate.fps, 1),
            "expected_fps": rate and round(rate.usual_fps, 1),
            "versions": versions,
            "changed": scene.baseline.changed(versions),
        }
        if self.is_full:
            return Symptom("unknown", say("diagnosis.gpu_full"), evidence)
        clause = say("diagnosis.gpu_swings", low_percent=min(self._loads), high_percent=max(self._loads))
        return Symptom("unknown", clause, evidence)
