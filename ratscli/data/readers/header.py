"""Convert a Grid to a Table: separate the data rows from the header, titles and comments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ratscli.common.arrays import Bools, Ints
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_numbered
from ratscli.data.parsing.numbers import SPREADSHEET_ERROR_PATTERN, is_number
from ratscli.data.readers.delimited import is_single_column
from ratscli.data.readers.grid import Grid
from ratscli.data.readers.header_detection import HeaderRows, Rows, detect_header_rows, is_value
from ratscli.data.table import Column, Table, to_bool_array

# The header is searched for in this top left part of the grid.
_MAX_SEARCH_ROWS = 300
_MAX_SEARCH_COLUMNS = 100


def find_table(grid: Grid, times: Sequence[str] = ()) -> Table:
    """Return the data rows of `grid`, in columns that are named by its header of one or two rows.

    With `times`, the value of --times, the grid may be a matrix without a header. Raise InputError
    if there is no header or no data, or if the rows do not fit the header.
    """
    columns = grid.to_columns()
    filled_columns = [column for column in columns if not column.is_blank.all()]
    if not filled_columns:
        raise InputError("The file is empty.")
    cell_counts = np.array([~column.is_blank for column in filled_columns]).sum(
        axis=0, dtype=np.int32
    )
    is_comment = _find_comment_rows(filled_columns, cell_counts)
    content_indices = np.flatnonzero((cell_counts > 0) & ~is_comment)
    if grid.delimiter == " " and len(content_indices):  # rectangular BUGS data close with END
        last_index = content_indices[-1]
        if cell_counts[last_index] == 1 and filled_columns[0].get_label(last_index) == "END":
            content_indices = content_indices[:-1]

    top_rows = _get_rows(filled_columns[:_MAX_SEARCH_COLUMNS], content_indices[:_MAX_SEARCH_ROWS])
    header = detect_header_rows(top_rows, times)
    if header is None:
        raise InputError(
            "No row names the columns. Add a header with a name for each column, such as "
            "'id,day,weight' or 'id,D0,D7'; for a bare matrix, pass its times with --times 0,7,14."
            + _format_delimiter_hint(grid)
        )
    if header.data_start >= len(content_indices):
        hint = (
            " Rows that start with # are comments: remove it from IDs." if is_comment.any() else ""
        )
        raise InputError(
            f"The file has no rows of data below its header.{hint}{_format_delimiter_hint(grid)}"
        )
    _check_data_is_split(grid, content_indices[header.data_start :])
    table = _build_table(grid, columns, content_indices, header)
    # A row of one cell above the data may be a header that a wrong delimiter failed to split.
    # Without a header, nothing confirms the delimiter: a decimal comma may have been taken for it.
    has_unsplit_row = (cell_counts[content_indices[: header.data_start]] == 1).any()
    if grid.delimiter and (has_unsplit_row or header.main is None):
        delimiter_hint = _format_delimiter_hint(grid).strip()
        table = replace(table, column_listing=f"{table.describe_columns()} ({delimiter_hint})")

    # A comment with several cells below the header is a data row that the user commented out.
    excluded_indices = np.flatnonzero(is_comment & (cell_counts > 2))
    excluded_indices = excluded_indices[excluded_indices > content_indices[header.main or 0]]
    excluded_rows = _get_rows(filled_columns, excluded_indices)
    return table.with_exclusion(
        f"in {format_numbered('row', excluded_indices + 1)}, marked with #",
        sum(is_number(text) for row in excluded_rows for text in row),
    )


def _build_table(
    grid: Grid, columns: list[Column], content_indices: Ints, header: HeaderRows
) -> Table:
    """Return the Table of the data rows in `columns`, which are the normalized columns of `grid`.

    `content_indices` are the rows that are neither empty nor comments, and `header` indexes them.
    """
    data_indices = content_indices[header.data_start :]
    main_names = second_names = [""] * len(columns)
    if header.main is not None:
        (main_names,) = _get_rows(columns, content_indices[[header.main]])
        main_index = int(content_indices[header.main])
        if grid.delimiter and _has_row_names(grid, columns, main_index, data_indices):
            main_names = ["", *main_names[:-1]]
    if header.second is not None:
        (second_names,) = _get_rows(columns, content_indices[[header.second]])
    if grid.delimiter == " ":
        _check_no_short_rows(grid, data_indices, sum(map(bool, main_names)))

    names = [main or second for main, second in zip(main_names, second_names, strict=True)]
    upper, lower = (
        (main_names, second_names) if header.is_main_upper else (second_names, main_names)
    )
    header_cells = list(zip(upper, lower, strict=True))
    table = Table(
        _build_columns(columns, names, header_cells, data_indices),
        data_indices + 1,
        grid.decimal,
        notes=grid.notes,
    )
    if grid.delimiter and any(main_names):
        last_column = grid.columns[max(index for index, name in enumerate(main_names) if name)]
        if last_column.null_count:
            is_short = to_bool_array(last_column.is_null())[data_indices]
            table = replace(table, short_row_numbers=data_indices[is_short] + 1)
    if header.titles:
        title_numbers = content_indices[header.titles] + 1
        table = table.with_notes(
            f"Read {format_numbered('row', title_numbers)} as titles or units, not as data."
        )
    return table


def _get_rows(columns: list[Column], row_indices: Ints) -> Rows:
    """Return the cells of `columns` at `row_indices`, row by row, with whitespace collapsed."""
    cells = (column.text.take(row_indices).to_pylist() for column in columns)
    return [[" ".join(text.split()) for text in row] for row in zip(*cells, strict=True)]


def _find_comment_rows(columns: list[Column], cell_counts: Ints) -> Bools:
    """Return a mask of the rows that start with # or with a Markdown code fence.

    A leading # is no comment in a spreadsheet error, in IDs such as '#12' if most rows have one, or
    in the header. `cell_counts` is the number of non-empty cells in each row.
    """
    first_cells = columns[0].text
    is_comment = to_bool_array(pc.starts_with(first_cells, "#"))
    if is_comment.any():
        is_comment = is_comment & ~to_bool_array(
            pc.match_substring_regex(first_cells, SPREADSHEET_ERROR_PATTERN)
        )
        has_several_cells = cell_counts > 1
        starts_with_id = has_several_cells & to_bool_array(
            pc.match_substring_regex(first_cells, r"^#(\S+| \d+|\d+ .*)$")
        )
        if 2 * starts_with_id.sum() > has_several_cells.sum():
            is_comment &= ~starts_with_id
        # The last of the leading comments is the header if it is as wide as the data, and no prose.
        last_index = int(np.argmax(~is_comment & (cell_counts > 0))) - 1
        if last_index >= 0 and cell_counts[last_index] >= cell_counts[last_index + 1] > 1:
            names = [column.get_label(last_index).removeprefix("# ") for column in columns]
            is_prose = any(" " in name for name in names)
            is_too_wide = cell_counts[last_index] > cell_counts[last_index + 1 :].max()
            is_comment[last_index] &= is_prose or is_too_wide
    return is_comment | to_bool_array(pc.starts_with(first_cells, "```"))


def _has_row_names(
    grid: Grid, columns: list[Column], header_index: int, data_indices: Ints
) -> bool:
    """Return whether the first column holds unique row names without a header, as R writes them.

    Each row at `data_indices` then has one cell more than the row at `header_index`. Raise
    InputError if a row of values is longer than the header for any other reason.
    """
    header_width = sum(text[header_index].is_valid for text in grid.columns)
    is_long = np.any([~column.is_blank[data_indices] for column in columns[header_width:]], axis=0)
    if not is_long.any():
        return False
    has_one_extra_column = (
        all(column.is_blank[data_indices].all() for column in columns[header_width + 1 :])
        and to_bool_array(grid.columns[header_width].is_valid())[data_indices].all()
    )
    first_cells = columns[0].text.take(data_indices)
    if has_one_extra_column and len(first_cells.unique()) == len(data_indices):
        return True
    for row_index in data_indices[is_long][:_MAX_SEARCH_ROWS]:
        # A row with at most one value is a remark, which may have any number of cells.
        if sum(is_value(column.get_label(row_index)) for column in columns) > 1:
            raise InputError(
                f"Row {row_index + 1} has more cells than the {header_width} of the header. Name "
                f"every column, and put quotes around cells that contain {grid.delimiter!r}."
                + _format_delimiter_hint(grid)
            )
    return False


def _check_data_is_split(grid: Grid, data_indices: Ints) -> None:
    """Raise InputError if the delimiter occurs in no row at `data_indices`, only above them.

    The delimiter was then taken from a title or from the spaces in the header. Rows of one word
    each, such as a list of IDs, are accepted.
    """
    if not grid.delimiter or len(grid.columns) < 2:
        return
    first_indices = data_indices[:_MAX_SEARCH_ROWS]
    if to_bool_array(grid.columns[1].take(first_indices).is_valid()).any():
        return
    if not is_single_column(grid.columns[0].take(first_indices).to_pylist()):
        raise InputError(
            f"The rows from row {data_indices[0] + 1} on have only one cell each."
            + _format_delimiter_hint(grid)
        )


def _check_no_short_rows(grid: Grid, data_indices: Ints, name_count: int) -> None:
    """Raise InputError if a row at `data_indices` of space-delimited text lacks a cell.

    Spaces do not show which cell is missing. `name_count` is the number of names in the header.
    """
    widths = np.sum([to_bool_array(text.is_valid())[data_indices] for text in grid.columns], axis=0)
    short_indices = data_indices[(widths < max(name_count, widths.max())) & (widths > 1)]
    if len(short_indices):
        raise InputError(
            f"There are too few cells in row {short_indices[0] + 1}. Write NA for each missing "
            "value, put quotes around names with spaces, and start remarks with #."
            + _format_delimiter_hint(grid)
        )


def _format_delimiter_hint(grid: Grid) -> str:
    """Return a sentence to append to an error that a wrong delimiter can cause, or ''."""
    if not grid.delimiter:
        return ""
    return f" If the delimiter is not {grid.delimiter!r}, name it with --delimiter."


def _build_columns(
    columns: list[Column], names: list[str], header_cells: list[tuple[str, str]], data_indices: Ints
) -> list[Column]:
    """Return the rows of `columns` at `data_indices`, with their `names` and `header_cells`.

    A column without a name gets one such as 'column 3', or is dropped if it is empty.
    """
    start, stop = data_indices[0], data_indices[-1] + 1
    is_contiguous = stop - start == len(data_indices)  # a slice needs no copy
    arrow_indices = pa.array(data_indices)
    data_columns = [
        replace(
            column,
            name=names[index] or f"column {column.letter or index + 1}",
            text=column.text[start:stop] if is_contiguous else column.text.take(arrow_indices),
            is_named=bool(names[index]),
            headers=header_cells[index],
        )
        for index, column in enumerate(columns)
    ]
    return [column for column in data_columns if column.is_named or not column.is_blank.all()]


def fill_titles_right(titles: Sequence[str]) -> list[str]:
    """Return `titles` with each empty one replaced by the title to its left, as in merged cells."""
    filled_titles: list[str] = []
    for title in titles:
        filled_titles.append(filled_titles[-1] if filled_titles and not title else title)
    return filled_titles
