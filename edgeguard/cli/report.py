"""Write one HTML page with plots, actions and evidence, whether or not the service is running."""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from edgeguard.cli import arguments, client
from edgeguard.cli.text import say
from edgeguard.config.locating import Home, locate
from edgeguard.config.schema import Config
from edgeguard.errors import UserError
from edgeguard.pinning.choosing import config_in_use
from edgeguard.pinning.history import read_history
from edgeguard.pinning.revision import reread
from edgeguard.recorder.findings import gather
from edgeguard.recorder.history import RecordedHistory, write_trace
from edgeguard.recorder.page import page
from edgeguard.store.database import reading
from edgeguard.store.records import read_runs

_DEFAULT_SPAN_S = 24 * 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    arguments.add_time(parser, "--since", "24 hours before --until, or the first run if that is later")
    arguments.add_time(parser, "--until", "now")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="the page; default: edgeguard-report-DATE-TIME.html"
    )
    parser.add_argument(
        "--trace", type=Path, metavar="FILE", help="also write the history as a CSV for replay"
    )


def run(args: argparse.Namespace) -> int:
    home = locate(args.config)
    config = _config_that_ran_last(args.config, home)
    output = args.output or Path(time.strftime("edgeguard-report-%Y%m%d-%H%M%S.html"))
    named = [path.resolve() for path in (args.config, output, args.trace) if path is not None]
    if len(set(named)) < len(named):
        raise UserError("CONFIG, --output and --trace must be different files")
    if args.since is not None and args.since >= min(args.until or time.time(), time.time()):
        raise UserError("--since must be before --until, and in the past")
    checkpoint = client.checkpoint(home, with_recording=True)
    until_s = min(args.until or time.time(), time.time())
    since_s = _default_since_s(config.state_dir, until_s) if args.since is None else args.since
    content = page(gather(config, since_s, until_s, checkpoint))
    with _writing(output) as file:
        file.write(content)
    say(str(output))
    if args.trace is not None:
        history = RecordedHistory(config.state_dir, since_s, until_s)
        if next(history.rows(), None) is None:
            raise UserError(f"{args.trace} was not written: {config.state_dir} has no history of that time")
        with _writing(args.trace) as file:
            write_trace(history.rows(), file)
        say(str(args.trace))
    return 0


def _config_that_ran_last(path: Path, home: Home) -> Config:
    """The file may hold an edit that was rejected, rolled back or never applied."""
    with suppress(UserError, ValueError):
        history = read_history(home.state_dir)
        if history.current is not None:
            revision = reread(path, history.current.contents, needs_secrets=False)
            if history.product in revision.file.products:
                revision = revision.for_product(history.product or "")
            if revision.config.state_dir == home.state_dir:
                return revision.config
    return config_in_use(path, home)


def _default_since_s(state_dir: Path, until_s: float) -> float:
    starts_s: list[float] = []
    with suppress(UserError), reading(state_dir) as database:  # The page tells of a damaged one.
        starts_s = [started_s for started_s, _ in read_runs(database) if started_s < until_s]
    # The history outlives a database that was set aside.
    if first := next(RecordedHistory(state_dir, 0, until_s).rows(), None):
        starts_s.append(first["unix_s"] - first["span_s"])
    return max(until_s - _DEFAULT_SPAN_S, min(starts_s, default=0))


@contextmanager
def _writing(path: Path) -> Iterator[TextIO]:
    try:
        with path.open("w", encoding="utf-8", newline="") as file:
            yield file
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}") from None
