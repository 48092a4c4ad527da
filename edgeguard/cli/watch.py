"""Show each frame's result as it comes from the running service. No broker is needed."""

import argparse
import json
import sys
from contextlib import suppress

from edgeguard.cli import arguments, client
from edgeguard.cli.text import local_time, result_line, say
from edgeguard.config.locating import locate
from edgeguard.errors import UnreachableError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    home = locate(args.config)
    try:
        for line in client.stream(home, "watch"):
            if args.json:
                print(line, flush=True)
            else:
                result = json.loads(line)
                say(f"{local_time(result['ts'], date=False)}  {result_line(result)}")
    except KeyboardInterrupt:
        return 0
    with suppress(UnreachableError):
        client.ask(home, "status")
        print("edgeguard: the service hung up, because the results were read too slowly", file=sys.stderr)
        return 1
    return 0
