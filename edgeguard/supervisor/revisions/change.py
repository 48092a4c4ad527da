"""A revision on its way in: it is read, compared on the samples and loaded, while the line runs on. Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from edgeguard.errors import UserError
from edgeguard.pinning.choosing import one_line
from edgeguard.pinning.history import Stored
from edgeguard.pinning.revision import Revision
from edgeguard.sentences import say
from edgeguard.supervisor.ladder_checks import broken_rules
from edgeguard.supervisor.line import Line
from edgeguard.supervisor.plan import Plan
from edgeguard.supervisor.revisions.life_cycle import REVISION, WITHIN_S, Event, State
from edgeguard.supervisor.revisions.model_loads import Load, ModelLoads

Cancel = Callable[[], object]


@dataclass(frozen=True)
class Comparison:
    """How a revision did on the samples, beside the last good one."""

    is_worse: bool = False
    sentence: str = ""
    evidence: Mapping[str, Any] | None = None
    # Who accepted just this result, with `edgeguard pin --accept-worse`.
    accepted_by: str | None = None


class Files(Protocol):
    """The slow work. Each call returns at once, and `done` is called later unless it has been cancelled."""

    def read(self, done: Callable[[Revision | UserError], None]) -> Cancel: ...

    def revive(
        self, candidates: Sequence[Stored], done: Callable[[Revision | UserError], None]
    ) -> Cancel: ...

    def compare(
        self, new: Revision, old: Revision, done: Callable[[Comparison | UserError], None], *, may_load: bool
    ) -> Cancel: ...

    def save_history(self) -> None: ...

    def switched(self) -> None: ...


class Change:
    """`on_end` is called once, in the state `switching` or `rejected`."""

    def __init__(self, line: Line, files: Files, on_end: Callable[["Change"], None]) -> None:
        self._line, self._files, self._on_end = line, files, on_end
        self.state: State = "reading"
        self.since_s = line.host.now_s()
        self.revision: Revision | None = None
        self.comparison = Comparison()
        # Why it was rejected. None if the files hold the revision that runs.
        self.error: UserError | None = None
        self.is_rollback = False
        self.plans: list[Plan] = []
        self._other_plans: list[Plan] = []  # Those of the products that are not in use.
        self.loads: ModelLoads | None = None
        self._cancel: Cancel = lambda: None

    def edit(self, last_good: Revision, *, accept_worse: bool) -> None:
        self._cancel = self._files.read(lambda read: self._read(read, last_good, accept_worse))

    def roll_back(self, candidates: Sequence[Stored]) -> None:
        self.is_rollback = True
        self._cancel = self._files.revive(candidates, self._revived)

    def tick(self, now_s: float) -> None:
        if (within_s := WITHIN_S.get(self.state)) and now_s - self.since_s > within_s:
            code = "revisions.reading_hung" if self.state == "reading" else "revisions.comparing_hung"
            self.refuse(UserError(say(code, within_s=within_s)))

    def refuse(self, error: UserError | None) -> None:
        self.error = error
        self._cancel()
        self._line.pool.budget.release(self)
        self._line.discard([*self.plans, *self._other_plans])
        self._move("refuse")
        self._on_end(self)

    def _read(self, read: Revision | UserError, last_good: Revision, accept_worse: bool) -> None:
        line = self._line
        if (new := self._take(read)) is None:
            return
        if new.contents.id == line.revision.contents.id:
            self.refuse(None)
            return
        self._move("read")
        if not (new.has_samples or last_good.has_samples) or not (
            new.file.products or _product(new) == _product(last_good)
        ):
            self._compared(Comparison(), accept_worse)
            return
        is_idle = not any(each.active for each in line.pipelines)
        may_load = is_idle or not line.pool.budget.lacking_for(
            None, new.config.inference.handover_margin_bytes
        )
        if may_load:
            line.pool.budget.reserve(self, None)
        self._cancel = self._files.compare(
            new, last_good, lambda result: self._compared(result, accept_worse), may_load=may_load
        )

    def _compared(self, result: Comparison | UserError, accept_worse: bool) -> None:
        self._line.pool.budget.release(self)
        if isinstance(result, UserError):
            if not accept_worse:
                self.refuse(result)
                return
            result = Comparison(True, say("revisions.not_compared", cause=one_line(result)))
        self.comparison = result
        if result.is_worse and not (accept_worse or result.accepted_by):
            self.refuse(UserError(result.sentence))
        else:
            self._move("compare")
            self._load()

    def _revived(self, revived: Revision | UserError) -> None:
        if self._take(revived) is not None:
            self._move("revive")
            self._load()

    def _take(self, read: Revision | UserError) -> Revision | None:
        """The revision, for the product in use."""
        if isinstance(read, UserError):
            self.refuse(read)
            return None
        self.revision, running = read, self._line.revision
        if _product(running) in read.file.products:
            self.revision = read.for_product(_product(running) or "")
        elif (
            running.file.products
            and (read.file.products or self.is_rollback)
            and _product(read) != _product(running)
        ):
            self.refuse(UserError(say("revisions.lacks_product", product=_product(running) or "")))
            return None
        if (read.config.device.id, read.config.device.state_dir) != (
            running.config.device.id,
            running.config.device.state_dir,
        ):
            self.refuse(UserError(say("revisions.needs_restart")))
            return None
        return self.revision

    def _load(self) -> None:
        """Each changed model must load. One that failed before this revision is not held against it."""
        line, new = self._line, self.revision
        assert new is not None
        known = line.revision.model_identities

        def changed(plan: Plan) -> list[int]:
            rungs = range(0 if self.is_rollback else len(plan.models))
            return [rung for rung in rungs if plan.model_identity(rung) not in known]

        self.plans = line.plan(new)
        for other in new.every_product():
            if (
                _product(other) != _product(new)
                and not self.is_rollback
                and not other.model_identities <= known
            ):
                self._other_plans += line.plan(other)
        loads = [Load(plan, rung) for plan in self._other_plans for rung in changed(plan)]
        for plan in self.plans:
            first = line.first_rung(plan)
            loads += [Load(plan, rung) for rung in changed(plan) if rung != first]
        for plan in self.plans:
            rungs = range(line.first_rung(plan), 0 if line.serving(plan) else len(plan.models))
            loads += [Load(plan, rung, rung in changed(plan), keep=True) for rung in rungs]
        self.loads = ModelLoads(line.pool, loads)
        for plan in [] if self.is_rollback else self.plans:
            for rung in set(range(len(plan.models))) - set(changed(plan)):
                if info := line.pool.infos.get(plan.model_identity(rung)):
                    self.loads.findings.problems += broken_rules(plan, rung, info)
        self._cancel = self.loads.cancel
        self.loads.begin(self._loaded)

    def _loaded(self) -> None:
        assert self.loads is not None
        for mismatch in self.loads.findings.mismatches:
            self._line.accounts.outputs.report(mismatch)
        if problems := self.loads.findings.problems:
            self.refuse(UserError("\n".join(problems)))
            return

        self._line.discard(self._other_plans)
        self._move("load")
        self._on_end(self)

    def _move(self, event: Event) -> None:
        self.state, self.since_s = REVISION.after(self.state, event), self._line.host.now_s()


def _product(revision: Revision) -> str | None:
    return revision.config.device.product
