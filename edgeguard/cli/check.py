"""Validate a config and load each of its models, without touching cameras or a running service."""

import argparse
import asyncio
import sys

from edgeguard.cli import arguments
from edgeguard.cli.text import say
from edgeguard.config.loading import load_config
from edgeguard.errors import UserError
from edgeguard.supervisor.checking import check


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)


def run(args: argparse.Namespace) -> int:
    findings = asyncio.run(check(load_config(args.config)))
    for name, ready in findings.ready.items():
        info = ready.info
        facts = [
            info.layout,
            info.input_size and "{}×{}".format(*info.input_size),
            f"{len(info.labels)} labels" if info.labels else "no labels",
            f"{ready.warm_ms:.1f} ms on a blank frame ({info.provider})",
            info.fallback,
        ]
        say(f"{name}: {', '.join(str(fact) for fact in facts if fact)}")
    for note in findings.notes:
        print(f"note: {note}", file=sys.stderr)
    if findings.problems:
        raise UserError("\n".join(findings.problems))
    say(f"{args.config} is valid.")
    return 0
