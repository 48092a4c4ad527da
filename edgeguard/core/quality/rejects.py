"""The alarms on ordinary parts' verdicts: rejects in a row, and a rate that has risen or fallen. Pure."""

from collections.abc import Mapping

from edgeguard.core.equipment import Equipment
from edgeguard.core.pictures import Pictures
from edgeguard.core.quality.reject_rate import LEAST_PARTS, LEAST_REJECTS, RateState, RejectRate, Stretch
from edgeguard.core.quality.revision_watch import RevisionWatch
from edgeguard.core.quality.state import RATES, RatesState, stored
from edgeguard.core.revisions.controller import Revisions
from edgeguard.messages.parts import Part
from edgeguard.text.sentences import say
from edgeguard.types import QualityAlarm, Report, alarm

_MOST_PRODUCTS = 200
# A revision is named for as many parts as would normally hold this many rejects. A fall takes about 12.
_NEW_FOR_REJECTS = 25


class Rejects:
    def __init__(
        self, equipment: Equipment, revisions: Revisions, pictures: Pictures, documents: Mapping[str, str]
    ) -> None:
        self._equipment, self._revisions, self._pictures = equipment, revisions, pictures
        state = stored(documents, RATES, RatesState)
        self._rates = {name: RejectRate(each) for name, each in state.products.items()}
        self.was_stored = bool(state.products)
        self.in_a_row = state.rejects_in_a_row
        self._watch: RevisionWatch | None = None
        self._revision, self._product = equipment.run.config_revision, equipment.run.product
        # The parts since a revision came that may judge differently. None if there was none in this run.
        self._since_revision: int | None = None
        self._is_saved = True

    @property
    def rate(self) -> RejectRate:
        """That of the product in use."""
        product = self._equipment.run.product or ""
        if product not in self._rates:
            self._rates = dict(list(self._rates.items())[1 - _MOST_PRODUCTS :]) | {product: RejectRate()}
        return self._rates[product]

    @property
    def standing(self) -> set[QualityAlarm]:
        rate, watch = self.rate, self._watch
        found: dict[QualityAlarm, bool] = {
            "rejects_in_a_row": self.in_a_row >= self._equipment.revision.config.quality.rejects_in_a_row,
            "reject_rate_up": rate.up.is_on or (watch is not None and watch.has_jumped),
            "reject_rate_down": rate.down.is_on,
        }
        return {reason for reason, stands in found.items() if stands}

    @property
    def note(self) -> str | None:
        if not self.rate.finds_a_rise:
            return say("quality.too_few_parts", parts=LEAST_PARTS)
        return None if self.rate.finds_a_fall else say("quality.too_few_rejects", rejects=LEAST_REJECTS)

    def metrics(self) -> dict[str, float | None]:
        share = self.rate.normal_share
        return {"rejects_in_a_row": self.in_a_row, "normal_reject_share": share and round(share, 6)}

    def add(self, record: Part) -> None:
        if record.reason == "no_part":
            return
        self._is_saved = False
        self.in_a_row = 0 if record.verdict == "pass" else self.in_a_row + 1
        if record.verdict == "not_inspected" or record.product != self._equipment.run.product:
            return
        is_reject, rate, watch = record.verdict == "fail", self.rate, self._watch
        rate.add(is_reject, may_learn=watch is None or watch.is_calm)
        if self._since_revision is not None:
            self._since_revision += 1
        if watch is not None and record.config_revision == self._revision:
            watch.add(is_reject, has_risen=rate.up.is_on)
            if watch.has_jumped:
                rate.drop_new_parts()

    def follow_revision(self) -> None:
        """Call at each tick, and at each switch."""
        probation, run = self._revisions.probation, self._equipment.run
        if run.config_revision != self._revision and self._revisions.has_undone(self._revision):
            self.rate.begin_again()
            self._since_revision = None
        is_same_run = (run.config_revision, run.product) == (self._revision, self._product)
        self._revision, self._product = run.config_revision, run.product
        if (watch := self._watch) is not None and watch.probation is not probation:
            watch.end()
            # While too few parts are known for the usual test, only this one can keep the alarm up.
            is_needed = watch.has_jumped and not self.rate.finds_a_rise
            self._watch = watch if is_needed and is_same_run and probation is None else None
        if self._watch is None and probation is not None and probation.awaits_parts:
            self._watch = RevisionWatch(
                self._equipment, self._revisions, self._pictures, probation, self.rate.seen
            )
            self._since_revision = 0
        if self._watch is not None:
            self._watch.tick()

    def take_learned(self, rates: Mapping[str, RateState]) -> None:
        """From the records. It serves the products of which nothing is known yet."""
        for product, state in rates.items():
            if product not in self._rates or not self._rates[product].learned.parts:
                self._rates[product], self._is_saved = RejectRate(state), False

    def reset(self, *, relearn: bool) -> None:
        """Only an alarm that stands is reset. A button that is pressed often must not blind the tests."""
        standing = self.standing
        if relearn:
            self._rates[self._equipment.run.product or ""] = RejectRate()
        elif standing - {"rejects_in_a_row"}:
            self.rate.begin_again()
        if self._watch is not None and self._watch.has_jumped:
            self._watch.jump.clear()
        if "rejects_in_a_row" in standing:
            self.in_a_row = 0
        self._is_saved = False

    def save(self) -> None:
        if not self._is_saved:
            products = {name: each.state for name, each in self._rates.items()}
            state = RatesState(products=products, rejects_in_a_row=self.in_a_row)
            self._equipment.effects.save(RATES, state.model_dump())
            self._is_saved = True

    def report(self, reason: QualityAlarm) -> Report:
        if reason == "rejects_in_a_row":
            return alarm(reason, say("quality.in_a_row", count=self.in_a_row), count=self.in_a_row)
        rate, is_up = self.rate, reason == "reject_rate_up"
        stretch = (rate.up if is_up else rate.down).stretch
        if is_up and self._watch is not None and not rate.up.is_on:
            stretch = self._watch.jump.stretch
        normal = self._normal_share()
        sentence = say(
            "quality.rate_up" if is_up else "quality.rate_down",
            normal_percent=100 * normal,
            **stretch._asdict(),
        )
        if stretch == Stretch():  # It is from before a restart.
            sentence = say("quality.rate_still_up" if is_up else "quality.rate_still_down")
        is_new = self._since_revision is not None and self._since_revision * normal <= _NEW_FOR_REJECTS
        revision = self._revision if is_new or self._watch is not None else None
        if revision is not None:
            sentence = say("quality.since_revision", sentence=sentence, revision=revision)
        evidence = {"product": self._equipment.run.product, "revision": revision, **stretch._asdict()}
        return alarm(reason, sentence, normal_share=round(normal, 6), **evidence)

    def _normal_share(self) -> float:
        known = self._watch.before if self._watch and not self.rate.finds_a_rise else self.rate.learned
        return known.rejects / max(1, known.parts)
