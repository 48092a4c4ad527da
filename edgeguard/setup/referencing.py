"""Decides on each camera's picture reference for `pin`, and sets its limits from the models."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from edgeguard.config.camera import CameraConfig
from edgeguard.config.required import is_watched_folder
from edgeguard.picture_check.learning import learn
from edgeguard.picture_check.limits import CHECKS, limits_of
from edgeguard.picture_check.measuring import Picture, differs, measure
from edgeguard.picture_check.reference import Reference
from edgeguard.pinning.revision import Revision
from edgeguard.samples.inspector import ladder_of
from edgeguard.samples.listing import Sample
from edgeguard.samples.messages import Tolerance
from edgeguard.samples.runner import Runner
from edgeguard.setup import sound_pictures
from edgeguard.setup.picture_check import FAULT_NAMES, gaps

# A limit lies this far along the way to the last step that was safe, since other defects are fainter.
_SAFETY = 0.85
_FEW_PICTURES = 20


@dataclass
class Referencer:
    runner: Runner
    renews: bool = False
    watch_s: float | None = None
    # By camera, for those that the running service has open.
    collect: Callable[[str, float], dict[str, Any]] | None = None
    notes: list[str] = field(default_factory=list)

    def reference(
        self, product: Revision, name: str, earlier: Reference | None, *, is_in_view: bool, is_held: bool
    ) -> Reference | None:
        """`is_in_view`: this product is in front of the camera. `is_held`: the service has the camera."""
        camera, ladder = product.config.cameras[name], ladder_of(product, name)
        who = f"camera {name}" + (f" of product {product.file.product}" if product.file.product else "")
        samples = ladder[0].samples()
        self.runner.own_outcomes(ladder[0], samples)  # This names a sample that cannot be used.
        reference = earlier if earlier and earlier.size == (camera.width, camera.height) else None
        sees_parts = product.config.sees_parts(name)
        has_good = any(sample.is_good for sample in samples)
        is_other_region = reference is not None and reference.region != sound_pictures.region_of(camera)
        if camera.on_bad_picture == "off":
            return reference
        # Samples do not get dirty, so a new region may be learned from them without being told.
        wants_new = reference is None or self.renews or (is_other_region and has_good)
        live = partial(self._live, name, camera, is_held=is_held) if is_in_view else None
        if wants_new and (new := self._learn(who, camera, samples, live, sees_parts=sees_parts)):
            reference = new
        elif reference is not None:
            self.notes.append(f"{who} keeps its picture reference; --new-reference records a new one")
        if reference is None:
            self.notes.append(
                f"if {who} never had a reference, the service takes one from its first pictures"
            )
            return None
        tolerances = {
            each.spec.name: found for each in ladder if (found := self.runner.tolerance(each, samples))
        }
        reference = replace(reference, model_limits=model_limits(tolerances))
        self.notes += [f"{who}: {gap}" for gap, _ in gaps(reference, camera, sees_parts=sees_parts)]
        self.notes += [f"{who}: {note}" for note in unprotected(reference, tolerances)]
        return reference

    def _learn(
        self,
        who: str,
        camera: CameraConfig,
        samples: list[Sample],
        live: Callable[[], list[Picture] | None] | None,
        *,
        sees_parts: bool,
    ) -> Reference | None:
        size, region = (camera.width, camera.height), sound_pictures.region_of(camera)
        greys: list[Picture] | None
        if good := [sample.path for sample in samples if sample.is_good]:
            greys, source = sound_pictures.from_files(camera, good), "good samples"
        elif live is None:
            self.notes.append(
                f"{who} gets no new picture reference: give it samples, or pin while that product runs"
            )
            return None
        elif (greys := live()) is None:
            self.notes.append(
                f"{who} gets no new picture reference, since the service still uses the earlier region: "
                "run `edgeguard apply`, and pin again"
            )
            return None
        elif len(greys) < sound_pictures.FEWEST_LIVE_PICTURES:
            self.notes.append(
                f"{who} gets no new picture reference, since too few pictures came ({len(greys)}): "
                "give it samples, or pass parts while `pin --new-reference --watch 2m` runs"
            )
            return None
        else:
            source = "live pictures"
        reference = learn(
            greys,
            size,
            region,
            "samples" if good else "live",
            empty=sound_pictures.without_a_part(camera),
            are_parts=bool(good) or camera.triggered or is_watched_folder(camera),
            for_parts=sees_parts,
        )
        if reference is None:
            self.notes.append(
                f"{who} gets no new picture reference, since its {source} are black, or too small"
            )
            return None
        self.notes.append(f"{who} has a new picture reference, from {reference.pictures} {source}")
        if left_out := len(greys) - reference.pictures:
            self.notes.append(
                f"{who}: {left_out} of the {source} were black, showed no whole part or were unlike "
                f"the rest, and were left out. "
                "If they are normal, run `pin --new-reference --watch 2m`"
            )
        first = measure(greys[0])
        if not good and not any(differs(first, measure(grey)) for grey in greys):
            self.notes.append(
                f"{who} saw one unchanging scene. If parts look different from it, they will be reported "
                "as faults: run `pin --new-reference` while the line runs"
            )
        elif reference.pictures < _FEW_PICTURES:
            self.notes.append(f"{who}: so few pictures may not show how good parts vary; use about 50")
        return reference

    def _live(self, name: str, camera: CameraConfig, *, is_held: bool) -> list[Picture] | None:
        is_folder = camera.source.startswith("/") and Path(camera.source).is_dir()
        if is_held and self.collect and not (is_folder and self.watch_s is None):
            return sound_pictures.from_service(partial(self.collect, name), camera, self.watch_s)
        if is_folder:
            return sound_pictures.from_folder(camera)
        return sound_pictures.from_camera(name, camera, self.watch_s)


def model_limits(tolerances: Mapping[str, Tolerance]) -> dict[str, float]:
    """For each check, the factor that the most delicate model allows. Pure."""
    limits = {}
    for check in CHECKS:
        factors = [each.safe[check.name] for each in tolerances.values() if check.name in each.safe]
        if factors:
            distance = max(0.0, min(check.direction * math.log(factor) for factor in factors))
            limits[check.name] = round(math.exp(check.direction * distance * _SAFETY), 3)
    return limits


def unprotected(reference: Reference, tolerances: Mapping[str, Tolerance]) -> Iterator[str]:
    """Names each model that misses a defect in a picture which the limits must allow. Pure."""
    limits = limits_of(reference.looks[0], reference.model_limits)
    for model, tolerance in tolerances.items():
        is_caught: dict[str, bool] = {}
        for limit in limits:
            if (factor := tolerance.missed.get(limit.check.name)) is not None:
                fault = FAULT_NAMES[limit.check.cause]
                is_beyond = limit.check.direction * math.log(factor) > limit.window
                is_caught[fault] = is_caught.get(fault, False) or is_beyond
        if faults := [fault for fault in is_caught if not is_caught[fault]]:
            yield (
                f"{model} misses known defects after only slight {' or '.join(faults)}. A limit that strict "
                "would refuse good pictures. Train it on more varied pictures, or use a better model"
            )
