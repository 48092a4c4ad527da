"""Master parts: which part is one, whether it was judged as expected, and when one is due. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from edgeguard.config.quality import ChallengeConfig
from edgeguard.core.equipment import Equipment
from edgeguard.core.quality.state import ChallengeState, QualityState
from edgeguard.core.station.part import Challenge, JudgedPart
from edgeguard.core.station.periods import shift_at
from edgeguard.errors import UserError
from edgeguard.messages.parts import Part
from edgeguard.text.patterns import folded
from edgeguard.text.sentences import say

ARMED_FOR_S = 60.0
# More than a start can find again in the records.
_REMEMBERED_RECORDS = 200
# A success that lies further in the future than this shows that the clock has gone back.
_CLOCK_SLACK_S = 60.0


class _Armed(NamedTuple):
    name: str
    who: str
    until_s: float


class Challenges:
    def __init__(self, equipment: Equipment, state: QualityState) -> None:
        self._equipment, self._effects, self._state = equipment, equipment.effects, state
        self._armed: _Armed | None = None
        # The successes in this run, on a clock that nobody can set.
        self._succeeded_s: dict[str, float] = {}

    @property
    def configs(self) -> Mapping[str, ChallengeConfig]:
        return self._equipment.revision.config.quality.challenges

    @property
    def armed(self) -> str | None:
        """On a running line, the next part would not be the master."""
        armed, is_stopped = self._armed, self._equipment.cameras.pause.is_stopped
        if armed and not (is_stopped and self._effects.now_s < armed.until_s and armed.name in self.configs):
            self._armed = None
            self._effects.changed()
        return self._armed.name if self._armed else None

    def state_of(self, name: str) -> ChallengeState:
        return self._state.challenges.get(name) or ChallengeState()

    def arm(self, name: str, who: str) -> None:
        """Raises UserError."""
        if name not in self.configs:
            code = "quality.unknown_challenge" if self.configs else "quality.no_challenges"
            raise UserError(say(code, name=name, names=", ".join(self.configs)))
        if not self._equipment.cameras.pause.is_stopped:
            raise UserError(say("quality.needs_stopped_line"))
        self._armed = _Armed(name, who, self._effects.now_s + ARMED_FOR_S)

    def of_next_part(self, part_id: str | None, number: int) -> Challenge | None:
        """`number` is the PLC's, or 0. The id is the surest, since it is read from the part itself."""
        configs = self.configs
        for name, each in configs.items() if part_id else ():
            if each.part_id and folded(each.part_id.strip()) == folded((part_id or "").strip()):
                return Challenge(name, "id", each.expect)
        if number:
            known = (
                Challenge(name, "plc", each.expect) for name, each in configs.items() if each.number == number
            )
            return next(known, Challenge(None, "plc"))
        if self.armed and (armed := self._armed):
            return Challenge(armed.name, armed.who, configs[armed.name].expect)
        return None

    def part_began(self) -> None:
        if self.armed:
            self._armed = None
            self._effects.changed()

    def follow_product(self) -> None:
        if (product := self._equipment.run.product) != self._state.product:
            self._state.product = product
            for each in self._state.challenges.values():
                each.has_changed_over = True

    def take(self, record: Part) -> bool:
        """False if this record has been taken before."""
        state, product = self._state, record.product or ""
        if record.challenge is None or record.id in state.challenge_records:
            return False
        state.challenge_records = [*state.challenge_records, record.id][-_REMEMBERED_RECORDS:]
        if record.as_expected is not None:
            own = state.challenges.setdefault(record.challenge, ChallengeState())
            own.has_failed = not record.as_expected
            own.failed_products = [each for each in own.failed_products if each != product]
            if record.as_expected:
                own.unix_s, own.revision = (
                    datetime.fromisoformat(record.ts).timestamp(),
                    record.config_revision,
                )
                own.has_changed_over = record.product != self._equipment.run.product
                config = None if own.has_changed_over else self.configs.get(record.challenge)
                own.master = _master(config) if config else None
                age_s = max(0.0, self._effects.unix_s - own.unix_s)
                self._succeeded_s[record.challenge] = self._effects.now_s - age_s
            else:
                own.failed_products.append(product)
        return True

    def catch_up(self, records: Sequence[Part]) -> None:
        """With each one's latest in the database, which is news only if the stored state was lost."""
        for record in records:
            is_known = record.challenge in self._state.challenges
            if not is_known or (not record.as_expected and record.challenge in self.configs):
                self.take(record)

    def failed(self) -> list[str]:
        product = self._equipment.run.product or ""
        states = self._state.challenges.items()
        return [name for name, each in states if each.has_failed or product in each.failed_products]

    def follow_config(self) -> None:
        """An edit mends no station. If a failed challenge is renamed or removed, the rest take its place."""
        states = self._state.challenges
        for gone in [each for name, each in states.items() if name not in self.configs and self.configs]:
            for name in self.configs if gone.has_failed or gone.failed_products else ():
                heir = states.setdefault(name, ChallengeState())
                heir.has_failed |= gone.has_failed
                heir.failed_products = sorted({*heir.failed_products, *gone.failed_products})
            gone.has_failed, gone.failed_products = False, []

    def due(self) -> list[str]:
        return [
            name
            for name, config in self.configs.items()
            if any(self._has_come(each, name) for each in config.due)
        ]

    def _has_come(self, occasion: str | float, name: str) -> bool:
        last = self.state_of(name)
        if last.unix_s is None or last.master != _master(self.configs[name]):
            return True
        if occasion == "changeover":
            return last.has_changed_over
        if occasion == "revision":
            return last.revision != self._equipment.run.config_revision
        unix_s, station = self._effects.unix_s, self._equipment.revision.config.station
        if last.unix_s > unix_s + _CLOCK_SLACK_S:
            return True
        if isinstance(occasion, str):
            return last.unix_s < shift_at(unix_s, station.shifts if station else {}).from_unix_s
        now_s = self._effects.now_s
        return max(unix_s - last.unix_s, now_s - self._succeeded_s.get(name, now_s)) >= occasion


def _master(config: ChallengeConfig) -> str:
    return f"{config.number}/{config.part_id}/{config.expect}"


def as_challenge(part: JudgedPart, challenge: Challenge) -> JudgedPart:
    """It is never a pass. Whether it was as expected stays unknown if its picture lacks a proof."""
    if challenge.name is None:
        return replace(part, verdict="not_inspected", reason="unknown_challenge")
    if part.verdict == "pass":
        return replace(
            part, verdict="not_inspected", reason="challenge", as_expected=challenge.expect == "pass"
        )
    # The camera that should have found the defect may be one that gave no answer.
    if part.verdict != "fail" or any(isinstance(view.outcome, str) for view in part.views.values()):
        return part
    labels = {label for each in part.defects for label in each.verdict.labels}
    is_found = challenge.expect == "fail" or (challenge.expect != "pass" and challenge.expect in labels)
    return replace(part, as_expected=is_found)
