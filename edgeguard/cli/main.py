"""The entry point. Only the chosen command's module is imported, which keeps the supervisor small."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Callable, Sequence

from edgeguard import __version__
from edgeguard.cli.arguments import CommandParser
from edgeguard.errors import UnreachableError, UserError
from edgeguard.text.redaction import redact

COMMANDS = {
    "demo": "run the whole system on a simulated wafer line",
    "train": "fit an anomaly model on pictures of good parts",
    "init": "try cameras and models, and write a first config",
    "check": "check a config, and load its models",
    "detect": "run one model on an image, a folder or a video",
    "run": "run the service in this terminal",
    "install": "install the service under systemd, or remove it",
    "doctor": "check this device, and say how to repair what is wrong",
    "status": "show how the running service is doing",
    "watch": "show each frame's result as it comes",
    "plc": "show the PLC's registers, triggers and mistakes, live",
    "events": "list what has happened",
    "coverage": "show what was inspected, by which model, and what was not",
    "parts": "find parts, their verdicts and their pictures",
    "yield": "count parts by shift, hour, day, product, lot or label",
    "challenges": "list the master parts that were put through, and how they were judged",
    "review": "say whether a part was good or bad",
    "export": "copy kept pictures and their findings, for training",
    "pin": "record the cameras' settings and the models in a lock file",
    "validate": "run each model on the known samples, and count its mistakes",
    "apply": "switch the running service to the edited config",
    "history": "list who changed the config, and when",
    "rollback": "go back to the previous config and models",
    "shadow": "compare the revision in the shadow with the line",
    "release": "sign a site file, its models and its samples, for a fleet",
    "rollout": "bring a release to a fleet, in waves",
    "backup": "save all that a spare device needs, while the line runs",
    "restore-backup": "make a spare from a back-up",
    "ctl": "give the running service a command",
    "dashboard": "serve the operators' web page",
    "users": "list, add or remove the dashboard's users",
    "telemetry": "show the device's load, memory and temperature",
    "replay": "try the config's limits on recorded readings",
    "report": "write an HTML page of plots, incidents and evidence",
}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="edgeguard", description="Keeps a camera inspection line inspecting."
    )
    parser.add_argument("--version", action="version", version=f"edgeguard {__version__}")
    commands = parser.add_subparsers(
        title="commands", metavar="COMMAND", required=True, parser_class=CommandParser
    )
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if arguments[:1] == [name]:
            gc.disable()  # Imports leave no garbage, and to search them for it slows the start by a tenth.
            module = importlib.import_module(f"edgeguard.cli.{name.replace('-', '_')}")
            if argv is None:
                gc.freeze()
            gc.enable()
            command.description = module.__doc__
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(arguments or ["--help"])
    try:
        code: int = _run(args)
        sys.stdout.flush()
    except (UserError, UnreachableError) as error:
        print(f"edgeguard: {redact(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return code


def _run(args: argparse.Namespace) -> int:
    run: Callable[[argparse.Namespace], int] = args.run
    if os.geteuid() != 0 or getattr(args, "config", None) is None:
        return run(args)
    from edgeguard.deploy.sudo import on_behalf_of_the_service

    with on_behalf_of_the_service(args.config):
        return run(args)
