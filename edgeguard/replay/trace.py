"""Reads a trace, a row at a time."""

import csv
import re
from collections.abc import Iterator
from dataclasses import fields
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from edgeguard.errors import UserError
from edgeguard.readings import Reading
from edgeguard.replay import cells

_TEXT_READINGS = ("power_mode", "driver_version", "neighbour_name")
READING_COLUMNS = tuple(each.name for each in fields(Reading) if each.name not in _TEXT_READINGS)
_VALUE_COLUMNS = ("latency_ms", "inspected_fps", "captured_fps", *READING_COLUMNS)
_TIME_COLUMNS = ("t_s", "ts")
_LINES_ABOVE_HEADER = 100
_LONGEST_LINE = 65_536
_ROWS_SEARCHED_FOR_DECIMAL_MARK = 100_000
_CLOCK_WOBBLE_S = 1.0
_LATEST_S = 1e11
_FORMULA_ERROR = re.compile(r"#[A-Z/0]+[!?]?")


class Row(NamedTuple):
    t_s: float
    when: datetime | None
    values: dict[str, float]


def open_trace(path: Path) -> TextIO:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise UserError(f"{path}: is read more than once, so it must be a file and not a pipe")
    try:
        # Only titles and notes hold anything but ASCII, so their encoding does not matter.
        return path.open(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from None


class Trace:
    def __init__(self, file: TextIO, *, day_first: bool | None = None) -> None:
        self._file = file
        self._line = 0
        self._header_line, self._delimiter, self._header = self._find_header()
        names = [_column_name(cell) for cell in self._header]
        known = [name for name in names if name in (*_TIME_COLUMNS, *_VALUE_COLUMNS)]
        if twice := next((name for name in known if known.count(name) > 1), None):
            raise self._problem(f"two columns are called {twice}")
        self._values = {name: names.index(name) for name in known if name in _VALUE_COLUMNS}
        if not self._values:
            raise self._problem("no column is a reading, such as latency_ms, inspected_fps or rss_bytes")
        self._t_s, self._ts = (names.index(name) if name in names else None for name in _TIME_COLUMNS)
        self.ignored_columns = [name for name in names if name and name not in known]
        self._decimal_mark = self._find_decimal_mark()
        self._day_first = self._find_day_first() if day_first is None else day_first

    def rows(self) -> Iterator[Row]:
        first: datetime | None = None
        last_s: float | None = None
        for row in self._cells():
            when = None if self._ts is None or not row[self._ts].strip() else self._moment(row[self._ts])
            first = first or when
            if self._t_s is not None:
                t_s = self._number("t_s", row[self._t_s])
            else:
                t_s = (when - first).total_seconds() if when and first else None
            if t_s is None:
                raise self._problem("this row has no time")
            if abs(t_s) > _LATEST_S:
                raise self._problem(f"t_s is {t_s:.0f}, which cannot be seconds")
            if last_s is not None and t_s < last_s - _CLOCK_WOBBLE_S:
                raise self._problem("time goes backwards here; sort the rows, oldest first")
            last_s = t_s if last_s is None else max(t_s, last_s)
            values = {
                name: value
                for name, at in self._values.items()
                if row[at] and (value := self._number(name, row[at])) is not None
            }
            yield Row(last_s, when, values)
        if last_s is None:
            raise self._problem("there are no rows under the header")

    def _lines(self) -> Iterator[str]:
        self._file.seek(0)
        self._line = 0
        while line := self._file.readline(_LONGEST_LINE):
            self._line += 1
            if len(line) == _LONGEST_LINE:
                raise self._problem(f"a line may be {_LONGEST_LINE} characters at most; is this a CSV file?")
            if "\0" in line:
                raise self._problem("this is not UTF-8 text; save the trace as CSV UTF-8")
            yield line

    def _find_header(self) -> tuple[int, str, list[str]]:
        for line in islice(self._lines(), _LINES_ABOVE_HEADER):
            for delimiter in ",;\t|":
                header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                if len(header) > 1 and any(_column_name(cell) in _TIME_COLUMNS for cell in header):
                    return self._line, delimiter, header
        raise UserError(
            f"{self._file.name}: found no header with a column t_s (seconds) or ts (a date and time) "
            "beside the readings; a trace is a CSV file, saved as UTF-8"
        )

    def _cells(self) -> Iterator[list[str]]:
        lines, width = islice(self._lines(), self._header_line, None), len(self._header)
        try:
            for row in csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True):
                if (
                    not "".join(row).strip()
                    or row == self._header
                    or (row[0].startswith("#") and not _FORMULA_ERROR.fullmatch(row[0]))
                ):
                    continue
                if "".join(row[width:]).strip():
                    raise self._problem("this row has more cells than the header; is a comma in a number?")
                yield row + [""] * (width - len(row))
        except csv.Error as error:
            raise self._problem(f"not valid CSV: {error}") from None

    def _find_decimal_mark(self) -> str | None:
        columns = self._values | ({} if self._t_s is None else {"t_s": self._t_s})
        rows = islice(self._cells(), _ROWS_SEARCHED_FOR_DECIMAL_MARK)
        marks = (cells.decimal_mark_in(row[at], name) for row in rows for name, at in columns.items())
        return next(filter(None, marks), None)

    def _find_day_first(self) -> bool | None:
        if self._ts is not None:
            for row in self._cells():
                day_first = cells.day_first_in(row[self._ts])
                if day_first is not None or not cells.needs_date_order(row[self._ts]):
                    return day_first
        return None

    def _number(self, name: str, cell: str) -> float | None:
        try:
            value = cells.number(cell, name, self._decimal_mark)
        except ValueError as error:
            raise self._problem(f"{name}: {cell[:40]!r} {error}") from None
        if value is not None and value < 0 and name not in ("t_s", "temp_c"):
            raise self._problem(f"{name}: {cell[:40]!r} is negative; leave the cell empty for no reading")
        return value

    def _moment(self, cell: str) -> datetime:
        try:
            return cells.moment(cell, self._decimal_mark, day_first=self._day_first)
        except ValueError as error:
            raise self._problem(f"ts: {cell[:40]!r} {error}") from None

    def _problem(self, cause: str) -> UserError:
        return UserError(f"{self._file.name}, line {self._line}: {cause}")


def _column_name(cell: str) -> str:
    """`Latency (ms)` is `latency_ms`."""
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")
