"""Whether the broker takes this device's login. Nothing is published."""

import time
import uuid
from collections.abc import Iterator
from urllib.parse import urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from edgeguard.config.reporting import MqttConfig
from edgeguard.errors import UserError
from edgeguard.reporting.mqtt_login import HUNG_UP, explain, make_client
from edgeguard.setup.finding import Finding, fail, ok, warning

_ANSWER_WITHIN_S = 5.0
_MEANWHILE = "Until then inspection goes on, and events wait on the device."


def check_broker(mqtt: MqttConfig | None) -> Iterator[Finding]:
    if mqtt is None:
        yield ok("There is no [mqtt] table, so events stay on this device.")
        return
    if any("${" in (text or "") for text in (mqtt.url, mqtt.username, mqtt.password)):
        yield warning("The broker was not tried, for want of its secret.", "Set the variable, and run again.")
        return
    try:
        # Under the service's own id, the broker would disconnect the service.
        client = make_client(mqtt, f"edgeguard-doctor-{uuid.uuid4().hex[:6]}")
    except UserError as error:
        yield fail(f"{error}.", "Give a PEM file that this user may read, and a key with no passphrase.")
        return
    url, broker = urlsplit(mqtt.url), f"The broker at {client.host}:{client.port}"
    if trouble := _log_in(client):
        yield fail(
            f"{broker} {trouble}.", f"Correct the [mqtt] table, the network or the broker. {_MEANWHILE}"
        )
    elif url.scheme == "mqtts":
        yield ok(f"{broker} has a trusted certificate, and takes the login.")
    elif (mqtt.password or url.password) and url.hostname not in ("localhost", "127.0.0.1", "::1"):
        yield warning(f"{broker} takes the login, but the password travels in clear.", "Use mqtts://.")
    else:
        yield ok(f"{broker} takes the login.")


def _log_in(client: Client) -> str | None:
    """What went wrong, if anything did."""
    answers: list[ReasonCode] = []
    client.on_connect = lambda _client, _data, _flags, reason, _properties: answers.append(reason)
    try:
        client.reconnect()
        deadline_s = time.monotonic() + _ANSWER_WITHIN_S
        while not answers:
            if client.loop(0.1) != MQTTErrorCode.MQTT_ERR_SUCCESS and not answers:
                return HUNG_UP
            if time.monotonic() > deadline_s:
                return "does not answer as an MQTT broker does; check the port"
    except (OSError, UnicodeError) as error:  # a host's name that is too long is the latter
        return explain(error)
    finally:
        client.disconnect()
    return explain(answers[0]) if answers[0].is_failure else None
