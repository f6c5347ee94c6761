"""Read from a zipped workbook what calamine does not report: formats, formulas and hidden cells.

The size of each sheet is checked here first, because calamine allocates up to the furthest cell.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

from ratscli.data.limits import check_limit
from ratscli.data.parsing.numbers import SPREADSHEET_ERROR_PATTERN
from ratscli.data.readers.number_formats import (
    Affixes,
    CellIndex,
    parse_displayed_text,
    parse_format_code,
)

_XLSX_WORKBOOK = "xl/workbook.xml"
_XLSX_STYLES = "xl/styles.xml"
# Groups: column letters, row number, the remaining attributes.
_XLSX_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"([^>]*)(?<!/)>')
# Groups: column letters, row number, the remaining attributes, the cached result.
_XLSX_FORMULA_CELL = re.compile(
    rb' r="([A-Z]+)(\d+)"([^>]*)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^<]*<[^>]*>)'
    rb"\s*(?:<(?:\w+:)?v>([^<]*))?"
)
_XLSX_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row(?=[^>]* hidden="(?:1|true)")[^>]* r="(\d+)"')
_XLSX_HIDDEN_COLUMNS = re.compile(
    rb'<(?:\w+:)?col(?=[^>]* (?:hidden="(?:1|true)"|width="0"))'
    rb'(?=[^>]* min="(\d{1,9})")(?=[^>]* max="(\d{1,9})")'
)
_XLSX_STYLE_INDEX = re.compile(rb' s="(\d{1,9})"')
_XLSX_BUILT_IN_PERCENT_FORMAT_IDS = {"9", "10"}
# Groups: the record's type and its length in bytes, each a variable-length integer.
_XLSB_RECORD_HEADER = re.compile(rb"([\x80-\xff]?[\x00-\x7f])([\x80-\xff]{0,3}[\x00-\x7f])")
_XLSB_ROW_TYPE = 0
_XLSB_CELL_TYPES = range(2, 12)
_ODS_ERROR = re.compile(rf"{SPREADSHEET_ERROR_PATTERN}|Err:\d+")
_ODS_HIDDEN_VISIBILITIES = ("collapse", "filter")


@dataclass
class SheetMetadata:
    """The properties of a worksheet's cells that affect how their values are read."""

    percent_cells: list[CellIndex] = field(default_factory=list)
    uncalculated_cells: list[CellIndex] = field(default_factory=list)  # formulas without a result
    hidden_row_numbers: list[int] = field(default_factory=list)  # one-based
    hidden_column_ranges: list[range] = field(default_factory=list)  # zero-based
    affixes: dict[CellIndex, Affixes] = field(default_factory=dict)
    # ODS only: the displayed text of errors, and "" for cells covered by a merged cell.
    text_overrides: dict[CellIndex, str] = field(default_factory=dict)


class _OdsCell(NamedTuple):
    column_indices: range  # ODS stores equal adjacent cells once
    value_type: str
    element: ElementTree.Element


def read_sheet_metadata(archive: ZipFile) -> dict[str, SheetMetadata]:
    """Return the metadata of each sheet of the XLSX or ODS `archive` by name, or none for XLSB.

    Raise InputError if the archive or one of its sheets exceeds the size limits.
    """
    unpacked_bytes = sum(member.file_size for member in archive.infolist())
    check_limit(unpacked_bytes, "bytes once unpacked", "The workbook", "Save the sheet as .csv.")
    for name in archive.namelist():
        if re.search(r"worksheets/[^/]+\.bin$", name):
            _check_xlsb_size(archive.read(name))
        elif re.search(r"worksheets/[^/]+\.xml$", name):
            _check_xlsx_size(archive.read(name))
    if _XLSX_WORKBOOK in archive.namelist():
        return dict(_read_xlsx_metadata(archive))
    return dict(_read_ods_metadata(archive)) if is_ods(archive) else {}


def is_ods(archive: ZipFile) -> bool:
    return "content.xml" in archive.namelist()


def _check_sheet_size(row_count: int, column_count: int) -> None:
    remedy = "Delete stray cells far from the table, or save the sheet as .csv."
    check_limit(row_count * column_count, "cells in a sheet", "The workbook", remedy)


def _parse_column_number(letters: bytes) -> int:
    """Return the one-based number of the column `letters`: 1 for b'A', 27 for b'AA'."""
    return sum(
        (letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))
    )


def _parse_cell_index(letters: bytes, row_number: bytes) -> CellIndex:
    """Return the zero-based row and column of a reference: (2, 1) for b'B' and b'3'."""
    return int(row_number) - 1, _parse_column_number(letters) - 1


def _get_attributes(element: ElementTree.Element) -> dict[str, str]:
    """Return the attributes of `element` by name, without XML namespaces."""
    return {name.split("}")[-1]: value for name, value in element.items()}


def _check_xlsx_size(xml: bytes) -> None:
    """Raise InputError if the non-empty cells of the worksheet `xml` span too large an area."""
    column_letters, last_row_number = set(), b"0"
    for cell in _XLSX_FILLED_CELL.finditer(xml):
        column_letters.add(cell[1])
        last_row_number = cell[2]
    column_count = max(map(_parse_column_number, column_letters), default=0)
    _check_sheet_size(int(last_row_number), column_count)


def _decode_varint(data: bytes) -> int:
    """Return the little-endian integer that `data` stores in the low 7 bits of each byte."""
    return sum((byte & 127) << 7 * index for index, byte in enumerate(data))


def _check_xlsb_size(records: bytes) -> None:
    """Raise InputError if the cells in a binary worksheet's `records` span too large an area."""
    offset = row_number = row_count = column_count = 0
    while header := _XLSB_RECORD_HEADER.match(records, offset):
        record_type, record_length = map(_decode_varint, header.groups())
        # A row record starts with its row index, and a cell record with its column index.
        number = int.from_bytes(records[header.end() : header.end() + 4], "little") + 1
        if record_type == _XLSB_ROW_TYPE:
            row_number = number
        elif record_type in _XLSB_CELL_TYPES:
            row_count, column_count = max(row_count, row_number), max(column_count, number)
        offset = header.end() + record_length
    _check_sheet_size(row_count, column_count)


def _read_elements(archive: ZipFile, member_name: str, xpath: str) -> list[dict[str, str]]:
    """Return the attributes of each element at `xpath` in the XML `member_name`, if it exists."""
    if member_name not in archive.namelist():
        return []
    root = ElementTree.fromstring(archive.read(member_name))
    return [_get_attributes(element) for element in root.iterfind(xpath)]


def _read_xlsx_styles(archive: ZipFile) -> tuple[set[int], dict[int, Affixes]]:
    """Return the indices of the percent styles in `archive`, and the affixes by style index."""
    format_codes = {
        number_format["numFmtId"]: number_format["formatCode"]
        for number_format in _read_elements(archive, _XLSX_STYLES, "{*}numFmts/*")
    }
    percent_format_ids = _XLSX_BUILT_IN_PERCENT_FORMAT_IDS | {
        format_id
        for format_id, code in format_codes.items()
        if "%" in re.sub(r'"[^"]*"|[\\_*].', "", code)  # a literal % does not scale the number
    }
    percent_styles, style_affixes = set(), {}
    for index, style in enumerate(_read_elements(archive, _XLSX_STYLES, "{*}cellXfs/*")):
        format_id = style.get("numFmtId", "")
        if format_id in percent_format_ids:
            percent_styles.add(index)
        if affixes := parse_format_code(format_codes.get(format_id, "")):
            style_affixes[index] = affixes
    return percent_styles, style_affixes


def _read_xlsx_metadata(archive: ZipFile) -> Iterator[tuple[str, SheetMetadata]]:
    """Yield the name and the metadata of each sheet in the XLSX `archive`."""
    percent_styles, style_affixes = _read_xlsx_styles(archive)
    needs_recalculation = any(
        settings.get("fullCalcOnLoad") in ("1", "true")
        for settings in _read_elements(archive, _XLSX_WORKBOOK, "{*}calcPr")
    )
    sheet_paths = {
        relationship["Id"]: relationship["Target"]
        for relationship in _read_elements(archive, "xl/_rels/workbook.xml.rels", "*")
    }
    for sheet in _read_elements(archive, _XLSX_WORKBOOK, "{*}sheets/*"):
        absolute_path = "/xl" / PurePosixPath(sheet_paths[sheet["id"]])
        xml = archive.read(str(absolute_path)[1:])
        column_spans = _XLSX_HIDDEN_COLUMNS.findall(xml, 0, xml.find(b"sheetData"))
        metadata = SheetMetadata(
            uncalculated_cells=_find_uncalculated_cells(xml, needs_recalculation),
            hidden_row_numbers=[int(number) for number in _XLSX_HIDDEN_ROW.findall(xml)],
            hidden_column_ranges=[range(int(first) - 1, int(last)) for first, last in column_spans],
        )
        if percent_styles or style_affixes:
            for cell in _XLSX_FILLED_CELL.finditer(xml):
                style = int(match[1]) if (match := _XLSX_STYLE_INDEX.search(cell[3])) else 0
                if style in percent_styles:
                    metadata.percent_cells.append(_parse_cell_index(cell[1], cell[2]))
                elif style in style_affixes:
                    metadata.affixes[_parse_cell_index(cell[1], cell[2])] = style_affixes[style]
        yield sheet["name"], metadata


def _find_uncalculated_cells(xml: bytes, needs_recalculation: bool) -> list[CellIndex]:
    """Return the cells of the worksheet `xml` whose formula has no cached result.

    A program that cannot calculate stores 0 as each result, and marks the workbook for
    recalculation. So with `needs_recalculation`, a result of 0 counts as none.
    """
    if not re.search(rb"[<:]f[ >]", xml):  # much faster than the full pattern
        return []
    return [
        _parse_cell_index(letters, row_number)
        for letters, row_number, attributes, result in _XLSX_FORMULA_CELL.findall(xml)
        if (needs_recalculation and result == b"0") or not (result or b't="str"' in attributes)
    ]


def _read_ods_metadata(archive: ZipFile) -> Iterator[tuple[str, SheetMetadata]]:
    """Yield the name and the metadata of each sheet in the ODS `archive`.

    Raise InputError if a sheet's non-empty cells span too large an area.
    """
    metadata = SheetMetadata()
    row_index = column_index = filled_width = declared_width = 0
    row_cells: list[_OdsCell] = []  # the non-empty cells of the current row
    # An element is reported at its end tag: first the cells, then their row, then its sheet.
    for _, element in ElementTree.iterparse(archive.open("content.xml")):
        tag, attributes = element.tag.split("}")[-1], _get_attributes(element)
        is_hidden = attributes.get("visibility") in _ODS_HIDDEN_VISIBILITIES
        if tag in ("table-cell", "covered-table-cell"):
            repeat_count = int(attributes.get("number-columns-repeated", 1))
            column_indices = range(column_index, column_index + repeat_count)
            if "value-type" in attributes:
                row_cells.append(_OdsCell(column_indices, attributes["value-type"], element))
            elif "formula" in attributes and not len(element):
                metadata.uncalculated_cells.append((row_index, column_index))
            column_index += repeat_count
        elif tag == "table-column":
            repeat_count = int(attributes.get("number-columns-repeated", 1))
            if is_hidden:
                hidden_range = range(declared_width, declared_width + repeat_count)
                metadata.hidden_column_ranges.append(hidden_range)
            declared_width += repeat_count
        elif tag == "table-row":
            repeat_count = int(attributes.get("number-rows-repeated", 1))
            row_indices = range(row_index, row_index + repeat_count)
            row_index += repeat_count
            if row_cells:
                filled_width = max(filled_width, row_cells[-1].column_indices.stop)
                _check_sheet_size(row_index, filled_width)
                if is_hidden:
                    metadata.hidden_row_numbers += [index + 1 for index in row_indices]
                for cell in row_cells:
                    _record_ods_cell(metadata, cell, product(row_indices, cell.column_indices))
            column_index, row_cells = 0, []
            element.clear()
        elif tag == "table":
            yield attributes.get("name", ""), metadata
            metadata = SheetMetadata()
            row_index = filled_width = declared_width = 0


def _record_ods_cell(metadata: SheetMetadata, cell: _OdsCell, indices: Iterable[CellIndex]) -> None:
    """Record in `metadata` how `cell`, which is repeated at `indices`, is displayed."""
    paragraphs = (child for child in cell.element if child.tag.endswith("}p"))
    text = "".join(part for paragraph in paragraphs for part in paragraph.itertext())
    if cell.element.tag.endswith("covered-table-cell"):
        metadata.text_overrides |= dict.fromkeys(indices, "")
    elif _ODS_ERROR.fullmatch(text) and text.strip("#"):  # '###' only means a narrow column
        metadata.text_overrides |= dict.fromkeys(indices, text)
    elif cell.value_type == "percentage":
        metadata.percent_cells += indices
    elif cell.value_type == "float" and (affixes := parse_displayed_text(text)):
        metadata.affixes |= dict.fromkeys(indices, affixes)
