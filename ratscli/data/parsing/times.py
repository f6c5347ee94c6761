"""Parse times: numbers, labels such as 'Day 10', clock times or dates."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from ratscli.common.arrays import Bools, Floats
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_option
from ratscli.common.options import ReadOptions
from ratscli.data.column_patterns import UNITS, find_time_unit, normalize_name, split_words
from ratscli.data.parsing.dates import (
    CLOCK_PATTERN,
    DATE_REGEX,
    SERIAL_DATE_REGEX,
    get_clock_seconds,
    is_date,
    parse_dates,
)
from ratscli.data.parsing.numbers import MISSING_NUMBER_WORDS, is_number, match_words, parse_numbers
from ratscli.data.table import Cells, is_majority, to_string_array

# The length of each unit. Units convert exactly only within one of these systems.
_UNIT_SYSTEMS = (
    {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800},
    {"month": 1, "year": 12},
)
_DATE_COLUMN_WORDS = frozenset({"date", "datum", "fecha"})
_MAX_SAMPLE_CELLS = 200  # distinct cells from which the notation of a column is inferred
_DASH = r"[-−\u2010-\u2014]"
# A point starts a number in '.5h' and 'Day .5', but not in 'Day.5'.
_NUMBER = rf"({_DASH} ?)?([0-9]+(?:[.,][0-9]+)?|(?<![\w.)\]])\.[0-9]+|^,[0-9]+)"
# The time is the number after a unit, as in 'CD4 week 2', or else the first number.
# Groups of both patterns: prefix, dash, digits, suffix.
_NUMBER_AFTER_UNIT = re.compile(
    rf"(.*?(?<![a-z])(?:{'|'.join(UNITS)})[\s._]*?){_NUMBER}(.*)", re.IGNORECASE | re.DOTALL
)
_FIRST_NUMBER = re.compile(rf"(\D*?){_NUMBER}(.*)", re.DOTALL)
_DURATION = re.compile(
    rf"(?P<minus>-)?(?:(?P<days>\d+)(?:\.| ?d(?:ays?)?,? ?))?{CLOCK_PATTERN}", re.IGNORECASE
)
_HOURS_AND_MINUTES = re.compile(r"(\d+) ?h(?:ours?|rs?)? ?(\d+) ?(?:m|mins?)?", re.IGNORECASE)


@dataclass(frozen=True)
class TimeLabel:
    """A time and the text around it: 'weight_d7' has the value '7' and the stem 'weight_d'."""

    value: str
    stem: str = ""
    unit: str | None = None
    series_key: tuple[
        str, ...
    ] = ()  # the other words: equal within a series, whatever the time units
    is_date: bool = False  # whether `value` is a date
    has_ambiguous_dash: bool = (
        False  # whether the dash in `value` may be a hyphen and not a minus sign
    )


@dataclass(frozen=True)
class Times:
    """The parsed times of some cells."""

    values: Floats  # NaN where missing
    unit: str | None = None  # None if the cells show no unit
    is_date: bool = (
        False  # whether the cells are dates, in which case `values` is seconds since 1970
    )


def get_conversion_factor(from_unit: str | None, to_unit: str | None) -> float | None:
    """Return the factor that converts `from_unit` to `to_unit`, or None if none is exact."""
    if from_unit == to_unit:
        return 1
    for lengths in _UNIT_SYSTEMS:
        if from_unit in lengths and to_unit in lengths:
            return lengths[from_unit] / lengths[to_unit]
    return None


def is_clock(text: str) -> bool:
    """Return whether `text` is a clock time or a duration, such as '1:15 PM' or '30:00:00'."""
    return bool(_DURATION.fullmatch(text))


def parse_time_label(text: str) -> TimeLabel | None:
    """Return the time in `text`, such as 'Day 7', as a Label, or None if it has no number.

    A clock time is converted to hours.
    """
    if match := _HOURS_AND_MINUTES.fullmatch(text):
        text = f"{match[1]}:{match[2]:0>2}"
    if match := _DURATION.fullmatch(text):
        hours = 24 * int(match["days"] or 0) + get_clock_seconds(match) / 3600
        return TimeLabel(f"{match['minus'] or ''}{hours:.15e}", unit="hour")
    if match := DATE_REGEX.search(text):
        label = _build_label(text[: match.start()], match[0], text[match.end() :])
        return replace(label, unit="day", series_key=(*label.series_key, "date"), is_date=True)
    if is_number(text):
        return TimeLabel(text)
    if match := _NUMBER_AFTER_UNIT.fullmatch(text) or _FIRST_NUMBER.fullmatch(text):
        prefix, dash, digits, suffix = match.groups("")
        if not dash:
            return _build_label(prefix, digits, suffix)
        is_minus_sign = "−" in dash or not prefix or (len(dash) == 1 and prefix[-1] in " (")
        return replace(
            _build_label(prefix, f"-{digits}", suffix), has_ambiguous_dash=not is_minus_sign
        )
    return None


def _build_label(prefix: str, value: str, suffix: str) -> TimeLabel:
    """Return the Label of the time `value`, with the stem and unit in its `prefix` and `suffix`."""
    suffix = re.sub(r"^ ?s$", " sec", suffix)
    context = f"{prefix} {suffix}"
    stem = " ".join(context.split()) if suffix[:1].isspace() else prefix + suffix
    words = split_words(context)
    unit = find_time_unit(context) or ("time" if UNITS.keys() & words else None)
    other_words = [word for word in words if word not in UNITS] + re.findall(r"[0-9]+|%", context)
    return TimeLabel(value, stem.strip(" ._-[],\n"), unit, tuple(other_words))


def _resolve_dashes(labels: Sequence[TimeLabel]) -> list[str]:
    """Return the value of each of `labels`, without its dash where that is a hyphen.

    The order decides: the dash is a minus sign in 'D-1, D0' and 'D-7, D-1', and a hyphen in
    'D-1, D-7'. Raise InputError if the order fits neither.
    """
    values = [label.value for label in labels]
    ambiguous_labels = [label for label in labels if label.has_ambiguous_dash]
    magnitudes = list(
        dict.fromkeys(float(label.value[1:].replace(",", ".")) for label in ambiguous_labels)
    )
    is_ascending = magnitudes == sorted(magnitudes)
    if len(ambiguous_labels) == len(labels) and (is_ascending or 0 in magnitudes):
        return [value[1:] for value in values]
    if magnitudes != sorted(magnitudes, reverse=True):
        example = ambiguous_labels[0]
        raise InputError(
            f"The dash in times such as '{example.stem}{example.value}' could be a hyphen or "
            "a minus sign. Write 'Day 7' for a time after the start, and 'Day -7' for one before."
        )
    return values


def parse_times(
    cells: Cells,
    column_name: str,
    options: ReadOptions,
    visit_times: Mapping[str, str] | None = None,
) -> Times:
    """Return the time in each of `cells`. Raise InputError if one is invalid or ambiguous.

    `column_name` may give the unit. `visit_times`, from --times, maps normalized visit names such
    as 'baseline' to their times. Of `options`, --date-order and --decimal are used.
    """
    codes, distinct_cells = cells.deduplicate()
    if visit_times:
        texts = distinct_cells.text.to_pylist()
        texts = [visit_times.get(normalize_name(text), text) for text in texts]
        distinct_cells = replace(distinct_cells, text=to_string_array(texts))
    present_indices = np.flatnonzero(~match_words(distinct_cells.text, MISSING_NUMBER_WORDS))
    if not len(present_indices):
        return Times(np.full(len(cells), np.nan))
    times = _parse_distinct_times(distinct_cells.take(present_indices), column_name, options)
    values = np.full(len(distinct_cells), np.nan)
    values[present_indices] = times.values + 0.0  # turns -0 into 0
    return replace(times, values=values[codes])


def _parse_distinct_times(cells: Cells, column_name: str, options: ReadOptions) -> Times:
    """Return the distinct, non-missing `cells` of `column_name` as dates, labels or numbers."""
    sample = cells.text[:_MAX_SAMPLE_CELLS].to_pylist()
    is_date_column = not _DATE_COLUMN_WORDS.isdisjoint(split_words(column_name))
    if is_majority(
        is_date(text) or (is_date_column and SERIAL_DATE_REGEX.fullmatch(text)) for text in sample
    ):
        return Times(parse_dates(cells, options.get("date_order")), "day", is_date=True)
    has_labels = pc.any(pc.match_substring_regex(cells.text, r"[^-+−–\d.,eE' ]|\d-\d")).as_py()
    times = _parse_time_labels(cells, column_name) if has_labels else None
    if "decimal" not in options and not (times and times.unit):
        numbers = [label.value for label in map(parse_time_label, sample) if label]
        has_unit = bool(find_time_unit(column_name))
        if notation := _detect_abbreviated_notation(numbers, is_date_column, has_unit):
            raise cells.make_error(
                0,
                f"looks like {notation} that is cut short. Write dates like 2024-01-15, and clock "
                "times like 9:30. If these are plain numbers, pass --decimal point.",
            )
    return times or Times(parse_numbers(cells))


def _parse_time_labels(cells: Cells, column_name: str) -> Times:
    """Return the times in `cells` such as 'Day 7' or '8:30', in the smallest of their units.

    `column_name` gives the unit of a label that has none.
    """
    texts = cells.text.to_pylist()
    labels = _split_consistent_labels(cells)
    values = parse_numbers(replace(cells, text=to_string_array(_resolve_dashes(labels))))
    if all(map(is_clock, texts)):
        has_two_fields = np.array([text.count(":") == 1 and text[-1].isdigit() for text in texts])
        values = _resolve_two_field_clocks(cells, values, has_two_fields)
        _check_no_midnight_rollover(cells, values)
        if re.search(r"(?i)mm:ss|min", column_name) and has_two_fields.all():
            return Times(values, "minute")
    units = [find_time_unit(label.unit or "") or find_time_unit(column_name) for label in labels]
    return _convert_to_smallest_unit(cells, values, units)


def _split_consistent_labels(cells: Cells) -> list[TimeLabel]:
    """Return the Label of each of `cells`. Raise InputError unless all are times of one series."""
    texts = cells.text.to_pylist()
    labels: list[TimeLabel] = []
    for index, text in enumerate(texts):
        label = parse_time_label(text)
        if not label or label.is_date or (label.stem and re.search(r"\d[-:/]\d", text)):
            raise cells.make_error(
                index,
                "is not a time. Write a number, a label like 'Day 7' or a whole date, or "
                f"give it a time, as in {format_option('times', f'{text}=0')}.",
            )
        if labels and label.series_key != labels[0].series_key:
            raise cells.make_error(index, f"is written unlike {texts[0]!r}. Write all times alike.")
        labels.append(label)
    return labels


def _resolve_two_field_clocks(cells: Cells, hours: Floats, has_two_fields: Bools) -> Floats:
    """Return `hours`, with two-field `cells` read as MM:SS if that makes the times ascend.

    In '30:00, 1:00:00' the first time is 30 minutes. Raise InputError if the cells mix two and
    three fields and ascend in neither reading.
    """
    is_mixed = has_two_fields.any() and not has_two_fields.all()
    if not (is_mixed and (np.diff(hours) < 0).any()):
        return hours
    hours = np.where(has_two_fields, hours / 60, hours)
    if (is_decrease := np.diff(hours) < 0).any():
        raise cells.make_error(
            is_decrease.argmax(), "may be in hours or minutes. Write all like 0:30:00."
        )
    return hours


def _check_no_midnight_rollover(cells: Cells, hours: Floats) -> None:
    """Raise InputError if `hours`, the times of day in `cells`, fall once, by 12 hours or more."""
    decrease_indices = np.flatnonzero(np.diff(hours) < 0)
    if hours.max() < 24 and len(decrease_indices) == 1:
        index = decrease_indices[0]
        if hours[index] - hours[index + 1] >= 12:
            raise cells.make_error(
                index + 1,
                "seems to be on the next day. Write the date too, or go on counting "
                "the hours, as in 25:00.",
            )


def _convert_to_smallest_unit(cells: Cells, values: Floats, units: list[str | None]) -> Times:
    """Return `values`, the times of `cells` in their `units`, converted to the smallest unit.

    The unit of a zero is ignored. Raise InputError if a conversion is inexact, like months to days.
    """
    used_units = [unit for unit, value in zip(units, values, strict=True) if value] or units
    smallest_unit = min(
        used_units, key=lambda unit: get_conversion_factor(unit, used_units[0]) or np.inf
    )
    factors = np.array([get_conversion_factor(unit, smallest_unit) or np.nan for unit in units])
    if (is_inexact := np.isnan(factors) & (values != 0)).any():
        example = cells.text[units.index(smallest_unit)].as_py()
        raise cells.make_error(
            is_inexact.argmax(),
            f"cannot be turned exactly into the unit of {example!r}. Write all times in one unit.",
        )
    return Times(values * np.nan_to_num(factors), smallest_unit)


def _has_only_matches(pattern: str, texts: Sequence[str]) -> bool:
    """Return whether there are at least two `texts`, and all match `pattern` in full."""
    return len(texts) > 1 and all(re.fullmatch(pattern, text) for text in texts)


def _detect_abbreviated_notation(
    numbers: Sequence[str], is_date_column: bool, has_unit: bool
) -> str | None:
    """Return 'a date' or 'a clock time' if `numbers` probably abbreviate one, else None.

    Examples are 15.01, 2023.12, 240115 and 0930. `is_date_column` and `has_unit` say whether the
    column's name contains 'date', and a time unit.
    """
    month = "(0[1-9]|1[0-2])"
    # A spreadsheet shortens October, 2023.10, to 2023.1.
    is_year_dot_month = _has_only_matches(rf"(19|20)\d\d\.({month}|1)", numbers)
    if is_year_dot_month and any(number[-2] != "." for number in numbers):
        return "a date"
    if _has_only_matches(rf"\d\d{month}\d\d|(19|20)\d\d{month}", numbers) and not has_unit:
        return "a date"
    if _has_only_matches(r"[012]?\d[0-5]\d", numbers):
        return "a clock time" if _is_hhmm_series(numbers, has_unit) else None
    if _has_only_matches(r"\d\d?\.\d\d?\.?", numbers):
        return "a date" if _is_day_month_series(numbers, is_date_column, has_unit) else None
    return None


def _is_hhmm_series(numbers: Sequence[str], has_unit: bool) -> bool:
    """Return whether `numbers` such as 0930 are more likely clock times than plain numbers.

    They are if they are evenly spaced only as clock times, or if they have leading zeros and the
    column's name gives no unit (`has_unit`).
    """
    hours, minutes = np.divmod(np.unique(np.array(numbers, dtype=int)), 100)
    if any(number[0] == "0" for number in numbers) and hours.max() > 0 and not has_unit:
        return True
    is_even_as_clock = len(set(np.diff(hours * 60 + minutes))) == 1
    is_uneven_as_number = len(set(np.diff(hours * 100 + minutes))) > 1
    return is_even_as_clock and is_uneven_as_number and len(hours) > 3


def _is_day_month_series(numbers: Sequence[str], is_date_column: bool, has_unit: bool) -> bool:
    """Return whether `numbers` such as 15.01 are more likely dates without a year than decimals.

    `is_date_column` and `has_unit` say whether the column's name contains 'date', and a time unit.
    """
    fields = np.array([number.split(".")[:2] for number in numbers], dtype=int)
    days, months = fields.T
    if fields.min() < 1 or fields.max() > 31 or np.minimum(days, months).max() > 12:
        return False
    has_leading_zero_or_final_dot = any(re.fullmatch(r"0.*|.*\.", number) for number in numbers)
    if (is_date_column and not has_unit) or has_leading_zero_or_final_dot:
        return True
    is_ascending_only_as_dates = (np.diff(31 * months + days) > 0).all() and (
        np.diff(days) < 0
    ).any()
    has_two_digit_months = _has_only_matches(r"\d+\.\d\d", numbers) and not has_unit
    is_day_first = months.max() <= 12 < days.max()
    return bool(is_day_first and (is_ascending_only_as_dates or has_two_digit_months))
