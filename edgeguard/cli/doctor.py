"""Check what goes wrong on a real device, and say how to fix it. It leaves a running service alone.

Exits 0 if nothing failed, 1 if something did, and 2 if the config cannot be used.
"""

import argparse
import json
import os
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from edgeguard.cli import arguments, client
from edgeguard.cli.text import say
from edgeguard.config.locating import locate
from edgeguard.errors import UserError
from edgeguard.setup.doctor import Doctor
from edgeguard.setup.hardware import hardware_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    arguments.add_json(parser)
    parser.add_argument(
        "--hardware",
        type=Path,
        metavar="FILE",
        help="also write versions, raw readings and timings to this new file, to send to the developers",
    )


def run(args: argparse.Namespace) -> int:
    if args.hardware is not None and os.path.lexists(args.hardware):
        raise UserError(f"{args.hardware} exists; give --hardware the name of a new file")
    doctor, findings = Doctor(args.config, lambda request: client.ask(locate(args.config), request)), []
    for name, finding in doctor.examine():
        findings.append((name, finding))
        if args.json:
            print(json.dumps({"check": name, **asdict(finding)}), flush=True)
            continue
        say(f"{finding.level:<8} {name:<10} {finding.message}")
        if finding.fix:
            say(f"{'':<19} Fix: {finding.fix}")
    levels = Counter(finding.level for _, finding in findings)
    if not args.json:
        say(f"ok: {levels['ok']}, warnings: {levels['warning']}, failed: {levels['fail']}")
    if args.hardware is not None:
        try:
            args.hardware.write_text(hardware_report(doctor, findings), encoding="utf-8")
        except OSError as error:
            raise UserError(f"{args.hardware} cannot be written: {error.strerror}") from None
    return 2 if doctor.is_config_broken else int(levels["fail"] > 0)
