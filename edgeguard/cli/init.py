"""Try the cameras and models, and write a first config. Its limits come from what was measured."""

import argparse
import os
import re
import shlex
import socket
import sys
from pathlib import Path
from typing import get_args

from edgeguard.cli.arguments import file_path
from edgeguard.cli.text import say
from edgeguard.errors import UserError
from edgeguard.modelspec import LayoutName, ProviderName
from edgeguard.redaction import redact
from edgeguard.setup.first_config import Wishes, write_first_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "output",
        nargs="?",
        type=file_path,
        default="edgeguard.toml",
        metavar="CONFIG",
        help="default: %(default)s",
    )
    add(
        "--camera",
        action="append",
        metavar="[NAME=]SOURCE",
        help="an RTSP URL, /dev/video0, gst:PIPELINE, a video, a folder or sim:wafer; repeat it for each "
        "camera. The other options apply to all of them",
    )
    add(
        "--model", type=file_path, action="append", metavar="FILE", help="an ONNX file; repeat it, best first"
    )
    add("--id", default=socket.gethostname(), help="this device's name; default: the host's")
    add("--size", type=_size, metavar="WxH", help="the size that frames must have; default: the camera's")
    add("--fps", type=float, help="the frame rate to expect; default: the camera's")
    add("--triggered", action="store_true", help="the camera sends a frame only when a part comes")
    add("--loop", action="store_true", help="repeat a video or folder")
    add("--labels", type=Path, metavar="FILE", help="the class names, if the model's file has none")
    layouts = get_args(LayoutName)
    add(
        "--layout",
        choices=layouts,
        metavar="LAYOUT",
        help=f"the kind of model, if it is not recognised: {', '.join(layouts)}",
    )
    add("--input-size", type=_size, metavar="WxH", help="for a model whose input has no fixed size")
    add("--good-labels", type=_names, metavar="A,B", help="for a classifier: the labels that pass")
    add("--region", type=_region, metavar="X1,Y1,X2,Y2", help="inspect only this part of the frame")
    add("--tile", type=int, metavar="PIXELS", help="inspect in overlapping tiles of this size")
    add("--provider", choices=get_args(ProviderName), help="default: auto")
    add("--mqtt", metavar="URL", help="the broker; default: none")
    add("--force", action="store_true", help="replace CONFIG if it exists")


def run(args: argparse.Namespace) -> int:
    if os.path.lexists(args.output) and not args.force:
        raise UserError(f"{args.output} exists; give --force to replace it")
    if not os.access(folder := args.output.absolute().parent, os.W_OK):
        raise UserError(f"the folder {folder} does not exist, or cannot be written")
    sources = args.camera or [_ask("Camera (RTSP URL, /dev/video0, a video or a folder)", "--camera")]
    models = args.model or [Path(_ask("Best model (ONNX file)", "--model"))]
    while not args.model and (lighter := _ask("A lighter model, or Enter to finish")):
        models.append(Path(lighter))
    wishes = Wishes(
        device=args.id,
        sources=_by_name(sources),
        models=models,
        size=args.size,
        fps=args.fps,
        triggered=args.triggered,
        loop=args.loop,
        labels=args.labels,
        layout=args.layout,
        input_size=args.input_size,
        good_labels=args.good_labels,
        region=args.region,
        tile=args.tile,
        provider=args.provider,
        mqtt_url=args.mqtt,
    )
    write_first_config(args.output, wishes, lambda line: say(redact(line)))
    config = shlex.quote(str(args.output))
    say(f"Next, while good parts are in view: edgeguard pin {config}")
    say(f"Then: edgeguard run {config}")
    return 0


def _by_name(given: list[str]) -> dict[str, str]:
    sources: dict[str, str] = {}
    for number, text in enumerate(given, 1):
        # A path may have "=" in its name too.
        named = None if os.path.lexists(text) else re.fullmatch(r"([\w-]+)=(.+)", text, re.DOTALL)
        name = named[1] if named else "main" if len(given) == 1 else f"camera{number}"
        if name in sources:
            raise UserError(f'two cameras have the name "{name}"')
        sources[name] = named[2] if named else text
    return sources


def _ask(question: str, required_flag: str | None = None) -> str:
    answer = ""
    if sys.stdin is not None and sys.stdin.isatty():
        print(f"{question}: ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline().strip()
    if required_flag and not answer:
        raise UserError(f"{required_flag} is required")
    return answer


def _size(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"\s*(\d+)\s*(?:[xX×]\s*(\d+)\s*)?", text):
        return int(match[1]), int(match[2] or match[1])
    raise argparse.ArgumentTypeError(f'cannot read "{text}"; write it like 1280x720')


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _region(text: str) -> list[int]:
    if re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*){3}", text):
        return [int(number) for number in text.split(",")]
    raise argparse.ArgumentTypeError(f'cannot read "{text}"; write it like 400,200,2000,1800')
