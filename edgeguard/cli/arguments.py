"""The arguments that several commands share."""

import argparse
import re
import time
from datetime import datetime
from pathlib import Path

from edgeguard.units import parse_duration_s


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="the TOML config file")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def add_time(parser: argparse.ArgumentParser, flag: str, default: str) -> None:
    forms = '"2026-03-01 14:00" or "14:00" (local time), ISO 8601 with a zone, or "8h" (ago)'
    parser.add_argument(flag, type=unix_s, metavar="T", help=f"{forms}; default: {default}")


def duration_s(text: str) -> float:
    try:
        return parse_duration_s(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def unix_s(text: str) -> float:
    from dateutil import parser as dates

    text = text.strip()
    if text.lower() == "now":
        return time.time()
    try:
        return time.time() - parse_duration_s(re.sub(r"(?i)^-|\s*ago$", "", text))
    except ValueError:
        pass
    try:
        if re.fullmatch(r"[\d.]{1,7}|[\d.]{9,}", text):
            raise ValueError
        readings = {
            dates.parse(text, dayfirst=day_first) for day_first in (False, not re.match(r"\d{4}", text))
        }
        moment: datetime = readings.pop()
        if not readings:
            return moment.timestamp()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            f'cannot read "{text}"; write "2026-03-01 14:00", "14:00" or "8h"'
        ) from None
    raise argparse.ArgumentTypeError(f'"{text}" could be day first or month first; write it like 2026-03-01')
