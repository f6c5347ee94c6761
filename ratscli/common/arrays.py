"""Array type aliases, and vectorized index arithmetic."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def expand_ranges(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Concatenate the ranges from `starts[i]` up to, but excluding, `starts[i] + lengths[i]`.

    Return each element's range index i, and the elements. For example, starts [5, 0] and
    lengths [2, 3] give [0, 0, 1, 1, 1] and [5, 6, 0, 1, 2].
    """
    range_index = np.repeat(np.arange(len(lengths)), lengths)
    offsets = starts + lengths - np.cumsum(lengths)
    return range_index, offsets[range_index] + np.arange(len(range_index))
