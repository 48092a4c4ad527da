"""Makes an anomaly model from good pictures. anomalib does the fitting, in a venv of its own."""

import hashlib
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edgeguard.capture.fitting import Fitter, depth_problem
from edgeguard.capture.image_names import list_images
from edgeguard.capture.images import Picture, UnreadableImageError, read_image
from edgeguard.errors import UserError

MODEL_NAME, SAMPLES_NAME = "model.onnx", "samples"
PACKAGES = ("anomalib==2.9.0", "onnx", "onnxscript")
_FEWEST_PICTURES = 20
_MOST_PICTURES = 1000
_MOST_FITTED = 200
# `pin` needs this many for a picture reference.
_FEWEST_HELD_OUT = 8
_STEP_WITHIN_S = 3600
_LINES_SHOWN = 15


class Source(NamedTuple):
    path: Path
    size: tuple[int, int]
    digest: bytes  # of its pixels


def split(pictures: Sequence[Source]) -> tuple[list[Source], list[Source]]:
    """Those to fit on, and those held out. Pure. A copy counts once, so no picture is on both sides."""
    distinct = sorted({each.digest: each for each in pictures}.values(), key=lambda each: each.digest)
    if len(distinct) < _FEWEST_PICTURES:
        raise UserError(
            f"there are {len(distinct)} different good pictures, and {_FEWEST_PICTURES} are needed"
        )
    held_out = max(_FEWEST_HELD_OUT, len(distinct) // 4, len(distinct) - _MOST_FITTED)
    return distinct[held_out:], distinct[:held_out]


def train(
    good: Path, bad: Path | None, output: Path, venv: Path, bit_depth: int | None, tell: Callable[[str], None]
) -> None:
    """`output` appears only when it is whole."""
    pictures = _sources(good, bit_depth)
    fitted, held_out = split(pictures)
    defects = _sources(bad, bit_depth) if bad else []
    if twice := {each.digest for each in pictures} & {each.digest for each in defects}:
        raise UserError(f"{next(each.path for each in defects if each.digest in twice)} is both good and bad")
    sizes = Counter(each.size for each in pictures)
    [(size, _)] = sizes.most_common(1)
    if any(each.size != size for each in (*pictures, *defects)):
        tell(
            "The pictures differ in size, so all are scaled to {}×{}. The camera must give that.".format(
                *size
            )
        )
    python = _anomalib_python(venv, tell)
    with tempfile.TemporaryDirectory(dir=output.absolute().parent, prefix=".train-") as scratch:
        draft, folder = Path(scratch, "draft"), Path(scratch, "fit")
        samples = draft / SAMPLES_NAME
        for sources, place in ((fitted, folder), (held_out, samples / "good"), (defects, samples / "bad")):
            _write(sources, place, size, bit_depth)
        tell(f"Fitting PatchCore on {len(fitted)} pictures. {len(held_out)} others are held out as samples.")
        script = str(files("edgeguard_models") / "fit_anomaly.py")
        _run("anomalib could not fit the model", python, script, folder, draft / MODEL_NAME)
        draft.rename(output)


def _sources(folder: Path, bit_depth: int | None) -> list[Source]:
    if not (names := list_images(folder, subfolders=True)):
        raise UserError(f"{folder} has no pictures")
    if len(names) > _MOST_PICTURES:
        raise UserError(f"{folder} has {len(names)} pictures, and {_MOST_PICTURES} is the most")
    sources = []
    for path in (folder / name for name in names):
        image = _read(path, bit_depth)
        sources.append(
            Source(path, (image.shape[1], image.shape[0]), hashlib.sha256(image.tobytes()).digest())
        )
    return sources


def _read(path: Path, bit_depth: int | None) -> Picture:
    try:
        image = read_image(path)
    except UnreadableImageError as error:
        raise UserError(f"{path} cannot be read: {error}") from None
    if problem := depth_problem(image, bit_depth):
        raise UserError(f"{path}: {problem}. Give it as --bit-depth")
    return image


def _write(sources: Sequence[Source], folder: Path, size: tuple[int, int], bit_depth: int | None) -> None:
    """As the service would see them, so that the model is fitted on the same levels."""
    fitter, frame = Fitter(bit_depth or 16), np.empty((size[1], size[0], 3), np.uint8)
    for number, source in enumerate(sources, 1):
        folder.mkdir(parents=True, exist_ok=True)
        fitter.fit(_read(source.path, bit_depth), frame)
        (folder / f"{number}-{source.path.stem[:60]}.png").write_bytes(
            cv2.imencode(".png", frame)[1].tobytes()
        )


def _anomalib_python(venv: Path, tell: Callable[[str], None]) -> Path:
    python = venv / "bin/python"
    if not python.exists():
        _run(f"no venv could be made in {venv}", sys.executable, "-m", "venv", venv)
    if not any(venv.glob(f"lib/python*/site-packages/{PACKAGES[0].replace('==', '-')}.dist-info")):
        tell(f"Installing anomalib in {venv}. It takes several GB, and is needed only once.")
    # Compiling all of torch ahead takes longer than the fitting, which imports a small part of it.
    install = ("-m", "pip", "install", "--quiet", "--no-compile")
    _run("anomalib could not be installed", python, *install, *PACKAGES)
    return python


def _run(failure: str, *command: str | Path) -> None:
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    try:
        done = subprocess.run(command, capture_output=True, env=environment, timeout=_STEP_WITHIN_S)
    except subprocess.TimeoutExpired:
        raise UserError(f"{failure}: it took more than an hour") from None
    if done.returncode:
        lines = (done.stdout + done.stderr).decode(errors="replace").splitlines()
        raise UserError("\n".join([f"{failure}:", *lines[-_LINES_SHOWN:]]))
