"""Tells each pipeline how many known-bad samples its models pass, and has that measured if need be. Pure."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from edgeguard.core.effects import Cancel
from edgeguard.core.equipment import Equipment
from edgeguard.core.outputs import FindEscapeRates

if TYPE_CHECKING:
    from edgeguard.samples.escape_rates import EscapeRate


class FoundRates(NamedTuple):
    rates: "Mapping[str, EscapeRate]"
    without_bad_samples: Collection[str]  # cameras
    # No model would have to be loaded to learn more.
    is_complete: bool


class EscapeRates:
    def __init__(self, equipment: Equipment) -> None:
        self._equipment = equipment
        self._cancel: Cancel = lambda: None
        self._must_measure = self.is_measuring = False

    def follow(self) -> None:
        """Call this whenever the revision or the product has changed."""
        self._cancel()
        config = self._equipment.revision.config
        has_fallback = any(len(ladder.models) > 1 for ladder in config.ladders)
        if has_fallback and any(camera.samples for camera in config.cameras.values()):
            self._find(may_load=False)
        else:
            self._found(FoundRates({}, (), True))

    def tick(self, *, may_run: bool) -> None:
        """Measuring loads each model beside the line, so it waits for a quiet time and for memory."""
        equipment = self._equipment
        is_quiet = all(
            (each.active or each.last_failure) and not each.workers.overlaps for each in equipment.pipelines
        )
        margin_bytes = equipment.revision.config.inference.handover_margin_bytes
        if not (self._must_measure and may_run and is_quiet):
            return
        if not equipment.pool.budget.lacking_for(None, margin_bytes):
            self._find(may_load=True)
            return
        # Memory may stay short for ever, and a lighter model that runs must not go on unmeasured so long.
        for pipeline in equipment.pipelines:
            if pipeline.awaits_escape_rates:
                pipeline.awaits_escape_rates = False
                pipeline.learn()

    def _find(self, *, may_load: bool) -> None:
        equipment, self._must_measure, self.is_measuring = self._equipment, False, may_load
        equipment.pool.budget.release(self)
        if may_load:
            equipment.pool.budget.reserve(self, None)
        for pipeline in equipment.pipelines:
            pipeline.awaits_escape_rates = True
        self._cancel = equipment.effects.begin(FindEscapeRates(equipment.revision, may_load), self._found)

    def _found(self, found: FoundRates) -> None:
        self._must_measure, self.is_measuring = not found.is_complete, False
        self._equipment.pool.budget.release(self)
        for pipeline in self._equipment.pipelines:
            pipeline.awaits_escape_rates = not found.is_complete
            pipeline.without_bad_samples = found.without_bad_samples
            pipeline.learn(found.rates)
        self._equipment.effects.changed()
