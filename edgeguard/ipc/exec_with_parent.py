"""Become the command in the arguments, tied to the parent's life. Safe with threads, unlike preexec_fn."""

import fcntl
import os
import signal
import sys
import termios

from edgeguard.ipc.lifetime import die_with_parent

if __name__ == "__main__":
    die_with_parent()
    # Owning the terminal passes our death on to a wrapper script's children, as SIGHUP.
    # It also fails, as it should, if the parent died before the line above.
    fcntl.ioctl(sys.stdout, termios.TIOCSCTTY, 0)
    for number in (signal.SIGHUP, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    os.execv(sys.argv[1], sys.argv[1:])
