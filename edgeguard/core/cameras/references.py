"""Which picture reference each camera is held to: the lock file's, or one that the service took. Pure.

Each camera and product that has had a reference is remembered. Otherwise a lost one would be taken
afresh, and from whatever the lens shows by then.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from edgeguard.errors import UserError
from edgeguard.ipc.picture_check_messages import CheckPictures, ReferenceTaken, TakeReference
from edgeguard.picture_check.files import pictures_folder
from edgeguard.picture_check.reference import Reference
from edgeguard.pinning.history import RevisionHistory
from edgeguard.pinning.lock import parse_lock, reference_in
from edgeguard.pinning.revision import Revision
from edgeguard.text.sentences import say

DOCUMENTS = "reference/"
_MOST_SIZES = 4


class _Kept(BaseModel):
    reference: Reference
    # A pinned one serves only with its lock file, or once its revision has been rolled back.
    kind: Literal["learning", "taken", "pinned", "rolled_back"]
    revision: str | None = None


class _Document(BaseModel):
    version: Literal[1] = 1
    # One for each frame size, the newest last.
    kept: list[_Kept] = []
    is_damaged: bool = False

    @property
    def has_had_one(self) -> bool:
        return self.is_damaged or any(each.kind != "learning" for each in self.kept)


class References:
    def __init__(
        self,
        stored: Sequence[Mapping[str, str]],
        history: RevisionHistory,
        save: Callable[[str, object], None],
    ) -> None:
        """`stored` has the database's documents and their copies, as JSON by name. `save` writes both."""
        self._stored, self._history, self._save = stored, history, save
        self._documents: dict[str, _Document] = {}

    def use(self, revision: Revision, camera: str) -> CheckPictures:
        """For a revision that runs from now on."""
        pinned, kept = _pinned(revision, camera), self._fitting(revision, camera)
        if pinned is not None:
            if kept is None or (kept.reference, kept.kind) != (pinned, "pinned"):
                self._keep(
                    revision, camera, _Kept(reference=pinned, kind="pinned", revision=revision.contents.id)
                )
        elif kept is not None and kept.kind == "pinned" and self._is_undone(kept):
            self._keep(revision, camera, _Kept(reference=kept.reference, kind="rolled_back"))
        return self._order(revision, camera)

    def taken(self, revision: Revision, camera: str, taken: ReferenceTaken) -> bool:
        """False if it is no longer wanted, as after `pin`."""
        take = self._order(revision, camera).take
        config = revision.config.cameras[camera]
        if take is None or taken.reference.size != (config.width, config.height):
            return False
        kind: Literal["taken", "learning"] = "taken" if taken.is_complete else "learning"
        self._keep(revision, camera, _Kept(reference=taken.reference, kind=kind))
        return True

    def store_again(self) -> None:
        for name, document in self._documents.items():
            self._save(name, document.model_dump(mode="json"))

    def problems(self, edit: Revision, running: Revision) -> Iterator[str]:
        """The cameras that an edit would leave without a reference."""
        before = {each.config.device.product: each for each in running.every_product()}
        for product in edit.every_product():
            old = before.get(product.config.device.product)
            for name in product.config.cameras:
                was_lost = old is not None and name in old.config.cameras and is_lost(self._order(old, name))
                if is_lost(self._order(product, name)) and not was_lost:
                    yield product.file.problem(("cameras", name), say("sight.would_lose_reference"))

    def _order(self, revision: Revision, camera: str) -> CheckPictures:
        config = revision.config.cameras[camera]
        station = revision.config.station if revision.config.sees_parts(camera) else None
        order = CheckPictures(
            None,
            config.on_bad_picture == "reject",
            pictures_folder(revision.config.state_dir, camera),
            sees_parts=station is not None,
            by_trigger=station is not None and station.parts_by == "trigger",
            check_presence=station is not None and config.check_presence,
        )
        if config.on_bad_picture == "off":
            return order
        if (pinned := _pinned(revision, camera)) is not None:
            return order._replace(reference=pinned)
        document, kept = self._document(revision, camera), self._fitting(revision, camera)
        if kept is not None and (kept.kind in ("taken", "rolled_back") or self._is_undone(kept)):
            return order._replace(reference=kept.reference)
        if document.has_had_one or reference_in(revision.camera_pins(camera)) is not None:
            return order
        region = config.region or (0, 0, config.width, config.height)
        so_far = kept.reference if kept is not None and kept.reference.region == region else None
        return order._replace(reference=so_far, take=TakeReference(region, config.samples))

    def _is_undone(self, kept: _Kept) -> bool:
        """An undone edit is no reason to stop the line. The newest reference is still the best known."""
        stored = self._history.revisions.get(kept.revision or "")
        return stored is not None and stored.standing == "rolled_back"

    def _fitting(self, revision: Revision, camera: str) -> _Kept | None:
        config, kept = revision.config.cameras[camera], self._document(revision, camera).kept
        return next((each for each in kept if each.reference.size == (config.width, config.height)), None)

    def _keep(self, revision: Revision, camera: str, new: _Kept) -> None:
        others = [
            each
            for each in self._document(revision, camera).kept
            if each.reference.size != new.reference.size
        ]
        name = _name(revision, camera)
        self._documents[name] = _Document(kept=[*others, new][-_MOST_SIZES:])
        self._save(name, self._documents[name].model_dump(mode="json"))

    def _document(self, revision: Revision, camera: str) -> _Document:
        name = _name(revision, camera)
        if name not in self._documents:
            self._documents[name] = self._read(name) or self._from_history(revision, camera)
        return self._documents[name]

    def _read(self, name: str) -> _Document | None:
        """If one of the two is lost, damaged or behind, the other mends it."""
        texts, sound = [each.get(name) for each in self._stored], []
        for text in filter(None, texts):
            with suppress(ValueError):
                sound.append(_Document.model_validate_json(text))
        if not sound:
            return _Document(is_damaged=True) if any(texts) else None
        document = max(sound, key=lambda each: each.has_had_one)
        if len(set(texts)) > 1:
            self._save(name, document.model_dump(mode="json"))
        return document

    def _from_history(self, revision: Revision, camera: str) -> _Document:
        """The lock files of earlier revisions tell it too, if the database is new or lacks the document."""
        for name, stored in reversed(self._history.revisions.items()):
            is_same_product = revision.file.products or stored.product == revision.config.device.product
            if stored.contents.lock is None or not is_same_product:
                continue
            with suppress(UserError):
                is_running = name == revision.contents.id
                lock = revision.whole_lock if is_running else parse_lock(Path(), stored.contents.lock)
                if lock and (
                    found := reference_in(lock.for_product(revision.file.product).cameras.get(camera))
                ):
                    return _Document(kept=[_Kept(reference=found, kind="pinned", revision=name)])
        return _Document()


def is_lost(order: CheckPictures) -> bool:
    return order.rejects and order.reference is None and order.take is None


def _pinned(revision: Revision, camera: str) -> Reference | None:
    config, reference = revision.config.cameras[camera], reference_in(revision.camera_pins(camera))
    return reference if reference and reference.size == (config.width, config.height) else None


def _name(revision: Revision, camera: str) -> str:
    return f"{DOCUMENTS}{camera}/{revision.config.device.product or ''}"
