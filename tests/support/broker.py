"""A real Mosquitto on loopback, and a client that remembers what it heard."""

import json
import subprocess
import threading

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from support.waiting import free_port, is_listening, need, wait_for


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON: {text}")

    return json.loads(text, parse_constant=refuse)


class Broker:
    def __init__(self, folder, settings="allow_anonymous true", cable=None):
        """Beyond a `cable`, the test itself reaches it through a Unix socket, which no cut affects."""
        self._command = [*(cable.beyond if cable else ()), need("mosquitto")]
        self.port = free_port()
        host = cable.BROKER_ADDRESS if cable else "127.0.0.1"
        self.url = f"mqtt://{host}:{self.port}"
        self._socket = str(folder / "mqtt") if cable else None
        settings += f"\nlistener 0 {self._socket}" if cable else ""
        self._config = folder / f"mosquitto-{self.port}.conf"
        # `user root` only keeps a broker started by root able to read the test's folder.
        self._config.write_text(f"user root\nlistener {self.port} {host}\n{settings}\n")
        self.process = None
        self._listeners = []

    def start(self):
        self.process = subprocess.Popen([*self._command, "-c", self._config], stderr=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self._socket or self.port), "Mosquitto")
        return self

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def listen(self, topic="#", prepare=None, session=None):
        """The broker keeps messages for a named `session` while it is away."""
        self._listeners.append(Listener(self._socket or self.port, topic, prepare, session))
        return self._listeners[-1]

    def close(self):
        for listener in self._listeners:
            listener.close()
        self.kill()


class Listener:
    def __init__(self, port, topic, prepare=None, session=None):
        self.heard = []  # (topic, payload)
        subscribed = threading.Event()
        transport = "unix" if isinstance(port, str) else "tcp"
        self.client = Client(CallbackAPIVersion.VERSION2, session or "", not session, transport=transport)
        self.client.on_connect = lambda client, *_: client.subscribe(topic, qos=1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda _c, _d, message: self.heard.append((message.topic, message.payload))
        if prepare:
            prepare(self.client)
        self.client.connect(*([port] if transport == "unix" else ["127.0.0.1", port]))
        self.client.loop_start()
        assert subscribed.wait(20)

    def messages(self, ending, **fields):
        found = [strict_json(payload) for topic, payload in list(self.heard) if topic.endswith(f"/{ending}")]
        return [message for message in found if fields.items() <= message.items()]

    def wait(self, ending, **fields):
        return wait_for(lambda: self.messages(ending, **fields), f"{ending} with {fields}")[0]

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()
