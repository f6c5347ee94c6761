"""Decide which of the first rows of a file are titles, the header and the data."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ratscli.data.column_patterns import TIME_ROLES, get_label_pattern, infer_role
from ratscli.data.parsing.dates import is_date
from ratscli.data.parsing.numbers import MISSING_NUMBER_WORDS, is_number
from ratscli.data.parsing.times import is_clock, parse_time_label
from ratscli.data.table import is_majority

type Rows = list[list[str]]  # all of the same length, with '' for an empty cell


class HeaderRows(NamedTuple):
    """Indices of the header and the data among the rows that were searched."""

    main: int | None  # the row that names the columns, or None for a matrix without a header
    second: int | None  # a second header row, above or below `main`, if there is one
    data_start: int

    @property
    def is_main_upper(self) -> bool:
        """Whether there are two header rows, of which `main` is the upper."""
        return self.main is not None and self.second is not None and self.main < self.second

    @property
    def titles(self) -> list[int]:
        """The rows above the data that are not part of the header, such as titles and units."""
        return [index for index in range(self.data_start) if index not in (self.main, self.second)]


def is_value(text: str) -> bool:
    """Return whether `text` looks like a number, a date or a clock time."""
    return is_number(text) or is_date(text) or is_clock(text)


def detect_header_rows(rows: Rows, times: Sequence[str]) -> HeaderRows | None:
    """Return the indices of the header and the data in `rows`, the first rows of a file.

    With `times`, the value of --times, the header may be absent. Otherwise return None if no row
    is a header.
    """
    numeric_columns = _find_numeric_columns(rows)
    main = _find_main_header(rows, numeric_columns, times)
    if main is None:
        return HeaderRows(None, None, 0) if times else None
    # A plate reader writes a row of cycle numbers above the row of their times.
    if (
        main + 2 < len(rows)
        and rows[main][0].startswith("Cycle")
        and _is_time_name(rows[main + 1][0])
    ):
        main += 1
    data_start = main + 1
    while data_start < len(rows) - 1 and _is_annotation_row(
        rows[data_start], rows[data_start + 1 :], numeric_columns
    ):
        data_start += 1
    return HeaderRows(
        main, _find_second_header(rows, numeric_columns, main, data_start), data_start
    )


def _find_numeric_columns(rows: Rows) -> list[int]:
    """Return the indices of the columns with over half as many values as the fullest column."""
    value_counts = Counter(
        index for row in rows for index, text in enumerate(row) if is_value(text)
    )
    max_count = max(value_counts.values(), default=0)
    return sorted(index for index, count in value_counts.items() if 2 * count > max_count)


def _find_main_header(rows: Rows, numeric_columns: list[int], times: Sequence[str]) -> int | None:
    """Return the index of the row in `rows` that names the columns, or None if none does.

    The search starts at the first row with values in most `numeric_columns`. That row is either
    the first data row, or a header of times or of numbered subjects. `times` is --times.
    """

    def score_row(index: int) -> int:
        return _score_header(rows[index])

    if not numeric_columns:
        return max(range(len(rows)), key=score_row, default=0)
    value_row_indices = (
        index
        for index, row in enumerate(rows)
        if is_majority(is_value(row[column]) for column in numeric_columns)
    )
    value_index = next(value_row_indices, len(rows) - 1)
    value_row, rows_below = rows[value_index], rows[value_index + 1 :]
    if _has_subject_name(value_row, rows_below):
        return value_index

    is_mostly_filled = (np.array(rows[value_index:]) != "").mean(axis=0) > 0.5
    data_columns = np.flatnonzero(is_mostly_filled).tolist() or numeric_columns
    best_index = max(range(value_index), key=score_row, default=None)
    if best_index is not None and _has_distinct_names(rows[best_index], data_columns):
        return best_index
    rows_above, first_column = rows[max(value_index - 2, 0) : value_index], data_columns[0]
    if _is_below_grouped_header(value_row, rows_above, first_column, numeric_columns):
        return value_index - 1
    if times:
        filled_cells = [text for text in value_row if text]
        return value_index if filled_cells[-len(times) :] == list(times) else None
    if _is_unlike_data_rows(value_row, rows_below):
        return value_index
    if rows_above and sum(map(bool, rows_above[-1][first_column + 1 :])) > 1:
        return value_index - 1
    return None


def _has_subject_name(row: list[str], rows_below: Rows) -> bool:
    """Return whether `row` has a name such as 'id' that the next two `rows_below` do not repeat."""
    return any(
        infer_role(text) == "subject" and not re.search(r"\d", text)
        for index, text in enumerate(row)
        if all(text != other_row[index] for other_row in rows_below[:2])
    )


def _is_below_grouped_header(
    row: list[str], rows_above: Rows, first_column: int, numeric_columns: list[int]
) -> bool:
    """Return whether `row` is data below a header whose names repeat or span several columns.

    Such names are groups beside the name of the time, which is in `first_column`, or they stand
    below a row of times. `rows_above` are the up to two rows that precede `row`.
    """
    first_cell = row[first_column]
    if not first_cell or infer_role(first_cell) == "subject":
        return False
    has_time_name_above = any(_is_time_name(above[first_column]) for above in rows_above)
    if has_time_name_above and not _is_time_name(first_cell):
        return True
    return (
        len(rows_above) == 2
        and all(rows_above[1][index] for index in numeric_columns[1:])
        and sum(bool(parse_time_label(text)) for text in rows_above[0]) > 1
    )


def _is_time_name(text: str) -> bool:
    """Return whether `text` names a time column, like 'Day', and is not a time, like 'Day 7'."""
    return infer_role(text) in TIME_ROLES and not re.search(r"\d", text)


def _score_header(row: list[str]) -> int:
    """Return the number of distinct names in `row`. A known name such as 'id' counts twice."""
    names = {text for text in row if text and not is_value(text)}
    return len(names) + sum(infer_role(name) is not None for name in names)


def _has_distinct_names(row: list[str], data_columns: list[int]) -> bool:
    """Return whether `row` has a distinct name for nearly all of the indices `data_columns`.

    The first column needs none. Of the others, one, or a fifth of all columns, may lack one.
    """
    names = {row[index] for index in data_columns[1:]} - {""}
    unnamed_count = len(data_columns) - 1 - len(names)
    return bool(names) and unnamed_count <= max(1, len(data_columns) // 5)


def _is_unlike_data_rows(row: list[str], rows_below: Rows) -> bool:
    """Return whether `row`, although it holds values, is a header for `rows_below`.

    It is if it has a date or a clock time above a number, or a name or an empty first cell above
    labels of another pattern.
    """
    for index, text in enumerate(row):
        if (is_date(text) or is_clock(text)) and rows_below and is_number(rows_below[0][index]):
            return True
        if is_value(text) or ((label := parse_time_label(text)) and label.unit):
            continue
        if index > 0 and text.lower() in MISSING_NUMBER_WORDS:
            continue
        patterns_below = {get_label_pattern(other_row[index]) for other_row in rows_below}
        if get_label_pattern(text) not in patterns_below:
            return True
    return False


def _is_annotation_row(row: list[str], rows_below: Rows, numeric_columns: list[int]) -> bool:
    """Return whether `row`, which follows the header, holds units or subtitles and not data.

    Such a row has words in `numeric_columns`, and shares no label with `rows_below`.
    """
    if not "".join(row).strip("-–"):  # dashes for no units, or a line under the header
        return True
    cells = [
        row[index] for index in numeric_columns if row[index].lower() not in MISSING_NUMBER_WORDS
    ]
    if not cells or any(re.match(r"\W?\d|#", text) for text in cells):
        return False
    return not any(
        text == other_row[index]
        or (text[-1].isdigit() and get_label_pattern(text) == get_label_pattern(other_row[index]))
        for index, text in enumerate(row)
        if text.lower() not in MISSING_NUMBER_WORDS and row.count(text) == 1
        for other_row in rows_below
    )


def _find_second_header(
    rows: Rows, numeric_columns: list[int], main: int, data_start: int
) -> int | None:
    """Return the index of a second header row next to `rows[main]`, or None without one.

    It has different titles for the `numeric_columns`, or names a label column that the main header
    leaves unnamed. It is directly below the main header and before `data_start`, or at most two
    rows above it.
    """

    def has_several_titles(row: list[str]) -> bool:
        titles = row[min(numeric_columns, default=len(row)) :]
        return len({title.casefold() for title in titles} - {""}) > 1

    if main + 1 < data_start and has_several_titles(rows[main + 1]):
        return main + 1
    for index in reversed(range(max(main - 2, 0), main)):
        row = rows[index]
        cells = [text for text in row if text]
        if any(text.endswith(":") for text in cells):  # metadata, such as 'Date:'
            continue
        # A sentence that was split at its delimiters fills the first columns, with no repeats.
        is_prose = row[: len(cells)] == cells and len(set(cells)) == len(cells)
        if has_several_titles(row) and not is_prose:
            return index
        has_label_name = infer_role(row[0]) in ("subject", "group") and not rows[main][0]
        if has_label_name and any(map(is_value, rows[main])):
            return index
    return None
