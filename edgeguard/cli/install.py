"""Set edgeguard up as a systemd service that starts at boot. It is safe to run again."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from edgeguard.cli.arguments import installed_config
from edgeguard.cli.text import say
from edgeguard.deploy.installing import KEPT, Installation, removal_steps
from edgeguard.deploy.obstacles import machine_obstacles
from edgeguard.deploy.steps import Step, StepError
from edgeguard.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config",
        type=Path,
        nargs="?",
        metavar="CONFIG",
        help="the TOML config file; default: the installed service's",
    )
    parser.add_argument("--dry-run", action="store_true", help="show the steps and the unit; change nothing")
    parser.add_argument("--undo", action="store_true", help="remove the service, and keep its data")
    parser.add_argument("--skip-check", action="store_true", help="do not load the models or build engines")


def run(args: argparse.Namespace) -> int:
    args.config = args.config or installed_config()
    if args.config is None and not args.undo:
        raise UserError("name the config that the service is to run: edgeguard install CONFIG")
    if not args.dry_run:
        _refuse(machine_obstacles())
    try:
        (_undo if args.undo else _install)(args)
    except (StepError, OSError) as error:
        print(f"edgeguard: {error}", file=sys.stderr)
        return 1
    return 0


def _install(args: argparse.Namespace) -> None:
    installation = Installation(args.config)
    if not args.dry_run:
        _refuse(installation.obstacles())
    _take(installation.steps(checks=not args.skip_check), args.dry_run)
    if args.dry_run:
        print(f"\n{installation.unit}", end="", flush=True)
        _refuse(installation.obstacles())
    else:
        say(f"The service is running. See how it does with: sudo edgeguard status {installation.config_path}")


def _undo(args: argparse.Namespace) -> None:
    steps = removal_steps()
    _take(steps, args.dry_run)
    say(KEPT if steps else "The service is not installed.")


def _take(steps: Iterable[Step], dry_run: bool) -> None:
    for step in steps:
        say(f"would {step.words}" if dry_run else f"* {step.words}")
        if not dry_run:
            step.take()


def _refuse(obstacles: Iterable[str]) -> None:
    if found := "\n".join(obstacles):
        raise UserError(found)
