"""Which state the line is in, and why, in a code and a sentence."""

from typing import Any, NamedTuple

from edgeguard.reporting.codes import State
from edgeguard.sentences.because import SENTENCES as BECAUSE
from edgeguard.supervisor.cameras.link import CameraLink
from edgeguard.supervisor.line import Line

# Missing a frame keeps a camera `degraded` for this long, so that the state does not flicker.
_MISS_SHOWS_FOR_S = 3.0
# Cameras open at different speeds. The line is `starting` until the last one has, or for this long.
_ALL_OPEN_WITHIN_S = 4.0


class Verdict(NamedTuple):
    state: State
    reason: Any  # a StatusReason, which the message checks
    message: str

    @property
    def inspecting(self) -> bool:
        return self.state in ("healthy", "degraded")


def judge(line: Line, now_s: float) -> tuple[Verdict, dict[str, Verdict]]:
    """The line's verdict, and each camera's."""
    worker_trouble = _worker_trouble(line)
    own = {camera.name: _camera_verdict(line, camera, now_s) for camera in line.cameras}
    if worker_trouble is not None:
        shown = {
            name: each if each.state == "not_inspecting" else worker_trouble for name, each in own.items()
        }
        return worker_trouble, shown
    return _line_verdict(line, list(own.values()), now_s), own


def as_declared(line: Line, verdict: Verdict, now_s: float) -> Verdict:
    """A declared pause explains any trouble with a camera, and none with the worker."""
    if line.pause.reason(now_s) is None or _worker_trouble(line) is not None:
        return verdict
    declared = "The line was declared stopped" if line.pause.is_stopped else "The line is in maintenance"
    return Verdict("idle", line.pause.reason(now_s), f"{declared}. {verdict.message}")


def _worker_trouble(line: Line) -> Verdict | None:
    pool = line.pool
    if line.opened_s is None:
        return Verdict("starting", "loading", "The model is loading.")
    if pool.active is None:
        cause = f", since {pool.last_failure.why}" if pool.last_failure else ""
        return Verdict("not_inspecting", "no_worker", f"Not inspecting: no model is running{cause}.")
    if pool.lateness.is_late:
        return Verdict("not_inspecting", "hang", f"Not inspecting: {pool.active.name} has stopped answering.")
    return None


def _camera_verdict(line: Line, camera: CameraLink, now_s: float) -> Verdict:
    name = f"Camera {camera.name}"
    if camera.lost is not None:
        return Verdict("not_inspecting", camera.lost, f"{name} is lost: {camera.lost_detail}.")
    if not camera.is_up:
        return Verdict("starting", "opening", f"{name} is opening.")
    if camera.is_off_pin:
        return Verdict(
            "not_inspecting" if camera.refuses_frames else "degraded", "off_pin", camera.drift_message
        )
    missed_s, reason = line.ledger.last_miss.get(camera.name, (None, ""))
    if missed_s is not None and now_s - missed_s < _MISS_SHOWS_FOR_S:
        none_gets_through = not line.meters[camera.name].inspected and reason == "unreadable"
        message = f"Frames from camera {camera.name} were missed because {BECAUSE[reason]}."
        return Verdict("not_inspecting" if none_gets_through else "degraded", reason, message)
    if line.first_result_s is None and not camera.triggered:
        return Verdict("starting", "opening", f"{name} is opening.")
    return Verdict("healthy", None, "")


def _line_verdict(line: Line, cameras: list[Verdict], now_s: float) -> Verdict:
    active = line.pool.active
    assert active is not None and line.opened_s is not None
    by_state = {
        state: [each for each in cameras if each.state == state]
        for state in ("not_inspecting", "degraded", "starting")
    }
    opening = by_state["starting"]
    if not any(each.inspecting for each in cameras):
        return (opening or cameras)[0]
    if opening and now_s - line.opened_s < _ALL_OPEN_WITHIN_S:
        return opening[0]
    if trouble := [*by_state["not_inspecting"], *by_state["degraded"], *opening]:
        return trouble[0]._replace(state="degraded")
    if active.rung > 0:
        return Verdict("degraded", "lighter_model", f"Inspecting with the lighter model {active.name}.")
    if active.info.fallback is not None:
        message = f"Inspecting with {active.name}, but on {active.info.provider}: {active.info.fallback}"
        return Verdict("degraded", "provider_fallback", message)
    if line.pool.enforcer.is_on_cpu_instead(active.name):
        return Verdict("degraded", "provider_fallback", f"Inspecting with {active.name}, but on the CPU.")
    return Verdict("healthy", None, f"Inspecting with {active.name}.")
