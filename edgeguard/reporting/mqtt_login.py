"""A client that is ready to log in to the configured broker, and plain words for why it could not."""

import math
import socket
import ssl
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edgeguard.config.reporting import MqttConfig
from edgeguard.errors import UserError

HUNG_UP = (
    "hung up before the login; it may want a client certificate (mqtt.cert_file), not accept this one, "
    "or expect mqtts://"
)


def make_client(config: MqttConfig, client_id: str) -> Client:
    """It connects at `loop_start` or `reconnect`. Raises UserError for certificates that cannot be read."""
    client = Client(CallbackAPIVersion.VERSION2, client_id=client_id)
    client.max_inflight_messages_set(0)  # the link bounds them, and paho's own queue can reorder
    url = urlsplit(config.url)
    if username := config.username or unquote(url.username or ""):
        client.username_pw_set(username, config.password or unquote(url.password or "") or None)
    if url.scheme == "mqtts":
        client.tls_set_context(tls_context(config))
    port = url.port or (8883 if url.scheme == "mqtts" else 1883)
    client.connect_async(url.hostname or "", port, keepalive=math.ceil(config.keepalive_s))
    return client


def tls_context(config: MqttConfig) -> ssl.SSLContext:
    what = f"mqtt.ca_file: {config.ca_file}"
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
        if config.cert_file is not None:
            what = f"mqtt.cert_file: {config.cert_file}, or its key,"
            context.load_cert_chain(config.cert_file, config.key_file, password="")  # never ask at a terminal
    except OSError as error:
        raise UserError(f"{what} cannot be used: {error.strerror or error}") from None
    return context


def explain(trouble: object) -> str:
    """Ends a sentence that begins "The broker …". Takes an exception, or the reason code of a refusal."""
    if isinstance(trouble, ssl.SSLCertVerificationError):
        return (
            f"has a certificate that is not trusted ({trouble.verify_message.rstrip('.')}); "
            "check mqtt.ca_file, the host's name and this device's clock"
        )
    if isinstance(trouble, ssl.SSLError | ConnectionResetError):
        return f"broke off the TLS handshake ({trouble.strerror}); check the port and mqtt.cert_file"
    if isinstance(trouble, socket.gaierror):
        return "has a name that cannot be looked up"
    if isinstance(trouble, BaseException):
        return f"cannot be reached ({getattr(trouble, 'strerror', None) or trouble})"
    if str(trouble) in ("Not authorized", "Bad user name or password"):
        return f"refused the login ({trouble}); check mqtt.username and mqtt.password"
    return f"refused the connection ({trouble})"
