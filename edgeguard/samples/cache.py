"""Results by content, in `samples/` in the state folder. Losing them costs only time."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from edgeguard.samples.listing import MAX_SAMPLES
from edgeguard.samples.messages import SampleResult

# It also goes up when a model's output comes to be read in another way.
_VERSION = 2
_MAX_FILES = 2000
_MAX_BYTES = 50_000_000


class Cache:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "samples"

    def read(self, key: str) -> dict[str, Any]:
        """Empty if it is missing, damaged or of another version."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads((self._folder / f"{key}.json").read_bytes())
            if stored["version"] == _VERSION:
                return dict(stored["values"])
        return {}

    def write(self, key: str, values: dict[str, Any]) -> None:
        folder = self._folder
        draft = folder / f"{os.getpid()}-{threading.get_ident()}.draft"
        with suppress(OSError):
            if not folder.is_dir():
                folder.mkdir(parents=True)
                _give_to_service(folder)
            draft.unlink(missing_ok=True)  # A write that failed has left it.
            with draft.open("x", encoding="utf-8") as file:
                json.dump({"version": _VERSION, "values": values}, file)
            _give_to_service(draft)
            draft.replace(folder / f"{key}.json")
            self._remove_oldest()

    @contextmanager
    def adding_outcomes(self, key: str, verdicts: int) -> Iterator[dict[str, SampleResult]]:
        """By each picture's hash. What is added is kept even if the work is cancelled."""
        known = {}
        with suppress(TypeError, ValueError):
            stored = self.read(key).items()
            read = {name: SampleResult((w, h), tuple(detected)) for name, ((w, h), detected, _) in stored}
            known = {name: each for name, each in read.items() if len(each.detected) in (0, verdicts)}
        count = len(known)
        try:
            yield known
        finally:
            if len(known) > count:
                latest = dict(islice(reversed(known.items()), 2 * MAX_SAMPLES))
                self.write(key, {name: each for name, each in reversed(latest.items()) if each.size})

    def _remove_oldest(self) -> None:
        files = [(path.stat(), path) for path in self._folder.iterdir()]
        total_bytes = 0
        for count, (stat, path) in enumerate(sorted(files, key=lambda each: -each[0].st_mtime), 1):
            total_bytes += stat.st_size
            if count > _MAX_FILES or total_bytes > _MAX_BYTES:
                path.unlink()


def _give_to_service(path: Path) -> None:
    """What `sudo edgeguard pin` writes must not lock the service out."""
    if os.geteuid() == 0:
        owner = path.parent.stat()
        os.lchown(path, owner.st_uid, owner.st_gid)
