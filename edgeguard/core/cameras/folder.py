"""What a watched folder's process says: notes for the journal, warnings, and the file it reads. Pure."""

from collections import Counter, defaultdict

from edgeguard.capture.image_names import MAX_IMAGES
from edgeguard.config.camera import CameraConfig
from edgeguard.core.cameras.journal import Journal
from edgeguard.core.effects import Child, Effects
from edgeguard.ipc import folder_messages as messages
from edgeguard.ipc.folder_messages import FolderCause, FolderOrder, FolderWarning
from edgeguard.rate_limit import RateLimit
from edgeguard.text.redaction import encodable
from edgeguard.text.sentences import say
from edgeguard.types import AlarmReason, alarm

# One crash may have had another cause, such as a lack of memory.
_CRASHES_TO_GIVE_UP = 2
_MAX_SUSPECTS = 100
# For each cause. A camera that uses one name for every part would otherwise raise one for each.
_WARNINGS_AN_HOUR = 6


class FolderWatch:
    def __init__(self, name: str, config: CameraConfig, journal: Journal, effects: Effects) -> None:
        self._name, self._config, self._journal, self._effects = name, config, journal, effects
        self._limits: dict[FolderCause, RateLimit] = defaultdict(lambda: RateLimit(_WARNINGS_AN_HOUR, 3600))
        self._decoding: str | None = None
        self._crashes: Counter[str] = Counter()

    def order(self) -> FolderOrder:
        config = self._config
        # Another camera may still need the file.
        is_shared = self._journal.is_shared(self._name)
        crashing = frozenset(path for path, count in self._crashes.items() if count >= _CRASHES_TO_GIVE_UP)
        after = "keep" if is_shared else config.after
        return FolderOrder(after, config.move_to, config.settle_s, crashing, config.files)

    def capture_exited(self) -> None:
        """A file is as much a suspect if its reader was ended for hanging or growing as if it crashed."""
        self._effects.alarms.replace(self)  # The next process finds again those that still hold.
        if self._decoding is not None:
            if len(self._crashes) >= _MAX_SUSPECTS:
                self._crashes.clear()
            self._crashes[self._decoding] += 1
        self._decoding = None

    def on_message(self, message: object, child: Child) -> None:
        if isinstance(message, messages.DecodingImage):
            self._decoding = message.path
        elif isinstance(message, FolderWarning):
            self._warn(message)
        elif isinstance(message, messages.FolderWarningOver):
            self._effects.alarms.set(self, None, message.cause)
        elif isinstance(message, messages.FolderNotes):
            self._journal.note(self._name, message)
        elif isinstance(message, messages.AskJournal):
            self._journal.describe_folder(self._name, message.folder, child)

    def _warn(self, warning: FolderWarning) -> None:
        file = encodable(warning.name)
        reason, sentence = _explain(warning.cause, camera=self._name, file=file, cause=warning.detail)
        report = alarm(reason, sentence, "warning", camera=self._name, file=file or None, cause=warning.cause)
        if warning.cause not in ("changed", "lost"):
            self._effects.alarms.set(self, report, warning.cause)
        if self._limits[warning.cause].take(self._effects.now_s):
            self._effects.report(report)


def _explain(kind: FolderCause, /, *, camera: str, file: str, cause: str) -> tuple[AlarmReason, str]:
    match kind:
        case "changed":
            return "image_changed", say("folder.changed", camera=camera, file=file)
        case "lost":
            return "image_ignored", say("folder.lost", camera=camera, file=file)
        case "subfolder":
            return "image_ignored", say("folder.in_subfolder", camera=camera, file=file)
        case "kind":
            return "image_ignored", say("folder.unknown_kind", camera=camera, file=file)
        case "still_open":
            return "image_ignored", say("folder.still_open", camera=camera, file=file)
        case "cannot_read":
            return "image_ignored", say("folder.cannot_read", camera=camera, file=file, cause=cause)
        case "cannot_move":
            return "image_not_moved", say("folder.cannot_move", camera=camera, file=file, cause=cause)
        case "cannot_delete":
            return "image_not_moved", say("folder.cannot_delete", camera=camera, file=file, cause=cause)
        case "full":
            return "journal_full", say("folder.journal_full", camera=camera, count=MAX_IMAGES)
