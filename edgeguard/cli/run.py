"""Run the service until Ctrl-C, SIGTERM or the end of --duration. SIGHUP applies the edited config."""

import argparse
import asyncio
import logging
import signal
import sys

from edgeguard.cli import arguments
from edgeguard.config.locating import locate
from edgeguard.ipc.lifetime import lock_used_pages
from edgeguard.pinning.choosing import choose_at_start
from edgeguard.service.logs import ServiceLog
from edgeguard.service.main import Service
from edgeguard.store.folder import locked

_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "critical": logging.CRITICAL}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    parser.add_argument(
        "--duration", type=arguments.duration_s, metavar="D", help="stop after this time, such as 30s"
    )
    parser.add_argument("--log-level", type=str.lower, choices=_LEVELS, default="info", help="default: info")
    parser.add_argument("--log-json", action="store_true", help="log one JSON object a line")


def run(args: argparse.Namespace) -> int:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the service is there to answer it
    lock_used_pages()
    # While a thread reads a revision, the loop waits this long for Python's lock after each system call.
    sys.setswitchinterval(0.0005)
    home = locate(args.config)
    service_log = ServiceLog(shows_from=_LEVELS[args.log_level], as_json=args.log_json)
    logging.basicConfig(level=logging.INFO, handlers=[service_log])

    async def serve() -> tuple[int, int]:
        choice = choose_at_start(args.config, home)
        service = Service(args.config, choice, lambda: list(service_log.recent))
        await service.run(args.duration)
        return service.counts

    try:
        with locked(home.state_dir):
            inspected, missed = asyncio.run(serve())
    finally:
        service_log.close()
    if args.duration is not None or sys.stdout.isatty():
        print(f"{inspected + missed} frames captured: {inspected} inspected, {missed} missed.")
    return 0
