"""Inspect, heal and report until SIGTERM, SIGINT or the end of --duration."""

import argparse
import asyncio
import logging

from edgeguard.cli import arguments
from edgeguard.config.loading import load_config
from edgeguard.reporting.logs import ServiceLog
from edgeguard.storage.folder import locked
from edgeguard.supervisor.service import Service


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    parser.add_argument("--duration", type=arguments.duration_s, metavar="D", help='stop after, say, "30s"')


def run(args: argparse.Namespace) -> int:
    file = load_config(args.config)
    service_log = ServiceLog()
    logging.basicConfig(level=logging.INFO, handlers=[service_log])

    async def serve() -> None:
        await Service(file).run(args.duration)

    try:
        with locked(file.config.state_dir):
            asyncio.run(serve())
    finally:
        service_log.close()
    return 0
