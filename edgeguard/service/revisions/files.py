"""The slow work behind revisions, kept off the loop: reading, the samples, and storing."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from edgeguard.config.release import Release
from edgeguard.core.outputs import (
    CompareOnSamples,
    FindEscapeRates,
    JudgeAgain,
    KeepModels,
    PrepareSamples,
    ReadRevision,
    RevisionWork,
    ReviveRevision,
)
from edgeguard.core.revisions.change import SampleCheck
from edgeguard.core.revisions.escape_rates import FoundRates
from edgeguard.core.revisions.model_loads import LoadResults
from edgeguard.errors import UserError
from edgeguard.pinning.choosing import read_or_refuse, revive_first
from edgeguard.pinning.history import RevisionHistory, mark_as_behind, write_history
from edgeguard.pinning.kept_models import keep_models, kept_models, remove_damaged_models
from edgeguard.pinning.revision import Revision
from edgeguard.service import tasks
from edgeguard.service.revisions.preflight import check_files
from edgeguard.text.sentences import say
from edgeguard.threads import off_the_loop
from edgeguard.types import Report, alarm

log = logging.getLogger(__name__)

_SAVED_WITHIN_S = 5.0


class RevisionFiles:
    def __init__(
        self, path: Path, state_dir: Path, history: RevisionHistory, report: Callable[[Report], None]
    ) -> None:
        self._path, self._state_dir, self._history, self._report = path, state_dir, history, report
        self._saving, self._copying = asyncio.Lock(), asyncio.Lock()
        # The last try at saving the history failed. A full disk has its own alarm.
        self.is_behind = False
        self._saved_product = history.product

    async def do(self, work: RevisionWork) -> object:
        """Raises UserError."""
        match work:
            case ReadRevision(release):
                return await off_the_loop(lambda: self._read(release))
            case ReviveRevision(candidates):
                return await off_the_loop(lambda: revive_first(self._path, self._state_dir, candidates))
            case PrepareSamples(new, old, may_load):
                from edgeguard.samples import guard  # Only a line with samples pays for it.

                return await guard.prepare(new, await self._as_it_was(old), may_load=may_load)
            case CompareOnSamples(new, old, may_load):
                return await self._compare(new, old, may_load)
            case FindEscapeRates(revision, may_load):
                return await _find_escape_rates(revision, may_load)
            case JudgeAgain(revision, pictures):
                return await self._judge_again(revision, pictures)
            case KeepModels(revision):
                return await self._keep_models(revision)

    def save_history(self) -> None:
        tasks.begin(self._save())

    async def saved(self) -> None:
        """Waits, for a few seconds at most, until the history is on the disk as it is now."""
        await asyncio.wait([tasks.begin(self._save())], timeout=_SAVED_WITHIN_S)

    def _read(self, release: Release | None) -> Revision:
        revision, findings = read_or_refuse(self._path, release), LoadResults()
        for product in revision.every_product():
            check_files(product, findings)
        if findings.problems:
            raise UserError("\n".join(dict.fromkeys(findings.problems)))
        return revision

    async def _compare(self, new: Revision, old: Revision, may_load: bool) -> SampleCheck:
        from edgeguard.samples import guard  # Only a line with samples pays for it.

        old = await self._as_it_was(old)
        if not may_load and await guard.needs_model(new, old):
            raise UserError(say("revisions.no_room_to_compare"))
        found = await guard.compare(new, old)
        return SampleCheck(found.is_worse, found.sentence, found.evidence, found.accepted_by)

    async def _judge_again(self, revision: Revision, pictures: Sequence[tuple[str, Path]]) -> list[bool]:
        from edgeguard.samples.guard import passes  # Only a line whose rejects jump pays for it.

        old, product = await self._as_it_was(revision), revision.file.product
        return await passes(old if product is None else old.for_product(product), pictures)

    async def _as_it_was(self, old: Revision) -> Revision:
        """Its model files may have been overwritten since."""
        if (stored := self._history.revisions.get(old.contents.id)) is None:
            return old
        return await off_the_loop(lambda: revive_first(self._path, self._state_dir, [stored]))

    async def _save(self) -> None:
        async with self._saving:
            history, self.is_behind = self._history, True
            text, product, current = history.model_dump_json(), history.product, history.current
            release = current.contents.release if current else None
            try:
                await off_the_loop(lambda: write_history(self._state_dir, text, release))
                self.is_behind, self._saved_product = False, product
            except OSError:
                if product != self._saved_product:  # The next start must not take the old one for granted.
                    await off_the_loop(lambda: mark_as_behind(self._state_dir))

    async def _keep_models(self, revision: Revision) -> Mapping[str, Path]:
        async with self._copying:
            wanted = self._history.wanted_models()
            try:
                for folder in await off_the_loop(lambda: remove_damaged_models(self._state_dir)):
                    message = say("revisions.copy_damaged", file=str(folder))
                    self._report(alarm("state_damaged", message, file=str(folder)))
                await off_the_loop(lambda: keep_models(self._state_dir, revision, wanted))
            except OSError as error:
                log.warning("No copy of the models is kept, so one that is overwritten is lost: %s", error)
            return await off_the_loop(lambda: kept_models(self._state_dir))


async def _find_escape_rates(revision: Revision, may_load: bool) -> FoundRates:
    from edgeguard.samples import escape_rates  # Only a line with samples pays for it.

    cameras = revision.config.cameras
    without = await off_the_loop(
        lambda: [name for name in cameras if not escape_rates.has_bad_samples(revision, name)]
    )
    if may_load:
        return FoundRates(await escape_rates.measure_escape_rates(revision), without, True)
    # This also brings the rates up to date from the cache, so it comes first.
    needs_model = await escape_rates.need_model(revision)
    return FoundRates(
        await off_the_loop(lambda: escape_rates.known_rates(revision)), without, not needs_model
    )
