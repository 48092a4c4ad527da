"""What the process that watches a folder and the supervisor's journal say to each other."""

from typing import Literal, NamedTuple

# `present` and `gone` images have a result. `removed` ones were then moved or deleted by `after`.
# `earlier` ones are from before the journal began, so their results are not in it.
ImageState = Literal["present", "gone", "removed", "earlier"]
FolderAlarmReason = Literal["image_changed", "image_ignored", "image_not_moved", "journal_full"]
FolderCause = Literal[
    "changed",
    "lost",
    "subfolder",
    "kind",
    "still_open",
    "cannot_read",
    "cannot_move",
    "cannot_delete",
    "full",
]


class FolderOrder(NamedTuple):
    after: Literal["keep", "delete", "move"]
    move_to: str
    settle_s: float
    # Files whose reading has crashed the process. They are not decoded again.
    crashing_paths: frozenset[str] = frozenset()
    # A pattern for the names of this camera's files.
    files: str | None = None


class ImageRecord(NamedTuple):
    size_bytes: int
    modified_ns: int
    inode: int
    digest: bytes
    state: ImageState = "present"


class ImageFile(NamedTuple):
    """The file that a frame was read from. `path` is whole, with the folder's links resolved."""

    path: str
    record: ImageRecord


class Mount(NamedTuple):
    point: str
    kind: str
    # The device or share, and the folder's path within it.
    origin: str


class FolderFacts(NamedTuple):
    mount: Mount | None = None
    # Where `after = "move"` has put images. They are never watched, whatever the config says later.
    done_folders: tuple[str, ...] = ()
    # The journal was full, and has forgotten the images that were modified until then.
    forgotten_until_ns: int | None = None


class AskJournal(NamedTuple):
    folder: str


class JournalPage(NamedTuple):
    """A pickled list of `ImageFile`, oldest first, which the supervisor's loop only passes on."""

    pickled: bytes


class JournalEnd(NamedTuple):
    facts: FolderFacts
    # These have been given to the supervisor, but their results are not on disk yet.
    unrecorded: tuple[ImageFile, ...] = ()
    # False if the journal cannot be read, so that nothing is known of the images that are there.
    is_known: bool = True


FolderJournal = tuple[list[JournalPage], JournalEnd]


class FolderNotes(NamedTuple):
    """Changes for the journal that come with no result. A record of None forgets that path."""

    folder: str
    records: dict[str, ImageRecord | None]
    facts: FolderFacts | None = None


class ImageSettled(NamedTuple):
    """The model has done with it, although its slot may be kept a while for its part's picture."""

    image: ImageFile


class ImageRecorded(NamedTuple):
    """Its result is on disk, so the file may be moved."""

    image: ImageFile


class DecodingImage(NamedTuple):
    path: str | None


class FolderWarning(NamedTuple):
    cause: FolderCause
    name: str
    detail: str = ""


class FolderWarningOver(NamedTuple):
    cause: FolderCause
