"""A revision: the config's files, its lock file and its models' weights, labels and code, under one name."""

import difflib
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from edgeguard.config.camera import JUDGED_LATER
from edgeguard.config.layers import parse_toml, read_layers, read_text, value_at
from edgeguard.config.loading import ConfigFile, load_config
from edgeguard.config.release import Release
from edgeguard.config.schema import Config
from edgeguard.errors import UserError
from edgeguard.modelfile import companion_files, model_sha256
from edgeguard.modelspec import Companion, ModelPin, ModelSpec, Role
from edgeguard.pinning.lock import (
    VERSION,
    Lock,
    LockedModel,
    LockedProduct,
    lock_path,
    parse_lock,
    read_lock_text,
)
from edgeguard.pinning.sealing import seal, unseal
from edgeguard.text.redaction import redact

_ROLES: tuple[Role, ...] = get_args(Role)
_COMPANION_KEYS = tuple(f"{role} of " for role in _ROLES)
_MAX_DIFF_LINES = 200
_MAX_LINE_CHARACTERS = 200
# These numbers mean nothing to a reader, so a diff shows only that they have changed.
_TEST_ANSWER = re.compile(r"(?m)^test_answer = \[[-+\w\s.,\[\]]*?\]\s*\]$")

# A camera's `picture` table, with all the tables below it. A long line would take quadratic time.
_REFERENCE = re.compile(r"(?m)^\[(?=.{,500}\n)(.*cameras\..+\.picture)\]\n(?:(?:\[+\1\..*|[^\[\n].*|)\n)*")


def _shortened(lock: str) -> str:
    def digest(found: re.Match[str]) -> str:
        return hashlib.sha256(found[0].rstrip().encode()).hexdigest()[:8]

    lock = _REFERENCE.sub(lambda found: f"[{found[1]}]\nreference = ({digest(found)})\n\n", lock)
    return _TEST_ANSWER.sub(lambda found: f"test_answer = ({digest(found)})", lock)


@dataclass(frozen=True)
class Contents:
    """All of a revision that is stored. Passwords are sealed out of the texts."""

    layers: tuple[str, ...]  # the device's own file first
    lock: str | None
    model_sha256: Mapping[str, str]  # by `weights_key` or `companion_key`
    release: Release | None = None

    @property
    def id(self) -> str:
        fields = {key: each for key, each in vars(self).items() if key != "release" or each}
        return hashlib.sha256(json.dumps(fields, sort_keys=True, default=asdict).encode()).hexdigest()[:12]

    @property
    def serial(self) -> int | None:
        return self.release.serial if self.release else None

    def is_named(self, name: str) -> bool:
        """A revision's id is one device's own, so a fleet names it by its release."""
        return name.lower() == self.id or (self.release is not None and name == f"release-{self.serial}")

    def diff_from(self, old: "Contents | None") -> str:
        if old is None:
            return ""
        changes = list(difflib.unified_diff(old._lines(), self._lines(), n=1, lineterm=""))[2:]
        more = ["(and more)"] if len(changes) > _MAX_DIFF_LINES else []
        lines = redact("\n".join(changes[:_MAX_DIFF_LINES] + more)).split("\n")
        return "\n".join(
            line if len(line) <= _MAX_LINE_CHARACTERS else f"{line[:_MAX_LINE_CHARACTERS]}…" for line in lines
        )

    def camera_tables(self, name: str) -> list[object]:
        """How each layer has a camera opened, which can be compared without its secrets."""
        tables = (value_at(parse_toml(Path(), text), ("cameras", name)) or {} for text in self.layers)
        return [
            {key: each[key] for key in each.keys() - JUDGED_LATER}
            for each in tables
            if isinstance(each, dict)
        ]

    def _lines(self) -> list[str]:
        weights = [
            f"{'' if key.startswith(_COMPANION_KEYS) else 'weights of '}{key}: sha256 {digest[:16]}"
            for key, digest in self.model_sha256.items()
        ]
        lock = _shortened(self.lock or "")
        release = f"release {self.serial}\n{self.release.text}" if self.release else ""
        return [line for text in (*self.layers, release, lock) for line in text.splitlines()] + weights


@dataclass(frozen=True)
class Revision:
    file: ConfigFile
    whole_lock: Lock | None
    contents: Contents
    # For a stored revision: the kept copies of its files, by hash.
    copies: Mapping[str, Path] = field(default_factory=dict)

    @property
    def lock(self) -> Lock | None:
        """The part that holds for this product."""
        return self.whole_lock and self.whole_lock.for_product(self.file.product)

    def for_product(self, name: str) -> "Revision":
        return self._products[name]

    def every_product(self) -> list["Revision"]:
        return list(self._products.values()) or [self]

    @cached_property
    def _products(self) -> dict[str, "Revision"]:
        """They share this table, so that a changeover works nothing out again."""
        products = {name: replace(self, file=self.file.for_product(name)) for name in self.file.products}
        for product in products.values():
            vars(product)["_products"] = products
        return products

    @property
    def has_samples(self) -> bool:
        return any(
            camera.samples for each in self.file.every_product() for camera in each.config.cameras.values()
        )

    def weights_sha256(self, model: str) -> str | None:
        return self.contents.model_sha256.get(weights_key(self.file, model))

    @property
    def config(self) -> Config:
        return self.file.config

    def model_spec(self, place: int) -> ModelSpec:
        """With the labels and the module that this revision had, whatever has become of their files."""
        spec, hashes = self.config.model_spec(place), self.contents.model_sha256
        keys = {role: companion_key(self.file, spec.name, role) for role in _ROLES}
        companions = {role: Companion(hashes[key]) for role, key in keys.items() if key in hashes}
        return replace(spec, companions=companions).with_copies(self.copies)

    def model_pin(self, place: int) -> ModelPin | None:
        locked = self.lock.models.get(self.config.models[place].name) if self.lock else None
        return locked.pin() if locked else None

    def camera_pins(self, name: str) -> Mapping[str, Any] | None:
        return self.lock.cameras.get(name) if self.lock else None

    def model_identity(self, place: int) -> str:
        """The one meaning of "the same model": where this is equal, one worker would serve both."""
        return self._identities[place]

    @cached_property
    def model_identities(self) -> frozenset[str]:
        """Those of every product's models."""
        return frozenset(identity for each in self.every_product() for identity in each._identities)

    @cached_property
    def _identities(self) -> list[str]:
        specs = map(replace(self, copies={}).model_spec, range(len(self.config.models)))
        facts = (
            (spec, self.model_pin(place), self.weights_sha256(spec.name)) for place, spec in enumerate(specs)
        )
        return [hashlib.sha256(repr(each).encode()).hexdigest() for each in facts]

    @property
    def unpinned(self) -> list[str]:
        lock = self.lock or Lock(version=1)
        return [
            *(f"camera {name}" for name in self.config.cameras if name not in lock.cameras),
            *(f"model {model.name}" for model in self.config.models if model.name not in lock.models),
        ]


def read_revision(
    path: Path,
    *,
    needs_secrets: bool = True,
    with_lock: bool = True,
    release: Release | Literal["in_use"] | None = "in_use",
) -> Revision:
    file, beside = load_config(path, needs_secrets=needs_secrets, release=release), lock_path(path)
    lock_text = read_lock_text(beside) if with_lock and os.path.lexists(beside) else None
    own = [layer for place, layer in enumerate(file.layers) if place != 1 or file.release is None]
    lock = None if lock_text is None else parse_lock(beside, lock_text)
    contents = Contents(tuple(seal(layer.text) for layer in own), lock_text, hash_models(file), file.release)
    return _with_pins(Revision(file, lock, contents)) if with_lock else Revision(file, None, contents)


def with_pinned_release(revision: Revision, pins: Mapping[str, Mapping[str, Any]]) -> Revision:
    assert revision.contents.release is not None
    release = replace(revision.contents.release, pins=pins, lock_sha256=_lock_sha256(revision))
    file, contents = replace(revision.file, release=release), replace(revision.contents, release=release)
    return _with_pins(replace(revision, file=file, contents=contents))


def _with_pins(revision: Revision) -> Revision:
    """The service cannot write the lock file, so a release's models are pinned beside the release."""
    release, lock = revision.contents.release, revision.whole_lock or Lock(version=VERSION)
    if release is None or not release.pins:
        return revision
    is_lock_newer, parts = release.lock_sha256 != _lock_sha256(revision), {}
    for product in revision.file.products or [""]:
        part = lock.for_product(product)
        models = dict(part.models)
        for name, pin in release.pins.get(product, {}).items():
            if not (is_lock_newer and name in models and models[name].sha256 == pin.get("sha256")):
                models[name] = LockedModel.model_validate(pin)
        parts[product] = LockedProduct(cameras=part.cameras, models=models)
    update = {"products": parts} if revision.file.products else dict(parts[""])
    return replace(revision, whole_lock=lock.model_copy(update=update))


def _lock_sha256(revision: Revision) -> str:
    return hashlib.sha256((revision.contents.lock or "").encode()).hexdigest()


def weights_key(file: ConfigFile, model: str) -> str:
    """Two products may each have a model of the same name."""
    return model if file.product is None else f"{file.product}/{model}"


def companion_key(file: ConfigFile, model: str, role: Role) -> str:
    return f"{role} of {weights_key(file, model)}"


def model_files(file: ConfigFile) -> Iterator[tuple[str, Path]]:
    """Each file that decides a verdict of any product's models, with its key in `Contents`."""
    for each in file.every_product():
        for model in each.config.models:
            if model.path is not None:
                yield weights_key(each, model.name), model.path
            for role, path in companion_files(model.labels, model.detector).items():
                yield companion_key(each, model.name, role), path


def hash_models(file: ConfigFile) -> dict[str, str]:
    """A file that is missing has no entry, and its worker will say so."""
    hashes, sha256_of = {}, cache(model_sha256)
    for key, path in model_files(file):
        with suppress(OSError, ValueError):
            if path.is_file():
                hashes[key] = sha256_of(path)
    return hashes


def reread(
    path: Path,
    contents: Contents,
    *,
    needs_secrets: bool = True,
    state_dir: Path | None = None,
    keeps_marks: bool = False,
) -> Revision:
    """A stored revision's config and lock, whatever has become of its models."""
    with suppress(UserError):
        seal(read_text(path))  # to learn its passwords, even if it is broken
    with suppress(UserError):
        for layer in read_layers(path, read_text):
            seal(layer.text)  # and those of the files that it extends
    texts = iter(contents.layers) if keeps_marks else map(unseal, contents.layers)
    file = load_config(
        path,
        needs_secrets=needs_secrets,
        read=lambda _: next(texts),
        release=contents.release,
        state_dir=state_dir,
    )
    lock = None if contents.lock is None else parse_lock(lock_path(path), contents.lock)
    return _with_pins(Revision(file, lock, contents))


def revive(
    path: Path,
    contents: Contents,
    kept_models: Mapping[str, Path],
    *,
    needs_secrets: bool = True,
    state_dir: Path | None = None,
) -> Revision:
    """A stored revision, ready to run. `kept_models`, by hash, stand in for files that have changed."""
    stored = reread(path, contents, needs_secrets=needs_secrets, state_dir=state_dir)
    on_disk = hash_models(stored.file)

    for key, changed in model_files(stored.file):
        if contents.model_sha256.get(key) not in (None, on_disk.get(key), *kept_models):
            raise UserError(f"{changed} has changed, and no copy of the earlier file is kept")

    def with_kept_models(file: ConfigFile) -> Config:
        models = []
        for model in file.config.models:
            key = weights_key(file, model.name)
            wanted = contents.model_sha256.get(key)
            if wanted is not None and wanted != on_disk.get(key):
                model = model.model_copy(update={"path": kept_models[wanted]})
            models.append(model)
        return file.config.model_copy(update={"models": models})

    file = stored.file
    products = {name: with_kept_models(file.for_product(name)) for name in file.products}
    file = replace(file, config=with_kept_models(file), products=products)
    return replace(stored, file=file, copies=kept_models)
