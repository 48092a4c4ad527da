"""An ONNX model's files: the graph, and the side files that may hold its weights."""

import hashlib
import mmap
import os
import re
from pathlib import Path

# An external tensor's entry as protobuf writes it: the key "location", then the value's tag and length.
# Searching for it spares a device the `onnx` package.
LOCATION_ENTRY = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x1f])")


def side_files(path: Path) -> list[Path]:
    """The weight files that the model refers to, whether or not they exist."""
    if path.stat().st_size == 0:
        return []
    names = set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for entry in LOCATION_ENTRY.finditer(data):
            length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(entry[1]))
            names.add(os.fsdecode(data[entry.end() : entry.end() + length]))
    return [path.parent / name for name in sorted(names)]


def model_sha256(path: Path) -> str:
    """One hash over the graph and its side files."""
    digest = hashlib.sha256()
    for part in (path, *filter(Path.is_file, side_files(path))):
        with part.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()
