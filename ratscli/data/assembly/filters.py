"""Row filters: --exclude, --where, and checks for columns that require a --where."""

import re
from functools import reduce

import numpy as np

from ratscli.common.arrays import Bools
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_option, format_quoted_list, quote_text
from ratscli.common.options import ReadOptions
from ratscli.data.column_patterns import (
    find_matching_names,
    normalize_name,
    split_words,
    to_distinct_list,
)
from ratscli.data.parsing.numbers import MISSING_NUMBER_WORDS, match_words
from ratscli.data.records import Records
from ratscli.data.table import Column, Table, combine_codes, combine_column_codes

_INCLUSION_FLAG_NAME = re.compile(r"(?i)(use|used|include|included|keep|valid)\??")
_EXCLUSION_FLAG_NAME = re.compile(
    r"(?i)(exclude|excluded|omit|omitted|ignore|drop|unused|outlier)\??"
)
_FALSE_VALUES = ("", "0", "0.0", "n", "no", "f", "false", "-", ".", "na")
_MAX_FLAG_LABELS = 12  # distinct labels in a column that is treated as a flag
# In NONMEM data, a row is an observation only if these are 0. MDV=0 implies EVID=0.
_NONMEM_FLAG_NAMES = ("mdv", "evid")


def parse_conditions(options: ReadOptions) -> dict[str, list[str]]:
    """Return the values that --where allows, keyed by column name."""
    allowed_values: dict[str, list[str]] = {}
    for condition in to_distinct_list(options.get("where")):
        name, separator, value = condition.partition("=")
        if not (separator and name.strip()):
            raise InputError(
                f"--where takes COL=VALUE, such as sex=F, not {quote_text(condition)}."
            )
        allowed_values.setdefault(name.strip(), []).append(value.strip())
    return allowed_values


def drop_excluded(records: Records, options: ReadOptions, original_table: Table) -> Records:
    """Return `records` without the subjects that --exclude names.

    An ID that several subjects share must be qualified by a group or cluster, as in chow/1. Raise
    InputError for an unknown ID, except one of `original_table` whose rows have already been
    dropped, such as 'Mean'.
    """
    table, id_column = records.table, records.key_columns[-1]
    option_names = [
        *to_distinct_list(options.get("group")),
        *to_distinct_list(options.get("cluster")),
    ]
    qualifier_columns = [
        *records.key_columns[:-1],
        *(column for name in option_names for column in table.find_columns(name)),
        *(column for column in table.columns if column.is_group_or_cluster),
    ]
    is_excluded = np.zeros(len(table), dtype=bool)
    for label in to_distinct_list(options.get("exclude")):
        row_mask = id_column.match_labels([label])
        if row_mask.any():
            _check_unique_id(records, qualifier_columns, row_mask, label)
        elif "/" in label:
            *qualifiers, subject_id = label.split("/")
            qualifier_masks = (
                np.any([column.match_labels([qualifier]) for column in qualifier_columns], axis=0)
                for qualifier in qualifiers
            )
            row_mask = reduce(np.logical_and, qualifier_masks, id_column.match_labels([subject_id]))
        if not row_mask.any() and (
            _contains_label(table, label) or not _contains_label(original_table, label)
        ):
            raise InputError(f"There is no subject {quote_text(label)} for --exclude.")
        is_excluded |= row_mask
    return records.drop_rows(is_excluded, "by --exclude")


def apply_conditions(records: Records, options: ReadOptions) -> Records:
    """Return the rows of `records` that satisfy --where.

    Raise InputError if a value matches no row, or if a column that --where does not name mixes
    units or flags rows as unused.
    """
    filtered_names = set()
    for name, values in parse_conditions(options).items():
        column = records.table.require_column(name, "where")
        labels, allowed_labels = column.labels.to_pylist(), []
        for value in values:
            if not (matching_labels := find_matching_names(value, labels)):
                raise InputError(
                    f"No row has {quote_text(value)} in {quote_text(column.name)}, for --where. "
                    f"It holds {format_quoted_list(labels, 12)}."
                )
            allowed_labels += matching_labels
        records = records.drop_rows(
            ~column.match_labels(allowed_labels), f"by --where {column.name}"
        )
        filtered_names.add(column.name)
    columns_mdv_first = sorted(
        records.table.columns[records.key_count :],
        key=lambda column: normalize_name(column.name) != "mdv",
    )
    for column in columns_mdv_first:
        if column.name in filtered_names:
            continue
        if split_words(column.name)[-1:] in (["unit"], ["units"], ["uom"]):
            _check_single_unit(column)
        else:
            _check_no_flagged_rows(records, column)
    return records


def _contains_label(table: Table, label: str) -> bool:
    return any(column.match_labels([label]).any() for column in table.columns)


def _check_unique_id(
    records: Records, qualifier_columns: list[Column], row_mask: Bools, label: str
) -> None:
    """Raise InputError if the ID `label`, whose rows are `row_mask`, names several subjects.

    It does if it occurs at one visit with different labels in `qualifier_columns`.
    """
    qualifier_codes = combine_column_codes(qualifier_columns, len(row_mask))[row_mask]
    visit_codes = records.get_visit_codes()[row_mask]
    if len(np.unique(combine_codes(qualifier_codes, visit_codes))) > len(np.unique(visit_codes)):
        first_row = int(row_mask.argmax())
        qualifiers = dict.fromkeys(
            column.get_label(first_row)
            for column in qualifier_columns
            if len(np.unique(column.codes[row_mask])) > 1
        )
        raise InputError(
            f"Several subjects have the ID {quote_text(label)}. Name one in full, as in "
            f"{format_option('exclude', '/'.join([*qualifiers, label]))}."
        )


def _check_single_unit(column: Column) -> None:
    """Raise InputError if `column` holds several units of measurement, such as 'kg' and 'lb'."""
    units = [*{normalize_name(text): text for text in column.labels.to_pylist() if text}.values()]
    if len(units) > 1 and all(re.fullmatch(r"\D{1,12}[23]?", unit) for unit in units):
        example = format_option("where", f"{column.name}={units[0]}")
        raise InputError(
            f"Column {quote_text(column.name)} mixes {format_quoted_list(units)}. Convert them to "
            f"one unit, or fit one part, as in {example}."
        )


def _check_no_flagged_rows(records: Records, column: Column) -> None:
    """Raise InputError if `column` is a flag, such as 'Use', that marks some rows as unused."""
    name = column.name
    is_inclusion_flag = bool(_INCLUSION_FLAG_NAME.fullmatch(name))
    is_exclusion_flag = _EXCLUSION_FLAG_NAME.fullmatch(name) or _is_nonmem_flag(records, column)
    if not (is_inclusion_flag or is_exclusion_flag) or len(column.labels) > _MAX_FLAG_LABELS:
        return
    labels = column.labels.to_pylist()
    included_labels = [
        label for label in labels if (label.lower() not in _FALSE_VALUES) == is_inclusion_flag
    ]
    if 0 < len(included_labels) < len(labels):
        flagged_rows = records.table.format_rows(~column.match_labels(included_labels))
        filter_option = format_option("where", *(f"{name}={label}" for label in included_labels))
        all_rows_option = format_option("where", *(f"{name}={label}" for label in labels))
        raise InputError(
            f"Column {quote_text(name)} marks {flagged_rows} as unused. "
            f"Pass {filter_option} to leave that out, or {all_rows_option} to fit every row."
        )


def _is_nonmem_flag(records: Records, column: Column) -> bool:
    """Return whether `column` is a NONMEM flag that is set on a row with a response value."""
    if normalize_name(column.name) not in _NONMEM_FLAG_NAMES:
        return False
    return bool(
        (
            ~match_words(column.text, _FALSE_VALUES)
            & ~records.find_marked_rows(MISSING_NUMBER_WORDS)
        ).any()
    )
