"""Split delimited text, such as CSV or TSV, into a grid of cells."""

import csv
import io
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ratscli.common.errors import InputError
from ratscli.data.limits import check_shape
from ratscli.data.readers.grid import Grid, transpose_rows
from ratscli.data.table import DecimalMark

_DETECTED_DELIMITERS = ",;\t| "
_DELIMITERS_BY_NAME = {"tab": "\t", r"\t": "\t", "space": " "}
# The delimiter and the column count are inferred from the first lines of the file.
_MAX_SAMPLE_LINES = 200
_MAX_SAMPLE_CHARACTERS = 1_000_000
_MAX_DETECTION_CHARACTERS = 20_000  # bounds the time that detection takes on long lines
# A line inside a quoted cell that has this many delimiters is a row, however wide the table is.
_MAX_DELIMITERS_TO_MATCH = 20
_QUOTED_CELL = re.compile(r'"[^"]*"')
_SINGLE_CELL = re.compile(r'\s*(?:"[^"]*"|[\w.#/()+-]+)\s*')


def parse_delimiter(value: str) -> str:
    """Return the character that `value`, the argument of --delimiter, stands for.

    Raise InputError unless `value` is one character, 'tab', 'space' or a backslash and 't'.
    """
    delimiter = _DELIMITERS_BY_NAME.get(value, value)
    if len(delimiter) != 1:
        raise InputError(
            f"--delimiter is one character, such as ';', or the word tab or space, not {value!r}."
        )
    if delimiter in '"\r\n\0':
        raise InputError("--delimiter cannot be a quotation mark, a line break or NUL.")
    return delimiter


def read_delimited(text: str, delimiter: str | None = None) -> Grid:
    """Return the cells of `text`, split at `delimiter`, which is detected if it is None.

    The delimiter ' ' stands for any run of spaces and tabs. Raise InputError if `text` cannot be
    split.
    """
    lines = _sample_lines(text)
    delimiter = delimiter or _detect_delimiter(lines)
    if delimiter == " ":
        text = _collapse_whitespace(text)
        lines = _sample_lines(text)
    elif any(f'{delimiter} "' in line for line in lines):  # Arrow needs the quote to start a cell
        text = text.replace(f'{delimiter} "', f'{delimiter}"')
    _check_delimiter_occurs(lines, delimiter)
    column_count = _find_modal_cell_count(lines, delimiter)
    check_shape(text.count("\n") or text.count("\r"), column_count)
    try:
        columns = _split_cells(text, delimiter, column_count)
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(
            f"The file cannot be split into cells ({error}). Look for a stray quotation mark."
        ) from error
    if '"' in text:
        _check_quotes_closed(columns, delimiter, column_count)
    # Spreadsheets write semicolons in the locales that use a decimal comma.
    return Grid(columns, DecimalMark("," if delimiter == ";" else "."), delimiter)


def _sample_lines(text: str) -> list[str]:
    """Return the first non-blank lines of `text`, without comments unless all are comments."""
    lines = re.split(r"[\r\n]+", text[:_MAX_SAMPLE_CHARACTERS], maxsplit=_MAX_SAMPLE_LINES)
    filled_lines = [line for line in lines[:_MAX_SAMPLE_LINES] if line.strip()]
    return [line for line in filled_lines if not line.startswith("# ")] or filled_lines


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter that CleverCSV detects in `lines`, or ' ' if they are one column.

    Raise InputError if the detection is inconclusive.
    """
    import clevercsv  # slow to import, and only needed here

    # CleverCSV rejects NUL, and would count each space that aligns a column as a delimiter.
    sample = "\n".join(re.sub(" +", " ", line).strip(" ") for line in lines).replace("\0", "")
    dialect = clevercsv.Detector().detect(sample[:_MAX_DETECTION_CHARACTERS], _DETECTED_DELIMITERS)
    if dialect is None or not (dialect.delimiter or is_single_column(lines)):
        raise InputError(
            "The delimiter between the columns was not detected. Name it, as in --delimiter ':', "
            "or save the file as CSV."
        )
    return dialect.delimiter or " "


def is_single_column(lines: list[str]) -> bool:
    """Return whether each line is one word, number or quoted cell, as in a list of IDs."""
    return all(map(_SINGLE_CELL.fullmatch, lines))


def _check_delimiter_occurs(lines: list[str], delimiter: str) -> None:
    """Raise InputError if no line contains `delimiter`, unless `lines` are a single column."""
    if not any(delimiter in line for line in lines) and not is_single_column(lines):
        raise InputError(
            f"The delimiter {delimiter!r} does not occur in the first lines of the file. "
            "Correct --delimiter, or omit it to have the delimiter detected."
        )


def _collapse_whitespace(text: str) -> str:
    """Return `text` with one space for each run of spaces and tabs, and none at a line's ends."""
    text = re.sub(r"\r\n?", "\n", text)
    text = re.sub(r"[ \t]{2,}|\t", " ", text)
    return re.sub(r"(?m)^ | $", "", text)


def _find_modal_cell_count(lines: list[str], delimiter: str) -> int:
    """Return the most frequent number of cells in `lines`. A tie goes to the larger number."""
    frequencies = Counter(_QUOTED_CELL.sub("", line).count(delimiter) + 1 for line in lines)
    return max(frequencies, key=lambda count: (frequencies[count], count), default=1)


def _split_cells(text: str, delimiter: str, column_count: int) -> list[pa.Array]:
    """Return a string array for each column of `text`, with nulls where a row is short.

    Arrow splits the rows that have `column_count` cells. The slower csv module splits the others.
    """
    if not delimiter.isascii():  # Arrow's delimiter is one byte
        return transpose_rows(list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)))
    ragged_lines: dict[int, str] = {}  # by zero-based row index

    def record_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        ragged_lines[row.number - 1] = row.text
        return "skip"

    data = text.encode(errors="replace")
    names = [str(index) for index in range(column_count)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        # With threads, Arrow does not report the numbers of invalid rows.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=record_ragged_row,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )
    columns = [column.combine_chunks() for column in table.columns]
    if not ragged_lines:
        return columns
    ragged_rows = [next(csv.reader([line], delimiter=delimiter)) for line in ragged_lines.values()]
    return _insert_rows(columns, ragged_rows, list(ragged_lines))


def _insert_rows(
    columns: list[pa.Array], rows: list[list[str]], row_indices: list[int]
) -> list[pa.Array]:
    """Return `columns` with `rows` inserted, so that they end up at the ascending `row_indices`.

    Rows of different lengths are padded with nulls.
    """
    inserted_columns = transpose_rows(rows)
    original_row_count = len(columns[0])
    row_count = original_row_count + len(rows)
    column_count = max(len(columns), len(inserted_columns))
    check_shape(row_count, column_count)

    def pad_columns(arrays: list[pa.Array], length: int) -> list[pa.Array]:
        return arrays + [pa.nulls(length, pa.string())] * (column_count - len(arrays))

    is_inserted = np.zeros(row_count, dtype=bool)
    is_inserted[row_indices] = True
    # Each row's index in the concatenation of the original and the inserted rows.
    source_indices = pa.array(
        np.where(is_inserted, original_row_count + np.cumsum(is_inserted), np.cumsum(~is_inserted))
        - 1
    )
    column_pairs = zip(
        pad_columns(columns, original_row_count),
        pad_columns(inserted_columns, len(rows)),
        strict=True,
    )
    return [pa.concat_arrays(pair).take(source_indices) for pair in column_pairs]


def _check_quotes_closed(columns: list[pa.Array], delimiter: str, column_count: int) -> None:
    """Raise InputError if a cell contains a line break followed by a row of `column_count` cells.

    This happens when an unclosed quotation mark merges the following rows into one cell.
    """
    escaped = re.escape(delimiter)
    delimiter_count = min(max(column_count - 1, 1), _MAX_DELIMITERS_TO_MATCH)
    embedded_row = rf"[\r\n]([^\r\n{escaped}]*{escaped}){{{delimiter_count}}}"
    for column in columns:
        row_index = pc.index(pc.match_substring_regex(column, embedded_row), True).as_py()
        if row_index >= 0:
            raise InputError(f"Row {row_index + 1} opens a quotation mark and does not close it.")
