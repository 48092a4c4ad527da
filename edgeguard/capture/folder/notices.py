"""Tells the supervisor of the files that need a person's attention, once for each cause."""

from collections.abc import Callable

from edgeguard.ipc.folder_messages import FolderCause, FolderWarning, FolderWarningOver


class Notices:
    def __init__(self, send: Callable[[object], None]) -> None:
        self._send = send
        # By cause: the file that the standing warning names.
        self.named: dict[FolderCause, str] = {}

    def warn(self, cause: FolderCause, name: str, detail: str = "") -> None:
        if cause not in self.named:
            self.named[cause] = name
            self._send(FolderWarning(cause, name, detail))

    def lost(self, name: str) -> None:
        self._send(FolderWarning("lost", name))

    def end(self, cause: FolderCause) -> None:
        if self.named.pop(cause, None) is not None:
            self._send(FolderWarningOver(cause))

    def file_is_in_order(self, name: str) -> None:
        for cause in ("subfolder", "kind", "still_open", "cannot_read"):
            if self.named.get(cause) == name:
                self.end(cause)
