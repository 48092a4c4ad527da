"""What is said to the process that runs samples, and what it answers."""

from pathlib import Path
from typing import NamedTuple

from edgeguard.config.camera import CameraConfig
from edgeguard.modelspec import ModelSpec


class Load(NamedTuple):
    spec: ModelSpec
    sha256: str | None
    camera: CameraConfig
    yields: bool  # to the live worker


class Judge(NamedTuple):
    """Answered with an `Outcome`. Without thresholds, the model's own is used."""

    path: Path
    thresholds: tuple[float, ...] = ()


class SampleResult(NamedTuple):
    size: tuple[int, int] | None
    # At each threshold. Empty for a picture that cannot be read, or that shows another view.
    detected: tuple[bool, ...]
    problem: str | None = None


class Spoil(NamedTuple):
    """Answered with the `Tolerance` of each fault, once this bad sample has been tried too."""

    path: Path


class Tolerance(NamedTuple):
    """By check, the factor by which its figure had changed."""

    safe: dict[str, float]  # at the last step at which nothing was missed
    missed: dict[str, float]  # at the next step


class Failed(NamedTuple):
    cause: str
    key: tuple[str, ...]  # the setting to look at: in the model's table, or after "cameras" in the camera's
