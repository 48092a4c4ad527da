"""A detector plug-in that starts children of its own, as a vendor's library may."""

import os
import subprocess
import time

from edgeguard_sim import detectors


def load(path, options):
    if os.fork() == 0:
        time.sleep(600)
        os._exit(0)
    subprocess.Popen(["sleep", "600"])
    return detectors.load(path, options)
