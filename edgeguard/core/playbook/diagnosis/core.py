"""Checks each second for the four classes of anomaly, and lets the baseline learn from healthy seconds."""

from collections import deque
from dataclasses import replace

from edgeguard.config.playbook import PlaybookConfig
from edgeguard.core.playbook.anomalies import Anomalies
from edgeguard.core.playbook.baselines.baseline import Baseline, Baselines
from edgeguard.core.playbook.diagnosis import causes, degradation, gpu
from edgeguard.core.playbook.diagnosis.causes import Circumstances
from edgeguard.core.playbook.diagnosis.exhaustion import Exhaustion
from edgeguard.core.playbook.diagnosis.jitter import Jitter
from edgeguard.core.playbook.diagnosis.slowness import Latency, LatencyWindow, Throughput, throughput
from edgeguard.core.playbook.diagnosis.ticks import Tick, Ticker
from edgeguard.core.playbook.observation import Observation
from edgeguard.text.sentences import say
from edgeguard.types import Cause, Report

_LONGEST_WARM_UP_S = 10.0


class Diagnosis:
    def __init__(self, config: PlaybookConfig, baselines: Baselines) -> None:
        self._config = config.baseline
        self._baselines = baselines
        self.anomalies = Anomalies()
        self.exhaustion = Exhaustion(config.memory.restart_above_bytes, self.anomalies)
        self._jitter = Jitter(self.anomalies)
        self._ticker = Ticker()
        self._rung = 0
        self._warm_up_s = min(_LONGEST_WARM_UP_S, self._config.min_history_s / 5)
        self._learn_from_s = 0.0
        # The cause of the last switch, with the old model's baseline. Nothing is learned while it lasts.
        self._inherited: tuple[Cause, Baseline] | None = None
        self._start_afresh(0.0, "")

    @property
    def slowdown_cause(self) -> Cause | None:
        return self._degradation.cause

    @property
    def camera_explains_latency(self) -> bool:
        """Without a baseline there is no telling what the model did before the camera slowed."""
        has_baseline = self._baselines[self._rung].latency_ms.learned_s >= self._config.min_history_s
        return has_baseline and self.slowdown_cause == "slow_camera"

    @property
    def gpu_cause(self) -> Cause | None:
        return self.anomalies.cause(gpu.KEY)

    def worker_started(self, t_s: float, rung: int) -> None:
        self._learn_from_s = t_s + self._warm_up_s
        self.exhaustion.worker_started(t_s)
        if rung != self._rung:
            cause = self.slowdown_cause
            self._inherited = (cause, self._baselines[self._rung]) if cause not in (None, "unknown") else None
            self._start_afresh(t_s, say("diagnosis.other_model"))
            self._rung = rung

    def reset_baselines(self, t_s: float) -> None:
        self._baselines.forget()
        self._inherited = None
        self._start_afresh(t_s, say("diagnosis.baseline_reset"))

    def observe(self, seen: Observation) -> list[Report]:
        if seen.overlap:
            seen = replace(seen, latencies_ms=())
            self._learn_from_s = seen.t_s + self._warm_up_s
        if (tick := self._ticker.add(seen)) is not None:
            if self._baselines.follow_power_mode(seen.reading.power_mode):
                self._start_afresh(tick.t_s, say("diagnosis.power_mode_changed"))
            self.exhaustion.judge(tick)
            if not seen.overlap:
                self._judge(tick, self._baselines[self._rung])
        return self.anomalies.take_reports()

    def _start_afresh(self, t_s: float, message: str) -> None:
        for key in (degradation.KEY, gpu.KEY):
            self.anomalies.clear(key, t_s, message)
        self._end_incident(by_itself=False)
        self._window = LatencyWindow(self._config.warn_at)
        self._degradation = degradation.Degradation(self._config, self.anomalies)
        self._gpu = gpu.Gpu(self.anomalies)
        self._unproven: deque[tuple[Tick, Latency | None, Throughput | None]] = deque(maxlen=16)
        self._jitter.forget_burst()

    def _judge(self, tick: Tick, baseline: Baseline) -> None:
        baseline.latency_ms.pass_time(tick.step_s)
        baseline.frame_gap_ms.pass_time(tick.step_s)
        latency, rate = self._window.add(tick, baseline), throughput(tick, baseline)
        scene = Circumstances(
            tick, self._ticker, baseline, latency.ratio if latency else 1.0, self.exhaustion.leak
        )
        was_degraded = degradation.KEY in self.anomalies
        self._gpu.judge(scene, rate, slow=self._degradation.is_slow)
        self._degradation.judge(scene, latency, rate, gpu_is_full=self._gpu.is_full)
        if degradation.KEY in self.anomalies or gpu.KEY in self.anomalies:
            self._jitter.forget_burst()
            if self.slowdown_cause in ("unknown", "slow_camera"):
                baseline.latency_ms.note_unexplained(tick.latencies_ms, tick.slot)
                baseline.frame_gap_ms.note_unexplained(_frame_gaps_ms(tick), tick.slot)
            return
        if was_degraded:
            self._end_incident(by_itself=True)
        if latency is not None:
            self._jitter.judge(scene, latency, degradation_suspected=self._degradation.is_suspected)
        if not self._is_healthy(tick):
            self._unproven.clear()
            return
        # The first slow frames of an incident come before any suspicion, so they wait for a good one.
        self._unproven.append((tick, latency, rate))
        if latency is None or not latency.newest_is_over(self._config.warn_at):
            while self._unproven:
                self._learn(baseline, *self._unproven.popleft())

    def _end_incident(self, *, by_itself: bool) -> None:
        baseline = self._baselines[self._rung]
        baseline.latency_ms.incident_ended(by_itself=by_itself)
        baseline.frame_gap_ms.incident_ended(by_itself=by_itself)

    def _is_healthy(self, tick: Tick) -> bool:
        if tick.is_idle or tick.t_s < self._learn_from_s or self._degradation.is_suspected:
            return False
        if self._inherited is not None:
            cause, old_baseline = self._inherited
            if causes.likeliest(Circumstances(tick, self._ticker, old_baseline)).cause == cause:
                return False
            self._inherited = None
        return True

    def _learn(
        self, baseline: Baseline, tick: Tick, latency: Latency | None, rate: Throughput | None
    ) -> None:
        raised = latency is not None and latency.median_is_over((1 + self._config.warn_at) / 2)
        if not raised or baseline.latency_ms.source == "reference":
            baseline.learn_signals(tick.signals, tick.versions, tick.step_s)
        if tick.latencies_ms:
            baseline.latency_ms.learn(tick.latencies_ms, tick.slot, tick.frames_step_s, raised=raised)
        if gaps_ms := _frame_gaps_ms(tick):
            raised = rate is not None and rate.is_under(degradation.RECOVERED_RATE)
            baseline.frame_gap_ms.learn(gaps_ms, tick.slot, tick.step_s, raised=raised)


def _frame_gaps_ms(tick: Tick) -> list[float]:
    fps = tick.seen.inspected_fps
    return [1000 / fps] if fps and not tick.seen.captured_fps else []
