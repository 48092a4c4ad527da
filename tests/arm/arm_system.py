"""Debian's arm64 Python under QEMU's user emulation, made to look like a Jetson's to pip."""

import os
import shlex
import shutil
import sys

from support.waiting import need
from support.wheels import JETPACK_LIBRARIES, REPOSITORY, build_wheel, debootstrap, download_wheels, run

CACHE = REPOSITORY / ".cache/arm"
ROOT, VENV, WHEELS = CACHE / "root", CACHE / "venv", CACHE / "wheels"
PYTHON = "3.11"
KERNEL = "5.15.148-tegra"
# onnxruntime crashes on import if this file describes another processor than the one it runs on.
CORE = """processor\t: {number}
Features\t: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x4
CPU part\t: 0xd0b
CPU revision\t: 1

"""


def unpack_debian():
    debootstrap("bookworm", ROOT, "python3-venv,libstdc++6", "--arch=arm64", "--download-only")
    for package in (ROOT / "var/cache/apt/archives").glob("*.deb"):
        run(need("dpkg-deb"), "--extract", package, ROOT)
    # A script in Python's place lets children start too, with no change to this machine's binfmt_misc.
    emulator = [need("qemu-aarch64-static"), "-cpu", "cortex-a76", "-r", KERNEL, "-L", str(ROOT)]
    real = shlex.quote(str(ROOT / f"usr/bin/python{PYTHON}"))
    python = ROOT / "usr/bin/python3"
    python.unlink()
    python.write_text(f'#!/bin/sh\nexec {shlex.join(emulator)} -0 "$0" {real} "$@"\n')
    python.chmod(0o755)
    (ROOT / "proc").mkdir(exist_ok=True)
    (ROOT / "proc/cpuinfo").write_text("".join(CORE.format(number=n) for n in range(os.cpu_count())))


def add_opencv_to_the_system():
    """As JetPack's is, it is outside the virtual environment."""
    target = ["--target", ROOT / "usr/lib/python3/dist-packages", "--no-deps"]
    run(sys.executable, "-m", "pip", "install", "--quiet", *target, "--platform=manylinux2014_aarch64",
        "--no-index", *WHEELS.glob("opencv_python_headless-*.whl"))  # fmt: skip


def install(folder):
    """As docs/deploy.md does without a network. The CPU's onnxruntime stands for the GPU's."""
    wheel, is_whole = build_wheel(folder), CACHE / "is_whole"
    WHEELS.mkdir(parents=True, exist_ok=True)
    download_wheels(WHEELS, [wheel, *JETPACK_LIBRARIES], PYTHON, "aarch64")
    shutil.copy(wheel, WHEELS)
    if not is_whole.exists():
        unpack_debian()
        add_opencv_to_the_system()
        run(ROOT / "usr/bin/python3", "-m", "venv", "--clear", "--system-site-packages", VENV)
        is_whole.touch()
    pip = [VENV / "bin/pip", "--isolated", "--quiet"]
    run(*pip, "uninstall", "--yes", "edgeguard")
    run(*pip, "install", "--no-index", "--find-links", WHEELS, "edgeguard", "onnxruntime")
    return VENV
