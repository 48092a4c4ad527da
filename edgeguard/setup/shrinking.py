"""Warns when a frame loses so much on its way to a model that small defects vanish. Pure."""

from collections.abc import Iterator

from edgeguard.config.models import ModelConfig
from edgeguard.config.view import ViewConfig
from edgeguard.modelspec import ModelInfo
from edgeguard.setup.finding import Finding, warning

_MOST_SHRINKING = 2.0


def check_shrinking(name: str, camera: ViewConfig, model: ModelConfig, info: ModelInfo) -> Iterator[Finding]:
    """A plug-in does its own resizing, so nothing is known about it."""
    if info.input_size is None:
        return
    width, height = (min(side, model.tile or side) for side in camera.inspected_size)
    times = max(width / info.input_size[0], height / info.input_size[1])
    if times > _MOST_SHRINKING:
        yield warning(
            f"Model {model.name} sees camera {name} shrunk {times:.1f} times, from {width}×{height} "
            f"to fit {info.input_size[0]}×{info.input_size[1]}. It may miss small defects.",
            f"Set a `region` for the camera, or `tile = {max(info.input_size)}` for the model. "
            "If the model was trained on pictures that were shrunk as much, change nothing.",
        )
