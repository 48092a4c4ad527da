"""Finds out all that goes into a lock file."""

import asyncio
from collections.abc import Mapping
from typing import Any

from edgeguard.capture.probe import probe
from edgeguard.errors import UserError
from edgeguard.pinning.lock import Lock, LockedModel, device_runtime
from edgeguard.pinning.revision import Revision
from edgeguard.supervisor.revisions.preflight import check
from edgeguard.telemetry.sampler import Sampler

CAMERA_WITHIN_S = 20.0
_READINGS_WITHIN_S = 3.0


def make_lock(revision: Revision, known_cameras: Mapping[str, dict[str, Any]]) -> tuple[Lock, list[str]]:
    """Also gives notes for the engineer. A camera that is not among those known is opened."""
    config, notes, cameras = revision.config, list[str](), {}
    sampler = Sampler(config.telemetry.source)
    sampler.start()
    try:
        findings = asyncio.run(check(revision, to_pin=True))
        sampler.wait_for_sources(_READINGS_WITHIN_S)
        runtime = device_runtime(sampler.latest())
    finally:
        sampler.stop()
    if findings.problems:
        raise UserError("\n".join(findings.problems))
    for name, camera in config.cameras.items():
        seen = cameras[name] = known_cameras.get(name) or probe(camera.request(name), CAMERA_WITHIN_S)
        if (seen["width"], seen["height"]) != (camera.width, camera.height):
            cause = f"the camera sends {seen['width']}×{seen['height']}, not {camera.width}×{camera.height}"
            raise UserError(revision.file.problem(("cameras", name), f"{cause}; put one of them right first"))
    models = {}
    for name, ready in findings.ready.items():
        runtime |= ready.info.versions
        notes += (
            [f"{name} is pinned to {ready.info.provider}: {ready.info.fallback}"]
            if ready.info.fallback
            else []
        )
        models[name] = LockedModel(
            sha256=revision.contents.model_sha256.get(name),
            input_size=ready.info.input_size,
            provider=ready.info.provider,
            test_answer=ready.test_answer,
        )
    return Lock(version=1, runtime=dict(sorted(runtime.items())), cameras=cameras, models=models), notes
