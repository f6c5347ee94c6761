"""Removal of rows that are not data, and filling of labels that were entered only once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ratscli.common.arrays import Bools, Ints
from ratscli.common.errors import InputError
from ratscli.common.formatting import quote_text
from ratscli.common.options import ReadOptions
from ratscli.data.assembly.filters import parse_conditions
from ratscli.data.assembly.origin import ORIGIN_KEYWORDS
from ratscli.data.column_patterns import get_label_pattern, to_distinct_list
from ratscli.data.parsing.numbers import MISSING_NUMBER_WORDS, match_words, parse_numbers_leniently
from ratscli.data.records import Records
from ratscli.data.table import Column, combine_column_codes, to_string_array
from ratscli.data.validation.summary_rows import drop_summary_rows

_DITTO_MARKS = ['"', "''", "〃"]


def clean_rows(records: Records, options: ReadOptions, by: str | None) -> Records:
    """Return `records` without summary and remark rows, and with IDs and labels filled down.

    `by` names the column that splits the records into several studies, if any.
    """
    original_row_numbers, key_indices = records.table.row_numbers, range(records.key_count)
    block_label_indices, subject_label_indices = _find_label_indices(records, options, by)
    if records.is_long:
        records = _fill_down(records, key_indices, _find_id_blanks)
    records = drop_summary_rows(records, to_distinct_list(options.get("exclude")))
    is_remark = _find_remarks(records)
    if not records.is_long:
        _check_no_second_table(records, is_remark, original_row_numbers)
    # This precedes dropping the remarks, because a group's name may have a row to itself.
    records = _fill_down(records, block_label_indices, partial(_find_block_blanks, is_remark))
    records = _check_short_rows(records.drop_rows(is_remark, "in remarks"))
    if not records.is_long:
        return _fill_down(records, key_indices[:-1], _find_id_blanks)
    return _fill_down(records, subject_label_indices, partial(_find_subject_blanks, records))


def ensure_id_column(records: Records) -> Records:
    """Return `records`, with generated IDs if they have no key.

    Each row is then a numbered subject or, in the long layout, all rows are one subject, 'new'.
    """
    if records.key_columns:
        return records
    table = records.table
    ids = ["new" if records.is_long else str(row + 1) for row in range(len(table))]
    id_column = Column("subject", to_string_array(ids), is_named=False)
    return replace(records, table=replace(table, columns=[id_column, *table.columns]), key_count=1)


def _find_label_indices(
    records: Records, options: ReadOptions, by: str | None
) -> tuple[list[int], list[int]]:
    """Return the indices of columns that may be filled once per block, and once per subject.

    A block is a run of subjects that share a label. The second list includes the first.
    """
    table = records.table

    def find_indices(names: list[str]) -> list[int]:
        indices = {
            table.columns.index(column) for name in names for column in table.find_columns(name)
        }
        return sorted(index for index in indices if index >= records.key_count)

    block_names = [
        *to_distinct_list(options.get("group")),
        *to_distinct_list(options.get("cluster")),
        *to_distinct_list(by),
        *(column.name for column in table.columns if column.is_group_or_cluster),
    ]
    subject_names = [
        *to_distinct_list(options.get("covariate")),
        *to_distinct_list(options.get("categorical")),
        *parse_conditions(options),
        *(name for name in to_distinct_list(options.get("origin")) if name not in ORIGIN_KEYWORDS),
    ]
    return find_indices(block_names), find_indices(block_names + subject_names)


def _find_remarks(records: Records) -> Bools:
    """Return, per row, whether it is a footnote or a section title.

    A row without measurements is still a subject if its ID has the pattern of the others.
    """
    table, text = records.table, records.response.text
    all_rows = np.ones(len(table), dtype=bool)
    has_no_id = records.key_columns[-1].is_blank if records.key_columns else all_rows
    has_no_time = table.columns[-1].is_blank if records.is_long else all_rows
    if not (has_no_id | has_no_time).any():
        return ~all_rows

    is_filled = records.reshape_by_row(~match_words(text, MISSING_NUMBER_WORDS))
    has_no_data = np.asarray(~is_filled.any(0))
    has_no_labels = np.all([has_no_id, *(column.is_blank for column in table.columns)], axis=0)
    # A row with a single filled cell may be a footnote in a column of measurements.
    for row in np.flatnonzero((is_filled.sum(0) == 1) & has_no_labels):
        cell_text = text[row + len(table) * is_filled[:, row].argmax()].as_py()
        has_no_data[row] = not cell_text[0].isdigit()
    if records.is_long:
        visit_codes = records.get_visit_codes()
        is_at_visit = np.isin(visit_codes, visit_codes[~has_no_data & ~has_no_time])
        return has_no_data & (has_no_id | has_no_time) & ~is_at_visit

    is_remark = has_no_data.copy()
    if records.key_columns and has_no_data.any():
        id_column = records.key_columns[-1]
        measured_ids = id_column.text.filter(~has_no_data).unique().to_pylist()
        id_patterns = set(map(get_label_pattern, measured_ids)) - {""}
        is_blank = records.find_marked_rows([""])
        for row in np.flatnonzero(has_no_data & ~has_no_id):
            is_remark[row] = (
                is_blank[row] and get_label_pattern(id_column.get_label(row)) not in id_patterns
            )
    return is_remark


def _check_no_second_table(records: Records, is_remark: Bools, original_row_numbers: Ints) -> None:
    """Raise InputError if a title follows an empty row, although the first block has no title.

    `original_row_numbers` are those of the file's non-empty rows, before any was dropped.
    """
    row_numbers = records.table.row_numbers
    is_after_empty_row = ~np.isin(row_numbers[:-1] - 1, original_row_numbers)
    is_title = is_remark[:-1] & ~is_remark[1:] & is_after_empty_row
    if is_title.any() and not is_remark[0]:
        raise InputError(
            f"Row {row_numbers[is_title.argmax()]} looks like the title of a second table. Move "
            "that table to another file or, if it holds more subjects of this study, delete the "
            "title."
        )


def _check_short_rows(records: Records) -> Records:
    """Return `records`, with a note if a minority of lines have fewer cells than the header.

    Such a line is usually a dropout entered by hand. Raise InputError if its cells seem to have
    shifted left instead.
    """
    table = records.table
    if table.short_row_numbers is None:
        return records
    is_last_cell_blank = records.reshape_by_row(match_words(records.response.text, [""]))[-1]
    is_short = np.isin(table.row_numbers, table.short_row_numbers) & is_last_cell_blank
    if is_short.all() or not is_short.any():
        return records
    for index in range(records.key_count, len(records.label_columns)):
        if (is_shifted := _find_shifted_cells(records, index, is_short)).any():
            column, row = table.columns[index], is_shifted.argmax()
            raise InputError(
                f"Row {table.row_numbers[row]} has too few cells, and "
                f"{quote_text(column.get_label(row))} "
                f"does not fit column {quote_text(column.name)}, so its cells seem to have "
                "shifted. Give the row a cell for every column, with NA for each missing value."
            )
    if is_short.mean() > 0.5:
        return records
    return records.with_notes(
        f"There are fewer cells than headers in {table.format_rows(is_short)}. "
        "The last were read as missing; if others are, write NA in their place."
    )


def _find_shifted_cells(records: Records, column_index: int, is_short: Bools) -> Bools:
    """Return, per row, whether its label in column `column_index` belongs one column further on.

    Only rows in `is_short` qualify, and only with a label that no complete row has. After the
    last label column comes the response, so there the label must be the size of a measurement.
    """
    column = records.label_columns[column_index]
    has_unknown_label = (
        is_short & ~column.is_blank & ~np.isin(column.codes, column.codes[~is_short])
    )
    if column_index + 1 < len(records.label_columns):
        next_labels = records.label_columns[column_index + 1].text.filter(~is_short)
        return has_unknown_label & column.match_labels(next_labels.unique().to_pylist())
    responses = records.reshape_by_row(parse_numbers_leniently(records.response))[0, ~is_short]
    if not np.isfinite(responses).any():
        return np.zeros_like(is_short)
    values = parse_numbers_leniently(records.table.get_cells([column]))
    is_like_response = (values > np.nanmin(responses) / 2) & (values < 2 * np.nanmax(responses))
    is_like_label = values <= 3 * np.nanmax(np.append(values[~is_short], -np.inf))
    return has_unknown_label & is_like_response & ~is_like_label


def _fill_down(
    records: Records,
    column_indices: Sequence[int],
    find_cells_to_fill: Callable[[Column], Bools | None],
) -> Records:
    """Return `records` with cells of the columns `column_indices` copied from the cell above.

    `find_cells_to_fill` returns a mask of those cells for a column, or None to leave it as it is.
    """
    table = records.table
    for column in (records.table.columns[index] for index in column_indices):
        if not _find_blanks(column).any():
            continue
        row_mask = find_cells_to_fill(column)
        if row_mask is not None and row_mask.any():
            source_rows = np.maximum.accumulate(np.where(row_mask, 0, np.arange(len(row_mask))))
            table = table.with_text(column, column.text.take(source_rows)).with_notes(
                f"Empty cells in {quote_text(column.name)} were read as the same as the cell above."
            )
    return replace(records, table=table)


def _find_blanks(column: Column) -> Bools:
    """Return, per row, whether the cell is empty or a ditto mark."""
    return column.match_labels(["", *_DITTO_MARKS])


def _find_block_blanks(is_remark: Bools, column: Column) -> Bools | None:
    """Return the blanks of `column` if each label heads a block, as merged cells do; else None.

    Ignoring the rows in `is_remark`, no label may repeat, and a third of the cells must be blank.
    """
    is_blank = _find_blanks(column)
    label_codes = column.codes[~is_blank & ~is_remark]
    has_many_blanks = 3 * (is_blank & ~is_remark).sum() >= (~is_remark).sum()
    return is_blank if has_many_blanks and len(np.unique(label_codes)) == len(label_codes) else None


def _find_subject_blanks(records: Records, column: Column) -> Bools | None:
    """Return the rows after each subject's first, if `column` is blank in all; else None."""
    subject_codes = combine_column_codes(records.key_columns, len(records.table))
    is_later_row = np.diff(subject_codes, prepend=-1) == 0
    return is_later_row if _find_blanks(column)[is_later_row].all() else None


def _find_id_blanks(column: Column) -> Bools | None:
    """Return the blanks of an ID `column` if each ID is entered once per run of rows; else None.

    No ID may equal the one above it, and a third of the cells must be blank.
    """
    is_blank = _find_blanks(column)
    is_repeated = ~is_blank[1:] & (np.diff(column.codes) == 0)
    return is_blank if 3 * is_blank.sum() >= len(is_blank) and not is_repeated.any() else None
