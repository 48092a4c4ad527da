"""Run the whole system on a simulated wafer line, offline, with an embedded broker and a dashboard."""

import argparse
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

from edgeguard.cli import arguments
from edgeguard_sim.broker import embedded_broker
from edgeguard_sim.demo import Demo
from edgeguard_sim.demo_view import DemoView
from edgeguard_sim.scenarios import SCENARIOS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scenario", choices=SCENARIOS, default="wafer", help="what goes wrong; default: wafer"
    )
    parser.add_argument(
        "--duration", type=arguments.duration_s, metavar="D", help="default: the scenario's own"
    )


def run(args: argparse.Namespace) -> int:
    scenario = SCENARIOS[args.scenario]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        port = stack.enter_context(embedded_broker())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="edgeguard-demo-")))
        view = stack.enter_context(DemoView())
        view.tell("demo", "The camera and the faults are simulated. The service and its answers are real.")
        view.tell("broker", f"mqtt://127.0.0.1:{port}")
        return Demo(folder, port, scenario, view).play(args.duration or scenario.duration_s)
