"""Numbers and dates, as spreadsheets in different countries write them."""

import math
import re
import unicodedata
from datetime import datetime, timedelta, timezone

from dateutil import parser

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=timezone.utc)
_NO_READING = frozenset(("", "-", "–", "—", "na", "n/a", "nan", "null", "none"))
_PADDING = re.compile(r"[\s'’%]")
_UNIT_BY_ENDING = {"_ms": "ms", "t_s": "s", "_fps": "fps", "_bytes": "b", "_c": "°c"}
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{2,3}})*\{mark}\d{{3}}") for mark in ".,"}
_DAY_AND_MONTH = re.compile(r"\s*(\d{1,2})([/.-])(\d{1,2})\2\d{2}")
_LONGEST_DATE = 100
_OTHER = {".": ",", ",": "."}


def bare(cell: str, column: str) -> str:
    """Without padding, or the unit that the column's name gives already."""
    text = _PADDING.sub("", unicodedata.normalize("NFKC", cell)).replace("−", "-").lower()
    unit = next((unit for ending, unit in _UNIT_BY_ENDING.items() if column.endswith(ending)), "")
    return text.removesuffix(unit)


def decimal_mark_in(cell: str, column: str) -> str | None:
    """None unless the number shows it: 1,234 may be about one, or over a thousand."""
    text = bare(cell, column)
    marks = re.findall(r"[.,]", text)
    if not marks or _EITHER.fullmatch(text) or not re.fullmatch(r"[-+\d.,eE]+", text):
        return None
    last: str = marks[-1]
    return _OTHER[last] if marks.count(last) > 1 else last


def number(cell: str, column: str, decimal_mark: str | None) -> float | None:
    text = cell
    if not text.replace(".", "", 1).isdecimal() or decimal_mark == ",":  # nearly all cells skip this
        text = bare(cell, column)
        if text in _NO_READING or text.startswith("#"):  # a formula's error, such as #DIV/0!
            return None
        if decimal_mark is None and "," in text:
            raise ValueError("may have a decimal comma or a thousands comma; save it with a decimal point")
        whole, _, fraction = text.partition(decimal_mark or ".")
        if _GROUPED[thousands := _OTHER[decimal_mark or "."]].fullmatch(whole):
            whole = whole.replace(thousands, "")
        elif thousands in text:
            raise ValueError(f'does not have the decimal mark "{decimal_mark}" of the rows above')
        text = f"{whole}.{fraction}" if fraction else whole
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if abs(value) < 1e15:
        return value
    raise ValueError("is not a number in the column's unit")


def needs_date_order(cell: str) -> bool:
    return _DAY_AND_MONTH.match(cell) is not None


def day_first_in(cell: str) -> bool | None:
    """None unless the date shows it: 03/04 may be in March or April."""
    match = _DAY_AND_MONTH.match(cell)
    if match and (int(match[1]) > 12 or match[2] == "."):
        return True
    return False if match and int(match[3]) > 12 else None


def moment(cell: str, decimal_mark: str | None, *, day_first: bool | None) -> datetime:
    """A time without a zone is taken as it stands, and printed as UTC."""
    text = cell.strip().lstrip("'")
    if day_first is None and needs_date_order(text):
        raise ValueError("may have the day or the month first; say which with --date-order")
    try:
        if len(text) > _LONGEST_DATE:
            raise ValueError
        if re.fullmatch(r"[\d.,]+", text):
            return _from_number(number(text, "ts", decimal_mark) or 0.0)
        try:
            found = datetime.fromisoformat(text.replace("Z", "+00:00"))
        except ValueError:  # dateutil is fifty times slower, so it comes second
            spelled = re.sub(r"[年月]", "-", text).replace("日", " ")
            spelled = re.sub(r"(?i)(?:UTC|GMT) ?(?=[+-])", " ", spelled)  # dateutil turns UTC+8 into -08:00.
            dayfirst = bool(day_first) and needs_date_order(text)
            found = parser.parse(spelled, dayfirst=dayfirst, default=EPOCH.replace(tzinfo=None))
        found = found if found.tzinfo else found.replace(tzinfo=timezone.utc)
        found.astimezone(timezone.utc)  # refuses an impossible offset or year
    except (ValueError, ArithmeticError):
        raise ValueError("is not a date and time, such as 2026-03-31 14:05:00") from None
    return found


def _from_number(value: float) -> datetime:
    if 20_000 <= value < 80_000:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(value * 86_400, 3))
    if value < 1e8:
        raise ValueError("too early for Unix time")
    return EPOCH + timedelta(seconds=value / 1000 if value >= 1e11 else value)
