"""A simulated fleet: made-up status, metrics, counts and events for any number of devices, on a real broker.

Nothing is inspected. The devices share one connection, so an offline one publishes what its will would.

    python -m edgeguard_sim.fleet mqtt://127.0.0.1:1883 --devices 20
"""

import argparse
import heapq
import json
import random
import signal
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from edgeguard_sim.fleet_device import Fault, Message, SimulatedDevice

_AT_RANDOM: tuple[Fault, ...] = ("slow", "leak", "camera_lost", "idle", "blurred", "offline", "alarm")
_RETAINED = ("status", "counts")
# As often as a real device sends them, unless the metrics are to come more often.
_COUNTS_EVERY_S, _LEDGER_EVERY_S = 5.0, 60.0
_HEAL_EVERY_S = 30.0


class SimulatedFleet:
    """`start` and `stop` it, or use it in `with`. At any time, `troubled_share` of it has a fault."""

    def __init__(
        self,
        broker_url: str,
        devices: int,
        *,
        prefix: str = "edgeguard",
        metrics_every_s: float = 5.0,
        troubled_share: float = 0.2,
        seed: int = 0,
    ) -> None:
        names = [f"sim-{number:0{max(2, len(str(devices)))}}" for number in range(1, devices + 1)]
        self.devices = {name: SimulatedDevice(name, seed) for name in names}
        for device in self.devices.values():
            device.metrics_every_s = metrics_every_s
        self._prefix, self._every_s, self._troubled = prefix, metrics_every_s, round(troubled_share * devices)
        self._random = random.Random(seed)
        self.messages_sent = 0
        self._lock, self._stopping = threading.RLock(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="simulated-fleet", daemon=True)
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.reconnect_delay_set(min_delay=1, max_delay=2)
        self._client.max_queued_messages_set(5 * devices + 100)
        self._client.on_connect, self._client.on_message = self._on_connect, self._on_command
        url = urlsplit(broker_url)
        self._client.connect_async(url.hostname or "", url.port or 1883)

    def start(self) -> None:
        self._client.loop_start()
        self._thread.start()

    def stop(self) -> None:
        """Takes the devices' retained messages off the broker."""
        self._stopping.set()
        self._thread.join()
        sent = [
            self._client.publish(f"{self._prefix}/{name}/{topic}", b"", 1, True)
            for name in self.devices
            for topic in _RETAINED
        ]
        with suppress(RuntimeError, ValueError, IndexError):  # There is no broker, or there are no devices.
            sent[-1].wait_for_publish(3)
        self._client.disconnect()
        self._client.loop_stop()

    def __enter__(self) -> "SimulatedFleet":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def set_fault(self, name: str, fault: Fault | None) -> None:
        with self._lock:
            self._publish(self.devices[name].change(fault, time.time()))

    def _run(self) -> None:
        """Spreads the devices' turns evenly, as those of devices that started at different times are."""
        every_s = {
            "metrics": self._every_s,
            "counts": min(self._every_s, _COUNTS_EVERY_S),
            "ledger": _LEDGER_EVERY_S,
        }
        began_s = time.monotonic()
        turns = [
            (began_s + step_s * number / len(self.devices), job, name)
            for job, step_s in every_s.items()
            for number, name in enumerate(self.devices, 1)
        ]
        turns.append((began_s, "stir", ""))
        every_s["stir"] = _HEAL_EVERY_S
        heapq.heapify(turns)
        while not self._stopping.wait(turns[0][0] - time.monotonic()):
            due_s, job, name = turns[0]
            heapq.heapreplace(turns, (max(due_s + every_s[job], time.monotonic()), job, name))
            with self._lock:
                if job == "stir":
                    self._stir()
                elif job == "ledger":
                    self._publish(self.devices[name].checkpoint(time.time()))
                else:
                    make = self.devices[name].step if job == "metrics" else self.devices[name].count
                    self._publish(make(time.time(), every_s[job]))

    def _stir(self) -> None:
        if not self._troubled:
            return
        ill = [name for name, device in self.devices.items() if device.fault]
        healed = self._random.sample(ill, (len(ill) + 2) // 3)
        for name in healed:
            self.set_fault(name, None)
        well = [name for name, device in self.devices.items() if not device.fault]
        first = self._random.randrange(len(_AT_RANDOM))
        for turn, name in enumerate(
            self._random.sample(well, max(0, self._troubled - len(ill) + len(healed)))
        ):
            self.set_fault(name, _AT_RANDOM[(first + turn) % len(_AT_RANDOM)])

    def _publish(self, messages: list[Message]) -> None:
        for topic, payload in messages:
            if self._client.is_connected():
                full_topic, qos = f"{self._prefix}/{payload['device']}/{topic}", int(topic != "metrics")
                self._client.publish(full_topic, json.dumps(payload), qos, retain=topic in _RETAINED)
                self.messages_sent += 1

    def _on_connect(self, client: Client, *_: Any) -> None:
        client.subscribe([(f"{self._prefix}/+/{topic}", 1) for topic in ("commands", "ledger_requests")])
        with self._lock:
            self._publish([device.status(time.time()) for device in self.devices.values()])

    def _on_command(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        with suppress(KeyError, ValueError, TypeError), self._lock:  # It may be for a real device.
            device = self.devices[message.topic.split("/")[-2]]
            asked = dict(json.loads(message.payload))
            if message.topic.endswith("/commands"):
                self._publish(device.obey(asked, time.time()))
            else:
                self._publish(device.checkpoint(time.time(), asked["after"]))


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulate a fleet on a broker until Ctrl-C.")
    parser.add_argument("broker", metavar="URL")
    parser.add_argument("--devices", type=int, default=20)
    args = parser.parse_args()
    with suppress(KeyboardInterrupt), SimulatedFleet(args.broker, args.devices):
        signal.pause()


if __name__ == "__main__":
    main()
