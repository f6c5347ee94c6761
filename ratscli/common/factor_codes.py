"""Integer codes for the levels of a factor."""

import numpy as np
import pandas as pd

from ratscli.common.arrays import Floats, Ints


def factorize_rows(*columns: Floats | Ints) -> Ints:
    """Return a code for each row; rows share a code if they are equal in all of `columns`.

    Codes count from 0, in order of first appearance.
    """
    codes = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        column_codes, levels = pd.factorize(column)
        codes = pd.factorize(codes * len(levels) + column_codes)[0]
    return codes


def group_indices(codes: Ints, min_group_count: int = 0) -> list[Ints]:
    """Return a list whose item k holds the indices at which `codes` equals k, in ascending order.

    The list is padded with empty arrays to a length of `min_group_count`.
    """
    group_ends = np.cumsum(np.bincount(codes, minlength=min_group_count))
    return np.split(np.argsort(codes, kind="stable"), group_ends[:-1])


def is_nested(inner: Ints, outer: Ints) -> bool:
    """Return whether rows with equal `inner` codes always have equal `outer` codes."""
    return bool(factorize_rows(inner, outer).max() == factorize_rows(inner).max())
