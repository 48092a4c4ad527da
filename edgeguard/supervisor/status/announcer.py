"""The `status` and `metrics` messages, made from the line as it is now."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from edgeguard import __version__
from edgeguard.readings import Reading
from edgeguard.reporting import clock
from edgeguard.reporting.codes import STATE_CODES
from edgeguard.reporting.messages import Metrics, Status, iso_utc
from edgeguard.reporting.systemd import Systemd
from edgeguard.supervisor.frames import meters
from edgeguard.supervisor.line import Line
from edgeguard.supervisor.reporter import Reporter
from edgeguard.supervisor.revisions.controller import Revisions
from edgeguard.supervisor.status.health import Verdict, as_declared, judge

STOPPED = Verdict("offline", "stopped", "The service was stopped.")
VANISHED = Verdict("offline", "connection_lost", "The device went away without saying why.")


class Announcer:
    def __init__(
        self,
        line: Line,
        revisions: Revisions,
        reporter: Reporter,
        systemd: Systemd,
        reading: Callable[[], Reading],
    ) -> None:
        self._line, self._revisions, self._reporter = line, revisions, reporter
        self._systemd, self._reading = systemd, reading
        self._fields: dict[str, Any] = {}

    def refresh(self) -> None:
        """Publishes the status if it has changed."""
        fields = self._live_fields(time.monotonic())
        if fields != self._fields:
            self._fields = fields
            self._systemd.status(f"{fields['state']}: {fields['message']}")
            self._reporter.broker.send_status(self.status().model_dump_json())

    def status(self) -> Status:
        return Status(**self._fields, ts=iso_utc(time.time()), version=__version__)

    def offline(self, verdict: Verdict) -> str:
        """Also called from the broker's thread, for the will."""
        fields = self._verdict_fields(verdict, dict.fromkeys(self._line.revision.config.cameras, verdict))
        return Status(**fields, ts=iso_utc(time.time()), version=__version__).model_dump_json()

    def publish_metrics(self) -> None:
        if self._reporter.broker.config is not None:
            self._reporter.broker.send("metrics", self.metrics().model_dump_json())

    def export(self) -> None:
        if self._reporter.exporter is not None and self._fields:
            self._reporter.exporter.update(self.status(), self.metrics())

    def metrics(self) -> Metrics:
        line, now_s, broker = self._line, time.monotonic(), self._reporter.broker
        every, limits = list(line.meters.values()), line.revision.config.playbook
        for meter in every:
            meter.trim(now_s)
        return Metrics.model_validate(
            {
                **vars(line.run),
                **asdict(self._reading()),
                **self._share(list(line.flow.queues), now_s),
                "ts": iso_utc(time.time()),
                "model": line.pool.active.name if line.pool.active else None,
                "window_s": round(min(line.window_s, now_s - line.ledger.started_s), 2),
                "cameras": {
                    camera.name: {
                        **self._share([camera.name], now_s),
                        "brightness": camera.brightness and round(camera.brightness, 1),
                    }
                    for camera in line.cameras
                },
                "stage_ms": meters.stage_means_ms(every),
                "truncated_share": meters.mean_of(every, "truncated"),
                "first_result_s": line.first_result_s,
                "messages_dropped": broker.dropped,
                "commands_ignored": broker.gate.ignored,
                "pictures_dropped": line.pictures.dropped,
                "frames_by_lighter_model": line.ledger.by_lighter_model,
                "latency_limit_ms": limits.latency.p95_above_s
                and round(limits.latency.p95_above_s * 1000, 3),
                "rss_limit_bytes": limits.memory.restart_above_bytes,
            }
        )

    def _share(self, names: Sequence[str], now_s: float) -> dict[str, Any]:
        line = self._line
        return {
            **meters.throughput([line.meters[name] for name in names if name in line.meters], now_s),
            "frames_captured": sum(line.flow.queues[name].captured for name in names),
            "frames_inspected": sum(line.ledger.inspected[name] for name in names),
            "frames_missed": sum(line.ledger.missed[name] for name in names),
            "frames_in_flight": sum(len(line.flow.queues[name].unreported) for name in names),
        }

    def _live_fields(self, now_s: float) -> dict[str, Any]:
        line, revision = self._line, self._line.revision
        active, standby, config = line.pool.active, line.pool.standby, revision.config
        verdict, cameras = judge(line, now_s)
        return self._verdict_fields(as_declared(line, verdict, now_s), cameras) | {
            "inspecting": verdict.inspecting,
            "model": active.name if active else None,
            "rung": active.rung if active else None,
            "provider": active.info.provider if active else None,
            "worker_pid": active.child.pid if active else None,
            "standby_pid": standby.worker.child.pid if standby.worker and standby.is_warm else None,
            "anomalies": [anomaly.message for anomaly in line.playbook.open_anomalies],
            "notes": [note for note in self._notes() if note],
            "models": [model.name for model in config.models],
            "held": line.playbook.is_held,
            "commands": config.mqtt.commands if config.mqtt else [],
            "pinning": "unpinned"
            if not revision.lock
            else "partly_pinned"
            if revision.unpinned
            else "pinned",
            "on_probation": self._revisions.is_on_probation,
            "unapplied_edit": self._revisions.files.edit is not None,
        }

    def _notes(self) -> list[str | None]:
        line, revisions = self._line, self._revisions
        unpinned = f"The lock file leaves {', '.join(line.revision.unpinned)} unpinned."
        if line.revision.lock is None:
            unpinned = "This line is unpinned: `edgeguard pin` has not been run."
        return [
            self._reporter.broker.trouble,
            self._reporter.store.trouble,
            *line.pool.enforcer.messages,
            revisions.files.edit,
            f"Revision {line.run.config_revision} is on probation." if revisions.is_on_probation else None,
            "The model is held by a command." if line.playbook.is_held else None,
            unpinned if line.revision.unpinned else None,
        ]

    def _verdict_fields(self, verdict: Verdict, cameras: dict[str, Verdict]) -> dict[str, Any]:
        return {
            **vars(self._line.run),
            **verdict._asdict(),
            "state_code": STATE_CODES[verdict.state],
            "inspecting": verdict.inspecting,
            "cameras": {name: {"state": each.state, "reason": each.reason} for name, each in cameras.items()},
            "clock_synced": clock.is_synced(),
        }
