"""Print the events that the playbook would raise on a recorded trace."""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import TextIO

from edgeguard.cli.arguments import add_config, add_json
from edgeguard.cli.text import say
from edgeguard.config.loading import load_config
from edgeguard.replay.player import replay
from edgeguard.replay.trace import Row, Trace, open_trace

_PROGRESS_EVERY_S = 2.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("trace", type=Path, metavar="TRACE", help="a CSV file with t_s or ts, and readings")
    parser.add_argument(
        "--date-order", choices=("day-first", "month-first"), help="for dates such as 03/04/2026"
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config, needs_secrets=False).config
    with open_trace(args.trace) as file:
        trace = Trace(file, day_first=args.date_order and args.date_order == "day-first")
        if trace.ignored_columns:
            print(f"Columns that no rule reads: {', '.join(trace.ignored_columns)}", file=sys.stderr)
        events = 0
        for event in replay(config, _with_progress(trace.rows(), file)):
            events += 1
            when = event.ts[:19] if event.clock_synced is None else timedelta(seconds=round(event.t_s))
            line = f"{when!s:>19}  {event.severity:<8}  {event.kind:<16}  {event.message}"
            say(event.model_dump_json() if args.json else line)
    if not events:
        print("The playbook raises no event on this trace.", file=sys.stderr)
    return 0


def _with_progress(rows: Iterator[Row], file: TextIO) -> Iterator[Row]:
    size_bytes = os.fstat(file.fileno()).st_size
    next_s = time.monotonic() + _PROGRESS_EVERY_S
    for count, row in enumerate(rows, 1):
        if count % 1000 == 0 and time.monotonic() >= next_s:
            next_s = time.monotonic() + _PROGRESS_EVERY_S
            print(f"Replayed {count:,} rows ({file.buffer.tell() / size_bytes:.0%})", file=sys.stderr)
        yield row
