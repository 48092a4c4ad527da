"""Makes the playbook, with what earlier runs learned about what is normal."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from edgeguard.events import Report, alarm
from edgeguard.pinning.revision import Revision
from edgeguard.playbook.core import Playbook
from edgeguard.storage import records
from edgeguard.storage.records import Statement
from edgeguard.storage.writer import StoreWriter

_DOCUMENT = "baselines"


def make_playbook(revision: Revision, saved: Mapping[str, Any] | None) -> Playbook:
    config = revision.config
    return Playbook(
        config.playbook,
        [model.name for model in config.models],
        fingerprints=fingerprints(revision),
        batches=[model.batch for model in config.models],
        saved=saved,
    )


def first_playbook(revision: Revision, store: StoreWriter, report: Callable[[Report], None]) -> Playbook:
    saved = None
    try:
        saved = records.read_document(store.database, _DOCUMENT) if store.database else None
        return make_playbook(revision, saved)
    except ValueError as error:
        store.write(records.save_document(f"{_DOCUMENT}.damaged", saved))
        report(
            alarm("state_damaged", f"The stored baselines were set aside, and are learned afresh: {error}.")
        )
        return make_playbook(revision, None)


def save_baselines(playbook: Playbook) -> Statement:
    return records.save_document(_DOCUMENT, playbook.saved_baselines())


def fingerprints(revision: Revision) -> list[str]:
    """Each changes with whatever an engineer may change on purpose that alters that rung's speed."""
    config, weights = revision.config, revision.contents.model_sha256
    cameras = sorted((name, each.width, each.height, each.fps) for name, each in config.cameras.items())
    shared = (config.inference.provider, config.inference.threads, cameras)
    speeds = (
        (
            weights.get(each.name),
            each.detector,
            each.options,
            each.input_size,
            each.batch,
            each.every_nth_frame,
        )
        for each in config.models
    )
    return [hashlib.sha256(repr((speed, shared)).encode()).hexdigest()[:16] for speed in speeds]
