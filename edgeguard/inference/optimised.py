"""Keeps the graph that onnxruntime has optimised for this processor, which loads several times faster."""

import hashlib
import os
import platform
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from edgeguard.errors import RuntimeFailure
from edgeguard.inference.engines import RUNTIME, prune
from edgeguard.modelfile import side_files

# A smaller model loads at once anyway, and a larger one would crowd the disk.
_SIZES_BYTES = range(10**6, 256 * 10**6)
# Records and pictures need the disk more.
_LEFT_FREE_BYTES = 10**9


def optimised_graph(root: Path, path: Path, runtime: str, write: Callable[[Path], object]) -> Path | None:
    """None if there is none, and none can be kept. `write` optimises the model into a file."""
    with suppress(OSError, RuntimeFailure):
        # A command must not make the state folder, nor leave files there that the service cannot replace.
        is_ours = root.parent.stat().st_uid == os.geteuid()
        if is_ours and path.stat().st_size in _SIZES_BYTES:
            sha256 = _sha256(path)
            folder = root / f"{sha256[:32]}-{_processor()}{RUNTIME}{runtime}"
            # The hash leaves out weights in side files, so such a model is never stored.
            if (found := _sound_file_in(folder)) is None and not side_files(path):
                found = _store(folder, write, lambda: _sha256(path) == sha256)
            prune(folder)
            return found
    return None


def _sound_file_in(folder: Path) -> Path | None:
    """Its name is its hash, since a changed weight would load without complaint."""
    for file in folder.glob("*.onnx"):
        if _sha256(file) == file.stem:
            return file
        file.unlink(missing_ok=True)
    return None


def _store(folder: Path, write: Callable[[Path], object], is_unchanged: Callable[[], bool]) -> Path | None:
    if shutil.disk_usage(folder.parents[1]).free < _LEFT_FREE_BYTES:
        return None
    folder.mkdir(parents=True, exist_ok=True)
    # A worker that was killed may have left one. One that still writes then does without.
    for stale in folder.glob("*.draft"):
        stale.unlink(missing_ok=True)
    draft = folder / f"{os.getpid()}.draft"
    try:
        write(draft)
        return draft.replace(folder / f"{_sha256(draft)}.onnx") if is_unchanged() else None
    finally:
        draft.unlink(missing_ok=True)


def _sha256(path: Path) -> str:
    """Of the one file. To search it for side files too would slow every restart."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**18):
            digest.update(block)
    return digest.hexdigest()


def _processor() -> str:
    """The graph's layout depends on the processor's instructions, and a state folder may be moved."""
    features = re.findall(r"(?m)^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text())
    return hashlib.sha256(f"{platform.machine()}{features[:1]}".encode()).hexdigest()[:8]
