"""Compressed sparse row matrices, as Stan's sparse_times takes them."""

import numpy as np

from ratscli.backends.term_data import StanData
from ratscli.common.arrays import Floats, Ints


def encode_csr(entries: Floats, columns: Ints, row_starts: Ints) -> StanData:
    """Return the three arrays of a matrix, whose indices count from 0, as a Stan tuple."""
    return {"entry": entries, "column": columns + 1, "row_start": row_starts + 1}


def encode_effect_rows(entries: Floats, columns: Ints) -> StanData:
    """Return a matrix with a row for each effect of each subject, sorted by effect.

    `entries` is [subject, effect, entry], and `columns` has their columns, as [subject, entry].
    """
    entries = entries.swapaxes(0, 1)
    is_nonzero = entries != 0
    starts = np.append(0, is_nonzero.sum(-1).cumsum())
    return encode_csr(
        entries[is_nonzero], np.broadcast_to(columns, entries.shape)[is_nonzero], starts
    )
