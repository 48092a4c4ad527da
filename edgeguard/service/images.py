"""Takes what the core says of watched folders to `images.db`, and brings back the answers."""

import asyncio
from collections.abc import Callable
from functools import partial

from edgeguard.core.frames.frame import result_json
from edgeguard.core.outputs import MarkPublished, ReadFolderJournal, StoreFolderNotes, StoreImage
from edgeguard.ipc.folder_messages import FolderFacts, FolderJournal, ImageFile, JournalEnd
from edgeguard.store import images
from edgeguard.store.images import ImagesWriter, JournalWrite, StoredResult
from edgeguard.store.store import Store

# A result that is sent again has left the process by then.
_SENT_AFTER_S = 1.0


class Images:
    def __init__(
        self,
        store: Store,
        on_synced: Callable[[str, ImageFile], object],
        on_trouble: Callable[[str | None], object],
    ) -> None:
        self.writer, self._on_synced = ImagesWriter(store.thread, on_trouble), on_synced
        store.writers.append(self.writer)

    def carry_out(self, output: StoreImage | StoreFolderNotes | MarkPublished) -> None:
        match output:
            case StoreImage(camera, image, frame, is_published):
                result = None
                if frame is not None:
                    message = result_json(frame)
                    result = StoredResult(camera, frame.result_id, message, is_published)
                store = partial(images.add_image, camera=camera, image=image, result=result)
                self.writer.add(JournalWrite(store, partial(self._on_synced, camera, image)))
            case StoreFolderNotes(camera, others, notes):
                self.writer.add(
                    JournalWrite(partial(images.add_notes, camera=camera, others=others, notes=notes))
                )
            case MarkPublished(ids):
                self.writer.add(JournalWrite(partial(images.mark_sent, ids=ids)))

    def read_folder(self, work: ReadFolderJournal, done: Callable[[FolderJournal], object]) -> None:
        def answer(found: FolderJournal | None) -> None:
            path = self.writer.path
            done(
                found or ([], JournalEnd(FolderFacts(), is_known=not (path.exists() and path.stat().st_size)))
            )

        self.writer.read(partial(images.folder_journal, folder=work.folder, others=work.others), answer)

    def send_again(self, resend: Callable[[str, str, str], object]) -> None:
        """The results that were on the disk at a crash, and may not have been published."""

        def answer(results: list[StoredResult] | None) -> None:
            for result in results or ():
                resend(result.camera, result.id, result.message)
            if results:
                sent = MarkPublished([each.id for each in results])
                asyncio.get_running_loop().call_later(_SENT_AFTER_S, self.carry_out, sent)

        if self.writer.path.exists():
            self.writer.read(images.unsent_results, answer)
