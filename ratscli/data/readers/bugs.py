"""Convert the variables of BUGS, JAGS or R data to a Table."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ratscli.common.errors import InputError
from ratscli.common.formatting import format_quoted_list, quote_text
from ratscli.common.options import ReadOptions
from ratscli.data.column_patterns import TIME_ROLES, infer_role, normalize_name
from ratscli.data.readers.rdump import Array, parse_dump
from ratscli.data.table import Cells, Column, Table, to_string_array

_FIRST_COLUMN_HEADER = re.compile(r"(?m)^(?!# ).*\[ *, *1 *\]")
_MAX_HEADER_OFFSET = 20_000  # characters before the header of rectangular BUGS data


def is_rectangular_bugs(text: str) -> bool:
    """Return whether `text` has the header of BUGS's rectangular format, 'Y[,1] Y[,2] ...'."""
    return bool(_FIRST_COLUMN_HEADER.search(text[:_MAX_HEADER_OFFSET]))


def build_time_cells(times: Sequence[str], source_name: str) -> Cells:
    """Return `times` as cells whose location is an item of `source_name`, such as '--times'."""
    return Cells(to_string_array(times), lambda index: f"item {index + 1} of {source_name}")


def read_bugs(text: str, options: ReadOptions) -> Table:
    """Return the BUGS list or R dump in `text` as a Table.

    If the response is a matrix, the table has a row for each subject and a column for each time.
    If it is a vector, the table has a row for each measurement. Vectors with one value for each
    row become columns too.
    """
    variables = parse_dump(text)
    response = _select_response(variables, options.get("response"))
    is_matrix = len(response.shape) == 2
    row_count = response.shape[0] if is_matrix else len(response.values)
    vectors = _select_vectors(variables, row_count)
    table = Table([], np.arange(1, row_count + 1), description="BUGS or R vectors")
    if is_matrix:
        visit_count = response.shape[1]
        matrices = {
            name: array for name, array in variables.items() if array.shape == response.shape
        }
        description = (
            "BUGS list, filled by row" if response.is_row_major else "R dump, filled by column"
        )
        table = replace(table, description=description)
        if "times" not in options and len(matrices) == 1:
            time_name = _find_time_vector(variables, visit_count, options.get("time"))
            times = build_time_cells(variables[time_name].values, quote_text(time_name))
            table = replace(table, times=times)
            vectors.pop(time_name, None)
        for name, matrix in matrices.items():
            for index in range(visit_count):
                vectors[f"{name}[,{index + 1}]"] = matrix.get_column(index)
    columns = [Column(name, to_string_array(values)) for name, values in vectors.items()]
    return replace(table, columns=columns)


def read_dump_times(text: str) -> list[str]:
    """Return the vector of times in a dump such as 'list(x = c(8, 15), N = 30)'."""
    variables = parse_dump(text)
    lengths = (len(array.values) for array in variables.values() if len(array.shape) < 2)
    return variables[_find_time_vector(variables, max(lengths, default=0), None)].values


def _select_response(variables: dict[str, Array], requested_name: str | None) -> Array:
    """Return the variable `requested_name` if it exists, else the one with the most values.

    A matrix wins a tie with a vector. Raise InputError unless the result is a matrix or a vector.
    """
    normalized_name = normalize_name(requested_name or "")

    def get_priority(name: str) -> tuple[bool, int, int]:
        array = variables[name]
        return normalize_name(name) == normalized_name, len(array.values), len(array.shape)

    response = variables[max(variables, key=get_priority)] if variables else Array([])
    if len(response.values) < 2 or len(response.shape) > 2:
        raise InputError(
            "The BUGS or R data need a matrix with a row for each subject and a column for each "
            "time. Name it with --response; the variables are "
            f"{format_quoted_list([*variables], 20)}."
        )
    return response


def _select_vectors(variables: dict[str, Array], length: int) -> dict[str, list[str]]:
    """Return the values of each vector in `variables` that has `length` elements, by name."""
    return {
        name: array.values
        for name, array in variables.items()
        if len(array.shape) < 2 and len(array.values) == length
    }


def _find_time_vector(variables: dict[str, Array], length: int, requested_name: str | None) -> str:
    """Return the name of the vector of `length` elements that holds the times.

    This is `requested_name` if given, else the vector called 'x' or named like a time, else the
    only vector of that length. Raise InputError unless exactly one qualifies.
    """
    names = list(_select_vectors(variables, length))
    if requested_name:
        matches = [name for name in names if normalize_name(name) == normalize_name(requested_name)]
    else:
        matches = [name for name in names if name == "x" or infer_role(name) in TIME_ROLES] or names
    if len(matches) != 1:
        choice = f", or choose from {format_quoted_list(names)} with --time" if names else ""
        raise InputError(
            f"No one vector gives the {length} times of the matrix. List them with --times{choice}."
        )
    return matches[0]
