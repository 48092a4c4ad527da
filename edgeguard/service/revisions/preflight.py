"""Tries a revision while no line runs it, as `check`, `pin`, `init` and `doctor` do."""

import asyncio
import os
from collections.abc import Callable
from importlib.util import find_spec

from edgeguard.config.loading import ConfigFile
from edgeguard.core.effects import Effects, Events, event
from edgeguard.core.plan import make_rings, plans_for
from edgeguard.core.revisions.model_loads import LoadResults, ModelLoad, ModelLoads
from edgeguard.core.workers.pool import WorkerPool
from edgeguard.core.workers.worker import GONE_WITHIN_S
from edgeguard.errors import UserError
from edgeguard.pinning.revision import Revision
from edgeguard.publish.mqtt_login import tls_context
from edgeguard.service.child import until
from edgeguard.service.driver import Driver, LocalMemory, now

_TICK_S = 0.02


class _Trial(Events):
    """As much of the core as it takes to load models."""

    def __init__(self, effects: Effects) -> None:
        super().__init__(effects)
        self.pool = WorkerPool(effects)

    @event
    def begin(self, loads: ModelLoads, on_done: Callable[[], None]) -> None:
        loads.begin(on_done)

    @event
    def tick(self) -> None:
        self.pool.tick(self.effects.now_s)


async def check(revision: Revision, *, to_pin: bool = False, timed: bool = False) -> LoadResults:
    """Loads each model of one product in a real worker, as `run` would. No camera is touched.

    With `to_pin`, no model is held to the lock file, and each gives its answer on the test picture.
    With `timed`, each gives its P95 on a blank frame, resting between runs as it does between frames.
    """
    effects, done = Effects(now(), LocalMemory()), asyncio.Event()
    trial, rings = _Trial(effects), make_rings(effects.memory, revision.config)
    wanted = [
        ModelLoad(plan, rung) for plan in plans_for(revision, rings) for rung in range(len(plan.models))
    ]
    loads = ModelLoads(trial.pool, wanted, stops_early=False, to_pin=to_pin, timed=timed)
    check_files(revision, loads.findings)
    driver = Driver(trial, lambda _: None)
    driver.send(trial.begin, loads, done.set)
    while not done.is_set():
        await asyncio.sleep(_TICK_S)
        driver.send(trial.tick)
    await until(lambda: not trial.pool.workers, GONE_WITHIN_S)
    for ring in rings.values():
        os.close(ring.fd)
    return loads.findings


def check_files(revision: Revision, findings: LoadResults) -> None:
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


def _check_source(file: ConfigFile, name: str, findings: LoadResults) -> None:
    key, source = ("cameras", name, "source"), file.config.cameras[name].source
    if source.startswith("/") and not os.access(source, os.R_OK):
        cause = "cannot be read" if os.path.lexists(source) else "does not exist"
        findings.notes.append(file.problem(key, f"{source} {cause} at the moment"))
    elif (
        source.startswith("plugin:")
        and find_spec(package := source.split(":")[1].split(".")[0] or "_") is None
    ):
        findings.problems.append(file.problem(key, f"there is no module {package} on the import path"))
