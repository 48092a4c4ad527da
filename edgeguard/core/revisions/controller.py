"""Which revision runs: applies edits, watches them on probation, and rolls them back. Pure.

The revision that runs is judged all the time, also while another is on its way in. If it fails, or someone
asks for a rollback, the one on its way in is refused.
"""

from collections.abc import Callable, Sequence
from typing import Any

from edgeguard.core.equipment import Equipment
from edgeguard.core.revisions.change import Change, Edit
from edgeguard.core.revisions.life_cycle import REVISION, Event, State
from edgeguard.core.revisions.probation import Before, Fault, Probation, judge_parts_alike
from edgeguard.core.revisions.shadow import Shadow
from edgeguard.core.status.health import Health
from edgeguard.errors import UserError
from edgeguard.pinning.choosing import Choice, entry_report, one_line
from edgeguard.pinning.history import Entry, Proof, Stored
from edgeguard.text.sentences import say
from edgeguard.types import Report, alarm

# It gets the entry in the history, None if nothing had changed, or why the request was refused.
Done = Callable[[Entry | UserError | None], None]

# Whoever edited the files and then started expects them to judge the first part. So the cameras wait for
# that edit, but only so long: it may have an engine to build, or the last good model may not load.
_START_WAITS_S = 10.0


class Revisions:
    def __init__(
        self, equipment: Equipment, choice: Choice, shadow: Shadow, on_switch: Callable[[], None]
    ) -> None:
        self._equipment, self._history, self._effects = equipment, choice.history, equipment.effects
        self._choice, self.shadow = choice, shadow
        equipment.holds_cameras = choice.has_edit_to_try
        self._report = equipment.effects.report
        self._on_switch = on_switch
        self.state: State = "switching"
        self.change: Change | None = None
        # What a revision on probation is held against. An edit during probation leaves both as they are.
        self._earlier, self._before = choice.earlier, Before()
        self._probation: Probation | None = None

    @property
    def is_on_probation(self) -> bool:
        return self.state in ("probation", "failed")

    @property
    def is_changing(self) -> bool:
        return self.change is not None or self._choice.has_edit_to_try

    @property
    def newest_release(self) -> tuple[int, str] | None:
        return self._history.newest_release

    @property
    def probation(self) -> Probation | None:
        """None unless it can still undo the revision that runs."""
        return self._probation if self.state == "probation" else None

    @property
    def is_stricter(self) -> bool:
        return self._stored.is_stricter

    @property
    def _stored(self) -> Stored:
        return self._history.revisions[self._equipment.run.config_revision]

    @property
    def _product(self) -> str | None:
        return self._equipment.run.product

    def start(self) -> None:
        self._begin(is_new=self._stored.standing == "probation" and not self._stored.by_product)
        if self._choice.has_edit_to_try:
            self._effects.call_later(_START_WAITS_S, self._stop_waiting)

    def apply_files_once(self) -> None:
        """The second half of a start. Call it when the last good revision's models have been tried."""
        if self._choice.has_edit_to_try and self.change is None and not self._is_changing_product():
            self._choice.has_edit_to_try = False
            self.apply("start", lambda _: self._stop_waiting())

    def _stop_waiting(self) -> None:
        self._equipment.holds_cameras = False
        self.apply_files_once()
        self._effects.changed()

    def tick(self, now_s: float, health: Health, latencies_ms: Sequence[Sequence[float]]) -> None:
        equipment, stored = self._equipment, self._stored
        if self.change is not None:
            self.change.tick(now_s)
        has_inspected = equipment.run in equipment.accounts.inspected_under
        if has_inspected and stored.proof(self._product) is None:
            self._prove("inspected")
        if self._probation is None or self.state == "failed":
            return
        is_loading = any(not (each.active or each.last_failure) for each in equipment.pipelines)
        if is_loading or equipment.cameras.pause.reason(now_s):
            self._probation.pause()
        elif fault := self._probation.judge(now_s, health.cameras, latencies_ms):
            self.fail(fault)
        elif has_inspected and (self._probation.is_served or self._needs_no_probation(health)):
            if self.state == "probation" or self._effects.alarms.get(self):
                message = say("revisions.passed", revision=stored.contents.id)
                data = {"revision": stored.contents.id, "product": self._product}
                self._report(Report("probation_passed", "info", message, data))
            self._move("pass")
            self._probation = None
            self._effects.alarms.set(self, None)
            self._prove("good")

    def on_report(self, report: Report) -> None:
        if self._probation is not None and (fault := self._probation.fault_in(report)):
            self.fail(fault)

    def has_undone(self, revision: str) -> bool:
        return self._history.is_undone(revision)

    def no_model_loads(self) -> None:
        if self.state == "probation":
            self.fail(Fault("failed", say("revisions.none_loads")))

    def apply(self, who: str, done: Done, asked: Edit = Edit()) -> None:  # noqa: B008 - It is immutable.
        if self.change is not None or self._is_changing_product():
            done(UserError(say("revisions.busy")))
            return
        running, earlier, history = self._equipment.revision, self._earlier, self._history
        is_comparable = earlier and (earlier.file.products or earlier.config.device.product == self._product)
        last_good = earlier if earlier and is_comparable and self.state != "good" else running
        self.change = Change(self._equipment, lambda change: self._edit_ended(change, who, done))
        # Only a person may try again what was rolled back.
        undone = list(filter(history.is_undone, history.revisions)) if who == "start" else []
        self.change.edit(last_good, asked, undone)

    def roll_back(
        self, who: str, done: Done, *, any_product: bool, to: str | None = None, from_: str | None = None
    ) -> None:
        """A person gets the revision before, also if no part came while it ran."""
        running = self._equipment.revision
        earlier = self._history.before(running.contents.id)
        named = [each for each in earlier if to is None or each.contents.is_named(to)]
        any_product = any_product or bool(running.file.products)
        candidates = [each for each in named if any_product or each.product == self._product]
        if self.change is not None and self.change.is_rollback:
            done(UserError(say("revisions.rolling_back")))
        elif from_ is not None and not running.contents.is_named(from_):
            done(UserError(say("revisions.not_running", running=running.contents.id, wanted=from_)))
        elif not named:
            done(UserError(say("revisions.not_kept", wanted=to) if to else say("revisions.none_before")))
        elif not candidates:
            done(UserError(say("revisions.other_product")))
        else:
            self._roll_back(who, "command", say("replies.asked", who=who), candidates, done)

    def select_product(self, name: str) -> None:
        """The same revision for another product. Nothing is tried first, since the old one must not go on."""
        equipment = self._equipment
        self._overtake(say("revisions.product_changed"))
        revision = equipment.revision.for_product(name)
        self._move("replace")
        self._history.choose_product(name, self._effects.unix_s)
        self._before = Before()
        self._probation = None
        equipment.switch(revision, equipment.plan(revision), {})
        self._begin(is_new=False)

    def stop(self) -> None:
        self._probation, self._choice.has_edit_to_try = None, False
        self._overtake(say("revisions.stopping"))
        self.shadow.end("restart")

    def _needs_no_probation(self, health: Health) -> bool:
        """The first revision to run a product has nothing to be held against. It only has to work."""
        is_first = self.state == "unguarded" and not self._effects.alarms.get(self)
        return is_first and all(each.inspecting for each in health.cameras.values())

    def _is_changing_product(self) -> bool:
        """A product that is unknown, or cannot load, may be waiting for just this edit."""
        equipment = self._equipment
        is_stuck = any(each.active is None and each.last_failure for each in equipment.pipelines)
        return equipment.cameras.is_changing_product and not (is_stuck or equipment.product_trouble)

    def _edit_ended(self, change: Change, who: str, done: Done) -> None:
        self.change, equipment, new = None, self._equipment, change.revision
        old, comparison = equipment.revision, change.comparison
        release = change.asked.release or old.contents.release
        fields: dict[str, Any] = {"who": who, "revision": new and new.contents.id}
        fields |= {
            "release": release and release.serial,
            "diff": new.contents.diff_from(old.contents) if new else "",
            "samples": comparison.evidence,
        }
        if change.state == "rejected":
            done(change.error and self._note(what="rejected", **fields, **self._rejection(change, who)))
            return
        assert new is not None and change.loads is not None
        if change.asked.in_shadow:
            self.shadow.begin(new, change.plans, change.loads.warm)
            self._history.shadowed = self._history.shadowed if change.asked.release else new.contents.id
            message = say("shadow.began", revision=new.contents.id)
            done(self._note(what="shadowed", reason="command", message=message, **fields))
            return
        if self.state == "good" or (self._earlier is None and self.state == "unguarded"):
            self._earlier, self._before = old, self._troubles()
        is_new_release = release is not None and release.serial != old.contents.serial
        stricter = change.asked.stricter or bool(release and is_new_release and release.is_stricter)
        # An edit that leaves a stricter revision's verdicts alone must not be undone for them.
        is_stricter = stricter or (self.is_on_probation and self.is_stricter and judge_parts_alike(new, old))
        self._move("replace")
        self._switch(change, is_new=True, is_stricter=is_stricter)
        message = say("revisions.applied", revision=new.contents.id)
        if release is not None and is_new_release:
            message = say("releases.applied", serial=release.serial, revision=new.contents.id)
        if stricter:
            message = say("quality.applied_stricter", applied=message)
        if comparison.is_worse:
            fields["accepted_worse_by"] = by = comparison.accepted_by or who
            message = say("revisions.applied_worse", applied=message, who=by, result=comparison.sentence)
        reason = "start" if who == "start" else "command"
        done(self._note(what="applied", reason=reason, message=message, **fields))

    def _rejection(self, change: Change, who: str) -> dict[str, Any]:
        assert change.error is not None
        running, cause = self._equipment.run.config_revision, one_line(change.error)
        reason = "worse_on_samples" if change.is_refused_as_worse else "invalid"
        if who != "start":
            return {"reason": reason, "message": say("revisions.rejected", running=running, cause=cause)}
        if change.revision is not None and self._history.is_undone(change.revision.contents.id):
            reason = "failed" if self._choice.has_crashed else "rolled_back_before"
            cause = say("revisions.crashes_the_start") if self._choice.has_crashed else cause
        message = say("revisions.not_in_use", running=running, cause=cause)
        return {"reason": reason, "message": message, "to": running}

    def fail(self, fault: Fault) -> None:
        if self.state == "unguarded":
            self._probation = self._new_probation()
        if self.state != "probation":
            return
        self._move("fail")

        def done(outcome: Entry | UserError | None) -> None:
            if isinstance(outcome, UserError) and self.state == "failed" and self._probation is not None:
                self._move("no_way_back")
                name, self._probation = self._equipment.revision.contents.id, self._new_probation()
                message = say("revisions.stays", revision=name, why=fault.why, cause=one_line(outcome))
                self._effects.alarms.raise_(self, alarm("rollback_impossible", message, revision=name))

        earlier = list(self._history.fallbacks(self._equipment.run.config_revision))
        if proven := [each for each in earlier if each.proof(self._product)]:
            self._roll_back("probation", fault.reason, fault.why, proven, done)
        else:
            done(UserError(say("revisions.other_product" if earlier else "revisions.none_earlier")))

    def _roll_back(self, who: str, reason: str, why: str, candidates: Sequence[Stored], done: Done) -> None:
        bad = self._equipment.revision

        def ended(change: Change) -> None:
            self.change, good = None, change.revision
            if change.error is not None or good is None:
                done(change.error)
                return
            self._stored.standing = "rolled_back"
            self._move("roll_back")
            self._switch(change, is_new=False)
            names = {"revision": bad.contents.id, "to": good.contents.id}
            message = say("revisions.rolled_back", why=why, **names)
            diff = good.contents.diff_from(bad.contents)
            done(
                self._note(
                    who=who,
                    what="rolled_back",
                    reason=reason,
                    message=message,
                    diff=diff,
                    release=bad.contents.serial,
                    **names,
                )
            )

        self._overtake(say("revisions.overtaken"))
        self.change = Change(self._equipment, ended)
        self.change.roll_back(candidates)

    def _overtake(self, why: str) -> None:
        if self.change is not None:
            probation, self._probation = self._probation, None
            self.change.refuse(UserError(why))
            self._probation = probation

    def _switch(self, change: Change, *, is_new: bool, is_stricter: bool = False) -> None:
        revision = change.revision
        assert revision is not None and change.loads is not None
        product = revision.config.device.product
        self._history.make_current(revision.contents, product, on_probation=is_new).is_stricter = is_stricter
        self._history.shadowed = None if is_new else self._history.shadowed
        if product != self._product:
            self._history.choose_product(product, self._effects.unix_s)
        self._probation = None
        self._equipment.switch(revision, change.plans, change.loads.warm)
        self._begin(is_new=is_new)

    def _begin(self, *, is_new: bool) -> None:
        """The revision that now runs is good only if it has passed for this product before."""
        self.state, self._probation = "switching", None
        self._effects.alarms.set(self, None)
        self._equipment.accounts.inspected_under.clear()
        earlier = self._history.fallbacks(self._equipment.revision.contents.id)
        if not is_new and self._stored.proof(self._product) == "good":
            self._move("trust")
        else:
            can_go_back = any(each.proof(self._product) for each in earlier)
            self._move("watch" if is_new or can_go_back else "no_way_back")
            self._probation = self._new_probation()
        self._effects.add("save_history")
        self.shadow.line_switched()
        self._on_switch()

    def _new_probation(self) -> Probation:
        earlier, product = self._earlier, self._equipment.revision.file.product
        if earlier is not None and product is not None and earlier.file.products:
            stored = self._history.revisions.get(earlier.contents.id)
            earlier = earlier.for_product(product) if stored and stored.proof(product) else None
        probation = Probation(self._equipment.revision, earlier, self._before)
        probation.awaits_parts &= self.state == "probation"
        return probation

    def _troubles(self) -> Before:
        equipment = self._equipment
        slow = [
            each
            for each in equipment.pipelines
            if each.playbook.rung > 0 or each.playbook.is_over_latency_limit
        ]
        return Before(
            [each.name for each in equipment.cameras if each.lost is not None or each.refuses_frames],
            [name for each in slow for name in each.plan.ladder.cameras],
        )

    def _prove(self, proof: Proof) -> None:
        self._stored.prove(self._equipment.revision.file.product, proof)
        self._effects.add("save_history")

    def _note(self, **fields: Any) -> Entry:
        entry = self._history.note(unix_s=self._effects.unix_s, **fields)
        if entry.what != "shadowed":
            self._report(entry_report(entry, fields["message"]))
        self._effects.add("save_history")
        return entry

    def _move(self, event: Event) -> None:
        self.state = REVISION.after(self.state, event)
