"""Reads back what the recorder kept, also as a trace for `edgeguard replay`."""

import csv
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import TextIO

from edgeguard.recorder import files
from edgeguard.recorder.files import Record
from edgeguard.recorder.rows import MEASURES, Row, from_columns

_SEAM_S = 0.5


def unix_s_of(message: Record) -> float:
    return datetime.fromisoformat(message["ts"]).timestamp()


class RecordedHistory(files.Reader):
    def __init__(self, state_dir: Path, since_s: float, until_s: float) -> None:
        super().__init__()
        self._state_dir, self._since_s, self._until_s = state_dir, since_s, until_s

    def rows(self) -> Iterator[Row]:
        """In the order of recording: ten seconds each, but a second each for the last minutes."""
        return (row for row in self._merged() if self._since_s <= row["unix_s"] <= self._until_s)

    def incidents(self) -> Iterator[Record]:
        for path in files.numbered(self._state_dir / files.INCIDENTS):
            for incident in self.records(path):
                if any(self._since_s <= unix_s_of(each) <= self._until_s for each in incident["events"]):
                    yield incident

    def latest_profile(self) -> tuple[Record, Path] | None:
        """And where its flame graph would be, even if the folder has been copied elsewhere."""
        for path in reversed(files.numbered(self._state_dir / files.PROFILES)):
            for profile in self.records(path):
                if unix_s_of(profile) <= self._until_s:
                    return profile, files.flame_graph_of(path)
        return None

    def _merged(self) -> Iterator[Row]:
        recent = next(self.records(self._state_dir / files.RECENT), None)
        if recent is None:
            yield from (row for _, row in self._coarse())
            return
        detail = list(from_columns(recent["rows"]))
        first = detail[0]
        from_s, to_s = first["t_s"] - first["span_s"] - _SEAM_S, detail[-1]["t_s"] + _SEAM_S
        for run_id, row in self._coarse():
            if run_id != recent["run_id"]:
                is_later = row["unix_s"] > first["unix_s"]
            elif from_s + row["span_s"] <= row["t_s"] <= to_s:
                continue
            else:  # a coarse row that the detail covers only in part stands in for that part
                detail = [each for each in detail if not _holds_middle_of(row, each)]
                is_later = row["t_s"] > to_s
            if is_later:
                yield from detail
                detail = []
            yield row
        yield from detail

    def _coarse(self) -> Iterator[tuple[str, Row]]:
        for path in files.numbered(self._state_dir / files.HISTORY):
            for block in self.records(path):
                times_s = block["rows"]["unix_s"]
                if max(times_s) >= self._since_s and min(times_s) <= self._until_s:
                    yield from ((block["run_id"], row) for row in from_columns(block["rows"]))


def _holds_middle_of(row: Row, other: Row) -> bool:
    return bool(0 <= row["t_s"] - (other["t_s"] - other["span_s"] / 2) <= row["span_s"])


def write_trace(rows: Iterable[Row], file: TextIO) -> None:
    """A line for each sampled frame, with the readings of its row."""
    trace = csv.writer(file)
    trace.writerow(["t_s", "ts", "latency_ms", *MEASURES])
    t_s = 0.0
    last_unix_s: float | None = None
    for row in rows:
        # A gap stays a gap, but t_s goes on forward where the clock was set back.
        t_s += max(row["span_s"], 0 if last_unix_s is None else row["unix_s"] - last_unix_s)
        last_unix_s = row["unix_s"]
        readings = [int(value) if isinstance(value, bool) else value for value in map(row.get, MEASURES)]
        sample = row.get("sample_ms") or [None]
        for count, latency_ms in enumerate(sample, 1):
            early_s = row["span_s"] * (1 - count / len(sample))
            # With the device's own zone, since replay tells day from night by it.
            ts = datetime.fromtimestamp(row["unix_s"] - early_s).astimezone()
            trace.writerow(
                [f"{t_s - early_s:.2f}", ts.isoformat(timespec="milliseconds"), latency_ms, *readings]
            )
