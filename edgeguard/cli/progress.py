"""Shows on stderr how far a long run over pictures has come."""

import sys
import time

_LOGGED_EVERY_S = 5.0


class Progress:
    def __init__(self) -> None:
        self._due_s = 0.0

    def __call__(self, task: str, done: int, total: int) -> None:
        line = "".join(filter(str.isprintable, f"{task}: {done} of {total}"))
        if sys.stderr.isatty():
            print(f"\r\033[K{line if done < total else ''}", end="", file=sys.stderr, flush=True)
        elif done == total or time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + _LOGGED_EVERY_S
            print(line, file=sys.stderr, flush=True)
