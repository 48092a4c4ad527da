"""The whole system on a simulated wafer line: the real service, seen only through MQTT."""

import json
import queue
import subprocess
import sys
import time
from collections import Counter, deque
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomlkit
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edgeguard.ipc.lifetime import die_with_parent
from edgeguard_sim.demo_view import DemoView
from edgeguard_sim.detectors import steer
from edgeguard_sim.scenarios import Scenario

DEVICE = "wafer-line"
_STOP_WITHIN_S = 10


def demo_config(folder: Path, port: int, scenario: Scenario) -> dict[str, Any]:
    """The wafer line's rules, with minutes shortened to seconds and gigabytes to megabytes."""
    models = [
        {
            "name": f"wafer-{weight}",
            "path": str(files("edgeguard_models") / f"wafer_{weight}.onnx"),
            "detector": "edgeguard_sim.detectors:load",
            "labels": ["scratch", "particle", "stain"],
            "options": {"control_file": str(folder / f"wafer-{weight}.json")},
        }
        for weight in ("heavy", "light")
    ]
    camera = {"source": "sim:wafer", "width": 1280, "height": 720, "fps": 30}
    return {
        "device": {"id": DEVICE, "state_dir": "state", "product": "wafer-300"},
        "cameras": {"top": {**camera, "options": {"control_file": str(folder / "camera.json")}}},
        "models": models,
        "inference": {"standby": scenario.standby},
        "playbook": {
            "latency": {"p95_above": "60ms", "for": "3s", "recover_after": "10s"},
            "memory": {"restart_above": "350MB", "alert_above": "500MB"},
        },
        "revisions": {"probation": "1s"},
        "mqtt": {"url": f"mqtt://127.0.0.1:{port}", "metrics_every": "500ms"},
    }


class Demo:
    def __init__(self, folder: Path, port: int, scenario: Scenario, view: DemoView) -> None:
        self._folder, self._port, self._scenario, self._view = folder, port, scenario, view
        self._heard: queue.Queue[tuple[str, bytes]] = queue.Queue(10_000)
        self._first_result_s: float | None = None
        self._is_offline = False
        self._missed: Counter[str] = Counter()

    def play(self, duration_s: float) -> int:
        config = self._folder / "demo.toml"
        config.write_text(
            tomlkit.dumps(demo_config(self._folder, self._port, self._scenario)), encoding="utf-8"
        )
        client = self._listen()
        with (self._folder / "log").open("w+", encoding="utf-8") as log:
            command = [sys.executable, "-m", "edgeguard", "run", str(config)]
            service = subprocess.Popen(
                command, stderr=log, start_new_session=True, preexec_fn=die_with_parent
            )
            try:
                with suppress(KeyboardInterrupt):
                    self._inject_faults(service, time.monotonic() + duration_s)
            finally:
                service.terminate()
                code = service.wait(_STOP_WITHIN_S)
            last_word_s = time.monotonic() + 2
            while not self._is_offline and time.monotonic() < last_word_s:
                self._hear_next()
            client.disconnect()
            if code > 0:
                log.seek(0)
                sys.stderr.write(log.read())
                return 1
        self._sum_up()
        return 0

    def _listen(self) -> Client:
        client = Client(CallbackAPIVersion.VERSION2, client_id="demo-view")
        client.on_message = lambda _client, _data, message: self._heard.put(
            (message.topic, bytes(message.payload))
        )
        client.connect("127.0.0.1", self._port)
        client.subscribe(f"edgeguard/{DEVICE}/#")
        client.loop_start()
        return client

    def _inject_faults(self, service: subprocess.Popen[bytes], until_s: float) -> None:
        faults = deque(self._scenario.faults)
        while (now_s := time.monotonic()) < until_s and service.poll() is None:
            if faults and self._first_result_s is not None and now_s - self._first_result_s >= faults[0].at_s:
                fault = faults.popleft()
                self._view.tell("FAULT" if fault.controls else "(fault ends)", fault.story)
                steer(self._folder / f"{fault.target}.json", **fault.controls)
            self._hear_next()

    def _hear_next(self) -> None:
        with suppress(queue.Empty):
            topic, payload = self._heard.get(timeout=0.1)
            if topic.split("/")[1] != DEVICE:  # amqtt hands out every retained message
                return
            kind, message = topic.split("/")[2], json.loads(payload)
            if kind == "results" and self._first_result_s is None:
                self._first_result_s = time.monotonic()
            if kind == "events" and message["kind"] == "frames_missed":
                self._missed[message["data"]["reason"]] += message["data"]["count"]
            self._is_offline = kind == "status" and message["state"] == "offline"
            self._view.hear(kind, message)

    def _sum_up(self) -> None:
        if metrics := self._view.metrics:
            reasons = ", ".join(f"{count} to {reason}" for reason, count in self._missed.most_common())
            account = (
                "{frames_captured} frames captured = {frames_inspected} inspected + {frames_missed} missed"
            )
            self._view.tell("ledger", account.format(**metrics) + (f" ({reasons})." if reasons else "."))
