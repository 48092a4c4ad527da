"""The line's equipment: its cameras, pipelines and workers, under the revision that runs. Pure."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from edgeguard.core.cameras.camera_set import CameraSet, Route
from edgeguard.core.cameras.journal import Journal
from edgeguard.core.cameras.references import References
from edgeguard.core.effects import Effects
from edgeguard.core.frames.accounts import Accounts
from edgeguard.core.frames.flow import Stamp
from edgeguard.core.frames.frame import RunIdentity
from edgeguard.core.frames.ledger import Ledger
from edgeguard.core.pipeline import Pipeline
from edgeguard.core.plan import Plan, make_rings, plans_for
from edgeguard.core.playbook.rules.hold import hold_ended
from edgeguard.core.playbooks import Playbooks
from edgeguard.core.workers.pool import WorkerPool
from edgeguard.core.workers.worker import Worker
from edgeguard.ipc.ring import Ring
from edgeguard.pinning.enforcing import Enforcer
from edgeguard.pinning.revision import Revision, weights_key
from edgeguard.text.sentences import say

# Imports in a spare process would slow a new worker's first frames.
_SPARE_AFTER_S = 1.0


class Equipment:
    def __init__(
        self,
        revision: Revision,
        run: RunIdentity,
        effects: Effects,
        playbooks: Playbooks,
        references: References,
    ) -> None:
        self.revision, self.run, self.effects = revision, run, effects
        self.playbooks, self.references = playbooks, references
        self.accounts = Accounts(Ledger(run.run_id, revision.config.cameras, effects))
        self.pool, self.journal = WorkerPool(effects), Journal(effects, revision.config)
        self.cameras = CameraSet(effects, self.accounts, self.journal)
        self.enforcer = Enforcer(revision.lock)
        self.pipelines: list[Pipeline] = []
        self.retired: list[Pipeline] = []
        # Those that a camera, a pipeline or a frame on its way still needs.
        self.rings: list[Ring] = []
        # When the first worker took over.
        self.opened_s: float | None = None
        # A start is still applying the files.
        self.holds_cameras = False
        # Why a changeover cannot end.
        self.product_trouble: str | None = None

    @property
    def holds(self) -> dict[str, float]:
        """By model, until when an operator holds it."""
        return {
            each.plan.models[held[0]].name: held[1] for each in self.pipelines if (held := each.playbook.held)
        }

    def pipeline_of(self, camera: str) -> Pipeline:
        return next(each for each in self.pipelines if camera in each.plan.ladder.cameras)

    def start(self, holds: Mapping[str, float]) -> None:
        self._run(self.revision, self.plan(self.revision), {}, holds)

    def plan(self, revision: Revision) -> list[Plan]:
        """Its new rings are the caller's, to be given to `switch` or `discard`."""
        in_use = {name: ring for each in self.pipelines for name, ring in each.plan.rings.items()}
        return plans_for(
            revision, make_rings(self.effects.memory, revision.config, self.revision.config, in_use)
        )

    def discard(self, plans: Iterable[Plan]) -> None:
        for ring in {ring for plan in plans for ring in plan.rings.values()} - set(self.rings):
            self.effects.memory.close_ring(ring)

    def serving(self, plan: Plan) -> Pipeline | None:
        """The pipeline whose workers can run this plan as they are."""
        return next((each for each in self.pipelines if plan.needs_the_same_workers(each.plan)), None)

    def first_rung(self, plan: Plan) -> int:
        """A changed ladder starts from its best model. An unchanged one stays where the playbook put it."""
        same = (each.active for each in self.pipelines if plan.has_the_same_models(each.plan))
        return next((worker.rung for worker in same if worker is not None), 0)

    def switch(self, revision: Revision, plans: list[Plan], warm: Mapping[Plan, Worker]) -> None:
        """From now on frames are stamped with this revision. A plan with no warm worker loads its own."""
        product = revision.config.device.product
        before, is_same_product = self.holds, product == self.run.product
        if not is_same_product:
            self.cameras.product_since_s = self.effects.now_s
        self.run = replace(self.run, product=product, config_revision=revision.contents.id)
        self.enforcer = Enforcer(revision.lock)
        # A hold goes on wherever its model does.
        firsts = {
            plan.models[warm[plan].rung if plan in warm else self.first_rung(plan)].name for plan in plans
        }
        self._run(
            revision, plans, warm, {name: before[name] for name in firsts & set(before) if is_same_product}
        )
        for name in sorted(before.keys() - self.holds.keys()):
            self.effects.report(hold_ended(say("playbook.hold_changed", model=name)))
        self.effects.changed()

    def tick(self, now_s: float) -> None:
        self.cameras.tick(now_s)
        self.pool.tick(now_s)
        for pipeline in (*self.pipelines, *self.retired):
            pipeline.tick(now_s)
        self.open_and_close()
        self.accounts.ledger.tick(now_s)
        self.journal.tick(now_s)
        workers = [each for each in self.pool.workers if each not in self.pool.shadows]
        is_quiet = all(each.state == "active" and now_s - each.since_s > _SPARE_AFTER_S for each in workers)
        self.pool.spare.tick(self.revision.config, self.rings, is_quiet=is_quiet and bool(workers))

    def hold_files_to_pins(self, hashes: Mapping[str, str]) -> None:
        """`hashes` are those of the running revision's model files, as they are now."""
        revision, stated = self.revision, self.revision.contents.model_sha256
        self.pool.overwritten = {stated[key] for key in stated if hashes.get(key) != stated[key]}
        for pipeline in self.pipelines:
            for rung, model in enumerate(pipeline.plan.models):
                pin = revision.model_pin(pipeline.plan.ladder.models[rung])
                if pin is None or pin.sha256 is None or model.path is None:
                    continue
                actual = hashes.get(weights_key(revision.file, model.name))
                code = "revisions.model_unreadable" if actual is None else "revisions.model_changed"
                cause = say(code, path=str(model.path))
                mismatch = {"what": "sha256", "expected": pin.sha256, "actual": actual}
                pipeline.carry_out(self.enforcer.model_refused(model.name, cause, mismatch))
                has_copy = actual is None and pin.sha256 in self.pool.kept_models
                if actual != pin.sha256 and not has_copy and pipeline.active is not None:
                    pipeline.carry_out(pipeline.playbook.rung_is_off_pin(self.effects.now_s, rung, cause))

    def open_and_close(self) -> None:
        """Opens the cameras whose time has come, and ends what has finished its frames."""
        if self.opened_s is None and any(each.active for each in self.pipelines):
            self.opened_s = self.effects.now_s
        if self.opened_s is not None and not self.holds_cameras:
            is_changing = self.cameras.is_changing_product
            self.cameras.open_where(
                lambda each: is_changing or each.has_had_worker or bool(each.last_failure)
            )
        routes = self.cameras.routes.values()
        for pipeline in list(self.retired):
            if not pipeline.has_frames and all(route.pipeline is not pipeline for route in routes):
                self.retired.remove(pipeline)
                pipeline.workers.end()
        needed = [ring for each in (*self.pipelines, *self.retired) for ring in each.plan.rings.values()]
        for ring in set(self.rings) - set(needed):
            self.effects.memory.close_ring(ring)
        self.rings = list(dict.fromkeys(needed))

    def wind_down(self) -> None:
        """Nothing more is started. The active workers go on with the frames that are left."""
        for pipeline in self.pipelines:
            pipeline.retire()
        self.cameras.stop()

    def _run(
        self, revision: Revision, plans: list[Plan], warm: Mapping[Plan, Worker], holds: Mapping[str, float]
    ) -> None:
        kept = {plan: each for plan in plans if (each := self.serving(plan))}
        rungs = {plan: warm[plan].rung if plan in warm else self.first_rung(plan) for plan in plans}
        self.playbooks.remember(each.playbook for each in self.pipelines)
        for pipeline in self.pipelines:
            if pipeline not in kept.values():
                pipeline.retire()
                self.retired.append(pipeline)
        self.revision, self.pipelines = revision, []
        for plan in plans:
            if old := kept.get(plan):
                old.adopt(plan, self.playbooks.following(old.playbook, old.plan, plan), self.enforcer)
            playbook = old.playbook if old else self.playbooks.new(plan)
            self.pipelines.append(
                old or Pipeline(plan, playbook, self.enforcer, self.pool, self.accounts.flow)
            )
        self.rings = list(dict.fromkeys([*self.rings, *(r for plan in plans for r in plan.rings.values())]))
        for pipeline in self.pipelines:
            if (plan := pipeline.plan) not in kept:
                held = [
                    (rung, holds[model.name]) for rung, model in enumerate(plan.models) if model.name in holds
                ]
                rung, held_until_s = (
                    held[0]
                    if held and (plan not in warm or held[0][0] == rungs[plan])
                    else (rungs[plan], None)
                )
                pipeline.start(rung, warm.get(plan), held_until_s)
        self.journal.configure(revision.config)
        self.cameras.follow({name: self._route(name) for name in revision.config.cameras})
        self.pool.forget_models_besides(revision)
        self.open_and_close()

    def _route(self, camera: str) -> Route:
        pipeline, config = self.pipeline_of(camera), self.revision.config
        stamp = Stamp(self.run, config.cameras[camera], config.inference.max_frame_age_s)
        check, on_taken = (
            self.references.use(self.revision, camera),
            partial(self.references.taken, self.revision, camera),
        )
        return Route(pipeline, stamp, pipeline.plan.rings[camera], check, on_taken)
