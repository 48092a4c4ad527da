"""The local socket comes up, whatever else happens to descriptors and files at the start."""

import asyncio
import os
from contextlib import ExitStack, contextmanager
from pathlib import Path

from edgeguard.publish import control
from edgeguard.service.child import until
from edgeguard.store.folder import SOCKET_NAME, control_socket_path, is_in_use


def listens(state_dir, within_s):
    async def serve():
        server = control.ControlServer(state_dir)
        await server.start({})
        await until(lambda: is_in_use(state_dir), within_s)
        found = is_in_use(state_dir)
        await server.close()
        return found

    return asyncio.run(serve())


def test_another_thread_may_take_the_folders_descriptor_at_once(tmp_path, monkeypatch):
    @contextmanager
    def soon_taken(state_dir):
        with control_socket_path(state_dir) as path:
            yield path
        files.callback(os.close, os.open(os.devnull, os.O_RDONLY))

    with ExitStack() as files:
        monkeypatch.setattr(control, "control_socket_path", soon_taken)
        assert listens(tmp_path, within_s=0)


def test_a_socket_that_was_left_half_made_is_made_again(tmp_path, monkeypatch):
    def fail_once(*_):
        monkeypatch.undo()
        assert (tmp_path / SOCKET_NAME).is_socket()
        raise OSError("the disk failed")

    monkeypatch.setattr(Path, "chmod", fail_once)
    assert listens(tmp_path, within_s=30)
