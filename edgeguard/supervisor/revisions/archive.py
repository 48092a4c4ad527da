"""Keeps the history of revisions, and copies of their models, on disk without holding up the loop."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from edgeguard.events import Report, alarm
from edgeguard.pinning.history import FILE_NAME, RevisionHistory
from edgeguard.pinning.kept_models import keep_models, remove_damaged_models
from edgeguard.pinning.revision import Revision
from edgeguard.storage.atomic import write_atomically
from edgeguard.threads import off_the_loop

log = logging.getLogger(__name__)


class Archive:
    def __init__(self, state_dir: Path, history: RevisionHistory, report: Callable[[Report], None]) -> None:
        self._state_dir, self._history, self._report = state_dir, history, report
        self._saving, self._copying = asyncio.Lock(), asyncio.Lock()
        self.is_behind = False

    async def save(self) -> None:
        """A full disk has its own alarm. `is_behind` asks for another try."""
        async with self._saving:
            text, self.is_behind = self._history.model_dump_json(), True
            with suppress(OSError):
                await off_the_loop(lambda: write_atomically(self._state_dir / FILE_NAME, text))
                self.is_behind = False

    async def keep_models(self, revision: Revision) -> None:
        async with self._copying:
            wanted = self._history.wanted_models()
            try:
                for folder in await off_the_loop(lambda: remove_damaged_models(self._state_dir)):
                    message = f"The kept copy of a model was damaged, and was removed: {folder}."
                    self._report(alarm("state_damaged", message, file=str(folder)))
                await off_the_loop(lambda: keep_models(self._state_dir, revision, wanted))
            except OSError as error:
                log.warning("No copy of the models is kept, so one that is overwritten is lost: %s", error)
