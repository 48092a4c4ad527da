"""An MQTT broker inside this process, on loopback, so that the demo needs nothing installed."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from edgeguard.errors import UserError


@contextmanager
def embedded_broker() -> Iterator[int]:
    """Gives its port. It ends with the process."""
    try:
        from amqtt.broker import Broker
    except ImportError:
        raise UserError('the demo needs its extra: in a checkout, pip install ".[demo]"') from None
    for chatty in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
    settings = {
        "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start() -> object:
        broker = Broker(settings)
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    _broker = asyncio.run_coroutine_threadsafe(start(), loop).result(timeout=30)
    yield port
