"""Faulty detectors, as plug-ins: `detector = "edgeguard_sim.detectors:load"`.

With a `path` it wraps that ONNX model; without, it finds nothing. `options` say what is wrong with it.
The JSON object in `options.control_file` overrides them while it runs.
"""

import json
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from edgeguard.inference.detector import Image, detect
from edgeguard.inference.load import load_detector
from edgeguard.modelspec import ModelSpec


@dataclass(frozen=True)
class Faults:
    load_ms: float = 0
    resident_mb: float = 0  # taken at load
    delay_ms: float = 0  # asleep, as when waiting for a GPU
    work_ms: float = 0  # of CPU time, so that a busy neighbour slows it
    leak_mb_per_frame: float = 0
    leak_fds_per_frame: int = 0
    fail: Literal["load", "crash", "hang", "nan"] | None = None
    fail_after_frames: int = 0
    # Fail only on frames whose first pixel has this value.
    fail_on_pixel: int | None = None
    # Find one box, whose class is the first pixel's value, so that a result can be matched to its frame.
    echo_pixel: bool = False
    control_file: str | None = None


class FaultyDetector:
    def __init__(self, model: Callable[[Image], Sequence[Any]], faults: Faults) -> None:
        self._model, self._faults = model, faults
        self._frames = 0
        now = self._current()
        time.sleep(now.load_ms / 1000)
        if now.fail == "load":
            raise RuntimeError("the simulated engine is corrupt")
        self._leaked = [_touched(now.resident_mb)]

    def __call__(self, frame: Image) -> Sequence[Any]:
        faults, pixel = self._current(), int(frame[0, 0, 0])
        self._frames += 1
        if faults.leak_mb_per_frame:
            self._leaked.append(_touched(faults.leak_mb_per_frame))
        for _ in range(faults.leak_fds_per_frame):
            os.open(os.devnull, os.O_RDONLY)
        time.sleep(faults.delay_ms / 1000)
        busy_until_s = time.thread_time() + faults.work_ms / 1000
        while time.thread_time() < busy_until_s:
            pass
        if self._frames > faults.fail_after_frames and faults.fail_on_pixel in (None, pixel):
            if faults.fail == "crash":
                signal.raise_signal(signal.SIGSEGV)
            elif faults.fail == "hang":
                threading.Event().wait()
            elif faults.fail == "nan":
                return [(0, 0, 8, 8, float("nan"), 0)]
        return [(0, 0, 8, 8, 0.9, pixel)] if faults.echo_pixel else self._model(frame)

    def _current(self) -> Faults:
        if self._faults.control_file is not None:
            with suppress(FileNotFoundError):
                return replace(self._faults, **json.loads(Path(self._faults.control_file).read_bytes()))
        return self._faults


def _touched(megabytes: float) -> bytes:
    return b"\1" * round(megabytes * 1e6)


def load(path: Path | None, options: dict[str, Any]) -> FaultyDetector:
    if path is None:
        return FaultyDetector(lambda _: [], Faults(**options))
    model = load_detector(ModelSpec(path.stem, path, threads=1))
    return FaultyDetector(lambda frame: detect(model, frame).rows, Faults(**options))


def steer(control_file: Path, **values: Any) -> None:
    """Replace a simulated detector's or camera's controls, in one step."""
    draft = control_file.with_suffix(".draft")
    draft.write_text(json.dumps(values))
    draft.replace(control_file)
