"""What the supervisor and a worker say to each other. Times are on the shared monotonic clock."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from edgeguard.ipc.ring import Ring
from edgeguard.modelspec import Found, ModelInfo, ModelPin, ModelSpec, Region

if TYPE_CHECKING:
    from edgeguard.config.camera import CameraConfig


class ImportRuntime(NamedTuple):
    """To a spare process, some time before its `LoadModel`."""


class RuntimeImported(NamedTuple):
    pass


class TrialBegins(NamedTuple):
    """From now on the worker times its runs, so it must not be paused."""


class SampleJob(NamedTuple):
    """Samples to judge as this camera's frames. The verdicts go to the samples' cache, under `key`."""

    camera: "CameraConfig"
    paths: Mapping[str, Path]  # by hash
    state_dir: Path
    key: str
    weights_sha256: str | None


class SampleJudged(NamedTuple):
    """It shows that a long load has not hung."""


class LoadModel(NamedTuple):
    spec: ModelSpec
    rings: list[Ring]
    # Another worker is inspecting, and must not be crowded.
    paced: bool
    trial_limit_ms: float | None = None
    pin: ModelPin | None = None
    # The part of each ring's frames that is inspected, by the ring's descriptor. Default: all of it.
    regions: Mapping[int, Region] = {}
    # The model must catch one of the bad samples of each of these cameras.
    sample_cameras: Mapping[str, "CameraConfig"] = {}
    sample_jobs: Sequence[SampleJob] = ()


class ModelReady(NamedTuple):
    info: ModelInfo
    warm_ms: float
    trial_p95_ms: float | None
    test_answer: tuple[tuple[float, ...], ...] | None


class ModelFault(NamedTuple):
    message: str
    key: str
    mismatch: dict[str, Any] | None = None


class GiveWay(NamedTuple):
    """From now on it gets only the CPU time that others leave."""


class Job(NamedTuple):
    frames: Sequence[
        tuple[int, int, Region | None]
    ]  # the ring's descriptor, the slot, and the part to inspect
    start_by_s: float


class JobDone(NamedTuple):
    found: list[Found]
    preprocess_ms: float
    infer_ms: float
    postprocess_ms: float
    done_s: float


class JobTooOld(NamedTuple):
    pass
