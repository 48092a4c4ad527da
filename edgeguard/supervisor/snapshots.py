"""The `status` and `metrics` messages, made from the line as it is now."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from edgeguard import __version__
from edgeguard.readings import Reading
from edgeguard.reporting import clock
from edgeguard.reporting.codes import STATE_CODES
from edgeguard.reporting.messages import Metrics, Status, iso_utc
from edgeguard.reporting.results import RunIdentity
from edgeguard.supervisor import meters
from edgeguard.supervisor.health import Verdict, judge
from edgeguard.supervisor.line import Line

STOPPED = Verdict("offline", "stopped", "The service was stopped.")
VANISHED = Verdict("offline", "connection_lost", "The device went away without saying why.")


def live_status_fields(line: Line, now_s: float) -> dict[str, Any]:
    active, standby = line.pool.active, line.pool.standby
    return _verdict_fields(*judge(line, now_s)) | {
        "model": active.name if active else None,
        "provider": active.info.provider if active else None,
        "worker_pid": active.child.pid if active else None,
        "standby_pid": standby.worker.child.pid if standby.worker and standby.is_warm else None,
    }


def offline_status_fields(verdict: Verdict, cameras: Sequence[str]) -> dict[str, Any]:
    return _verdict_fields(verdict, dict.fromkeys(cameras, verdict))


def _verdict_fields(verdict: Verdict, cameras: dict[str, Verdict]) -> dict[str, Any]:
    return {
        **verdict._asdict(),
        "state_code": STATE_CODES[verdict.state],
        "inspecting": verdict.inspecting,
        "cameras": {name: {"state": each.state, "reason": each.reason} for name, each in cameras.items()},
        "clock_synced": clock.is_synced(),
    }


def status_message(run: RunIdentity, fields: dict[str, Any]) -> Status:
    return Status(**vars(run), **fields, ts=iso_utc(time.time()), version=__version__)


def metrics_message(run: RunIdentity, line: Line, reading: Reading, messages_dropped: int) -> Metrics:
    now_s = time.monotonic()
    every = list(line.meters.values())
    for meter in every:
        meter.trim(now_s)

    def share(names: Sequence[str]) -> dict[str, Any]:
        return {
            **meters.throughput([line.meters[name] for name in names], now_s),
            "frames_captured": sum(line.flow.queues[name].captured for name in names),
            "frames_inspected": sum(line.ledger.inspected[name] for name in names),
            "frames_missed": sum(line.ledger.missed[name] for name in names),
            "frames_in_flight": sum(len(line.flow.queues[name].unreported) for name in names),
        }

    return Metrics.model_validate(
        {
            **vars(run),
            **asdict(reading),
            **share(list(line.meters)),
            "ts": iso_utc(time.time()),
            "model": line.pool.active.name if line.pool.active else None,
            "window_s": round(min(line.window_s, now_s - line.ledger.started_s), 2),
            "cameras": {
                camera.name: {
                    **share([camera.name]),
                    "brightness": camera.brightness and round(camera.brightness, 1),
                }
                for camera in line.cameras
            },
            "stage_ms": meters.stage_means_ms(every),
            "truncated_share": meters.mean_of(every, "truncated"),
            "first_result_s": line.first_result_s,
            "messages_dropped": messages_dropped,
        }
    )
