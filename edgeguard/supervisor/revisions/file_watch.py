"""Notices when the files no longer match the revision that runs."""

import time
from pathlib import Path

from edgeguard.errors import UserError
from edgeguard.modelfile import side_files
from edgeguard.pinning.choosing import one_line
from edgeguard.pinning.lock import lock_path
from edgeguard.pinning.revision import Revision, hash_models, read_revision
from edgeguard.supervisor.line import Line
from edgeguard.threads import off_the_loop

# A disk can change a file's contents and leave its times alone.
_HASH_AGAIN_AFTER_S = 3600.0


class FileWatch:
    def __init__(self, path: Path, line: Line) -> None:
        self._path, self._line = path, line
        self._seen: object = None
        self._read_s = 0.0
        self._is_looking = False
        self._watched: list[Path] = []
        self.edit: str | None = None  # a sentence, while there is one that is not in use

    def forget(self) -> None:
        self._seen = self.edit = None

    async def look(self) -> None:
        if self._is_looking:  # as on a share that has gone away
            return
        self._is_looking, running = True, self._line.revision
        try:
            found = await off_the_loop(lambda: self._compare(running))
        finally:
            self._is_looking = False
        if running is not self._line.revision:
            self._seen = None
        elif found is not None:
            self.edit = found[0]
            self._hold_to_pins(running, found[1])

    def _compare(self, running: Revision) -> tuple[str | None, dict[str, str]] | None:
        """None if nothing has been touched."""
        is_fresh = time.monotonic() - self._read_s < _HASH_AGAIN_AFTER_S
        if is_fresh and self._seen == [_stamp(path) for path in self._watched]:
            return None
        self._watched = [*(layer.path for layer in running.file.layers), lock_path(self._path)]
        for model in running.config.models:
            self._watched += _files_of(model.path)
        self._seen, self._read_s = [_stamp(path) for path in self._watched], time.monotonic()
        try:
            on_disk = read_revision(self._path)
        except UserError as error:
            edit = f"The config file is broken, and the last good revision runs: {one_line(error)}."
            return edit, hash_models(running.file)
        if on_disk.contents.id == running.contents.id and on_disk.config == running.config:
            return None, dict(on_disk.contents.model_sha256)
        edit = "The files have an edit that is not in use; `edgeguard apply` would try it."
        return None if on_disk.contents.id == running.contents.id else edit, hash_models(running.file)

    def _hold_to_pins(self, running: Revision, hashes: dict[str, str]) -> None:
        pool = self._line.pool
        for rung, model in enumerate(running.config.models):
            pin, actual = running.model_pin(rung), hashes.get(model.name)
            if pin is None or pin.sha256 is None or model.path is None:
                continue
            mismatch = {"what": "sha256", "expected": pin.sha256, "actual": actual}
            cause = (
                f"{model.path} {'cannot be read' if actual is None else 'has changed'} since it was pinned"
            )
            pool.carry_out(pool.enforcer.model_refused(model.name, cause, mismatch))
            if actual != pin.sha256 and pool.active is not None:
                pool.carry_out(pool.playbook.rung_is_off_pin(time.monotonic(), rung, cause))


def _files_of(model: Path | None) -> list[Path]:
    try:
        return [] if model is None else [model, *side_files(model)]
    except (OSError, ValueError):
        return [] if model is None else [model]


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        facts = path.stat()
    except (OSError, ValueError):
        return None
    return facts.st_ino, facts.st_size, facts.st_ctime_ns
