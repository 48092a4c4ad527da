"""Watches the verdicts of a revision on probation. Pure.

A jump in rejects may be the revision's fault, or a bad lot's. The last good revision is given the same
pictures, and its verdicts tell the two apart.
"""

from collections.abc import Sequence

from edgeguard.core.effects import Cancel
from edgeguard.core.equipment import Equipment
from edgeguard.core.outputs import JudgeAgain
from edgeguard.core.pictures import Pictures
from edgeguard.core.quality.reject_rate import Cusum, Stretch, steps_between
from edgeguard.core.revisions.controller import Revisions
from edgeguard.core.revisions.probation import Fault, Probation
from edgeguard.errors import UserError
from edgeguard.text.sentences import say

LEAST_PARTS = 100
# The test looks for a share of rejects that is higher by this much. A smaller rise is the usual alarm's.
_JUMP, _LIMIT = 0.2, 7.0
_LOWEST_NORMAL, _HIGHEST_NORMAL = 0.02, 0.75
# With fewer parts from before the revision, a jump is looked into, but is no ground for an alarm.
_KNOWN_AFTER_PARTS = 20
_LEAST_PICTURES = 5
_FIRST_WAIT_PARTS = 25
# Pictures may fail to come, as on a full disk.
_PICTURES_WITHIN_REJECTS = 25


class RevisionWatch:
    def __init__(
        self,
        equipment: Equipment,
        revisions: Revisions,
        pictures: Pictures,
        probation: Probation,
        before: Stretch,
    ) -> None:
        """`before` holds the parts from before this revision."""
        self._equipment, self._revisions, self._pictures = equipment, revisions, pictures
        self.probation, self.before = probation, before
        self._has_ended = False
        self._is_known = before.parts >= _KNOWN_AFTER_PARTS
        normal = before.rejects / before.parts if self._is_known else 0.0
        normal = min(max(normal, _LOWEST_NORMAL), _HIGHEST_NORMAL)
        self._steps, self.jump = steps_between(normal, normal + _JUMP), Cusum()
        self._parts = self._checks = self._check_from_part = 0
        self._wants_check = False
        self._rejects_meanwhile = 0
        self._cancel: Cancel | None = None
        self._is_explained = self._may_not_undo

    @property
    def has_jumped(self) -> bool:
        """The rate has jumped, and that will not undo the revision."""
        return self.jump.is_on and self._is_known and self._is_explained

    @property
    def is_calm(self) -> bool:
        return self.jump.total == 0

    @property
    def _may_not_undo(self) -> bool:
        return self._has_ended or self._revisions.is_stricter

    def add(self, is_reject: bool, *, has_risen: bool) -> None:
        """`has_risen` is the usual alarm's finding."""
        self._parts += 1
        self.jump.add(self._steps[is_reject], _LIMIT, is_reject)
        may_check = not self._may_not_undo and self._parts >= self._check_from_part
        self._wants_check = may_check and (has_risen or self.jump.is_on)
        self._rejects_meanwhile = self._rejects_meanwhile + is_reject if self._wants_check else 0
        # A lone reject is no sign, so exact pictures are kept only from the second on.
        self._pictures.wants_exact = may_check and not self._cancel and (has_risen or not self.is_calm)
        self.tick()

    def tick(self) -> None:
        if self._has_ended:
            return
        if self._wants_check and self._cancel is None:
            if len(self._pictures.exact) >= _LEAST_PICTURES:
                self._check()
            elif self._rejects_meanwhile > _PICTURES_WITHIN_REJECTS:
                self._wait_longer()
        is_open = self._cancel is not None or self._wants_check
        # A jump that has just begun is given the time to show itself.
        is_rising = self.jump.total > _LIMIT / 2 and not self._is_explained
        self.probation.awaits_parts = self._parts < LEAST_PARTS or is_open or is_rising

    def end(self) -> None:
        """From now on it only counts."""
        self._has_ended = True
        if self._cancel is not None:
            self._cancel()
        self._equipment.pool.budget.release(self)
        self._pictures.wants_exact = False
        self._pictures.exact.clear()

    def _check(self) -> None:
        equipment, pictures, old = self._equipment, list(self._pictures.exact), self.probation.old
        budget = equipment.pool.budget
        self._pictures.exact.clear()
        if old is None or budget.lacking_for(None, equipment.revision.config.inference.handover_margin_bytes):
            self._wait_longer()
            return
        budget.reserve(self, None)
        self._pictures.wants_exact = False
        self._cancel = equipment.effects.begin(JudgeAgain(old, pictures), self._checked)

    def _checked(self, result: Sequence[bool] | UserError) -> None:
        """For each picture that it could judge, whether the last good revision passes it."""
        self._cancel = None
        self._equipment.pool.budget.release(self)
        passed = [] if isinstance(result, UserError) else result
        is_to_blame = len(passed) >= _LEAST_PICTURES and sum(passed) > len(passed) / 2
        if is_to_blame and self._revisions.probation is self.probation:
            why = say("quality.rejects_good_parts", passed=sum(passed), count=len(passed))
            self._wants_check = False
            self._revisions.fail(Fault("reject_rate", why))
        else:
            self._wait_longer()

    def _wait_longer(self) -> None:
        """A bad lot may hide a bad revision, so it is looked into again, ever less often."""
        self._is_explained, self._wants_check = True, False
        self._check_from_part = self._parts + _FIRST_WAIT_PARTS * 2**self._checks
        self._checks += 1
