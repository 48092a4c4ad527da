"""What the kernel should know about a process's life."""

import ctypes
import fcntl
import os
import resource
import signal
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_PR_SET_PTRACER = 0x59616D61
_prctl = ctypes.CDLL(None).prctl
_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4


def die_with_parent() -> None:
    """Have the kernel kill this process, even hung or stopped, when the thread that started it ends."""
    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def kill_group_with_us(group: int) -> tuple[int, int]:
    """Have the kernel kill a process group when this process ends, or closes the descriptors that it gets.

    `die_with_parent` does not pass to a child's own children. But when one end of a pipe is closed, the
    kernel signals the owner of the other. Either may be closed first, so the group owns both.
    """
    ends = os.pipe()
    for end in ends:
        fcntl.fcntl(end, fcntl.F_SETOWN, -group)
        fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
    return ends


def allow_profiling() -> None:
    """Under Yama, py-spy may read a sibling only if that one has named their parent."""
    _prctl(_PR_SET_PTRACER, ctypes.c_ulong(os.getppid()))


def go_first_when_memory_runs_out(score: int) -> None:
    """From 0 to 1000. Children would otherwise inherit the protection that systemd gives the supervisor."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(str(score))


def give_way() -> None:
    """The lowest niceness, for every thread. Under SCHED_IDLE a killed process would be slow to go."""
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, int(thread.name), 19)
    # Where the kernel shares the CPU out by session, only the session's niceness counts.
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text("19")


def lock_used_pages() -> None:
    """Before it kills anything, the kernel drops programs' pages. Rereading them can outlast the watchdog.

    Only under the unit's `LimitMEMLOCK=infinity`: with a limit, a later allocation would fail.
    Children do not inherit the lock.
    """
    if resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY:
        ctypes.CDLL(None).mlockall(_MCL_CURRENT | _MCL_FUTURE | _MCL_ONFAULT)
