"""Convert each sheet of a workbook to a Grid, with its cells as the spreadsheet displays them."""

import datetime
import io
import zipfile
import zlib
from typing import Any
from xml.etree.ElementTree import ParseError

from ratscli.common.errors import InputError
from ratscli.common.formatting import format_list, format_numbered, format_quoted_list, quote_text
from ratscli.data.column_patterns import find_matching_names
from ratscli.data.parsing.numbers import AMBIGUOUS_NUMBER
from ratscli.data.readers.grid import Grid, format_cell, format_column_letter, transpose_rows
from ratscli.data.readers.number_formats import CellIndex, select_labeled_cells
from ratscli.data.readers.sheet_xml import SheetMetadata, is_ods, read_sheet_metadata
from ratscli.data.table import DecimalMark

_ZIP_SIGNATURE = b"PK\x03\x04"
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # .xls, and any encrypted workbook
_EXCEL_EPOCH = datetime.datetime(1899, 12, 31)
# zipfile raises KeyError for a missing member, and RuntimeError for an encrypted one.
_ARCHIVE_ERRORS = (
    zipfile.BadZipFile, zlib.error, ParseError, EOFError, OSError, KeyError, RuntimeError,
)  # fmt: skip


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP_SIGNATURE, _OLE_SIGNATURE))


def read_workbook(data: bytes, sheet_name: str | None) -> dict[str, Grid]:
    """Return the sheet `sheet_name` of the workbook `data`, or else each visible one, by name.

    Raise InputError if the workbook is damaged, encrypted or too large, or lacks that sheet.
    """
    import python_calamine as calamine

    try:
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(_ZIP_SIGNATURE) else None
        metadata = read_sheet_metadata(archive) if archive else {}
        # In an ODS file, the metadata already has the cells that a merged cell covers.
        use_merged_ranges = not (archive and is_ods(archive))
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        if sheet_name is None:
            names = [
                sheet.name
                for sheet in workbook.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
                and sheet.typ == calamine.SheetTypeEnum.WorkSheet
            ]
        else:
            names = [_resolve_sheet_name(sheet_name, workbook.sheet_names)]
        grids = {}
        for name in names:
            worksheet = workbook.get_sheet_by_name(name, load_merged_cells=use_merged_ranges)
            rows = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
            if use_merged_ranges:
                _clear_covered_cells(rows, worksheet.merged_cell_ranges)
            grids[name] = _build_grid(rows, metadata.get(name, SheetMetadata()))
    except calamine.PasswordError as error:
        raise InputError("The workbook has a password. Save a copy without it.") from error
    except (calamine.CalamineError, *_ARCHIVE_ERRORS) as error:
        raise InputError(
            f"The file is damaged, encrypted or not a workbook ({error}). "
            "Save it again as .xlsx or .csv."
        ) from error
    return grids


def _resolve_sheet_name(requested_name: str, names: list[str]) -> str:
    """Return the one of `names` that matches `requested_name`, or raise InputError."""
    matches = find_matching_names(requested_name, names)
    if len(matches) != 1:
        raise InputError(
            f"There is no sheet {quote_text(requested_name)}. For --sheet, choose from "
            f"{format_quoted_list(names, 30)}."
        )
    return matches[0]


def _clear_covered_cells(
    rows: list[list[Any]], merged_ranges: list[tuple[CellIndex, CellIndex]]
) -> None:
    """Empty all but the top left cell of each merged range in `rows`, as only it is displayed."""
    for (top, left), (bottom, right) in merged_ranges:
        for row_index, row in enumerate(rows[top : bottom + 1], top):
            start = left + 1 if row_index == top else left
            row[start : right + 1] = [""] * len(row[start : right + 1])


def _build_grid(rows: list[list[Any]], metadata: SheetMetadata) -> Grid:
    """Return the Grid of a sheet, given calamine's typed `rows` and the sheet's `metadata`."""
    # A text cell such as '1.234' makes the decimal mark uncertain. Numeric cells never do.
    has_ambiguous_text = any(
        type(value) is str and AMBIGUOUS_NUMBER.fullmatch(value) for row in rows for value in row
    )
    texts = _format_cells(rows, metadata, use_padding=has_ambiguous_text)
    error_message = ""
    if metadata.uncalculated_cells:
        row_index, column_index = metadata.uncalculated_cells[0]
        error_message = (
            f"The formula in cell {format_column_letter(column_index)}{row_index + 1} was never "
            "calculated. Open the workbook in a spreadsheet program, recalculate it and save it."
        )
    return Grid(
        transpose_rows(texts),
        DecimalMark(".", is_certain=not has_ambiguous_text),
        notes=_describe_hidden_cells(texts, metadata),
        error_message=error_message,
    )


def _format_cells(
    rows: list[list[Any]], metadata: SheetMetadata, use_padding: bool
) -> list[list[str]]:
    """Return the displayed text of each cell in `rows`, with numbers at full precision.

    With `use_padding`, the number 1.234 is written '1.2340', which cannot be read as 1234.
    """

    def is_numeric(row: int, column: int) -> bool:
        return row < len(rows) and column < len(rows[row]) and type(rows[row][column]) is float

    texts = [[_format_value(value, use_padding) for value in row] for row in rows]
    for row, column in metadata.percent_cells:
        if is_numeric(row, column):
            texts[row][column] = f"{100 * rows[row][column]:.15g}%"
    cell_affixes = {
        index: affixes for index, affixes in metadata.affixes.items() if is_numeric(*index)
    }
    for row, column in select_labeled_cells(cell_affixes):
        texts[row][column] = cell_affixes[row, column].format_number(texts[row][column])
    for (row, column), text in metadata.text_overrides.items():
        if row < len(texts) and column < len(texts[row]):
            texts[row][column] = text
    return texts


def _format_value(value: Any, use_padding: bool) -> str:
    """Return a cell's `value` as text. With `use_padding`, the number 1.234 becomes '1.2340'."""
    if type(value) is float:
        text = format_cell(value)
        return f"{text}0" if use_padding and AMBIGUOUS_NUMBER.fullmatch(text) else text
    # A clock time of 24 hours or more arrives as a date in 1900.
    if isinstance(value, datetime.date) and value.year == 1900:
        value = datetime.datetime.fromisoformat(value.isoformat()) - _EXCEL_EPOCH
    if isinstance(value, datetime.timedelta):
        return _format_duration(value)
    return str(getattr(value, "value", value))  # an error's `value` is its text, such as '#N/A'


def _format_duration(duration: datetime.timedelta) -> str:
    """Return `duration` as H:MM:SS, with milliseconds unless they are zero."""
    minutes, seconds = divmod(round(abs(duration).total_seconds(), 3), 60)
    sign = "-" if duration.days < 0 else ""
    return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")


def _describe_hidden_cells(texts: list[list[str]], metadata: SheetMetadata) -> tuple[str, ...]:
    """Return a note on the hidden rows, and one on the hidden columns, if they have `texts`."""
    notes = []
    row_numbers = [
        number
        for number in metadata.hidden_row_numbers
        if number <= len(texts) and any(texts[number - 1])
    ]
    if row_numbers:
        notes.append(
            f"The hidden {format_numbered('row', row_numbers)} counted too. "
            "--exclude leaves subjects out."
        )
    letters = [
        format_column_letter(index)
        for index in range(len(texts[0]) if texts else 0)
        if any(index in hidden_range for hidden_range in metadata.hidden_column_ranges)
        and any(row[index] for row in texts)
    ]
    if letters:
        noun = "columns" if len(letters) > 1 else "column"
        notes.append(
            f"The hidden {noun} {format_list(letters)} counted too. "
            "--exclude leaves subjects out, and --from or --to leaves visits out."
        )
    return tuple(notes)
