"""A user's own detector, `module:load`, whose answers are checked before anyone relies on them."""

import copy
import importlib
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeguard.errors import ModelError
from edgeguard.inference.boxes import Candidates, best_first, lowest_score
from edgeguard.inference.detector import LANES, Image
from edgeguard.inference.labels import configured_labels
from edgeguard.modelspec import Found, ModelInfo, ModelSpec

MAX_ROWS = 100_000
MAX_CLASS_ID = 2**31 - 1
ROW_FORM = "rows of six numbers (x1, y1, x2, y2, score, class_id)"


class PluginDetector:
    def __init__(self, spec: ModelSpec, target: str) -> None:
        self._spec = spec
        self._target = target
        if spec.input_size is not None:
            raise self._fault("gets whole frames, so `input_size` has no effect; use `options`", "input_size")
        self.info = ModelInfo(labels=configured_labels(spec.labels), provider="plugin", batch=spec.batch)
        self._detect = self._load()
        self._buffers = [[np.empty(0, np.uint8) for _ in range(spec.batch)] for _ in range(LANES)]
        self._frames: list[list[Image]] = [[] for _ in range(LANES)]

    def prepare(self, lane: int, frames: Sequence[Image]) -> None:
        buffers = self._buffers[lane]
        copies = []
        for slot, frame in enumerate(frames):
            if buffers[slot].size < frame.size:
                buffers[slot] = np.empty(frame.size, np.uint8)
            own = buffers[slot][: frame.size].reshape(frame.shape)
            np.copyto(own, frame)
            copies.append(own)
        self._frames[lane] = copies

    def infer(self, lane: int) -> list[NDArray[np.float64]]:
        return [self._table(self._call(frame)) for frame in self._frames[lane]]

    def decode(self, lane: int, outputs: list[NDArray[np.float64]]) -> list[Found]:
        found = []
        for table, frame in zip(outputs, self._frames[lane], strict=True):
            if len(table) == 0:
                found.append(Found([]))
                continue
            self._check(table)
            table = table[table[:, 4] >= lowest_score(self._spec.score_threshold)]
            candidates = Candidates(table[:, :4], table[:, 4], table[:, 5].astype(np.intp))
            found.append(best_first(candidates, (frame.shape[1], frame.shape[0]), self._spec.max_detections))
        return found

    def _fault(self, cause: str, key: str = "detector") -> ModelError:
        return ModelError(f"the plug-in {self._target} {cause}", key)

    def _load(self) -> Callable[[Image], Any]:
        module_name, _, function_name = self._target.partition(":")
        if not module_name or not function_name:
            raise self._fault('should be written as "module:function"')
        path = self._spec.path
        if path is not None and not path.exists():
            raise self._fault(f"is given {path}, which does not exist", "path")
        try:
            module = importlib.import_module(module_name)
        except (Exception, SystemExit) as error:
            raise self._fault(f"cannot be imported: {_describe(error)}") from error
        load = getattr(module, function_name, None)
        if not callable(load):
            raise self._fault(f"is not there: {module_name} has no function {function_name}")
        try:
            detect: Callable[[Image], Any] = load(path, copy.deepcopy(dict(self._spec.options)))
        except (Exception, SystemExit) as error:
            raise self._fault(f"failed to load: {_describe(error)}") from error
        if not callable(detect):
            raise self._fault(f"should return a function that takes a frame, not {reprlib.repr(detect)}")
        return detect

    def _call(self, frame: Image) -> Any:
        try:
            answer = self._detect(frame)
            if isinstance(answer, Iterable) and not isinstance(answer, np.ndarray | str | bytes | Mapping):
                return list(islice(answer, MAX_ROWS + 1))
        except (Exception, SystemExit) as error:
            raise self._fault(f"failed on a frame: {_describe(error)}") from error
        return answer

    def _table(self, answer: Any) -> NDArray[np.float64]:
        """A copy of the rows, since the plug-in may reuse its array for the next frame."""
        try:
            table = np.asarray(answer)
        except Exception:  # Ragged rows, or whatever a foreign tensor type raises.
            table = np.asarray(None)
        if table.ndim and len(table) > MAX_ROWS:
            raise self._fault(f"returned more than {MAX_ROWS} rows for one frame")
        if table.ndim and len(table) == 0:
            return np.empty((0, 6))
        if table.ndim != 2 or table.shape[1] != 6 or table.dtype.kind not in "fiu":
            raise self._fault(f"should return {ROW_FORM}, not {reprlib.repr(answer)}")
        return table.astype(np.float64)

    def _check(self, table: NDArray[np.float64]) -> None:
        def refuse(bad: Any, cause: str, key: str = "detector") -> None:
            if bad.any():
                raise self._fault(f"returned {cause}: {table[bad.argmax()].tolist()}", key)

        refuse(~np.isfinite(table).all(axis=1), "NaN or infinity")
        x1, y1, x2, y2, score, class_id = table.T
        refuse((score < 0) | (score > 1), "a score outside 0 to 1")
        refuse((x2 < x1) | (y2 < y1), "a box whose second corner is left of or above its first")
        whole = (class_id >= 0) & (class_id <= MAX_CLASS_ID) & (class_id == np.floor(class_id))
        refuse(~whole, "a class id that is not a whole number from 0 up")
        if labels := self.info.labels:
            refuse(class_id >= len(labels), f"a class id beyond its {len(labels)} labels", "labels")


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error)[:500]}"
