"""Makes each pipeline's playbook, with what earlier ones learned about what is normal. Pure."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from edgeguard.core.effects import Effects
from edgeguard.core.plan import Plan
from edgeguard.core.playbook.baselines.baseline import merged
from edgeguard.core.playbook.core import Playbook
from edgeguard.text.sentences import say
from edgeguard.types import alarm

_DOCUMENT = "baselines"


class Playbooks:
    def __init__(self, documents: Mapping[str, str], effects: Effects) -> None:
        self._effects = effects
        self.document: Mapping[str, Any] | None = None
        try:
            self.document = json.loads(documents.get(_DOCUMENT, "null"))
        except ValueError as error:
            self._set_aside(error, documents[_DOCUMENT])

    def new(self, plan: Plan) -> Playbook:
        def make() -> Playbook:
            return Playbook(
                plan.config.playbook,
                [model.name for model in plan.models],
                fingerprints=_fingerprints(plan),
                batches=[model.batch for model in plan.models],
                saved=self.document,
                product=plan.revision.file.product,
            )

        try:
            return make()
        except ValueError as error:
            self._set_aside(error, self.document)
            return make()

    def following(self, playbook: Playbook, old: Plan, new: Plan) -> Playbook:
        """The same playbook, unless the new plan changes its settings or what is normal."""
        facts = [
            (each.config.playbook, each.revision.file.product, _fingerprints(each)) for each in (old, new)
        ]
        return playbook if facts[0] == facts[1] else self.new(new)

    def remember(self, playbooks: Iterable[Playbook]) -> None:
        if saved := [playbook.saved_baselines() for playbook in playbooks]:
            self.document = merged(self.document, *saved)

    def save(self, playbooks: Iterable[Playbook]) -> None:
        self.remember(playbooks)
        self._effects.save(_DOCUMENT, self.document)

    def _set_aside(self, error: ValueError, stored: object) -> None:
        self._effects.save(f"{_DOCUMENT}.damaged", stored)
        self._effects.report(alarm("state_damaged", say("revisions.baselines_damaged", cause=str(error))))
        self.document = None


def _fingerprints(plan: Plan) -> list[str]:
    """Each changes with whatever an engineer may change on purpose that alters that model's speed.

    They are stored with the baselines. So a key that is not set adds nothing, and older ones stay valid.
    """
    config = plan.config
    cameras = [(name, config.cameras[name]) for name in sorted(plan.ladder.cameras)]
    sizes = [(name, each.width, each.height, each.fps) for name, each in cameras]
    shared = (config.inference.provider, config.inference.threads, sizes)
    regions = [each.region for _, each in cameras if each.region]
    fingerprints = []
    for rung, each in enumerate(plan.models):
        speed = (each.detector, each.options, each.input_size, each.batch, each.every_nth_frame)
        optional = (
            regions,
            each.tile and (each.tile, each.tile_overlap),
            each.preprocess,
            each.precision == "fp16",
        )
        text = repr(((plan.weights_sha256(rung), *speed), shared, *filter(None, optional)))
        fingerprints.append(hashlib.sha256(text.encode()).hexdigest()[:16])
    return fingerprints
