"""The local socket behind `status`, `ctl`, `apply` and the like: one JSON request, then JSON lines back."""

import asyncio
import json
import logging
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgeguard.config.layers import is_deeper_than
from edgeguard.store.folder import REFUSED, SOCKET_NAME, control_socket_path
from edgeguard.threads import off_the_loop

log = logging.getLogger(__name__)

# Each kind of client has its own limit, so that watchers cannot keep `status` or `rollback` out.
MAX_WATCHERS = 64
_MAX_REQUESTS = 32
_MAX_SILENT_CLIENTS = 128
_MAX_NESTING = 8
_CHECK_EVERY_S = 2.0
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
        self._silent: list[asyncio.StreamWriter] = []
        self._keeper: asyncio.Task[None] | None = None
        self.watchers: set[asyncio.StreamWriter] = set()

    async def start(self, handlers: Mapping[str, Handler]) -> None:
        self._handlers = handlers
        try:
            await self._open(self._listen())
        except OSError as error:
            log.warning("`status` and `watch` will not work: no socket in %s: %s", self._state_dir, error)
        self._keeper = asyncio.create_task(self._keep_the_socket())

    def broadcast(self, payload: str) -> None:
        line = f"{payload}\n".encode()
        for watcher in list(self.watchers):
            if watcher.is_closing() or watcher.transport.get_write_buffer_size() > _MAX_BACKLOG_BYTES:
                self.watchers.discard(watcher)
                watcher.transport.abort()
            else:
                watcher.write(line)

    async def close(self) -> None:
        if self._keeper is not None:
            self._keeper.cancel()
        if self._server is not None:
            self._server.close()
            with suppress(OSError), control_socket_path(self._state_dir) as path:
                path.unlink()
        for client in self._clients:
            client.close()
        await asyncio.sleep(0.01)  # This lets each client's task see that, and end.

    def _listen(self) -> socket.socket:
        """This waits for the disk."""
        listener = socket.socket(socket.AF_UNIX)
        try:
            with control_socket_path(self._state_dir) as path:
                path.unlink(missing_ok=True)  # A killed run left it. We hold the folder's lock.
                listener.bind(str(path))
                path.chmod(0o660)
        except OSError:
            listener.close()
            raise
        return listener

    async def _open(self, listener: socket.socket) -> None:
        if self._server is not None:
            self._server.close()
        # From Python 3.13, `start_unix_server` looks up the socket's path, whose descriptor is closed by now.
        self._server = await asyncio.start_server(self._serve, sock=listener, limit=_MAX_REQUEST_BYTES)

    async def _keep_the_socket(self) -> None:
        """Makes it again if that failed, or if it is deleted, alone or with the state folder."""
        path = self._state_dir / SOCKET_NAME
        while True:
            await asyncio.sleep(_CHECK_EVERY_S)
            with suppress(OSError):
                if self._server is None or not await off_the_loop(path.exists):
                    await self._open(await off_the_loop(self._listen))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(writer)
        try:
            with suppress(OSError, ValueError, asyncio.TimeoutError, asyncio.CancelledError):
                if (
                    answer := await self._answer(await self._request(reader, writer), reader, writer)
                ) is not None:
                    writer.write(f"{json.dumps(answer)}\n".encode())
                    await asyncio.wait_for(writer.drain(), _REQUEST_WITHIN_S)
        finally:
            self._clients.discard(writer)
            self.watchers.discard(writer)
            writer.close()

    async def _request(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bytes:
        """Clients that connect and say nothing give way to new ones."""
        if len(self._silent) >= _MAX_SILENT_CLIENTS:
            self._silent.pop(0).transport.abort()
        self._silent.append(writer)
        try:
            return await asyncio.wait_for(reader.readline(), _REQUEST_WITHIN_S)
        except ValueError:  # The line is too long.
            return b""
        finally:
            with suppress(ValueError):
                self._silent.remove(writer)

    async def _answer(
        self, line: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> Mapping[str, Any] | None:
        request = parse_request(line)
        if request is None or request["request"] not in ("watch", *self._handlers):
            return {REFUSED: "it cannot read the request"}
        if request["request"] == "watch":
            if len(self.watchers) >= MAX_WATCHERS:
                return {REFUSED: f"{MAX_WATCHERS} programs are watching already"}
            self.watchers.add(writer)
            await reader.read(1)  # This returns when the watcher hangs up.
            return None
        if len(self._clients) - len(self.watchers) - len(self._silent) > _MAX_REQUESTS:
            return {REFUSED: f"it is busy with {_MAX_REQUESTS} other requests"}
        with suppress(LookupError, TypeError):  # A field is missing, or is of the wrong kind.
            return await self._handlers[request["request"]](request)
        return {REFUSED: "it cannot read the request"}


def parse_request(line: bytes) -> dict[str, Any] | None:
    """None for anything but a shallow JSON object that names a request."""
    try:
        request = json.loads(line)
    except (ValueError, RecursionError):
        return None
    is_request = isinstance(request, dict) and isinstance(request.get("request"), str)
    return request if is_request and not is_deeper_than(_MAX_NESTING, request) else None
