"""The history as a trace for `edgeguard replay`."""

import csv
from collections.abc import Iterable
from datetime import datetime
from typing import TextIO

from edgeguard.recorder.rows import MEASURES, Row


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
