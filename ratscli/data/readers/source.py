"""Open a path, standard input or a DataFrame, and choose the reader for its format."""

import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa

from ratscli.common.arguments import require_type
from ratscli.common.errors import InputError
from ratscli.common.options import ReadOptions
from ratscli.data.limits import check_limit
from ratscli.data.readers.bugs import is_rectangular_bugs, read_bugs
from ratscli.data.readers.data_frame import read_data_frame, read_parquet
from ratscli.data.readers.delimited import parse_delimiter, read_delimited
from ratscli.data.readers.grid import Grid
from ratscli.data.readers.rdump import is_dump
from ratscli.data.readers.workbook import is_workbook, read_workbook
from ratscli.data.table import Table

type Source = str | os.PathLike[str] | pd.DataFrame | None

_BUNDLED_DATA_PATH = Path(__file__).parents[1] / "rats.csv"
_CODECS_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_PARQUET_SIGNATURE = b"PAR1"
_CHUNK_BYTES = 1 << 25
_MAX_CONTROL_CHARACTERS = 3  # in the first 1,000 characters of a text file


def open_tables(
    source: Source, options: ReadOptions, build_table: Callable[[Grid], Table]
) -> dict[str, Callable[[], Table]]:
    """Return a function that reads each table in `source`.

    A workbook's tables are keyed by sheet name, largest first. Any other source has one table,
    with the key ''. None is the bundled rats data, and '-' is standard input. `build_table`
    converts the cells of a worksheet or of delimited text to a Table.
    """
    require_type("The data", source, str | pd.DataFrame | None, "a path or a DataFrame")
    delimiter = parse_delimiter(options["delimiter"]) if "delimiter" in options else None
    encoding, sheet_name = options.get("encoding"), options.get("sheet")
    if isinstance(source, pd.DataFrame):
        return {"": partial(read_data_frame, source)}
    if source is None:
        source, encoding, delimiter = _BUNDLED_DATA_PATH, "utf-8", ","
    data = read_bytes(source)
    if is_workbook(data):
        grids = _read_filled_sheets(data, sheet_name)
        return {name: partial(build_table, grid) for name, grid in grids.items()}
    if sheet_name:
        raise InputError("--sheet is for workbooks, and this is not one.")
    if data.startswith(_PARQUET_SIGNATURE):
        return {"": partial(read_parquet, data)}
    text = decode_text(data, encoding)
    if is_dump(text):
        return {"": partial(read_bugs, text, options)}
    if delimiter is None and is_rectangular_bugs(text):
        delimiter = " "  # this format is defined as separated by any whitespace
    return {"": partial(build_table, read_delimited(text, delimiter))}


def _read_filled_sheets(data: bytes, sheet_name: str | None) -> dict[str, Grid]:
    """Return the non-empty sheets of the workbook `data` by name, largest first.

    With `sheet_name`, only that sheet is read. Raise InputError if no sheet has cells.
    """
    grids = read_workbook(data, sheet_name)
    cell_counts = {name: grid.row_count * len(grid.columns) for name, grid in grids.items()}
    names = [name for name in grids if cell_counts[name]]
    if not names:
        raise InputError(f"The {'sheet' if sheet_name else 'workbook'} is empty.")
    return {name: grids[name] for name in sorted(names, key=cell_counts.__getitem__, reverse=True)}


def read_bytes(source: str | os.PathLike[str]) -> bytes:
    """Return the content of the file `source`, decompressed, or of standard input for '-'.

    Raise InputError if it cannot be read or exceeds the size limit.
    """
    try:
        if source == "-":
            if sys.stdin is None:
                raise InputError("Standard input is closed. Pipe the data in, or name a file.")
            return _read_stream(sys.stdin.buffer)
        path = Path(source)
        check_limit(path.stat().st_size, "bytes", "The file")
        codec = _CODECS_BY_SUFFIX.get(path.suffix.lower())
        with path.open("rb") as file:
            return _read_stream(pa.CompressedInputStream(file, codec) if codec else file)
    except OSError as error:
        raise InputError(f"Cannot read {os.fspath(source)}: {error.strerror or error}.") from error


def _read_stream(stream: BinaryIO) -> bytes:
    """Return the content of `stream`. Raise InputError as soon as it exceeds the size limit.

    It is read in chunks, because the size of a pipe or a compressed file is not known beforehand.
    """
    chunks = []
    while chunk := stream.read(_CHUNK_BYTES):
        chunks.append(chunk)
        check_limit(sum(map(len, chunks)), "bytes", "The file")
    return b"".join(chunks)


def decode_text(data: bytes, encoding: str | None) -> str:
    """Return `data` as text without a byte order mark.

    Without `encoding`, Unicode and Windows-1252 are accepted. Raise InputError if `data` is empty,
    binary or in another encoding.
    """
    remedy = "Save it as CSV UTF-8 or .xlsx, or name its encoding, such as --encoding utf-16-le."
    try:
        text = data.decode(encoding) if encoding else _decode_unicode_or_cp1252(data)
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is not a known text encoding.") from error
    except UnicodeError as error:
        raise InputError(f"The file is not {encoding} text. {remedy}") from error
    if not text or text.isspace():
        raise InputError("The file is empty.")
    if len(re.findall(r"[\0-\x08]", text[:1000].rstrip("\0"))) > _MAX_CONTROL_CHARACTERS:
        raise InputError(f"The file is not plain text. {remedy}")
    return text.removeprefix("\ufeff")


def _decode_unicode_or_cp1252(data: bytes) -> str:
    """Return `data` as text. Raise InputError if it is neither Unicode nor Windows-1252."""
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"])
    text = decoded.unicode_markup or ""
    if text and not (decoded.original_encoding or "").startswith(("utf-", "cp1252")):
        raise InputError(
            "The file is not Unicode or Western Windows text. Save it as CSV UTF-8 or .xlsx, or "
            "name its encoding, such as --encoding shift_jis."
        )
    return text
