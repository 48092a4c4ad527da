"""Applies revisions, watches them on probation, and rolls them back."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from edgeguard.errors import UserError
from edgeguard.events import Report, alarm
from edgeguard.pinning.choosing import entry_report, one_line, revive_first
from edgeguard.pinning.history import Entry, RevisionHistory, Stored
from edgeguard.pinning.probation import Before, Fault, Probation
from edgeguard.pinning.revision import Revision, read_revision
from edgeguard.playbook.observation import Observation
from edgeguard.supervisor import tasks
from edgeguard.supervisor.line import Line
from edgeguard.supervisor.revisions.archive import Archive
from edgeguard.supervisor.revisions.file_watch import FileWatch
from edgeguard.supervisor.revisions.switching import switch
from edgeguard.supervisor.status.health import judge
from edgeguard.threads import off_the_loop

_SAVED_WITHIN_S = 5.0


class Revisions:
    def __init__(
        self,
        path: Path,
        line: Line,
        history: RevisionHistory,
        report: Callable[[Report], None],
        on_switch: Callable[[], None],
    ) -> None:
        self.path, self._line, self._history = path, line, history
        self._report, self._on_switch = report, on_switch
        self._archive = Archive(line.revision.config.state_dir, history, report)
        self.files = FileWatch(path, line)
        self._changing = asyncio.Lock()
        self._is_undoing = False
        self._inspected_before = 0
        self._probation: Probation | None = None

    @property
    def is_on_probation(self) -> bool:
        return self._probation is not None

    @property
    def is_changing(self) -> bool:
        return self._is_undoing or self._changing.locked()

    @property
    def _current(self) -> Stored:
        return self._history.revisions[self._line.revision.contents.id]

    def start(self, earlier: Revision | None) -> None:
        """`earlier` is the last good revision, if the one that starts is on probation."""
        if self._current.standing == "probation":
            self._begin_probation(earlier, Before())
        tasks.begin(self._archive.save())
        tasks.begin(self._archive.keep_models(self._line.revision))

    def observe(self, seen: Observation) -> None:
        line, current = self._line, self._current
        if not current.has_inspected and line.ledger.inspected.total() > self._inspected_before:
            current.has_inspected = True
            tasks.begin(self._archive.save())
        if self._probation is None or self._is_undoing:
            return
        if line.opened_s is None or line.pause.reason(seen.t_s) or self._changing.locked():
            self._probation.pause()
            return
        verdict, cameras = judge(line, seen.t_s)
        worker_trouble = verdict.message if verdict.reason in ("no_worker", "hang") else None
        if line.pool.active is None and not line.pool.last_failure:
            self._probation.pause()  # it was stopped to make room, and `load_timeout` bounds the wait
            return
        blind = {
            name: each.message
            for name, each in cameras.items()
            if each.state == "not_inspecting" and not worker_trouble
        }
        latencies_ms = () if seen.overlap else seen.latencies_ms
        if fault := self._probation.judge(seen.t_s, latencies_ms, worker_trouble, blind):
            self._undo(fault)
        elif self._probation.is_passed:
            self._probation, current.standing = None, "good"
            tasks.begin(self._archive.save())

    def hear(self, report: Report) -> None:
        """A lighter model would hide what the revision broke. A rung that is off its pin has its own rule."""
        is_failure = report.kind == "model_switched" and report.data["reason"] == "failed"
        if self._probation is not None and is_failure and not report.data["evidence"].get("off_pin"):
            self._undo(self._probation.model_failed(report.message.partition(" because ")[2].rstrip(".")))

    def undo_for_want_of_a_model(self) -> bool:
        """At start. False if there is no revision left to try."""
        if self._probation is not None:
            self._undo(Fault("failed", "none of its models would load"))
        return self.is_changing

    def save_again(self) -> None:
        if self._archive.is_behind:
            tasks.begin(self._archive.save())

    async def apply(self, who: str) -> Entry | None:
        """None if nothing has changed. For a bad revision, the entry says that it was rejected."""
        if self.is_changing:
            raise UserError("another revision is being tried; wait for it")
        async with self._changing:
            old, new, diff = self._line.revision, None, ""
            try:
                new = await off_the_loop(lambda: read_revision(self.path))
                diff = new.contents.diff_from(old.contents)
                if new.contents.id == old.contents.id:
                    return None
                return await self._apply(new, old, who, diff)
            except UserError as error:
                message = f"The edit was rejected, and revision {old.contents.id} runs on: {one_line(error)}."
                name = new.contents.id if new else None
                return await self._note(
                    who=who, what="rejected", revision=name, reason="invalid", message=message, diff=diff
                )

    async def roll_back(self, who: str, *, any_product: bool) -> Entry:
        if self.is_changing:
            raise UserError("another revision is being tried; wait for it")
        return await self._roll_back(who, "command", f"{who} asked for it", any_product=any_product)

    async def _apply(self, new: Revision, old: Revision, who: str, diff: str) -> Entry:
        line = self._line
        blind = [
            name for name, each in judge(line, time.monotonic())[1].items() if each.state == "not_inspecting"
        ]
        kept_limit = line.playbook.rung == 0 and not line.playbook.is_over_latency_limit
        before = Before(blind, line.pool.active is not None, kept_limit)

        def switched() -> None:
            self._became_current(new, on_probation=True)
            self._begin_probation(old, before)

        await switch(line, new, switched, is_rollback=False)
        message = f"Revision {new.contents.id} is in use, on probation."
        return await self._note(
            who=who, what="applied", revision=new.contents.id, reason="command", message=message, diff=diff
        )

    async def _roll_back(self, who: str, reason: str, why: str, *, any_product: bool) -> Entry:
        async with self._changing:
            bad, stored = self._line.revision, self._current
            candidates = self._fallbacks(any_product=any_product)
            good = await off_the_loop(lambda: revive_first(self.path, bad.config.state_dir, candidates))

            def switched() -> None:
                stored.standing, self._probation = "rolled_back", None
                self._became_current(good, on_probation=False)

            await switch(self._line, good, switched, is_rollback=True)
            message = f"Rolled back from revision {bad.contents.id} to {good.contents.id} because {why}."
            return await self._note(
                who=who, what="rolled_back", revision=bad.contents.id, to=good.contents.id,
                reason=reason, message=message, diff=good.contents.diff_from(bad.contents),
            )  # fmt: skip

    def _fallbacks(self, *, any_product: bool) -> list[Stored]:
        earlier = list(self._history.fallbacks(self._line.revision.contents.id))
        allowed = [each for each in earlier if any_product or each.product == self._current.product]
        if earlier and not allowed:
            raise UserError("the earlier revisions are for another product")
        # One that was overtaken while on probation has not shown that it is good.
        return sorted(allowed, key=lambda each: not any_product and each.standing != "good")

    def _undo(self, fault: Fault | None) -> None:
        async def undo(fault: Fault) -> None:
            try:
                await self._roll_back("probation", fault.reason, fault.why, any_product=False)
            except UserError as error:
                self._probation, name = None, self._line.revision.contents.id
                message = (
                    f"Revision {name} failed its probation because {fault.why}, but stays: {one_line(error)}."
                )
                self._report(alarm("rollback_impossible", message, revision=name))
            finally:
                self._is_undoing = False

        if fault is not None and not self.is_changing:
            self._is_undoing = True
            tasks.begin(undo(fault))

    def _became_current(self, revision: Revision, *, on_probation: bool) -> None:
        self._history.make_current(
            revision.contents, revision.config.device.product, on_probation=on_probation
        )
        self._inspected_before = self._line.ledger.inspected.total() + self._line.flow.in_flight
        self.files.forget()
        self._on_switch()
        tasks.begin(self._archive.keep_models(revision))

    def _begin_probation(self, old: Revision | None, before: Before) -> None:
        new = self._line.revision
        weights_changed = old is None or old.contents.model_sha256 != new.contents.model_sha256
        self._probation = Probation(
            new.config, old.config if old else None, before, weights_changed=weights_changed
        )

    async def _note(self, **fields: Any) -> Entry:
        entry = self._history.note(**fields)
        self._report(entry_report(entry))
        await asyncio.wait([tasks.begin(self._archive.save())], timeout=_SAVED_WITHIN_S)
        return entry
