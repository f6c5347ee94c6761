"""Upper limits on the size of the input. Each is checked before the work that it bounds."""

from ratscli.common.errors import InputError

# Each key is the unit of its limit, as the error message prints it.
LIMITS = {
    "bytes": 1_000_000_000,  # of a file, after decompression
    "bytes once unpacked": 1_000_000_000,  # of all members of a zipped workbook
    "rows": 50_000_000,
    "columns": 50_000,
    "cells": 200_000_000,
    "cells in a sheet": 20_000_000,  # from A1 to the furthest non-empty cell
    "values": 2_000_000,  # in BUGS or R data
    "levels of nesting": 20,  # of calls in BUGS or R data
    "groups": 100,
    "levels": 100,  # of a categorical covariate
    "clusters": 200_000,
}


def check_limit(count: int, unit: str, source_name: str, remedy: str = "Split it up.") -> None:
    """Raise InputError if `count` exceeds `LIMITS[unit]`.

    The message starts with `source_name`, such as 'The file', and ends with `remedy`.
    """
    if count > LIMITS[unit]:
        raise InputError(
            f"{source_name} has more than the limit of {LIMITS[unit]:,} {unit}. {remedy}"
        )


def check_shape(row_count: int, column_count: int) -> None:
    """Raise InputError if a table of this shape has too many rows, columns or cells."""
    check_limit(row_count, "rows", "The table")
    check_limit(column_count, "columns", "The table", "Save it with one row for each measurement.")
    check_limit(row_count * column_count, "cells", "The table")
