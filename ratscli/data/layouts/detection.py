"""Detection of a table's layout, and dispatch to the reader for that layout."""

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ratscli.common.errors import InputError
from ratscli.common.formatting import quote_text
from ratscli.common.options import ReadOptions
from ratscli.data.column_patterns import TIME_ROLES, strip_id_number, to_distinct_list
from ratscli.data.layouts.column_families import find_family_by_name, find_request_families
from ratscli.data.layouts.long import read_long
from ratscli.data.layouts.orientation import has_subject_columns
from ratscli.data.layouts.subject_columns import read_subject_columns
from ratscli.data.layouts.wide import read_wide
from ratscli.data.records import LayoutRequest, Records
from ratscli.data.table import Column, Table, to_bool_array

_READERS = {"long": read_long, "wide": read_wide, "columns": read_subject_columns}
_LABEL_OPTIONS = ("subject", "group", "cluster", "covariate", "categorical", "by")


def read_records(
    table: Table,
    options: ReadOptions,
    visit_times: dict[str, str],
    *,
    is_forecast: bool,
    by: str | None,
) -> Records:
    """Read `table` in the layout that --layout gives, or else in the detected one.

    `visit_times` maps the names of visits to their --times, `is_forecast` says that the table
    holds new subjects, and `by` names the column that splits it into several studies.
    """
    reserved_columns = _find_reserved_columns(table, options, by)
    subject_names = to_distinct_list(options.get("subject"))
    subject_columns = [column for name in subject_names for column in table.find_columns(name)[:1]]
    request = LayoutRequest(
        table, options, subject_columns, reserved_columns, visit_times, is_forecast
    )
    layout = options.get("layout") or _detect_layout(request)
    if layout != "columns":  # there, --subject says what the subjects are, and is not a column
        for name in subject_names:
            table.require_column(name, "subject")
    _check_single_table(table)
    return _READERS[layout](request)


def _find_reserved_columns(table: Table, options: ReadOptions, by: str | None) -> set[Column]:
    """Return the columns that an option names as labels, so that no other role is inferred.

    Raise InputError if two options give one column incompatible roles.
    """
    option_values: dict[str, Any] = {**options, "by": by}
    option_by_column: dict[Column, str] = {}
    for option in (*_LABEL_OPTIONS, "time", "response"):
        names = to_distinct_list(option_values.get(option))
        for column in (column for name in names for column in table.find_columns(name)):
            first_option = option_by_column.setdefault(column, option)
            is_key_and_label = first_option == "subject" and option in _LABEL_OPTIONS
            if option not in (first_option, "categorical") and not is_key_and_label:
                raise InputError(
                    f"Column {quote_text(column.name)} cannot be both the {first_option} and the "
                    f"{option}. Change --{option} or --{first_option}."
                )
    reserved_columns = {
        column for column, option in option_by_column.items() if option in _LABEL_OPTIONS
    }
    # IDs such as 'Mutant-1' give the groups, and must still be detected as the IDs.
    id_columns = [column for column in table.columns if column.role == "subject"]
    if (
        len(id_columns) == 1
        and option_by_column.get(id_columns[0]) == "group"
        and all(strip_id_number(label) != label for label in id_columns[0].sample_cells)
    ):
        reserved_columns.remove(id_columns[0])
    return reserved_columns


def _detect_layout(request: LayoutRequest) -> str:
    """Return 'long', 'wide' or 'columns': a row per measurement, per subject or per time."""
    if has_subject_columns(request):
        return "columns"
    table = request.table
    time_name, response_name = request.options.get("time"), request.options.get("response")
    if time_name and table.find_columns(time_name):
        return "long"

    families = find_request_families(request)
    family_columns = {column for family in families for column in family.columns}
    other_columns = [column for column in table.columns if column not in family_columns]
    has_time_column = any(column.role in TIME_ROLES for column in other_columns)
    key_columns = request.subject_columns or [
        column for column in other_columns if column.role == "subject"
    ]
    has_row_per_subject = all(2 * len(column.labels) > len(table) for column in key_columns)
    if table.times is not None or request.visit_times:
        return "long" if has_time_column and not has_row_per_subject and not families else "wide"

    is_family_named = any(
        find_family_by_name(families, name) for name in (time_name, response_name)
    )
    has_response_column = bool(response_name and table.find_columns(response_name))
    if not families or (has_response_column and (has_time_column or not is_family_named)):
        return "long"
    has_time_headers = any(
        family.has_title or not family.stem or (family.time_unit and len(family.columns) > 2)
        for family in families
    )
    if is_family_named or has_time_headers or not has_time_column:
        return "wide"
    has_several_visits = any(len(family.columns) > 1 for family in families)
    return "wide" if has_row_per_subject and has_several_visits else "long"


def _check_single_table(table: Table) -> None:
    """Raise InputError if the header repeats, either side by side or in a later row.

    A second table may have other times or another group, which no cell of its rows would show.
    """
    named_columns = [column for column in table.columns if column.is_named]
    id_columns = [column for column in named_columns if column.role == "subject"]
    key_columns = id_columns[:1] or named_columns[:3]
    for key in [*key_columns[:1], *named_columns[:1]]:
        duplicates = [
            column for column in named_columns if column.name == key.name and column is not key
        ]
        can_start_table = key.role in ("subject", "time") and not re.search(r"\d", key.name)
        if can_start_table and any(
            key.role == "time" or not duplicate.text.equals(key.text) for duplicate in duplicates
        ):
            raise InputError(
                f"The header repeats {quote_text(key.name)}, so there are several tables side by "
                "side. Put them below each other under one header, with a column for the group."
            )
    is_header = np.all([to_bool_array(pc.equal(key.text, key.name)) for key in key_columns], axis=0)
    if key_columns and is_header.any() and not is_header.all():
        raise InputError(
            f"Row {table.row_numbers[is_header.argmax()]} repeats the header, "
            "so there are several tables "
            "stacked in blocks. Put them under one header, with a column for the group."
        )
