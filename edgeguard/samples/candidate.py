"""Comparisons from outside the service: with the last good revision, and on pictures of unknown truth."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from edgeguard.capture.image_names import list_images
from edgeguard.errors import UserError
from edgeguard.modelfile import model_sha256
from edgeguard.pinning.history import read_history
from edgeguard.pinning.kept_models import kept_models
from edgeguard.pinning.revision import Revision, revive, weights_key
from edgeguard.samples.inspector import Inspector
from edgeguard.samples.listing import MAX_SAMPLES, sample_at
from edgeguard.samples.runner import Runner, sample_problem


class ChangedVerdict(NamedTuple):
    file: str
    before: str
    after: str


class Trial(NamedTuple):
    pictures: int
    changes: list[ChangedVerdict]
    skipped: list[str]  # a sentence for each picture that could not be judged


def with_weights(present: Inspector, path: Path) -> Inspector:
    """The same model's table, with another file."""
    try:
        sha256 = model_sha256(path)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}") from None
    revision, models = present.revision, list(present.revision.config.models)
    models[present.place] = models[present.place].model_copy(update={"path": path.absolute()})
    file = replace(revision.file, config=revision.config.model_copy(update={"models": models}))
    hashes = {**revision.contents.model_sha256, weights_key(file, present.spec.name): sha256}
    contents = replace(revision.contents, model_sha256=hashes)
    return replace(present, revision=replace(revision, file=file, contents=contents))


def pictures_in(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in list_images(folder, subfolders=True)]
    except OSError as error:
        raise UserError(f"{folder} cannot be read: {error.strerror or error}") from None


def kept_by(camera: str, folders: Sequence[Path]) -> list[Path]:
    """The latest pictures that the service kept. They are named RUN-CAMERA-SEQ.jpg."""
    name = re.compile(rf"[^-]+-{re.escape(camera[:60])}-\d+\.jpg")
    paths = [path for folder in folders if folder.is_dir() for path in pictures_in(folder)]
    return sorted((path for path in paths if name.fullmatch(path.name)), key=_written_s)[-MAX_SAMPLES:]


def try_candidate(runner: Runner, present: Inspector, candidate: Inspector, paths: Sequence[Path]) -> Trial:
    """Both are run, since a kept picture is a JPEG and not quite the frame that was judged."""
    if len(paths) > MAX_SAMPLES:
        raise UserError(f"there are {len(paths)} pictures, and {MAX_SAMPLES} is the most")
    pictures, changes, skipped = [], [], []
    for path in paths:
        try:
            pictures.append(sample_at(path, None))
        except UserError as error:  # The service may have removed it meanwhile.
            skipped.append(str(error))
    before, after = (runner.outcomes(each, pictures) for each in (present, candidate))
    for picture, old, new in zip(pictures, before, after, strict=True):
        if not (old.detected and new.detected):
            problem = sample_problem(present, picture, old) or sample_problem(candidate, picture, new)
            skipped.append(str(problem))
        elif old.detected != new.detected:
            words = ["detected" if each.detected[0] else "clear" for each in (old, new)]
            changes.append(ChangedVerdict(str(picture.path), *words))
    return Trial(len(paths) - len(skipped), changes, skipped)


def _written_s(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0


def last_good(revision: Revision) -> Revision | None:
    """None on a device that has not inspected yet. Raises `UserError` if it cannot be made to run."""
    state_dir = revision.config.state_dir
    try:
        stored = next(read_history(state_dir).fallbacks(None), None)
    except ValueError:
        raise UserError(f"the history of revisions in {state_dir} is damaged") from None
    if stored is None:
        return None
    old = revive(revision.file.path, stored.contents, kept_models(state_dir), needs_secrets=False)
    return old.for_product(stored.product) if stored.product and stored.product in old.file.products else old
