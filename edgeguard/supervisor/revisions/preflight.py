"""Tries a revision without touching its cameras: each model is loaded by a real worker, as `run` would."""

import asyncio
import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import zip_longest

from edgeguard.config.loading import ConfigFile
from edgeguard.errors import UserError
from edgeguard.events import Report
from edgeguard.ipc.ring import Ring
from edgeguard.ipc.worker_messages import LoadModel, ModelReady
from edgeguard.modelspec import ModelPin
from edgeguard.pinning.enforcing import Enforcer
from edgeguard.pinning.revision import Revision
from edgeguard.reporting.mqtt_login import tls_context
from edgeguard.supervisor.child import until
from edgeguard.supervisor.frames.rings import close_rings, make_rings
from edgeguard.supervisor.workers.memory_budget import MemoryBudget
from edgeguard.supervisor.workers.process import Owner, Worker

_GONE_WITHIN_S = 5.0


@dataclass
class Findings:
    ready: dict[str, ModelReady] = field(default_factory=dict)  # by model
    footprint_bytes: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    # What is wrong here and now, but may not be when the service runs, or would not stop it.
    notes: list[str] = field(default_factory=list)
    mismatches: list[Report] = field(default_factory=list)


class Preflight:
    def __init__(
        self,
        revision: Revision,
        rings: Sequence[Ring],
        *,
        paced: bool,
        to_pin: bool = False,
        timed: bool = False,
    ) -> None:
        self._revision, self._rings, self._paced, self._to_pin = revision, list(rings), paced, to_pin
        self._trial_limit_ms = math.inf if timed else None
        self._room, self._enforcer = MemoryBudget(0), Enforcer(revision.lock)
        self.findings = Findings(footprint_bytes=self._room.footprints_bytes)
        self._labelled: tuple[str, tuple[str, ...]] | None = None

    async def try_rung(self, rung: int) -> None:
        if (worker := await self.load(rung)) is not None:
            await dismiss(worker)

    async def load(self, rung: int) -> Worker | None:
        """A warm worker, which the caller must end or adopt. None adds to the problems."""
        revision, over, ends = self._revision, asyncio.Event(), list[str]()

        def exited(worker: Worker, how: str) -> None:
            ends.append(str(worker.crash(how).evidence["detail"]))
            over.set()

        pin = ModelPin() if self._to_pin else revision.model_pin(rung)
        order = LoadModel(
            revision.config.model_spec(rung), self._rings, self._paced, self._trial_limit_ms, pin
        )
        try:
            worker = Worker(rung, order, Owner(lambda _: over.set(), lambda *_: None, exited))
        except OSError as error:
            self.findings.problems.append(f"no worker process could be started: {error.strerror}")
            return None
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(over.wait(), revision.config.inference.load_timeout_s)
        if worker.ready is not None and not ends:
            self._loaded(worker, worker.ready)
            return worker
        cause = ends[0] if ends else worker.hang(time.monotonic()).why
        if worker.fault is not None and worker.fault.mismatch is not None:
            self.findings.mismatches += self._enforcer.model_refused(
                worker.name, cause, worker.fault.mismatch
            )
            cause += "; if the change is on purpose, run `edgeguard pin`"
        self.findings.problems.append(revision.file.model_problem(rung, worker.fault_key, cause))
        await dismiss(worker)
        return None

    def _loaded(self, worker: Worker, ready: ModelReady) -> None:
        self._room.measure(worker)
        self.findings.ready[worker.name] = ready
        self.findings.notes += [each.message for each in self._enforcer.model_loaded(worker.name, ready.info)]
        if (labels := ready.info.labels) is not None:
            self._labelled = self._labelled or (worker.name, labels)
            if labels != self._labelled[1]:
                cause = _difference(worker.name, labels, *self._labelled)
                self.findings.problems.append(self._revision.file.model_problem(worker.rung, "labels", cause))


async def dismiss(worker: Worker) -> None:
    worker.child.kill()
    await until(lambda: not worker.child.is_alive, _GONE_WITHIN_S)


async def check(revision: Revision, *, to_pin: bool = False, timed: bool = False) -> Findings:
    """With `to_pin`, no rung is held to the lock file, and each gives its answer on the test picture.

    With `timed`, each gives its P95 on a blank frame, resting between runs as it does between frames.
    """
    rings = make_rings(revision.config)
    trial = Preflight(revision, list(rings.values()), paced=timed, to_pin=to_pin, timed=timed)
    check_files(revision, trial.findings)
    for rung in range(len(revision.config.models)):
        await trial.try_rung(rung)
    close_rings(rings)
    return trial.findings


def _difference(name: str, labels: tuple[str, ...], other_name: str, others: tuple[str, ...]) -> str:
    index, (ours, theirs) = next(
        each for each in enumerate(zip_longest(labels, others)) if len(set(each[1])) > 1
    )
    ours, theirs = (f'"{label}"' if label is not None else "absent" for label in (ours, theirs))
    return f"the rungs' labels differ: class {index} is {ours} in {name} but {theirs} in {other_name}"


def check_files(revision: Revision, findings: Findings) -> None:
    file, mqtt = revision.file, revision.config.mqtt
    for name, camera in file.config.cameras.items():
        _check_source(file, name, findings)
        locked = revision.camera_pins(name) or {}
        for key in ("width", "height"):
            if locked.get(key, getattr(camera, key)) != getattr(camera, key):
                cause = f"the lock file has {locked[key]}; if the change is on purpose, run `edgeguard pin`"
                findings.notes.append(file.problem(("cameras", name, key), cause))
    if mqtt is not None and (mqtt.ca_file or mqtt.cert_file):
        try:
            tls_context(mqtt)
        except UserError as error:
            findings.problems.append(f"{file.path}: {error}")


def _check_source(file: ConfigFile, name: str, findings: Findings) -> None:
    key, source = ("cameras", name, "source"), file.config.cameras[name].source
    if source.startswith("/") and not os.access(source, os.R_OK):
        cause = "cannot be read" if os.path.lexists(source) else "does not exist"
        findings.notes.append(file.problem(key, f"{source} {cause} at the moment"))
    elif (
        source.startswith("plugin:")
        and find_spec(package := source.split(":")[1].split(".")[0] or "_") is None
    ):
        findings.problems.append(file.problem(key, f"there is no module {package} on the import path"))
