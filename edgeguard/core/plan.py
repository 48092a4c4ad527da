"""What one pipeline is to run: some cameras, their rings and their ladder, under one revision."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from edgeguard.config.models import Ladder, ModelConfig
from edgeguard.config.schema import Config
from edgeguard.core.effects import Memory
from edgeguard.core.frames.backlog import SPARE_SLOTS
from edgeguard.ipc.ring import Ring, slots_for
from edgeguard.ipc.worker_messages import LoadModel
from edgeguard.pinning.revision import Revision

# For a camera whose rate is not pinned. Slots that are never used take no memory.
_ASSUMED_FPS = 120


@dataclass(frozen=True, eq=False)
class Plan:
    revision: Revision
    ladder: Ladder
    rings: Mapping[str, Ring]  # by camera

    @property
    def config(self) -> Config:
        return self.revision.config

    @cached_property
    def models(self) -> list[ModelConfig]:
        """By rung: the best first."""
        return [self.config.models[place] for place in self.ladder.models]

    def weights_sha256(self, rung: int) -> str | None:
        return self.revision.weights_sha256(self.models[rung].name)

    def model_identity(self, rung: int) -> str:
        return self.revision.model_identity(self.ladder.models[rung])

    def needs_the_same_workers(self, other: "Plan") -> bool:
        return self._worker_identity() == other._worker_identity()

    def has_the_same_models(self, other: "Plan") -> bool:
        return self._worker_identity()[0] == other._worker_identity()[0]

    def load_order(
        self, rung: int, batch: int | None = None, trial_limit_ms: float | None = None
    ) -> LoadModel:
        place = self.ladder.models[rung]
        spec = self.revision.model_spec(place)
        cameras = self.config.cameras
        return LoadModel(
            replace(spec, batch=batch or spec.batch),
            list(self.rings.values()),
            paced=False,
            trial_limit_ms=trial_limit_ms,
            pin=self.revision.model_pin(place),
            regions={
                ring.fd: region for name, ring in self.rings.items() if (region := cameras[name].region)
            },
            # A lighter model is held against the best one, and barred.
            sample_cameras={name: cameras[name] for name in self.rings if cameras[name].samples and not rung},
        )

    def problem(self, rung: int, key: str, cause: str) -> str:
        return self.revision.file.model_problem(self.ladder.models[rung], key, cause)

    def _worker_identity(self) -> tuple[object, object]:
        views = {name: (ring, self.config.cameras[name].region) for name, ring in self.rings.items()}
        return [self.model_identity(rung) for rung in range(len(self.models))], views


def plans_for(revision: Revision, rings: Mapping[str, Ring]) -> list[Plan]:
    return [
        Plan(revision, ladder, {name: rings[name] for name in ladder.cameras})
        for ladder in revision.config.ladders
    ]


def make_rings(
    memory: Memory, config: Config, running: Config | None = None, in_use: Mapping[str, Ring] = {}
) -> dict[str, Ring]:
    """A ring stays wherever it can, since a new one needs a new worker and a reopened camera."""
    rings = {}
    for name, camera in config.cameras.items():
        # Two batches with the active worker, two with the one that is leaving, and a frame being written.
        busy = (
            4 * max(config.models[place].batch for place in config.ladder_of(name).models) + SPARE_SLOTS + 1
        )
        fps = camera.fps if camera.fps and not camera.triggered else _ASSUMED_FPS
        # A window that begins before its trigger keeps each frame waiting for that long.
        early_s = max(0.0, -camera.trigger_window_s[0]) if camera.trigger_window_s else 0.0
        waiting, size = fps * (config.inference.max_frame_age_s + early_s), (camera.width, camera.height)
        slots = slots_for(*size, waiting=waiting, busy=busy, limit_bytes=config.inference.ring_limit_bytes)
        old = in_use.get(name)
        if (
            old
            and running
            and (old.width, old.height) == size
            and (old.slots >= slots or running.cameras[name] == camera)
        ):
            rings[name] = old
        else:
            rings[name] = memory.make_ring(*size, slots)
    return rings
