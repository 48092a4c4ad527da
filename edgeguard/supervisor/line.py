"""The frame path, put together: cameras, their rings, the workers, and the account of what they did."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from edgeguard.events import Report
from edgeguard.ipc.camera_messages import Captured
from edgeguard.ipc.ring import Ring
from edgeguard.ipc.worker_messages import JobDone
from edgeguard.pinning.revision import Revision
from edgeguard.playbook.core import Playbook
from edgeguard.playbook.observation import CameraView, Observation
from edgeguard.readings import Reading
from edgeguard.reporting import clock
from edgeguard.reporting.results import FrameRecord, Inspection, RunIdentity
from edgeguard.station.rules import judge
from edgeguard.supervisor.cameras.link import CameraLink
from edgeguard.supervisor.child import end_all_children, until
from edgeguard.supervisor.frames.backlog import Backlog
from edgeguard.supervisor.frames.flow import FrameFlow, Stamp, Ticket
from edgeguard.supervisor.frames.ledger import Ledger
from edgeguard.supervisor.frames.meters import CameraMeter, Timing, total_rates
from edgeguard.supervisor.frames.rings import make_rings
from edgeguard.supervisor.pause import Pause
from edgeguard.supervisor.pictures import Pictures
from edgeguard.supervisor.workers.pool import WorkerPool
from edgeguard.supervisor.workers.process import Lease, Worker
from edgeguard.telemetry.process import with_worker

_SHORTEST_WINDOW_S = 5.0
_DRAIN_MARGIN_S = 30.0


class Line:
    def __init__(
        self,
        revision: Revision,
        run: RunIdentity,
        playbook: Playbook,
        *,
        report: Callable[[Report], None],
        on_result: Callable[[FrameRecord], None],
        on_change: Callable[[], None],
    ) -> None:
        self.revision, self.run, config = revision, run, revision.config
        self._report, self._on_result, self._on_change = report, on_result, on_change
        self.rings = make_rings(config)
        self.ledger = Ledger(run.run_id, config.cameras, report)
        self.flow = FrameFlow(self._settled)
        self._backlog = Backlog(self.flow, config.inference.max_frame_age_s)
        self.pool = WorkerPool(
            revision, list(self.rings.values()), self._backlog, playbook,
            report=report, on_done=self._done, on_change=self._pool_changed,
        )  # fmt: skip
        self.pictures = Pictures(config, self.flow, lambda: self.pool.rings)
        self.pause = Pause()
        self.meters: dict[str, CameraMeter] = {}
        self._links = {name: self._link(name, ring) for name, ring in self.rings.items()}
        self.opened_s: float | None = None
        self.first_result_s: float | None = None
        self._latencies_ms: list[float] = []  # since the last observation
        self._overlapped = False
        self._outgoing: tuple[Worker | None, RunIdentity] = (None, run)

    @property
    def cameras(self) -> list[CameraLink]:
        return list(self._links.values())

    @property
    def playbook(self) -> Playbook:
        return self.pool.playbook

    @property
    def window_s(self) -> float:
        mqtt = self.revision.config.mqtt
        return max(_SHORTEST_WINDOW_S, mqtt.metrics_every_s if mqtt else 0)

    def start(self) -> None:
        self.pool.carry_out(self.playbook.start())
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
        self.pictures.tick(now_s)
        self.ledger.tick(now_s)

    def declare(self, pause: Pause) -> None:
        was, self.pause = self.pause, pause
        for camera in self.cameras:
            camera.line_is_stopped = pause.is_stopped
            if pause.maintenance_until_s != was.maintenance_until_s:
                camera.pause_restoring(pause.maintenance_until_s)

    def adopt(self, revision: Revision, playbook: Playbook, rung: int, worker: Worker | None) -> None:
        config = revision.config
        if worker is not self.pool.active:
            self._outgoing = (self.pool.active, self.run)
        self.revision = revision
        self.run = replace(self.run, product=config.device.product, config_revision=revision.contents.id)
        self._backlog.max_age_s = config.inference.max_frame_age_s
        self.pictures.config = config
        self._latencies_ms = []
        self.pool.adopt(revision, playbook, rung, worker)

    async def follow_cameras(self, rings: dict[str, Ring]) -> None:
        """Opens, closes and reopens those whose own settings the revision has changed."""
        wanted, self.rings = self.revision.config.cameras, rings
        leaving = [each for each in self.cameras if wanted.get(each.name) != each.config]
        for camera in self.cameras:
            self.meters[camera.name].window_s = self.window_s
            if camera not in leaving:
                camera.may_restore = self.revision.config.playbook.mode == "act"
                camera.set_locked(self.revision.camera_pins(camera.name))
        added = [name for name in wanted if name not in self._links]
        # A device is exclusive, so one that has only been renamed opens at its second try.
        for name in added:
            self._open(name)
        await asyncio.gather(*map(self._reopen, leaving))

    def with_worker(self, reading: Reading) -> Reading:
        active = self.pool.active
        if active is None:
            return replace(reading, gpu_memory_bytes=None)
        return with_worker(reading, active.child.pid, sum(ring.size_bytes for ring in active.order.rings))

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
        self._backlog.max_age_s = float("inf")
        await end_all_children(within_s=0.7)
        self.flow.abandon(self.flow.queues.values())
        for camera in self.cameras:
            camera.went_blind("service_down")

    def _link(self, name: str, ring: Ring) -> CameraLink:
        config = self.revision.config
        self.ledger.add_camera(name, time.monotonic())
        self.meters[name] = CameraMeter(self.window_s)
        link = CameraLink(
            name, config.cameras[name], ring, self.flow, self.ledger.timelines[name],
            may_restore=config.playbook.mode == "act", report=self._report, on_frame=self._captured,
            locked=self.revision.camera_pins(name),
        )  # fmt: skip
        link.queue.ring_fd, link.line_is_stopped = ring.fd, self.pause.is_stopped
        link.pause_restoring(self.pause.maintenance_until_s)
        return link

    def _open(self, name: str) -> None:
        link = self._links[name] = self._link(name, self.rings[name])
        link.prepare()
        if self.opened_s is not None:
            link.open()

    async def _reopen(self, old: CameraLink) -> None:
        old.stop()
        limits, queue = self.revision.config.inference, old.queue
        within_s = limits.max_frame_age_s + 2 * limits.timeout_s + _DRAIN_MARGIN_S
        await until(lambda: old.has_exited and not queue.unreported and not queue.held_slots, within_s)
        self.flow.abandon([queue])
        old.went_blind("reopening")
        if old.name in self.rings:
            self._open(old.name)
            self._links[old.name].take_over_from(old)
        else:
            del self._links[old.name], self.meters[old.name]
            self.ledger.remove_camera(old.name, time.monotonic())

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
        self._backlog.add(self.flow.admit(camera.queue, frame, Stamp(self.run, camera.config)), frame.missed)
        self.pool.feed()

    def _done(self, worker: Worker, lease: Lease, done: JobDone) -> None:
        answered_s = time.monotonic()
        stages_ms = done.preprocess_ms, done.infer_ms, done.postprocess_ms
        latency_ms = sum(stages_ms)
        run = self._outgoing[1] if worker is self._outgoing[0] else self.run
        if self.first_result_s is None:
            self.first_result_s = round(answered_s - self.ledger.started_s, 3)
            self._on_change()
        for ticket, found in zip(lease.tickets, done.found, strict=True):
            began_s, ticket.run = time.monotonic(), run
            verdict = judge(found, worker.info.labels, self._links[ticket.camera].config)
            inspection = Inspection(
                worker.name, worker.info.labels, found, verdict, latency_ms, worker.rung > 0, run
            )
            self.pictures.offer(ticket, inspection)
            self.flow.settle(ticket, inspection)
            now_s = time.monotonic()
            age_ms, wait_ms = (now_s - ticket.at_s) * 1000, (answered_s - ticket.at_s) * 1000 - latency_ms
            publish_ms = (now_s - began_s) * 1000
            timing = Timing(
                now_s, latency_ms, age_ms, found.truncated, max(0, wait_ms), *stages_ms, publish_ms
            )
            self.meters[ticket.camera].inspected.append(timing)
            if worker is self.pool.active:
                self._latencies_ms.append(latency_ms)

    def _settled(self, ticket: Ticket) -> None:
        self.ledger.record(ticket)
        self._on_result(ticket)
