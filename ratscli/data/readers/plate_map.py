"""Convert a map of a microplate to a Table with a row for each well."""

from itertools import takewhile

import numpy as np
import pandas as pd

from ratscli.data.readers.grid import Grid
from ratscli.data.table import Column, Table, to_string_array

PLATE_MAP_DESCRIPTION = "a plate map"  # the description of a Table that was read from one
_ROW_LETTERS = "ABCDEFGHIJKLMNOP"
_COLUMN_NUMBERS = ",".join(map(str, range(26)))
# Maps are searched for in this top left part of the grid.
_MAX_SEARCH_ROWS = 500
_MAX_SEARCH_COLUMNS = 50
_MAX_CORNER_COLUMNS = 3  # the row letters are in one of this many first columns


def find_plate_map(grid: Grid, default_name: str) -> Table | None:
    """Return the plate maps in `grid` as a Table with a row for each well, or None without any.

    A map is a block with rows A, B, ... and columns 1, 2, ... Each map becomes a column that is
    named by its top left cell, or by `default_name` if that cell is empty.
    """
    searched_columns = grid.to_columns()[:_MAX_SEARCH_COLUMNS]
    cells = np.array([column.text[:_MAX_SEARCH_ROWS].to_pylist() for column in searched_columns]).T
    plate_maps: dict[str, dict[str, str]] = {}
    corners = np.ndindex(max(len(cells) - 2, 0), min(_MAX_CORNER_COLUMNS, cells.shape[1]))
    for top, left in corners:
        if well_labels := _read_well_labels(cells[top:, left:]):
            numbered_name = f"{default_name} {len(plate_maps) + 1}" if plate_maps else default_name
            plate_maps.setdefault(str(cells[top, left]) or numbered_name, {}).update(well_labels)
    if not plate_maps:
        return None
    frame = pd.DataFrame(plate_maps).fillna("").rename_axis("well").reset_index()
    columns = [
        Column(str(name), to_string_array(labels.tolist())) for name, labels in frame.items()
    ]
    return Table(
        columns,
        np.arange(len(frame)) + 1,
        grid.decimal,
        description=PLATE_MAP_DESCRIPTION,
        row_noun="well",
    )


def _read_well_labels(cells: np.ndarray) -> dict[str, str]:
    """Return each well's label, as in {'A1': 'drug'}, if a plate map starts at `cells[0, 0]`.

    The result is empty unless the first row of the string matrix `cells` has consecutive numbers
    and its first column has consecutive letters.
    """
    column_indices = 1 + np.flatnonzero(cells[0, 1:] != "")
    numbers = [text.lstrip("0") for text in cells[0, column_indices]]
    letters = list(takewhile(lambda text: len(text) == 1, cells[1:, 0]))
    has_column_numbers = len(numbers) > 1 and f",{','.join(numbers)}," in _COLUMN_NUMBERS
    has_row_letters = len(letters) > 1 and "".join(letters) in _ROW_LETTERS
    is_inside_map = cells[0, 0] in list(_ROW_LETTERS)
    if is_inside_map or not (has_column_numbers and has_row_letters):
        return {}
    return {
        letter + number: label
        for letter, row in zip(letters, cells[1:, column_indices], strict=False)
        for number, label in zip(numbers, row, strict=True)
    }
