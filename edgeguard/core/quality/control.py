"""Quality control at the station: what each part is, which alarms stand, and whether parts may pass. Pure."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, get_args

from edgeguard.core.equipment import Equipment
from edgeguard.core.pictures import Pictures
from edgeguard.core.quality.challenges import ARMED_FOR_S, Challenges, as_challenge
from edgeguard.core.quality.reject_rate import RateState
from edgeguard.core.quality.rejects import Rejects
from edgeguard.core.quality.state import QUALITY, QualityState, stored
from edgeguard.core.revisions.controller import Revisions
from edgeguard.core.station.handshake import QualityWishes
from edgeguard.core.station.part import JudgedPart, PartTag
from edgeguard.errors import UserError
from edgeguard.messages.line import ChallengeStatus, QualityStatus, iso_utc
from edgeguard.messages.parts import Part
from edgeguard.rate_limit import RateLimit
from edgeguard.text.sentences import because, say
from edgeguard.types import PartReason, QualityAlarm, Report, alarm

ALARMS: tuple[QualityAlarm, ...] = get_args(QualityAlarm)
_SAVE_RATES_EVERY_S = 60.0
_EVENTS_AN_HOUR = 30
_MOST_UNCOUNTED = 10_000
_VERDICTS = ("pass", "fail", "not_inspected")


class FromRecords(NamedTuple):
    """What the database of parts tells."""

    # This shift's passed, failed and not inspected, and the records that are new in those counts.
    shift: tuple[int, int, int] | None = None
    counted: Sequence[str] = ()
    # The position of the newest pass that has just been put in doubt.
    doubted: int | None = None
    # When the file is opened: the latest record of each challenge, and each product's reject rate.
    challenges: Sequence[Part] = ()
    rates: Mapping[str, RateState] = {}


class Quality:
    def __init__(
        self, equipment: Equipment, revisions: Revisions, pictures: Pictures, documents: Mapping[str, str]
    ) -> None:
        self._equipment, self._effects = equipment, equipment.effects
        self.state = stored(documents, QUALITY, QualityState)
        self._saved = self.state.model_copy(deep=True)
        self.challenges = Challenges(equipment, self.state)
        self.rejects = Rejects(equipment, revisions, pictures, documents)
        self._plc = QualityWishes()
        # The shift's counts in the database, and by id the verdicts that are on their way there.
        self._shift, self._uncounted = [0, 0, 0], dict[str, str]()
        self._uncounted_verdicts: Counter[str] = Counter()
        self._limits = {reason: RateLimit(_EVENTS_AN_HOUR, 3600) for reason in (*ALARMS, "unknown_challenge")}
        # What each standing alarm was about when it was raised.
        self._subjects: dict[QualityAlarm, object] = {}
        self._save_rates_at_s = 0.0

    @property
    def stop(self) -> QualityAlarm | None:
        """The alarm that holds Ready at 0."""
        return self.state.stops[0] if self.state.stops else None

    @property
    def registers(self) -> list[int]:
        """27 to 33."""
        bits = [*(each in self._subjects for each in ALARMS), self.state.has_parts_in_doubt]
        counts = zip(self._shift, (self._uncounted_verdicts[each] for each in _VERDICTS), strict=True)
        words = (word for each in counts for word in divmod(sum(each) % 2**32, 2**16))
        return [sum(bit << place for place, bit in enumerate(bits)), *words]

    def status(self) -> QualityStatus:
        challenges, due, failed = self.challenges, self.challenges.due(), self.challenges.failed()
        return QualityStatus(
            lot=self.state.lot,
            lot_by_plc=self._plc.has_lot,
            alarms=[each for each in ALARMS if each in self._subjects],
            stopped_by=self.state.stops,
            parts_in_doubt=self.state.has_parts_in_doubt,
            armed=challenges.armed,
            challenges={
                name: ChallengeStatus(
                    expect=each.expect,
                    due=name in due,
                    failed=name in failed,
                    succeeded_ts=None
                    if (at_s := challenges.state_of(name).unix_s) is None
                    else iso_utc(at_s),
                )
                for name, each in challenges.configs.items()
            },
        )

    def tick(self) -> None:
        """Call it at each switch too."""
        self.challenges.follow_product()
        self.rejects.follow_revision()
        self._note_labels()
        self._update()
        if self._effects.now_s >= self._save_rates_at_s:
            self._save_rates_at_s = self._effects.now_s + _SAVE_RATES_EVERY_S
            self.rejects.save()

    def end(self) -> None:
        """The service stops, or an edit has taken the station away."""
        self.rejects.follow_revision()
        self.rejects.save()
        self._effects.alarms.replace(self)
        self._subjects, self._plc = {}, QualityWishes()

    # Parts

    def refuses(self, part_id: str | None) -> bool:
        """A master part is still judged, since only that can end some of the alarms."""
        return self.stop is not None and self.challenges.of_next_part(part_id, self._plc.challenge) is None

    def refusal_of_repeat(self, repeated_id: str | None) -> PartReason | None:
        """After a master's id that is no id, nobody knows whether this is that master again."""
        challenges = self.challenges
        may_be_master = repeated_id and challenges.of_next_part(repeated_id, 0)
        is_named = challenges.of_next_part(None, self._plc.challenge)
        return "unknown_challenge" if may_be_master and not is_named else None

    def tag(self, part_id: str | None) -> PartTag:
        """A part begins."""
        challenge = self.challenges.of_next_part(part_id, self._plc.challenge)
        self.challenges.part_began()
        if challenge is None or challenge.name is not None:
            self._effects.alarms.set(self, None, "unknown_challenge")
        else:
            number = self._plc.challenge
            sentence = say("quality.unknown_number", number=number)
            self._raise("unknown_challenge", alarm("unknown_challenge", sentence, number=number))
        return PartTag(self.state.lot, challenge)

    def judge(self, part: JudgedPart) -> JudgedPart:
        """It can take a pass away, and never gives one."""
        if part.tag.challenge is not None:
            return as_challenge(part, part.tag.challenge)
        if part.verdict == "pass" and self.stop is not None:
            return replace(part, verdict="not_inspected", reason="not_ready")
        return part

    def challenge_judged(self, record: Part) -> None:
        if self.challenges.take(record):
            self._effects.report(_challenge_done(record))
            self._update()

    def part_judged(self, record: Part) -> None:
        """An ordinary part, with its final verdict."""
        self._uncounted[record.id] = record.verdict
        self._uncounted_verdicts[record.verdict] += 1
        if len(self._uncounted) > _MOST_UNCOUNTED:
            oldest, verdict = next(iter(self._uncounted.items()))
            self._counted(oldest)
            self._shift[_VERDICTS.index(verdict)] += 1
        before = self.rejects.standing
        self.rejects.add(record)
        if self.rejects.standing != before:
            self._update()

    def take_left_over(self, records: Iterable[Part]) -> None:
        """A crash may have come between a challenge's verdict and the saving of what it led to."""
        for record in records:
            self.challenge_judged(record)

    def records_read(self, news: FromRecords) -> None:
        self._shift = list(news.shift or self._shift)
        for record_id in news.counted:
            self._counted(record_id)
        if news.doubted is not None:
            self.state.has_parts_in_doubt, self.state.doubts_told = (
                True,
                max(self.state.doubts_told, news.doubted),
            )
        self.rejects.take_learned(news.rates)
        if news.doubted is not None or news.challenges:
            self.challenges.catch_up(news.challenges)
            self._update()

    def _counted(self, record_id: str) -> None:
        if record_id in self._uncounted:
            self._uncounted_verdicts[self._uncounted.pop(record_id)] -= 1

    # People and the PLC

    def plc_wrote(self, wishes: QualityWishes) -> None:
        before, self._plc = self._plc, wishes
        if wishes.has_lot and (wishes.lot != self.state.lot or wishes.lot_problem != before.lot_problem):
            self.state.lot = wishes.lot
            if wishes.lot_problem is None:
                self._effects.alarms.set(self, None, "lot")
            else:
                sentence = say("quality.bad_lot", cause=wishes.lot_problem)
                self._raise("lot", alarm("bad_part_id", sentence, source="lot"))
            self._update()
        if wishes.has_lot != before.has_lot:
            self._effects.changed()
        if wishes.asks_for_reset:
            self._reset(say("products.plc"), relearn=False)

    def set_lot(self, lot: str) -> str:
        if self._plc.has_lot:
            raise UserError(say("quality.plc_sets_lot"))
        self.state.lot = lot.strip() or None
        self._effects.alarms.set(self, None, "lot")
        self._update()
        return say("quality.no_lot") if self.state.lot is None else say("quality.lot", lot=self.state.lot)

    def arm(self, name: str, who: str) -> str:
        self.challenges.arm(name, who)
        return say("quality.armed", name=name, for_s=ARMED_FOR_S)

    def reset(self, who: str, *, relearn: bool) -> str:
        """Raises UserError, and changes nothing, if the line would stay stopped or a challenge failed."""
        if self.challenges.failed() or ("challenge_due" in self.state.stops and self.challenges.due()):
            raise UserError(say("quality.needs_challenge", names=", ".join(self._unproven())))
        return self._reset(who, relearn=relearn).message

    def _reset(self, who: str, *, relearn: bool) -> Report:
        before, had_doubt = list(self._subjects), self.state.has_parts_in_doubt
        self.rejects.reset(relearn=relearn)
        self.state.stops, self.state.has_parts_in_doubt = [], False
        self._update()
        self.rejects.save()
        ended = [each for each in before if each not in self._subjects] + ["parts_in_doubt"] * had_doubt
        message = say("quality.relearns" if relearn else "quality.reset", who=who)
        if self._subjects:
            message = say("quality.reset_in_part", who=who, names=", ".join(self._unproven()))
        data = {"who": who, "ended": ended, "standing": list(self._subjects), "relearn": relearn}
        self._effects.report(report := Report("alarms_reset", "info", message, data))
        return report

    def _unproven(self) -> list[str]:
        return self.challenges.failed() or self.challenges.due()

    # The alarms

    def _update(self) -> None:
        state, stop_on = self.state, self._equipment.revision.config.quality.stop_on
        causes: dict[QualityAlarm, object] = dict.fromkeys(self.rejects.standing, True)
        self.challenges.follow_config()
        if due := self.challenges.due():
            causes["challenge_due"] = due
        if failed := self.challenges.failed():
            causes["challenge_failed"] = failed
        state.stops = [each for each in ALARMS[::-1] if each in stop_on and each in (*causes, *state.stops)]
        subjects = dict.fromkeys(state.stops) | causes
        for reason in ALARMS:
            if reason not in subjects:
                self._effects.alarms.set(self, None, reason)
            elif reason not in causes:
                self._effects.alarms.set(self, self._awaiting_reset(reason), reason)
            elif causes[reason] != self._subjects.get(reason):
                self._raise(reason, self._report(reason))
        if (subjects.keys() ^ self._subjects.keys()) - {
            "rejects_in_a_row"
        }:  # That one may come and go all day.
            self.rejects.save()
        self._subjects = subjects
        if state != self._saved:
            self._saved = state.model_copy(deep=True)
            self._effects.save(QUALITY, state.model_dump())
            self._effects.changed()

    def _report(self, reason: QualityAlarm) -> Report:
        if reason == "challenge_due":
            sentence = say("quality.due", names=", ".join(names := self.challenges.due()))
            return alarm(
                reason, sentence, "critical" if reason in self.state.stops else "warning", challenges=names
            )
        if reason == "challenge_failed":
            names = self.challenges.failed()
            return alarm(reason, say("quality.failed", names=", ".join(names)), challenges=names)
        return self.rejects.report(reason)

    def _awaiting_reset(self, reason: QualityAlarm) -> Report:
        """Its cause is over. A reject alarm keeps its figures, since stopping the line is what ended it."""
        standing = self._effects.alarms.get(self, reason)
        if standing is not None and not reason.startswith("challenge"):
            return standing
        return alarm(reason, say("quality.awaits_reset", because=because(reason)))

    def _raise(self, subject: str, report: Report) -> None:
        """The status always shows it. An alarm that comes and goes must not flood the events."""
        alarms, limit = self._effects.alarms, self._limits.get(subject, self._limits["unknown_challenge"])
        if report != alarms.get(self, subject):
            alarms.set(self, report, subject)
            if limit.take(self._effects.now_s):
                self._effects.report(report)

    def _note_labels(self) -> None:
        workers, product = [each.active for each in self._equipment.pipelines], self._equipment.run.product
        if all(workers):
            labels = (label for each in workers if each for label in each.info.labels or ())
            self.state.labels[product or ""] = list(dict.fromkeys(labels))


def _challenge_done(record: Part) -> Report:
    name = record.challenge or ""
    data = {"name": name, "as_expected": record.as_expected, "by": record.challenged_by, "record": record.id}
    if record.as_expected is None:
        message = say("quality.not_judged", name=name, because=because(record.reason or "missing_frame"))
        return Report("challenge_done", "warning", message, data)
    if record.as_expected:
        return Report("challenge_done", "info", say("quality.as_expected", name=name), data)
    return Report("challenge_done", "critical", say("quality.misjudged", name=name), data)
