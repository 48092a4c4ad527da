"""A simulated fleet: made-up status, metrics and events for any number of devices, on a real broker.

Nothing is inspected. The devices share one connection, so an offline one publishes what its will would.

    python -m edgeguard_sim.fleet mqtt://127.0.0.1:1883 --devices 20
"""

import argparse
import base64
import json
import random
import signal
import threading
import time
import uuid
from contextlib import suppress
from typing import Any, Literal
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from edgeguard import __version__
from edgeguard.reporting.codes import STATE_CODES, State
from edgeguard.reporting.messages import Metrics, Throughput, iso_utc

Fault = Literal["slow", "leak", "camera_lost", "offline", "idle", "silent"]
Message = tuple[str, dict[str, Any]]  # the topic's last level, and the payload

_STATES: dict[Fault | None, tuple[State, str | None, str]] = {
    "slow": ("degraded", "lighter_model", "Inspecting with the lighter model light."),
    "camera_lost": ("not_inspecting", "unreachable", "Camera top is lost: it cannot be reached."),
    "offline": ("offline", "connection_lost", "The device went away without saying why."),
    "idle": ("idle", None, "The line was declared stopped."),
}
_AT_RANDOM: tuple[Fault, ...] = ("slow", "leak", "camera_lost", "idle", "slow", "offline")
_COMMANDS = ["restart_worker", "hold_model", "release_model", "snapshot", "line_stopped", "line_running"]
_FAULT_AFTER: dict[str, Fault] = {"hold_model": "slow", "line_stopped": "idle"}
_UNKNOWN_METRICS = {
    name: None if each.is_required() else each.default for name, each in Metrics.model_fields.items()
}
_FPS, _LIMIT_MS = 30, 60.0
_FRESH_BYTES, _LIMIT_BYTES, _LEAK_BYTES_PER_S = 1_100_000_000, 2_500_000_000, 2_000_000
_LEAK = "The worker's memory grows by 120 MB a minute; likely cause: a leak in host memory."


class SimulatedDevice:
    """Only makes messages: it has no clock and no connection."""

    def __init__(self, name: str, seed: int = 0) -> None:
        self.name = name
        self.fault: Fault | None = None
        self._random = random.Random(f"{seed}-{name}")
        self._run_id = uuid.uuid4().hex[:16]
        self._usual_ms = self._random.uniform(22, 34)
        self._rss_bytes = _FRESH_BYTES
        self._inspected = self._lighter = 0.0

    def status(self, unix_s: float) -> Message:
        state, reason, message = _STATES.get(self.fault, ("healthy", None, "Inspecting with heavy."))
        return "status", self._header(unix_s) | {
            "state": state,
            "state_code": STATE_CODES[state],
            "inspecting": state in ("healthy", "degraded"),
            "reason": reason,
            "message": message,
            "cameras": {"top": {"state": state, "reason": reason}},
            "model": self._model,
            "models": ["heavy", "light"],
            "rung": None if self._model is None else int(self.fault == "slow"),
            "provider": "tensorrt",
            "commands": _COMMANDS,
            "anomalies": [_LEAK] if self.fault == "leak" else [],
            "notes": ["This device is simulated."],
            "product": "wafer-300",
            "config_revision": "simulated",
            "run_id": self._run_id,
            "clock_synced": True,
            "version": __version__,
        }

    def step(self, unix_s: float, step_s: float) -> list[Message]:
        if self.fault == "offline":
            return []
        noise, is_light = self._random.gauss, self.fault == "slow"
        fps = 0.0 if self.fault in ("camera_lost", "idle") else round(noise(_FPS, 0.15), 2)
        self._inspected += fps * step_s
        self._lighter += fps * step_s * is_light
        self._rss_bytes += round(_LEAK_BYTES_PER_S * step_s) if self.fault == "leak" else 0
        median_ms = self._usual_ms * (0.6 if is_light else 1) * noise(1, 0.02)
        share = dict.fromkeys(Throughput.model_fields) | {
            **{
                f"latency_p{rank}_ms": round(median_ms * (1 + tail * noise(1, 0.1)), 3) if fps else None
                for rank, tail in ((50, 0), (90, 0.15), (95, 0.25), (99, 0.55))
            },
            "captured_fps": fps,
            "inspected_fps": fps,
            "frames_captured": int(self._inspected),
            "frames_inspected": int(self._inspected),
            "frames_missed": 0,
            "frames_in_flight": 0,
        }
        metrics = _UNKNOWN_METRICS | self._header(unix_s) | share
        metrics |= {
            "run_id": self._run_id,
            "model": self._model,
            "window_s": max(5.0, step_s),
            "cameras": {"top": share | {"brightness": 112.0}},
            "stage_ms": {"preprocess": 2.1, "infer": round(median_ms - 3, 3), "postprocess": 0.9},
            "messages_dropped": 0,
            "frames_by_lighter_model": int(self._lighter),
            "latency_limit_ms": _LIMIT_MS,
            "rss_bytes": self._rss_bytes + round(noise(0, 2e6)),
            "rss_limit_bytes": _LIMIT_BYTES,
            "cpu_percent": round(noise(35, 2), 1),
            "gpu_percent": round(noise(38 if is_light else 64, 2), 1) if fps else 0.0,
            "temp_c": round(noise(88 if is_light else 58, 0.4), 1),
        }
        return [] if self.fault == "silent" else [("metrics", metrics)]

    def change(self, fault: Fault | None, unix_s: float) -> list[Message]:
        ended, self.fault = self.fault, fault
        if ended == "leak":
            self._rss_bytes = _FRESH_BYTES
        told = [*self._ending(ended), *self._beginning(fault)]
        return [*(self.event(unix_s, *each) for each in told), self.status(unix_s)]

    def obey(self, command: dict[str, Any], unix_s: float) -> list[Message]:
        action = command.get("action")
        ok = action in _COMMANDS
        message = f"The simulated device {'carried out' if ok else 'does not accept'} {action}."
        reply: dict[str, Any] = {"id": command.get("id"), "ok": ok, "message": message, "data": {}}
        told = [self.event(unix_s, "command", "info", message, {"action": action, "via": "mqtt", "ok": ok})]
        if action == "snapshot":
            reply["data"] = _snapshot(int(self._inspected))
        elif ok:
            self.fault = _FAULT_AFTER.get(str(action))
            told.append(self.status(unix_s))
        return [*told, ("replies", self._header(unix_s) | reply)]

    def event(self, unix_s: float, kind: str, severity: str, message: str, data: dict[str, Any]) -> Message:
        fields = {"id": str(uuid.uuid4()), "kind": kind, "severity": severity, "message": message}
        return "events", self._header(unix_s) | fields | {"clock_synced": True, "data": data}

    @property
    def _model(self) -> str | None:
        return None if self.fault == "offline" else "light" if self.fault == "slow" else "heavy"

    def _header(self, unix_s: float) -> dict[str, Any]:
        return {"device": self.name, "ts": iso_utc(unix_s)}

    def _beginning(self, fault: Fault | None) -> list[tuple[str, str, str, dict[str, Any]]]:
        if fault == "slow":
            data = {"from": "heavy", "to": "light", "reason": "latency", "evidence": {"latency_p95_ms": 84}}
            return [
                ("model_switched", "warning", "Switched from heavy to light because P95 was 84 ms.", data)
            ]
        if fault == "camera_lost":
            return [
                ("camera_lost", "critical", _STATES[fault][2], {"camera": "top", "reason": "unreachable"})
            ]
        if fault == "leak":
            evidence = {
                "resource": "rss_bytes",
                "rss_bytes": self._rss_bytes,
                "rate_bytes_per_hour": _LEAK_BYTES_PER_S * 3600,
                "limit_bytes": _LIMIT_BYTES,
                "time_left_s": (_LIMIT_BYTES - self._rss_bytes) // _LEAK_BYTES_PER_S,
            }
            data = {"anomaly_id": "leak", "class": "exhaustion", "cause": "host_memory_leak"}
            return [("anomaly", "warning", _LEAK, data | {"evidence": evidence})]
        return []

    def _ending(self, fault: Fault | None) -> list[tuple[str, str, str, dict[str, Any]]]:
        if fault == "slow":
            data = {"from": "light", "to": "heavy", "reason": "recovered"}
            return [("model_switched", "info", "Switched back to heavy, which keeps up again.", data)]
        if fault == "camera_lost":
            return [
                ("camera_back", "info", "Camera top is back.", {"camera": "top", "reason": "unreachable"})
            ]
        if fault == "leak":
            message = "Restarted the worker because its memory kept growing."
            return [("worker_restarted", "warning", message, {"reason": "memory"})]
        return []


def _snapshot(seq: int) -> dict[str, Any]:
    import cv2
    import numpy as np

    picture = np.full((360, 640, 3), 30, np.uint8)
    cv2.circle(picture, (320, 180), 165, (150, 140, 130), -1)
    cv2.line(picture, (270, 120), (370, 190), (240, 240, 240), 2)
    return {
        "camera": "top",
        "seq": seq,
        "width": 1280,  # the picture is smaller than the pin, as a real one may be
        "height": 720,
        "jpeg_base64": base64.b64encode(cv2.imencode(".jpg", picture)[1].tobytes()).decode(),
        "detections": [{"label": "scratch", "class_id": 0, "score": 0.91, "box": [530, 230, 750, 390]}],
    }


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
        self._prefix, self._every_s, self._troubled = prefix, metrics_every_s, round(troubled_share * devices)
        self._random = random.Random(seed)
        self._lock, self._stopping = threading.RLock(), threading.Event()
        self._connected = threading.Event()
        self._thread = threading.Thread(target=self._run, name="simulated-fleet", daemon=True)
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.reconnect_delay_set(min_delay=1, max_delay=2)
        self._client.max_queued_messages_set(3 * devices + 100)
        self._client.on_connect, self._client.on_message = self._on_connect, self._on_command
        url = urlsplit(broker_url)
        self._client.connect_async(url.hostname or "", url.port or 1883)

    def start(self) -> None:
        self._client.loop_start()
        self._thread.start()

    def stop(self) -> None:
        """Takes the devices' retained status off the broker."""
        self._stopping.set()
        self._thread.join()
        sent = [self._client.publish(f"{self._prefix}/{name}/status", b"", 1, True) for name in self.devices]
        with suppress(RuntimeError, ValueError, IndexError):  # no broker, or no devices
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
        """Spreads the devices' turns evenly, as devices that started at different times are."""
        due_s, rounds = time.monotonic(), 0
        while self.devices:
            if self._connected.is_set():
                self._stir(heal=rounds % max(1, round(30 / self._every_s)) == 0)
                rounds += 1
            for device in self.devices.values():
                due_s = max(due_s + self._every_s / len(self.devices), time.monotonic() - self._every_s)
                if self._stopping.wait(due_s - time.monotonic()):
                    return
                with self._lock:
                    self._publish(device.step(time.time(), self._every_s))

    def _stir(self, *, heal: bool) -> None:
        if not self._troubled:
            return
        ill = [name for name, device in self.devices.items() if device.fault]
        healed = self._random.sample(ill, (len(ill) + 2) // 3) if heal else []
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
                self._client.publish(full_topic, json.dumps(payload), qos, retain=topic == "status")

    def _on_connect(self, client: Client, *_: Any) -> None:
        client.subscribe(f"{self._prefix}/+/commands", qos=1)
        with self._lock:
            self._publish([device.status(time.time()) for device in self.devices.values()])
        self._connected.set()

    def _on_command(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        with suppress(KeyError, ValueError, TypeError), self._lock:  # another device's, or not a command
            device = self.devices[message.topic.split("/")[-2]]
            self._publish(device.obey(dict(json.loads(message.payload)), time.time()))


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulate a fleet on a broker until Ctrl-C.")
    parser.add_argument("broker", metavar="URL")
    parser.add_argument("--devices", type=int, default=20)
    args = parser.parse_args()
    with suppress(KeyboardInterrupt), SimulatedFleet(args.broker, args.devices):
        signal.pause()


if __name__ == "__main__":
    main()
