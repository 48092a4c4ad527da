"""Write a lock file beside the config: the cameras' settings, the models' hashes and answers, the runtime.

Commit it with the config. It works while the service runs.
"""

import argparse
import sys
import time
from dataclasses import replace
from typing import Any

from edgeguard.cli import arguments, client
from edgeguard.cli.apply import apply
from edgeguard.cli.text import say
from edgeguard.config.locating import Home, locate
from edgeguard.errors import NotRunningError, UserError
from edgeguard.pinning.lock import lock_path
from edgeguard.pinning.revision import Contents, Revision, read_revision
from edgeguard.setup.locking import CAMERA_WITHIN_S, make_lock
from edgeguard.storage.atomic import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)


def run(args: argparse.Namespace) -> int:
    home, path, running = locate(args.config), lock_path(args.config), None
    try:
        answer = client.ask(home, "revision")
        running = Contents(tuple(answer["layers"]), answer["lock"], answer["model_sha256"])
    except NotRunningError:
        pass
    revision = read_revision(args.config, needs_secrets=running is None, with_lock=False)
    lock, notes = make_lock(revision, _running_cameras(home, revision, running) if running else {})
    try:
        write_atomically(path, lock.text())
        path.chmod(0o644)  # the service must read it, whatever root's umask
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}") from None
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
    say(f"Pinned {', '.join([*lock.cameras, *lock.models])} in {path}.")
    if running is not None and replace(running, lock=None) == revision.contents:
        apply(args.config, shows_diff=running.lock is not None)
    elif running is not None:
        say("The service runs an earlier revision. `edgeguard apply` switches to the edit and these pins.")
    return 0


def _running_cameras(home: Home, revision: Revision, running: Contents) -> dict[str, dict[str, Any]]:
    """A device is exclusive, so the service is asked about each camera that it has open as it is written."""
    names = [
        name
        for name in revision.config.cameras
        if running.camera_tables(name) == revision.contents.camera_tables(name)
    ]
    deadline_s = time.monotonic() + CAMERA_WITHIN_S
    while True:
        seen = client.ask(home, "cameras")
        unknown = [name for name in names if not seen.get(name)]
        if not unknown:
            return {name: seen[name] for name in names}
        if time.monotonic() > deadline_s:
            raise UserError(f"camera {unknown[0]} cannot be pinned: the service gets no frames from it")
        time.sleep(0.2)
