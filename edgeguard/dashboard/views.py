"""What the page shows of one device: its row in the list, and the top of its own page."""

from typing import Any, NamedTuple

from edgeguard.dashboard.clock import Now
from edgeguard.dashboard.device import OUT_OF_REACH, Condition, Device
from edgeguard.dashboard.inbound import Status, Text
from edgeguard.dashboard.releases import progress
from edgeguard.dashboard.translation import reason_text, text
from edgeguard.text.sentences import say

_ACTION_SHOWS_FOR_S = 3600.0  # Or for as long as the line is degraded.
# These only read what the device has stored, so a dashboard without buttons may send them.
LOOKUPS = ("find_part", "picture", "shadow")
_STATUS_SHOWN = {
    "cameras",
    "model",
    "models",
    "rung",
    "products",
    "provider",
    "version",
    "clock_synced",
    "release",
}


class OperatorState(NamedTuple):
    stopped: bool
    maintenance: bool
    held: bool


def declared(status: Status | None, condition: Condition) -> OperatorState:
    if status is None or condition in OUT_OF_REACH:
        return OperatorState(False, False, False)
    in_maintenance = status.reason == "maintenance" or status.maintenance_until_ts is not None
    return OperatorState(status.line_stopped or status.reason == "line_stopped", in_maintenance, status.held)


def offered(status: Status | None, condition: Condition) -> list[str]:
    """The buttons that the device accepts, and that would do something in its present state."""
    if status is None or condition in OUT_OF_REACH:
        return []
    stopped, maintenance, held = declared(status, condition)
    has_worker = status.model is not None and status.state != "starting"
    quality = status.quality
    gives_no_frames = ("unreachable", "stalled", "ended", "crash", "opening", "loading")
    applies = {
        "select_product": len(status.products) > 1,
        "snapshot": any(each.reason not in gives_no_frames for each in status.cameras.values()),
        "line_stopped": not stopped,
        "line_running": stopped,
        "maintenance": not maintenance,
        "end_maintenance": maintenance and not (status.is_old and stopped),
        "set_lot": quality is not None and not quality.lot_by_plc,
        "challenge": quality is not None and quality.armed is None,
        "reset_alarms": quality is not None and quality.can_be_reset,
        "review": quality is not None,
        "shadow": status.shadow is not None and status.shadow.ended is None,
        "hold_model": has_worker and bool(status.models_to_hold) and not held,
        "release_model": held,
        "restart_worker": has_worker,
        "profile": has_worker,
        "reset_baseline": status.state in ("healthy", "degraded"),
        "rollback": status.state != "starting",
    }
    return [action for action, does in applies.items() if does and name_of(action, status) in status.commands]


def name_of(action: str, status: Status) -> str:
    """What this device calls the action."""
    return "line_running" if action == "end_maintenance" and status.is_old else action


def row(device: Device, now: Now) -> dict[str, Any]:
    (condition, since_s), known, metrics = device.condition(now), device.known, device.metrics
    age_s = now.monotonic_s - device.metrics_s if metrics else None
    is_on_lighter_model = condition == "degraded" and known.status and known.status.reason == "lighter_model"
    action, shown_action = (is_on_lighter_model and known.switch) or known.action, None
    if action is not None and (condition == "degraded" or now.unix_s - action.unix_s < _ACTION_SHOWS_FOR_S):
        unix_s = None if action.time_is_unsure else action.unix_s
        shown_action = {"unix_s": unix_s, "message": action.text, "outcome": action.outcome}
    return {
        "name": device.name,
        "condition": condition,
        "since_s": since_s,
        "since_at_least": condition == "silent" and device.liveness.may_be_silent_for_longer,
        "declared": declared(known.status, condition)._asdict(),
        "reasons": _reasons(device, condition, now),
        "action": shown_action,
        "product": known.status.product if known.status else None,
        "lot": device.quality and device.quality.lot,
        "shift": device.shift.summary(known.clock, now),
        "inspected_fps": metrics.inspected_fps if metrics else None,
        "metrics_age_s": None if age_s is None else round(age_s, 1),
        "stale": condition in OUT_OF_REACH or not device.liveness.is_heard,
    }


def detail(device: Device, now: Now, *, can_send: bool, buttons: bool) -> dict[str, Any]:
    shown, status, clock = row(device, now), device.known.status, device.known.clock
    condition = shown["condition"]
    allowed = status.commands if status and can_send and condition not in OUT_OF_REACH else []
    return shown | {
        "status": status.model_dump(include=_STATUS_SHOWN) if status else None,
        "models_to_hold": status.models_to_hold if status else [],
        "metrics": device.metrics.model_dump(exclude={"cameras"}) if device.metrics else None,
        "notes": status.texts(status.notes) if status else [],
        "cameras": _cameras(device, now),
        "shift": device.shift.detail(clock, now),
        "quality": _quality(device, now),
        "has_doubt": device.doubt(now) is not None,
        "reviews": {record: dict(review) for record, review in device.known.reviews.items()},
        "shadow": _shadow(status),
        "release": progress(device, now)._asdict(),
        "declared": {
            **shown["declared"],
            "held_models": status.held_models if status else [],
            "held_until_s": clock.local(status.held_until_ts) if status else None,
            "maintenance_until_s": clock.local(status.maintenance_until_ts) if status else None,
        },
        "offered": offered(status, condition) if can_send and buttons and device.uptime(now) else [],
        "lookups": [action for action in LOOKUPS if action in allowed],
        "has_live_picture": bool(status and not status.is_old and {"picture", "snapshot"} <= set(allowed)),
        "unreadable_messages": device.unreadable_messages + device.shift.unreadable_messages,
    }


def _reasons(device: Device, condition: Condition, now: Now) -> list[Text]:
    status = device.known.status
    if device.status_is_unreadable:
        return [text(say("dashboard.status_unreadable"))]
    if status is None:
        return [text(say("dashboard.no_status"))]
    if condition == "offline":
        was_stopped = (status.state, status.reason) == ("offline", "stopped")
        return [status.text if was_stopped else text(say("dashboard.connection_lost"))]
    if condition == "silent":
        return [text(say("dashboard.silent")), _last_said(status)]
    if condition == "unheard":
        return [text(say("dashboard.unheard"))]
    alarms = sorted(device.alarms(), key=lambda each: each.severity != "critical")
    doubts = [doubt[0]] if (doubt := device.doubt(now)) else []
    warnings = [*(each.text for each in alarms), *doubts, *status.texts(status.anomalies)]
    if condition in ("alarm", "warning"):
        return warnings if status.state == "healthy" else [*warnings, status.text]
    return [status.text, *warnings]


def _last_said(status: Status) -> Text:
    said = text(say("dashboard.last_said", message=status.message))
    said.sentence["data"]["message"] = status.sentence or status.message
    return said


def _quality(device: Device, now: Now) -> dict[str, Any] | None:
    known, quality = device.known, device.quality
    if quality is None or not device.is_current(now):
        return None
    last = (
        known.challenge
        if known.challenge and now.unix_s - known.challenge.unix_s < _ACTION_SHOWS_FOR_S
        else None
    )
    return {
        "needs_reset": quality.can_be_reset,
        "is_stopped": bool(quality.stopped_by),
        "has_rate_alarm": any(each.startswith("reject_rate") for each in quality.alarms),
        "challenges": [
            {
                "name": name,
                "due": each.due,
                "failed": each.failed,
                "is_armed": name == quality.armed,
                "succeeded_s": each.succeeded_ts and each.succeeded_ts + known.clock.correction_s,
            }
            for name, each in quality.challenges.items()
        ],
        "last_challenge": last and {"unix_s": last.unix_s, "message": last.text},
    }


def _shadow(status: Status | None) -> dict[str, Any] | None:
    if status is None or (shadow := status.shadow) is None:
        return None
    return dict(shadow) | {"why": shadow.ended and reason_text(shadow.ended, "shadow.")}


def _cameras(device: Device, now: Now) -> list[dict[str, Any]]:
    status, measured = device.known.status, device.metrics.cameras if device.metrics else {}
    is_current = device.is_current(now)
    shown = []
    for name, camera in (status.cameras if status else {}).items():
        figures = (measured[name].picture if name in measured else None) or {}
        is_blind = is_current and camera.state == "not_inspecting"
        shown.append(
            {
                "name": name,
                "state": camera.state if is_current else None,
                "because": reason_text(camera.reason) if is_blind and camera.reason else None,
                "model": camera.model,
                "figures": {key: figure.model_dump() for key, figure in figures.items()},
            }
        )
    return shown
