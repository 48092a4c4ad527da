"""Notices the files that come and go: from the kernel's events, and from scans of the folder."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress

from edgeguard.capture.folder import kernel
from edgeguard.capture.folder.finishing import Arrival, Arrivals, Sign
from edgeguard.capture.folder.known import KnownImages
from edgeguard.capture.folder.notices import Notices
from edgeguard.capture.image_names import fits, is_image_folder, is_image_name, natural_order

# A scan goes in steps, so that a new image never waits for all the old ones to be listed.
_FILES_A_STEP = 50
_MAX_SCANS_WAITING = 100
_SHARE_SCAN_EVERY_S = 0.1
# Where events tell everything, a scan is only a safety net.
_LOCAL_SCAN_EVERY_S = 60.0
# A full folder is scanned less often, so that scanning takes a tenth of the time at most.
_REST_FACTOR = 10
# Cameras write such files beside their images, or on the way to one. No warning is needed.
_HARMLESS_ENDINGS = (
    *(".csv", ".db", ".htm", ".html", ".ini", ".json", ".log", ".md", ".svg", ".txt", ".xml"),
    *(".crdownload", ".filepart", ".lock", ".part", ".partial", ".temp", ".tmp", "~"),
)


class FolderScanner:
    def __init__(
        self,
        known: KnownImages,
        notices: Notices,
        on_known: Callable[[str], None],
        *,
        subfolders: bool,
        files: str | None,
        is_local: bool,
        settle_s: float,
    ) -> None:
        self.arrivals, self.events = Arrivals(), kernel.FileEvents()
        self._known, self._notices, self._on_known = known, notices, on_known
        self._subfolders, self._settle_s = subfolders, settle_s
        self._files_wanted = files
        self._events_tell_all = is_local
        self._scans: deque[Generator[None, None, None]] = deque([self._scan_everything()])
        self.next_scan_s = math.inf
        self._scanned_s = -math.inf
        self._heard_s = time.monotonic()
        self._odd_files: set[str] = set()
        # Until the first scan is over, the files that were left from before are not known.
        self.has_scanned = False

    @property
    def is_scanning(self) -> bool:
        return bool(self._scans)

    def close(self) -> None:
        for scan in self._scans:
            scan.close()
        self.events.close()

    def on_events(self) -> None:
        after_s, self._heard_s = self._heard_s, time.monotonic()
        for mask, name in self.events.read():
            if not mask & kernel.MOVED_OUT and self._has_waited(name):
                self._notices.lost(name)
            if mask & kernel.OVERFLOWED:
                self._scan_soon()
            elif mask & kernel.IS_FOLDER:
                self._folder_changed(mask, name)
            elif mask & (kernel.DELETED | kernel.MOVED_OUT):
                self.arrivals.forget(name)
                self._notices.file_is_in_order(name)
                self._known.left(name)
            elif mask & (kernel.CLOSED | kernel.MOVED_IN):
                self._file_changed(name, "closed", after_s)
            else:
                self._file_changed(name, "written" if mask & kernel.MODIFIED else "created", after_s)

    def scan_a_little(self, now_s: float) -> None:
        if not self._scans and now_s >= self.next_scan_s:
            self.next_scan_s = math.inf
            self._scans.append(self._scan_everything())
        if self._scans:
            try:
                next(self._scans[0])
            except StopIteration:
                self._scans.popleft()

    def _has_waited(self, name: str) -> bool:
        """Whether a finished image still waits. A writer that opens it again at once loses nothing."""
        waiting = self.arrivals.get(name)
        if waiting is None or waiting.sign != "closed" or not self._is_wanted(name):
            return False
        return self._heard_s - waiting.changed_before_s > self._settle_s

    def _scan_soon(self) -> None:
        self.next_scan_s = 0.0

    def _folder_changed(self, mask: int, name: str) -> None:
        if not self._is_watched_folder(name):
            return
        if mask & (kernel.CREATED | kernel.MOVED_IN) and len(self._scans) < _MAX_SCANS_WAITING:
            self._scans.appendleft(self._scan(f"{name}/", set()))
        else:
            self._scan_soon()

    def _file_changed(self, name: str, sign: Sign, after_s: float) -> None:
        if not self._is_wanted(name):
            self._odd_file(name)
            return
        now_s, waiting = time.monotonic(), self.arrivals.get(name)
        if waiting is not None and sign != "closed":
            waiting.sign, waiting.changed_after_s, waiting.changed_before_s = sign, after_s, now_s
        else:
            # A link is made with no close, and the kernel tells of a new file before its writer has it.
            due_s = now_s if sign == "closed" else now_s + min(self._settle_s, _SHARE_SCAN_EVERY_S)
            self.arrivals.look_at(Arrival(name, sign, after_s, now_s), due_s)

    def _is_wanted(self, name: str) -> bool:
        folder, _, file = name.rpartition("/")
        return is_image_name(file) and fits(name, self._files_wanted) and (self._subfolders or not folder)

    def _is_watched_folder(self, name: str) -> bool:
        return is_image_folder(name.rpartition("/")[2]) and name not in self._known.facts.done_folders

    def _odd_file(self, name: str) -> None:
        """An image that would be passed over in silence is a part that nobody inspects."""
        file = name.rpartition("/")[2]
        if not fits(name, self._files_wanted):
            return
        if is_image_name(file):
            self._notices.warn("subfolder", name)
        elif not file.startswith((".", "~")) and not file.lower().endswith(_HARMLESS_ENDINGS):
            # It may be about to get an image's name, so it is looked at again later.
            self._odd_files = {each for each in self._odd_files if self.arrivals.get(each)}
            if len(self._odd_files) < _FILES_A_STEP and not self.arrivals.get(name):
                self._odd_files.add(name)
                now_s = time.monotonic()
                self.arrivals.look_at(Arrival(name, "found", now_s, now_s), now_s + self._settle_s)

    def _scan_everything(self) -> Generator[None, None, None]:
        began_s, busy_s, unseen = time.monotonic(), -time.monotonic(), set(self._known.present)
        for _ in self._scan("", unseen):
            busy_s += time.monotonic()
            yield
            busy_s -= time.monotonic()
        for name in unseen:
            if not os.path.lexists(self._known.path_of(name)):
                self._known.left(name)
        for name in list(self._notices.named.values()):
            if not os.path.lexists(self._known.path_of(name)):
                self._notices.file_is_in_order(name)
        now_s, every_s = (
            time.monotonic(),
            _LOCAL_SCAN_EVERY_S if self._events_tell_all else _SHARE_SCAN_EVERY_S,
        )
        self.next_scan_s = min(self.next_scan_s, now_s + max(every_s, _REST_FACTOR * (busy_s + now_s)))
        self._scanned_s, self.has_scanned = began_s, True

    def _scan(self, prefix: str, unseen: set[str]) -> Generator[None, None, None]:
        new: list[tuple[list[str], str, os.stat_result]] = []
        for count, (name, entry) in enumerate(self._files(prefix), 1):
            unseen.discard(name)
            with suppress(FileNotFoundError):
                if not self._is_wanted(name):
                    self._odd_file(name)
                elif self.arrivals.get(name) is None and self._is_new(name, stat := entry.stat()):
                    new.append((natural_order(name), name, stat))
            if count % _FILES_A_STEP == 0:
                yield
        new.sort()
        now_s = time.monotonic()
        for count, (_, name, stat) in enumerate(new, 1):
            if self.arrivals.get(name) is None and self._is_new(name, stat):
                version = (stat.st_size, stat.st_mtime_ns)
                self.arrivals.look_at(
                    Arrival(name, "found", self._scanned_s, now_s, not self.has_scanned, version), now_s
                )
            if count % _FILES_A_STEP == 0:
                yield

    def _is_new(self, name: str, stat: os.stat_result) -> bool:
        """Inodes are not compared, since some shares give new ones at each mount."""
        record, forgotten_until_ns = self._known.present.get(name), self._known.facts.forgotten_until_ns
        if record is None:
            return forgotten_until_ns is None or stat.st_mtime_ns > forgotten_until_ns
        if (record.size_bytes, record.modified_ns) != (stat.st_size, stat.st_mtime_ns):
            return True
        self._on_known(name)
        return False

    def _files(self, top: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
        unlisted = [top]
        while unlisted:
            prefix = unlisted.pop()
            is_inspected = self._subfolders or not prefix
            # The watch comes first, so that no file can slip in between it and the listing.
            is_watched = self.events.watch(self._known.path_of(prefix), prefix)
            try:
                with os.scandir(self._known.path_of(prefix)) as entries:
                    if is_inspected and not is_watched and self._events_tell_all:
                        self._events_tell_all = False
                        self._scan_soon()
                    for entry in entries:
                        name = prefix + entry.name
                        if entry.is_dir(follow_symlinks=False):
                            unlisted += [f"{name}/"] if self._is_watched_folder(name) else []
                        elif entry.is_file():
                            yield name, entry
                            if not is_inspected and is_image_name(entry.name):
                                break  # One is enough for the warning.
            except OSError as error:
                if not prefix:
                    raise
                if is_inspected and not isinstance(error, FileNotFoundError) and prefix != "lost+found/":
                    self._notices.warn("cannot_read", prefix, error.strerror or "")
