"""Builds the guest's disk: a minimal Debian, with this checkout installed offline from a folder of wheels."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.waiting import need

REPOSITORY = Path(__file__).parents[2]
PACKAGES = "systemd-sysv,udev,dbus,kmod,procps,sudo,linux-image-amd64,v4l-utils,python3-venv"
# The numpy and OpenCV of JetPack 6.
REQUIREMENTS = ["numpy<2", "opencv-python-headless==4.8.*", "py-spy", "pytest"]
PIP = ["/opt/edgeguard/bin/pip", "install", "--quiet", "--no-index", "--find-links", "/wheels"]
AGENT_UNIT = """[Service]
ExecStart=/usr/bin/python3 /opt/tests/vm/guest_agent.py
OOMScoreAdjust=-1000
# Or a command that is killed for memory takes the agent with it.
OOMPolicy=continue
"""


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def in_root(root, *command):
    run(need("chroot"), root, "env", "-i", "PATH=/usr/sbin:/usr/bin", *command)


def build_wheel(folder):
    """From a copy, since setuptools leaves its own files among the sources."""
    source = folder / "source"
    for name in ("edgeguard", "models", "simulators"):
        shutil.copytree(REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, source)
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("edgeguard-*.whl"))


def base_system(wheel):
    """Debian and edgeguard's dependencies. That takes minutes, so it is kept in .cache."""
    root = REPOSITORY / ".cache/vm" / hashlib.sha256(f"{PACKAGES}{REQUIREMENTS}".encode()).hexdigest()[:12]
    if not (root / "etc/debian_is_whole").exists():
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        run(need("debootstrap"), "--variant=minbase", f"--include={PACKAGES}", "bookworm", root)
        in_root(root, "apt-get", "clean")
        in_root(root, "python3", "-m", "venv", "/opt/edgeguard")
        (root / "etc/debian_is_whole").touch()
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", root / "wheels"]
    run(*download, "--python-version", "3.11", "--only-binary", ":all:", wheel, *REQUIREMENTS)
    return root


def build_image(folder):
    """Leaves `disk`, `vmlinuz` and `initrd.img` in the folder."""
    if os.geteuid() != 0:
        pytest.skip("debootstrap needs root")
    wheel = build_wheel(folder)
    root = base_system(wheel)
    shutil.copy(wheel, root / "wheels")
    in_root(root, *PIP, f"/wheels/{wheel.name}", *REQUIREMENTS)
    in_root(root, *PIP, "--force-reinstall", "--no-deps", f"/wheels/{wheel.name}")
    shutil.rmtree(root / "opt/tests", ignore_errors=True)
    for name in ("support", "vm"):
        shutil.copytree(REPOSITORY / "tests" / name, root / "opt/tests" / name)
    (root / "etc/hostname").write_text("guest\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost guest\n")
    (root / "etc/systemd/system/agent.service").write_text(AGENT_UNIT)
    in_root(root, "systemctl", "--quiet", "add-wants", "multi-user.target", "agent.service")
    run(need("mkfs.ext4"), "-q", "-d", root, folder / "disk", "4G")
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(root / name, folder)
