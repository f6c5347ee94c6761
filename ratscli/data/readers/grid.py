"""A rectangle of text cells, before its header and layout are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import pyarrow as pa

from ratscli.common.errors import InputError
from ratscli.data.limits import check_shape
from ratscli.data.table import Column, DecimalMark, normalize_cells, to_string_array


@dataclass(frozen=True)
class Grid:
    """All cells of a text file or a worksheet, including titles, comments and empty rows."""

    columns: list[pa.Array]  # string arrays, null where a line has too few cells
    decimal: DecimalMark
    delimiter: str | None = None  # None for a worksheet
    notes: tuple[str, ...] = ()
    error_message: str = ""  # deferred, so that a faulty sheet does not block the other sheets

    @property
    def row_count(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def to_columns(self) -> list[Column]:
        """Return unnamed columns of normalized cells. Raise InputError if the grid is faulty."""
        if self.error_message:
            raise InputError(self.error_message)
        return [
            Column("", normalize_cells(text), "" if self.delimiter else format_column_letter(index))
            for index, text in enumerate(self.columns)
        ]


def transpose_rows(rows: Sequence[Sequence[str]]) -> list[pa.Array]:
    """Return a string array for each column of `rows`. Short rows are padded with nulls."""
    check_shape(len(rows), max(map(len, rows), default=0))
    return [to_string_array(column) for column in zip_longest(*rows)]


def format_column_letter(index: int) -> str:
    """Return the spreadsheet name of the zero-based column `index`: 'A' for 0, 'AA' for 26."""
    prefix = format_column_letter(index // 26 - 1) if index >= 26 else ""
    return prefix + chr(ord("A") + index % 26)


def format_cell(value: object) -> str:
    """Return `value` as a spreadsheet displays it: '1' for the float 1.0."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
