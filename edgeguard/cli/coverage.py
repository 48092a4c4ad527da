"""Show what was inspected between two times, by which model, and what was not."""

import argparse
import json
import time
from collections.abc import Iterator
from typing import Any

from edgeguard.cli import arguments, client
from edgeguard.cli.text import local_time, say
from edgeguard.config.locating import locate
from edgeguard.errors import NotRunningError, UserError
from edgeguard.reporting.coverage import coverage_message
from edgeguard.sentences.because import SENTENCES as BECAUSE
from edgeguard.storage.coverage import stretches
from edgeguard.storage.database import reading
from edgeguard.storage.records import read_cameras, read_runs
from edgeguard.units import format_duration

_DEFAULT_SPAN_S = 24 * 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    arguments.add_time(parser, "--since", "24 hours before --until, or the first run if that is later")
    arguments.add_time(parser, "--until", "now")
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    home = locate(args.config)
    if args.since is not None and args.since >= min(args.until or time.time(), time.time()):
        raise UserError("--since must be before --until, and in the past")
    try:
        stored_until_s = client.ask(home, "checkpoint")
    except NotRunningError:
        stored_until_s = {}
    until_s = min(args.until or time.time(), time.time())
    with reading(home.state_dir) as database:
        since_s = args.since
        if since_s is None:
            first_s = min(
                (started_s for started_s, _ in read_runs(database) if started_s < until_s), default=0
            )
            since_s = max(until_s - _DEFAULT_SPAN_S, first_s)
        for camera in dict.fromkeys(
            [*home.cameras, *stored_until_s, *read_cameras(database, since_s, until_s)]
        ):
            end_s = max(since_s, min(until_s, stored_until_s.get(camera, until_s)))
            found = stretches(database, camera, since_s, end_s, is_running=bool(stored_until_s))
            message = coverage_message(home.device, camera, since_s, end_s, found)
            if args.json:
                print(json.dumps(message, ensure_ascii=False))
            else:
                for line in _lines(message):
                    say(line)
    return 0


def _lines(message: dict[str, Any]) -> Iterator[str]:
    since, until = local_time(message["since"]), local_time(message["until"])
    yield f"Camera {message['camera']}, {since} to {until} (local time)"
    yield (
        f"  {message['frames_captured']} frames: {message['frames_inspected']} inspected "
        f"({message['frames_by_lighter_model']} by a lighter model), {message['frames_missed']} missed"
    )
    for stretch in message["stretches"]:
        times = f"{local_time(stretch['from_ts'])}  {format_duration(stretch['duration_s']):>8}"
        yield f"  {times}  {_describe(stretch)}"


def _describe(stretch: dict[str, Any]) -> str:
    inspected = ", ".join(f"{count} frames by {model}" for model, count in stretch["inspected"].items())
    missed = ", ".join(
        f"{count} frames ({BECAUSE.get(why, why)})" for why, count in stretch["missed"].items()
    )
    because = BECAUSE.get(stretch["reason"], stretch["reason"])
    words = {
        "inspected": f"inspected: {inspected}",
        "lighter_model": f"LIGHTER MODEL: {inspected}",
        "partly_missed": f"PARTLY MISSED: {missed}; inspected: {inspected}",
        "missed": f"MISSED: {missed}",
        "idle": f"idle: {because}",
        "blind": f"NOT INSPECTED: {because}",
        "unknown": f"UNKNOWN: {because}",
    }
    return words[stretch["verdict"]]
