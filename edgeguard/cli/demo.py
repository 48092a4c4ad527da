"""Run the whole system on a simulated wafer line, offline, with an embedded broker and a dashboard."""

import argparse
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

from edgeguard.cli import arguments
from edgeguard.dashboard.server import serving_read_only
from edgeguard.errors import UserError
from edgeguard_sim.broker import embedded_broker
from edgeguard_sim.demo import Demo
from edgeguard_sim.demo_view import DemoView
from edgeguard_sim.fleet import SimulatedFleet
from edgeguard_sim.scenarios import SCENARIOS

_MOST_DEVICES = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scenario", choices=SCENARIOS, default="wafer", help="what goes wrong; default: wafer"
    )
    parser.add_argument(
        "--duration", type=arguments.duration_s, metavar="D", help="default: the scenario's own"
    )
    parser.add_argument(
        "--devices", type=int, default=0, metavar="N", help="add simulated lines to the dashboard"
    )
    parser.add_argument("--port", type=int, default=0, help="the dashboard's; default: a free one")


def run(args: argparse.Namespace) -> int:
    if not 0 <= args.devices <= _MOST_DEVICES:
        raise UserError(f"--devices should be from 0 to {_MOST_DEVICES}; a larger fleet needs a real broker")
    scenario = SCENARIOS[args.scenario]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        port = stack.enter_context(embedded_broker())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="edgeguard-demo-")))
        view = stack.enter_context(DemoView())
        view.tell("demo", "The line and its faults are simulated. The service and its answers are real.")
        view.tell("broker", url := f"mqtt://127.0.0.1:{port}")
        view.tell("dashboard", stack.enter_context(serving_read_only(url, port=args.port)))
        if args.devices:
            stack.enter_context(SimulatedFleet(url, args.devices))
        return Demo(folder, port, scenario, view).play(args.duration or scenario.duration_s)
