"""A real edgeguard, in its own folder, seen only through what users see."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import tomlkit

from edgeguard.cli import client
from edgeguard.config.loading import load_config
from edgeguard.config.locating import locate
from edgeguard.errors import UnreachableError
from edgeguard.messages.event_data import EVENT_DATA
from edgeguard.store.database import reading
from edgeguard.store.records import read_events
from edgeguard_sim.detectors import steer
from support.broker import strict_json
from support.waiting import wait_for

TESTS = Path(__file__).parents[1]
ROOT = TESTS.parent
EDGEGUARD = [sys.executable, "-m", "edgeguard"]


def environment(**extra):
    """Plug-ins under tests/ can be imported, and no service manager is listening."""
    inherited = {
        key: value for key, value in os.environ.items() if key not in ("NOTIFY_SOCKET", "JOURNAL_STREAM")
    }
    return {**inherited, "PYTHONPATH": str(TESTS), **extra}


def edgeguard(*arguments, env=None, **options):
    command = [*EDGEGUARD, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment(**env or {}), **options)


class Device:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.path = folder / "line.toml"
        self.state_dir = folder / "state"
        self.process = None
        self.results = []

    def sim_camera(self, name="top", options=None, **keys):
        """A small simulated camera, steered by `steer(name, ...)`."""
        options = {"control_file": str(self.folder / f"{name}.json"), **(options or {})}
        return {"source": "sim:wafer", "width": 320, "height": 180, "fps": 20, "options": options, **keys}

    def faulty(self, name, options=None, **keys):
        """A plug-in rung, steered by `steer(name, ...)`."""
        options = {"control_file": str(self.folder / f"{name}.json"), **(options or {})}
        return {"name": name, "detector": "edgeguard_sim.detectors:load", "options": options, **keys}

    def steer(self, name, **values):
        steer(self.folder / f"{name}.json", **values)

    def configure(self, **tables):
        """By default one simulated camera, `top`, and two healthy rungs, `heavy` and `light`."""
        defaults = {
            "cameras": {"top": self.sim_camera()},
            "models": [self.faulty("heavy"), self.faulty("light")],
        }
        self.tables = {name: table for name, table in (defaults | tables).items() if table is not None}
        self.tables["device"] = {"id": "line1", "state_dir": "state", **tables.get("device", {})}
        self.path.write_text(tomlkit.dumps(self.tables), encoding="utf-8")
        self.config = load_config(self.path, needs_secrets=False).config
        self.home = locate(self.path)
        return self

    def start(self, *arguments, env=None, wrapper=(), program=EDGEGUARD, **tables):
        if tables or not self.path.exists():
            self.configure(**tables)
        with (self.folder / "log").open("ab") as log:
            command = [*wrapper, *program, "run", self.path, *arguments]
            # As under systemd. The kernel shares the CPU out by session, so it must not share the tests'.
            self.process = subprocess.Popen(
                command, stderr=log, env=environment(**env or {}), start_new_session=True
            )
        wait_for(lambda: self.process.poll() is not None or self.status(), self._describe("the service"))
        self.results = []
        self._watcher = threading.Thread(target=self._watch, args=[self.results], daemon=True)
        self._watcher.start()
        return self

    def _watch(self, results):
        with suppress(UnreachableError):
            for line in client.stream(self.home, "watch"):
                results.append(strict_json(line))

    def cli(self, command, *arguments, **options):
        return edgeguard(command, self.path, *arguments, **options)

    def command(self, action, **arguments):
        return client.ask(self.home, "command", None, command={"action": action, **arguments})

    def popen(self, command, *arguments):
        return subprocess.Popen(
            [*EDGEGUARD, command, self.path, *arguments], stdout=subprocess.PIPE, text=True
        )

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def status(self):
        with suppress(UnreachableError):
            return client.ask(self.home, "status")
        return None

    def wait_status(self, **fields):
        def matching():
            status = self.status()
            return status if status and fields.items() <= status.items() else None

        return wait_for(matching, self._describe(f"status {fields}"))

    def events(self, kind=None, **data):
        with reading(self.state_dir) as database:
            events = [strict_json(message) for message in read_events(database)]
        for each in events:  # so that the reference and its closed lists stay true
            EVENT_DATA[each["kind"]][0].model_validate(each["data"])
        return [
            each for each in events if kind in (None, each["kind"]) and data.items() <= each["data"].items()
        ]

    def wait_event(self, kind, nth=1, timeout_s=40, **data):
        found = wait_for(
            lambda: self.events(kind, **data)[nth - 1 :], self._describe(f"{kind} {data}"), timeout_s
        )
        return found[0]

    def wait_results(self, count=1, **fields):
        """The next `count` results that have these fields."""
        seen = len(self.results)

        def matching():
            found = [each for each in self.results[seen:] if fields.items() <= each.items()]
            return found[:count] if len(found) >= count else None

        return wait_for(matching, self._describe(f"{count} results with {fields}"))

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def capture_processes(self):
        found = []
        for child in self.children():
            with suppress(psutil.Error):
                found += [child] if "edgeguard.capture.process" in child.cmdline() else []
        return found

    def stop(self):
        self.process.terminate()
        assert self.process.wait(20) == 0, self.log
        self._watcher.join(10)

    def assert_every_frame_has_one_result_in_order(self):
        for camera in {result["camera"] for result in self.results}:
            seqs = [result["seq"] for result in list(self.results) if result["camera"] == camera]
            assert seqs == list(range(seqs[0], seqs[0] + len(seqs)))

    def missed(self):
        return [result for result in list(self.results) if result["result"] == "not_inspected"]

    def close(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def _describe(self, what):
        return lambda: f"{what}\nstatus: {self.status()}\nlog:\n{self.log[-4000:]}"
