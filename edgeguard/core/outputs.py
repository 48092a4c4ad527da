"""All that the core can ask of the machine. Each event gives a list of these, to be done in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from edgeguard.config.release import Release
from edgeguard.core.frames.frame import Frame
from edgeguard.core.frames.timeline import Span
from edgeguard.ipc.folder_messages import FolderNotes, ImageFile
from edgeguard.pinning.history import Stored
from edgeguard.pinning.revision import Revision
from edgeguard.types import Report

if TYPE_CHECKING:
    from edgeguard.core.station.handshake import PlcCounters
    from edgeguard.core.station.parts import Doubt
    from edgeguard.messages.parts import Part

# Each of a record's images, with its camera.
Images = Sequence[tuple[str, ImageFile]]


@dataclass(slots=True)
class StartChild:
    """It is answered by `child_started`, or by `child_exited` if there can be no process."""

    child: int
    name: str
    module: str
    fds: Sequence[int]


@dataclass(slots=True)
class Send:
    child: int
    message: object


@dataclass(slots=True)
class Signal:
    child: int
    number: int


@dataclass(slots=True)
class Reply:
    """To a request that came with this number. A UserError is a refusal."""

    request: int
    result: object


@dataclass(slots=True)
class PublishResult:
    """Each camera's frames come in order, and each comes once."""

    frame: Frame


@dataclass(slots=True)
class SaveDocument:
    name: str
    document: object


@dataclass(slots=True)
class SaveSpans:
    spans: Sequence[Span]


@dataclass(slots=True)
class WriteRecord:
    """Where it outlasts a crash. It is answered at once by `record_written`, and no verdict shows before."""

    part: "Part"
    images: Images


@dataclass(slots=True)
class StoreRecord:
    """Where it outlasts a power cut, which `records_synced` tells. It is then published."""

    part: "Part"
    # It is from before this start, and may be in the database already.
    is_left_over: bool = False


@dataclass(slots=True)
class MarkInDoubt:
    """It concerns the passes of this run, up to this time."""

    doubt: "Doubt"
    run_id: str
    unix_s: float
    # It is from before this start, so later passes may be on record already.
    is_left_over: bool = False


@dataclass(slots=True)
class SavePlcCounters:
    counters: "PlcCounters"


@dataclass(slots=True)
class StoreImage:
    """So that it is never judged again. It is answered by `image_synced`."""

    camera: str
    image: ImageFile
    frame: Frame | None
    is_published: bool


@dataclass(slots=True)
class StoreFolderNotes:
    camera: str
    others: Sequence[str]
    notes: FolderNotes


@dataclass(slots=True)
class MarkPublished:
    result_ids: Sequence[str]


# Slow work. Each is answered by `work_done`, with its result or a UserError, unless it is cancelled.


@dataclass(slots=True)
class ReadRevision:
    """From the files as they are."""

    release: Release | None = None


@dataclass(slots=True)
class ReviveRevision:
    candidates: Sequence[Stored]


@dataclass(slots=True)
class PrepareSamples:
    """The result is the jobs for each new model's worker, by the model's identity."""

    new: Revision
    old: Revision
    may_load: bool


@dataclass(slots=True)
class CompareOnSamples:
    new: Revision
    old: Revision
    may_load: bool


@dataclass(slots=True)
class FindEscapeRates:
    revision: Revision
    may_load: bool


@dataclass(slots=True)
class JudgeAgain:
    """The result says of each picture that could be judged whether this revision passes it."""

    revision: Revision
    pictures: Sequence[tuple[str, Path]]  # Each with its camera.


@dataclass(slots=True)
class KeepModels:
    revision: Revision


@dataclass(slots=True)
class ReadFolderJournal:
    folder: str
    # The other cameras that watch it too.
    others: Sequence[str]


@dataclass(slots=True)
class RestartArgus:
    """The result is None, or why nobody heard."""


RevisionWork: TypeAlias = (
    ReadRevision
    | ReviveRevision
    | PrepareSamples
    | CompareOnSamples
    | FindEscapeRates
    | JudgeAgain
    | KeepModels
)
Work: TypeAlias = RevisionWork | ReadFolderJournal | RestartArgus


@dataclass(slots=True)
class BeginWork:
    number: int
    work: Work


@dataclass(slots=True)
class CancelWork:
    number: int


# "switched": another revision or product runs.
Notice = Literal["switched", "save_history", "status_changed"]

Output: TypeAlias = (
    StartChild
    | Send
    | Signal
    | Reply
    | Report
    | PublishResult
    | SaveDocument
    | SaveSpans
    | WriteRecord
    | StoreRecord
    | MarkInDoubt
    | SavePlcCounters
    | StoreImage
    | StoreFolderNotes
    | MarkPublished
    | BeginWork
    | CancelWork
    | Notice
)
