"""Switch the running service back to the previous revision. Your files are not changed."""

import argparse

from edgeguard.cli import arguments, client
from edgeguard.cli.text import say, say_diff
from edgeguard.config.locating import locate
from edgeguard.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)


def run(args: argparse.Namespace) -> int:
    reply = client.ask(locate(args.config), "command", timeout_s=None, command={"action": "rollback"})
    if not reply["ok"]:
        raise UserError(reply["message"])
    say_diff(reply["data"]["diff"])
    say(reply["message"])
    say("The files still hold the edit. It is not used again, even after a restart, until you apply it.")
    return 0
