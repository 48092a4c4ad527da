"""The local socket behind `status`, `ctl`, `apply` and the like: one JSON request, then JSON lines back."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgeguard.storage.folder import control_socket_path

log = logging.getLogger(__name__)

_MAX_CLIENTS = 32
_MAX_REQUEST_BYTES = 4096
_REQUEST_WITHIN_S = 5.0
# A watcher that falls this far behind is cut off, and knows it. Dropping results quietly would be worse.
_MAX_BACKLOG_BYTES = 2 * 2**20

Handler = Callable[[Mapping[str, Any]], Awaitable[Mapping[str, Any]]]


class ControlServer:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._handlers: Mapping[str, Handler] = {}
        self._server: asyncio.Server | None = None
        self._clients: set[asyncio.StreamWriter] = set()
        self.watchers: set[asyncio.StreamWriter] = set()

    async def start(self, handlers: Mapping[str, Handler]) -> None:
        self._handlers = handlers
        try:
            with control_socket_path(self._state_dir) as path:
                path.unlink(missing_ok=True)  # a killed run's; we hold the folder's lock
                self._server = await asyncio.start_unix_server(self._serve, path, limit=_MAX_REQUEST_BYTES)
                path.chmod(0o660)
        except OSError as error:
            log.warning("`status` and `watch` will not work: no socket in %s: %s", self._state_dir, error)

    def broadcast(self, payload: str) -> None:
        line = f"{payload}\n".encode()
        for watcher in list(self.watchers):
            if watcher.is_closing() or watcher.transport.get_write_buffer_size() > _MAX_BACKLOG_BYTES:
                self.watchers.discard(watcher)
                watcher.transport.abort()
            else:
                watcher.write(line)

    async def close(self) -> None:
        if self._server is not None:
            self._server.close()
            with suppress(OSError), control_socket_path(self._state_dir) as path:
                path.unlink()
        for client in self._clients:
            client.close()
        await asyncio.sleep(0.01)  # lets each client's task see that and end

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(writer)
        try:
            with suppress(
                OSError, ValueError, LookupError, TypeError, asyncio.TimeoutError, asyncio.CancelledError
            ):
                if len(self._clients) <= _MAX_CLIENTS:
                    await self._answer(reader, writer)
        finally:
            self._clients.discard(writer)
            self.watchers.discard(writer)
            writer.close()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request = json.loads(await asyncio.wait_for(reader.readline(), _REQUEST_WITHIN_S))
        if request["request"] == "watch":
            self.watchers.add(writer)
            await reader.read(1)  # until it hangs up
        else:
            answer = await self._handlers[request["request"]](request)
            writer.write(f"{json.dumps(answer)}\n".encode())
            await asyncio.wait_for(writer.drain(), _REQUEST_WITHIN_S)
