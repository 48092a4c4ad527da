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
    memory = supervisor.memory_info()
    return Census(
        rss_bytes=memory.rss,
        anonymous_bytes=memory.rss - memory.shared,
        descriptors=supervisor.num_fds(),
        threads=supervisor.num_threads(),
        processes=len(tree),
        written_bytes=written_bytes,
    )
