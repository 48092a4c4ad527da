"""Has a new revision broken what worked under the last good one? Pure: the caller gives the time."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from edgeguard.core.cameras.camera_set import captures_alike
from edgeguard.core.playbook.breach import Breach
from edgeguard.core.status.health import Condition
from edgeguard.pinning.revision import Revision
from edgeguard.text.sentences import because, say
from edgeguard.types import PictureReason, Report

# The playbook would answer a breach with a lighter model, and so hide it. Probation has to be first.
_AHEAD_OF_PLAYBOOK_S = 0.5
_WORKER_REASONS = ("no_worker", "hang", "overload", "kills_worker")


class Fault(NamedTuple):
    reason: Literal["not_inspecting", "latency", "reject_rate", "failed"]
    why: str


class Before(NamedTuple):
    """The cameras that had trouble before the revision came. At a start, none is taken to have had any."""

    lost: Collection[str] = ()
    slow: Collection[str] = ()


class Probation:
    def __init__(self, new: Revision, old: Revision | None, before: Before) -> None:
        """Only what the revision changed is held against it: an unplugged cable is not its fault."""
        self._config = config = new.config
        self._left_s = config.revisions.probation_s
        names = set(config.cameras)
        self._changed = {
            name
            for name in names
            if not (old and captures_alike(old.config.cameras.get(name), config.cameras[name]))
        }
        self._new_worker = {name for name in names if not old or _work_for(name, old) != _work_for(name, new)}
        latency = config.playbook.latency
        self._new_speed = self._changed | self._new_worker
        timed = (self._new_speed if old and latency == old.config.playbook.latency else names) - set(
            before.slow
        )
        self._new_speed -= set(before.slow)
        for_s = min(latency.for_s - _AHEAD_OF_PLAYBOOK_S, self._left_s / 2)
        # By the place of the ladder.
        self._breaches = {
            place: Breach(latency.p95_above_s * 1000, for_s)
            for place, ladder in enumerate(config.ladders)
            if latency.p95_above_s and timed.intersection(ladder.cameras)
        }
        self.old = old
        # Quality control ends this, once it has seen enough verdicts. See `quality/revision_watch.py`.
        self.awaits_parts = old is not None and not judge_parts_alike(new, old)
        self._was_lost = set(before.lost)
        self._is_each_change_proven = False
        self._blind_s = 0.0
        self._last_s: float | None = None

    @property
    def is_served(self) -> bool:
        is_over = any(breach.is_over for breach in self._breaches.values())
        is_proven = self._is_each_change_proven and not self.awaits_parts
        return is_proven and self._left_s <= 0 and self._blind_s == 0 and not is_over

    def pause(self) -> None:
        """Time with the line stopped, or still loading, shows nothing and does not count."""
        self._last_s, self._blind_s = None, 0.0

    def fault_in(self, report: Report) -> Fault | None:
        """A lighter model would hide what the revision broke. A changed model file has its own rule."""
        if report.kind != "model_switched":
            return None
        data, config = report.data, self._config
        if data["evidence"].get("off_pin") or data["evidence"].get("barred"):
            return None
        place = [model.name for model in config.models].index(data["to"])
        cameras = next(set(each.cameras) for each in config.ladders if place in each.models)
        if data["reason"] == "failed" and cameras & self._new_worker:
            return Fault("failed", data["why"])
        if data["reason"] == "overload" and cameras & self._new_speed:
            return Fault("latency", data["why"])
        return None

    def judge(
        self, t_s: float, cameras: Mapping[str, Condition], latencies_ms: Sequence[Sequence[float]]
    ) -> Fault | None:
        """`latencies_ms` has a list for each ladder."""
        step_s, self._last_s = 0.0 if self._last_s is None else t_s - self._last_s, t_s
        troubles = [name for name, each in cameras.items() if self._answers_for(name, each)]
        self._is_each_change_proven = all(cameras[name].inspecting for name in self._changed)
        # A camera stays closed until it has a worker, so until then it cannot show its fault.
        changed = (cameras[name] for name in self._changed)
        if not any(each.state == "starting" or each.reason == "no_worker" for each in changed):
            self._left_s -= step_s
        self._blind_s = self._blind_s + max(step_s, 1e-6) if troubles else 0.0
        if self._blind_s >= self._config.revisions.blind_for_s:
            camera, cause = troubles[0], because(cameras[troubles[0]].reason)
            return Fault(
                "not_inspecting", say("revisions.blind", for_s=self._blind_s, camera=camera, because=cause)
            )
        for place, breach in self._breaches.items():
            breach.add(t_s, latencies_ms[place])
            if breach.has_lasted(breach.for_s):
                p95_s = breach.evidence()["latency_p95_ms"] / 1000
                return Fault("latency", say("revisions.slow", p95_s=p95_s, limit_s=breach.limit_ms / 1000))
        return None

    def _answers_for(self, camera: str, condition: Condition) -> bool:
        # Going back would only let bad pictures pass again.
        if condition.state != "not_inspecting" or condition.reason in get_args(PictureReason):
            return False
        if condition.reason in _WORKER_REASONS:
            return camera in self._new_worker or (condition.reason == "overload" and camera in self._changed)
        # A revision that has served its time, and only waits for a first part, is not blamed for a cable.
        return camera in self._changed - self._was_lost and (self._left_s > 0 or self._blind_s > 0)


def judge_parts_alike(new: Revision, old: Revision) -> bool:
    return all(
        captures_alike(old.config.cameras.get(name), camera)
        and _verdicts_from(name, old) == _verdicts_from(name, new)
        for name, camera in new.config.cameras.items()
        if new.config.sees_parts(name)
    )


def _verdicts_from(camera: str, revision: Revision) -> object:
    """All that can change this camera's verdicts: its picture, its rules, and its models' files."""
    view = revision.config.cameras.get(camera)
    stated = view and view.model_dump(include={"width", "height", "bit_depth", "ignore", "rules"})
    return _work_for(camera, revision), stated, revision.camera_pins(camera), revision.contents.model_sha256


def _work_for(camera: str, revision: Revision) -> object:
    """All that decides how this camera's frames are inspected, and how fast."""
    config = revision.config
    if camera not in config.cameras:
        return None
    ladder = config.ladder_of(camera)
    models = [
        (config.models[place], revision.weights_sha256(config.models[place].name)) for place in ladder.models
    ]
    return (
        ladder.cameras,
        models,
        config.inference,
        config.cameras[camera].region,
        list(config.cameras[camera].rules),
    )
