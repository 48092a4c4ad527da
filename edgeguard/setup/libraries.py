"""Which onnxruntime and OpenCV are installed. Each is imported in a child, since a wrong build can crash."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edgeguard.config.schema import Config
from edgeguard.errors import UserError
from edgeguard.setup.finding import Finding, fail, ok, warning

_IMPORT_WITHIN_S = 60.0
# From a Jetson's driver, and from a card's.
_GPU_SIGNS = ("/etc/nv_tegra_release", "/proc/driver/nvidia/version")
_GPU_BUILD = (
    "Uninstall the package onnxruntime, and install the onnxruntime-gpu wheel that is built for this "
    "device's JetPack or CUDA. Wheels for JetPack 6 need numpy below 2."
)
_SYSTEM_OPENCV = (
    "Uninstall opencv-python and opencv-python-headless, and make the venv with --system-site-packages, so "
    "that JetPack's or Debian's OpenCV is used."
)


def check_provider(config: Config | None) -> Iterator[Finding]:
    try:
        version, providers = _ask("onnxruntime")
    except UserError as error:
        needed = config is None or any(model.detector is None for model in config.models)
        yield (fail if needed else warning)(str(error), f"Install onnxruntime. With a GPU: {_GPU_BUILD}")
        return
    has = f"onnxruntime {version} has {', '.join(providers)}"
    wanted = config.inference.provider if config else "auto"
    if wanted not in ("auto", *providers):
        yield fail(f"inference.provider is {wanted}, but {has}.", _GPU_BUILD)
    elif wanted == "auto" and providers == ["cpu"] and any(Path(sign).exists() for sign in _GPU_SIGNS):
        yield warning(f"This device has an NVIDIA GPU, but {has} only.", _GPU_BUILD)
    else:
        yield ok(f"{has}.")


def check_opencv(config: Config | None) -> Iterator[Finding]:
    try:
        version, has_gstreamer = _ask("cv2")
    except UserError as error:
        yield fail(str(error), f"Install opencv-python-headless. On a Jetson: {_SYSTEM_OPENCV}")
        return
    cameras = config.cameras.items() if config else ()
    piped = [name for name, camera in cameras if camera.source.startswith("gst:")]
    if has_gstreamer:
        yield ok(f"OpenCV {version} has GStreamer.")
    elif piped:
        yield fail(f"OpenCV {version} has no GStreamer, which camera {piped[0]} needs.", _SYSTEM_OPENCV)
    else:
        yield ok(f"OpenCV {version} has no GStreamer, which only gst: sources need.")


def _ask(library: str) -> Any:
    try:
        child = subprocess.run(
            [sys.executable, "-m", __name__, library],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_IMPORT_WITHIN_S,
            env={"PYTHONSAFEPATH": "1", "ORT_DISABLE_TELEMETRY": "1", **os.environ},
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"Importing {library} did not end in {_IMPORT_WITHIN_S:.0f} s.") from None
    if child.returncode != 0:
        last_words = child.stderr.strip().rpartition("\n")[2] or f"it ended with status {child.returncode}"
        raise UserError(f"{library} cannot be imported: {last_words[:300]}")
    return json.loads(child.stdout.splitlines()[-1])


def _describe(library: str) -> object:
    if library == "cv2":
        import cv2

        return cv2.__version__, cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER)
    import onnxruntime

    from edgeguard.inference.providers import PROVIDERS

    available = onnxruntime.get_available_providers()
    return onnxruntime.__version__, [name for name, full in PROVIDERS.items() if full in available]


if __name__ == "__main__":
    print(json.dumps(_describe(sys.argv[1])))
