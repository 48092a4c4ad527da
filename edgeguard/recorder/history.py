"""Reads back what the recorder kept."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from edgeguard.recorder import files
from edgeguard.recorder.files import Record
from edgeguard.recorder.rows import Row, from_columns

_SEAM_S = 0.5


def unix_s_of(message: Record) -> float:
    return datetime.fromisoformat(message["ts"]).timestamp()


class History(files.Reader):
    def __init__(self, state_dir: Path, since_s: float, until_s: float) -> None:
        super().__init__()
        self._state_dir, self._since_s, self._until_s = state_dir, since_s, until_s

    def rows(self) -> Iterator[Row]:
        """In the order of recording: ten seconds each, but a second each for the last minutes."""
        recent = next(self.records(self._state_dir / files.RECENT), None)
        detail = list(from_columns(recent["rows"])) if recent else []
        reached_s = float("-inf")  # by the coarse rows of the run that the detail is from
        for path in files.numbered(self._state_dir / files.HISTORY):
            for block in self.records(path):
                is_same_run = recent is not None and block["run_id"] == recent["run_id"]
                times = block["rows"]["unix_s"]
                if not is_same_run and (max(times) < self._since_s or min(times) > self._until_s):
                    continue
                for row in from_columns(block["rows"]):
                    if detail and _start_s(row) >= _start_s(detail[0]) - _SEAM_S:
                        if not is_same_run or row["unix_s"] > detail[-1]["unix_s"] + _SEAM_S:
                            yield from self._wanted(detail, after_s=reached_s)
                            detail = []
                        else:
                            continue
                    reached_s = row["unix_s"] if is_same_run else reached_s
                    yield from self._wanted([row])
        yield from self._wanted(detail, after_s=reached_s)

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

    def _wanted(self, rows: list[Row], after_s: float = float("-inf")) -> Iterator[Row]:
        from_s = max(self._since_s, after_s + _SEAM_S)
        return (row for row in rows if from_s <= row["unix_s"] <= self._until_s)


def _start_s(row: Row) -> float:
    return float(row["unix_s"] - row["span_s"])
