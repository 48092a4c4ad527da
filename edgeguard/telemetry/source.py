"""What every source of readings has in common, and the thread that keeps one running."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, field

from edgeguard.readings import Reading

log = logging.getLogger(__name__)

_LONGEST_RETRY_S = 300.0  # each try can cost a Python start
_SAMPLES_TO_RECOVER = 30  # fewer, and a source that works in fits would fill the log and never back off


class SourceError(Exception):
    """A source died, hung or printed rubbish."""


class SourceAbsentError(SourceError):
    """This device has no such source, which is a fault only if it was asked for by name."""


@dataclass(frozen=True, slots=True)
class Sample:
    reading: Reading
    gpu_bytes_by_pid: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Pace:
    """How often a source samples, and when it must stop."""

    every_s: float
    stopping: threading.Event = field(default_factory=threading.Event)

    @property
    def stale_after_s(self) -> float:
        return 3 * self.every_s + 0.5

    def ticks(self) -> Generator[None, None, None]:
        """Yield at once, then after every interval until stopped."""
        yield
        while not self.stopping.wait(self.every_s):
            yield


Samples = Generator[Sample, None, None]


class SourceThread:
    """Runs one source in a thread of its own, keeps its newest sample, and restarts it when it ends."""

    def __init__(self, name: str, source: Callable[[Pace], Samples], pace: Pace, optional: bool) -> None:
        self.name = name
        self.problem: str | None = None
        self.heard_from = threading.Event()
        # A child's parent-death signal follows the thread that started it, so this one outlives them all.
        self.thread = threading.Thread(target=self._run, name=f"telemetry-{name}", daemon=True)
        self._source = source
        self._pace = pace
        self._optional = optional
        self._newest: tuple[float, Sample] | None = None
        self._failure_logged = False
        self._retry_s = pace.every_s

    def fresh(self) -> Sample | None:
        newest = self._newest
        if newest is None or time.monotonic() - newest[0] > self._pace.stale_after_s:
            return None
        return newest[1]

    def _run(self) -> None:
        while not self._pace.stopping.is_set():
            try:
                self._follow()
            except Exception as error:  # whatever a source does, inspection goes on
                self._note_failure(error)
                self._retry_s = min(2 * self._retry_s, _LONGEST_RETRY_S)
            self._newest = None
            self.heard_from.set()
            self._pace.stopping.wait(self._retry_s)

    def _follow(self) -> None:
        with closing(self._source(self._pace)) as samples:
            for count, sample in enumerate(samples, 1):
                self._newest = (time.monotonic(), sample)
                self.problem = None
                self.heard_from.set()
                if count == _SAMPLES_TO_RECOVER:
                    self._note_recovery()

    def _note_recovery(self) -> None:
        self._retry_s = self._pace.every_s
        if self._failure_logged:
            self._failure_logged = False
            log.info("Readings from %s are back", self.name)

    def _note_failure(self, error: Exception) -> None:
        if self._optional and isinstance(error, SourceAbsentError):
            return
        self.problem = str(error) if isinstance(error, SourceError) else repr(error)
        if not self._failure_logged:
            self._failure_logged = True
            log.warning("No readings from %s: %s. Retrying in the background", self.name, self.problem)
