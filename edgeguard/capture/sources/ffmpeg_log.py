"""Collects FFmpeg's log, which is the only place where it reports lost packets and most damage.

The log belongs to the whole process, and each camera has a process of its own. It is never printed,
because it quotes URLs with their passwords.
"""

import logging
from functools import cache
from typing import NamedTuple

import av.logging

_MAX_LINES = 200


class LogLine(NamedTuple):
    is_error: bool
    text: str


class FfmpegLog(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._lines: list[LogLine] = []

    def emit(self, record: logging.LogRecord) -> None:
        if len(self._lines) < _MAX_LINES:
            self._lines.append(LogLine(record.levelno >= logging.ERROR, str(record.msg)))
        else:  # A line that is left out may tell of damage.
            self._lines[-1] = LogLine(True, "the decoder printed too many messages")

    def take(self) -> list[LogLine]:
        """The lines since the last call."""
        lines, self._lines = self._lines, []
        return lines


@cache
def ffmpeg_log() -> FfmpegLog:
    log, logger = FfmpegLog(), logging.getLogger("libav")
    logger.addHandler(log)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logging.getLogger("libav.swscaler").disabled = True  # Colour conversion says nothing about the stream.
    av.logging.set_skip_repeated(False)
    av.logging.set_level(av.logging.INFO)  # A decoder says at this level that it has painted over damage.
    return log
