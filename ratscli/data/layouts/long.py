"""The long layout: a row for each measurement."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ratscli.common.arrays import Ints
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_option, quote_text
from ratscli.data.column_patterns import (
    TIME_ROLES,
    infer_role,
    is_cluster_name,
    normalize_name,
    split_words,
    to_distinct_list,
)
from ratscli.data.layouts.housing import find_housing_key
from ratscli.data.parsing.dates import is_date
from ratscli.data.parsing.numbers import is_mostly_numeric
from ratscli.data.parsing.times import parse_time_label
from ratscli.data.records import LayoutRequest, Records, get_time_cells
from ratscli.data.table import (
    Cells,
    Column,
    combine_codes,
    combine_column_codes,
    format_column_names,
)

_MAX_INFERENCE_ROWS = 5000  # the roles of columns are inferred from this many leading rows
_MAX_LISTED_VISITS = 12  # in the note on how --times was applied
_DIMENSION_LETTER = re.compile(r"(?i)[lwhd]([ _]?[(\[]?[cm]m[)\]]?)?")  # such as 'W (mm)'


class _ColumnRoles(NamedTuple):
    key_columns: list[Column]
    time: Column
    response: Column
    other_responses: list[Column]  # numeric columns that could also have been the response


def read_long(request: LayoutRequest) -> Records:
    """Read a table with a row for each measurement."""
    table = request.table
    key_columns, time, response, other_responses = _infer_roles_from_head(request)
    label_table = request.build_label_table(key_columns, [response])
    if other_responses:
        label_table = label_table.with_notes(
            f"The response is {quote_text(response.name)}, "
            f"not {format_column_names(other_responses)}; "
            "--response chooses another."
        )
    visit_times = request.visit_times
    if table.times is not None:
        visit_times, note = _assign_listed_times(time, table.times)
        label_table = label_table.with_notes(note)
    label_columns = [column for column in label_table.columns if column is not time]

    def is_varying(column: Column) -> bool:
        return _is_time_varying(column, combine_column_codes(key_columns, len(table)))

    return Records(
        table=replace(label_table, columns=[*label_columns, time]),
        key_count=len(key_columns),
        response=table.get_cells([response]),
        time=get_time_cells(table, time, is_varying),
        time_name=time.name,
        response_name=response.name,
        description="long",
        is_long=True,
        visit_times=visit_times,
    )


def _assign_listed_times(time_column: Column, times: Cells) -> tuple[dict[str, str], str]:
    """Pair `times` with the visit names in `time_column`, in order of first appearance.

    Return the times keyed by normalized name, and a note that shows the pairs.
    """
    names = [name for name in time_column.labels.to_pylist() if name]
    if len(names) != len(times):
        raise InputError(
            f"--times has {len(times)} times for the {len(names)} visits in "
            f"{quote_text(time_column.name)}. Name each, as in "
            f"{format_option('times', f'{names[0]}=0')}."
        )
    visit_times = dict(zip(map(normalize_name, names), times.text.to_pylist(), strict=True))
    pairs = [f"{name}={visit_times[normalize_name(name)]}" for name in names[:_MAX_LISTED_VISITS]]
    return visit_times, f"Visits took --times in order of appearance: {', '.join(pairs)}."


def _infer_roles_from_head(request: LayoutRequest) -> _ColumnRoles:
    """Infer the columns' roles from the table's leading rows, and return the whole columns."""
    table = request.table
    head = table.take(np.arange(min(len(table), _MAX_INFERENCE_ROWS)))
    to_head = dict(zip(table.columns, head.columns, strict=True))
    to_whole = dict(zip(head.columns, table.columns, strict=True))
    roles = _infer_roles(
        replace(
            request,
            table=head,
            subject_columns=[to_head[column] for column in request.subject_columns],
            reserved_columns={to_head[column] for column in request.reserved_columns},
        )
    )
    return _ColumnRoles(
        [to_whole[column] for column in roles.key_columns],
        to_whole[roles.time],
        to_whole[roles.response],
        [to_whole[column] for column in roles.other_responses],
    )


def _infer_roles(request: LayoutRequest) -> _ColumnRoles:
    """Return the subject key, time and response: from options, else names, else contents.

    Raise InputError if one of them has no candidate column, or several.
    """
    table, options = request.table, request.options
    times = [table.require_column(name, "time") for name in to_distinct_list(options.get("time"))]
    responses = [
        table.require_column(name, "response") for name in to_distinct_list(options.get("response"))
    ]
    assigned_columns = {*request.reserved_columns, *times, *responses}
    candidates = [column for column in table.columns if column not in assigned_columns]

    named_times = times or _find_times_by_name(candidates)
    key_columns = request.subject_columns or _infer_key(request, candidates, named_times)
    subject_codes = combine_column_codes(key_columns, len(table))
    candidates = [column for column in candidates if column not in key_columns]
    if not (request.is_forecast or responses):
        _check_not_wide(request, candidates, subject_codes)

    times = times or _infer_times(request, candidates, named_times, subject_codes)
    if len(times) != 1:
        raise _build_role_error(request, "time", times)
    candidates = [column for column in candidates if column not in times]

    other_responses: list[Column] = []
    if not responses:
        responses, other_responses = _infer_responses(candidates, subject_codes)
    if len(responses) != 1:
        raise _build_role_error(request, "response", responses)
    return _ColumnRoles(key_columns, times[0], responses[0], other_responses)


def _infer_key(
    request: LayoutRequest, candidates: list[Column], named_times: list[Column]
) -> list[Column]:
    """Return the one of `candidates` that identifies subjects, as a list.

    `named_times` are the columns named like a time. The list is empty only in a forecast, whose
    rows may all be of one subject.
    """
    row_count = len(request.table)
    key_columns = _find_subjects_by_name(candidates)
    if len(named_times) == 1 and not request.is_forecast:
        key_columns = key_columns or _find_subjects_by_crossing(candidates, named_times[0])
        visit_codes = combine_column_codes([*named_times, *request.find_group_columns()], row_count)
        key_columns = find_housing_key(candidates, key_columns, visit_codes)
    if len(key_columns) > 1:
        combination_count = _count_codes(combine_column_codes(key_columns, row_count))
        if any(len(column.labels) < combination_count for column in key_columns):
            raise _build_role_error(request, "subject", key_columns)
        return key_columns[:1]  # they are equivalent, as a name and an ID are
    if not (key_columns or request.is_forecast):
        raise _build_no_subject_error(request)
    return key_columns


def _check_not_wide(request: LayoutRequest, candidates: list[Column], subject_codes: Ints) -> None:
    """Raise InputError if each subject has one row, and several `candidates` could be visits."""
    names = [column.name for column in _find_possible_responses(candidates)]
    if _count_codes(subject_codes) == len(subject_codes) and len(names) > 1:
        example = format_option("times", f"{names[0]}=0,{names[1]}=7")
        raise request.build_error(
            "Each subject has one row, and no header gives a time.",
            f"Give the visits theirs, as in {example}.",
        )


def _infer_times(
    request: LayoutRequest, candidates: list[Column], named_times: list[Column], subject_codes: Ints
) -> list[Column]:
    """Return the likeliest time columns.

    These are the `named_times` that vary within a subject; else all `named_times`; else the
    numeric `candidates` that are crossed with `subject_codes`.
    """
    varying_times = [column for column in named_times if _is_time_varying(column, subject_codes)]
    crossed_columns = [
        column
        for column in _filter_by_role(candidates, None)
        if _is_crossed(column, subject_codes) and _is_numeric(column)
    ]
    has_repeated_subjects = _count_codes(subject_codes) < len(subject_codes)
    if named_times and crossed_columns and not varying_times and has_repeated_subjects:
        raise request.build_error(
            f"{format_column_names(named_times)} never changes within a subject, but "
            f"{format_column_names(crossed_columns)} does.",
            f"If that is the time, pass {format_option('time', crossed_columns[0].name)}.",
        )
    times = varying_times or named_times or crossed_columns
    return _filter_by_role(times, "time") or times  # 'day' rather than 'date' or 'age'


def _infer_responses(
    candidates: list[Column], subject_codes: Ints
) -> tuple[list[Column], list[Column]]:
    """Return the likeliest responses among `candidates`, and the other possible responses."""

    def filter_varying(columns: list[Column]) -> list[Column]:
        return [column for column in columns if _is_time_varying(column, subject_codes)]

    numeric_columns = _find_possible_responses(candidates)
    numeric_columns = filter_varying(numeric_columns) or numeric_columns
    named_responses = _filter_by_role(candidates, "response")
    responses = (
        [column for column in numeric_columns if column in named_responses]
        # A response with many invalid cells is still the response; parsing then reports them.
        or filter_varying(named_responses)
        or numeric_columns
        or named_responses
    )
    if len(responses) == 1 and responses[0].role == "count":  # an animal count needs --response
        responses = named_responses
    if len(responses) == 1 and _is_length_column(responses[0]):
        # 'W' beside a length is a caliper width, although its role by name is "week".
        dimensions = [
            column
            for column in candidates
            if _DIMENSION_LETTER.fullmatch(column.name)
            and column not in responses
            and _is_numeric(column)
        ]
        responses = responses + filter_varying(dimensions)
    return responses, [column for column in numeric_columns if column not in responses]


def _find_subjects_by_name(columns: list[Column]) -> list[Column]:
    """Return the columns named like an ID, preferring non-clusters whose labels repeat."""
    id_columns = _filter_by_role(columns, "subject")
    id_columns = [column for column in id_columns if not is_cluster_name(column.name)] or id_columns
    return [column for column in id_columns if len(column.labels) < len(column.text)] or id_columns


def _find_subjects_by_crossing(columns: list[Column], time_column: Column) -> list[Column]:
    """Return the columns that could be IDs because each label occurs once at most times."""
    if len(time_column.labels) == len(time_column.text):
        return []
    candidates = _filter_by_role(columns, None, "row", "trait")
    return [column for column in candidates if _is_crossed(column, time_column.codes)]


def _find_times_by_name(columns: list[Column]) -> list[Column]:
    """Return the columns named like a time that hold times; else dates; else any so named."""
    named_times = _filter_by_role(columns, *TIME_ROLES)
    return (
        [column for column in named_times if any(map(parse_time_label, column.sample_cells))]
        or [
            column
            for column in _filter_by_role(columns, None)
            if any(map(is_date, column.sample_cells))
        ]
        or _filter_by_role(columns, "time")
        or named_times
    )


def _find_possible_responses(columns: list[Column]) -> list[Column]:
    """Return the numeric columns whose names suggest neither a label nor a time."""
    return [*filter(_is_numeric, _filter_by_role(columns, "response", "count", None))]


def _filter_by_role(columns: list[Column], *roles: str | None) -> list[Column]:
    """Return the columns whose names suggest one of `roles`; None stands for no role."""
    return [column for column in columns if column.role in roles]


def _count_codes(codes: Ints) -> int:
    """Return the number of distinct `codes`, which are consecutive from 0."""
    return int(codes.max()) + 1


def _is_numeric(column: Column) -> bool:
    return is_mostly_numeric(column.sample_cells)


def _is_length_column(column: Column) -> bool:
    return "length" in split_words(column.name) or bool(_DIMENSION_LETTER.fullmatch(column.name))


def _is_time_varying(column: Column, subject_codes: Ints) -> bool:
    """Return whether some subject has two different non-blank values in `column`."""
    is_filled = ~column.is_blank
    if not is_filled.any():
        return False
    pair_count = _count_codes(combine_codes(subject_codes[is_filled], column.codes[is_filled]))
    return pair_count > len(np.unique(subject_codes[is_filled]))


def _is_crossed(column: Column, codes: Ints) -> bool:
    """Return whether most combinations of `column` and `codes` occur, and none occurs twice."""
    pair_count = _count_codes(combine_codes(column.codes, codes))
    return pair_count == len(codes) and len(column.labels) * _count_codes(codes) < 2 * pair_count


def _build_no_subject_error(request: LayoutRequest) -> InputError:
    """Return the error for a table without an ID column.

    The animal's ID may have been given as --cluster, as when each animal bears two tumours.
    """
    for name in to_distinct_list(request.options.get("cluster")):
        if infer_role(name) == "subject":
            return request.build_error(
                f"With {quote_text(name)} as the cluster, no column is clearly the subject.",
                f"To name what each one bears, pass {format_option('subject', name)} "
                "--subject COL.",
            )
    return _build_role_error(request, "subject", [])


def _build_role_error(request: LayoutRequest, role: str, candidates: list[Column]) -> InputError:
    """Return the error for a `role`, such as 'time', that has no `candidates` or several."""
    if candidates:
        problem = f"Any of {format_column_names(candidates)} could be the {role}."
        return request.build_error(problem, f"Choose with --{role} COL.")
    return request.build_error(
        f"No column is clearly the {role}.",
        "Name them with --subject COL --time COL --response COL. With a row for each subject, "
        "give the visits' times, as in --times Start=0,End=14. With a column for each, pass "
        "--layout columns.",
    )
