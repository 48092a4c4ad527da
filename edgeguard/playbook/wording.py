"""The sentences in which the playbook tells operators what it did."""

from collections.abc import Mapping
from typing import Any

from edgeguard.events import Report, Severity
from edgeguard.playbook.decisions import Failure, Replace
from edgeguard.units import format_duration

_STOPPED_FIRST = "; memory could not hold two workers, so the old one was stopped first"


def replaced(order: Replace, old: str, new: str, handover: Mapping[str, Any]) -> Report:
    data = {"reason": order.reason, "evidence": dict(order.evidence), **handover}
    because = f"because {order.why}{_STOPPED_FIRST if handover.get('stopped_first') else ''}."
    if old == new:
        return Report(
            "worker_restarted", "warning", f"Restarted the worker {because}", {"model": new, **data}
        )
    severity: Severity = "warning"
    if order.reason in ("recovered", "failed"):
        severity = "info" if order.reason == "recovered" else "critical"
    message = f"Switched from {old} to {new} {because}"
    return Report("model_switched", severity, message, {"from": old, "to": new, **data})


def proposed(order: Replace, old: str, new: str) -> Report:
    action = "restart_worker" if old == new else "switch_model"
    doing = "restart the worker" if old == new else f"switch from {old} to {new}"
    return Report(
        "action_proposed",
        "warning",
        f"Would {doing} because {order.why}, but the playbook only observes.",
        {"action": action, "from": old, "to": new, "reason": order.reason, "evidence": dict(order.evidence)},
    )


def restarting(model: str, failure: Failure, delay_s: float, *, spare_took_over: bool) -> Report:
    doing = f"Restarting the worker in {format_duration(delay_s)}" if delay_s else "Restarting the worker"
    return Report(
        "worker_restarted",
        "warning",
        f"{'The standby worker took over' if spare_took_over else doing} because {failure.why}.",
        {
            "reason": failure.kind,
            "model": model,
            "standby": spare_took_over,
            "delay_s": delay_s,
            "evidence": dict(failure.evidence),
        },
    )


def not_replaced(
    order: Replace, failure: Failure, old: str, new: str, wait_s: float, *, old_stays: bool
) -> Report:
    fate = "stays" if old_stays else "starts again"
    next_try = "" if order.reason == "batch" else f"; the next try is in {format_duration(wait_s)}"
    return Report(
        "action_failed",
        "info" if failure.kind == "too_slow" else "warning",
        f"The worker on {old} {fate} because {failure.why}{next_try}.",
        {
            "action": "restart_worker" if old == new else "switch_model",
            "from": old,
            "to": new,
            "reason": "latency" if failure.kind == "too_slow" else "failed",
            "wanted_for": order.reason,
            "retry_in_s": round(wait_s, 1),
            "evidence": dict(failure.evidence),
        },
    )
