"""Runs guest_v4l2.py under Debian's stock kernel in QEMU, where the vivid driver is a real V4L2 camera.

The guest has no disk and no network. It sees this machine's programs and this checkout, read-only.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.waiting import need

REPOSITORY = Path(__file__).parents[2]
INIT = """#!/busybox sh
for module in {modules}; do /busybox insmod /$module; done
/busybox insmod /vivid.ko n_devs=1 node_types=0x1 num_inputs=1 input_types=0
/busybox mkdir -p /dev /proc /sys /tmp
/busybox mount -t devtmpfs none /dev; /busybox mount -t proc none /proc; /busybox mount -t sysfs none /sys
{mounts}
for folder in bin lib lib64; do /busybox ln -s usr/$folder /$folder; done
cd "{repository}/tests"
export PATH=/usr/bin PYTHONPATH=$PWD PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
"{python}" -m pytest -c /dev/null --rootdir . --noconftest -p no:cacheprovider --color no -v --tb short \\
    vm/guest_v4l2.py
echo "guest exit status $?"
/busybox poweroff -f
"""


def module_files(kernel_version, *names):
    command = [need("modprobe"), "--set-version", kernel_version, "--show-depends", "--all", *names]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return [
        Path(path) for path in dict.fromkeys(line.split()[1] for line in lines if line.startswith("insmod"))
    ]


def make_initramfs(folder, kernel_version, shares):
    modules = module_files(kernel_version, "virtio_pci", "9pnet_virtio", "9p", "vivid")
    for path in [*modules, need("busybox")]:
        shutil.copy(path, folder)
    options = "ro,trans=virtio,cache=loose,msize=512000"
    mounts = "\n".join(
        f'/busybox mkdir -p "{path}"; /busybox mount -t 9p -o {options} share{number} "{path}"'
        for number, path in enumerate(shares)
    )
    names = " ".join(path.name for path in modules if path.name != "vivid.ko")
    script = INIT.format(modules=names, mounts=mounts, repository=REPOSITORY, python=sys.executable)
    (folder / "init").write_text(script)
    (folder / "init").chmod(0o755)
    listing = "\n".join(path.name for path in folder.iterdir()).encode()
    packed = subprocess.run(
        [need("cpio"), "-oH", "newc"], input=listing, cwd=folder, capture_output=True, check=True
    )
    (folder / "initramfs").write_bytes(packed.stdout)
    return folder / "initramfs"


@pytest.mark.timeout(1300)
def test_v4l2_against_vivid(tmp_path):
    need("v4l2-ctl")
    kernel = max(Path("/boot").glob("vmlinuz-*[0-9]-amd64"), default=None)
    if kernel is None:
        pytest.skip("needs Debian's linux-image-amd64")
    wanted = {Path(each) for each in ("/usr", "/etc", sys.base_prefix, sys.prefix, REPOSITORY)}
    shares = sorted(path for path in wanted if wanted.isdisjoint(path.parents))
    initramfs = make_initramfs(tmp_path, kernel.name.removeprefix("vmlinuz-"), shares)
    command = [need("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "Nehalem", "-m", "1500", "-nic", "none"]
    command += ["-nographic", "-no-reboot", "-kernel", kernel, "-initrd", initramfs]
    command += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off"]
    for number, path in enumerate(shares):
        share = f"local,path={path},mount_tag=share{number},security_model=none,readonly=on,multidevs=remap"
        command += ["-virtfs", share]
    with (tmp_path / "console").open("wb") as console:
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=console, timeout=1200, check=True)
    said = (tmp_path / "console").read_text(errors="replace")
    print(said)
    assert "guest exit status 0" in said
