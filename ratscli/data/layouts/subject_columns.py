"""The columns layout: a row per time and a column per subject, as Prism and plate readers write."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_list, format_option, format_quoted_list, quote_text
from ratscli.common.options import ReadOptions
from ratscli.data.column_patterns import (
    TIME_ROLES,
    find_time_unit,
    infer_role,
    normalize_name,
    to_distinct_list,
)
from ratscli.data.layouts.non_subjects import find_auxiliary_columns, is_summary_block
from ratscli.data.parsing.numbers import (
    MISSING_NUMBER_WORDS,
    is_number,
    match_words,
    parse_numbers_leniently,
)
from ratscli.data.parsing.times import parse_time_label, parse_times
from ratscli.data.readers.header import fill_titles_right
from ratscli.data.readers.header_detection import is_value
from ratscli.data.records import LayoutRequest, Records, get_time_cells
from ratscli.data.table import Cells, Column, Table, format_column_names, to_string_array
from ratscli.data.validation.summary_rows import is_statistic_name

_MAX_LEADING_COLUMNS = 4  # that are searched for the time
_MAX_FOOTER_READING_FRACTION = 0.25  # of the rows of a footer, that may look like readings


class _Header(NamedTuple):
    """The header of a subject's column. Either part may be empty."""

    title: str  # shared by the columns of a group
    name: str


type _Headers = dict[Column, _Header]


def find_time_column(request: LayoutRequest) -> Column:
    """Return the column that --time names; else a leading one named like a time; else the first."""
    table, time_name = request.table, request.options.get("time")
    if time_name and table.find_columns(time_name):
        return table.require_column(time_name, "time")
    candidates = [
        column
        for column in table.columns[:_MAX_LEADING_COLUMNS]
        if len(column.name) > 1 and not re.search(r"\d", column.name)
    ]
    named_times = (column for role in TIME_ROLES for column in candidates if column.role == role)
    return next(named_times, table.columns[0])


def read_subject_columns(request: LayoutRequest) -> Records:
    """Read a table with a column for each subject. Each such column becomes a row of records."""
    options = request.options
    time_index = request.table.columns.index(find_time_column(request))
    table = _select_readings(request, time_index)
    time_column = table.columns[time_index]
    table, headers = _select_subject_columns(request, table, time_index)
    headers = _select_quantity(headers, options.get("response"))
    if "subject" not in options and not request.is_forecast:
        _check_not_summaries(table, headers)

    label_columns = _build_label_columns(headers, options)
    column_numbers = np.flatnonzero([column in headers for column in table.columns]) + 1
    transposed_order = np.arange(len(headers) * len(table)).reshape(len(headers), -1).T.ravel()
    if time_column.is_named:
        time_name = find_time_unit(time_column.name) or time_column.name
    else:
        time_name = options.get("time", "time")
    first_id, last_id = label_columns[0].get_label(0), label_columns[0].get_label(-1)
    return Records(
        table=replace(
            table,
            columns=label_columns,
            row_numbers=column_numbers,
            row_noun="column",
            short_row_numbers=None,
        ),
        key_count=1,
        response=table.get_cells([*headers]).take(transposed_order),
        time=_get_row_times(table, time_column),
        time_name=time_name,
        response_name=options.get("response", "response"),
        description=f"a column for each subject, {first_id} to {last_id}",
        visit_times=request.visit_times,
        has_title_groups=len(label_columns) > 1,
    )


def _select_readings(request: LayoutRequest, time_index: int) -> Table:
    """Return the table without rows of remarks, and without any footer of derived results.

    The times are in column `time_index`. A footer starts at a title after an empty row or, with
    --to, after the last row that has a time.
    """
    table = request.table
    time_column = table.columns[time_index]
    time_texts = time_column.text.to_pylist()
    has_time = np.array(
        [
            bool(parse_time_label(text)) or normalize_name(text) in request.visit_times
            for text in time_texts
        ]
    )
    value_cells = table.get_cells(table.columns[time_index + 1 :] or [time_column])
    filled_counts = (
        (~match_words(value_cells.text, MISSING_NUMBER_WORDS)).reshape(-1, len(table)).sum(0)
    )
    number_counts = np.isfinite(parse_numbers_leniently(value_cells)).reshape(-1, len(table)).sum(0)
    is_reading, has_numbers = has_time & (filled_counts > 0), number_counts > 0
    if not is_reading.any() or table.times is not None:
        return table

    rows = np.arange(len(table))
    title_rows = (
        np.flatnonzero((np.diff(table.row_numbers) > 1) & has_time[:-1] & ~has_numbers[1:]) + 1
    )
    footer_start = min(
        (row for row in title_rows if is_reading[row:].mean() < _MAX_FOOTER_READING_FRACTION),
        default=len(table),
    )
    last_reading = rows[is_reading & (rows < footer_start)].max()
    is_header = ~has_time & (filled_counts > 1) & ~has_numbers & (rows < last_reading)
    if is_header.any():
        raise InputError(
            f"Row {table.row_numbers[is_header.argmax()]} looks like a second header, so there are "
            "several tables. Keep one in the file, or put their subjects side by side."
        )
    if "to" in request.options:
        footer_start = last_reading + 1
    is_untimed = ~has_time & has_numbers & (last_reading < rows) & (rows < footer_start)
    if is_untimed.any():
        row = is_untimed.argmax()
        example = format_option("times", f"{time_texts[row]}=99")
        raise table.get_cells([time_column]).make_error(
            row,
            f"is not a time. If it is a visit, give it one, as in {example}. If not, "
            "pass --to with the last time.",
        )
    row_mask = is_reading | has_numbers | (has_time & (rows < last_reading))
    row_mask &= rows < footer_start
    table = table.with_exclusion("below the table", number_counts[~row_mask].sum())
    return table.take(rows[row_mask])


def _select_subject_columns(
    request: LayoutRequest, table: Table, time_index: int
) -> tuple[Table, _Headers]:
    """Return `table` with notes on the columns that are skipped, and the subjects' headers.

    The subjects are among the columns after `time_index`.
    """
    time_column = table.columns[time_index]
    headers = {
        column: header
        for column, header in _parse_headers(table.columns[time_index + 1 :]).items()
        if _is_subject_column(column, has_name=bool(header.name))
    }
    if not headers:
        problem = f"No column after {quote_text(time_column.name)} holds numbers."
        raise request.build_error(problem, "")
    skipped_columns = [
        column
        for column in table.columns
        if column is not time_column and column not in headers and column.sample_cells
    ]
    if skipped_columns:
        table = table.with_notes(f"Not read as subjects: {format_column_names(skipped_columns)}.")
    for column in _find_auxiliary(request, table, time_column, headers):
        value_count = np.isfinite(_parse_values(table, [column])).sum()
        table = table.with_exclusion(f"in {quote_text(column.name)}", value_count)
        del headers[column]
    return table, headers


def _parse_headers(columns: list[Column]) -> _Headers:
    """Split each column's header into title and name. Titles are a row that columns share."""
    upper_row, lower_row = ([column.headers[row] for column in columns] for row in (0, 1))
    column_names = [column.name if column.is_named else "" for column in columns]
    blanks = [""] * len(columns)
    if 1 < len(set(fill_titles_right(upper_row))) < len(columns):
        titles, names = (
            fill_titles_right(upper_row),
            lower_row if len(set(lower_row)) > 1 else blanks,
        )
    elif 3 * len(set(fill_titles_right(column_names))) <= 2 * len(columns):
        titles, names = fill_titles_right(column_names), blanks
    else:
        titles, names = blanks, column_names
    return dict(zip(columns, map(_Header, titles, names, strict=True), strict=True))


def _is_subject_column(column: Column, has_name: bool) -> bool:
    """Return whether `column` holds a subject's measurements rather than remarks."""
    texts = [text for text in column.sample_cells if text.lower() not in MISSING_NUMBER_WORDS]
    if any(map(is_number, texts)):
        return True
    # A subject whose cells are all invalid is still a subject; parsing then reports them.
    has_invalid_numbers = any(text[0].isdigit() and not is_value(text) for text in texts)
    is_numbered = bool(re.search(r"\d$", column.name))
    return has_invalid_numbers or (has_name and (not texts or is_numbered))


def _parse_values(table: Table, columns: list[Column]) -> Floats:
    """Return the numbers in `columns`, indexed [column, row], with NaN for other cells."""
    return parse_numbers_leniently(table.get_cells(columns)).reshape(len(columns), -1)


def _get_row_times(table: Table, time_column: Column) -> Cells:
    """Return a time for each row: from the --times list if given, else from `time_column`."""
    if table.times is None:
        return get_time_cells(table, time_column)
    if len(table.times) != len(table):
        raise InputError(f"--times has {len(table.times)} times for {len(table)} rows.")
    return table.times


def _find_auxiliary(
    request: LayoutRequest, table: Table, time_column: Column, headers: _Headers
) -> list[Column]:
    """Return the columns of `headers` that are not subjects, such as elapsed time.

    Raise InputError for a column that may or may not be a subject, unless an option decides.
    """
    options, columns = request.options, [*headers]
    times = np.full(len(table), np.nan)
    with suppress(InputError):  # assembly parses the times again and reports the error
        time_cells = _get_row_times(table, time_column)
        times = parse_times(time_cells, time_column.name, options, request.visit_times).values
    names = [header.name or header.title for header in headers.values()]
    auxiliary_indices, ambiguous_indices = find_auxiliary_columns(
        names, _parse_values(table, columns), times
    )
    if len(auxiliary_indices) == len(columns):
        return []
    excluded_names = to_distinct_list(options.get("exclude"))
    ambiguous_names = [
        name
        for name in (names[index] for index in ambiguous_indices)
        if name not in excluded_names and not is_statistic_name(name)  # assembly checks those
    ]
    if ambiguous_names and "subject" not in options and not request.is_forecast:
        raise InputError(
            f"Column {format_quoted_list(ambiguous_names)} is unlike the subjects in both its name "
            "and its values. If it is no subject, pass "
            f"{format_option('exclude', *ambiguous_names)}. If it is one, say what the subjects "
            "are, as in --subject mouse."
        )
    return [columns[index] for index in auxiliary_indices if names[index] not in excluded_names]


def _select_quantity(headers: _Headers, response_name: str | None) -> _Headers:
    """Return the columns of `response_name`, if one header row names quantities.

    The other header row then names the subjects. Raise InputError if a row seems to name
    quantities and `response_name` is none of them. In any other case, return `headers`.
    """
    titles, names = zip(*headers.values(), strict=True)
    if len(set(names)) == len(names) or not all(names):
        return headers
    has_quantity_titles = any(
        infer_role(title) == "response" and normalize_name(title) != "wt"  # WT is a genotype
        for title in titles
    )
    has_replicate_names = bool(re.search(r"\d", names[0])) or names[0] in "aA"
    for quantities, subject_names, is_likely in (
        (titles, names, has_quantity_titles),
        (names, titles, not has_replicate_names),
    ):
        selected_headers = {
            column: _Header("", subject_name)
            for column, quantity, subject_name in zip(
                headers, quantities, subject_names, strict=True
            )
            if response_name and normalize_name(quantity) == normalize_name(response_name)
        }
        if selected_headers:
            return selected_headers
        if is_likely and "mean" not in map(normalize_name, quantities):
            choices = [format_option("response", name) for name in dict.fromkeys(quantities)]
            raise InputError(
                f"The header names several quantities. Choose from {format_list(choices)}."
            )
    return headers


def _check_not_summaries(table: Table, headers: _Headers) -> None:
    """Raise InputError if unnamed columns hold each group's mean with its SD, SEM or size."""
    if any(header.name or not header.title for header in headers.values()):
        return
    groups: dict[str, list[Column]] = {}
    for column, header in headers.items():
        groups.setdefault(header.title, []).append(column)
    if all(is_summary_block(_parse_values(table, columns)) for columns in groups.values()):
        raise InputError(
            f"The columns under {format_quoted_list([*groups])} look like summaries: a mean with "
            "its SD, SEM or N. A growth curve needs each subject's own measurements. If each "
            "column is one subject, confirm it by naming the subjects, as in --subject mouse."
        )


def _build_label_columns(headers: _Headers, options: ReadOptions) -> list[Column]:
    """Return a column of subject IDs and, if there are several titles, a column of groups.

    --subject and --group give these columns their names. Unnamed subjects are numbered by title.
    """
    title_counts, ids = Counter[str](), []
    for column, (title, name) in headers.items():
        title_counts[title] += 1
        ids.append(name or (f"{title} {title_counts[title]}" if title else column.name))
    id_column = Column(
        next(iter(to_distinct_list(options.get("subject"))), "subject"), to_string_array(ids)
    )
    if len(title_counts) == 1:
        return [id_column]
    titles = [header.title for header in headers.values()]
    if not titles[0]:
        raise InputError(
            f"{quote_text(next(iter(headers)).name)} has no title, as the columns after it do. "
            "Write each group's title over the first of its columns."
        )
    # With --join, --group names a column of the joined file.
    group_names = [] if "join" in options else to_distinct_list(options.get("group"))
    group_name = next(iter(group_names), "group")
    return [id_column, Column(group_name, to_string_array(titles), level_order=tuple(title_counts))]
