"""The whole system on a simulated wafer line: the real service, seen only through MQTT and Modbus."""

import json
import queue
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edgeguard.ipc.lifetime import die_with_parent
from edgeguard_sim.demo_line import DEVICE, TIMING, DemoLine
from edgeguard_sim.demo_view import DemoView
from edgeguard_sim.detectors import steer
from edgeguard_sim.plc import ConveyedPart, SimulatedPlc
from edgeguard_sim.scenarios import Scenario

_EDGEGUARD = [sys.executable, "-m", "edgeguard"]
_DEFECTIVE_SHARE = 0.1
_STOP_WITHIN_S = 10
# In registers 5 and 6.
_PASS, _NOT_INSPECTED, _NO_PART = 1, 3, 9
_MOST_PARTS_ALONE = 8
_PAUSE_S = 1.5


class Demo:
    def __init__(self, folder: Path, port: int, scenario: Scenario, view: DemoView) -> None:
        self._folder, self._port, self._scenario, self._view = folder, port, scenario, view
        self._heard: queue.Queue[tuple[str, bytes]] = queue.Queue(10_000)
        self._is_offline = False
        self._parts_at_the_gate = 0
        self._missed: Counter[str] = Counter()

    def play(self, duration_s: float) -> int:
        line = DemoLine(self._folder, self._port, standby=self._scenario.standby)
        self._view.tell("pin", "Recording the camera, the models, and what a sound picture looks like.")
        pinned = subprocess.run([*_EDGEGUARD, "pin", line.config], capture_output=True, text=True)
        if pinned.returncode != 0:
            sys.stderr.write(pinned.stderr)
            return 1
        client = self._listen()
        plc = SimulatedPlc(line.modbus_port, [line.camera_port], TIMING, defective=_DEFECTIVE_SHARE)
        with (self._folder / "log").open("w+", encoding="utf-8") as log:
            command = [*_EDGEGUARD, "run", str(line.config)]
            service = subprocess.Popen(
                command, stderr=log, start_new_session=True, preexec_fn=die_with_parent
            )
            try:
                with suppress(KeyboardInterrupt):
                    self._run_the_line(service, plc, duration_s)
            finally:
                plc.close()
                service.terminate()
                code = service.wait(_STOP_WITHIN_S)
            last_word_s = time.monotonic() + 2
            while not self._is_offline and time.monotonic() < last_word_s:
                self._on_next_message()
            client.disconnect()
            if code > 0:
                log.seek(0)
                sys.stderr.write(log.read())
                return 1
        self._sum_up(plc.parts)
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

    def _run_the_line(self, service: subprocess.Popen[bytes], plc: SimulatedPlc, duration_s: float) -> None:
        """The conveyor starts once the PLC reads that the station is ready, and then stops for nothing."""
        while not plc.is_ready and service.poll() is None:
            self._on_next_message()
        self._send_parts_alone(service, plc)
        self._view.tell("PLC", f"The conveyor starts, at {TIMING.parts_a_second:g} parts a second.")
        count = max(1, round(duration_s * TIMING.parts_a_second))
        conveyor = threading.Thread(target=plc.convey, args=[count], daemon=True)
        conveyor.start()
        faults, began_s = deque(self._scenario.faults), time.monotonic()
        while conveyor.is_alive() and service.poll() is None:
            self._view.parts = plc.parts
            self._repeat_what_was_lost(plc)
            if faults and time.monotonic() - began_s >= faults[0].at_s:
                fault = faults.popleft()
                label = "TEST" if "next_challenge" in fault.controls else "FAULT"
                self._view.tell(label if fault.controls else "(fault ends)", fault.story)
                if fault.target == "plc":
                    vars(plc).update(fault.controls)
                else:
                    steer(self._folder / f"{fault.target}.json", **fault.controls)
            self._on_next_message()

    def _send_parts_alone(self, service: subprocess.Popen[bytes], plc: SimulatedPlc) -> None:
        """A new station that loses its first trigger stays out of step until a part comes alone."""
        for _ in range(_MOST_PARTS_ALONE):
            (part,) = plc.convey(1)
            while time.monotonic() - part.at_s < _PAUSE_S:
                self._on_next_message()
            if part.verdict == _PASS or service.poll() is not None:
                return

    def _repeat_what_was_lost(self, plc: SimulatedPlc) -> None:
        """On a busy machine, the one empty trigger or master part may be lost before it is judged."""
        for part in plc.parts[self._parts_at_the_gate :]:
            if time.monotonic() - part.at_s < TIMING.gate_after_s:
                break
            self._parts_at_the_gate += 1
            is_lost = part.verdict in (0, _NOT_INSPECTED) and part.detail != _NO_PART
            if is_lost and (part.is_empty or part.challenge):
                self._view.tell("PLC", f"{part.part_id} was rejected unseen, so that is tried again.")
                plc.next_is_empty |= part.is_empty
                plc.next_challenge |= part.challenge

    def _on_next_message(self) -> None:
        with suppress(queue.Empty):
            topic, payload = self._heard.get(timeout=0.1)
            if topic.split("/")[1] != DEVICE:  # amqtt hands out every retained message
                return
            kind, message = topic.split("/")[2], json.loads(payload)
            if kind == "events" and message["kind"] == "frames_missed":
                self._missed[message["data"]["reason"]] += message["data"]["count"]
            self._is_offline = kind == "status" and message["state"] == "offline"
            self._view.hear(kind, message)

    def _sum_up(self, parts: list[ConveyedPart]) -> None:
        if metrics := self._view.metrics:
            reasons = ", ".join(f"{count} to {reason}" for reason, count in self._missed.most_common())
            account = (
                "{frames_captured} frames captured = {frames_inspected} inspected + {frames_missed} missed"
            )
            self._view.tell("ledger", account.format(**metrics) + (f" ({reasons})." if reasons else "."))
        if empty := [part for part in parts if part.is_empty]:
            passed = sum(part.passed_gate for part in empty)
            self._view.tell("gate", f"{passed} of {len(empty)} empty triggers got a pass.")
        for part in (part for part in parts if part.challenge):
            fate = "got through" if part.passed_gate else "was rejected"
            self._view.tell("gate", f"The master part {fate}. The PLC read verdict {part.verdict}.")
        parts = [part for part in parts if not (part.is_empty or part.challenge)]
        bad, good = ([part for part in parts if part.is_defective is kind] for kind in (True, False))
        rejected = sum(not part.passed_gate for part in good)
        self._view.tell(
            "gate", f"{len(parts)} parts came. {rejected} of {len(good)} good ones were rejected."
        )
        escaped = sum(part.passed_gate for part in bad)
        self._view.tell(
            "gate", f"{escaped} of {len(bad)} bad parts got through.", "critical" if escaped else "info"
        )
