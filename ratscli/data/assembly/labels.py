"""Selection of the group, cluster and covariate columns."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ratscli.common.errors import InputError
from ratscli.common.formatting import format_option, quote_text
from ratscli.common.options import ReadOptions
from ratscli.data.column_patterns import (
    is_cluster_name,
    normalize_name,
    strip_id_number,
    to_distinct_list,
)
from ratscli.data.parsing.numbers import NOT_MEASURED_WORDS, SPREADSHEET_ERROR_PATTERN, match_words
from ratscli.data.records import Records
from ratscli.data.table import (
    Column,
    Table,
    combine_column_codes,
    format_column_names,
    to_string_array,
)

MAX_CLUSTER_COLUMNS = 2  # in one model


@dataclass(frozen=True)
class LabelColumns:
    """The columns other than the key, by role. Groups and clusters have a label in every row."""

    groups: list[Column]
    clusters: list[Column]
    has_inferred_clusters: bool  # clusters were sought by column name, as no option gave any
    covariate_names: list[str]
    unused: list[Column]
    notes: list[str]


def find_label_columns(
    records: Records, options: ReadOptions, should_infer_clusters: bool
) -> LabelColumns:
    """Return the columns of `records` that `options` make groups, clusters and covariates.

    If no option gives a cluster and `should_infer_clusters` is set, unused columns with names such
    as 'cage' become clusters.
    """
    table = records.table
    groups = [
        *dict.fromkeys(
            table.require_column(name, "group") for name in to_distinct_list(options.get("group"))
        )
    ]
    if not groups and records.has_title_groups:
        groups = table.columns[1:2]
    covariate_names, reassigned_names = _split_covariate_names(options)
    cluster_names = to_distinct_list(options.get("cluster"))
    if cluster_names == ["none"] and not table.find_columns("none"):
        cluster_names, should_infer_clusters = [], False
        if reassigned_names:
            name = reassigned_names[0]
            raise InputError(
                f"{quote_text(name)} holds labels, not quantities. Pass "
                f"{format_option('cluster', name)}, or {format_option('categorical', name)} for a "
                "fixed effect of each."
            )
    clusters = [table.require_column(name, "cluster") for name in cluster_names]
    clusters += [table.require_column(name, "covariate") for name in reassigned_names]
    clusters = [*dict.fromkeys(clusters)]
    _check_clusters(records, clusters)
    for column in (*records.key_columns, *groups, *clusters):
        _check_labels(table, column, allow_blanks=column in clusters)
    notes = [
        f"{quote_text(name)} holds labels, not quantities, so it was taken as "
        f"{format_option('cluster', name)}."
        for name in reassigned_names
    ]

    covariates = [column for name in covariate_names for column in table.find_columns(name)]
    used_columns = {*groups, *clusters, *covariates}
    unused = [column for column in table.columns[records.key_count :] if column not in used_columns]
    has_inferred_clusters = should_infer_clusters and not clusters
    if has_inferred_clusters:
        outer_keys = [column for column in records.key_columns[:-1] if column not in used_columns]
        clusters = _infer_clusters([*unused, *outer_keys])
        unused = [column for column in unused if column not in clusters]
    groups = [
        _derive_groups_from_ids(column) if [column] == records.key_columns else column
        for column in groups
    ]
    filled_clusters = []
    for column in clusters:
        filled_column, fill_notes = _fill_missing_clusters(records, column, groups)
        filled_clusters.append(filled_column)
        notes += fill_notes
    return LabelColumns(
        groups, filled_clusters, has_inferred_clusters, covariate_names, unused, notes
    )


def _split_covariate_names(options: ReadOptions) -> tuple[list[str], list[str]]:
    """Return the names of the covariates, and those given as --covariate that are clusters.

    A column such as 'cage' is never a quantity, so it is a covariate only with --categorical.
    """
    categorical_names = to_distinct_list(options.get("categorical"))
    names = to_distinct_list([*to_distinct_list(options.get("covariate")), *categorical_names])
    cluster_names = [
        name
        for name in names
        if is_cluster_name(name)
        and normalize_name(name) not in map(normalize_name, categorical_names)
    ]
    return [name for name in names if name not in cluster_names], cluster_names


def _infer_clusters(columns: list[Column]) -> list[Column]:
    """Return the non-empty columns with names such as 'cage', by decreasing number of labels."""
    clusters = [
        column
        for column in columns
        if is_cluster_name(column.name) and not match_words(column.labels, NOT_MEASURED_WORDS).all()
    ]
    return sorted(clusters, key=lambda column: -len(column.labels))


def _check_clusters(records: Records, clusters: list[Column]) -> None:
    """Raise InputError if there are too many `clusters`, or if one is the subject ID."""
    if len(clusters) > MAX_CLUSTER_COLUMNS:
        raise InputError(
            f"{format_column_names(clusters)} are too many clusters: the limit is "
            f"{MAX_CLUSTER_COLUMNS} "
            "columns. Pass the one with the fewest labels as --categorical."
        )
    if records.key_count == 1 and records.key_columns[0] in clusters:
        raise InputError(
            f"Column {quote_text(records.key_columns[0].name)} cannot be both the subject and the "
            "cluster. To name what each one bears, add another --subject."
        )


def _check_labels(table: Table, column: Column, allow_blanks: bool) -> None:
    """Raise InputError if `column` holds a spreadsheet error, or a blank unless `allow_blanks`."""
    may_have_errors = pc.any(pc.starts_with(column.labels, "#")).as_py()
    if may_have_errors and (is_error := column.match_pattern(SPREADSHEET_ERROR_PATTERN)).any():
        raise table.get_cells([column]).make_error(
            is_error.argmax(), "is an error, not a label. Correct it."
        )
    if column.is_blank.any() and not allow_blanks:
        raise InputError(
            f"Column {quote_text(column.name)} is empty in {table.format_rows(column.is_blank)}. "
            "Give every row its label, or delete the row."
        )


def _derive_groups_from_ids(id_column: Column) -> Column:
    """Return a column of groups that holds each ID without its number: 'Mutant' for 'Mutant-1'."""
    stems = to_string_array([*map(strip_id_number, id_column.labels.to_pylist())])
    group_column = Column("group", stems.take(id_column.codes))
    if not 1 < len(group_column.labels) < len(id_column.labels):
        raise InputError(
            f"{format_option('group', id_column.name)} takes groups from IDs such as Plain-1 and "
            f"Mutant-1, and {quote_text(id_column.get_label(0))} and the others show none. Name "
            "another column."
        )
    return group_column


def _fill_missing_clusters(
    records: Records, column: Column, groups: list[Column]
) -> tuple[Column, list[str]]:
    """Return the cluster `column` with a label in every row, and any notes.

    A missing label is copied from another row with the same key and `groups`. A subject that has
    no label in any row becomes a cluster of one.
    """
    table = records.table
    if not match_words(column.labels, NOT_MEASURED_WORDS).any():
        return column, []
    subject_codes = table.row_numbers
    if records.is_long:
        subject_codes = combine_column_codes(records.key_columns + groups, len(table))
    labels = column.text.to_pandas().mask(match_words(column.text, NOT_MEASURED_WORDS))
    labels = labels.fillna(labels.groupby(subject_codes).transform("first"))
    notes = []
    if (is_unlabeled := labels.isna().to_numpy()).any():
        first_rows = pd.Series(table.row_numbers).groupby(subject_codes).transform("first")
        labels = labels.fillna(f"none in {table.row_noun} " + first_rows.astype(str))
        notes.append(
            f"{quote_text(column.name)} is missing in "
            f"{table.format_rows(np.flatnonzero(is_unlabeled))}, "
            "so each subject there was taken to have one of its own."
        )
    return replace(column, text=pa.array(labels.to_numpy(object), pa.string())), notes
