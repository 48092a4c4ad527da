"""Two network namespaces of the test's own, a device's and a broker's, and a cable that nftables can cut."""

import os
import subprocess

import pytest

from support.waiting import need


class Cable:
    BROKER_ADDRESS = "192.0.2.1"

    def __init__(self):
        if os.geteuid() != 0:
            pytest.skip("needs root, for network namespaces")
        self._ip, self._nft = need("ip"), need("nft")
        self._names = ours, theirs = [f"edgeguard-{side}-{os.getpid()}" for side in ("device", "broker")]
        self.inside, self.beyond = ([self._ip, "netns", "exec", name] for name in self._names)
        for name in self._names:
            self._run(self._ip, "netns", "add", name)
        self._run(
            self._ip, "-n", ours, "link", "add", "cable", "type", "veth", "peer", "cable", "netns", theirs
        )
        for name, address in ((ours, "192.0.2.2"), (theirs, self.BROKER_ADDRESS)):
            self._run(self._ip, "-n", name, "address", "add", f"{address}/30", "dev", "cable")
            self._run(self._ip, "-n", name, "link", "set", "cable", "up")
            self._run(self._ip, "-n", name, "link", "set", "lo", "up")

    def cut(self):
        chains = " ".join(
            f"chain {hook} {{ type filter hook {hook} priority 0; {side}ifname cable drop; }};"
            for hook, side in (("input", "i"), ("output", "o"))
        )
        self._run(*self.inside, self._nft, f"table ip cut {{ {chains} }}")

    def mend(self):
        self._run(*self.inside, self._nft, "delete table ip cut")

    def close(self):
        for name in self._names:
            self._run(self._ip, "netns", "delete", name)

    def _run(self, *command):
        subprocess.run(command, check=True)
