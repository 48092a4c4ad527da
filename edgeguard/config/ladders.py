"""Which models inspect which cameras."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from edgeguard.config.models import ModelConfig


class Ladder(NamedTuple):
    cameras: tuple[str, ...]
    models: tuple[int, ...]  # places in the config's list of models, the best first


def ladders_of(models: Sequence[ModelConfig], cameras: Collection[str]) -> list[Ladder]:
    """In the order of their best models. Raises ValueError unless each camera has exactly one ladder."""
    named = {name for model in models for name in model.cameras or ()}
    if unknown := named - set(cameras):
        raise ValueError(f'there is no camera "{min(unknown)}"; the cameras are {", ".join(cameras)}')
    places: dict[tuple[str, ...], list[int]] = {}
    for place, model in enumerate(models):
        served = tuple(name for name in cameras if name in (model.cameras or set(cameras) - named))
        if not served:
            raise ValueError(f'no camera is left for "{model.name}"; give it `cameras`, as the others have')
        places.setdefault(served, []).append(place)
    for name in cameras:
        count = sum(name in served for served in places)
        if count == 0:
            raise ValueError(f'no model inspects the camera "{name}"')
        if count > 1:
            raise ValueError(f'the models that name the camera "{name}" must all name the same cameras')
    return [Ladder(served, tuple(each)) for served, each in places.items()]
