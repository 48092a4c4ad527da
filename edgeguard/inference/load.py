"""Turn a model's settings into a detector."""

import importlib
import os
from contextlib import suppress
from dataclasses import replace

from edgeguard.errors import ModelError
from edgeguard.inference.detector import Detector
from edgeguard.inference.tiles import TiledDetector
from edgeguard.modelfile import import_from_copy
from edgeguard.modelspec import ModelSpec


def load_detector(spec: ModelSpec) -> Detector:
    """Load the model, or raise a `ModelError` that names the file, the cause and the setting."""
    copies = {role: each.copy for role, each in spec.companions.items() if each.copy is not None}
    if spec.detector is not None and "module" in copies:
        import_from_copy(spec.detector, copies["module"])
    model = _load_model(replace(spec, labels=copies.get("labels", spec.labels)))
    return model if spec.tile is None else TiledDetector(model, spec, spec.tile)


def import_runtime() -> None:
    """Do the slow imports ahead of time. If one fails, loading the model says so."""
    _turn_telemetry_off()
    with suppress(ImportError):
        importlib.import_module("edgeguard.inference.onnx_detector")


def _turn_telemetry_off() -> None:
    # onnxruntime's recent builds send usage events to Microsoft unless this is set before they are imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def _load_model(spec: ModelSpec) -> Detector:
    _turn_telemetry_off()
    # Imported here so that a plug-in's worker never pays for onnxruntime and OpenCV.
    if spec.detector is not None:
        from edgeguard.inference.plugin import PluginDetector

        return PluginDetector(spec, spec.detector)
    if spec.path is None:
        raise ModelError(f"model {spec.name} needs a `path` to an ONNX file or a `detector` plug-in")
    try:
        from edgeguard.inference.onnx_detector import load_onnx
    except ImportError as error:
        message = f"{spec.path}: onnxruntime and OpenCV are needed, and one will not load: {error}"
        raise ModelError(message, "provider") from error
    return load_onnx(spec, spec.path)
