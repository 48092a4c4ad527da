"""Lets root run a command on the service's config: with its secrets, and leaving no file it cannot use."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edgeguard.config.locating import locate
from edgeguard.deploy import secrets_file
from edgeguard.deploy.account import service_account
from edgeguard.deploy.unit import SECRETS_FILE
from edgeguard.errors import UserError


@contextmanager
def on_behalf_of_the_service(config_path: Path) -> Iterator[None]:
    secrets_file.lend_to_this_process(SECRETS_FILE)
    try:
        yield
    finally:
        if (uid := service_account().uid) is not None:
            with suppress(UserError, OSError):
                _hand_back(locate(config_path).state_dir, uid)


def _hand_back(state_dir: Path, uid: int) -> None:
    """An engine that `sudo edgeguard check` has built, or the database of a `sudo edgeguard run`."""
    folder = state_dir.stat()
    if folder.st_uid == uid:
        owner = f"{folder.st_uid}:{folder.st_gid}"
        subprocess.run(["chown", "--recursive", "--quiet", "--from=0", owner, state_dir.resolve()])
