"""Detection of whether time runs down a table, so that each subject has a column."""

import re
from collections.abc import Sequence
from enum import IntEnum
from itertools import takewhile

import numpy as np

from ratscli.common.errors import InputError
from ratscli.common.formatting import quote_text
from ratscli.data.column_patterns import TIME_ROLES, WELL, infer_role
from ratscli.data.layouts.subject_columns import find_time_column
from ratscli.data.parsing.numbers import is_number
from ratscli.data.parsing.times import parse_time_label
from ratscli.data.records import LayoutRequest, get_time_cells
from ratscli.data.table import Column, Table

_MAX_SAMPLED_TIMES = 200  # leading cells of the time column
_MIN_DISTINCT_TIME_FRACTION = 0.75  # of those cells; a long table repeats its times more


class _Evidence(IntEnum):
    """The evidence that a sequence of labels holds times, from weakest to strongest."""

    NONE = 0
    CONSECUTIVE = 1  # 1, 2, 3
    INCREASING = 2  # other increasing numbers
    FROM_ZERO = 3  # increasing numbers that start at or below zero, or have fractions
    EXPLICIT = 4  # dates, or numbers with a time unit, such as 'Day 7'


def has_subject_columns(request: LayoutRequest) -> bool:
    """Return whether the table has a row for each time and a column for each subject.

    Raise InputError if both its rows and its columns could be times.
    """
    table, time_column = request.table, find_time_column(request)
    is_named_time = time_column.role in TIME_ROLES or time_column in table.find_columns(
        request.options.get("time", "-")
    )
    has_other_role = time_column.role and not is_named_time
    if time_column.is_named and (parse_time_label(time_column.name) or has_other_role):
        return False
    later_columns = table.columns[table.columns.index(time_column) + 1 :]
    numeric_columns = [
        column for column in later_columns if any(map(is_number, column.sample_cells))
    ]
    if len(numeric_columns) < 2 or _has_row_labels(request, time_column, numeric_columns):
        return False
    time_texts = _get_leading_times(table, time_column)
    has_repeated_times = len(set(time_texts)) < _MIN_DISTINCT_TIME_FRACTION * len(time_texts)
    if has_repeated_times or (table.times is not None and not is_named_time):
        return False
    is_time_vertical = _resolve_orientation(time_texts, numeric_columns, is_named_time)
    if is_time_vertical is None:
        raise InputError(
            f"Both the rows, in {quote_text(time_column.name)}, and the columns could be time. "
            "Pass --layout columns if each subject has a column, or --layout wide if each has a "
            "row."
        )
    return is_time_vertical


def _resolve_orientation(
    time_texts: list[str], numeric_columns: list[Column], is_named_time: bool
) -> bool | None:
    """Return True if `time_texts` are the times, False if not, and None if that is ambiguous.

    The alternative is that the times are the headers of `numeric_columns`. `is_named_time` says
    that the column of `time_texts` is named like a time, or by --time.
    """
    headers = [column.headers[1] or column.name for column in numeric_columns]
    row_evidence = _score_time_evidence(time_texts, prefixed_evidence=_Evidence.NONE)
    header_evidence = _score_time_evidence(headers, prefixed_evidence=_Evidence.CONSECUTIVE)
    if row_evidence == _Evidence.NONE:
        return False

    has_group_titles = len(set(headers)) < len(headers) or not all(
        column.is_named for column in numeric_columns
    )
    if (
        is_named_time
        or row_evidence == _Evidence.EXPLICIT
        or (header_evidence == _Evidence.NONE and has_group_titles)
        or all(infer_role(header) == "subject" for header in headers)
    ):
        return True if header_evidence < min(row_evidence, _Evidence.FROM_ZERO) else None
    if (row_evidence, header_evidence) == (_Evidence.FROM_ZERO, _Evidence.NONE):
        return True

    has_upper_header = any(column.headers[0] for column in numeric_columns[1:])
    has_plain_headers = not (has_upper_header or WELL.fullmatch(headers[0]))
    has_row_numbers = row_evidence == _Evidence.CONSECUTIVE and (
        header_evidence == _Evidence.FROM_ZERO
        or (header_evidence == _Evidence.NONE and has_plain_headers)
    )
    has_time_headers = row_evidence < _Evidence.FROM_ZERO and header_evidence == _Evidence.EXPLICIT
    return False if has_row_numbers or has_time_headers else None


def _score_time_evidence(texts: Sequence[str], prefixed_evidence: _Evidence) -> _Evidence:
    """Return the strength of the evidence that `texts` are a sequence of times.

    `prefixed_evidence` is the result for consecutive numbers after a letter that is not a time
    unit, as in M1, M2, M3.
    """
    labels = [label for text in texts if (label := parse_time_label(text))]
    stems = {label.stem for label in labels}
    is_well_list = len(stems) > 1 and all(map(WELL.fullmatch, texts))
    if 2 * len(labels) <= max(len(texts), 2) or is_well_list:
        return _Evidence.NONE
    # Y1, Y2 are replicates in Prism and visits elsewhere, so 'Y' is no evidence of time.
    is_replicate = all(re.fullmatch(r"[Yy][1-9]\d*", text) for text in texts)
    has_visit_names = {*map(infer_role, stems)} <= {"response", "calendar"} and not is_replicate
    if all(label.is_date for label in labels) or has_visit_names:
        return _Evidence.EXPLICIT
    try:
        values = np.array([label.value.replace(",", ".") for label in labels], dtype=float)
    except ValueError:
        return _Evidence.NONE
    is_consecutive = values[0] in (0, 1) and (np.diff(values) == 1).all()
    has_letter_prefix = any(stems) and all(re.fullmatch(r"\w\d+", text) for text in texts)
    if is_consecutive and values[0] == 1 and has_letter_prefix:
        return _Evidence.CONSECUTIVE if labels[0].unit else prefixed_evidence
    if all(label.unit for label in labels):
        return _Evidence.EXPLICIT
    if any(stems) or (np.diff(values) < 0).any() or not np.ptp(values):
        return _Evidence.NONE
    if is_consecutive:
        return _Evidence.CONSECUTIVE
    return _Evidence.FROM_ZERO if values[0] <= 0 or (values % 1).any() else _Evidence.INCREASING


def _has_row_labels(
    request: LayoutRequest, time_column: Column, numeric_columns: list[Column]
) -> bool:
    """Return whether a column holds IDs, the response or groups, as in a long or wide table."""
    table = request.table
    unnumbered_columns = [column for column in table.columns if not re.search(r"\d", column.name)]
    return bool(
        request.subject_columns
        or len(table.find_columns(request.options.get("response", "-"))) == 1
        or sum(column.role == "subject" for column in unnumbered_columns) == 1
        or all(
            column.role == "response" and column in unnumbered_columns for column in numeric_columns
        )
        or any(
            column.role in ("group", "trait")
            and column.sample_cells
            and not any(map(is_number, column.sample_cells))
            for column in table.columns
            if column is not time_column
        )
    )


def _get_leading_times(table: Table, time_column: Column) -> list[str]:
    """Return the leading non-blank cells of `time_column`, up to where their format changes.

    An instrument writes 0:00:00 for readings that it did not take, and may append results.
    """

    def get_format(text: str) -> tuple[str, ...] | None:
        label = parse_time_label(text)
        return label.series_key if label else None

    leading_cells = get_time_cells(table, time_column).text[:_MAX_SAMPLED_TIMES]
    texts = [text for text in leading_cells.to_pylist() if text.strip()]
    if not texts:
        return []
    first_format = get_format(texts[0]) or ()
    texts[2:] = takewhile(
        lambda text: text != "0:00:00" and get_format(text) == first_format, texts[2:]
    )
    return texts
