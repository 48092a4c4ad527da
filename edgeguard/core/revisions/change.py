"""A revision on its way in: it is read, loaded and compared on the samples, while the line runs on. Pure."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from edgeguard.config.release import Release
from edgeguard.core.cameras.camera_set import captures_alike
from edgeguard.core.effects import Cancel
from edgeguard.core.equipment import Equipment
from edgeguard.core.ladder_checks import broken_rules
from edgeguard.core.outputs import CompareOnSamples, PrepareSamples, ReadRevision, ReviveRevision
from edgeguard.core.plan import Plan, plans_for
from edgeguard.core.revisions.life_cycle import REVISION, WITHIN_S, Event, State
from edgeguard.core.revisions.model_loads import ModelLoad, ModelLoads
from edgeguard.core.revisions.release_pins import ReleasePins
from edgeguard.errors import UserError
from edgeguard.ipc.worker_messages import SampleJob
from edgeguard.pinning.choosing import one_line
from edgeguard.pinning.history import Stored
from edgeguard.pinning.revision import Revision
from edgeguard.text.sentences import say


@dataclass(frozen=True)
class SampleCheck:
    """How a revision did on the samples, beside the last good one."""

    is_worse: bool = False
    sentence: str = ""
    evidence: Mapping[str, Any] | None = None
    # Who accepted just this result, with `edgeguard pin --accept-worse`.
    accepted_by: str | None = None


class Edit(NamedTuple):
    """How the files are to be applied."""

    accept_worse: bool = False
    in_shadow: bool = False
    stricter: bool = False
    # In place of the one that runs.
    release: Release | None = None
    # It comes from afar, so it must not bring in an edit that was left in the files.
    is_release_only: bool = False


class Change:
    """`on_end` is called once, in the state `switching` or `rejected`."""

    def __init__(self, equipment: Equipment, on_end: Callable[["Change"], None]) -> None:
        self._equipment, self._begin, self._on_end = equipment, equipment.effects.begin, on_end
        self.state: State = "reading"
        self.since_s = equipment.effects.now_s
        self.revision: Revision | None = None
        self.comparison = SampleCheck()
        self.is_refused_as_worse = False
        # The revision that it is held against on the samples, if there are any.
        self._against: Revision | None = None
        # Why it was rejected. None if the files hold the revision that runs.
        self.error: UserError | None = None
        self.is_rollback = False
        self.asked = Edit()
        self._undone: Collection[str] = ()
        self.plans: list[Plan] = []
        self._other_plans: list[Plan] = []  # Those of the products that are not in use.
        self.loads: ModelLoads | None = None
        self._cancel: Cancel = lambda: None

    def edit(self, last_good: Revision, asked: Edit, undone: Collection[str] = ()) -> None:
        """It is refused if the files hold one of the revisions in `undone`."""
        self.asked, self._undone = asked, undone
        release = asked.release or self._equipment.revision.contents.release
        self._cancel = self._begin(ReadRevision(release), lambda read: self._read(read, last_good))

    def roll_back(self, candidates: Sequence[Stored]) -> None:
        self.is_rollback = True
        self._cancel = self._begin(ReviveRevision(candidates), self._revived)

    def tick(self, now_s: float) -> None:
        if (within_s := WITHIN_S.get(self.state)) and now_s - self.since_s > within_s:
            code = "revisions.reading_hung" if self.state == "reading" else "revisions.comparing_hung"
            self.refuse(UserError(say(code, within_s=within_s)))

    def refuse(self, error: UserError | None) -> None:
        self.error = error
        self._cancel()
        if self.loads is not None:
            self.loads.cancel()
        self._equipment.pool.budget.release(self)
        self._equipment.discard([*self.plans, *self._other_plans])
        self._move("refuse")
        self._on_end(self)

    def _read(self, read: Revision | UserError, last_good: Revision) -> None:
        equipment = self._equipment
        if (new := self._take(read)) is None:
            return
        contents, running = new.contents, equipment.revision.contents
        if contents.id == running.id:
            self.refuse(None)
        elif contents.id in self._undone:
            self.refuse(UserError(say("revisions.rolled_back_before")))
        elif self.asked.is_release_only and (contents.layers, contents.lock) != (
            running.layers,
            running.lock,
        ):
            self.refuse(UserError(say("releases.unapplied_edit")))
        elif problems := list(equipment.references.problems(new, equipment.revision)):
            self.refuse(UserError("\n".join(problems)))
        elif contents.release is not None and contents.release.pins is None:
            self._move("pin")
            pins = ReleasePins(equipment, new, lambda pinned: self._read(pinned, last_good))
            self._cancel = pins.cancel
            pins.begin()
        else:
            self._move("read")
            self._prepare(new, last_good)

    def _prepare(self, new: Revision, last_good: Revision) -> None:
        is_same_product = bool(new.file.products) or _product(new) == _product(last_good)
        if self.asked.in_shadow:
            self._load_shadow(new)
        elif is_same_product and (new.has_samples or last_good.has_samples):
            self._against = last_good
            self._cancel = self._begin(
                PrepareSamples(new, last_good, self._reserve_memory(new)), self._prepared
            )
        else:
            self._prepared({})

    def _prepared(self, jobs: Mapping[str, Sequence[SampleJob]] | UserError) -> None:
        self._equipment.pool.budget.release(self)
        if isinstance(jobs, UserError) and not self.asked.accept_worse:
            self.refuse(jobs)
        else:
            self._move("prepare")
            self._load({} if isinstance(jobs, UserError) else jobs)

    def _reserve_memory(self, new: Revision) -> bool:
        """For the model that runs the samples. False if there is no room."""
        budget = self._equipment.pool.budget
        lacking = budget.lacking_for(None, new.config.inference.handover_margin_bytes)
        if may_load := lacking is None or not any(each.active for each in self._equipment.pipelines):
            budget.reserve(self, None)
        return may_load

    def _revived(self, revived: Revision | UserError) -> None:
        if self._take(revived) is not None:
            self._move("revive")
            self._load({})

    def _take(self, read: Revision | UserError) -> Revision | None:
        """The revision, for the product in use."""
        if isinstance(read, UserError):
            self.refuse(read)
            return None
        running, product = self._equipment.revision, _product(self._equipment.revision) or ""
        self.revision = read.for_product(product) if product in read.file.products else read
        # Only an edit that drops `[products]` altogether may name another product.
        keeps_product = running.file.products and (read.file.products or self.is_rollback)
        new, old = read.config, running.config
        if keeps_product and _product(self.revision) != product:
            self.refuse(UserError(say("revisions.lacks_product", product=product)))
        elif (new.device.id, new.state_dir) != (old.device.id, old.state_dir):
            self.refuse(UserError(say("revisions.needs_restart")))
        return None if self.state == "rejected" else self.revision

    def _load(self, sample_jobs: Mapping[str, Sequence[SampleJob]]) -> None:
        """Each changed model must load. One that failed before this revision is not held against it."""
        equipment, new = self._equipment, self.revision
        assert new is not None
        self.plans = equipment.plan(new)
        for other in [] if self.is_rollback else new.every_product():
            if (
                _product(other) != _product(new)
                and other.model_identities - equipment.revision.model_identities
            ):
                self._other_plans += equipment.plan(other)
        tried = [ModelLoad(plan, rung) for plan in self._other_plans for rung in self._changed(plan)]
        # The workers that are to take over load last, so that they hold their memory for the shortest time.
        kept = []
        for plan in self.plans:
            first, changed = equipment.first_rung(plan), self._changed(plan)
            tried += [ModelLoad(plan, rung) for rung in changed if rung != first]
            if equipment.serving(plan) is None:
                kept += [
                    ModelLoad(plan, rung, rung in changed, keep=True)
                    for rung in range(first, len(plan.models))
                ]
        self.loads = ModelLoads(equipment.pool, [*tried, *kept], sample_jobs=sample_jobs)
        self.loads.findings.problems += [] if self.is_rollback else dict.fromkeys(self._broken_rules())
        self._cancel = self.loads.cancel
        self.loads.begin(self._loaded)

    def _load_shadow(self, new: Revision) -> None:
        """It decides nothing, so the samples wait for the `apply` that puts it in use."""
        equipment, cameras = self._equipment, self._equipment.revision.config.cameras
        if new.config.cameras.keys() != cameras.keys() or not all(
            captures_alike(cameras[name], camera) for name, camera in new.config.cameras.items()
        ):
            self.refuse(UserError(say("shadow.other_cameras")))
            return
        self._move("prepare")
        self.plans = plans_for(new, {name: equipment.pipeline_of(name).plan.rings[name] for name in cameras})
        loads = [ModelLoad(plan, 0, keep=True) for plan in self.plans if equipment.serving(plan) is None]
        self.loads = ModelLoads(equipment.pool, loads)
        self.loads.findings.problems += dict.fromkeys(self._broken_rules())
        self._cancel = self.loads.cancel
        self.loads.begin(self._loaded)

    def _changed(self, plan: Plan) -> list[int]:
        """A rollback takes the best of its models that loads, so none of them is required."""
        known = self._equipment.revision.model_identities
        rungs = [] if self.is_rollback else range(len(plan.models))
        return [rung for rung in rungs if plan.model_identity(rung) not in known]

    def _broken_rules(self) -> list[str]:
        """A model that has not changed is not loaded again, but any product's rules for it may be new."""
        assert self.revision is not None
        products = self.revision.every_product()
        return [
            problem
            for plan in (Plan(each, ladder, {}) for each in products for ladder in each.config.ladders)
            for rung in range(len(plan.models))
            if (info := self._equipment.pool.infos.get(plan.model_identity(rung)))
            for problem in broken_rules(plan, rung, info)
        ]

    def _loaded(self) -> None:
        assert self.loads is not None
        for mismatch in self.loads.findings.mismatches:
            self._equipment.effects.report(mismatch)
        self._move("load")
        if self._against is None or self.revision is None:
            self._compared(SampleCheck())
            return
        # A model that was refused may have judged the samples first, which says more than its refusal.
        may_load = not self.loads.findings.problems and self._reserve_memory(self.revision)
        self._cancel = self._begin(CompareOnSamples(self.revision, self._against, may_load), self._compared)

    def _compared(self, result: SampleCheck | UserError) -> None:
        assert self.loads is not None
        accept_worse, problems = self.asked.accept_worse, self.loads.findings.problems
        self._equipment.pool.budget.release(self)
        if isinstance(result, SampleCheck):
            self.comparison = result
            self.is_refused_as_worse = result.is_worse and not (accept_worse or result.accepted_by)
        elif accept_worse:
            self.comparison = SampleCheck(True, say("revisions.not_compared", cause=one_line(result)))
        if self.is_refused_as_worse:
            self.refuse(UserError(self.comparison.sentence))
        elif problems:
            self.refuse(UserError("\n".join(problems)))
        elif isinstance(result, UserError) and not accept_worse:
            self.refuse(result)
        elif self.asked.in_shadow and self.loads.skipped:
            self.refuse(UserError(say("shadow.no_room")))
        else:
            self._equipment.discard(self._other_plans)
            self._move("compare")
            self._on_end(self)

    def _move(self, event: Event) -> None:
        self.state, self.since_s = REVISION.after(self.state, event), self._equipment.effects.now_s


def _product(revision: Revision) -> str | None:
    return revision.config.device.product
