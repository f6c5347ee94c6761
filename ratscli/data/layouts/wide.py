"""The wide layout: a row for each subject and a column for each visit."""

import re
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ratscli.common.errors import InputError
from ratscli.common.formatting import format_list, format_option, format_quoted_list, quote_text
from ratscli.data.column_patterns import (
    UNITS,
    WELL,
    infer_role,
    normalize_name,
    split_words,
    strip_id_number,
    to_distinct_list,
)
from ratscli.data.layouts.column_families import (
    ColumnFamily,
    find_family_by_name,
    find_request_families,
)
from ratscli.data.layouts.housing import find_housing_key
from ratscli.data.parsing.numbers import is_mostly_numeric, parse_numbers_leniently
from ratscli.data.parsing.times import parse_time_label
from ratscli.data.records import LayoutRequest, Records
from ratscli.data.table import (
    Cells,
    Column,
    Table,
    format_column_names,
    is_majority,
    to_string_array,
)

_BASELINE_WORDS = {"baseline", "base", "bl", "pre", "initial", "start"}
_LABEL_ROLES = ("subject", "group", "trait", "count", "row")
# A date from 2009 to 2036 that lost its format in a spreadsheet.
_SERIAL_DATE = re.compile(r"4\d{4}")


class _Visits(NamedTuple):
    """The columns that hold the response, and their times."""

    columns: list[Column]
    time: Cells  # one per column, or one per cell of the columns
    time_unit: str | None
    time_family: ColumnFamily | None = None  # the columns of `time`, if it is not in the headers


def read_wide(request: LayoutRequest) -> Records:
    """Read a table with a row for each subject and a column for each visit."""
    table, options = request.table, request.options
    all_families = find_request_families(request)
    covariate_families = {
        name: family
        for name in to_distinct_list(options.get("covariate"))
        if not table.find_columns(name) and (family := find_family_by_name(all_families, name))
    }
    families = [family for family in all_families if family not in covariate_families.values()]
    time_family, time_name = _find_time_family(families, options.get("time"))
    candidates = [
        family for family in families if family is not time_family and not family.has_dates
    ]
    if len(request.visit_times) > 1:  # then only headers that are plainly times add visits
        candidates = [family for family in candidates if family.time_unit or not family.stem]
    _check_not_transposed(request, candidates)
    response_name = options.get("response")
    family = _select_response_family(candidates, response_name)
    if family and (not response_name or find_family_by_name(candidates, response_name)):
        response_name = family.quantity
    visits = _find_visits(request, family, time_family)

    value_columns = [*visits.columns, *(c for other in all_families for c in other.columns)]
    assigned_columns = {*value_columns, *request.reserved_columns}
    other_columns = [column for column in table.columns if column not in assigned_columns]
    key_columns = request.subject_columns or _infer_key(request, other_columns)
    label_table = request.build_label_table(key_columns, value_columns)
    if family and not (family.has_title or visits.time_family or table.times is not None):
        unused_columns = [column for column in other_columns if column not in key_columns]
        label_table = _count_untimed_values(request, label_table, unused_columns, visits)

    description = f"wide, {visits.columns[0].name} to {visits.columns[-1].name}"
    if visits.time_family:
        description += f", with times in {visits.time_family.description}"
    may_have_dates = bool(visits.time_family or (family and family.labels[0].is_date))
    return Records(
        table=label_table,
        key_count=len(key_columns),
        response=table.get_cells(visits.columns),
        time=visits.time,
        time_name=_resolve_time_name(visits.time_unit, time_name, may_have_dates),
        response_name=response_name or "response",
        description=description,
        varying_covariates={
            name: _get_covariate_cells(table, covariate_family, family, len(visits.columns))
            for name, covariate_family in covariate_families.items()
        },
    )


def _find_time_family(
    families: list[ColumnFamily], time_name: str | None
) -> tuple[ColumnFamily | None, str | None]:
    """Return the family whose cells hold times, if any, and `time_name` unless it names that.

    The family is the one that `time_name` (--time) names, or else the only one that holds dates.
    """
    if len(families) > 1 and (named_family := find_family_by_name(families, time_name)):
        return named_family, None
    date_families = [family for family in families if family.has_dates]
    return (date_families[0] if len(date_families) == 1 else None), time_name


def _check_not_transposed(request: LayoutRequest, families: list[ColumnFamily]) -> None:
    """Raise InputError if `families` are subjects, such as Rep1 or A1, beside a time column."""
    names = [column.name for family in families for column in family.columns]
    if "layout" in request.options or request.table.times or not names:
        return
    has_no_time_headers = all(
        family.stem
        and not (family.time_unit or family.has_title)
        and infer_role(family.stem) not in ("response", "calendar")
        for family in families
    )
    has_well_headers = len(families) > 1 and all(map(WELL.fullmatch, names))
    if not (has_no_time_headers or has_well_headers):
        return
    for column in request.table.columns:
        labels = map(parse_time_label, column.sample_cells)
        has_time_units = all(label and label.unit and len(label.stem) != 1 for label in labels)
        is_time = has_time_units or column.role == "time"
        if is_time and column.name not in names and len(set(column.sample_cells)) > 1:
            raise InputError(
                f"Column {quote_text(column.name)} seems to hold the times, and "
                f"{quote_text(names[0])} a subject. If each time has one row, pass --layout "
                "columns; if several, put the groups side by side. If the headers are the times, "
                "pass --layout wide."
            )


def _select_response_family(
    families: list[ColumnFamily], response_name: str | None
) -> ColumnFamily | None:
    """Return the family that `response_name` names, or else the only one; None without any.

    If the headers name no quantity, `response_name` may be any name. Raise InputError if the
    choice is ambiguous.
    """
    if family := find_family_by_name(families, response_name):
        return family
    if not families:
        return None
    if len(families) == 1 and (not response_name or families[0].is_anonymous):
        return families[0]
    choices = format_list([_format_family_choice(family, families) for family in families], 10)
    if response_name:
        raise InputError(
            f"No one family of columns is called {quote_text(response_name)}. "
            f"Choose from {choices}."
        )
    raise InputError(
        f"There are several families of columns. Choose from {choices}. "
        "If one of them holds the times, name it with --time; "
        "if they are one series, write every header in the same unit."
    )


def _format_family_choice(family: ColumnFamily, families: list[ColumnFamily]) -> str:
    """Return the --response option that selects `family` from `families`, or advice to rename."""
    for name in (family.quantity if family.time_unit else None, family.stem):
        if name and find_family_by_name(families, name) is family:
            return f"{format_option('response', name)} ({family.description})"
    return f"{family.description}, once renamed like weight_d7"


def _find_visits(
    request: LayoutRequest, family: ColumnFamily | None, time_family: ColumnFamily | None
) -> _Visits:
    """Return the response columns with their times.

    `family` is the response's, if there is one. The times come from a --times list; else from the
    cells of `time_family`; else from the headers.
    """
    table = request.table
    time_unit = family.time_unit if family else None
    if table.times is not None:
        if family and len(family.columns) == len(table.times):
            columns = family.columns
        else:
            columns = _find_matrix_columns(request, len(table.times))
        is_indexed = family and family.has_index_headers
        return _Visits(columns, table.times, None if is_indexed else time_unit)
    if time_family and family:
        if len(time_family.columns) != len(family.columns):
            raise InputError(
                f"The times in {time_family.description} do not pair up with "
                f"{family.description}. Give each measurement its own column of times, or pass "
                "--times."
            )
        time_unit = "day" if time_family.has_dates else time_family.time_unit or time_family.stem
        return _Visits(family.columns, table.get_cells(time_family.columns), time_unit, time_family)
    columns, time = _read_header_times(request, family)
    if all(map(_SERIAL_DATE.fullmatch, time.text.to_pylist())):
        time_unit = "date"
    return _Visits(columns, time, time_unit, time_family)


def _read_header_times(
    request: LayoutRequest, family: ColumnFamily | None
) -> tuple[list[Column], Cells]:
    """Return the columns of `family` and those that --times names, and the time of each."""
    table = request.table
    time_by_column = _get_family_times(family) if family else {}
    for name, time in request.visit_times.items():
        unit = ""
        if family and family.time_unit and re.fullmatch(r"[-\d.]+", time):
            unit = family.time_unit
        time_by_column[table.require_column(name, "times")] = f"{unit} {time}".strip()
    if not time_by_column:
        raise request.build_error(
            "No header gives a time.", "Give the visits theirs, as in --times Start=0,End=14."
        )
    columns = [column for column in table.columns if column in time_by_column]

    def describe_header(index: int) -> str:
        return f"the header {quote_text(columns[index].name)}"

    time_texts = to_string_array([time_by_column[column] for column in columns])
    return columns, Cells(time_texts, describe_header, table.decimal)


def _get_family_times(family: ColumnFamily) -> dict[Column, str]:
    """Return the time in each header of `family`, such as 'day 7' for 'weight_d7'.

    The quantity's name is removed because it may differ between the visits of one series. Raise
    InputError if the headers hold matrix indices, or if their sequence of times restarts.
    """
    if family.has_index_headers:
        raise InputError(
            f"The headers {family.description} are positions, not times. "
            "Pass the times with --times, as a list such as 8,15,22 or as a file."
        )
    run_values = [value for value, _ in groupby(label.value for label in family.labels)]
    has_one_unit = len({label.unit for label in family.labels}) == 1
    if has_one_unit and len(set(run_values)) < len(run_values):
        headers = family.headers
        duplicates = [*dict.fromkeys(header for header in headers if headers.count(header) > 1)]
        raise InputError(
            f"The header repeats {format_quoted_list(duplicates or headers)}. Give each column "
            "its time since the start, or write what each run of times measures above it."
        )
    time_by_column = {}
    for column, header, label in zip(family.columns, family.headers, family.labels, strict=True):
        if label.is_date:
            time_by_column[column] = label.value
        elif label.stem:
            separator = "" if label.has_ambiguous_dash else " "
            time_by_column[column] = f"{label.unit or 'time'}{separator}{label.value}"
        else:
            time_by_column[column] = header
    return time_by_column


def _find_matrix_columns(request: LayoutRequest, time_count: int) -> list[Column]:
    """Return the `time_count` numeric columns that a --times list describes.

    These are the columns named like the response if there are that many, or else all of them.
    """
    numeric_columns = [
        column
        for column in request.table.columns
        if column not in request.reserved_columns
        and not (column.is_named and column.role in _LABEL_ROLES)
        and (is_mostly_numeric(column.sample_cells) or not column.sample_cells)
    ]
    if response_name := normalize_name(request.options.get("response") or ""):
        named_columns = [c for c in numeric_columns if response_name in normalize_name(c.name)]
    else:
        named_columns = [column for column in numeric_columns if column.role == "response"]
    for columns in (named_columns, numeric_columns):
        if len(columns) == time_count:
            return columns
    raise request.build_error(
        f"There are {time_count} times but {len(numeric_columns)} columns of numbers.",
        "Name the column of each, as in --times Start=0,End=14.",
    )


def _resolve_time_name(unit: str | None, time_name: str | None, may_have_dates: bool) -> str:
    """Return the name of the time axis: the headers' `unit`, or else `time_name` (--time).

    Raise InputError if the two conflict. `time_name` can be 'date' if `may_have_dates`.
    """
    if unit is None or unit == "time":
        return time_name or "time"
    if time_name:
        requested_unit = UNITS.get(normalize_name(time_name), normalize_name(time_name))
        is_date = may_have_dates and requested_unit == "date"
        if requested_unit not in (unit, "time") and not is_date:
            raise InputError(
                f"There is no column {quote_text(time_name)} for --time, and the headers give the "
                f"time as {quote_text(unit)}. Leave out --time, or pass "
                f"{format_option('time', unit)}."
            )
    return unit


def _infer_key(request: LayoutRequest, candidates: list[Column]) -> list[Column]:
    """Return the ID column; else a cage with one row each; else a --group column that holds IDs.

    The first two are among `candidates`. The list is empty if there is no such column.
    """
    key_columns = _find_id_column(request.table, candidates)
    if request.is_forecast:
        return key_columns
    visit_codes = np.zeros(len(request.table), dtype=int)
    key_columns = find_housing_key(candidates, key_columns, visit_codes)
    return key_columns or [*filter(_has_grouped_ids, request.find_group_columns())][:1]


def _has_grouped_ids(column: Column) -> bool:
    """Return whether the labels are unique and share stems, as Plain-1, Plain-2, Mutant-1 do."""
    labels = [label for label in column.sample_cells if strip_id_number(label) != label]
    is_unique = len(set(labels)) == len(labels) and 2 * len(labels) > len(column.sample_cells)
    return is_unique and 1 < len(set(map(strip_id_number, labels))) < len(labels)


def _find_id_column(table: Table, candidates: list[Column]) -> list[Column]:
    """Return, as a list, the candidate named like an ID, or else one of mostly distinct labels.

    Numbers count as labels only in the first column of `table`.
    """
    if id_columns := [column for column in candidates if column.role == "subject"]:
        return [max(id_columns, key=lambda column: len(column.labels))]
    min_sample_size = min(len(table), 200) // 2  # a column's sample has at most 200 cells
    for column in candidates:
        is_first, sample = column is table.columns[0], column.sample_cells
        is_mostly_distinct = 2 * len(set(sample)) > len(sample) >= min_sample_size
        has_numeric_ids = is_first and (
            is_majority(map(str.isdigit, sample))
            or not (column.is_named or parse_time_label(table.columns[1].name))
        )
        # The corner cell may hold the unit of the times in the header, such as 'Day'.
        has_no_role = column.role in (None, "row") or (column.role == "time" and is_first)
        if (
            has_no_role
            and is_mostly_distinct
            and (has_numeric_ids or not is_mostly_numeric(sample))
        ):
            return [column]
    return []


def _count_untimed_values(
    request: LayoutRequest, label_table: Table, unused_columns: list[Column], visits: _Visits
) -> Table:
    """Return `label_table` with the numbers in `unused_columns` counted as left out."""
    table = request.table
    numeric_columns = [
        column
        for column in unused_columns
        if is_mostly_numeric(column.sample_cells)
        and (
            column.role not in (*_LABEL_ROLES, "calendar")
            or (column is not table.columns[0] and not column.is_named)
        )
    ]
    if not numeric_columns:
        return label_table
    if "from_" not in request.options and "to" not in request.options:
        _check_not_visits(table, numeric_columns, visits)
    value_count = np.isfinite(parse_numbers_leniently(table.get_cells(numeric_columns))).sum()
    return label_table.with_exclusion(
        f"with no time, in {format_column_names(numeric_columns, 3)}", value_count
    )


def _check_not_visits(table: Table, columns: list[Column], visits: _Visits) -> None:
    """Raise InputError if one of `columns`, which have no time, seems to be another visit.

    That is so if it is named like a baseline or a time, or lies between the columns of `visits`.
    """
    column_index = {column: index for index, column in enumerate(table.columns)}
    first_index, last_index = column_index[visits.columns[0]], column_index[visits.columns[-1]]
    has_time_zero = any(re.search(r"(^|\D)0$", text) for text in visits.time.text.to_pylist())
    for column in columns:
        words = split_words(column.name)
        quantity = " ".join(word for word in words if word not in {*_BASELINE_WORDS, "g"})
        is_baseline = (
            not _BASELINE_WORDS.isdisjoint(words)
            and not has_time_zero
            and (not quantity or infer_role(quantity) == "response")
        )
        has_time_name = parse_time_label(column.name) and words and words[0] in UNITS
        if is_baseline or has_time_name or first_index < column_index[column] < last_index:
            raise InputError(
                f"Column {quote_text(column.name)} looks like a visit, but its header gives no "
                "time like the others. Give it one, as in "
                f"{format_option('times', f'{column.name}=0')}; or pass "
                f"{format_option('covariate', column.name)}; or set --from or --to to leave it out."
            )


def _get_covariate_cells(
    table: Table, covariate: ColumnFamily, response: ColumnFamily | None, visit_count: int
) -> Cells:
    """Return the cells of a time-varying `covariate`, indexed [visit, row] and flattened.

    Raise InputError unless it has `visit_count` columns, at the times of `response`.
    """
    covariate_times, response_times = (
        [label.value.lstrip("-") for label in family.labels]
        for family in (covariate, response or covariate)
    )
    has_other_times = covariate_times != response_times and table.times is None
    if len(covariate.columns) != visit_count or has_other_times:
        raise InputError(
            f"--covariate {covariate.description} are not at the times of the response."
        )
    return table.get_cells(covariate.columns)
