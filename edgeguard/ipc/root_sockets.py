"""Where the service reaches the two things that need root. `edgeguard install` sets each up if asked."""

from pathlib import Path

# A connection restarts nvargus-daemon.
ARGUS_SOCKET = Path("/run/edgeguard-argus.sock")
# A connection gets the lines of a tegrastats that runs as root.
TEGRASTATS_SOCKET = Path("/run/edgeguard-tegrastats.sock")
