"""Holds a model to its pin: its files before they are loaded, its input and its answer afterwards."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from edgeguard.errors import PinMismatchError
from edgeguard.inference.detector import Detector, Image
from edgeguard.inference.tiles import TiledDetector
from edgeguard.modelfile import model_sha256
from edgeguard.modelspec import ModelPin, ModelSpec

Answer = tuple[tuple[float, ...], ...]

# Lock files hold answers to this picture and these statistics, so neither may ever change.
_PICTURE_SIZE = (640, 480)
_QUANTILES = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 1)
# Room for half precision, and for another build of the same TensorRT engine.
_RELATIVE_TOLERANCE = 0.05
_ABSOLUTE_TOLERANCE = 0.02


def verify_files(spec: ModelSpec, pin: ModelPin) -> None:
    if pin.sha256 is None or spec.path is None:
        return
    actual = None
    with suppress(OSError):
        actual = model_sha256(spec.path)
    if actual != pin.sha256:
        fault = "cannot be read" if actual is None else f"has the SHA-256 {actual[:12]}…"
        message = f"{spec.path} {fault}, but {pin.sha256[:12]}… is pinned"
        raise PinMismatchError(message, "sha256", pin.sha256, actual)


def verify_model(detector: Detector, pin: ModelPin) -> Answer:
    size = detector.info.input_size
    if pin.input_size not in (None, size):
        message = f"its input size is {size}, but {pin.input_size} is pinned"
        raise PinMismatchError(message, "input_size", pin.input_size, size)
    if pin.layout not in (None, layout := detector.info.layout):
        message = f"it is read as {layout}, but {pin.layout} is pinned"
        raise PinMismatchError(message, "layout", pin.layout, layout)
    answer = _test_answer(detector)
    if pin.test_answer is not None and not agree(answer, pin.test_answer):
        message = "its answer on the test picture is not the pinned one"
        raise PinMismatchError(message, "test_answer", pin.test_answer, answer)
    return answer


def known_picture() -> Image:
    """Ramps, stripes and spots, made with whole numbers so that every machine draws the same."""
    y, x = np.ogrid[: _PICTURE_SIZE[1], : _PICTURE_SIZE[0]]
    spots = ((x % 160 - 80) ** 2 + (y % 160 - 80) ** 2 < 900) * 90
    planes = (x // 4 + spots, y // 3 + spots, 60 + (x + y) // 40 % 2 * 80 + spots)
    return np.stack(np.broadcast_arrays(*planes), axis=2).astype(np.uint8)


def _test_answer(detector: Detector) -> Answer:
    """It is taken from the raw outputs, since most models find nothing in the picture."""
    detector = detector.model if isinstance(detector, TiledDetector) else detector
    detector.prepare(0, [known_picture()])
    outputs = detector.infer(0)
    answer = summarise(outputs)
    detector.decode(0, outputs)  # This refuses NaN.
    return answer


def summarise(outputs: Iterable[Any]) -> Answer:
    """Each output's size, mean and quantiles, which do not depend on the order of its rows."""
    summaries = []
    for output in outputs:
        values = np.asarray(output, np.float64).ravel()
        statistics = [values.mean(), *np.quantile(values, _QUANTILES)] if values.size else []
        summaries.append((float(values.size), *(float(f"{value:.5g}") for value in statistics)))
    return tuple(summaries)


def agree(answer: Answer, pinned: Answer) -> bool:
    return [each[:1] for each in answer] == [each[:1] for each in pinned] and all(
        math.isclose(value, expected, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE)
        for ours, theirs in zip(answer, pinned, strict=True)
        for value, expected in zip(ours, theirs, strict=False)
    )
