"""When an image of a watched folder counts as done, and may be moved. Pure.

Without a station, that is when its result is on the disk, and the result is not published before. With one,
it is when its part's record is on the disk. Until then a crash has the image inspected again.
"""

from collections import defaultdict, deque
from pathlib import PurePath

from edgeguard.config.camera import CameraConfig, is_device_source, is_path_source
from edgeguard.config.schema import Config
from edgeguard.core.effects import Cancel, Child, Effects
from edgeguard.core.frames.frame import Frame
from edgeguard.core.outputs import Images, MarkPublished, ReadFolderJournal, StoreFolderNotes, StoreImage
from edgeguard.ipc.folder_messages import (
    FolderJournal,
    FolderNotes,
    ImageFile,
    ImageRecorded,
    ImageSettled,
)
from edgeguard.text.sentences import say
from edgeguard.types import alarm

_MOST_WAITING = 20_000
# Inspection does not wait longer than this for the disk.
_LONGEST_COMMIT_S = 5.0
# A result has left the process by then. Until that is noted, a crash makes it be sent again.
_SENT_AFTER_S = 1.0


def is_cut_off(frame: Frame) -> bool:
    """Such an image gets its one result when the camera is next opened."""
    return frame.image is not None and frame.outcome == "stopping"


class Journal:
    def __init__(self, effects: Effects, config: Config) -> None:
        self._effects = effects
        self._unrecorded: dict[str, dict[ImageFile, None]] = defaultdict(dict)
        # The capture processes that have been told what is known of their folders.
        self._readers: dict[str, Child] = {}
        self._cancel_reading: dict[str, Cancel] = {}
        self._held: dict[tuple[str, ImageFile], Frame] = {}
        self._published: deque[tuple[float, str]] = deque(maxlen=_MOST_WAITING)
        self.configure(config)

    @property
    def is_all_recorded(self) -> bool:
        return not any(self._unrecorded.values())

    def configure(self, config: Config) -> None:
        self._config = config
        self._folders: dict[str, CameraConfig] = {
            name: camera
            for name, camera in config.cameras.items()
            if is_path_source(camera.source) and not camera.loop and not is_device_source(camera.source)
        }

    def expect(self, camera: str, image: ImageFile) -> None:
        """A new capture process must not give this image again while it is on its way to the disk."""
        unrecorded = self._unrecorded[camera]
        unrecorded[image] = None
        if len(unrecorded) > _MOST_WAITING:
            del unrecorded[next(iter(unrecorded))]

    def finished(self, frame: Frame) -> None:
        """The frame has its outcome."""
        camera, image = frame.camera, frame.image
        assert image is not None
        if is_cut_off(frame):
            self._unrecorded[camera].pop(image, None)
            return
        self._send(camera, ImageSettled(image))
        if camera in self._config.cameras and self._config.sees_parts(camera):
            self.store_if_on_record(frame)
            return
        frame.is_held = self._effects.alarms.get(self) is None
        if frame.is_held:
            self._held[camera, image] = frame
        self._effects.add(StoreImage(camera, image, frame, is_published=not frame.is_held))

    def store_if_on_record(self, frame: Frame) -> None:
        if frame.image and frame.outcome is not None and not frame.open_records and not is_cut_off(frame):
            self._effects.add(StoreImage(frame.camera, frame.image, frame, is_published=True))

    def store_left_over(self, images: Images) -> None:
        for camera, image in images:
            self._effects.add(StoreImage(camera, image, None, is_published=True))

    def synced(self, camera: str, image: ImageFile) -> None:
        self._release(camera, image)
        self._unrecorded[camera].pop(image, None)
        self._send(camera, ImageRecorded(image))

    def set_trouble(self, cause: str | None) -> None:
        alarms = self._effects.alarms
        if cause is None:
            alarms.set(self, None)
        elif alarms.get(self) is None:
            file = str(self._config.state_dir / "images.db")
            sentence = say("folder.journal_unwritable", file=file, cause=cause)
            alarms.raise_(self, alarm("state_unwritable", sentence, file=file))
            for key in list(self._held):
                self._release(*key)

    def tick(self, now_s: float) -> None:
        if any(now_s - frame.finished_s > _LONGEST_COMMIT_S for frame in self._held.values()):
            self.set_trouble(say("folder.disk_is_silent"))
        self.mark_published(until_s=now_s - _SENT_AFTER_S)

    def mark_published(self, until_s: float) -> None:
        ids = []
        while self._published and self._published[0][0] <= until_s:
            ids.append(self._published.popleft()[1])
        if ids:
            self._effects.add(MarkPublished(ids))

    def note(self, camera: str, notes: FolderNotes) -> None:
        self._effects.add(StoreFolderNotes(camera, self._sharing_with(camera), notes))

    def describe_folder(self, camera: str, folder: str, reader: Child) -> None:
        """Tells a capture process what is known of its folder, and then of each image that is done."""

        def answer(found: FolderJournal) -> None:
            for page in found[0]:
                reader.send(page)
            reader.send(found[1]._replace(unrecorded=tuple(self._unrecorded[camera])))
            self._readers[camera] = reader

        # The answer for a process that has ended must not take the place of its successor's.
        if cancel := self._cancel_reading.get(camera):
            cancel()
        work = ReadFolderJournal(folder, self._sharing_with(camera))
        self._cancel_reading[camera] = self._effects.begin(work, answer)

    def is_shared(self, camera: str) -> bool:
        """Whether another camera may still need a file that this one is done with."""
        own = self._folders.get(camera)
        others = (self._folders[name] for name in self._sharing_with(camera))
        return own is not None and any(
            each.source == own.source and (None in (each.files, own.files) or each.files == own.files)
            for each in others
        )

    def _sharing_with(self, camera: str) -> list[str]:
        """The other cameras that may see the same files."""
        mine = PurePath(self._folders[camera].source if camera in self._folders else "/")
        return [
            name
            for name, other in self._folders.items()
            if name != camera
            and (mine.is_relative_to(other.source) or PurePath(other.source).is_relative_to(mine))
        ]

    def _release(self, camera: str, image: ImageFile) -> None:
        if (frame := self._held.pop((camera, image), None)) is not None:
            frame.is_held = False
            self._published.append((self._effects.now_s, frame.result_id))

    def _send(self, camera: str, message: object) -> None:
        if (reader := self._readers.get(camera)) is not None:
            reader.send(message)
