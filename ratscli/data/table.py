"""Tables of text cells that keep each cell's location in the user's file, for error messages."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ratscli.common.arrays import Bools, Ints
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_numbered, format_quoted_list, quote_text
from ratscli.data.column_patterns import WELL, find_matching_names, infer_role, is_cluster_name

_MAX_SAMPLE_CELLS = 200  # cells of a column from which its content is inferred
_FULL_WIDTH_OFFSET = 0xFEE0  # from an ASCII code point to that of its full-width form


def to_bool_array(mask: pa.Array) -> Bools:
    """Return the Arrow array `mask` as a NumPy array."""
    return np.asarray(mask.to_numpy(zero_copy_only=False))


def is_majority(conditions: Iterable[object]) -> bool:
    """Return whether more than half of `conditions` are true. None at all gives False."""
    results = [bool(condition) for condition in conditions]
    return 2 * sum(results) > len(results)


def to_string_array(texts: Sequence[str | None]) -> pa.Array:
    """Return `texts` as an Arrow string array, with null for None."""
    return pa.array(texts, pa.string())


def encode_labels(text: pa.Array) -> tuple[Ints, pa.Array]:
    """Return each cell's index into the distinct labels, and those in order of appearance."""
    encoded = pc.dictionary_encode(text)
    return encoded.indices.to_numpy(), encoded.dictionary


def normalize_cells(text: pa.Array) -> pa.Array:
    """Return the cells of `text` without the differences that are invisible in a spreadsheet.

    Nulls become empty strings, surrounding whitespace is stripped, accents are composed (NFC), and
    no-break spaces and full-width digits become ASCII.
    """
    text = text.fill_null("")
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFC"), "\xa0", " ")
        for character in "0123456789.-":  # East Asian keyboards type their full-width forms
            text = pc.replace_substring(text, chr(ord(character) + _FULL_WIDTH_OFFSET), character)
    text = pc.utf8_trim(text, " \t\r\n\0\u200b\u202f\u3000\ufeff")
    # Users type an apostrophe before text such as +/+ so that it is not parsed as a formula.
    if pc.any(pc.starts_with(text, "'")).as_py():
        text = pc.replace_substring_regex(text, r"^'([-=+@])", r"\1")
    return text


class DecimalMark(NamedTuple):
    """The decimal mark of a file, which decides whether '1,234' is 1.234 or 1234."""

    mark: str = "."
    is_certain: bool = False  # False if `mark` is only the convention for this kind of file


CERTAIN_POINT = DecimalMark(".", True)  # for numbers that the source stored as numbers


@dataclass(frozen=True)
class Cells:
    """Text cells that are parsed as one kind of value, such as times or responses."""

    text: pa.Array
    describe_location: Callable[
        [int], str
    ]  # maps a cell's index to its location, such as "row 3, column 'D7'"
    decimal: DecimalMark = CERTAIN_POINT

    def __len__(self) -> int:
        return len(self.text)

    def make_error(self, index: int | np.integer, problem: str) -> InputError:
        """Return an InputError that reads "<text> in <location> <problem>" for cell `index`."""
        quoted_cell = quote_text(self.text[int(index)].as_py())
        return InputError(f"{quoted_cell} in {self.describe_location(int(index))} {problem}")

    def take(self, indices: Ints) -> Cells:
        """Return the cells at `indices`, which keep their locations."""
        return Cells(
            self.text.take(indices),
            lambda index: self.describe_location(int(indices[index])),
            self.decimal,
        )

    def deduplicate(self) -> tuple[Ints, Cells]:
        """Return each cell's index into the distinct cells, and the distinct cells.

        The location of a distinct cell is that of its first occurrence.
        """
        codes, labels = encode_labels(self.text)

        def describe_first_location(code: int) -> str:
            return self.describe_location(int(np.argmax(codes == code)))

        return codes, Cells(labels, describe_first_location, self.decimal)


@dataclass(frozen=True, eq=False)
class Column:
    """A named column of text cells. An empty cell is the empty string."""

    name: str
    text: pa.Array
    letter: str = ""  # the column's letter in a workbook, else empty
    is_named: bool = True  # False if `name` was generated, as in 'column 3'
    headers: tuple[str, str] = ("", "")  # its cells in the upper and the lower header row
    is_categorical: bool = False  # whether a DataFrame declared it categorical
    level_order: tuple[str, ...] = ()  # the levels of an ordered categorical

    @cached_property
    def _codes_and_labels(self) -> tuple[Ints, pa.Array]:
        return encode_labels(self.text)

    @property
    def codes(self) -> Ints:
        """Each row's index into `labels`."""
        return self._codes_and_labels[0]

    @property
    def labels(self) -> pa.Array:
        """The distinct cells, in order of appearance."""
        return self._codes_and_labels[1]

    @cached_property
    def is_blank(self) -> Bools:
        """A mask of the rows whose cell is empty."""
        return to_bool_array(pc.binary_length(self.text)) == 0

    @cached_property
    def role(self) -> str | None:
        """The role that the name suggests, such as 'subject', or 'row' for an unnamed column."""
        return infer_role(self.name) if self.is_named else "row"

    @cached_property
    def sample_cells(self) -> list[str]:
        """Up to _MAX_SAMPLE_CELLS non-empty cells, evenly spaced along the column."""
        filled_indices = np.flatnonzero(~self.is_blank)
        step = len(filled_indices) // _MAX_SAMPLE_CELLS + 1
        return list(self.text.take(filled_indices[::step]).to_pylist())

    @property
    def is_group_or_cluster(self) -> bool:
        """Whether the name is that of a group or a cluster, such as 'diet' or 'cage'."""
        return self.role == "group" or is_cluster_name(self.name)

    @property
    def has_well_labels(self) -> bool:
        """Whether most cells are microplate wells, such as 'A1'."""
        return is_majority(map(WELL.fullmatch, self.sample_cells))

    def match_pattern(self, pattern: str) -> Bools:
        """Return a mask of the rows whose cell contains a match of the RE2 regex `pattern`."""
        return to_bool_array(pc.match_substring_regex(self.labels, pattern))[self.codes]

    def match_labels(self, labels: Sequence[str]) -> Bools:
        """Return a mask of the rows whose cell equals one of `labels`."""
        return to_bool_array(pc.is_in(self.text, to_string_array(labels)))

    def get_label(self, row_index: int | np.integer) -> str:
        """Return the cell at the zero-based `row_index`."""
        return str(self.text[row_index].as_py())


@dataclass(frozen=True, eq=False)
class Table:
    """The data rows of a file as columns of text, with notes on how they were read."""

    columns: list[Column]
    row_numbers: Ints  # each row's number as the user sees it, in the file or the DataFrame's index
    decimal: DecimalMark = CERTAIN_POINT
    times: Cells | None = None  # the visit times of a matrix whose headers are not times
    description: str = ""  # the format of a source that is not a plain table, for the user
    notes: tuple[str, ...] = ()
    exclusions: tuple[tuple[str, int], ...] = ()  # the reason and value count of each exclusion
    short_row_numbers: Ints | None = (
        None  # the numbers of the rows with fewer cells than the header
    )
    column_listing: str = ""  # a sentence that lists the file's columns, if `columns` is a subset
    row_noun: str = "row"  # what a row is in the file: 'row', 'column' or 'well'

    def __len__(self) -> int:
        return len(self.row_numbers)

    def with_notes(self, *notes: str) -> Table:
        """Return a copy with `notes` appended."""
        return replace(self, notes=(*self.notes, *notes))

    def with_exclusion(self, reason: str, value_count: int | np.integer) -> Table:
        """Return a copy that records `value_count` values, if any, as excluded for `reason`."""
        exclusion = ((reason, int(value_count)),) if value_count else ()
        return replace(self, exclusions=self.exclusions + exclusion)

    def format_rows(self, selection: Ints | Bools | Sequence[int]) -> str:
        """Return a phrase such as 'rows 2 and 4' for `selection`, a mask or indices of rows."""
        return format_numbered(self.row_noun, self.row_numbers[np.asarray(selection)])

    def take(self, row_indices: Ints) -> Table:
        """Return a copy with only the rows at `row_indices`, in that order."""
        arrow_indices = pa.array(row_indices)
        columns = [replace(column, text=column.text.take(arrow_indices)) for column in self.columns]
        return replace(self, columns=columns, row_numbers=self.row_numbers[row_indices])

    def with_text(self, column: Column, text: pa.Array) -> Table:
        """Return a copy in which the cells of `column` are replaced by `text`."""
        columns = [replace(each, text=text) if each is column else each for each in self.columns]
        return replace(self, columns=columns)

    def get_cells(self, columns: Sequence[Column]) -> Cells:
        """Return the cells of `columns`, concatenated column by column."""

        def describe_cell(cell_index: int) -> str:
            column_index, row_index = divmod(cell_index, len(self))
            column, row_number = columns[column_index], self.row_numbers[row_index]
            location = f"{self.row_noun} {row_number}, column {quote_text(column.name)}"
            return f"cell {column.letter}{row_number} ({location})" if column.letter else location

        text = pa.concat_arrays([column.text for column in columns])
        return Cells(text, describe_cell, self.decimal)

    def find_columns(self, name: str) -> list[Column]:
        """Return the columns whose name matches `name`, as the user typed it."""
        matching_names = find_matching_names(name, [column.name for column in self.columns])
        return [column for column in self.columns if column.name in matching_names]

    def require_column(self, name: str, option: str) -> Column:
        """Return the column `name`, which the user passed as --`option`.

        Raise InputError unless exactly one column matches.
        """
        columns = self.find_columns(name)
        if not columns:
            raise InputError(
                f"There is no column {quote_text(name)} for --{option}. {self.describe_columns()}"
            )
        if len(columns) > 1:
            raise InputError(
                f"{len(columns)} columns are called {quote_text(name)}. Rename all but one."
            )
        return columns[0]

    def describe_columns(self) -> str:
        """Return a sentence that lists the file's columns, for an error message."""
        return self.column_listing or f"The columns are {format_column_names(self.columns, 20)}."


def format_column_names(columns: Sequence[Column], max_count: int = 6) -> str:
    """Return the quoted names of `columns` as a phrase, abbreviated after `max_count` names."""
    return format_quoted_list([column.name for column in columns], max_count)


def combine_column_codes(columns: Sequence[Column], row_count: int) -> Ints:
    """Return a code for each row that identifies its combination of labels in `columns`.

    Codes count from 0 in order of appearance. Without columns, all `row_count` codes are 0.
    """
    codes = columns[0].codes if columns else np.zeros(row_count, dtype=int)
    for column in columns[1:]:
        codes = combine_codes(codes, column.codes)
    return codes


def combine_codes(first_codes: Ints, second_codes: Ints) -> Ints:
    """Return a code for each pair of non-negative codes, from 0 in order of appearance."""
    pair_keys = first_codes.astype(np.int64) * (int(second_codes.max()) + 1) + second_codes
    return np.asarray(pd.factorize(pair_keys)[0])
