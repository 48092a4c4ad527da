"""A second copy of each picture reference, so that a damaged `edgeguard.db` does not lose it."""

import hashlib
import json
import logging
from contextlib import suppress
from pathlib import Path

from edgeguard.store.atomic import write_atomically

log = logging.getLogger(__name__)

_FOLDER = "references"


def read_copies(state_dir: Path) -> dict[str, str]:
    """The JSON of each document that can be read, by its name."""
    copies = {}
    for path in (state_dir / _FOLDER).glob("*.json"):
        with suppress(OSError, ValueError, TypeError, KeyError):
            copy = json.loads(path.read_bytes())
            copies[copy["name"]] = json.dumps(copy["document"])
    return copies


def write_copy(state_dir: Path, name: str, document: object) -> None:
    """A copy that cannot be written now is written at the next start."""
    path = state_dir / _FOLDER / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.json"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps({"name": name, "document": document}))
    except OSError as error:
        log.warning("%s cannot be written: %s", path, error.strerror)
