"""Makes the playbook, with what earlier runs learned about what is normal."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from edgeguard.config.schema import Config
from edgeguard.events import Report, alarm
from edgeguard.playbook.core import Playbook
from edgeguard.storage import records
from edgeguard.storage.records import Statement
from edgeguard.storage.writer import StoreWriter

_DOCUMENT = "baselines"


def make_playbook(config: Config, store: StoreWriter, report: Callable[[Report], None]) -> Playbook:
    make = partial(
        Playbook,
        config.playbook,
        [model.name for model in config.models],
        fingerprints=[_fingerprint(config, rung) for rung in range(len(config.models))],
        batches=[model.batch for model in config.models],
    )
    saved = None
    try:
        saved = records.read_document(store.database, _DOCUMENT) if store.database else None
        return make(saved=saved)
    except ValueError as error:
        store.write(records.save_document(f"{_DOCUMENT}.damaged", saved))
        report(
            alarm("state_damaged", f"The stored baselines were set aside, and are learned afresh: {error}.")
        )
        return make()


def save_baselines(playbook: Playbook) -> Statement:
    return records.save_document(_DOCUMENT, playbook.saved_baselines())


def _fingerprint(config: Config, rung: int) -> str:
    """Changes with whatever an engineer may change on purpose that alters a rung's speed."""
    model, content = config.models[rung], hashlib.sha256()
    if model.path is not None:
        # The first megabyte holds the graph and some weights. All of it would slow each start.
        with suppress(OSError), model.path.open("rb") as file:
            content.update(file.read(2**20) + str(model.path.stat().st_size).encode())
    cameras = sorted((name, each.width, each.height, each.fps) for name, each in config.cameras.items())
    speed = (model.detector, model.options, model.input_size, model.batch, model.every_nth_frame)
    content.update(repr((speed, config.inference.provider, config.inference.threads, cameras)).encode())
    return content.hexdigest()[:16]
