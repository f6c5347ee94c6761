"""Entry points that read a file or a DataFrame into a `Study`.

The data pass through three stages: `readers` produces a `Table` of text, `layouts` arranges it as
`Records`, and `assembly` parses and validates those as a `Study`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from ratscli.common.errors import InputError
from ratscli.common.formatting import format_quoted_list, quote_text
from ratscli.common.options import ReadOptions
from ratscli.data.assembly.assemble import assemble_study
from ratscli.data.assembly.filters import apply_conditions, drop_excluded
from ratscli.data.assembly.join import join_labels
from ratscli.data.assembly.rows import clean_rows, ensure_id_column
from ratscli.data.column_patterns import (
    get_natural_sort_key,
    is_cluster_name,
    normalize_name,
    to_distinct_list,
)
from ratscli.data.layouts.column_families import find_families, find_family_by_name
from ratscli.data.layouts.detection import read_records
from ratscli.data.parsing.dates import infer_date_order
from ratscli.data.readers.bugs import build_time_cells
from ratscli.data.readers.header import find_table
from ratscli.data.readers.source import Source, open_tables
from ratscli.data.readers.times_option import parse_times_option
from ratscli.data.records import Records
from ratscli.data.study import Study
from ratscli.data.table import DecimalMark, Table
from ratscli.data.validation.options import check_options

__all__ = ["Source", "read_new_subjects", "read_study", "split_studies"]

# These describe a fit's data and not its file, so new subjects inherit them.
_INHERITED_OPTIONS = frozenset(
    {"missing", "zeros", "repeats", "replicates", "origin", "date_order", "from_", "to"}
)


def read_study(source: Source, options: ReadOptions) -> Study:
    """Read and validate `source`: a path, a DataFrame, '-' for stdin, or None for the rats data."""
    return assemble_study(_select_rows(_load_records(source, options), options), options)


def read_new_subjects(
    source: Source, options: ReadOptions, fitted: Study, fitted_options: ReadOptions
) -> Study:
    """Read early visits of new subjects, with the groups, covariates and time axis of `fitted`.

    `fitted_options` are the options that `fitted` was read with. Those that describe the data are
    inherited, unless `options` overrides them.
    """
    options = _merge_fitted_options(options, fitted, fitted_options)
    records = _select_rows(_load_records(source, options, fitted), options)
    table, group_names = records.table, list(options["group"])
    has_groups_in_ids = fitted.names.subject in to_distinct_list(fitted_options.get("group"))
    if has_groups_in_ids and not table.find_columns(group_names[0]):
        group_names[0] = records.key_columns[-1].name
    for name, factor in zip(group_names, fitted.factors, strict=True):
        if not table.find_columns(name):
            raise InputError(
                f"The fit has groups, so the new subjects need a column {quote_text(name)} with "
                f"one of {format_quoted_list(factor.levels, 20)}. {table.describe_columns()}"
            )
    options["group"] = group_names
    # Without a cluster's column, each new subject is in a new cluster.
    options["cluster"] = [name for name in options["cluster"] if table.find_columns(name)]
    expected_names = (normalize_name(fitted.names.response), "response")
    if normalize_name(records.response_name) not in expected_names:
        records = records.with_notes(
            f"{quote_text(records.response_name)} was read as {quote_text(fitted.names.response)}."
        )
    return assemble_study(records, options, fitted)


def split_studies(
    source: Source, options: ReadOptions, by: str
) -> list[tuple[str, Callable[[], Study]]]:
    """Return each level of column `by`, in natural order, with a function that returns its study.

    A study is validated when its function is called, so an invalid one does not affect the rest.
    """
    records = _select_rows(_load_records(source, options, by=by), options, by)
    column = records.table.require_column(by, "by")
    if column.is_blank.any():
        raise InputError(
            f"Column {quote_text(column.name)} is empty in "
            f"{records.table.format_rows(column.is_blank)}."
        )
    # One unambiguous date, in any level, determines the order of day and month in all.
    date_order = options.get("date_order") or infer_date_order(
        records.time.text.unique().to_pylist()
    )
    if date_order:
        options = options | {"date_order": date_order}
    level_ends = np.cumsum(np.bincount(column.codes))
    level_rows = np.split(np.argsort(column.codes, kind="stable"), level_ends[:-1])
    rows_by_level = dict(zip(column.labels.to_pylist(), level_rows, strict=True))

    def assemble_level(level: str) -> Study:
        return assemble_study(records.take(rows_by_level[level]), options)

    levels = sorted(rows_by_level, key=get_natural_sort_key)
    return [(level, partial(assemble_level, level)) for level in levels]


def _merge_fitted_options(
    options: ReadOptions, fitted: Study, fitted_options: ReadOptions
) -> ReadOptions:
    """Return `options` for new subjects, completed from `fitted` and its `fitted_options`."""
    merged = {name: value for name, value in fitted_options.items() if name in _INHERITED_OPTIONS}
    limits = {"detection_limit": fitted.detection_limit, "upper_limit": fitted.upper_limit}
    merged |= {"log": fitted.log, **limits, **options}
    options = cast(
        ReadOptions, {name: value for name, value in merged.items() if value is not None}
    )
    group_names = to_distinct_list(options.get("group")) or [
        factor.name for factor in fitted.factors
    ]
    if fitted.factors and len(group_names) != len(fitted.factors):
        raise InputError(
            f"The fit's groups are {quote_text(str(fitted.names.group))}. Name each column."
        )
    options["group"] = group_names[: len(fitted.factors)]
    options["cluster"] = [cluster.name for cluster in fitted.clusters]
    options["covariate"] = list(fitted.covariates.columns)
    options["categorical"] = [name for name in options["covariate"] if is_cluster_name(name)]
    return options


def _load_records(
    source: Source, options: ReadOptions, fitted: Study | None = None, by: str | None = None
) -> Records:
    """Read `source` into records. Of a workbook, read the largest sheet.

    `fitted` is the study that new subjects belong to, and `by` names the column that splits the
    data into several studies. Raise InputError if another sheet could hold the study.
    """
    check_options({**options, "by": by})
    time_list, visit_times = parse_times_option(options)
    sheets = open_tables(source, options, partial(find_table, times=time_list))
    records_by_sheet, errors = {}, []
    for name, read_sheet in sheets.items():
        try:
            table = read_sheet()
            if time_list:
                table = replace(table, times=build_time_cells(time_list, "--times"))
            if "decimal" in options and not table.decimal.is_certain:
                mark = "," if options["decimal"] == "comma" else "."
                table = replace(table, decimal=DecimalMark(mark, is_certain=True))
            sheet_options = _match_fitted_columns(table, fitted) | options if fitted else options
            records_by_sheet[name] = read_records(
                table, sheet_options, visit_times, is_forecast=fitted is not None, by=by
            )
        except InputError as error:
            if len(sheets) == 1:
                raise
            errors.append(error)
    largest_sheet = next(iter(sheets))
    remedy = f"Choose from the sheets {format_quoted_list([*sheets], 20)} with --sheet."
    if not records_by_sheet:
        raise InputError(f"In sheet {quote_text(largest_sheet)}: {errors[0]} {remedy}")
    if list(records_by_sheet) != [largest_sheet]:
        raise InputError(f"More than one sheet could hold the study. {remedy}")
    records = records_by_sheet[largest_sheet]
    if len(sheets) == 1:
        return records
    return records.with_notes(f"Read sheet {quote_text(largest_sheet)}; --sheet chooses another.")


def _select_rows(records: Records, options: ReadOptions, by: str | None = None) -> Records:
    """Return the rows to fit, each with an ID and its labels; apply --exclude, --join, --where."""
    original_table = records.table
    records = ensure_id_column(clean_rows(records, options, by))
    records = drop_excluded(records, options, original_table)
    if "join" in options:  # before --where, which may name a column that it adds
        records = join_labels(records, options)
    return apply_conditions(records, options)


def _match_fitted_columns(table: Table, fitted: Study) -> ReadOptions:
    """Return options that name the subject, time and response of `fitted`, if `table` has them."""
    names, options = fitted.names, ReadOptions()
    for key_names in (names.subject.split("/"), [names.subject]):
        if all(map(table.find_columns, key_names)):
            options["subject"] = key_names
    if table.find_columns(names.time):
        options["time"] = names.time
    families = find_families(table.columns, set(), min_size=1)
    if table.find_columns(names.response) or find_family_by_name(families, names.response):
        options["response"] = names.response
    return options
