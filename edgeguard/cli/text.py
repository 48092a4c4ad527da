"""Messages and progress, as lines for a person at a terminal."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any

_LOGGED_EVERY_S = 5.0


def printable(line: str) -> str:
    """A label or a file's name may hold control characters, which must not reach the terminal."""
    return "".join(each if each.isprintable() else "?" for each in line)


def say(line: str) -> None:
    print(printable(line), flush=True)


def say_diff(diff: str, indent: str = "") -> None:
    for line in diff.splitlines():
        if not line.startswith("@@"):
            say(indent + line.expandtabs())


def local_time(ts: str, *, date: bool = True) -> str:
    moment = datetime.fromisoformat(ts).astimezone()
    return f"{moment:%Y-%m-%d %H:%M:%S}" if date else f"{moment:%H:%M:%S.%f}"[:-3]


def shown(value: float | None, form: Callable[[float], str]) -> str:
    return "unknown" if value is None else form(value)


def frames(count: int) -> str:
    return f"{count} frame{'s' * (count != 1)}"


def findings(result: Mapping[str, Any]) -> str:
    counts = Counter(detection["label"] for detection in result["detections"])
    return ", ".join(f"{count} {label}" for label, count in counts.most_common())


def grounds(result: Mapping[str, Any]) -> Iterator[str]:
    """What decided a frame's result, besides its findings."""
    if result.get("failed_rules"):
        yield f"failed rules: {', '.join(result['failed_rules'])}"
    if result.get("score") is not None:
        yield f"score {result['score']:.2f}"


def result_line(result: Mapping[str, Any]) -> str:
    frame = f"{result['camera']} #{result['seq']}" + (
        f" {result['frame_name']}" if result["frame_name"] else ""
    )
    if result["result"] == "not_inspected":
        return f"{frame}: NOT INSPECTED ({result['reason']})"
    found = findings(result) + (" and more" if result["truncated"] else "")
    if result["result"] == "clear":  # With rules, a clear frame may have detections.
        found = f"clear, with {found}" if found else "clear"
    parts = [found or "detected", *grounds(result)]
    return f"{frame}: {'; '.join(parts)} ({result['model']}, {result['latency_ms']:.1f} ms)"


def event_line(event: Mapping[str, Any]) -> str:
    return f"{local_time(event['ts'])}  {event['severity']:<8}  {event['kind']:<16}  {event['message']}"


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
