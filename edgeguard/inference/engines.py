"""TensorRT's caches on disk: a folder for each engine, and one timing cache that all builds share."""

import fcntl
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from edgeguard.errors import RuntimeFailure
from edgeguard.modelfile import model_sha256
from edgeguard.modelspec import ModelSpec

T = TypeVar("T")

# The limit is on size, not age: a product that runs once a year must not wait for a build at its changeover.
_KEPT_BYTES = 2 * 10**9
_ALWAYS_KEPT = 8
# Another onnxruntime's engines serve only to go back after an upgrade.
_OTHER_RUNTIME_KEPT_S = 30 * 86_400
RUNTIME = "-onnxruntime-"


class EngineCache:
    def __init__(self, root: Path, spec: ModelSpec, path: Path, runtime_version: str) -> None:
        self._root, self._ending = root, f"{RUNTIME}{runtime_version}"
        self._folder = root / f"{_engine_name(spec, path)}{self._ending}"
        self._timings = root / f"timings{self._ending}"

    @property
    def provider_options(self) -> dict[str, str]:
        return {
            "trt_engine_cache_enable": "True",
            "trt_engine_cache_path": str(self._folder),
            "trt_timing_cache_enable": "True",
            "trt_timing_cache_path": str(self._timings),
        }

    def load(self, attempt: Callable[[], T]) -> T:
        """onnxruntime writes its caches in place, so a power cut leaves one that fails every later load."""
        for folder in (self._folder, self._timings):
            folder.mkdir(parents=True, exist_ok=True)
        # Another process may be writing this engine. To wait for it is faster than to build it too.
        with _locked(self._folder):
            loaded = self._with_a_sound_engine(lambda: self._with_sound_timings(attempt))
        prune(self._folder)
        return loaded

    def _with_a_sound_engine(self, attempt: Callable[[], T]) -> T:
        if not any(self._folder.iterdir()):
            return attempt()
        try:
            return attempt()
        except RuntimeFailure as error:
            print(f"The stored TensorRT engine did not load, and is built again: {error}", file=sys.stderr)
        # A GPU that is not ready fails too. So the old engine is deleted only when a new one has loaded.
        aside = self._root / f"aside-{self._folder.name}"
        _move_files(self._folder, aside)
        try:
            return attempt()
        except RuntimeFailure:
            _move_files(aside, self._folder)
            raise
        finally:
            shutil.rmtree(aside, ignore_errors=True)

    def _with_sound_timings(self, attempt: Callable[[], T]) -> T:
        try:
            return attempt()
        except RuntimeFailure as error:
            if "could not create timing cache" not in str(error):
                raise
        _empty(self._timings)
        return attempt()


def prune(in_use: Path) -> None:
    """Those that were loaded longest ago go first."""
    ending = RUNTIME + in_use.name.rpartition(RUNTIME)[2]
    with suppress(OSError):  # The model is loaded, and tidying is no reason to lose it.
        os.utime(in_use)
        folders = [each for each in in_use.parent.glob(f"*{RUNTIME}*") if each.name != f"timings{ending}"]
        folders.sort(key=lambda each: (each == in_use, each.stat().st_mtime), reverse=True)
        total_bytes = 0
        for place, folder in enumerate(folders):
            total_bytes += sum(file.stat().st_size for file in folder.glob("*"))
            unused_s = time.time() - folder.stat().st_mtime
            is_outdated = not folder.name.endswith(ending) and unused_s > _OTHER_RUNTIME_KEPT_S
            if is_outdated or (place >= _ALWAYS_KEPT and total_bytes > _KEPT_BYTES):
                with suppress(OSError), _locked(folder, fcntl.LOCK_NB):
                    shutil.rmtree(folder)


def _engine_name(spec: ModelSpec, path: Path) -> str:
    """onnxruntime's own key leaves out the weights and the input's shape."""
    size = "{}x{}".format(*spec.input_size) if spec.input_size else "default"
    # With no batch asked for, tiles get one that depends only on the file.
    batch = "tiles" if spec.tile is not None and spec.batch == 1 else f"batch{spec.batch}"
    return f"{model_sha256(path)[:16]}-{size}-{batch}-{spec.precision}"


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)


def _empty(folder: Path) -> None:
    for file in folder.iterdir():
        file.unlink(missing_ok=True)


def _move_files(source: Path, target: Path) -> None:
    """The folders themselves stay, since the lock is on one of them."""
    target.mkdir(exist_ok=True)
    _empty(target)
    for file in source.iterdir():
        file.rename(target / file.name)
