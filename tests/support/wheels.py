"""This checkout and its dependencies as wheels, for another machine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.waiting import need

REPOSITORY = Path(__file__).parents[2]
# The numpy and OpenCV of JetPack 6.
JETPACK_LIBRARIES = ["numpy<2", "opencv-python-headless==4.8.*"]


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def copy_sources(folder):
    """Builds use a copy, since setuptools leaves its own files among the sources."""
    for name in ("edgeguard", "models", "simulators"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, folder)
    return folder


def build_wheel(folder):
    source = copy_sources(folder / "source")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("edgeguard-*.whl"))


def download_wheels(folder, requirements, python, processor):
    """For a machine with this Python and processor, and glibc 2.31 or later."""
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 32))]
    target = [f"--platform={tag}_{processor}" for tag in tags] + [f"--python-version={python}"]
    pip = [sys.executable, "-m", "pip"]
    # sdnotify is published only as source.
    if not any(folder.glob("sdnotify-*.whl")):
        run(*pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, "sdnotify")
    options = ["--quiet", "--only-binary=:all:", "--find-links", folder, "--dest", folder]
    run(*pip, "download", *options, *target, *requirements)


def debootstrap(release, root, packages, *options):
    if os.geteuid() != 0:
        pytest.skip("debootstrap needs root")
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)
    run(need("debootstrap"), "--variant=minbase", f"--include={packages}", *options, release, root)
