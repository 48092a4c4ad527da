"""List the stored events, oldest first, whether or not the service is running."""

import argparse
import json
import sys

from edgeguard.cli import arguments
from edgeguard.cli.text import event_line, say
from edgeguard.config.locating import locate
from edgeguard.storage.database import reading
from edgeguard.storage.records import read_events


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    arguments.add_time(parser, "--since", "all that is kept")
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    state_dir = locate(args.config).state_dir
    message = None
    with reading(state_dir) as database:
        for message in read_events(database, args.since):
            if args.json:
                print(message)
            else:
                say(event_line(json.loads(message)))
    if message is None:
        print(f"No events in {state_dir}.", file=sys.stderr)
    return 0
