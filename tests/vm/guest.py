"""A Debian guest under QEMU's software emulation, with systemd as PID 1, a disk, and no network."""

import json
import select
import shlex
import subprocess

from support.waiting import need

WAIT_S = 300  # emulation is slow


class Guest:
    def __init__(self, image, folder):
        self._image, self._disk, self._console = image, folder / "disk", folder / "console"
        subprocess.run(["cp", "--sparse=always", image / "disk", self._disk], check=True)
        self._qemu = None

    def power_on(self):
        command = [need("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "1200"]
        command += ["-nodefaults", "-display", "none", "-no-reboot"]
        command += ["-kernel", self._image / "vmlinuz", "-initrd", self._image / "initrd.img"]
        command += ["-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off"]
        command += ["-drive", f"file={self._disk},format=raw,if=virtio"]
        command += ["-serial", f"file:{self._console}", "-serial", "stdio"]
        self._qemu = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._answer("boot", WAIT_S) == "up"

    def cut_power(self):
        """Whatever the guest's kernel has not yet written to the disk is lost."""
        if self._qemu is not None:
            self._qemu.kill()
            self._qemu.communicate()
            self._qemu = None

    def attempt(self, script, timeout_s=WAIT_S):
        assert self._qemu is not None, "the guest was turned off, because an earlier command got no answer"
        self._qemu.stdin.write(f"{json.dumps(script)}\n".encode())
        self._qemu.stdin.flush()
        return subprocess.CompletedProcess(script, *self._answer(script, timeout_s))

    def run(self, script, timeout_s=WAIT_S):
        ended = self.attempt(script, timeout_s)
        assert ended.returncode == 0, f"{script}\n{ended.stdout}{ended.stderr}"
        return ended.stdout.strip()

    def write(self, path, text):
        self.run(f"printf %s {shlex.quote(text)} | install -D -m 644 /dev/stdin {shlex.quote(str(path))}")

    def _answer(self, what, timeout_s):
        has_come = select.select([self._qemu.stdout], [], [], timeout_s)[0]
        line = self._qemu.stdout.readline() if has_come else b""
        if not line:
            self.cut_power()  # A late answer would be taken for the next command's.
        assert line, f"no answer to: {what}\n{self._console.read_text(errors='replace')[-4000:]}"
        return json.loads(line)
