"""The versions of the NVIDIA libraries that this process has really loaded."""

import re
from pathlib import Path

_NAMES = {"cudart": "cuda", "cudnn": "cudnn", "nvinfer": "tensorrt"}
# The kernel lists a library under its real name, which holds the whole version.
_MAPPED = re.compile(rb"/lib(cudart|cudnn|nvinfer)\.so\.(\d[\d.]*)")


def gpu_library_versions(maps: Path = Path("/proc/self/maps")) -> dict[str, str]:
    return {_NAMES[name.decode()]: version.decode() for name, version in _MAPPED.findall(maps.read_bytes())}
