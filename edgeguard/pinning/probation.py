"""Has a new revision broken what worked before it? Pure: the caller gives the time."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from edgeguard.config.schema import Config
from edgeguard.playbook.breach import Breach
from edgeguard.units import format_duration

# The playbook would answer a breach with a lighter model, and so hide it. Probation has to be first.
_AHEAD_OF_PLAYBOOK_S = 0.5


class Fault(NamedTuple):
    reason: Literal["not_inspecting", "latency", "failed"]
    why: str


class Before(NamedTuple):
    """What held under the revision before. At start nothing is known, and all is taken to have held."""

    blind_cameras: Collection[str] = ()
    had_worker: bool = True
    kept_latency_limit: bool = True


class Probation:
    def __init__(self, new: Config, old: Config | None, before: Before, *, weights_changed: bool) -> None:
        """Only what the revision changed is held against it: an unplugged cable is not its fault."""
        self._blind_for_s = new.revisions.blind_for_s
        self._left_s = new.revisions.probation_s
        changed = {
            name for name, camera in new.cameras.items() if old is None or old.cameras.get(name) != camera
        }
        self.cameras = changed - set(before.blind_cameras)
        touches_worker = (
            old is None or weights_changed or (new.models, new.inference) != (old.models, old.inference)
        )
        self._answers_for_worker = before.had_worker and touches_worker
        latency = new.playbook.latency
        touches_speed = (
            touches_worker or bool(changed) or (old is not None and latency != old.playbook.latency)
        )
        self._breach = None
        if latency.p95_above_s and before.kept_latency_limit and touches_speed:
            for_s = min(latency.for_s - _AHEAD_OF_PLAYBOOK_S, self._left_s / 2)
            self._breach = Breach(latency.p95_above_s * 1000, for_s)
        self._blind_s = 0.0
        self._last_s: float | None = None

    @property
    def is_passed(self) -> bool:
        return self._left_s <= 0 and self._blind_s == 0 and not (self._breach and self._breach.is_over)

    def pause(self) -> None:
        """Time with the line stopped, or still starting, shows nothing and does not count."""
        self._last_s, self._blind_s = None, 0.0

    def model_failed(self, why: str) -> Fault | None:
        return Fault("failed", why) if self._answers_for_worker else None

    def judge(
        self,
        t_s: float,
        latencies_ms: Sequence[float],
        worker_trouble: str | None,
        camera_troubles: dict[str, str],
    ) -> Fault | None:
        step_s, self._last_s = 0.0 if self._last_s is None else t_s - self._last_s, t_s
        self._left_s -= step_s
        troubles = [why for name, why in camera_troubles.items() if name in self.cameras]
        if worker_trouble is not None and self._answers_for_worker:
            troubles.append(worker_trouble)
        self._blind_s = self._blind_s + max(step_s, 1e-6) if troubles else 0.0
        if self._blind_s >= self._blind_for_s:
            return Fault(
                "not_inspecting",
                f"inspection stopped for {format_duration(self._blind_s)} ({troubles[0].rstrip('.')})",
            )
        if (breach := self._breach) is not None:
            breach.add(t_s, latencies_ms)
            if breach.has_lasted(breach.for_s):
                p95, limit = (
                    format_duration(ms / 1000)
                    for ms in (breach.evidence()["latency_p95_ms"], breach.limit_ms)
                )
                return Fault("latency", f"P95 latency is {p95}, over the limit of {limit}")
        return None
