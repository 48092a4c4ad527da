"""The built-in detector: an ONNX file in one of the known layouts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

from edgeguard.errors import ModelError, RuntimeFailure, runtime_message
from edgeguard.inference.binding import BoundRun, SingleRun
from edgeguard.inference.boxes import Array
from edgeguard.inference.detector import LANES
from edgeguard.inference.graph import read_graph
from edgeguard.inference.inputs import MASK_INPUT, Inputs, fixed, plan_inputs
from edgeguard.inference.labels import Labels, configured_labels, metadata_labels
from edgeguard.inference.layouts.anomalib import Anomalib
from edgeguard.inference.layouts.base import Signature
from edgeguard.inference.layouts.classify import Classify
from edgeguard.inference.layouts.recognise import choose_layout, default_size, refuse_other_tasks
from edgeguard.inference.preprocess import Canvas, Placement, place
from edgeguard.inference.providers import Opened, gpu_library_versions, on_best_provider
from edgeguard.inference.recipes import settle_recipe
from edgeguard.inference.soundness import (
    check_batch,
    check_built_in_threshold,
    check_edges,
    check_exported_batch,
    check_scores,
    may_crop,
)
from edgeguard.modelspec import Found, ModelInfo, ModelSpec
from edgeguard.pixels import Picture

# More tiles at once gain little on a small GPU, and each costs memory.
_TILES_AT_ONCE = 4


def load_onnx(spec: ModelSpec, path: Path) -> "OnnxDetector":
    # A resize is too short to gain from a thread pool, which would compete with the network's.
    cv2.setNumThreads(1)
    with _naming(path):
        labels = configured_labels(spec.labels)
        return on_best_provider(spec, path, lambda opened: _build(spec, path, opened, labels))


def _build(spec: ModelSpec, path: Path, opened: Opened, labels: Labels | None) -> "OnnxDetector":
    """Tiles run several at a time where the file allows it, even if the config asks for no batch."""
    if spec.tile is not None and spec.batch == 1:
        in_file = [fixed(node.shape[0]) for node in opened.session.get_inputs() if len(node.shape) == 4]
        # An NMS inside may serve only a batch's first picture, and a blank picture cannot show that.
        batch = (*in_file, 1)[0] or (1 if read_graph(path).has("NonMaxSuppression") else _TILES_AT_ONCE)
        with suppress(ModelError):  # A fault that is not the batch's shows again below.
            return OnnxDetector(replace(spec, batch=batch), path, opened, labels)
    return OnnxDetector(spec, path, opened, labels)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{path}: {error}", error.key) from error
    except (OSError, MemoryError) as error:
        raise ModelError(f"{path}: {type(error).__name__}: {error}") from error


class OnnxDetector:
    def __init__(self, spec: ModelSpec, path: Path, opened: Opened, labels: Labels | None) -> None:
        session = opened.session
        metadata = session.get_modelmeta().custom_metadata_map
        refuse_other_tasks(metadata)
        if labels is None and (named := metadata_labels(metadata)):
            labels = Labels(named)
        declared, graph = {node.name: node.shape for node in session.get_outputs()}, read_graph(path)
        if not graph.makers:  # As in onnxruntime's own format.
            raise ModelError("its graph cannot be read, and so cannot be checked; export it as ONNX")
        inputs = plan_inputs(session.get_inputs(), metadata, spec, default_size(declared, graph))
        check_exported_batch(metadata, spec)
        feeds = [inputs.allocate() for _ in range(LANES)]
        trial = _trial_run(session, feeds[0], inputs, spec)
        given = (spec, inputs.image, frozenset(inputs.tensors), trial, inputs.size, metadata, labels, graph)
        signature = Signature(*given, inputs.batch, inputs.takes_bytes, inputs.is_size_guessed)
        layout = choose_layout(signature)
        layout.recipe = settle_recipe(layout, signature)
        notes = check_scores(layout, graph)
        check_built_in_threshold(signature)
        if isinstance(layout, Anomalib) and may_crop(graph, inputs.image):
            check_edges(lambda: session.run(None, feeds[0]), inputs.pictures(feeds[0]), inputs.channels_last)
        used = {
            name: trial[name] if layout.has_batch_axis else trial[name][None] for name in layout.output_names
        }
        if layout.has_batch_axis and not inputs.has_batch_axis:
            raise ModelError(f"read as {layout.name}, its input needs a batch axis; export it with one")
        if any(len(output) != inputs.batch for output in used.values()):
            raise ModelError(f"it does not give one answer for each of {inputs.batch} pictures", "batch")
        preallocate = layout.has_batch_axis and (
            layout.fixed_rows or all(fixed(side) for name in used for side in declared[name][1:])
        )

        self._path, self._layout = path, layout
        self._canvases = [
            Canvas(inputs.pictures(feed), feed.get(MASK_INPUT), layout.recipe, inputs.channels_last)
            for feed in feeds
        ]
        self._runs: list[BoundRun | SingleRun] = [
            BoundRun(session, feed, used, preallocate)
            if layout.has_batch_axis
            else SingleRun(session, feed, list(used))
            for feed in feeds
        ]
        self._placements: list[list[Placement]] = [[] for _ in range(LANES)]
        # At each new batch size, TensorRT would build an engine, and CUDA would plan its convolutions again.
        self._padded_batch = None if inputs.dynamic_batch and opened.provider == "cpu" else inputs.batch
        # numpy reduces float16 one element at a time, so it is widened first.
        self._widened = [np.empty(a.shape[1:], np.float32) if preallocate else None for a in used.values()]
        layout.find(self._one_frame(list(used.values()), 0), place(inputs.size, inputs.size, "stretched"))
        self.info = ModelInfo(
            labels=layout.labels,
            provider=opened.provider,
            layout=layout.name,
            input_size=inputs.size,
            batch=spec.batch,
            versions={
                "onnxruntime": onnxruntime.__version__,
                "opencv": cv2.__version__,
                **gpu_library_versions(),
            },
            notes=notes,
            good_labels=spec.good_labels if isinstance(layout, Classify) else None,
        )
        if spec.batch > 1:
            check_batch(self)

    def prepare(self, lane: int, frames: Sequence[Picture]) -> None:
        self._placements[lane] = [
            self._canvases[lane].paint(slot, frame) for slot, frame in enumerate(frames)
        ]

    def infer(self, lane: int) -> list[Array]:
        try:
            return self._runs[lane].run(self._padded_batch or len(self._placements[lane]))
        except Exception as error:  # onnxruntime's exceptions share no narrower base.
            raise ModelError(f"{self._path}: inference failed: {runtime_message(error)}") from error

    def decode(self, lane: int, outputs: list[Array]) -> list[Found]:
        with _naming(self._path):
            return [
                self._layout.find(self._one_frame(outputs, slot), placement)
                for slot, placement in enumerate(self._placements[lane])
            ]

    def _one_frame(self, outputs: list[Array], slot: int) -> list[Array]:
        arrays = []
        for output, widened in zip(outputs, self._widened, strict=True):
            if output.dtype != np.float16:
                arrays.append(output[slot])
            elif widened is None:
                arrays.append(output[slot].astype(np.float32))
            else:
                np.copyto(widened, output[slot])
                arrays.append(widened)
        return arrays


def _trial_run(session: Any, feed: Mapping[str, Array], inputs: Inputs, spec: ModelSpec) -> dict[str, Array]:
    """One run on a blank picture: it proves the provider and the size, and shows the outputs' true shapes."""
    feed[inputs.image][:] = 128 if inputs.takes_bytes else 0.5
    try:
        outputs = session.run(None, dict(feed))
    except Exception as error:  # onnxruntime's exceptions share no narrower base.
        key = "input_size" if inputs.dynamic_size else "path"
        if spec.batch > 1 and inputs.dynamic_batch and spec.input_size is None:
            key = "batch"
        hint = " (many models need sides that are multiples of 32)" if key == "input_size" else ""
        raise RuntimeFailure(
            f"it does not run at {inputs.size[0]}x{inputs.size[1]} with a batch of {inputs.batch}{hint}: "
            f"{runtime_message(error)}",
            key,
        ) from error
    named = zip(session.get_outputs(), outputs, strict=True)
    return {node.name: output for node, output in named if isinstance(output, np.ndarray)}
