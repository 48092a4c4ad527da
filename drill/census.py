"""What a running service holds of the machine."""

from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Census:
    rss_bytes: int  # these four are the supervisor's
    anonymous_bytes: int  # RSS less the pages of files, which the kernel takes and gives back as it likes
    descriptors: int
    threads: int
    processes: int  # the supervisor and all below it, zombies included
    written_bytes: int  # by all of those, and by children that have ended


def take_census(pid):
    supervisor = psutil.Process(pid)
    tree = [supervisor, *supervisor.children(recursive=True)]
    written_bytes = 0
    for process in tree:
        with suppress(psutil.Error):
            written_bytes += process.io_counters().write_bytes
    memory, held = supervisor.memory_info(), (supervisor.num_fds(), supervisor.num_threads())
    return Census(memory.rss, memory.rss - memory.shared, *held, len(tree), written_bytes)
