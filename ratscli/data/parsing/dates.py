"""Parse dates. The order of day, month and year comes from the data or from --date-order."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.common.options import READ_CHOICES
from ratscli.data.table import Cells

_DATE_ORDERS = READ_CHOICES["date_order"]
EPOCH = datetime(1970, 1, 1)
SECONDS_PER_DAY = 86_400  # seconds
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_PATTERN = (
    r"(?<![a-z])(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])\.?"
)
_DAY_PATTERN = r"\d{1,2}(?:st|nd|rd|th)?"
CLOCK_PATTERN = (
    r"(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r"\s?(?:(?P<meridiem>[ap])\.?m\b\.?)?"
)
DATE_REGEX = re.compile(
    r"(?<!\d)(?P<date>\d{4}[-/._]\d{1,2}[-/._]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}"
    rf"|(?:\d{{4}}|{_DAY_PATTERN})[-/. ]*{_MONTH_PATTERN}(?:[-/, ]*\d{{1,4}})?"
    rf"|{_MONTH_PATTERN}[-/ ]*{_DAY_PATTERN}(?:[-/, ]+\d{{2,4}})?)(?!\d)"
    rf"(?:[T, ]+{CLOCK_PATTERN}(?P<zone>Z|UTC|[-+]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE,
)
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)")
SERIAL_DATE_REGEX = re.compile(r"[2-6]\d{4}(\.\d+)?")  # a spreadsheet's count of days
_EPOCH_SERIAL_DATE = 25_569


class _DateTime(NamedTuple):
    date: str  # the calendar date, or '' if the cell is not a date
    seconds: float = 0  # since midnight of `date`, converted to UTC if `has_zone`
    has_zone: bool = False


def is_date(text: str) -> bool:
    """Return whether `text` looks like a date, such as '15/04/24', '5 Jan' or '20240415'."""
    return bool(DATE_REGEX.fullmatch(text) or _COMPACT_DATE.fullmatch(text))


def get_clock_seconds(match: re.Match[str]) -> float:
    """Return the seconds since midnight in a `match` of CLOCK_PATTERN, or 0 without a clock."""
    hours = int(match["hours"] or 0)
    if match["meridiem"]:
        hours = hours % 12 + (12 if match["meridiem"] in "pP" else 0)
    return 3600 * hours + 60 * int(match["minutes"] or 0) + float(match["seconds"] or 0)


def _parse_midnight(date: str, order: str) -> float:
    """Return the start of `date` in seconds since 1970, or NaN if it is invalid in `order`.

    `order` is 'dmy', 'mdy' or 'ymd'. A four-digit year or the name of a month overrides it.
    """
    fields = re.findall(r"\d+|(?<![a-z\d])[a-z]{3}|(?<=\d)(?!st|nd|rd|th)[a-z]{3}", date.lower())
    if len(fields) != 3:
        return np.nan
    if len(fields[0]) == 4:
        order = "ymd"
    elif fields[0] in _MONTH_NAMES:
        order = "mdy"
    elif fields[1] in _MONTH_NAMES and (order == "mdy" or len(fields[2]) == 4):
        order = "dmy"
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    if month in _MONTH_NAMES:
        month = str(_MONTH_NAMES.index(month) + 1)
    date_format = "%Y %m %d" if len(year) == 4 else "%y %m %d"
    try:
        return (datetime.strptime(f"{year} {month} {day}", date_format) - EPOCH).total_seconds()
    except ValueError:
        return np.nan


def _split_date_time(text: str) -> _DateTime:
    """Split `text` into its calendar date, still unparsed, and its time of day."""
    if SERIAL_DATE_REGEX.fullmatch(text):
        return _DateTime("1970-1-1", round((float(text) - _EPOCH_SERIAL_DATE) * SECONDS_PER_DAY))
    if match := _COMPACT_DATE.fullmatch(text):
        return _DateTime("-".join(match.groups()))
    if not (match := DATE_REGEX.fullmatch(text)):
        return _DateTime("")
    zone, offset = match["zone"] or "", timedelta()
    if zone.startswith(("+", "-")):  # +02, +0230 or +02:30
        sign, minutes = zone[0], zone[3:][-2:] or "0"
        offset = timedelta(hours=int(zone[:3]), minutes=int(sign + minutes))
    return _DateTime(match["date"], get_clock_seconds(match) - offset.total_seconds(), bool(zone))


def _parse_in_each_order(dates: Sequence[str], date_order: str | None) -> dict[str, Floats]:
    """Return `dates` in seconds since 1970, NaN where invalid, for each candidate order.

    The candidates are `date_order` if it is given, else 'dmy' and 'mdy'. 'ymd' is then added only
    if it gives a shorter study than both, because two-digit years rarely come first.
    """
    midnights: dict[str, Floats] = {}
    for order in [date_order] if date_order else _DATE_ORDERS:
        midnight_by_date = {date: _parse_midnight(date, order) for date in set(dates)}
        midnights[order] = np.array([midnight_by_date[date] for date in dates])
    if not date_order:
        spans = {
            order: np.inf if np.isnan(values).any() else np.ptp(values)
            for order, values in midnights.items()
        }
        if spans["ymd"] >= min(spans["dmy"], spans["mdy"]):
            del midnights["ymd"]
    return midnights


def infer_date_order(texts: Sequence[str]) -> str | None:
    """Return 'dmy' or 'mdy' if it is the only order that fits all dates in `texts`, else None."""
    dates = [parts.date for parts in map(_split_date_time, texts) if parts.date]
    midnights = _parse_in_each_order(dates, None) if dates else {}
    valid_orders = [order for order, values in midnights.items() if not np.isnan(values).any()]
    return valid_orders[0] if valid_orders in (["dmy"], ["mdy"]) else None


def parse_dates(cells: Cells, date_order: str | None) -> Floats:
    """Return the date and time in each of `cells` in seconds since 1970.

    `date_order` is the value of --date-order. Raise InputError if a date is invalid or ambiguous,
    or if the dates are written inconsistently.
    """
    parts = map(_split_date_time, cells.text.to_pylist())
    dates, clock_seconds, has_zone = zip(*parts, strict=True)
    midnights = _parse_unambiguous_dates(cells, dates, date_order)
    if len(set(has_zone)) > 1:
        raise cells.make_error(
            has_zone.index(False), "has no time zone, as others do. Give it one."
        )
    timestamps = midnights + clock_seconds
    _check_not_swapped(cells, dates, timestamps)
    return timestamps


def _parse_unambiguous_dates(cells: Cells, dates: Sequence[str], date_order: str | None) -> Floats:
    """Return `dates`, the calendar dates of `cells`, in seconds since 1970.

    Raise InputError unless they fit `date_order` or, without it, all orders that fit agree.
    """
    midnights = _parse_in_each_order(dates, date_order)
    year_first = None if date_order else midnights.pop("ymd", None)
    is_invalid = np.isnan(np.array(list(midnights.values())))  # (orders, dates)
    if (fits_no_order := is_invalid.all(axis=0)).any():
        problem = (
            f"does not fit --date-order {date_order}."
            if date_order
            else "is not a date with a day, a month and a year. Write it like 2024-04-15, or if "
            "the year is first, pass --date-order ymd."
        )
        raise cells.make_error(fits_no_order.argmax(), problem)
    if is_invalid.any(axis=1).all():
        month_first_index, day_first_index = is_invalid.argmax(axis=1)
        raise cells.make_error(
            day_first_index,
            f"has the day first, but {dates[month_first_index]!r} in "
            f"{cells.describe_location(month_first_index)} has the month first. "
            "Write all dates like 2024-04-15.",
        )
    candidates = {
        order: values for order, values in midnights.items() if not np.isnan(values).any()
    }
    if len(candidates) > 1 and np.array_equal(candidates["dmy"], candidates["mdy"]):
        del candidates["mdy"]
    if year_first is not None:
        candidates["ymd"] = year_first
    result, *alternatives = candidates.values()
    is_different = [result != alternative for alternative in alternatives]
    if np.any(is_different):
        first_field = "the day or the month" if year_first is None else "the year"
        choices = " or ".join(f"--date-order {order}" for order in candidates)
        raise cells.make_error(
            np.any(is_different, axis=0).argmax(),
            f"could have {first_field} first. Pass {choices}.",
        )
    return result


def _check_not_swapped(cells: Cells, dates: Sequence[str], timestamps: Floats) -> None:
    """Raise InputError if a spreadsheet may have swapped the day and month of some `dates`.

    A spreadsheet set to the other order converts the dates whose day is at most 12, swapping their
    fields, and leaves the others as text. `timestamps` are `cells` in seconds since 1970.
    """
    is_unconverted = np.array([bool(re.match(r"\d\d?[-/.]\d", date)) for date in dates])
    if is_unconverted.any() and not is_unconverted.all():
        converted = (EPOCH + timedelta(seconds=seconds) for seconds in timestamps[~is_unconverted])
        if all(date.day <= 12 for date in converted):
            raise cells.make_error(
                is_unconverted.argmax(),
                "is written unlike other dates, whose day and month a spreadsheet may have "
                "swapped. Check them, and write all like 2024-04-15.",
            )
