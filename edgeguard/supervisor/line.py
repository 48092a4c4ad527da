"""The frame path, put together: cameras, their rings, the workers, and the account of what they did."""

import time
from collections.abc import Callable
from dataclasses import replace

from edgeguard.capture.messages import Captured
from edgeguard.config.schema import Config
from edgeguard.events import Report
from edgeguard.playbook.core import Playbook
from edgeguard.playbook.observation import CameraView, Observation
from edgeguard.readings import Reading
from edgeguard.reporting import clock
from edgeguard.reporting.results import FrameRecord, Inspection
from edgeguard.ring import Ring
from edgeguard.supervisor.camera import CameraLink
from edgeguard.supervisor.child import end_all_children, until
from edgeguard.supervisor.flow import SPARE_SLOTS, FrameFlow, Ticket
from edgeguard.supervisor.ledger import Ledger
from edgeguard.supervisor.meters import CameraMeter, Timing, total_rates
from edgeguard.supervisor.pool import WorkerPool
from edgeguard.supervisor.worker import Lease, Worker
from edgeguard.telemetry.process import with_worker
from edgeguard.wire import JobDone

# For sizing the ring of a camera whose rate is not pinned. Slots that are never used take no memory.
_ASSUMED_FPS = 120
_SHORTEST_WINDOW_S = 5.0


def make_rings(config: Config) -> list[Ring]:
    # Two batches with the active worker, two with the one that is leaving, and a frame being written.
    busy = 4 * max(model.batch for model in config.models) + SPARE_SLOTS + 1
    return [
        Ring.create(
            camera.width,
            camera.height,
            waiting=(camera.fps if camera.fps and not camera.triggered else _ASSUMED_FPS)
            * config.inference.max_frame_age_s,
            busy=busy,
            limit_bytes=config.inference.ring_limit_bytes,
        )
        for camera in config.cameras.values()
    ]


class Line:
    def __init__(
        self,
        config: Config,
        run_id: str,
        playbook: Playbook,
        *,
        report: Callable[[Report], None],
        on_result: Callable[[FrameRecord], None],
        on_change: Callable[[], None],
    ) -> None:
        self._on_result, self._on_change, self._playbook = on_result, on_change, playbook
        self._rings = make_rings(config)
        self.ledger = Ledger(run_id, config.cameras, report)
        self.flow = FrameFlow(config.inference.max_frame_age_s, self._settled)
        self.pool = WorkerPool(
            config,
            self._rings,
            self.flow,
            playbook,
            report=report,
            on_done=self._done,
            on_change=self._pool_changed,
        )
        may_restore = config.playbook.mode == "act"
        self.cameras = [
            CameraLink(
                name, camera, ring, self.flow, self.ledger.timelines[name],
                may_restore=may_restore, report=report, on_frame=self._captured,
            )
            for (name, camera), ring in zip(config.cameras.items(), self._rings, strict=True)
        ]  # fmt: skip
        for camera in self.cameras:
            camera.queue.ring_fd = camera.ring.fd
        self.window_s = max(_SHORTEST_WINDOW_S, config.mqtt.metrics_every_s if config.mqtt else 0)
        self.meters = {name: CameraMeter(self.window_s) for name in config.cameras}
        self.opened_s: float | None = None
        self.first_result_s: float | None = None
        self._latencies_ms: list[float] = []  # since the last observation
        self._overlapped = False

    def start(self) -> None:
        self.pool.carry_out(self._playbook.start())
        for camera in self.cameras:
            camera.prepare()

    def tick(self, now_s: float) -> None:
        for camera in self.cameras:
            camera.tick(now_s)
            meter = self.meters[camera.name]
            meter.trim(now_s)
            if meter.since_s is None and (camera.is_up or camera.lost):
                meter.since_s = now_s
        self.pool.tick(now_s)
        self.ledger.tick(now_s)

    def with_worker(self, reading: Reading) -> Reading:
        if self.pool.active is None:
            return replace(reading, gpu_memory_bytes=None)
        return with_worker(reading, self.pool.active.child.pid, sum(ring.size_bytes for ring in self._rings))

    def observation(self, now_s: float, reading: Reading) -> Observation:
        latencies_ms, self._latencies_ms = self._latencies_ms, []
        overlapped, self._overlapped = self._overlapped or self.pool.overlaps, self.pool.overlaps
        captured_fps, inspected_fps = total_rates(self.meters.values(), now_s)
        info = self.pool.active.info if self.pool.active else None
        return Observation(
            now_s,
            latencies_ms,
            reading,
            inspected_fps,
            captured_fps,
            [self._view(camera, now_s) for camera in self.cameras],
            week_s=clock.week_s(),
            overlap=overlapped,
            provider_fallback=info.fallback if info else None,
            versions=info.versions if info else {},
        )

    async def stop(self) -> None:
        """Finish the frames that have been captured, if that is quick, and account for the rest."""
        self.pool.wind_down()
        for camera in self.cameras:
            camera.stop()
        await until(lambda: all(camera.has_exited for camera in self.cameras), within_s=0.7)
        await until(lambda: self.flow.in_flight == 0 or self.pool.active is None, within_s=1.0)
        self.flow.max_age_s = float("inf")
        await end_all_children(within_s=0.7)
        self.flow.abandon(self.flow.queues.values())
        for camera in self.cameras:
            camera.went_blind("service_down")

    def _view(self, camera: CameraLink, now_s: float) -> CameraView:
        return CameraView(
            camera.name,
            camera.pinned_size,
            camera.size,
            pinned_fps=camera.config.fps,
            captured_fps=self.meters[camera.name].rates(now_s)[0],
            brightness=camera.brightness,
            triggered=camera.triggered,
            lost=camera.lost is not None,
            restoring=camera.restoring,
        )

    def _pool_changed(self) -> None:
        self._overlapped = True
        if self.opened_s is None and self.pool.active is not None:
            self.opened_s = time.monotonic()
            for camera in self.cameras:
                camera.open()
        self._on_change()

    def _captured(self, camera: CameraLink, frame: Captured) -> None:
        meter = self.meters[camera.name]
        if meter.since_s is None:
            meter.since_s = frame.captured_s
        meter.captured.append((frame.captured_s, frame.decode_ms))
        self.flow.admit(camera.queue, frame)
        self.pool.feed()

    def _done(self, worker: Worker, lease: Lease, done: JobDone) -> None:
        answered_s = time.monotonic()
        stages_ms = done.preprocess_ms, done.infer_ms, done.postprocess_ms
        latency_ms = sum(stages_ms)
        if self.first_result_s is None:
            self.first_result_s = round(answered_s - self.ledger.started_s, 3)
            self._on_change()
        for ticket, found in zip(lease.tickets, done.found, strict=True):
            began_s = time.monotonic()
            self.flow.settle(
                ticket, Inspection(worker.name, worker.info.labels, found, latency_ms, worker.rung > 0)
            )
            now_s = time.monotonic()
            age_ms, wait_ms = (
                (now_s - ticket.at_s) * 1000,
                max(0, (answered_s - ticket.at_s) * 1000 - latency_ms),
            )
            timing = Timing(
                now_s, latency_ms, age_ms, found.truncated, wait_ms, *stages_ms, (now_s - began_s) * 1000
            )
            self.meters[ticket.camera].inspected.append(timing)
            if worker is self.pool.active:
                self._latencies_ms.append(latency_ms)

    def _settled(self, ticket: Ticket) -> None:
        self.ledger.record(ticket)
        self._on_result(ticket)
