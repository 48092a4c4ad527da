"""Runs guest_v4l2.py under Debian's stock kernel, where the vivid driver is a real V4L2 camera."""

import pytest


@pytest.mark.timeout(2400)
def test_v4l2_against_vivid(guest):
    guest.run("modprobe vivid n_devs=1 node_types=0x1 num_inputs=1 input_types=0; udevadm settle")
    inner = "PYTHONPATH=/opt/tests /opt/edgeguard/bin/pytest --noconftest -v -s --tb short"
    print(guest.run(f"{inner} /opt/tests/vm/guest_v4l2.py", timeout_s=1200))
