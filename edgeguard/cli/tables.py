"""Rows as CSV for a spreadsheet."""

import csv
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# A spreadsheet would run such a cell as a formula.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def print_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(columns)
    writer.writerows([_cell(row[column]) for column in columns] for row in rows)


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
