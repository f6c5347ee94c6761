"""Convert a DataFrame or a parquet file to a Table of text, like that of a CSV file."""

import numpy as np
import pandas as pd
import pyarrow as pa

from ratscli.common.errors import InputError
from ratscli.data.limits import check_shape
from ratscli.data.parsing.numbers import AMBIGUOUS_NUMBER
from ratscli.data.readers.grid import format_cell
from ratscli.data.table import Column, DecimalMark, Table, normalize_cells, to_string_array


def read_parquet(data: bytes) -> Table:
    """Return the parquet file `data` as a Table. Raise InputError if it is damaged."""
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        check_shape(file.metadata.num_rows, file.metadata.num_columns)
        return read_data_frame(file.read().to_pandas())
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The parquet file is damaged ({error}). Save it again.") from error


def read_data_frame(frame: pd.DataFrame) -> Table:
    """Return `frame` as a Table. Raise InputError if it is empty or too large.

    An unnamed index of unique integers gives the row numbers. Any other index becomes columns.
    """
    if frame.empty:
        raise InputError("The DataFrame is empty.")
    check_shape(*frame.shape)
    index = frame.index
    if index.names == [None] and pd.api.types.is_integer_dtype(index) and index.is_unique:
        row_numbers, index_levels = index.to_numpy(int), []
    else:
        row_numbers = np.arange(len(frame))
        index_levels = [index.get_level_values(level) for level in range(index.nlevels)]
    columns = [
        _build_column("index" if level.name is None else level.name, pd.Series(level))
        for level in index_levels
        if level.name not in list(frame.columns)
    ]
    columns += [_build_column(key, values) for key, values in frame.items()]
    numeric_names = set(map(_format_column_name, frame.select_dtypes("number")))
    has_ambiguous_text = any(
        column.match_pattern(f"^{AMBIGUOUS_NUMBER.pattern}$").any()
        for column in columns
        if column.name not in numeric_names
    )
    return Table(columns, row_numbers, DecimalMark(".", is_certain=not has_ambiguous_text))


def _format_header_levels(key: object) -> list[str]:
    """Return the text of each level of the column `key`, which is a tuple in a MultiIndex."""
    return [format_cell(level) for level in (key if isinstance(key, tuple) else (key,))]


def _format_column_name(key: object) -> str:
    return " ".join(_format_header_levels(key)).strip()


def _format_values(values: pd.Series) -> pa.Array:
    """Return `values` as a string array with null for NA. A timedelta is written in days."""
    if values.dtype.kind == "m":
        values = (values / pd.Timedelta(days=1)).map("{:.15f} days".format, na_action="ignore")
    if values.dtype.kind in "iuf" or isinstance(values.dtype, pd.StringDtype):
        return pa.table({"values": values}).column(0).combine_chunks().cast(pa.string())
    if values.dtype == object:  # its values may be unhashable
        values = values.map(format_cell, na_action="ignore")
    codes, distinct_values = pd.factorize(values)
    labels = to_string_array([format_cell(value) for value in distinct_values])
    return labels.take(pa.array(codes, mask=codes < 0))


def _build_column(key: object, values: pd.Series) -> Column:
    """Return the DataFrame column `key` as text, keeping the order of an ordered categorical."""
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    ordered_levels = values.cat.categories if is_categorical and values.cat.ordered else []
    level_labels = normalize_cells(
        to_string_array([format_cell(level) for level in ordered_levels])
    )
    *upper_levels, lowest_level = _format_header_levels(key)
    return Column(
        _format_column_name(key),
        normalize_cells(_format_values(values)),
        headers=(" ".join(upper_levels), lowest_level),
        is_categorical=is_categorical,
        level_order=tuple(level_labels.to_pylist()),
    )
