"""How large each camera's ring is."""

import os
from collections.abc import Mapping

from edgeguard.config.schema import Config
from edgeguard.ipc.ring import Ring
from edgeguard.supervisor.frames.backlog import SPARE_SLOTS

# For a camera whose rate is not pinned. Slots that are never used take no memory.
_ASSUMED_FPS = 120


def make_rings(
    config: Config, running: Config | None = None, in_use: Mapping[str, Ring] = {}
) -> dict[str, Ring]:
    """A ring stays wherever it can, since a new one needs a new worker and a reopened camera."""
    # Two batches with the active worker, two with the one that is leaving, and a frame being written.
    busy = 4 * max(model.batch for model in config.models) + SPARE_SLOTS + 1
    rings = {}
    for name, camera in config.cameras.items():
        fps = camera.fps if camera.fps and not camera.triggered else _ASSUMED_FPS
        waiting, limit_bytes = fps * config.inference.max_frame_age_s, config.inference.ring_limit_bytes
        new = rings[name] = Ring.create(
            camera.width, camera.height, waiting=waiting, busy=busy, limit_bytes=limit_bytes
        )
        old = in_use.get(name)
        if old is None or running is None or (old.width, old.height) != (new.width, new.height):
            continue
        if old.slots >= new.slots or running.cameras[name] == camera:
            os.close(new.fd)
            rings[name] = old
    return rings


def close_rings(rings: Mapping[str, Ring], but: Mapping[str, Ring] = {}) -> None:
    for ring in set(rings.values()) - set(but.values()):
        os.close(ring.fd)
