"""Tries a config without touching its cameras: each model is loaded by a real worker, as `run` would."""

import asyncio
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path

from edgeguard.config.loading import ConfigFile
from edgeguard.supervisor.child import end_all_children
from edgeguard.supervisor.line import make_rings
from edgeguard.supervisor.worker import Worker
from edgeguard.wire import LoadModel, ModelReady


@dataclass
class Findings:
    ready: dict[str, ModelReady] = field(default_factory=dict)  # by model
    problems: list[str] = field(default_factory=list)
    # What is wrong here and now, but may not be when the service runs.
    notes: list[str] = field(default_factory=list)


async def check(file: ConfigFile) -> Findings:
    config, findings = file.config, Findings()
    _check_files(file, findings)
    rings = make_rings(config)
    labelled: tuple[str, tuple[str, ...]] | None = None
    for rung, model in enumerate(config.models):
        worker, cause = await _load(
            rung, LoadModel(config.model_spec(rung), rings, True), config.inference.load_timeout_s
        )
        if worker.ready is None:
            findings.problems.append(
                file.model_problem(rung, worker.fault.key if worker.fault else "path", cause)
            )
            continue
        findings.ready[model.name] = worker.ready
        if (labels := worker.info.labels) is not None:
            labelled = labelled or (model.name, labels)
            if labels != labelled[1]:
                findings.problems.append(
                    file.model_problem(rung, "labels", _difference(model.name, labels, *labelled))
                )
    return findings


async def _load(rung: int, order: LoadModel, timeout_s: float) -> tuple[Worker, str]:
    """The worker, ended, and why it did not become ready if it did not."""
    over, ends = asyncio.Event(), list[str]()

    def exited(worker: Worker, how: str) -> None:
        ends.append(str(worker.crash(how).evidence["detail"]))
        over.set()

    worker = Worker(rung, order, on_ready=lambda _: over.set(), on_answer=lambda *_: None, on_exit=exited)
    with suppress(asyncio.TimeoutError):
        await asyncio.wait_for(over.wait(), timeout_s)
    cause = ends[0] if ends else worker.hang(time.monotonic()).why
    await end_all_children(within_s=5)
    return worker, cause


def _difference(name: str, labels: tuple[str, ...], other_name: str, others: tuple[str, ...]) -> str:
    index, (ours, theirs) = next(
        each for each in enumerate(zip_longest(labels, others)) if len(set(each[1])) > 1
    )
    ours, theirs = (f'"{label}"' if label is not None else "absent" for label in (ours, theirs))
    return f"the rungs' labels differ: class {index} is {ours} in {name} but {theirs} in {other_name}"


def _check_files(file: ConfigFile, findings: Findings) -> None:
    for name, camera in file.config.cameras.items():
        key, source = ("cameras", name, "source"), camera.source
        if source.startswith("/") and not os.access(source, os.R_OK):
            cause = "cannot be read" if os.path.lexists(source) else "does not exist"
            findings.notes.append(file.problem(key, f"{source} {cause} at the moment"))
        elif (
            source.startswith("plugin:")
            and find_spec(package := source.split(":")[1].split(".")[0] or "_") is None
        ):
            findings.problems.append(file.problem(key, f"there is no module {package} on the import path"))
    ca_file: Path | None = file.config.mqtt.ca_file if file.config.mqtt else None
    if ca_file is not None and not os.access(ca_file, os.R_OK):
        findings.problems.append(file.problem(("mqtt", "ca_file"), f"{ca_file} cannot be read"))
