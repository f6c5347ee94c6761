"""The input (`LayoutRequest`) and the output (`Records`) of every layout reader."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow.compute as pc

from ratscli.common.arrays import Bools, Ints
from ratscli.common.errors import InputError
from ratscli.common.options import ReadOptions
from ratscli.data.column_patterns import to_distinct_list
from ratscli.data.parsing.dates import is_date
from ratscli.data.parsing.numbers import MISSING_NUMBER_WORDS, match_words
from ratscli.data.parsing.times import is_clock
from ratscli.data.table import Cells, Column, Table, encode_labels


@dataclass(frozen=True)
class LayoutRequest:
    """A table, and what the user's options say about how to read it."""

    table: Table
    options: ReadOptions
    subject_columns: list[Column]  # named by --subject
    reserved_columns: set[Column]  # named as labels by an option, so no other role is inferred
    visit_times: dict[str, str]  # from --times NAME=TIME, keyed by normalized name
    is_forecast: bool  # the table holds early visits of new subjects, and may have a single row

    def build_error(self, problem: str, remedy: str) -> InputError:
        """Return an error that states `problem`, lists the table's columns and states `remedy`."""
        return InputError(f"{problem} {self.table.describe_columns()} {remedy}")

    def build_label_table(
        self, key_columns: Sequence[Column], value_columns: Sequence[Column]
    ) -> Table:
        """Return the table with `key_columns` first, and without `value_columns`."""
        used_columns = {*key_columns, *value_columns}
        other_columns = [column for column in self.table.columns if column not in used_columns]
        return replace(
            self.table,
            columns=[*key_columns, *other_columns],
            column_listing=self.table.describe_columns(),
        )

    def find_group_columns(self) -> list[Column]:
        """Return the table's columns that --group names."""
        names = to_distinct_list(self.options.get("group"))
        return [column for name in names for column in self.table.find_columns(name)]


@dataclass(frozen=True)
class Records:
    """A table of labels, with the unparsed response and time cells that belong to its rows.

    In the long layout, a row has one response cell. In the others, a row is a whole subject and
    has one response cell per visit.
    """

    table: Table
    key_count: int  # the number of leading columns that together identify a subject
    response: Cells  # indexed [visit, row], flattened
    time: Cells  # one per response cell, or one per visit if all subjects share their times
    time_name: str
    response_name: str
    description: str  # of the layout, for the user
    is_long: bool = False
    visit_times: dict[str, str] = field(default_factory=dict)  # --times, for the cells of `time`
    varying_covariates: dict[str, Cells] = field(default_factory=dict)  # indexed like `response`
    has_title_groups: bool = False  # the second column holds groups read from column titles

    @property
    def key_columns(self) -> list[Column]:
        """The columns that together identify a subject. The last is the ID."""
        return self.table.columns[: self.key_count]

    @property
    def label_columns(self) -> list[Column]:
        """All columns but the time, which is the last column in the long layout."""
        return self.table.columns[:-1] if self.is_long else self.table.columns

    @property
    def has_shared_times(self) -> bool:
        """Whether `time` has one cell per visit, rather than one per response cell."""
        return len(self.time) < len(self.response) or (len(self.table) == 1 and not self.is_long)

    def get_visit_codes(self) -> Ints:
        """Return, per row, a code for the text of its time; all 0 if a row holds every visit."""
        return (
            encode_labels(self.time.text)[0]
            if self.is_long
            else np.zeros(len(self.table), dtype=int)
        )

    def get_cell_indices(self, rows: Ints) -> Ints:
        """Return the indices of the response cells of `rows`, in the order [visit, row]."""
        return (np.arange(0, len(self.response), len(self.table))[:, None] + rows).ravel()

    def describe_cell_rows(self, cell_indices: Ints) -> str:
        """Return the rows that hold these response cells, as a phrase such as 'rows 2 and 5'."""
        return self.table.format_rows(np.unique(cell_indices % len(self.table)))

    def reshape_by_row(self, cell_values: np.ndarray) -> np.ndarray:
        """Reshape an array with one element per response cell to [visit, row]."""
        return cell_values.reshape(-1, len(self.table))

    def find_marked_rows(self, markers: Iterable[str]) -> Bools:
        """Return, per row, whether each of its response cells is one of `markers`."""
        return np.asarray(self.reshape_by_row(match_words(self.response.text, markers)).all(0))

    def with_notes(self, *notes: str) -> Records:
        return replace(self, table=self.table.with_notes(*notes))

    def take(self, rows: Ints) -> Records:
        """Return the records of `rows`, without counting the others as left out."""
        cell_indices = self.get_cell_indices(rows)
        return replace(
            self,
            table=self.table.take(rows),
            response=self.response.take(cell_indices),
            time=self.time if self.has_shared_times else self.time.take(cell_indices),
            varying_covariates={
                name: cells.take(cell_indices) for name, cells in self.varying_covariates.items()
            },
        )

    def drop_rows(self, row_mask: Bools, reason: str) -> Records:
        """Return the records without the rows in `row_mask`, whose values count under `reason`.

        All rows are dropped through this method, so that every value left out is reported.
        Raise InputError if no row remains.
        """
        if not row_mask.any():
            return self
        if row_mask.all():
            raise build_no_data_error(reason)
        dropped_text = self.response.text.take(self.get_cell_indices(np.flatnonzero(row_mask)))
        table = self.table.with_exclusion(
            reason, (~match_words(dropped_text, MISSING_NUMBER_WORDS)).sum()
        )
        return replace(self, table=table).take(np.flatnonzero(~row_mask))


def build_no_data_error(reason: str) -> InputError:
    """Return the error for a study whose values were all left out for `reason`."""
    return InputError(f"No measurement is left, once those {reason} are left out.")


def get_time_cells(
    table: Table, time_column: Column, is_varying: Callable[[Column], bool] = lambda _: True
) -> Cells:
    """Return the cells of `time_column`, prefixed with their dates if they are times of day.

    The dates come from the first column of `table` that holds several dates and passes
    `is_varying`.
    """
    cells = table.get_cells([time_column])
    if not (time_column.sample_cells and all(map(is_clock, time_column.sample_cells))):
        return cells
    for column in table.columns:
        texts = set(column.sample_cells)
        has_dates = len(texts) > 1 and all(is_date(text) and ":" not in text for text in texts)
        if has_dates and is_varying(column):
            timestamps = pc.binary_join_element_wise(column.text, time_column.text, " ")
            return replace(cells, text=timestamps)
    return cells
