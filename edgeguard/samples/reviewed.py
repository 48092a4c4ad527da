"""Adds a reviewed part's pictures to its cameras' samples."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from edgeguard.capture.image_names import is_image_folder, sample_kind
from edgeguard.config.loading import ConfigFile
from edgeguard.config.schema import Config
from edgeguard.core.pictures import SHADOW_FOLDER, picture_name
from edgeguard.errors import UserError
from edgeguard.messages.parts import Review
from edgeguard.samples.listing import REVIEWED

Record = Mapping[str, Any]


def plan(file: ConfigFile, record: Record, review: Review, only: str | None) -> dict[Path, bytes]:
    """Each new file, with its contents. Raises UserError."""
    config, pictures = _config_of(file, record), {}
    for camera in _cameras(record, review, only):
        if camera not in config.cameras or config.cameras[camera].samples is None:
            continue
        folder, kept = config.cameras[camera].samples or Path(), _picture_of(record, camera) or "none"
        try:
            picture = (config.state_dir / kept).read_bytes()
        except OSError:
            raise UserError(f"no picture of that part from camera {camera} is kept") from None
        pictures[folder / _subfolder(folder, review) / f"{REVIEWED}{Path(kept).name}"] = picture
    if not pictures:
        camera = _cameras(record, review, only)[0]
        raise UserError(f'--sample needs a folder; add samples = "samples/{camera}" to [cameras.{camera}]')
    return pictures


def add(path: Path, picture: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        (draft := path.with_name(".draft")).write_bytes(picture)
        draft.replace(path)
    except OSError as error:
        raise UserError(f"the review is stored, but {path} cannot be written: {error.strerror}") from None


def withdraw(file: ConfigFile, record: Record, review: Review) -> Iterator[Path]:
    """Removes the samples of an earlier review that said the opposite."""
    for name, camera in (pair for each in file.every_product() for pair in each.config.cameras.items()):
        kept = _picture_of(record, name)
        if kept is None or camera.samples is None or not camera.samples.is_dir():
            continue
        for path in (each / f"{REVIEWED}{Path(kept).name}" for each in camera.samples.iterdir()):
            if path.is_file() and sample_kind(path.parent.name) != review.truth:
                try:
                    path.unlink()
                except OSError as error:
                    raise UserError(
                        f"the review is stored, but {path} cannot be removed: {error.strerror}"
                    ) from None
                yield path


def folder_name(label: str | None) -> str:
    """For bad pictures. A label is no path, and must not name the folder of the good ones."""
    name = re.sub(r"[^\w-]", "_", (label or "bad")[:60])
    return name if sample_kind(name) == "bad" and is_image_folder(name) else f"bad_{name}"


def _picture_of(record: Record, camera: str) -> str | None:
    """A pass seldom has a picture of its own. But if a shadow rejected the part, that has kept one."""
    frame = record["frames"].get(camera)
    if frame is None or frame["seq"] is None:
        return None
    return frame["picture"] or f"{SHADOW_FOLDER}/{picture_name(record['run_id'], camera, frame['seq'])}"


def _config_of(file: ConfigFile, record: Record) -> Config:
    if record["product"] in file.products:
        return file.for_product(record["product"]).config
    if file.products or record["product"] != file.config.device.product:
        raise UserError(f"that part is of the product {record['product']}, which this config does not have")
    return file.config


def _cameras(record: Record, review: Review, only: str | None) -> list[str]:
    """A bad part may look good from one side, and that picture must not become a bad sample."""
    frames = record["frames"]
    if only is not None and only not in frames:
        raise UserError(f"that part has no camera {only}; its cameras are {', '.join(frames)}")
    inspected = [
        name for name in frames if frames[name]["result"] != "not_inspected" and only in (None, name)
    ]
    if not inspected:
        raise UserError("that picture was not inspected, so it cannot be a sample")
    if review.truth == "good" or only is not None or len(frames) == 1:
        return inspected
    if detected := [name for name in inspected if frames[name]["result"] == "detected"]:
        return detected
    raise UserError(f"say which picture shows the defect, with --camera {' or --camera '.join(frames)}")


def _subfolder(samples: Path, review: Review) -> str:
    if review.truth == "bad":
        return folder_name(review.label)
    names = sorted(each.name for each in samples.iterdir() if each.is_dir()) if samples.is_dir() else []
    return next((name for name in names if sample_kind(name) == "good"), "good")
