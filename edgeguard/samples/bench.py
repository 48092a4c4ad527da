"""Judges sample files with a loaded model, as the service would judge them as frames."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeguard.capture.fitting import Fitter, depth_problem, is_same_view
from edgeguard.capture.images import UnreadableImageError, read_image
from edgeguard.config.camera import CameraConfig
from edgeguard.core.rules import judge
from edgeguard.errors import ModelError, UserError
from edgeguard.inference.detector import Detector, Image, detect
from edgeguard.ipc.worker_messages import LoadModel
from edgeguard.modelfile import model_sha256
from edgeguard.modelspec import Found
from edgeguard.samples.cache import Cache
from edgeguard.samples.listing import list_samples
from edgeguard.samples.messages import Judge, SampleResult, Tolerance
from edgeguard.samples.scoring import catches_nothing
from edgeguard.samples.tolerance import ToleranceSearch


class Bench:
    def __init__(self, detector: Detector, camera: CameraConfig, *, rests: bool = False) -> None:
        self.detector, self._camera, self._rests = detector, camera, rests
        self.view = repr(camera)
        self._fitter = Fitter(camera.bit_depth)
        self._frame: Image = np.empty((camera.height, camera.width, 3), np.uint8)
        self._search = ToleranceSearch(lambda frame: self._fails(self._find(frame)), camera.region)

    def judge(self, order: Judge) -> SampleResult:
        try:
            size = self._read(order.path)
        except (UnreadableImageError, OSError) as error:
            return SampleResult(None, (), str(getattr(error, "strerror", None) or error))
        if not is_same_view(size, (self._camera.width, self._camera.height), may_enlarge=True):
            return SampleResult(size, ())
        found = self._find(self._frame)
        each = [_at_threshold(found, threshold) for threshold in order.thresholds] or [found]
        return SampleResult(size, tuple(map(self._fails, each)))

    def spoil(self, path: Path) -> Tolerance:
        self._read(path)
        return self._search.add(self._frame)

    def _read(self, path: Path) -> tuple[int, int]:
        image = read_image(path, (self._camera.width, self._camera.height))
        if problem := depth_problem(image, self._camera.request("").bit_depth):
            raise UnreadableImageError(problem)
        self._fitter.fit(image, self._frame)
        return image.shape[1], image.shape[0]

    def _find(self, frame: Image) -> Found:
        began_s = time.monotonic()
        found = detect(self.detector, frame, self._camera.region)
        if self._rests:
            time.sleep(min(1.0, 3 * (time.monotonic() - began_s)))
        return found

    def _fails(self, found: Found) -> bool:
        return judge(found, self.detector.info.labels, self._camera).result == "detected"


def try_on_samples(detector: Detector, order: LoadModel, on_judged: Callable[[], None]) -> None:
    """What a worker does before it is ready. A model that catches none of its bad samples is not run."""
    judged: dict[tuple[str, Path], SampleResult] = {}

    def judge_once(bench: Bench, path: Path) -> SampleResult:
        if (key := (bench.view, path)) not in judged:
            try:
                judged[key] = bench.judge(Judge(path))
            except ModelError as error:
                raise ModelError(f"on {path}: {error}", error.key) from error
            on_judged()
        return judged[key]

    for job in order.sample_jobs:
        # The verdicts are kept under this hash, so they must be those of these very weights.
        if job.weights_sha256 and order.spec.path and model_sha256(order.spec.path) != job.weights_sha256:
            raise ModelError(f"{order.spec.path} was changed while it was being applied; apply it again")
        bench = Bench(detector, job.camera, rests=order.paced)
        with Cache(job.state_dir).adding_outcomes(job.key, verdicts=1) as known:
            for sha256, path in job.paths.items():
                known[sha256] = known.get(sha256) or judge_once(bench, path)
    for name, camera in order.sample_cameras.items():
        bench, samples = Bench(detector, camera), []
        # A line starts without its samples. `check` and `apply` say what is wrong with them.
        with suppress(UserError):
            samples = list_samples(camera.samples) if camera.samples else []
        bad = (each for each in samples if each.is_good is False and not each.is_reviewed)
        # It stops at the first catch, so a sound model pays for about one picture.
        if cause := catches_nothing(name, (judge_once(bench, each.path) for each in bad)):
            raise ModelError(cause)


def _at_threshold(found: Found, threshold: float) -> Found:
    """What a higher threshold would have left. The rows come best first."""
    if found.score is not None and not found.located:  # A classifier must be this sure of a good label.
        # A sigmoid's bad label that is not the best one counts only from the threshold on.
        is_too_weak = found.rows and found.rows[0][4] < min(found.score, threshold)
        rows = [] if is_too_weak else found.rows
        return replace(found, rows=rows, anomalous=found.anomalous or found.score < threshold)
    if found.score is not None and (found.heat or not found.rows):
        return found if found.score >= threshold else Found([], score=found.score)
    count = sum(row[4] >= threshold for row in found.rows)
    truncated = found.truncated and count == len(found.rows)
    anomalous = found.score is not None and found.score >= threshold
    return Found(found.rows[:count], truncated, found.shapes[:count], found.score, anomalous)
