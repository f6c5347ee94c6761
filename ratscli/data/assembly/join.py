"""--join: label columns from a second file, which is a table of subjects or a plate map."""

import os
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from ratscli.common.errors import InputError
from ratscli.common.formatting import format_option, format_quoted_list, quote_text
from ratscli.common.options import ReadOptions
from ratscli.data.column_patterns import WELL, to_distinct_list
from ratscli.data.readers.header import find_table
from ratscli.data.readers.plate_map import PLATE_MAP_DESCRIPTION, find_plate_map
from ratscli.data.readers.source import open_tables
from ratscli.data.records import Records
from ratscli.data.table import Column, Table, format_column_names


def join_labels(records: Records, options: ReadOptions) -> Records:
    """Return `records` with the columns of the --join file added, matched by subject ID.

    Wells that a plate map leaves empty are dropped. Raise InputError if any other subject is not
    in that file.
    """
    first_key = records.key_columns[0]
    if not first_key.is_named and first_key.name == "subject":  # the IDs were generated
        raise InputError("--join needs a column of IDs in the data. Name it with --subject.")
    lookup = _read_lookup_table(options["join"], options)
    id_columns = _find_id_columns(lookup, records)
    new_columns = [
        column for column in lookup.columns if column not in id_columns and column.is_named
    ]
    labels_by_id, duplicate_notes = _index_by_id(id_columns, new_columns)
    notes = [*lookup.notes, *duplicate_notes]
    if lookup.description == PLATE_MAP_DESCRIPTION:
        labels_by_id = labels_by_id[(labels_by_id != "").any(axis=1)]
        is_mapped = _build_ids(records.key_columns).isin(labels_by_id.index)
        is_well = records.key_columns[-1].match_pattern(WELL.pattern)
        records = records.drop_rows(~is_mapped & is_well, "in wells that the map leaves empty")

    ids = _build_ids(records.key_columns)
    lookup_rows = labels_by_id.index.get_indexer(ids)
    if (lookup_rows < 0).any():
        unmatched_ids = records.key_columns[-1].text.filter(lookup_rows < 0).unique().to_pylist()
        raise InputError(
            f"The file for --join has no row for {format_quoted_list(unmatched_ids)}. Add each, "
            f"or leave it out, as in {format_option('exclude', unmatched_ids[0])}."
        )
    unused_ids = labels_by_id.index[~labels_by_id.index.isin(ids)]
    unused_ids = unused_ids.difference(to_distinct_list(options.get("exclude")))
    if len(unused_ids):
        notes.append(
            f"The data have no {format_quoted_list([*unused_ids])}, which the file for --join "
            "lists."
        )
    aligned_columns = [
        replace(
            column, text=pa.array(labels_by_id[index], pa.string()).take(lookup_rows), letter=""
        )
        for index, column in enumerate(new_columns)
    ]
    return _add_label_columns(records, aligned_columns).with_notes(*notes)


def _read_lookup_table(
    source: str | os.PathLike[str] | pd.DataFrame, options: ReadOptions
) -> Table:
    """Read the largest sheet of `source`, as a plate map if it is one and else as a table."""
    group_name = next(iter(to_distinct_list(options.get("group"))), "group")
    file_options: ReadOptions = {"encoding": options["encoding"]} if "encoding" in options else {}
    try:
        sheets = open_tables(
            source, file_options, lambda grid: find_plate_map(grid, group_name) or find_table(grid)
        )
        sheet_name, read_sheet = next(iter(sheets.items()))
        table = read_sheet()
    except InputError as error:
        raise InputError(f"In the file for --join: {error}") from error
    if len(sheets) > 1:
        return table.with_notes(f"--join read its largest sheet, {quote_text(sheet_name)}.")
    return table


def _build_ids(columns: list[Column]) -> pd.Index:
    """Return, per row, the labels of `columns` joined by '/', with a well such as A01 as A1."""
    first_labels, *other_labels = (column.text.to_pandas() for column in columns)
    if columns[0].has_well_labels:
        first_labels = first_labels.str.replace(r"^([A-P])0(\d)$", r"\1\2", regex=True)
    return pd.Index(first_labels.str.cat(other_labels, sep="/") if other_labels else first_labels)


def _find_id_columns(lookup: Table, records: Records) -> list[Column]:
    """Return the columns of `lookup` named like the key of `records`; else that with most IDs."""
    key_columns = records.key_columns
    if all(lookup.find_columns(column.name) for column in key_columns):
        return [lookup.require_column(column.name, "join") for column in key_columns]
    ids = _build_ids(key_columns[-1:]).unique()
    best_column = max(lookup.columns, key=lambda column: ids.isin(_build_ids([column])).sum())
    if len(key_columns) > 1 or not ids.isin(_build_ids([best_column])).any():
        raise InputError(
            "No column of the file for --join holds the IDs in "
            f"{format_column_names(key_columns)}, such as "
            f"{quote_text(ids[0])}. {lookup.describe_columns()}"
        )
    return [best_column]


def _index_by_id(
    id_columns: list[Column], label_columns: list[Column]
) -> tuple[pd.DataFrame, list[str]]:
    """Return `label_columns`, numbered from 0, with one row per ID; and a note on repeated rows.

    Raise InputError if the rows of one ID have different labels.
    """
    frame = pd.DataFrame(
        {index: column.text.to_pandas() for index, column in enumerate(label_columns)},
        index=range(len(id_columns[0].text)),
    )
    frame = frame.set_index(_build_ids(id_columns)).drop(index="", errors="ignore")
    repeated_ids = [*frame.index[frame.index.duplicated()].unique()]
    frame = frame[~frame.reset_index().duplicated().to_numpy()]
    if conflicting_ids := [*frame.index[frame.index.duplicated()].unique()]:
        raise InputError(
            f"The file for --join has {format_quoted_list(conflicting_ids)} more than once, with "
            "other labels. Keep one row for each subject. If IDs are used again, repeat --subject "
            "for both files."
        )
    if repeated_ids:
        return frame, [f"The file for --join repeats {format_quoted_list(repeated_ids)}."]
    return frame, []


def _add_label_columns(records: Records, new_columns: list[Column]) -> Records:
    """Return `records` with `new_columns` after the other labels, skipping any that it has.

    Raise InputError if an existing column has the same name and different contents.
    """
    columns = list(records.label_columns)
    time_columns = records.table.columns[len(columns) :]
    for column in new_columns:
        if not (existing_columns := records.table.find_columns(column.name)):
            columns.append(column)
        elif not existing_columns[0].text.equals(column.text):
            raise InputError(
                f"Both files have a column {quote_text(column.name)}, and they differ. Rename one."
            )
    return replace(
        records, table=replace(records.table, columns=[*columns, *time_columns], column_listing="")
    )
