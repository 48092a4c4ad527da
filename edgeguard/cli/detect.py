"""Run one model on an image, a folder of images or a video, and print a result for each frame."""

import argparse
import sys
import time
from collections import Counter
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from edgeguard.capture.fitting import Fitter, depth_problem, is_same_view, size_of
from edgeguard.capture.sources.recorded import recorded_frames
from edgeguard.cli import arguments
from edgeguard.cli.products import product_named
from edgeguard.cli.text import frames, result_line, say
from edgeguard.config.loading import ConfigFile
from edgeguard.config.schema import Config
from edgeguard.core.frames.frame import Frame, Inspection, RunIdentity, result_json
from edgeguard.core.rules import judge, rule_problems
from edgeguard.errors import ModelError, UserError
from edgeguard.inference.detector import Detector, Image, detect
from edgeguard.inference.drawing import draw
from edgeguard.inference.load import load_detector
from edgeguard.messages.result import Result
from edgeguard.pinning.revision import read_revision
from edgeguard.pixels import Picture, RawPicture
from edgeguard.types import MissReason

_LABELS_LISTED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    parser.add_argument("input", type=Path, metavar="INPUT", help="an image, a folder of images or a video")
    parser.add_argument("--model", metavar="NAME", help="a model's name; default: the camera's best")
    parser.add_argument(
        "--camera", metavar="NAME", help="use this camera's region and rules; default: the first"
    )
    parser.add_argument(
        "--product", metavar="NAME", help="use this product's settings; default: device.product"
    )
    parser.add_argument(
        "--draw", type=Path, metavar="FOLDER", help="write each frame there, with its findings"
    )
    parser.add_argument("--frames", type=int, metavar="N", help="stop after this many frames")
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    revision = read_revision(args.config, needs_secrets=False)
    if args.product is not None:
        revision = product_named(revision, args.product)
    file, device = revision.file, revision.config.device
    if args.frames is not None and args.frames < 1:
        raise UserError("--frames should be 1 or more")
    camera, place = _choose(file.path, file.config, args.camera, args.model)
    identity = RunIdentity(device.id, device.product, revision.contents.id)
    inspector, summary = _Inspector(file, camera, place), _Summary()
    size = (file.config.cameras[camera].width, file.config.cameras[camera].height)
    try:
        for seq, frame in enumerate(islice(recorded_frames(args.input, size), args.frames)):
            record = Frame(camera, seq, time.monotonic(), name=frame.name, run=identity)
            name = f"{seq:06d}-{Path(frame.name or args.input).stem}.jpg"
            with redirect_stdout(sys.stderr):  # What a plug-in prints is not a result.
                inspector.inspect(frame.image, record, args.draw and args.draw / name)
            record.finished_s, record.finished_unix_s = time.monotonic(), time.time()
            summary.add(result := Result.model_validate_json(result_json(record)))
            if args.json:
                print(result.model_dump_json(), flush=True)
            else:
                say(result_line(result.model_dump()))
    except ModelError as error:
        raise UserError(file.model_problem(place, error.key, str(error))) from None
    if not args.json:
        say(str(summary))
    return 0


def _choose(path: Path, config: Config, camera: str | None, model: str | None) -> tuple[str, int]:
    """The camera's name and the model's place. Either follows from the other."""
    names = [each.name for each in config.models]
    if model is not None and model not in names:
        raise UserError(f'{path} has no model "{model}"; it has {", ".join(names)}')
    if camera is not None and camera not in config.cameras:
        raise UserError(f'{path} has no camera "{camera}"; it has {", ".join(config.cameras)}')
    if model is None:
        camera = camera or next(iter(config.cameras))
        return camera, config.ladder_of(camera).models[0]
    place = names.index(model)
    return camera or next(ladder.cameras[0] for ladder in config.ladders if place in ladder.models), place


class _Inspector:
    """The model is loaded at the first picture, so that a wrong INPUT is reported without that wait."""

    def __init__(self, file: ConfigFile, camera: str, place: int) -> None:
        self._file, self._name, self._spec = file, camera, file.config.model_spec(place)
        self._camera = file.config.cameras[camera]
        self._fitter = Fitter(self._camera.bit_depth)
        self._detector: Detector | None = None

    def inspect(self, image: Picture | None, record: Frame, drawing: Path | None) -> None:
        camera, picture = self._camera, self._fitted(image)
        if isinstance(picture, str):
            record.outcome = picture
            return
        if self._detector is None:
            self._detector = self._load()
            detect(self._detector, picture, camera.region)  # This warm-up is left out of the timing.
        record.captured_s = time.monotonic()
        found, labels = detect(self._detector, picture, camera.region), self._detector.info.labels
        latency_ms = (time.monotonic() - record.captured_s) * 1000
        record.outcome = Inspection(self._spec.name, labels, found, judge(found, labels, camera), latency_ms)
        if drawing is not None:
            _save(drawing, draw(np.asarray(picture), found, labels, camera.region, camera.ignore))

    def _fitted(self, image: Picture | None) -> Picture | MissReason:
        if image is None or (size := size_of(image)) is None:
            return "unreadable"
        camera = self._camera
        if problem := depth_problem(image, camera.request(self._name).bit_depth):
            print(f"note: a frame is unreadable: {problem}", file=sys.stderr)
            return "unreadable"
        # These settings are in the camera's pixels, so the picture is given its size, as in the service.
        if camera.region or camera.ignore or any(rule.min_size for rule in camera.rules.values()):
            if not is_same_view(size, (camera.width, camera.height), may_enlarge=camera.on_drift == "adapt"):
                return "off_pin"
            size = (camera.width, camera.height)
        if isinstance(image, RawPicture) and size == size_of(image):
            return image  # As the service has it, so that both give one answer.
        picture = np.empty((size[1], size[0], 3), np.uint8)
        self._fitter.fit(image, picture)
        return picture

    def _load(self) -> Detector:
        detector = load_detector(self._spec)
        problems = [
            self._file.problem(("cameras", self._name, *key), cause)
            for key, cause in rule_problems(self._camera, self._spec.name, detector.info)
        ]
        if problems:
            raise UserError("\n".join(problems))
        for note in detector.info.notes:
            say(note)
        return detector


class _Summary:
    def __init__(self) -> None:
        self._results: Counter[str] = Counter()
        self._labels: Counter[str] = Counter()
        self._total_ms = 0.0

    def add(self, result: Result) -> None:
        self._results[result.result] += 1
        self._labels.update(detection.label for detection in result.detections)
        self._total_ms += result.latency_ms or 0

    def __str__(self) -> str:
        clear, detected, missed = (self._results[each] for each in ("clear", "detected", "not_inspected"))
        total = clear + detected + missed
        text = f"{frames(total)}: {clear} clear, {detected} detected, {missed} not inspected."
        if self._labels:
            found = ", ".join(f"{count} {label}" for label, count in self._labels.most_common(_LABELS_LISTED))
            text += f" Found: {found}{' and others' * (len(self._labels) > _LABELS_LISTED)}."
        return text + (f" Mean time: {self._total_ms / (total - missed):.1f} ms." if total > missed else "")


def _save(path: Path, picture: Image) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(".jpg", picture)[1].tobytes())
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}") from None
