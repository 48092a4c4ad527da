"""A model's files: the graph, the side files that may hold its weights, and a plug-in's module.

These functions read whole files, so the supervisor calls them from a thread. They use no mmap, with which
a file that is overwritten meanwhile would end the process with SIGBUS.
"""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from typing import BinaryIO

from edgeguard.modelspec import Role

# An external tensor's entry as protobuf writes it: the key "location", then the value's tag and length.
# Searching for it spares a device the `onnx` package.
LOCATION_ENTRY = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x1f])")
_LONGEST_ENTRY_BYTES = 13 + 4095
# The search keeps other threads waiting, so it takes only a little at a time.
_BLOCK_BYTES = 256 * 1024
# These change only with a release of edgeguard, as its built-in layouts do.
_OUR_PACKAGES = ("edgeguard", "edgeguard_sim")


def side_files(path: Path) -> list[Path]:
    """The weight files that the model refers to, whether or not they exist."""
    if path.stat().st_size == 0:  # So is a pipe's, and opening one would wait for ever.
        return []
    with path.open("rb") as file:
        return [path.parent / name for name in sorted(set(_locations(file)))]


def _locations(file: BinaryIO) -> Iterator[str]:
    data, is_last = b"", False
    while not is_last:
        block = file.read(_BLOCK_BYTES)
        data, is_last, at = data + block, not block, 0
        # An entry that begins after this place may go on in the next block.
        whole_until = len(data) if is_last else len(data) - _LONGEST_ENTRY_BYTES
        while (entry := LOCATION_ENTRY.search(data, at)) and entry.start() < whole_until:
            at = entry.end() + sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(entry[1]))
            yield os.fsdecode(data[entry.end() : at])
        data = data[max(at, whole_until) :]


def companion_files(labels: object, detector: str | None) -> dict[Role, Path]:
    """The files besides its weights that decide a model's verdicts, from those two keys of its table."""
    files: dict[Role, object] = {"labels": labels, "module": detector and module_file(detector)}
    return {role: path for role, path in files.items() if isinstance(path, Path)}


def model_sha256(path: Path) -> str:
    """One hash over the graph and its side files."""
    digest = hashlib.sha256()
    for part in (path, *filter(os.path.isfile, side_files(path))):
        with part.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
    return digest.hexdigest()


def module_file(target: str) -> Path | None:
    """For `module:function`. It imports nothing, so no code of the user's runs in the supervisor."""
    top, *parts = target.partition(":")[0].split(".")
    if not top or top in (*_OUR_PACKAGES, "__main__"):
        return None
    spec = find_spec(top)
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return Path(spec.origin) if spec and spec.has_location and spec.origin else None


def import_from_copy(target: str, copy: Path) -> None:
    """From now on, importing the plug-in's module runs the copy's code."""
    sys.meta_path.insert(0, _CopyFinder(target.partition(":")[0], module_file(target) or copy, copy))


class _CopyFinder:
    def __init__(self, name: str, original: Path, copy: Path) -> None:
        self._name, self._original, self._copy = name, original, copy

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != self._name or (spec := spec_from_file_location(name, self._copy)) is None:
            return None
        # The module still finds the files that lie beside it.
        if self._copy.suffix == ".py":
            spec.origin = str(self._original)
        if spec.submodule_search_locations is not None:
            spec.submodule_search_locations = [str(self._original.parent)]
        return spec
