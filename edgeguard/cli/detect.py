"""Run one model on an image, a folder of images or a video, and print a result for each frame."""

import argparse
import sys
import time
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from edgeguard.capture.fitting import Fitter, size_of
from edgeguard.capture.sources.recorded import recorded_frames
from edgeguard.cli import arguments
from edgeguard.cli.text import result_line, say
from edgeguard.config.loading import ConfigFile
from edgeguard.errors import ModelError, UserError
from edgeguard.inference.detector import Detector, Image, detect
from edgeguard.inference.drawing import draw
from edgeguard.inference.load import load_detector
from edgeguard.pinning.revision import read_revision
from edgeguard.reporting.results import FrameRecord, Inspection, RunIdentity, result_message
from edgeguard.station.rules import judge


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    parser.add_argument("input", type=Path, metavar="INPUT", help="an image, a folder of images or a video")
    parser.add_argument("--model", metavar="NAME", help="a rung's name; default: the first")
    parser.add_argument("--draw", type=Path, metavar="FOLDER", help="write each frame there, with its boxes")
    parser.add_argument("--frames", type=int, metavar="N", help="stop after this many")
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    revision = read_revision(args.config, needs_secrets=False)
    file, device = revision.file, revision.config.device
    names = [model.name for model in file.config.models]
    if args.model is not None and args.model not in names:
        raise UserError(f'{file.path} has no model "{args.model}"; it has {", ".join(names)}')
    if args.frames is not None and args.frames < 1:
        raise UserError("--frames should be 1 or more")
    rung = names.index(args.model) if args.model else 0
    try:
        _detect_all(file, RunIdentity(device.id, device.product, revision.contents.id), rung, args)
    except ModelError as error:
        raise UserError(file.model_problem(rung, error.key, str(error))) from None
    return 0


def _detect_all(file: ConfigFile, identity: RunIdentity, rung: int, args: argparse.Namespace) -> None:
    spec = file.config.model_spec(rung)
    camera_name, camera = next(iter(file.config.cameras.items()))
    fitter = Fitter(camera.bit_depth)
    detector: Detector | None = None
    for seq, frame in enumerate(islice(recorded_frames(args.input), args.frames)):
        record = FrameRecord(camera_name, seq, time.monotonic(), name=frame.name, outcome="unreadable")
        if frame.image is not None and (size := size_of(frame.image)) is not None:
            picture = np.empty((size[1], size[0], 3), np.uint8)
            fitter.fit(frame.image, picture)
            with redirect_stdout(sys.stderr):  # what a plug-in prints is not a result
                if detector is None:
                    detector = load_detector(spec)
                    detect(detector, picture)  # a warm-up, left out of the timing
                record.captured_s = time.monotonic()
                found = detect(detector, picture)
            latency_ms = (time.monotonic() - record.captured_s) * 1000
            verdict = judge(found, detector.info.labels, next(iter(file.config.cameras.values())))
            record.outcome = Inspection(spec.name, detector.info.labels, found, verdict, latency_ms)
            if args.draw is not None:
                stem = f"{seq:06d}-{Path(frame.name or args.input).stem}"
                _save(args.draw / f"{stem}.jpg", draw(picture, found, detector.info.labels))
        result = result_message(identity, record)
        if args.json:
            print(result.model_dump_json(), flush=True)
        else:
            say(result_line(result.model_dump()))


def _save(path: Path, picture: Image) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(".jpg", picture)[1].tobytes())
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}") from None
