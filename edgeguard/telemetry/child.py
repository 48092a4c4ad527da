"""Sources that live in a child process, where they can hang, crash or grow without harming the supervisor."""

import dataclasses
import json
import os
import select
import signal
import subprocess
import sys
import time
import tty
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from edgeguard.readings import Reading
from edgeguard.telemetry.source import Pace, Sample, Samples, SourceError

_MAX_BYTES_A_SAMPLE = 65536
_STOP_CHECK_S = 0.2
_START_S = 10.0  # Python and a client library load slowly on a busy board


def follow(command: Sequence[str], parse: Callable[[str], Sample | None], pace: Pace) -> Samples:
    """Run `command` and yield the samples that it prints, until it dies, goes quiet or prints rubbish."""
    with _on_a_terminal(command) as output:
        yield from read_samples(output, parse, pace)


def read_samples(output: int, parse: Callable[[str], Sample | None], pace: Pace) -> Samples:
    deadline = time.monotonic() + pace.stale_after_s + _START_S
    unfinished, unusable_bytes, last_words = b"", 0, ""
    while not pace.stopping.is_set():
        chunk = _read(output)
        if chunk is None:
            raise SourceError(f"it ended{last_words}")
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        texts = [line.decode(errors="replace") for line in reversed(lines) if line.strip()]
        if sample := next(filter(None, map(parse, texts)), None):
            yield sample
            deadline = time.monotonic() + 2 * pace.stale_after_s
            unusable_bytes, last_words = 0, ""
            pace.stopping.wait(pace.every_s / 2)  # a child that prints too fast costs no more
            continue
        unusable_bytes += len(chunk)
        if texts:
            last_words = f" after printing {texts[0][:200]!r}"
        if unusable_bytes > _MAX_BYTES_A_SAMPLE:
            raise SourceError("it prints rubbish")
        if time.monotonic() > deadline:
            raise SourceError(f"it gave no sample in time{last_words}")


def _read(output: int) -> bytes | None:
    """What has been printed, which may be nothing; None once the child has gone."""
    poller = select.poll()
    poller.register(output, select.POLLIN)
    if not poller.poll(_STOP_CHECK_S * 1000):
        return b""
    try:
        return os.read(output, 4096) or None
    except OSError:  # a terminal signals its end with EIO
        return None


@contextmanager
def _on_a_terminal(command: Sequence[str]) -> Iterator[int]:
    """C programs flush each line to a terminal, but only every few kilobytes to a pipe."""
    ours, theirs = os.openpty()
    try:
        try:
            tty.setraw(theirs)
            process = subprocess.Popen(
                [sys.executable, "-m", "edgeguard.ipc.exec_with_parent", *command],
                stdin=subprocess.DEVNULL,
                stdout=theirs,
                stderr=theirs,
                cwd="/",
                start_new_session=True,
            )
        finally:
            os.close(theirs)
        try:
            yield ours
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            # No time-out: while one child is stuck in a driver, starting more would only pile them up.
            process.wait()
    finally:
        os.close(ours)


def follow_module(module: str, arguments: Sequence[str], pace: Pace) -> Samples:
    """Follow one of our own modules, which reports with `print_sample`."""
    return follow([sys.executable, "-m", module, *arguments], _parse_printed_sample, pace)


def print_sample(sample: Sample) -> None:
    known = {name: value for name, value in dataclasses.asdict(sample.reading).items() if value is not None}
    print(json.dumps([known, list(sample.gpu_bytes_by_pid.items())], allow_nan=False), flush=True)


def _parse_printed_sample(line: str) -> Sample | None:
    try:
        known, gpu_bytes_by_pid = json.loads(line)
        return Sample(Reading(**known), dict(gpu_bytes_by_pid))
    except (ValueError, TypeError):
        return None
